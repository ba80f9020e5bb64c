//! Reads the text form in one pass, a line at a time, then gives values and blocks their final numbers.

mod allocation;
mod inst;

use alloc::{borrow::Cow, format, vec::Vec};

use super::lex::{Line, Mistake, Result, mistake};
use super::{ParseError, Parsed, symbols::Symbols};
use crate::{
    AllocationParts, Block, Builder, Edit, Function, Machine, Operand, Reg, RegSet, Target, Type, Value,
};

const MAX_TEXT_BYTES: usize = 1 << 30;
/// How far a number may pass the text's length, which keeps memory in proportion to the text.
const SPARE_NUMBERS: usize = 1 << 20;

pub(super) fn run<const W: usize>(
    target: &Target<W>,
    text: &str,
) -> core::result::Result<Parsed, ParseError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    // A guess, which only sizes the tables.
    let lines = text.len().min(1 << 20) / 24;
    let parser = Parser {
        target,
        machine: target.machine(),
        line: Line::default(),
        line_number: 0,
        number_limit: text.len() + SPARE_NUMBERS,
        function: Builder::new(),
        values: Symbols::with_capacity(lines / 2),
        blocks: Symbols::with_capacity(lines / 4),
        block_order: Vec::new(),
        inst_lines: Vec::with_capacity(lines),
        next_inst: 0,
        last_inst: None,
        value_count: 0,
        last_type: None,
        operands: Vec::new(),
        parts: None,
        before: Vec::new(),
        before_at: 0,
        first_unplaced: None,
    };
    parser.text(text).map_err(|Mistake(at, message)| {
        let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[..at].matches('\n').count();
        let column = text[line_start..at].chars().count();
        ParseError { line: line + 1, column: column + 1, message }
    })
}

struct Parser<'a, const W: usize> {
    target: &'a Target<W>,
    machine: Machine<W>,
    line: Line<'a>,
    line_number: u32,
    number_limit: usize,
    /// Holds provisional values and blocks, as do `parts`.
    function: Builder,
    values: Symbols<'a, Type>,
    /// A block is defined by the line of its label.
    blocks: Symbols<'a, u32>,
    block_order: Vec<u32>,
    inst_lines: Vec<u32>,
    next_inst: u32,
    /// The current block's latest instruction.
    last_inst: Option<u32>,
    value_count: u32,
    /// The latest type and its spelling, since most values have that of the one before.
    last_type: Option<(&'a str, Type)>,
    operands: Vec<Operand>,
    parts: Option<AllocationParts>,
    /// The edits that wait for their instruction, and where the last one is.
    before: Vec<Edit>,
    before_at: usize,
    first_unplaced: Option<usize>,
}

impl<'a, const W: usize> Parser<'a, W> {
    fn text(mut self, text: &'a str) -> Result<Parsed> {
        if text.len() > MAX_TEXT_BYTES {
            return mistake(0, format!("the text is longer than {MAX_TEXT_BYTES} bytes"));
        }
        let mut start = 0;
        while start < text.len() {
            start = self.line.load(text, start)?;
            self.line_number += 1;
            match self.line.peek() {
                "" => {}
                "+" => self.allocation_line()?,
                word if word.starts_with('.') => self.directive()?,
                _ if self.line.is_label() => self.label()?,
                _ => self.inst()?,
            }
            if !self.line.peek().is_empty() {
                return self.line.expected("the end of the line");
            }
        }
        self.finish()
    }

