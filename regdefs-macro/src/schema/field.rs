//! The wrappers that the schema is made of. `Reader` knows `Field`, `Required` and `ByMode` by name.

use std::{collections::BTreeMap, ops::Deref, slice};

use serde::{Deserialize, Deserializer};

use crate::diagnostics::Span;

/// A value and its place. Fields sort by place, so a `Table` keeps the order in which it is written.
#[derive(Clone, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(bound = "T: Deserialize<'de>")]
pub struct Field<T> {
    pub span: Span,
    /// The key that messages call it by.
    pub key: String,
    pub given: bool,
    /// `None` if it is not given, or has the wrong shape.
    #[serde(deserialize_with = "unless_reported")]
    pub value: Option<T>,
}

fn unless_reported<'de, D: Deserializer<'de>, T: Deserialize<'de>>(value: D) -> Result<Option<T>, D::Error> {
    Ok(T::deserialize(value).ok())
}

impl<T> Default for Field<T> {
    fn default() -> Self {
        Self { span: Span::default(), key: String::new(), given: false, value: None }
    }
}

/// A field whose absence is reported.
#[derive(Deserialize)]
pub struct Required<T>(Field<T>);

impl<T> Deref for Required<T> {
    type Target = Field<T>;

    fn deref(&self) -> &Field<T> {
        &self.0
    }
}

/// A table whose keys the author chooses.
pub type Table<T> = BTreeMap<Field<String>, Field<T>>;

pub type Keyed<T> = Field<ByMode<T>>;

/// A table keyed by mode, or one value for all.
#[derive(Deserialize)]
pub enum ByMode<T> {
    Table(Table<T>),
    Other(Field<T>),
}

#[derive(Deserialize)]
pub enum OneOrMore<T> {
    List(Vec<Field<T>>),
    Other(Field<T>),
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
