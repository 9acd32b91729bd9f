//! GWF as OpenDC writes it: a header, and then a task on each line.

use super::draft::{Draft, Entry};
use super::{Fault, MAX_LINE_BYTES, MAX_TASKS, ReadError, quoted};
use csv::StringRecord;

/// How far down the header may be, below titles and comments.
const MOST_TITLE_LINES: usize = 200;
const MOST_HEADER_BYTES: usize = 1 << 16;

pub fn parse(text: &str) -> Result<Draft, ReadError> {
    let mut lines = (1..).zip(text.lines());
    let (line, header) = (lines.by_ref().take(MOST_TITLE_LINES))
        .filter(|(_, text)| text.len() <= MOST_HEADER_BYTES)
        .find_map(|(line, text)| Some((line, Header::of(text)?)))
        .ok_or(ReadError::Format)?;
    let columns = header.columns().map_err(|fault| fault.at(line))?;
    let tasks = lines.filter(|(_, text)| !is_remark(text));
    let (numbers, rows): (Vec<u64>, Vec<&str>) = tasks.take(MAX_TASKS + 1).unzip();
    if let Some(line) = numbers.get(MAX_TASKS) {
        return Err(Fault::TooMany.at(*line));
    } else if let Some(wide) = rows.iter().position(|row| row.len() > MAX_LINE_BYTES) {
        return Err(Fault::Wide.at(numbers[wide]));
    }
    let (mut draft, mut record, body) = (Draft::default(), StringRecord::new(), rows.join("\n"));
    let mut reader = reader(&body, header.delimiter);
    for (index, &line) in numbers.iter().enumerate() {
        reader.read_record(&mut record).map_err(std::io::Error::from)?;
        let row = Row { record: &record, line, delimiter: header.delimiter };
        if record.as_slice().contains('\n') {
            return Err(Fault::Quote.at(line));
        }
        if index + 1 == numbers.len() && row.is_totals() {
            return Err(Fault::Totals.at(line));
        }
        row.add_to(&mut draft, &columns).map_err(|fault| fault.at(line))?;
    }
    Ok(draft)
}

fn reader(text: &str, delimiter: u8) -> csv::Reader<&[u8]> {
    let mut builder = csv::ReaderBuilder::new();
    builder.has_headers(false).flexible(true).delimiter(delimiter).from_reader(text.as_bytes())
}

/// A comment, a code fence, or a line with nothing in its fields.
fn is_remark(line: &str) -> bool {
    let first = || line.split([',', ';', '\t']).next().unwrap_or_default();
    (line.starts_with('#') && !is_spreadsheet_error(first()))
        || line.starts_with("```")
        || line.chars().all(|c| c.is_whitespace() || ",;\"".contains(c))
}

fn is_spreadsheet_error(field: &str) -> bool {
    field.starts_with('#')
        && !field.contains(' ')
        && (field.ends_with(['!', '?']) || field == "#N/A")
}

struct Header {
    delimiter: u8,
    /// In lower case, with letters and digits alone.
    names: Vec<String>,
}

#[derive(Clone, Copy)]
struct Column {
    name: &'static str,
    place: usize,
}

struct Columns {
    workflow: Column,
    task: Column,
    submit: Column,
    seconds: Column,
    slots: Column,
    parents: Column,
    count: usize,
}

impl Header {
    /// A line is the header if it names two of the columns, so that a third can be reported missing.
    fn of(line: &str) -> Option<Self> {
        (*b",;\t").into_iter().find_map(|delimiter| {
            let record = reader(line, delimiter).into_records().next()?.ok()?;
            let header = Self { delimiter, names: record.iter().map(plain).collect() };
            let known = ["JobID", "SubmitTime", "RunTime", "Dependencies"];
            (known.into_iter().filter(|name| header.column(name).is_ok()).count() >= 2)
                .then_some(header)
        })
    }

    fn columns(&self) -> Result<Columns, Fault> {
        Ok(Columns {
            workflow: self.column("WorkflowID")?,
            task: self.column("JobID")?,
            submit: self.column("SubmitTime")?,
            seconds: self.column("RunTime")?,
            slots: self
                .column("NProcs")
                .or_else(|fault| self.column("ReqNProcs").or(Err(fault)))?,
            parents: self.column("Dependencies")?,
            count: self.names.len(),
        })
    }

    /// The name may be followed by the unit of time, as in `Run time (s)`.
    fn column(&self, name: &'static str) -> Result<Column, Fault> {
        let wanted = plain(name);
        let matches = |place: &usize| {
            matches!(self.names[*place].strip_prefix(&wanted), Some("" | "s" | "sec" | "seconds"))
        };
        match *(0..self.names.len()).filter(matches).collect::<Vec<_>>() {
            [place] => Ok(Column { name, place }),
            _ => Err(Fault::Column(name)),
        }
    }
}

fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

struct Row<'a> {
    record: &'a StringRecord,
    line: u64,
    delimiter: u8,
}

impl Row<'_> {
    fn add_to(&self, draft: &mut Draft, columns: &Columns) -> Result<(), Fault> {
        if self.record.iter().skip(columns.count).any(|field| !field.trim().is_empty()) {
            return Err(Fault::Fields);
        }
        let entry = Entry {
            line: self.line,
            submit: self.number(columns.submit)?,
            seconds: self.number(columns.seconds)?,
            slots: self.number(columns.slots)?,
            workflow: self.name(columns.workflow)?,
            name: self.name(columns.task)?,
        };
        draft.add(&entry)?;
        let mut parents = self.field(columns.parents).split_whitespace();
        parents.try_for_each(|parent| draft.link(self.line, parent, entry.name))
    }

    fn is_totals(&self) -> bool {
        let first = self.record.iter().map(plain).find(|field| !field.is_empty());
        matches!(first.as_deref(), Some("total" | "totals" | "grandtotal"))
    }

    /// A quote that follows padding is still a quote.
    fn field(&self, column: Column) -> &str {
        self.record.get(column.place).unwrap_or_default().trim().trim_matches('"')
    }

    fn name(&self, column: Column) -> Result<&str, Fault> {
        let text = self.field(column);
        if text.is_empty() || is_spreadsheet_error(text) {
            return Err(Fault::Name { column: column.name, text: quoted(text) });
        }
        Ok(text)
    }

    fn number(&self, column: Column) -> Result<f64, Fault> {
        let text = self.field(column);
        let decimal = match (text.rfind('.'), text.rfind(','), self.delimiter) {
            (Some(point), Some(comma), _) if comma > point => ',',
            (Some(_), None, b';') | (None, Some(_), b'\t') if ungrouped(text).is_some() => {
                return Err(Fault::Ambiguous(quoted(text)));
            }
            (None, Some(_), b';' | b'\t') => ',',
            _ => '.',
        };
        let spelt_out = || {
            let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
            format!("{}.{fraction}", ungrouped(whole).as_deref().unwrap_or(whole)).parse().ok()
        };
        let number = text.parse().ok().or_else(spelt_out);
        let sound = number.filter(|number: &f64| number.is_finite() && *number >= 0.0);
        sound.ok_or_else(|| Fault::Number { column: column.name, text: quoted(text) })
    }
}

/// The digits of a whole number, if it is written in groups of three.
fn ungrouped(text: &str) -> Option<String> {
    let groups: Vec<_> = text.split([',', '.', ' ', '\u{a0}', '\u{202f}', '\'']).collect();
    let (first, rest) = groups.split_first()?;
    let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
    (leads && rest.iter().all(|group| group.len() == 3)).then(|| groups.concat())
}
