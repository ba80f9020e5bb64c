//! Reads parsed TOML into the schema, reporting each mistake and reading on. serde stops at the first, so it is
//! given one scalar at a time.
//!
//! This file knows TOML's own shapes. The wrappers in `field` and the tables in `mod` build on them.

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeValue, ValueDeserializer};

use crate::diagnostics::{Mistakes, Span, quoted};
use crate::limits;

/// A type of the schema.
pub trait FromToml: Sized {
    /// Whether a table must have a key of this type.
    const REQUIRED: bool = false;

    /// `None` if the value is not written, or has the wrong shape, which is then reported.
    fn read(reader: Reader<'_>) -> Option<Self>;
}

/// A key that a table may have.
pub struct Key {
    pub name: &'static str,
    pub is_required: bool,
}

/// One value of the description, or the lack of one.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    /// `None` for a key that is not written.
    pub value: Option<&'a DeValue<'a>>,
    pub span: Span,
    /// The key that messages call it by; empty for the whole description.
    pub key: &'a str,
    modes: Option<&'a DeValue<'a>>,
    mistakes: &'a Mistakes,
}

impl<'a> Reader<'a> {
    pub fn new(root: &'a DeValue<'a>, mistakes: &'a Mistakes) -> Self {
        let span = Span::default();
        let modes = root.get("modes").map(Spanned::get_ref);
        Self { value: Some(root), span, key: "", modes, mistakes }
    }

    /// A reader for each of these keys of a table, written or not. A misspelt key is reported, then read as
    /// the one that was meant.
    pub fn keys<const N: usize>(self, keys: [Key; N]) -> [Self; N] {
        let names = keys.each_ref().map(|key| key.name);
        let table = self.value.and_then(DeValue::as_table).filter(|_| self.mode_key(&names).is_none());
        let Some(table) = table.or_else(|| self.expected_table()) else {
            return names.map(|name| self.child(name, None));
        };
        let mut readers = names.map(|name| self.child(name, table.get(name)));
        for (key, value) in table.iter().filter(|(key, _)| !names.contains(&&**key.get_ref())) {
            let meant = self.mistakes.unknown(key.span().into(), "key", key.get_ref(), names);
            if let Some(unwritten) = readers.iter_mut().find(|it| Some(it.key) == meant && it.value.is_none())
            {
                *unwritten = self.child(unwritten.key, Some(value));
            }
        }
        let missing =
            keys.iter().zip(&readers).filter(|(key, reader)| key.is_required && reader.value.is_none());
        let missing = quoted(missing.map(|(key, _)| key.name));
        if !missing.is_empty() {
            self.mistakes.add(
                self.span,
                format!("{} lacks {missing}", self.subject()),
                format!("add {missing}"),
            );
        }
        readers
    }

    /// Each key of a table whose keys the author chooses, with its place and a reader for its value.
    pub fn entries(self) -> Option<impl Iterator<Item = (&'a str, Span, Self)>> {
        let table = self.value.and_then(DeValue::as_table).or_else(|| self.expected_table())?;
        Some(table.iter().map(move |(key, value)| {
            let name: &str = key.get_ref();
            // Each element of a list gets a copy, and a longer name is refused later.
            let end = name.char_indices().nth(limits::NAME_CHARS).map_or(name.len(), |(end, _)| end);
            (name, key.span().into(), self.child(&name[..end], Some(value)))
        }))
    }

    /// The same value, which messages call by another key.
    pub fn called(self, key: &'a str) -> Self {
        Self { key, ..self }
    }

    fn child(self, key: &'a str, value: Option<&'a Spanned<DeValue<'a>>>) -> Self {
        let span = value.map_or(Span::default(), |value| value.span().into());
        Self { value: value.map(Spanned::get_ref), span, key, ..self }
    }

