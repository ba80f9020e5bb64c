//! Names: ranges of them, and the Rust identifiers that they become.

use std::collections::HashMap;

use crate::diagnostics::{Mistakes, Span, is_unprintable};
use crate::limits;
use crate::model::Label;
use crate::schema::Text;

/// The names that `r8d-r15d` stands for. A name with no `-` stands for itself.
pub fn expand(written: Text<'_>, mistakes: &Mistakes) -> Option<Vec<String>> {
    let Text { text, span } = written;
    // Manuals and other languages write ranges and lists so; it would pass for one name.
    if text.contains("..") || text.contains(marks_range_or_list) {
        return neither_name_nor_range(written, mistakes);
    }
    let Some((low, high)) = text.split_once('-').map(|(low, high)| (low.trim(), high.trim())) else {
        return Some(vec![text.into()]);
    };
    let Some((prefix, from, to, suffix)) = split_range(low, high) else {
        let stem = low.trim_end_matches(|c: char| c.is_ascii_digit());
        let help = match high.parse::<u32>() {
            Ok(_) if stem != low => format!("did you mean `{low}-{stem}{high}`?"),
            _ => "write two names that differ in one number, like `r8d-r15d`, or list each name".into(),
        };
        return mistakes.report(span, format!("`{text}` is not a range"), help);
    };
    let width = if from.starts_with('0') { from.len() } else { 0 };
    match (from.parse::<u64>(), to.parse::<u64>()) {
        (Ok(from), Ok(to)) if from > to => mistakes.report(
            span,
            format!("the range `{text}` runs backwards"),
            format!("write `{high}-{low}`, or list each name if their order matters"),
        ),
        (Ok(_), Ok(last)) if format!("{last:0width$}") != to => {
            let help = format!("did you mean `{low}-{prefix}{last:0width$}{suffix}`?");
            mistakes.report(span, format!("the ends of `{text}` differ in leading zeros"), help)
        }
        (Ok(from), Ok(to)) if to - from < limits::REGISTERS as u64 && low.len() <= 4 * limits::NAME_CHARS => {
            Some((from..=to).map(|number| format!("{prefix}{number:0width$}{suffix}")).collect())
        }
        _ => {
            let help = format!("a range holds at most {} names", limits::REGISTERS);
            mistakes.report(span, format!("the range `{text}` is too long"), help)
        }
    }
}

/// Commas, tildes, ellipses and every dash but the plain hyphen, at any width.
fn marks_range_or_list(c: char) -> bool {
    matches!(
        c,
        ',' | '，' | '、' | '~' | '～' | '〜' | '…' | '‥' | '‐'..='―' | '−' | '－' | '﹣' | '﹘' | '\u{ad}'
    )
}

pub fn neither_name_nor_range<T>(Text { text, span }: Text<'_>, mistakes: &Mistakes) -> Option<T> {
    let help = "write a range with a plain hyphen, like `r0-r7`, and give each other name its own string";
    mistakes.report(span, format!("`{text}` is neither a name nor a range"), help)
}

/// If the name looks like a range in some other notation, its first end: `r0` for `r0:r7`, `r0:7` and `r[0:7]`.
pub fn first_end_of_lookalike(name: &str) -> Option<String> {
    // `r0_r1` and `v0.16b` are ordinary names. A Japanese keyboard gives `ー`, a letter, for a hyphen.
    let is_sign = |c: char| c == 'ー' || !(c.is_alphanumeric() || matches!(c, '_' | '.'));
    let mut words = name.split(is_sign).filter(|word| !word.is_empty());
    let mut first = words.next()?.to_owned();
    if !first.contains(char::is_numeric) {
        first += words.next()?;
    }
    let second = words.next()?;
    let without_digits = |word: &str| word.replace(char::is_numeric, "");
    let is_like_first = without_digits(second).is_empty()
        || without_digits(second).eq_ignore_ascii_case(&without_digits(&first));
    (first.contains(char::is_numeric) && is_like_first).then_some(first)
}

/// What two names share before and after the one number in which they differ, and those numbers.
fn split_range<'t>(low: &'t str, high: &'t str) -> Option<(&'t str, &'t str, &'t str, &'t str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let shared = match low.char_indices().zip(high.chars()).find(|((_, a), b)| a != b) {
        Some(((at, _), _)) => at,
        None if low == high => low.rfind(is_digit)?,
        None => low.len().min(high.len()),
    };
    let prefix = low[..shared].trim_end_matches(is_digit);
    let number = |name: &'t str| {
        let rest = &name[prefix.len()..];
        rest.split_at(rest.find(|c| !is_digit(c)).unwrap_or(rest.len()))
    };
    let (from, suffix) = number(low);
    let (to, high_suffix) = number(high);
    (suffix == high_suffix && !from.is_empty() && !to.is_empty()).then_some((prefix, from, to, suffix))
}

