//! The pieces that pages are made of: escaped text, sections and tables.

use crate::diagnostics::is_unprintable;

/// A page's first sentence, which is Markdown, and what follows the author's prose.
pub type Parts = (String, String);

/// One line that is the same text in Markdown, HTML and SVG: all three read numeric references.
pub fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.split_whitespace().collect::<Vec<_>>().join(" ").chars() {
        match c {
            _ if c.is_ascii_punctuation() => escaped += &format!("&#{};", c as u32),
            _ if c != ' ' && is_unprintable(c) => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Keeps only the breaks between paragraphs.
pub fn prose(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(escape).collect();
    let paragraphs = lines.split(String::is_empty).filter(|lines| !lines.is_empty());
    paragraphs.map(|lines| lines.join(" ")).collect::<Vec<_>>().join("\n\n")
}

pub fn section(heading: &str, body: &str) -> String {
    format!("# {heading}\n\n{body}\n\n")
}

pub fn or_none(text: String) -> String {
    if text.is_empty() { "none".into() } else { text }
}

/// A table of labelled facts, without those that are empty.
pub fn facts<L: AsRef<str>>(rows: impl IntoIterator<Item = (L, String)>) -> String {
    let rows = rows.into_iter().filter(|(_, fact)| !fact.is_empty()).map(|(label, fact)| {
        let label = label.as_ref();
        format!("<tr><th style='text-align:left;white-space:nowrap'>{label}</th><td>{fact}</td></tr>")
    });
    format!("<table><tbody>{}</tbody></table>\n\n", rows.collect::<String>())
}

/// A table without the columns that are empty.
pub fn table<const N: usize>(headings: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = rows.collect();
    let used: Vec<_> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let head: String = used.iter().map(|&column| format!("<th>{}</th>", headings[column])).collect();
    let body = rows.iter().map(|row| {
        format!("<tr>{}</tr>", used.iter().map(|&at| format!("<td>{}</td>", row[at])).collect::<String>())
    });
    format!("<table><thead><tr>{head}</tr></thead><tbody>{}</tbody></table>\n\n", body.collect::<String>())
}

pub fn bytes(count: u32) -> String {
    format!("{count} byte{}", if count == 1 { "" } else { "s" })
}