    /// Where this table has a key that names a mode, and is not one of `known`.
    fn mode_key(self, known: &[&str]) -> Option<Span> {
        let table = self.value?.as_table()?;
        let listed = self.modes?.as_array().into_iter().flatten().map(|mode| mode.get_ref().as_str());
        let keyed = self.modes?.as_table().into_iter().flatten().map(|(mode, _)| Some(&**mode.get_ref()));
        let modes = listed.chain(keyed).take(limits::MODES).flatten().filter(|mode| !known.contains(mode));
        modes.filter_map(|mode| Some(table.get_key_value(mode)?.0.span().into())).min()
    }

    /// `None` if the value is not written, or is no `T`.
    fn scalar<T: DeserializeOwned>(self) -> Option<T> {
        T::deserialize(ValueDeserializer::from(Spanned::new(0..0, self.value?.clone()))).ok()
    }

    fn subject(self) -> String {
        if self.key.is_empty() { "the description".into() } else { format!("`{}`", self.key) }
    }

    /// Reports a value of the wrong shape. That only empties the field around it.
    fn expected<T>(self, shape: &str, help: &str) -> Option<T> {
        if let Some(at) = self.mode_key(&[]) {
            let help = "write one value for all modes; a list may name registers that some modes lack";
            self.mistakes.add(at, format!("{} cannot depend on the mode", self.subject()), help);
        } else if let Some(value) = self.value {
            let found = match value {
                DeValue::Array(_) => "list",
                DeValue::Integer(_) => "number",
                other => other.type_str(),
            };
            self.mistakes.add(
                self.span,
                format!("expected {shape} for `{}`, found a {found}", self.key),
                help,
            );
        }
        None
    }

    fn expected_table<T>(self) -> Option<T> {
        self.expected("a table", "write `{ key = value }`, or a `[header]` with keys below it")
    }
}

impl FromToml for String {
    fn read(reader: Reader<'_>) -> Option<Self> {
        reader.scalar().or_else(|| reader.expected("a string", "write it in double quotes"))
    }
}

impl FromToml for bool {
    fn read(reader: Reader<'_>) -> Option<Self> {
        reader.scalar().or_else(|| reader.expected("a boolean", "write `true` or `false`, unquoted"))
    }
}

impl FromToml for i64 {
    fn read(reader: Reader<'_>) -> Option<Self> {
        if !reader.value.is_some_and(DeValue::is_integer) {
            return reader.expected("a whole number", "write one without quotes or brackets, like `8`");
        }
        reader.scalar().or_else(|| {
            let help = "write a number that fits in 64 bits, with its sign";
            reader.mistakes.report(reader.span, format!("`{}` is out of range", reader.key), help)
        })
    }
}

/// `false` reads as `None`.
impl<T: FromToml> FromToml for Option<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        match reader.value {
            Some(DeValue::Boolean(false)) => Some(None),
            _ => T::read(reader).map(Some),
        }
    }
}

impl<T: FromToml> FromToml for Vec<T> {
    fn read(reader: Reader<'_>) -> Option<Self> {
        let Some(DeValue::Array(list)) = reader.value else {
            return reader.expected("a list", "write it in square brackets, like `[\"a\", \"b\"]`");
        };
        list.iter().map(|value| T::read(reader.child(reader.key, Some(value)))).collect()
    }
}

/// Declares a struct with a field for each key of a TOML table. `field as "key"` serves a key that is a Rust
/// keyword. Such a struct always reads, with its fields empty if the table is missing or no table.
macro_rules! table {
    (
        $(#[$attribute:meta])*
        pub struct $name:ident {
            $($(#[$field_attribute:meta])* $visibility:vis $field:ident $(as $key:literal)?: $ty:ty,)*
        }
    ) => {
        $(#[$attribute])*
        pub struct $name {
            $($(#[$field_attribute])* $visibility $field: $ty,)*
        }

        impl $crate::schema::reader::FromToml for $name {
            fn read(reader: $crate::schema::reader::Reader<'_>) -> Option<Self> {
                use $crate::schema::reader::{FromToml, Key};
                let [$($field),*] = reader.keys([$(Key {
                    name: [$($key,)? stringify!($field)][0],
                    is_required: <$ty as FromToml>::REQUIRED,
                }),*]);
                Some(Self { $($field: FromToml::read($field)?),* })
            }
        }
    };
}

pub(super) use table;
