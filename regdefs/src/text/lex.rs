//! Splits one line into tokens, and spells a name so that it is read back as one token.

use alloc::{borrow::Cow, format, string::String, vec::Vec};
use core::fmt::{self, Write};
use core::str::FromStr;

/// A mistake, at a byte offset of the whole text.
pub(super) struct Mistake(pub usize, pub String);

pub(super) type Result<T> = core::result::Result<T, Mistake>;

pub(super) fn mistake<T>(at: usize, message: impl Into<String>) -> Result<T> {
    Err(Mistake(at, message.into()))
}

/// The tokens of a line. Each is a slice of the text, so a quoted name never equals a keyword.
#[derive(Default)]
pub(super) struct Line<'a> {
    tokens: Vec<(usize, &'a str)>,
    next: usize,
    end: usize,
    /// Whether one of the tokens is `=`.
    pub has_equals: bool,
}

impl<'a> Line<'a> {
    /// Takes the tokens of the line that starts at this offset of the text, and gives the next line's offset.
    pub fn load(&mut self, text: &'a str, start: usize) -> Result<usize> {
        self.tokens.clear();
        (self.next, self.end, self.has_equals) = (0, start, false);
        let bytes = text.as_bytes();
        let mut at = start;
        while let Some(&first) = bytes.get(at) {
            if first == b' ' {
                at += 1;
                continue;
            }
            let second = || bytes.get(at + 1).copied();
            let len = match first {
                b'\n' => return Ok(at + 1),
                b'#' | b'\r' => return end_of_line(text, at),
                b'/' if second() == Some(b'/') => return end_of_line(text, at),
                b'-' if second() == Some(b'>') => 2,
                b'<' if second() == Some(b'-') => 2,
                b'%' | b':' | b',' | b'@' | b'(' | b')' | b'[' | b']' | b'!' | b'+' | b'/' => 1,
                b'=' => {
                    self.has_equals = true;
                    1
                }
                b'"' => {
                    quoted_len(&text[at..]).ok_or_else(|| Mistake(at, "this `\"` is not closed".into()))?
                }
                _ => match word_len(text, at) {
                    0 => {
                        at += space_len(text, at)?;
                        continue;
                    }
                    len => len,
                },
            };
            self.tokens.push((at, &text[at..at + len]));
            at += len;
            self.end = at;
        }
        Ok(at)
    }

    /// The token this far past the next one; empty past the end of the line.
    #[inline]
    pub fn ahead(&self, by: usize) -> &'a str {
        self.tokens.get(self.next + by).map_or("", |token| token.1)
    }

    #[inline]
    pub fn peek(&self) -> &'a str {
        self.ahead(0)
    }

    pub fn is_label(&self) -> bool {
        self.tokens.last().is_some_and(|last| last.1 == ":")
            && matches!(self.ahead(1), ":" | "(" | "frequency")
    }

    /// The offset of the next token.
    #[inline]
    pub fn at(&self) -> usize {
        self.tokens.get(self.next).map_or(self.end, |token| token.0)
    }

    #[inline]
    pub fn skip(&mut self) {
        self.next += 1;
    }

    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek() == token;
        self.next += usize::from(found);
        found
    }

    /// Takes the next token, whatever it is.
    #[inline]
    pub fn take(&mut self) -> (&'a str, usize) {
        let token = (self.peek(), self.at());
        self.skip();
        token
    }

    #[inline(always)]
    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { self.expected_token(token) }
    }

    #[cold]
    fn expected_token(&self, token: &str) -> Result<()> {
        self.expected(&format!("`{token}`"))
    }

    #[cold]
    pub fn expected<T>(&self, what: &str) -> Result<T> {
        let message = match self.peek() {
            "" => format!("expected {what}, but the line ends"),
            found => format!("expected {what}, found `{}`", found.escape_debug()),
        };
        mistake(self.at(), message)
    }

    pub fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let number = self.peek().parse().or_else(|_| self.expected(what))?;
        self.skip();
        Ok(number)
    }

    /// Takes a word such as `slot3`, if that comes next.
    #[inline(always)]
    pub fn numbered(&mut self, prefix: &str) -> Result<Option<u32>> {
        let Some(digits) = digits_after(self.peek(), prefix) else { return Ok(None) };
        let Ok(number) = digits.parse() else { return self.expected("a smaller number") };
        self.skip();
        Ok(Some(number))
    }

    /// Takes a word or a quoted name.
    #[inline(always)]
    pub fn name(&mut self, what: &str) -> Result<Cow<'a, str>> {
        let token = self.peek();
        let name = match token.as_bytes() {
            [b'"', ..] => Cow::Owned(self.unquoted(token)?),
            [b'-', b'>'] | [] => return self.expected(what),
            [first, ..] if ASCII_IN_WORD[usize::from(*first)] || !first.is_ascii() => Cow::Borrowed(token),
            _ => return self.expected(what),
        };
        self.skip();
        Ok(name)
    }

    #[cold]
    fn unquoted(&self, token: &str) -> Result<String> {
        let message = r#"the only escapes are `\\`, `\"` and those like `\u{a}`"#;
        unescape(&token[1..token.len() - 1]).ok_or_else(|| Mistake(self.at(), message.into()))
    }
}