/// The identifiers of one generated Rust module.
#[derive(Default)]
pub struct Module {
    holds_types: bool,
    taken: HashMap<String, (String, Span)>,
}

impl Module {
    pub fn of_constants() -> Self {
        Self::default()
    }

    pub fn of_types() -> Self {
        Self { holds_types: true, ..Self::default() }
    }

    /// Checks a new name and makes its identifier. Whoever owns the namespace reports exact repeats.
    pub fn label(&mut self, name: &str, at: Span, doc: String, mistakes: &Mistakes) -> Label {
        let ident = normalised(if self.holds_types { type_ident(name) } else { constant_ident(name) });
        if name.chars().count() > limits::NAME_CHARS {
            let help = format!("use at most {} characters", limits::NAME_CHARS);
            mistakes.add(at, "this name is too long", help);
        } else if name.starts_with('!') || name.contains(|c: char| c.is_whitespace() || is_unprintable(c)) {
            let help = "give each name its own string, with no space, invisible character or leading `!`";
            mistakes.add(at, format!("`{name}` cannot be a name"), help);
        } else if ident.trim_matches('_').is_empty() {
            let help = "use a letter or digit; a register may have any spelling in `printed`";
            mistakes.add(at, format!("`{name}` makes no Rust identifier"), help);
        } else if matches!(&*ident, "Self" | "Target" | "RegSet") {
            let message = format!("`{name}` would become the Rust type `{ident}`, which is taken");
            mistakes.add(at, message, format!("rename it, say to `{name}_reg`"));
        } else if let Some((other, other_at)) = self.taken.get(&ident).filter(|(other, _)| other != name) {
            let message = format!("`{name}` and `{other}` both become the Rust identifier `{ident}`");
            let help = "rename one; a register may keep its spelling in `printed`";
            mistakes.conflict(at, message, *other_at, format!("`{other}` is declared here"), help);
        } else {
            self.taken.insert(ident.clone(), (name.into(), at));
        }
        Label { name: name.into(), ident, doc }
    }
}

/// `$t0` gives `T0`, `af'` gives `AF_`, and `0` gives `_0`. No keyword is all upper case.
fn constant_ident(name: &str) -> String {
    let upper = name.trim_start_matches(|c| !unicode_ident::is_xid_continue(c)).to_uppercase();
    with_valid_start(upper.chars().map(|c| if unicode_ident::is_xid_continue(c) { c } else { '_' }).collect())
}

/// `high_byte` gives `HighByte`.
fn type_ident(name: &str) -> String {
    let lower = if name.contains(char::is_lowercase) { name.into() } else { name.to_lowercase() };
    let words = lower.split(|c| c == '_' || !unicode_ident::is_xid_continue(c)).flat_map(|word| {
        let mut rest = word.chars();
        rest.next().into_iter().flat_map(char::to_uppercase).chain(rest)
    });
    with_valid_start(words.filter(|&c| unicode_ident::is_xid_continue(c)).collect())
}

fn with_valid_start(ident: String) -> String {
    if ident.starts_with(|c| c == '_' || unicode_ident::is_xid_start(c)) {
        ident
    } else {
        format!("_{ident}")
    }
}

/// Rust takes `é` and `e` with a combining accent for one identifier; the compiler says which.
fn normalised(ident: String) -> String {
    if ident.is_ascii() {
        ident
    } else {
        proc_macro2::Ident::new(&ident, proc_macro2::Span::call_site()).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expanded(text: &str) -> Option<String> {
        Some(expand(Text { text, span: Span::default() }, &Mistakes::default())?.join(" "))
    }

    #[test]
    fn a_range_counts_the_one_number_that_differs() {
        assert_eq!(expanded("r9d-r11d").unwrap(), "r9d r10d r11d");
        assert_eq!(expanded("v1.4s-v2.4s").unwrap(), "v1.4s v2.4s");
        assert_eq!(expanded("r08-r10").unwrap(), "r08 r09 r10");
        assert_eq!(["r3-r1", "r0-7", "ax-dx", "r0..r7"].map(expanded), [None, None, None, None]);
    }

    #[test]
    fn any_name_becomes_an_identifier() {
        assert_eq!(["$t0", "af'", "0"].map(constant_ident), ["T0", "AF_", "_0"]);
        assert_eq!(["high_byte", "GPR", "8bit"].map(type_ident), ["HighByte", "Gpr", "_8bit"]);
    }
}
