//! Writes rows, columns and marks as SVG, with no script, and light or dark as the reader prefers.

use alloc::{format, string::String, vec::Vec};
use core::fmt::{self, Display, Write};
use core::{mem, ops::Range};

use crate::growth;

const ROW: usize = 18;
const COLUMN: usize = 24;
/// From a column's left edge to the middle of its bars. Names go to their right.
const BAR_OFFSET: usize = 7;
const CHARACTER: usize = 7;
const MAX_CHARACTERS: usize = 56;
const PRESSURE_WIDTH: usize = 90;
/// The columns are named again after this many rows, so that a long picture reads at any point.
const ROWS_PER_HEADING: usize = 50;
const HEADING_ROWS: usize = 3;

const STYLE: &str = "svg{--page:#fff;--ink:#1f2328;--faint:#f0f2f5;--spill:#c42b1c;--move:#0b62c4;--tone:72%}\
    @media(prefers-color-scheme:dark){svg{--page:#0d1117;--ink:#e6edf3;--faint:#1c222b;--spill:#ff8577;\
    --move:#6cb6ff;--tone:38%}}svg{color:var(--ink)}text{font:11.5px monospace;fill:currentColor;white-space:pre}\
    .page{fill:var(--page)}.faint{fill:var(--faint)}.spill{color:var(--spill)}.move{color:var(--move)}\
    .gone{opacity:.5;text-decoration:line-through}.name{font-size:10px}.gauge{fill:currentColor;opacity:.3}\
    circle,path{stroke:currentColor;stroke-width:1.3;fill:currentColor}.use{fill:var(--page)}";

const LEGEND: &str =
    r#"● def  ○ use  <tspan class="move">→ move</tspan>  <tspan class="spill">→ load or store</tspan>"#;

#[derive(Default)]
pub struct Sheet {
    /// The current row.
    row: usize,
    headings: Vec<String>,
    next_heading: usize,
    longest: usize,
    /// The code is at the left; the other layers start at the first column.
    code: Layer,
    bars: Layer,
    marks: Layer,
    max_bytes: usize,
    /// A row's text or a value's name, before it is escaped.
    unescaped: String,
}

/// Some of the document. It grows in small steps, since it may be most of all memory.
#[derive(Default)]
struct Layer(String);

impl Write for Layer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        /// About the length of an element, which is the item by which a layer grows.
        const ELEMENT: usize = 64;
        if self.0.capacity() - self.0.len() < text.len() {
            self.0.reserve_exact(text.len().max(growth::step(self.0.len() / ELEMENT) * ELEMENT));
        }
        self.0.write_str(text)
    }
}

impl Sheet {
    pub fn new(headings: Vec<String>, max_bytes: usize) -> Self {
        Self { headings, max_bytes, ..Self::default() }
    }

    pub fn row(&self) -> usize {
        self.row
    }

    /// Whether it has passed its limit, so that there is no use in going on.
    pub fn is_full(&self) -> bool {
        self.code.0.len() + self.bars.0.len() + self.marks.0.len() > self.max_bytes
    }

    /// Starts a row with this text.
    pub fn line(&mut self, class: &str, text: impl Display) {
        if self.row >= self.next_heading {
            self.heading();
        }
        self.row += 1;
        let text = spelt(&mut self.unescaped, text);
        self.longest = self.longest.max(text.chars().count().min(MAX_CHARACTERS));
        _ = write!(self.code, "<text{} x='8' y='{}'>", Class(class), y(self.row) + 4);
        _ = match text.char_indices().nth(MAX_CHARACTERS - 1) {
            Some((end, _)) => {
                writeln!(self.code, "{}…<title>{}</title></text>", Xml(&text[..end]), Xml(text))
            }
            None => writeln!(self.code, "{}</text>", Xml(text)),
        };
    }

    /// Starts a row below a rule.
    pub fn label(&mut self, text: impl Display) {
        self.line("", text);
        _ = write!(self.code, "<rect class='gauge' y='{}' width='100%' height='1'/>", self.row * ROW);
    }

    fn heading(&mut self) {
        self.row += HEADING_ROWS - usize::from(self.row == 0);
        self.next_heading = self.row + ROWS_PER_HEADING;
        let y = y(self.row) + 5;
        for (column, name) in self.headings.iter().enumerate() {
            let x = x(column) + 8;
            let name = Xml(name);
            _ = write!(self.marks, "<text transform='translate({x} {y})rotate(-90)'>{name}</text>");
        }
        _ = writeln!(self.marks, "<text x='{}' y='{y}'>registers held</text>", x(self.headings.len()));
    }

