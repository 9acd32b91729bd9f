//! Reads a workload from GWF or WfCommons JSON, plain or gzipped.

mod draft;
mod gwf;
mod wfcommons;

use super::Workload;
use flate2::read::MultiGzDecoder;
use std::io::Read;

const MAX_BYTES: u64 = 512 << 20;
const MAX_TASKS: usize = 5_000_000;
const MAX_EDGES: usize = 20_000_000;
/// These three bound the memory that a file takes before its tasks can be counted.
const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_JSON_OBJECTS: usize = 10_000_000;
const MAX_JSON_ITEMS: usize = 64_000_000;
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("line {line}: {fault}")]
    Line { line: u64, fault: Fault },
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it is over the limit of {} MiB, unpacked", MAX_BYTES >> 20)]
    Large,
    #[error(
        "it is over the limit of {MAX_JSON_OBJECTS} objects, or {MAX_JSON_ITEMS} items and lines"
    )]
    Crowded,
    #[error("it is not UTF-8 text; save it as that")]
    Binary,
    #[error("it has no tasks")]
    Empty,
    #[error(
        "it is neither WfCommons JSON nor GWF, whose header is WorkflowID, JobID, SubmitTime, RunTime, NProcs, Dependencies"
    )]
    Format,
    #[error("it is not WfCommons JSON")]
    Json(#[from] serde_json::Error),
}

/// What is wrong with one line.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Fault {
    #[error("task {name} is also on line {first}; no two tasks in a file may share an identifier")]
    Repeated { name: String, first: u64 },
    #[error("it refers to task {0}, which is not in the file")]
    Unknown(String),
    #[error("this task depends on itself, in a cycle through lines {0}")]
    Cycle(String),
    #[error("the header needs exactly one {0} column")]
    Column(&'static str),
    #[error("{column} is {text}, which is not a number of 0 or more")]
    Number { column: &'static str, text: String },
    #[error("the mark in {0} may part decimals or thousands; write whole numbers with no mark")]
    Ambiguous(String),
    #[error("{column} is {text}, which is not an identifier")]
    Name { column: &'static str, text: String },
    #[error("it has more fields than the header; part dependencies with spaces")]
    Fields,
    #[error("a quote is still open at the end of this line; each task takes one line")]
    Quote,
    #[error("this looks like a row of totals; remove it")]
    Totals,
    #[error("task {0} has no run time; a specification needs its execution beside it")]
    NoRunTime(String),
    #[error("this task ends past the limit of 366 days; times are in seconds")]
    Late,
    #[error("the file passes the limit of {MAX_TASKS} tasks or {MAX_EDGES} dependencies")]
    TooMany,
    #[error("it is over the limit of {} MiB for a line", MAX_LINE_BYTES >> 20)]
    Wide,
}

impl Fault {
    fn at(self, line: u64) -> ReadError {
        ReadError::Line { line, fault: self }
    }
}

impl Workload {
    /// The content tells the format, whatever the file is called.
    pub fn read(source: impl Read) -> Result<Self, ReadError> {
        let mut bytes = bounded(source)?;
        if bytes.starts_with(&GZIP_MAGIC) {
            bytes = bounded(MultiGzDecoder::new(bytes.as_slice()))?;
        }
        let text = String::from_utf8(bytes).map_err(|_| ReadError::Binary)?;
        let text =
            if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text };
        let text = text.trim_start_matches('\u{feff}');
        match text.trim_start().chars().next() {
            None => Err(ReadError::Empty),
            Some('{') => wfcommons::parse(text)?.finish(),
            Some(_) => gwf::parse(text)?.finish(),
        }
    }
}

fn bounded(source: impl Read) -> Result<Vec<u8>, ReadError> {
    let mut bytes = Vec::new();
    source.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(ReadError::Large) } else { Ok(bytes) }
}

/// A user's text, fit for a message.
fn quoted(text: &str) -> String {
    format!("{:?}", text.chars().take(80).collect::<String>())
}
