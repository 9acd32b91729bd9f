//! WfCommons' WfFormat, versions 1.0 to 1.6: one workflow, submitted whole at time 0.
//!
//! Up to 1.4 there is one list of tasks, which refer to each other by name. From 1.5 a specification
//! lists them by id, and an execution gives what each took.

use super::draft::{Draft, Entry};
use super::{Fault, MAX_JSON_ITEMS, MAX_JSON_OBJECTS, ReadError, quoted};
use serde::Deserialize;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use std::borrow::Cow;
use std::collections::HashMap;

#[derive(Deserialize)]
struct Instance<'a> {
    #[serde(borrow)]
    workflow: Workflow<'a>,
}

#[derive(Deserialize)]
struct Workflow<'a> {
    #[serde(borrow, default, alias = "jobs")]
    tasks: Vec<Item<'a>>,
    #[serde(borrow)]
    specification: Option<List<'a>>,
    #[serde(borrow)]
    execution: Option<List<'a>>,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    tasks: Vec<Item<'a>>,
}

#[derive(Default, Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A task in any of the lists.
#[derive(Default)]
struct Item<'a> {
    /// A slice of the file, which tells where the task is.
    first_key: Option<&'a str>,
    id: Option<Text<'a>>,
    name: Option<Text<'a>>,
    parents: Vec<Text<'a>>,
    children: Vec<Text<'a>>,
    seconds: Option<f64>,
    cores: Option<f64>,
}

pub fn parse(text: &str) -> Result<Draft, ReadError> {
    let count = |mark: u8| text.bytes().filter(|byte| *byte == mark).count();
    if count(b'{') > MAX_JSON_OBJECTS || count(b',') + count(b'\n') > MAX_JSON_ITEMS {
        return Err(ReadError::Crowded);
    }
    let Workflow { tasks, specification, execution } =
        serde_json::from_str::<Instance>(text)?.workflow;
    let (lines, mut draft) = (Lines::of(text), Draft::default());
    let Some(specification) = specification else {
        for task in &tasks {
            let name = required(task.name.as_ref(), "name", lines.at(task))?;
            add(&mut draft, &lines, name, task, Some(task))?;
        }
        return Ok(draft);
    };
    let mut runs = HashMap::new();
    for run in execution.iter().flat_map(|execution| &execution.tasks) {
        let id = required(run.id.as_ref(), "id", lines.at(run))?;
        if let Some(first) = runs.insert(id, run) {
            return Err(
                Fault::Repeated { name: quoted(id), first: lines.at(first) }.at(lines.at(run))
            );
        }
    }
    for task in &specification.tasks {
        let id = required(task.id.as_ref(), "id", lines.at(task))?;
        add(&mut draft, &lines, id, task, runs.get(id).copied())?;
    }
    Ok(draft)
}

fn required<'a>(
    text: Option<&'a Text>,
    column: &'static str,
    line: u64,
) -> Result<&'a str, ReadError> {
    let name = text.map(|Text(text)| text.as_ref()).filter(|text| !text.is_empty());
    name.ok_or_else(|| Fault::Name { column, text: "absent".into() }.at(line))
}

fn add(
    draft: &mut Draft,
    lines: &Lines,
    name: &str,
    task: &Item,
    run: Option<&Item>,
) -> Result<(), ReadError> {
    let line = lines.at(task);
    let timed = run.and_then(|run| Some((run, run.seconds?)));
    let (run, seconds) = timed.ok_or_else(|| Fault::NoRunTime(quoted(name)).at(line))?;
    let slots = run.cores.unwrap_or(1.0);
    for (column, number) in [("the run time", seconds), ("the core count", slots)] {
        if number < 0.0 {
            return Err(Fault::Number { column, text: number.to_string() }.at(lines.at(run)));
        }
    }
    let above = task.parents.iter().map(|Text(parent)| (parent.as_ref(), name));
    let below = task.children.iter().map(|Text(child)| (name, child.as_ref()));
    draft
        .add(&Entry { line, workflow: "0", name, submit: 0.0, seconds, slots })
        .and_then(|()| {
            above.chain(below).try_for_each(|(parent, child)| draft.link(line, parent, child))
        })
        .map_err(|fault| fault.at(line))
}

/// The address of each line break in the file.
struct Lines(Vec<usize>);

impl Lines {
    fn of(text: &str) -> Self {
        Self(text.matches('\n').map(|found| found.as_ptr().addr()).collect())
    }

    fn at(&self, item: &Item) -> u64 {
        let address = item.first_key.map_or(0, |key| key.as_ptr().addr());
        1 + self.0.partition_point(|line_break| *line_break < address) as u64
    }
}

/// Written out because a derived one would not keep the first key.
impl<'de: 'a, 'a> Deserialize<'de> for Item<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Item::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Item<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("a task")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(Text(key)) = map.next_key()? {
            if let Cow::Borrowed(key) = key {
                self.first_key.get_or_insert(key);
            }
            match key.as_ref() {
                "id" => self.id = map.next_value()?,
                "name" => self.name = map.next_value()?,
                "parents" => self.parents = map.next_value()?,
                "children" => self.children = map.next_value()?,
                "runtimeInSeconds" | "runtime" => self.seconds = map.next_value()?,
                "coreCount" | "cores" => self.cores = map.next_value()?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(self)
    }
}