    pub fn pressure(&mut self, held: usize, most: usize) {
        let x = x(self.headings.len());
        let y = y(self.row);
        let width = PRESSURE_WIDTH * held / most.max(1);
        _ = write!(self.marks, "<rect class='gauge' x='{x}' y='{}' width='{width}' height='12'/>", y - 6);
        _ = writeln!(self.marks, "<text class='name' x='{}' y='{}'>{held}</text>", x + width + 4, y + 4);
    }

    pub fn dot(&mut self, class: &str, column: usize) {
        _ = write!(self.marks, "<circle{} cx='{}' cy='{}' r='3'/>", Class(class), x(column), y(self.row));
    }

    /// One that comes from no column is a stub.
    pub fn arrow(&mut self, class: &str, from: Option<usize>, to: usize) {
        let start = from.map_or(x(to) - BAR_OFFSET, x);
        let end = x(to);
        let y = y(self.row);
        let back = if start < end { -6 } else { 6 };
        _ = writeln!(self.marks, "<path class='{class}' d='M{start} {y}H{end}l{back} -3v6l{} -3'/>", -back);
    }

    /// A bar, with the number and name of its value if that is known.
    pub fn bar(&mut self, column: usize, rows: Range<usize>, value: Option<(u32, impl Display)>) {
        // The golden angle keeps neighbouring numbers far apart in hue.
        let (hue, saturation) = value.as_ref().map_or((0, 0), |it| (u64::from(it.0) * 137 % 360, 60));
        let x = x(column) - 5;
        let y = y(rows.start) - 1;
        let height = rows.len() * ROW + 2;
        let name = value.map_or("", |value| spelt(&mut self.unescaped, value.1));
        let fits = 6 * name.chars().count() + 2 <= height;
        let name = Xml(name);
        _ = write!(self.bars, "<rect x='{x}' y='{y}' width='10' height='{height}' rx='3' ");
        _ = writeln!(
            self.bars,
            "style='fill:hsl({hue} {saturation}% var(--tone))'><title>{name}</title></rect>"
        );
        if fits {
            let x = x + 12;
            let y = y + 3;
            _ = write!(
                self.bars,
                "<text class='name' transform='translate({x} {y})rotate(90)'>{name}</text>"
            );
        }
    }

    /// `None` if the document would pass its limit.
    pub fn finish(self) -> Option<String> {
        let Self { row, headings, longest, code, bars, marks, max_bytes, .. } = self;
        let left = CHARACTER * longest + 24;
        let height = y(row + 2) + ROW;
        let width = (left + x(headings.len()) + PRESSURE_WIDTH + 30).max(320);
        let stripe = |column| {
            let x = column * COLUMN;
            let height = height - 2 * ROW;
            format!("<rect class='faint' x='{x}' width='{COLUMN}' height='{height}'/>")
        };
        let stripes = String::from_iter((0..headings.len()).step_by(2).map(stripe));
        let start = format!(
            "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' viewBox='0 0 {width} {height}'>\
             <style>{STYLE}</style><rect class='page' width='100%' height='100%' rx='6'/>\n\
             <g transform='translate({left})'>{stripes}"
        );
        let end = format!("<text x='8' y='{}'>{LEGEND}</text></svg>\n", height - 12);
        let parts = [start, bars.0, marks.0, "</g>\n".into(), code.0, end];
        (parts.iter().map(String::len).sum::<usize>() <= max_bytes).then(|| joined(parts))
    }
}

/// The longest part grows to take the others, each of which is freed once it is copied. So most of the document is
/// never in memory twice.
fn joined<const N: usize>(mut parts: [String; N]) -> String {
    let longest = (0..N).max_by_key(|&at| parts[at].len()).unwrap_or(0);
    let mut document = mem::take(&mut parts[longest]);
    let mut before = 0;
    for (at, part) in parts.into_iter().enumerate() {
        document.reserve_exact(part.len());
        document.insert_str(if at < longest { before } else { document.len() }, &part);
        before += part.len();
    }
    document
}

fn x(column: usize) -> usize {
    column * COLUMN + BAR_OFFSET
}

fn y(row: usize) -> usize {
    row * ROW + ROW / 2
}

fn spelt(buffer: &mut String, text: impl Display) -> &str {
    buffer.clear();
    _ = write!(buffer, "{text}");
    buffer
}

/// An element's `class` attribute, unless it has none.
struct Class<'a>(&'a str);

impl Display for Class<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() { Ok(()) } else { write!(out, " class='{}'", self.0) }
    }
}

/// Escapes text. The printer has already escaped what is not printable.
struct Xml<'a>(&'a str);

impl Display for Xml<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0;
        while let Some(at) = rest.find(['&', '<', '>']) {
            out.write_str(&rest[..at])?;
            out.write_str(match rest.as_bytes()[at] {
                b'&' => "&amp;",
                b'<' => "&lt;",
                _ => "&gt;",
            })?;
            rest = &rest[at + 1..];
        }
        out.write_str(rest)
    }
}
