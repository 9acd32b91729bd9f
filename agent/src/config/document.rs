//! Walks a TOML file, keeping each value's line so that every mistake can name it.

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

/// A message may quote a huge value. It keeps this many bytes of its start, and of its end.
const KEPT_BYTES: usize = 400;
/// The most slips of the hand between a word and the one that was meant.
const MAX_SLIPS: usize = 4;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}:{}: {message}", place.file.display(), place.line)]
pub struct Mistake {
    pub place: Place,
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub file: PathBuf,
    pub line: usize,
}

impl Place {
    pub fn mistake(&self, message: impl Display) -> Mistake {
        let mut message = message.to_string();
        if message.len() > 2 * KEPT_BYTES {
            let [from, to] =
                [KEPT_BYTES, message.len() - KEPT_BYTES].map(|at| message.floor_char_boundary(at));
            message.replace_range(from..to, "…");
        }
        Mistake { place: self.clone(), message }
    }

    /// "line 3", with the file if `other` is in another.
    pub fn seen_from(&self, other: &Self) -> String {
        match self.file == other.file {
            true => format!("line {}", self.line),
            false => format!("line {} of {}", self.line, self.file.display()),
        }
    }
}

pub type Result<T> = std::result::Result<T, Mistake>;

pub struct Document<'a> {
    file: &'a Path,
    line_starts: Vec<usize>,
    root: Spanned<DeValue<'a>>,
}

impl<'a> Document<'a> {
    pub fn parse(file: &'a Path, text: &'a str) -> Result<Self> {
        let line_starts =
            [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        let mut document =
            Self { file, line_starts, root: Spanned::new(0..0, DeValue::Boolean(false)) };
        let table = DeTable::parse(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let place = document.place(span.clone());
            let line = text.lines().nth(place.line - 1).unwrap_or_default().trim();
            let bare = text.get(..span.start).is_some_and(|before| {
                before.rsplit('=').next().is_some_and(|value| !value.contains(['"', '\n']))
            });
            let hint = if line.contains(['\u{a0}', '“', '”']) {
                "; retype its no-break spaces or curly quotes, which pasting brings in"
            } else if bare && line.contains('=') {
                "; text and units go in double quotes"
            } else {
                ""
            };
            place.mistake(format!("{} in {line:?}{hint}", error.message()))
        })?;
        document.root = Spanned::new(0..0, DeValue::Table(table.into_inner()));
        Ok(document)
    }

    pub fn root(&self) -> Value<'_> {
        Value { document: self, key: "the file", value: &self.root }
    }

    fn place(&self, span: Range<usize>) -> Place {
        Place {
            file: self.file.into(),
            line: self.line_starts.partition_point(|start| *start <= span.start),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Value<'a> {
    document: &'a Document<'a>,
    key: &'a str,
    value: &'a Spanned<DeValue<'a>>,
}

impl<'a> Value<'a> {
    pub fn place(&self) -> Place {
        self.document.place(self.value.span())
    }

    pub fn mistake(&self, message: impl Display) -> Mistake {
        self.place().mistake(format!("{}: {message}", self.key))
    }

    fn expected(&self, what: &str) -> Mistake {
        self.mistake(format!("expected {what}, not this {}", self.value.get_ref().type_str()))
    }

    pub fn get(&self, key: &'a str) -> Option<Self> {
        Some(Self { key, value: self.value.get_ref().as_table()?.get(key)?, ..*self })
    }

    /// Reads `key` if it is there.
    pub fn read<T>(&self, key: &'a str, read: impl FnOnce(Self) -> Result<T>) -> Result<Option<T>> {
        self.get(key).map(read).transpose()
    }

    /// Checks that this is a table with no keys but these.
    pub fn only(self, keys: &[&str]) -> Result<Self> {
        let table = self
            .value
            .get_ref()
            .as_table()
            .ok_or_else(|| self.expected(&format!("a table, like {{ {} = … }}", keys[0])))?;
        let unknown = table
            .keys()
            .filter(|key| !keys.contains(&key.get_ref().as_ref()))
            .min_by_key(|key| key.span().start);
        let Some(key) = unknown else { return Ok(self) };
        let (name, place) = (key.get_ref(), self.document.place(key.span()));
        Err(place.mistake(format!("unknown key {name:?}; {}", suggestion(name, keys))))
    }

    pub fn text(self) -> Result<&'a str> {
        self.value.get_ref().as_str().ok_or_else(|| self.expected("text in double quotes"))
    }

    pub fn flag(self) -> Result<bool> {
        self.value.get_ref().as_bool().ok_or_else(|| self.expected("true or false"))
    }

    /// Parses text, or a number as it was written.
    pub fn parse<T: FromStr<Err: Display>>(self) -> Result<T> {
        let text = match self.value.get_ref() {
            DeValue::Integer(number) if number.radix() == 10 => number.as_str(),
            DeValue::Float(number) => number.as_str(),
            _ => self.text()?,
        };
        text.parse().map_err(|error| self.mistake(error))
    }

    pub fn choice<T: Copy>(self, choices: &[(T, &str)]) -> Result<T> {
        let (text, names) =
            (self.text()?, choices.iter().map(|(_, name)| *name).collect::<Vec<_>>());
        let found = choices.iter().find(|(_, name)| *name == text).map(|(choice, _)| *choice);
        found.ok_or_else(|| {
            self.mistake(format!("{text:?} is not known; {}", suggestion(text, &names)))
        })
    }

    pub fn list<T>(self, most: usize, read: impl Fn(Self) -> Result<T>) -> Result<Vec<T>> {
        let what = if self.value.get_ref().is_table() {
            format!("[[{}]], with two brackets", self.key)
        } else {
            "a list in [brackets]".into()
        };
        let items = self.value.get_ref().as_array().ok_or_else(|| self.expected(&what))?;
        if items.len() > most {
            return Err(self.mistake(format!("there are {}, and the most is {most}", items.len())));
        }
        items.iter().map(|value| read(Self { value, ..self })).collect()
    }
}

/// The nearest of `known`, or all of them if none is near.
fn suggestion(given: &str, known: &[&str]) -> String {
    match nearest(given, known.iter().copied()) {
        Some(near) => format!("did you mean {near:?}?"),
        None => format!("use one of: {}", known.join(", ")),
    }
}

pub fn nearest<T: AsRef<str>>(given: &str, known: impl Iterator<Item = T>) -> Option<T> {
    let (given, slips) = (given.to_lowercase(), (given.len() / 3).clamp(1, MAX_SLIPS));
    let length = given.chars().count();
    let near = known.filter_map(|each| {
        let word = each.as_ref().to_lowercase();
        // Comparing takes the product of the lengths, in time and memory.
        let alike = word.chars().count().abs_diff(length) <= slips;
        let distance = alike.then(|| strsim::damerau_levenshtein(&given, &word))?;
        (distance <= slips).then_some((distance, each))
    });
    near.min_by_key(|(distance, _)| *distance).map(|(_, each)| each)
}
