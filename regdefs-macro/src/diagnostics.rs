//! Collects mistakes, and prints each with its place, its line and a repair.
//!
//! One place gets one message: checks run once per mode and per name of a range, and would
//! otherwise repeat themselves. Passing a limit is a mistake too, so the count of work done is kept here.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Write;

use crate::limits;

/// Byte offsets in the description.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl From<std::ops::Range<usize>> for Span {
    fn from(range: std::ops::Range<usize>) -> Self {
        Self { start: range.start, end: range.end }
    }
}

/// Where the description's first character is.
pub struct Origin {
    pub file: String,
    pub line: usize,
    pub column: usize,
}

struct Mistake {
    message: String,
    other_side: Option<(Span, String)>,
    help: String,
}

#[derive(Default)]
pub struct Mistakes {
    found: RefCell<BTreeMap<Span, Mistake>>,
    /// How much of `limits::GUESSING` is used.
    guessing: Cell<usize>,
    /// How much of `limits::WORK` is used.
    work: Cell<usize>,
}

impl Mistakes {
    /// Returns `None`, so that a caller can report and give up in one expression.
    pub fn report<T>(&self, at: Span, message: impl Into<String>, help: impl Into<String>) -> Option<T> {
        self.add(at, message, help);
        None
    }

    pub fn add(&self, at: Span, message: impl Into<String>, help: impl Into<String>) {
        self.insert(at, Mistake { message: message.into(), other_side: None, help: help.into() });
    }

    pub fn conflict(&self, at: Span, message: String, other: Span, note: impl Into<String>, help: &str) {
        // What is added without being written, such as `ALL_REGS`, has no place to show.
        let at = if at == Span::default() { other } else { at };
        let other_side = (other != at && other != Span::default()).then(|| (other, note.into()));
        self.insert(at, Mistake { message, other_side, help: help.into() });
    }

    /// Blames the later of the two places.
    pub fn declared_twice(&self, name: &str, one: Span, other: Span) {
        let message = format!("`{name}` is declared twice");
        let help = "rename or remove one of them";
        self.conflict(one.max(other), message, one.min(other), "it is first declared here", help);
    }

    pub fn within_limit(&self, count: usize, limit: usize, what: &str, at: Span) -> Option<()> {
        if count <= limit {
            return Some(());
        }
        self.report(at, format!("too many {what}"), format!("use at most {limit}"))
    }

    /// Counts steps of checking against their limit, which is reported only where it is crossed.
    pub fn spend(&self, steps: usize, at: Span) -> Option<()> {
        let before = self.work.replace(self.work.get().saturating_add(steps));
        if before <= limits::WORK && self.work.get() > limits::WORK {
            let help = "name long lists once, as classes, and use fewer modes, features and entries";
            self.add(at, "the description is too large to check", help);
        }
        (self.work.get() <= limits::WORK).then_some(())
    }

