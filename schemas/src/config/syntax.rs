//! YAML and JSONC: text to a tree of values, and a key back to its line.

use std::{cell::RefCell, fmt};

use serde::de::{
    self, DeserializeSeed, Deserializer, Error as _, IgnoredAny, MapAccess, SeqAccess, Visitor,
};
use serde_json::{Map, Value};

const MAX_DEPTH: usize = 64;
/// Bounds what YAML aliases can expand to.
const MAX_EXPANDED_BYTES: usize = 4 * super::MAX_FILE_BYTES;

#[derive(Clone, Copy)]
pub(super) enum Syntax {
    Yaml,
    Jsonc,
}

pub(super) struct SyntaxError {
    pub line: usize,
    pub key: Vec<String>,
    pub message: String,
}

impl Syntax {
    /// Unlike the parsers underneath, refuses a key that is set twice.
    pub fn parse(self, text: &str) -> Result<Value, SyntaxError> {
        let progress = RefCell::default();
        let parsed = self.read(text, Tree(&progress)).and_then(|value| match self {
            // Only this entry point of json5 notices text after the closing brace.
            Self::Jsonc => json5::from_str(text).map(|IgnoredAny| value).map_err(jsonc_error),
            Self::Yaml => Ok(value),
        });
        let Progress { key, fault, .. } = progress.into_inner();
        parsed.map_err(|(line, message)| {
            // Only a fault at the very end has no position.
            let line = line.unwrap_or_else(|| text.lines().count().max(1));
            let nearby: Vec<_> = text.lines().take(line).skip(line.saturating_sub(2)).collect();
            let message = fault.map_or_else(|| self.explain(&message, &nearby), str::to_owned);
            SyntaxError { line, key, message }
        })
    }

    /// The line of `key`, or of its nearest parent that the text has.
    pub fn line_of(self, text: &str, key: &[&str]) -> Option<usize> {
        (1..=key.len()).rev().find_map(|length| self.read(text, Find(&key[..length])).err()?.0)
    }

    fn read<'a, S: DeserializeSeed<'a>>(
        self,
        text: &'a str,
        seed: S,
    ) -> Result<S::Value, (Option<usize>, String)> {
        match self {
            Self::Yaml => read_yaml(text, seed)
                .map_err(|error| (error.location().map(|at| at.line()), error.to_string())),
            Self::Jsonc => {
                seed.deserialize(&mut json5::Deserializer::from_str(text)).map_err(jsonc_error)
            }
        }
    }

    /// `nearby` is the line where the parser gave up, and the one before.
    fn explain(self, message: &str, nearby: &[&str]) -> String {
        let any = |is_it: fn(&str) -> bool| nearby.iter().any(|line| is_it(line));
        let remedy = match self {
            _ if any(|line| line.starts_with("```")) => "Remove the Markdown fence around the text",
            Self::Jsonc => "Check the commas, quotes and braces there",
            Self::Yaml if any(|line| line.contains('\u{a0}')) => {
                "Replace the no-break space there with a plain one"
            }
            Self::Yaml if any(|line| line.contains('\t')) => "Replace the tab there with spaces",
            Self::Yaml => {
                "Check the indentation, and put quotes around a value that contains `{`, `: ` or ` #`"
            }
        };
        let name = match self {
            Self::Yaml => "YAML",
            Self::Jsonc => "JSONC",
        };
        format!("not valid {name}: {message}. {remedy}.")
    }
}

/// Further documents must be empty, as after a closing `---`. Reading them gives a fault there its
/// line.
fn read_yaml<'a, S: DeserializeSeed<'a>>(text: &'a str, seed: S) -> serde_yaml::Result<S::Value> {
    let mut documents = serde_yaml::Deserializer::from_str(text);
    let first = seed
        .deserialize(documents.next().ok_or_else(|| serde_yaml::Error::custom("it is empty"))?)?;
    documents.try_for_each(|document| document.deserialize_any(NoMore)).map(|()| first)
}

struct NoMore;

