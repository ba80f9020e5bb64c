//! Spells symbols and local labels, so that no name can be read as anything but a name.

use core::fmt::{self, Write};

use regdefs::Label;

use super::{Error, Format, Result};

/// The assemblers disagree on escapes within quotes, so a name that needs one is refused.
pub fn check_symbol(name: &str) -> Result {
    match name.is_empty() || name.contains(|it: char| it.is_control() || matches!(it, '"' | '\\')) {
        true => Err(Error::new(format_args!(
            "{name:?} cannot be a symbol: it is empty, or has a quote, a backslash or a control character"
        ))),
        false => Ok(()),
    }
}

/// A name that has passed [`check_symbol`], in quotes unless it is an identifier.
pub struct Symbol<'a>(pub &'a str);

impl fmt::Display for Symbol<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.bytes().all(is_plain) && !self.0.starts_with(|it: char| it.is_ascii_digit()) {
            true => f.write_str(self.0),
            false => write!(f, "\"{}\"", self.0),
        }
    }
}

fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// What a function's local labels start with: `.Lname.`, with each odd byte of the name as a dot and two digits.
pub fn label_prefix(symbol: &str, format: Format) -> alloc::string::String {
    let mut prefix = alloc::string::String::with_capacity(symbol.len() + 3);
    prefix.push_str(if format == Format::MachO { "L" } else { ".L" });
    for byte in symbol.bytes() {
        match is_plain(byte) {
            true => prefix.push(byte.into()),
            false => _ = write!(prefix, ".{byte:02X}"),
        }
    }
    prefix.push('.');
    prefix
}

/// A label within a function.
#[derive(Clone, Copy)]
pub enum Local {
    Listed(Label),
    /// One that an edit or a step needs for itself.
    Own(u32),
}

impl fmt::Display for Local {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Listed(label) => label.fmt(f),
            Self::Own(number) => write!(f, "local{number}"),
        }
    }
}

/// A local label with its function's prefix.
#[derive(Clone)]
pub struct Qualified(pub alloc::rc::Rc<str>, pub Local);

impl fmt::Display for Qualified {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)?;
        self.1.fmt(f)
    }
}