/// Skips a comment or a line's ending, and gives the next line's offset.
fn end_of_line(text: &str, at: usize) -> Result<usize> {
    let rest = text[at..].split_inclusive('\n').next().unwrap_or_default();
    match rest.trim_end().find('\r') {
        Some(offset) => mistake(at + offset, "a line must end in LF or CR LF, not CR alone"),
        None => Ok(at + rest.len()),
    }
}

/// The length of the quoted name that starts a text, if its line closes it.
fn quoted_len(text: &str) -> Option<usize> {
    let mut escaped = false;
    let ends = |c| {
        let ends = (c == '"' && !escaped) || c == '\n' || c == '\r';
        escaped = c == '\\' && !escaped;
        ends
    };
    let end = 1 + text[1..].find(ends)?;
    text[end..].starts_with('"').then_some(end + 1)
}

/// The length of the word at this offset. A number's exponent may have a sign, as in `2e+06`.
#[inline]
fn word_len(text: &str, at: usize) -> usize {
    let bytes = &text.as_bytes()[at..];
    let mut len = bytes.iter().take_while(|&&byte| ASCII_IN_WORD[usize::from(byte)]).count();
    match bytes.get(len) {
        Some(b'>' | b'+') => {}
        Some(0x80..) => len = text[at..].find(|c| !is_in_word(c)).unwrap_or(bytes.len()),
        _ => return len,
    }
    match (&bytes[..len], &bytes[len..]) {
        ([.., b'-'], [b'>', ..]) => len - 1,
        ([b'0'..=b'9' | b'.', .., b'e' | b'E'], [b'+', exponent @ ..]) => {
            len + 1 + exponent.iter().take_while(|byte| byte.is_ascii_digit()).count()
        }
        _ => len,
    }
}

/// The length of the character at this offset, which starts no token and so must be a space of some kind.
fn space_len(text: &str, at: usize) -> Result<usize> {
    match text[at..].chars().next().unwrap_or_default() {
        space if space.is_whitespace() => Ok(space.len_utf8()),
        other => mistake(at, format!("unexpected character {other:?}")),
    }
}

/// By byte.
const ASCII_IN_WORD: [bool; 256] = {
    let mut table = [false; 256];
    each!(byte in 0..128 => table[byte] = matches!(byte as u8, b'_' | b'.' | b'$' | b'-') || (byte as u8).is_ascii_alphanumeric());
    table
};

fn is_in_word(c: char) -> bool {
    if c.is_ascii() { ASCII_IN_WORD[c as usize] } else { c.is_alphanumeric() }
}

#[inline]
fn digits_after<'a>(word: &'a str, prefix: &str) -> Option<&'a str> {
    word.strip_prefix(prefix).filter(|rest| !rest.is_empty() && rest.bytes().all(|b| b.is_ascii_digit()))
}

fn unescape(mut rest: &str) -> Option<String> {
    let mut name = String::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        name.push_str(plain);
        if let Some(code) = escape.strip_prefix("u{") {
            let (hex, after) = code.split_once('}')?;
            name.push(char::from_u32(u32::from_str_radix(hex, 16).ok()?)?);
            rest = after;
        } else {
            rest = escape.strip_prefix(['\\', '"'])?;
            name.push_str(&escape[..1]);
        }
    }
    Some(name + rest)
}

/// Writes a name, in quotes if it is not one word or could be taken for a number, a directive or one of
/// the `keywords`. A keyword that ends in `#` stands for itself with any number.
pub(super) fn spell(out: &mut fmt::Formatter<'_>, name: &str, keywords: &[&str]) -> fmt::Result {
    let is_keyword = |keyword: &&str| match keyword.strip_suffix('#') {
        Some(prefix) => digits_after(name, prefix).is_some(),
        None => name == *keyword,
    };
    let starts_well = name.starts_with(|c: char| !c.is_ascii_digit() && c != '.');
    if starts_well && name.chars().all(is_in_word) && !keywords.iter().any(is_keyword) {
        return out.write_str(name);
    }
    out.write_char('"')?;
    for c in name.chars() {
        match c {
            '"' | '\\' => write!(out, "\\{c}")?,
            _ if c != '\'' && c.escape_debug().len() > 1 => write!(out, "{}", c.escape_unicode())?,
            _ => out.write_char(c)?,
        }
    }
    out.write_char('"')
}
