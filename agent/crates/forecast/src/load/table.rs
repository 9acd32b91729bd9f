//! A history of load as delimited text.

use super::error::{Cell, LoadError};
use super::layout::Layout;
use super::numbers::Marks;
use super::{Hints, Load, MOST_LINE_BYTES, MOST_ROWS, order, times};
use csv::StringRecord;

/// The delimiter and the columns are worked out from this many rows, and fields of each.
const SAMPLE: usize = 200;

pub fn read(text: &str, hints: &Hints) -> Result<Load, LoadError> {
    if text.as_bytes().split(|byte| b"\r\n".contains(byte)).any(|it| it.len() > MOST_LINE_BYTES) {
        return Err(LoadError::TooWide);
    }
    let delimiter = delimiter(text);
    let mut sample: Vec<Vec<String>> = Vec::new();
    let mut records = Records::new(text, delimiter);
    while sample.len() < SAMPLE
        && let Some(record) = records.advance()
    {
        sample.push(record.iter().take(SAMPLE).map(|field| field.trim().into()).collect());
    }
    let layout = Layout::find(&sample, hints)?;
    let table = Table::gather(text, delimiter, &layout)?;
    let numeric_times = table.times().filter(|_| layout.time.holds_numbers());
    let marks = Marks::new(delimiter, table.loads().chain(numeric_times).map(|cell| cell.text));
    let moments = times::read(&layout.time, table.times(), marks, hints.dates)?;
    let decimals = marks.as_decimals(table.loads().map(|cell| cell.text)).filter(|_| hints.lenient);
    let value = |cell: Cell| match decimals.unwrap_or(marks).read(cell)? {
        None if hints.complete => Err(LoadError::Blank { line: cell.line(), text: cell.quoted() }),
        value => Ok(value),
    };
    let values: Vec<_> = table.loads().map(value).collect::<Result<_, _>>()?;
    let found = moments.iter().copied().zip(values.iter().copied()).zip(table.times());
    let (rows, mut notes) = order::arrange(found, hints.lenient)?;
    notes.extend(decimals.map(|_| "the mark in each value was read as a decimal one; if it is for thousands, the scores stand and the load is 1000 times as much".into()));
    let name = Some(layout.load.name.clone()).filter(|name| !name.is_empty());
    Ok(Load { rows, name, unit: layout.load.unit(), notes }.without_counter(hints))
}

/// The first kind that is in most of the lines with a digit.
fn delimiter(text: &str) -> u8 {
    let is_data =
        |line: &&str| !line.starts_with('#') && line.bytes().any(|each| each.is_ascii_digit());
    let lines = Vec::from_iter(text.split(['\n', '\r']).filter(is_data).take(SAMPLE));
    let count = |mark: &u8| lines.iter().filter(|line| line.as_bytes().contains(mark)).count();
    let usual = (*b"\t;|,").into_iter().find(|mark| 2 * count(mark) > lines.len());
    usual.unwrap_or(if count(&b' ') > count(&b',') { b' ' } else { b',' })
}

/// The rows that are neither blank nor comments.
struct Records<'a> {
    reader: csv::Reader<&'a [u8]>,
    record: StringRecord,
}

impl<'a> Records<'a> {
    fn new(text: &'a str, delimiter: u8) -> Self {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(delimiter);
        Self { reader: builder.from_reader(text.as_bytes()), record: StringRecord::new() }
    }

    /// Text in memory, with rows of any length, leaves the reader nothing to fail on.
    fn advance(&mut self) -> Option<&StringRecord> {
        while self.reader.read_record(&mut self.record).ok()? {
            let all = self.record.as_slice().trim_start();
            let comment = all.starts_with("# ") && self.record.get(0) != Some("#");
            if !all.is_empty() && !comment {
                return Some(&self.record);
            }
        }
        None
    }
}

/// The two fields of each row of data, end to end.
struct Table<'a> {
    file: &'a str,
    fields: String,
    /// Where a row is in the file, and where its time starts, its load starts and its load ends.
    rows: Vec<(usize, [usize; 3])>,
}

impl<'a> Table<'a> {
    fn gather(file: &'a str, delimiter: u8, layout: &Layout) -> Result<Self, LoadError> {
        let mut table = Self { file, fields: String::new(), rows: Vec::new() };
        let mut records = Records::new(file, delimiter);
        for _ in 0..layout.titles {
            records.advance();
        }
        // A row with no time is a footer, such as a total, unless more data follows it.
        let mut footer = None;
        while let Some(record) = records.advance() {
            let field = |place: usize| record.get(place).unwrap_or_default().trim();
            let (time, offset) =
                (field(layout.time.place), record.position().map_or(0, |at| at.byte() as usize));
            if !time.bytes().any(|each| each.is_ascii_digit()) {
                let heading = !time.is_empty() && time == layout.time.name;
                footer =
                    footer.or_else(|| (!heading).then(|| table.refuse(record, offset, delimiter)));
            } else if let Some(mistake) = footer {
                return Err(mistake);
            } else if table.rows.len() == MOST_ROWS {
                return Err(LoadError::TooLong);
            } else if layout.is_overrun(record) {
                return Err(table.refuse(record, offset, delimiter));
            } else {
                table.push(offset, time, layout.clock.map(field), field(layout.load.place));
            }
        }
        Ok(table)
    }

    fn push(&mut self, offset: usize, time: &str, clock: Option<&str>, load: &str) {
        let start = self.fields.len();
        self.fields.push_str(time);
        self.fields.extend(clock.into_iter().flat_map(|clock| [" ", clock]));
        let middle = self.fields.len();
        self.fields.push_str(load);
        self.rows.push((offset, [start, middle, self.fields.len()]));
    }

    fn refuse(&self, record: &StringRecord, offset: usize, delimiter: u8) -> LoadError {
        let text = Vec::from_iter(record).join(&char::from(delimiter).to_string());
        let cell = Cell { text: &text, offset, file: self.file };
        LoadError::Row { line: cell.line(), text: cell.quoted() }
    }

    fn cells(
        &self,
        field: usize,
    ) -> impl DoubleEndedIterator<Item = Cell<'_>> + ExactSizeIterator + Clone {
        self.rows.iter().map(move |(offset, ends)| Cell {
            text: &self.fields[ends[field]..ends[field + 1]],
            offset: *offset,
            file: self.file,
        })
    }

    fn times(&self) -> impl DoubleEndedIterator<Item = Cell<'_>> + ExactSizeIterator + Clone {
        self.cells(0)
    }

    fn loads(&self) -> impl Iterator<Item = Cell<'_>> {
        self.cells(1)
    }
}
