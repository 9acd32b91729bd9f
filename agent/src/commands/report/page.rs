//! The page. maud escapes all text; only the style sheet and the plots go in as they are.

use super::figures::{Capacity, Figures};
use super::timeline::Plot;
use crate::history::query::{Window, local};
use crate::table::{lasting, optional, printable};
use maud::{DOCTYPE, Html, html};
use plotters::style::RGBColor;
use trimtab_control::Cores;

/// Nothing may run or load, whatever is in the page.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
/// Less of the time within target than this is marked.
const GOOD: f64 = 0.99;

pub struct Section {
    pub figures: Figures,
    pub plots: Vec<Plot>,
}

pub fn render(window: &Window, sections: &[Section], capacity: Capacity) -> Html {
    let host = nix::sys::utsname::uname().map(|it| it.nodename().to_string_lossy().into_owned());
    let title = format!("trimtab on {}", printable(&host.unwrap_or_default()));
    let [since, until] = [window.since, window.until].map(|at| local(at, "%Y-%m-%d %H:%M %Z"));
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) }
            }
            body {
                h1 id="top" { (title) }
                p.note { (super::services(sections.len())) ", from " (since) " to " (until) }
                (totals(sections, capacity))
                (overview(sections))
                @for (index, each) in sections.iter().enumerate() { (service(index, each)) }
            }
        }
    }
}

fn totals(sections: &[Section], capacity: Capacity) -> Html {
    let sum = |of: fn(&Figures) -> f64| sections.iter().map(|it| of(&it.figures)).sum::<f64>();
    let (judged, breaching) = (sum(|it| it.judged_seconds), sum(|it| it.breaching_seconds));
    let within = optional((judged > 0.0).then(|| share(1.0 - breaching / judged)));
    let card = |title: &str, figure: String, note: &str| {
        html! { div.card { h2 { (title) } p.figure { (figure) } p.note { (note) } } }
    };
    html! {
        div.cards {
            (card("Time within target", within,
                "Of the time in which a service had a target, and enough requests to be judged."))
            (card("Capacity freed", core_hours(capacity.freed_core_hours),
                "Room under lowered limits that best-effort work used at the same time."))
            (card("Limits lowered", core_hours(capacity.lowered_core_hours),
                "Below the original, where there was one. No gain until other work runs, reservations fall or fewer replicas run."))
            @if capacity.would_lower_core_hours > 0.0 {
                (card("Limits that enforce would lower", core_hours(capacity.would_lower_core_hours),
                    "Of services in observe, where nothing was written."))
            }
        }
    }
}

/// The least time within target comes first.
fn overview(sections: &[Section]) -> Html {
    let mut rows: Vec<_> = sections.iter().map(|it| &it.figures).enumerate().collect();
    let rank = |figures: &Figures| figures.within_target.unwrap_or(f64::INFINITY);
    rows.sort_by(|a, b| rank(a.1).total_cmp(&rank(b.1)));
    let cores = |cores: Option<Cores>| optional(cores.map(|cores| format!("{:.3}", cores.0)));
    let titles = ["Service", "Mode", "Target", "Latency", "Within target", "Used", "Limit chosen"];
    html! {
        div.wide { table {
            thead { tr {
                @for title in titles.iter().chain(&["Original", "Reserve"]) { th { (title) } }
            } }
            tbody { @for (index, it) in rows { tr {
                td { a href={ "#service-" (index) } { (printable(&it.name)) } }
                td { (it.mode.name()) }
                td { (target(it)) }
                td { (optional(it.latency_ms.map(|ms| format!("{} {ms}", it.statistic)))) }
                td.poor[rank(it) < GOOD] { (optional(it.within_target.map(share))) }
                td { (cores(Some(it.used_cores))) }
                td { (cores(it.limit_cores)) }
                td { (cores(it.original_cores)) }
                td { (cores(it.reserve.cpu_cores)) }
            } } }
        } }
        p.note { "CPU is in cores. Use and limits are means, and latency is over every request. In a legend, ↑ marks a line above its plot." }
    }
}

fn service(index: usize, Section { figures: it, plots }: &Section) -> Html {
    html! {
        section id={ "service-" (index) } {
            h2 { (printable(&it.name)) }
            p.note { (it.mode.name()) ", " (target(it)) " · " a href="#top" { "top" } }
            dl {
                @for (term, fact) in facts(it) { dt { (term) } dd { (fact) } }
            }
            div.plots { @for plot in plots { (figure(plot)) } }
        }
    }
}

fn facts(it: &Figures) -> Vec<(&'static str, String)> {
    let (watched, Figures { requests, errors, capacity, reserve, .. }) =
        (lasting(it.watched_seconds), it);
    let within = it.within_target.map(|within| {
        let [judged, over] = [it.judged_seconds, it.breaching_seconds].map(lasting);
        format!("{} of the {judged} that could be judged; over it for {over}", share(within))
    });
    let lowered = (capacity.lowered_core_hours > 0.0).then(|| {
        let [lowered, freed] =
            [capacity.lowered_core_hours, capacity.freed_core_hours].map(core_hours);
        format!("{freed}, of the {lowered} by which its limit was lowered")
    });
    let cpu = reserve.cpu_cores.map(|cores| cores.to_string());
    let memory = reserve.memory_bytes.map(|bytes| bytes.to_string());
    let reserve: Vec<_> = [cpu, memory, reserve.declined()].into_iter().flatten().collect();
    let all = [
        ("Watched", Some(format!("{watched}: {requests} requests, of which {errors} failed"))),
        ("Within target", within),
        ("Capacity freed", lowered),
        ("Should reserve", Some(reserve.join("; "))),
        ("Latest forecast", it.forecast.as_ref().map(ToString::to_string)),
    ];
    all.into_iter().filter_map(|(term, fact)| Some((term, fact?))).collect()
}

fn figure(plot: &Plot) -> Html {
    html! {
        figure {
            figcaption {
                b { (plot.title) }
                @for (name, role) in &plot.legend {
                    @let RGBColor(red, green, blue) = role.colour();
                    span { i style=(format!("background:rgb({red},{green},{blue})")) {} (name) }
                }
            }
            (Html::from_already_escaped(plot.svg.clone()))
        }
    }
}

fn target(figures: &Figures) -> &str {
    figures.slo.as_deref().unwrap_or(if figures.best_effort { "best effort" } else { "no target" })
}

/// Rounded down, so that only no breach at all reads as 100%.
fn share(share: f64) -> String {
    format!("{}%", (share * 1e4).floor() / 1e2)
}

fn core_hours(hours: f64) -> String {
    let digits = if hours == 0.0 { 0.0 } else { (2.0 - hours.log10().floor()).clamp(0.0, 3.0) };
    format!("{hours:.0$} core-hours", digits as usize)
}