impl Visitor<'_> for NoMore {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("no second document")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}

fn jsonc_error(error: json5::Error) -> (Option<usize>, String) {
    (error.position().map(|at| at.line + 1), error.to_string())
}

#[derive(Default)]
struct Progress {
    /// Where the parser is, which after an error is where it stopped.
    key: Vec<String>,
    bytes: usize,
    fault: Option<&'static str>,
}

/// Builds the tree.
#[derive(Clone, Copy)]
struct Tree<'a>(&'a RefCell<Progress>);

impl Tree<'_> {
    fn refuse<E: de::Error>(self, fault: &'static str) -> E {
        self.0.borrow_mut().fault = Some(fault);
        E::custom(fault)
    }

    fn count<E: de::Error>(self, bytes: usize) -> Result<(), E> {
        self.0.borrow_mut().bytes += bytes + 1;
        if self.0.borrow().bytes > MAX_EXPANDED_BYTES || self.0.borrow().key.len() > MAX_DEPTH {
            return Err(self.refuse("too large or too deeply nested. Use fewer levels or aliases."));
        }
        Ok(())
    }

    fn enter<E: de::Error>(self, step: &str) -> Result<(), E> {
        self.0.borrow_mut().key.push(step.to_owned());
        self.count(step.len())
    }

    fn enter_key(self, key: &str, so_far: &Map<String, Value>) -> Result<(), de::value::Error> {
        self.enter(key)?;
        if so_far.contains_key(key) {
            return Err(self.refuse("set twice. Remove one of the two."));
        }
        Ok(())
    }

    fn leave(self) {
        self.0.borrow_mut().key.pop();
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<Value, D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a mapping")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.count(value.len()).map(|()| value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        loop {
            self.enter(&items.len().to_string())?;
            let item = list.next_element_seed(self)?;
            self.leave();
            let Some(item) = item else { return Ok(items.into()) };
            items.push(item);
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Value, A::Error> {
        let mut map = Map::new();
        while let Some(key) =
            entries.next_key_seed(Key(|key: &str| self.enter_key(key, &map).is_ok()))?
        {
            map.insert(key, entries.next_value_seed(self)?);
            self.leave();
        }
        // YAML's merge key: its mappings supply whatever is not set here.
        let merged = match map.shift_remove("<<") {
            Some(Value::Array(sources)) => sources,
            other => other.into_iter().collect(),
        };
        for source in merged {
            let Value::Object(source) = source else {
                return Err(self.refuse("`<<` takes a mapping. Give it an alias of one."));
            };
            for (key, value) in source {
                map.entry(key).or_insert(value);
            }
        }
        Ok(map.into())
    }
}

/// Reads a key, and fails there unless the closure accepts it. Both parsers tell the position of a
/// failure, and offer no other way to learn one.
struct Key<F>(F);

impl<'de, F: FnOnce(&str) -> bool> DeserializeSeed<'de> for Key<F> {
    type Value = String;

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<String, D::Error> {
        parser.deserialize_str(self)
    }
}

impl<F: FnOnce(&str) -> bool> Visitor<'_> for Key<F> {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<String, E> {
        if self.0(key) { Ok(key.to_owned()) } else { Err(E::custom("here")) }
    }
}

/// Fails at the given key, or at the first scalar on the way to it.
struct Find<'a>(&'a [&'a str]);

impl<'de> DeserializeSeed<'de> for Find<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, parser: D) -> Result<(), D::Error> {
        parser.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Find<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        for _ in 0..step.parse().unwrap_or(0) {
            list.next_element::<IgnoredAny>()?;
        }
        list.next_element_seed(Find(rest))?;
        IgnoredAny.visit_seq(list).map(drop)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        let (step, rest) = self.0.split_first().ok_or_else(|| de::Error::custom("here"))?;
        while let Some(key) = entries.next_key_seed(Key(|key: &str| self.0 != [key]))? {
            if key == *step {
                entries.next_value_seed(Find(rest))?;
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
