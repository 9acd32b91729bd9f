//! The log on standard error: one line for each event, as text, for journald, or as JSON.

use crate::table::printable;
use anyhow::{Result, bail};
use std::fmt;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// It is in the environment so that the guardian inherits it.
const FORMAT: &str = "TRIMTAB_LOG_FORMAT";

pub fn start(verbose: bool) -> Result<()> {
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    // Names and paths come from users, and none may end a line or command a terminal.
    let fields = debug_fn(|line, field, value| {
        let text = printable(&format!("{value:?}"));
        match field.name() {
            "message" => line.write_str(&text),
            name if name.starts_with("log.") => Ok(()),
            name => write!(line, "{name}={text}"),
        }
    })
    .delimited(" ");
    let lines = match std::env::var(FORMAT).unwrap_or_default().as_str() {
        "" | "text" => lines.fmt_fields(fields).boxed(),
        "journal" => lines.fmt_fields(fields).event_format(Journal).boxed(),
        "json" => lines.json().flatten_event(true).boxed(),
        other => bail!("{FORMAT} is {other:?}; use text, journal or json"),
    };
    let level = if verbose { Level::DEBUG } else { Level::INFO };
    let levels = Targets::new().with_default(Level::WARN).with_target("trimtab", level);
    // It warns of each message that is left of an interrupted list.
    let levels = levels.with_target("netlink_proto", Level::ERROR);
    tracing_subscriber::registry().with(lines).with(levels).init();
    Ok(())
}

/// journald adds the time, and takes the priority from a prefix (`sd-daemon(3)`).
struct Journal;

impl<S, N> FormatEvent<S, N> for Journal
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<S, N>,
        mut line: Writer,
        event: &Event,
    ) -> fmt::Result {
        let priority = match *event.metadata().level() {
            Level::ERROR => 3,
            Level::WARN => 4,
            Level::INFO => 6,
            _ => 7,
        };
        write!(line, "<{priority}>")?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}