    fn directive(&mut self) -> Result<()> {
        if self.line.eat(".const") {
            let value = self.value()?;
            let class = if self.line.eat("in") { Some(self.named("class", Machine::class)?) } else { None };
            let ty = self.values.definition(value.index);
            let class = class.or(ty.map(|ty| self.target.default_class(ty)));
            self.function.set_constant(value, class.map_or_else(|| self.line.expected("a type"), Ok)?);
            if self.line.eat("=") {
                self.function.set_constant_bits(value, self.line.number("a signed number of 64 bits")?);
            }
        } else if self.line.eat(".address") {
            let (at, value, slot) = self.value_and_slot()?;
            if self.function.address(value).is_some() {
                return mistake(at, "this value is already an address");
            }
            self.function.set_address(value, slot);
        } else if self.line.eat(".home") {
            let (at, value, slot) = self.value_and_slot()?;
            if self.function.home(value).is_some() {
                return mistake(at, "this value already has a home");
            }
            self.function.set_home(value, slot);
        } else if self.line.eat(".ref") {
            let values = self.list(Self::value)?;
            values.into_iter().for_each(|value| self.function.set_reference(value));
        } else if self.line.eat(".derived") {
            let at = self.line.at();
            let pointer = self.value()?;
            self.line.expect("from")?;
            let base = self.value()?;
            if self.function.derived_from(pointer).is_some() {
                return mistake(at, "this value already has a base");
            }
            self.function.set_derived(pointer, base);
        } else if self.line.eat(".values") {
            self.value_count = self.count()?;
        } else if self.line.eat(".insts") {
            let count = self.count()?;
            grown(&mut self.inst_lines, count as usize);
        } else {
            return self
                .line
                .expected("`.const`, `.address`, `.home`, `.ref`, `.derived`, `.values` or `.insts`");
        }
        Ok(())
    }

    /// Also returns where the value starts.
    fn value_and_slot(&mut self) -> Result<(usize, Value, u32)> {
        let at = self.line.at();
        let value = self.value()?;
        match self.line.numbered("client")? {
            Some(slot) => Ok((at, value, slot)),
            None => self.line.expected("a client slot, such as `client0`"),
        }
    }

    fn label(&mut self) -> Result<()> {
        let at = self.line.at();
        let block = self.block()?;
        self.start_block(block, at)?;
        let params = self.values_in_parentheses()?;
        self.function.set_params(params);
        if self.line.eat("frequency") {
            self.function.set_frequency(self.line.number("a frequency")?);
        }
        self.line.expect(":")
    }

    fn start_block(&mut self, block: Block, at: usize) -> Result<()> {
        self.no_waiting_edits()?;
        if let Some(line) = self.blocks.define(block.0, self.line_number) {
            return mistake(at, format!("this block already starts on line {line}"));
        }
        self.function.switch_to(block);
        if self.block_order.is_empty() {
            self.function.set_entry();
        }
        self.block_order.push(block.0);
        self.last_inst = None;
        Ok(())
    }

    /// A value with its provisional index. Its type comes with its final number.
    fn value(&mut self) -> Result<Value> {
        let at = self.line.at();
        self.line.expect("%")?;
        let mut name = None;
        let mut number = self.limited("")?;
        if number.is_none() {
            name = Some(self.line.name("a value's name or number")?);
            if self.line.eat("/") {
                number = Some(self.count()?);
            }
        }
        let index = self.values.mention(name.as_ref(), number, at);
        let ty = if self.line.eat(":") { Some(self.value_type()?) } else { None };
        if name.is_some_and(|name| !self.values.set_name(index, name)) {
            return mistake(at, "the value of this number already has another name");
        }
        if let Some(first) = ty.and_then(|ty| self.values.define(index, ty).filter(|&first| first != ty)) {
            return mistake(at, format!("this value already has type `{}`", self.machine.type_name(first)));
        }
        if index as usize == self.function.value_count() {
            self.function.value(Type::from_index(0));
        }
        Ok(Value::new(index, Type::from_index(0)))
    }

    fn value_type(&mut self) -> Result<Type> {
        let token = self.line.peek();
        if let Some((_, ty)) = self.last_type.filter(|last| last.0 == token) {
            self.line.skip();
            return Ok(ty);
        }
        let ty = self.named("type", Machine::value_type)?;
        self.last_type = Some((token, ty));
        Ok(ty)
    }

    fn values_in_parentheses(&mut self) -> Result<Vec<Value>> {
        if !self.line.eat("(") || self.line.eat(")") {
            return Ok(Vec::new());
        }
        let values = self.list(Self::value)?;
        self.line.expect(")").map(|()| values)
    }

    fn block(&mut self) -> Result<Block> {
        let at = self.line.at();
        let number = self.limited("block")?;
        let name = if number.is_none() { Some(self.line.name("a block's label")?) } else { None };
        Ok(self.mention_block(name.as_ref(), number, at))
    }

