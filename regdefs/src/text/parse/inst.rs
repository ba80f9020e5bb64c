//! Reads the line of an instruction: its number, operands, name, suffixes and edges.

use alloc::{format, vec::Vec};
use core::mem;

use super::{Parser, Result, grown, mistake};
use crate::function::Implied;
use crate::{Access, Block, Constraint, InstParts, Machine, Operand, Place, RegSet, Safepoint, Value};

struct Edge<const W: usize> {
    to: Block,
    args: Vec<Value>,
    can_split: bool,
    clobbers: RegSet<W>,
}

impl<const W: usize> Parser<'_, W> {
    pub(super) fn inst(&mut self) -> Result<()> {
        let mut parts = InstParts { before: mem::take(&mut self.before), ..InstParts::default() };
        let number = self.inst_number()?;
        self.operands.clear();
        if self.line.has_equals {
            self.list(|this| this.operand(Access::Def, &mut parts.places))?;
            self.line.expect("=")?;
        }
        let word = self.line.peek();
        let name = self.line.name("an instruction's name")?;
        if !matches!(self.line.peek(), "" | "!" | "->") {
            self.list(|this| this.operand(Access::Use, &mut parts.places))?;
        }

        let implied = Implied::by(word);
        let mut is_copy = false;
        let mut is_terminator = false;
        let mut returns_twice = false;
        let mut is_entry = false;
        let mut reads_homes = false;
        let mut writes_homes = false;
        let mut safepoint = None;
        let mut call = None;
        let mut clobbers = RegSet::EMPTY;
        while self.line.eat("!") {
            match self.line.take() {
                ("call", at) if call.is_some() => return mistake(at, "`!call` is given twice"),
                ("call", _) if self.line.eat("(") => {
                    call = Some(self.named("convention", Machine::convention)?);
                    self.line.expect(")")?;
                }
                ("call", _) => call = Some(self.target.convention()),
                ("clobbers", _) => clobbers |= self.clobbers()?,
                ("copy", _) => is_copy = true,
                ("entry", _) => is_entry = true,
                ("end", _) => is_terminator = true,
                ("returns_twice", _) => returns_twice = true,
                ("reads_homes", _) => reads_homes = true,
                ("writes_homes", _) => writes_homes = true,
                ("safepoint", at) if safepoint.is_some() => {
                    return mistake(at, "`!safepoint` is given twice");
                }
                ("safepoint", _) if self.line.eat("(") => {
                    self.line.expect("registers")?;
                    self.line.expect(")")?;
                    safepoint = Some(Safepoint::SlotsOrRegisters);
                }
                ("safepoint", _) => safepoint = Some(Safepoint::Slots),
                ("deleted", _) => parts.deleted = true,
                ("swapped", _) => parts.swapped = true,
                (_, at) => {
                    return mistake(
                        at,
                        "expected `call`, `clobbers`, `copy`, `entry`, `end`, `returns_twice`, `reads_homes`, \
                         `writes_homes`, `safepoint`, `deleted` or `swapped`",
                    );
                }
            }
        }
        let edges = if self.line.eat("->") { self.list(Self::edge)? } else { Vec::new() };

        let mut inst = self.function.numbered_inst(number, &name, implied, self.operands.iter().copied());
        inst = if is_copy { inst.copy() } else { inst };
        inst = if is_entry { inst.entry() } else { inst };
        inst = if returns_twice { inst.returns_twice() } else { inst };
        inst = if is_terminator { inst.terminator() } else { inst };
        inst = if clobbers.is_empty() { inst } else { inst.clobbers(clobbers.words()) };
        inst = if reads_homes { inst.reads_homes() } else { inst };
        inst = if writes_homes { inst.writes_homes() } else { inst };
        if let Some(safepoint) = safepoint {
            inst = inst.safepoint(safepoint);
        }
        if let Some(convention) = call.or((implied == Some(Implied::Call)).then(|| self.target.convention()))
        {
            inst = inst.call(convention);
        }
        for Edge { to, args, can_split, clobbers } in edges {
            inst = inst.edge(to, args, can_split);
            inst = if clobbers.is_empty() { inst } else { inst.edge_clobbers(clobbers) };
        }
        if parts != InstParts::default() {
            grown(&mut self.parts().insts, number as usize + 1)[number as usize] = parts;
        }
        Ok(())
    }

    fn edge(&mut self) -> Result<Edge<W>> {
        let to = self.block()?;
        let mut edge =
            Edge { to, args: self.values_in_parentheses()?, can_split: true, clobbers: RegSet::EMPTY };
        while self.line.eat("!") {
            if self.line.eat("clobbers") {
                edge.clobbers |= self.clobbers()?;
            } else if !mem::take(&mut edge.can_split) {
                return self.line.expected("`clobbers`");
            }
        }
        Ok(edge)
    }

    fn clobbers(&mut self) -> Result<RegSet<W>> {
        let mut clobbers = RegSet::EMPTY;
        self.line.expect("(")?;
        self.list(|this| this.registers().map(|regs| clobbers |= regs))?;
        self.line.expect(")").map(|()| clobbers)
    }

    fn inst_number(&mut self) -> Result<u32> {
        let at = self.line.at();
        let mut number = self.next_inst;
        if self.block_order.is_empty() {
            let entry = self.mention_block(None, None, at);
            self.start_block(entry, at)?;
        }
        if self.line.ahead(1) == ":" {
            number =
                self.limited("inst")?.map_or_else(|| mistake(at, "a label needs a line of its own"), Ok)?;
            self.line.skip();
        }
        let known = &mut grown(&mut self.inst_lines, number as usize + 1)[number as usize];
        if *known != 0 {
            return mistake(at, format!("inst{number} is already on line {known}"));
        }
        (*known, self.next_inst, self.last_inst) = (self.line_number, number + 1, Some(number));
        Ok(number)
    }

    fn operand(&mut self, usual: Access, places: &mut Vec<Place>) -> Result<()> {
        let at = self.line.at();
        let words = [("use", Access::Use), ("def", Access::Def), ("mod", Access::Modify)];
        let access = words.into_iter().find(|word| self.line.eat(word.0)).map_or(usual, |word| word.1);
        let value = match self.line.peek() {
            "%" => Some(self.value()?),
            "@" => None,
            _ if self.line.eat("_") => None,
            _ => return self.line.expected("an operand, such as `%x` or `@reg`"),
        };
        let mut operand = Operand::new(value, access);
        while !matches!(self.line.peek(), "" | "," | "=" | "!" | "->" | "[") {
            operand = self.refined(operand)?;
        }
        if self.line.eat("[") {
            places.push(self.place()?);
            self.line.expect("]")?;
        } else {
            self.first_unplaced.get_or_insert(at);
        }
        self.operands.push(operand);
        if self.operands.len() > usize::from(u16::MAX) {
            return mistake(at, format!("an instruction has at most {} operands", u16::MAX));
        }
        Ok(())
    }

    fn refined(&mut self, operand: Operand) -> Result<Operand> {
        let (word, at) = self.line.take();
        Ok(match word {
            "@" | "in" | "tied" if operand.constraint != Constraint::Default => {
                return mistake(at, "an operand takes only one of `@`, `in` and `tied`");
            }
            "@" => operand.at(self.register()?),
            "in" if self.line.eat("memory") => operand.in_memory(),
            "in" => match self.line.numbered("client")? {
                Some(slot) => operand.in_client_slot(slot),
                None => operand.within(self.named("class", Machine::class)?),
            },
            "tied" => operand.tied(self.line.number("an operand's position")?),
            "commutes" if operand.commuting_partner().is_none() => {
                operand.commutes_with(self.line.number("an operand's position")?)
            }
            "part" if operand.part_offset().is_none() => {
                let offset = self.line.number("a register's offset, below 256")?;
                let has_span = self.line.eat("span");
                operand.parts(
                    offset,
                    if has_span { self.line.number("a count of registers, below 256")? } else { 1 },
                )
            }
            "on" if operand.successor().is_none() => {
                operand.on_successor(self.line.number("a successor's position")?)
            }
            "prefers" if operand.wished_tie().is_none() => {
                let other = self.line.number("an operand's position")?;
                self.line.expect("else")?;
                operand.prefers_tie(other, self.line.number("a price, below 65536")?)
            }
            "commutes" | "part" | "on" | "prefers" => return mistake(at, format!("`{word}` is given twice")),
            "fresh" => operand.fresh(),
            "anywhere" => operand.anywhere(),
            "late" if !operand.writes() => operand.late(),
            "early" if operand.writes() => operand.early(),
            "late" | "early" => return mistake(at, "only a use can be `late`, and only a write `early`"),
            "or" if self.line.eat("memory") => {
                if self.line.eat("alone") {
                    operand.or_memory_alone()
                } else {
                    operand.or_memory()
                }
            }
            "or" if self.line.eat("const") => operand.or_constant(),
            "or" => return self.line.expected("`memory` or `const`"),
            _ => {
                return mistake(at, format!("expected `,` or a constraint, found `{}`", word.escape_debug()));
            }
        })
    }
}
