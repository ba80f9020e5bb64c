//! Parses TOML, going on after a slip, and words the parser's complaints.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::diagnostics::{Mistakes, Span};
use crate::limits;

/// `None` after a slip that may have hidden part of the text.
pub fn parse<'a>(text: &'a str, mistakes: &Mistakes) -> Option<Spanned<DeValue<'a>>> {
    let (table, errors) = DeTable::parse_recoverable(text);
    let document = Spanned::new(0..0, DeValue::Table(table.into_inner()));
    let mut errors: Vec<_> =
        errors.iter().map(|error| (error.span().unwrap_or(0..0), error.message())).collect();
    errors.sort_by_key(|(span, _)| span.start);
    let mut reported_to = None;
    let mut readable = true;
    for (span, message) in errors {
        // The parser often stumbles several times over one slip.
        if reported_to.is_some_and(|line_end| span.start <= line_end) || mistakes.is_full() {
            continue;
        }
        let rest = text.get(span.start..).unwrap_or("");
        reported_to = Some(span.start + rest.find('\n').unwrap_or(rest.len()));
        let key = text.get(span.clone()).unwrap_or("").trim_matches(['"', '\'']);
        // Of two tables with one header, the parser keeps only the second.
        let earlier_header =
            || text.get(..span.start)?.rfind(&format!("{key}]")).map(|at| (at..at + key.len()).into());
        let earlier = || earlier_key(&document, key, span.start).or_else(earlier_header);
        if let Some(first) = message.contains("duplicate").then(earlier).flatten() {
            readable &= text.get(span.end..).is_some_and(|rest| rest.trim_start().starts_with('='));
            let message = format!("`{key}` is declared twice");
            let help = "rename or remove one, or merge them";
            mistakes.conflict(span.into(), message, first, "it is first declared here", help);
            continue;
        }
        let help = syntax_help(message, rest);
        mistakes.add(span.into(), format!("invalid TOML: {message}"), help);
        readable = false;
    }
    if let Some(extra) = values(&document).filter(|value| value.get_ref().is_table()).nth(limits::TABLES) {
        return mistakes.report(
            extra.span().into(),
            "too many tables",
            format!("use at most {}", limits::TABLES),
        );
    }
    readable.then_some(document)
}

/// `rest` is the text from the slip on.
fn syntax_help(message: &str, rest: &str) -> String {
    // Word processors and web pages bring in spaces and quotes that look like the plain ones.
    let is_lookalike = |c: &char| !c.is_ascii() && !c.is_alphanumeric();
    match rest.chars().next().filter(is_lookalike) {
        Some(c) => format!("this is the character U+{:04X}; type a plain space, quote or sign", c as u32),
        None if rest.starts_with("```") => "remove this Markdown fence; the file holds only TOML".into(),
        None if message.contains("carriage return") => "save the file with LF or CRLF line ends".into(),
        None if message.contains("quote") => "put a name in straight quotes, or remove this text".into(),
        None => "check the quotes, commas and brackets here and just before".into(),
    }
}

/// The parser says only where a key is repeated; this finds the last such key before that.
fn earlier_key(document: &Spanned<DeValue<'_>>, name: &str, before: usize) -> Option<Span> {
    let keys = values(document).filter_map(|value| value.get_ref().as_table()).flat_map(DeTable::keys);
    keys.filter(|key| key.get_ref() == name && key.span().start < before).map(|key| key.span().into()).max()
}

/// The document and every value in it.
fn values<'d, 'a>(document: &'d Spanned<DeValue<'a>>) -> impl Iterator<Item = &'d Spanned<DeValue<'a>>> {
    let mut unvisited = vec![document];
    std::iter::from_fn(move || {
        let value = unvisited.pop()?;
        match value.get_ref() {
            DeValue::Array(list) => unvisited.extend(list),
            DeValue::Table(table) => unvisited.extend(table.values()),
            _ => {}
        }
        Some(value)
    })
}