    fn mention_block(&mut self, name: Option<&Cow<'a, str>>, number: Option<u32>, at: usize) -> Block {
        let index = self.blocks.mention(name, number, at);
        if index as usize == self.function.block_count() { self.function.block() } else { Block(index) }
    }

    /// A register, or the first register of a view.
    fn register(&mut self) -> Result<Reg> {
        let at = self.line.at();
        if self.line.peek().parse().is_ok_and(|index: usize| index < self.machine.register_count()) {
            return self.line.number("a register").map(Reg::from_index);
        }
        let reg = self.named("register", Machine::register)?;
        if self.machine.is_upper(reg) {
            return mistake(at, "a value lies at the low end of its register, and this view does not");
        }
        Ok(Reg::from_index(reg.index()))
    }

    /// A register, a view or a class.
    fn registers(&mut self) -> Result<RegSet<W>> {
        if self.line.peek().parse::<usize>().is_ok() {
            return self.register().map(|reg| RegSet::of(&[reg]));
        }
        self.named("register or class", |machine, name| {
            let reg = machine.register(name).map(|reg| RegSet::of(&[reg]));
            reg.or_else(|| Some(machine.members(machine.class(name)?)))
        })
    }

    fn named<T>(&mut self, what: &str, find: fn(Machine<W>, &str) -> Option<T>) -> Result<T> {
        let at = self.line.at();
        let name = self.line.name("a name from the description")?;
        let unknown = || Mistake(at, format!("the machine has no {what} `{}`", name.escape_debug()));
        find(self.machine, &name).ok_or_else(unknown)
    }

    /// A number that tables will be as long as, after this prefix.
    #[inline(always)]
    fn limited(&mut self, prefix: &str) -> Result<Option<u32>> {
        let at = self.line.at();
        let limit = self.number_limit;
        match self.line.numbered(prefix)? {
            Some(number) if number as usize > limit => {
                mistake(at, format!("numbers go up to {limit} in a text of this length"))
            }
            number => Ok(number),
        }
    }

    fn count(&mut self) -> Result<u32> {
        self.limited("")?.map_or_else(|| self.line.expected("a number"), Ok)
    }

    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = alloc::vec![item(self)?];
        while self.line.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn finish(self) -> Result<Parsed> {
        self.no_waiting_edits()?;
        if self.block_order.is_empty() {
            return mistake(0, "the text has no instruction");
        }
        if let Some(at) = self.first_unplaced.filter(|_| self.parts.is_some()) {
            return mistake(at, "the text has an allocation, so this operand needs a place in `[ ]`");
        }

        let blocks = self.blocks.numbers(self.block_order.iter().copied());
        let mut block_lines = alloc::vec![0; blocks.len()];
        for ((line, first_mention), &number) in self.blocks.all().zip(&blocks) {
            match (line, block_lines.get_mut(number as usize)) {
                (Some(line), Some(known)) => *known = line,
                (None, _) => return mistake(first_mention, "no block has this label"),
                _ => return mistake(first_mention, "block numbers must run from 0 with none left out"),
            }
        }

        let numbers = self.values.numbers(0..self.values.all().len() as u32);
        let mut values = Vec::with_capacity(numbers.len());
        for ((ty, first_mention), number) in self.values.all().zip(numbers) {
            let Some(ty) = ty else {
                return mistake(first_mention, "this value needs a type at one mention, as in `%x:i32`");
            };
            values.push(Value::new(number, ty));
        }
        let mut function = self.function;
        function.renumber(&values, &blocks, self.value_count as usize);
        function.reserve_insts(self.inst_lines.len());
        self.values.names().for_each(|(index, name)| function.set_name(values[index], name));

        let allocation = self.parts.map(|parts| allocation::renumbered(parts, &function, &values, &blocks));
        Ok(Parsed { function, allocation, values, inst_lines: self.inst_lines, block_lines })
    }
}

fn grown<T: Default>(items: &mut Vec<T>, len: usize) -> &mut Vec<T> {
    while items.len() < len {
        items.push(T::default());
    }
    items
}
