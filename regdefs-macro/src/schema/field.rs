//! The wrappers that the schema is made of.

use std::{collections::BTreeMap, ops::Deref, slice};

use toml::de::DeValue;

use super::reader::{FromToml, Reader};
use crate::diagnostics::Span;

/// A value and its place. Fields sort by place, so a `Table` keeps the order in which it is written.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field<T> {
    pub span: Span,
    /// The key that messages call it by.
    pub key: String,
    pub given: bool,
    /// `None` if it is not given, or has the wrong shape.
    pub value: Option<T>,
}

impl<T: FromToml> Field<T> {
    fn new(reader: Reader<'_>) -> Self {
        Self {
            span: reader.span,
            key: reader.key.into(),
            given: reader.value.is_some(),
            value: T::read(reader),
        }
    }
}

impl<T: FromToml> FromToml for Field<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        Some(Self::new(reader))
    }
}

impl<T> Default for Field<T> {
    fn default() -> Self {
        Self { span: Span::default(), key: String::new(), given: false, value: None }
    }
}

/// A field whose absence is reported.
pub struct Required<T>(Field<T>);

impl<T: FromToml> FromToml for Required<T> {
    const REQUIRED: bool = true;

    fn read(reader: Reader<'_>) -> Option<Self> {
        Some(Self(Field::new(reader)))
    }
}

impl<T> Deref for Required<T> {
    type Target = Field<T>;

    fn deref(&self) -> &Field<T> {
        &self.0
    }
}

/// A table whose keys the author chooses.
pub type Table<T> = BTreeMap<Field<String>, Field<T>>;

impl<T: FromToml> FromToml for Table<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        Some(reader.entries()?.map(|(name, span, value)| entry(name, span, value)).collect())
    }
}

fn entry<T: FromToml>(name: &str, span: Span, value: Reader<'_>) -> (Field<String>, Field<T>) {
    (Field { span, key: value.key.into(), given: true, value: Some(name.into()) }, Field::new(value))
}

pub type Keyed<T> = Field<ByMode<T>>;

/// A table keyed by mode, or one value for all.
pub enum ByMode<T> {
    Table(Table<T>),
    Other(Field<T>),
}

impl<T: FromToml> FromToml for ByMode<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        if !reader.value?.is_table() {
            return Some(Self::Other(Field::new(reader)));
        }
        // Messages call each value by the table's key, not by its mode.
        let entries =
            reader.entries()?.map(|(mode, span, value)| entry(mode, span, value.called(reader.key)));
        Some(Self::Table(entries.collect()))
    }
}

pub enum OneOrMore<T> {
    List(Vec<Field<T>>),
    Other(Field<T>),
}

impl<T: FromToml> FromToml for OneOrMore<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        match reader.value? {
            DeValue::Array(_) => Vec::read(reader).map(Self::List),
            _ => Some(Self::Other(Field::new(reader))),
        }
    }
}

/// A table of details, or a shorter form.
pub enum TableOr<T, U> {
    Table(T),
    Other(Field<U>),
}

impl<T: FromToml, U: FromToml> FromToml for TableOr<T, U> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        match reader.value? {
            DeValue::Table(_) => T::read(reader).map(Self::Table),
            _ => Some(Self::Other(Field::new(reader))),
        }
    }
}

/// A string or key, and where it is written.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    pub text: &'a str,
    pub span: Span,
}

impl Field<String> {
    pub fn text(&self) -> Option<Text<'_>> {
        Some(Text { text: self.value.as_ref()?, span: self.span })
    }

    /// With line ends as on Unix.
    pub fn prose(&self) -> String {
        self.value.as_deref().unwrap_or("").replace("\r\n", "\n").trim().into()
    }
}

impl Field<bool> {
    pub fn is_true(&self) -> bool {
        self.value == Some(true)
    }
}

impl<T> Field<Table<T>> {
    pub fn entries(&self) -> impl Iterator<Item = (Text<'_>, &Field<T>)> {
        self.value.iter().flatten().filter_map(|(key, value)| Some((key.text()?, value)))
    }
}

impl<T> Field<OneOrMore<T>> {
    pub fn each(&self) -> &[Field<T>] {
        match &self.value {
            Some(OneOrMore::List(list)) => list,
            Some(OneOrMore::Other(one)) => slice::from_ref(one),
            None => &[],
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.each().iter().filter_map(|each| each.value.as_ref())
    }
}