    /// Reports that no `what` has this name, and returns the known name that was probably meant.
    pub fn unknown<'k>(
        &self,
        at: Span,
        what: &str,
        name: &str,
        known: impl IntoIterator<Item = &'k str>,
    ) -> Option<&'k str> {
        if self.is_full() {
            return None;
        }
        let known: Vec<_> = known.into_iter().collect();
        let guess = self.closest(name, &known);
        let help = match guess {
            Some(guess) => format!("did you mean `{guess}`?"),
            None if (1..=16).contains(&known.len()) => format!("expected one of {}", quoted(known)),
            None => "declare it, or remove it from here".into(),
        };
        self.add(at, format!("unknown {what} `{name}`"), help);
        guess
    }

    pub fn is_empty(&self) -> bool {
        self.found.borrow().is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.found.borrow().len() > limits::MISTAKES
    }

    /// Whether a mistake at this place would be shown.
    pub fn has_room_at(&self, at: Span) -> bool {
        !self.is_full() && !self.found.borrow().contains_key(&at)
    }

    /// Gives up on a search that would take too long, since a guess is only a courtesy.
    fn closest<'k>(&self, name: &str, known: &[&'k str]) -> Option<&'k str> {
        let length = name.chars().count();
        let name = folded(name);
        let most = length.div_ceil(3).min(4);
        let near: Vec<_> =
            known.iter().filter(|other| other.chars().count().abs_diff(length) <= most).collect();
        let cost = near.len().saturating_mul(length.saturating_mul(length + most));
        if cost > limits::GUESSING - self.guessing.get() {
            return None;
        }
        self.guessing.set(self.guessing.get() + cost);
        let scored = near.iter().map(|&&other| (strsim::osa_distance(&name, &folded(other)), other));
        let best =
            scored.min_by_key(|&(distance, other)| (distance, other.len().abs_diff(name.len()), other));
        best.filter(|&(distance, _)| distance <= most && distance < length).map(|(_, other)| other)
    }

    fn insert(&self, at: Span, mistake: Mistake) {
        if !self.is_full() {
            self.found.borrow_mut().entry(at).or_insert(mistake);
        }
    }

    /// One message per mistake, in source order.
    pub fn render(&self, text: &str, origin: &Origin) -> Vec<String> {
        let render = |(&at, mistake): (&Span, &Mistake)| {
            let mut out = printable(&mistake.message) + &excerpt(text, origin, at);
            if let Some((other, note)) = &mistake.other_side {
                out += &format!("\nnote: {}{}", printable(note), excerpt(text, origin, *other));
            }
            out + "\nhelp: " + &printable(&mistake.help)
        };
        let mut messages: Vec<_> = self.found.borrow().iter().take(limits::MISTAKES).map(render).collect();
        if self.is_full() {
            messages.push(format!("`{}` has more mistakes than the {} shown", origin.file, limits::MISTAKES));
        }
        messages
    }
}

pub fn quoted<'n>(names: impl IntoIterator<Item = &'n str>) -> String {
    names.into_iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

/// Whether a character could move the cursor or reorder the text around it.
pub fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}')
}

/// One line of bounded length that a terminal shows as text.
pub fn printable(text: &str) -> String {
    let show = |c| match c {
        '\t' => ' ',
        c if is_unprintable(c) => char::REPLACEMENT_CHARACTER,
        c => c,
    };
    text.chars().take(1000).map(show).collect()
}

/// In lower case, with ASCII for the full-width forms that an East Asian keyboard types.
fn folded(name: &str) -> String {
    let narrow = |c| match c {
        '！'..='～' => char::from(b'!' + (c as u32 - '！' as u32) as u8),
        c => c,
    };
    name.chars().map(narrow).collect::<String>().to_lowercase()
}

fn excerpt(text: &str, origin: &Origin, at: Span) -> String {
    const CONTEXT: usize = 80;
    let start = (0..=at.start.min(text.len())).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
    let (before, after) = text.split_at(start);
    let row = before.matches('\n').count();
    let left = before.rsplit('\n').next().unwrap_or("");
    let right = after.lines().next().unwrap_or("");
    let indent = left.chars().count();
    let line = origin.line + row;
    let column = indent + if row == 0 { origin.column } else { 1 };

    let cut = if indent > CONTEXT { "..." } else { "" };
    let left: String = cut.chars().chain(left.chars().skip(indent.saturating_sub(CONTEXT))).collect();
    let marked =
        right.char_indices().take(CONTEXT).take_while(|&(offset, _)| start + offset < at.end).count();
    let cut = if right.chars().nth(CONTEXT).is_some() { "..." } else { "" };
    let right: String = right.chars().take(CONTEXT).chain(cut.chars()).collect();

    let gutter = " ".repeat(line.to_string().len());
    let mut out = format!("\n{gutter}--> {}:{line}:{column}", printable(&origin.file));
    let pad = " ".repeat(left.chars().count());
    let carets = "^".repeat(marked.max(1));
    let _ = write!(out, "\n{line} | {}\n{gutter} | {pad}{carets}", printable(&(left + &right)).trim_end());
    out
}
