//! Fills in the template of one of the client's instructions.

use regdefs::{
    Address, Code, Constraint, Function, Inst, Lowered, Operand, Place, Reg, RegSet, SlotAccess, Value,
};

use super::output::fixed;
use super::{Body, Error, Result};

/// What stands between braces.
#[derive(Clone, Copy)]
enum Hole<'t> {
    Operand { position: usize, part: Option<usize>, kind: Option<&'t str> },
    Successor(usize),
}

/// The slot out of reach whose address has been computed for the current instruction.
#[derive(Clone, Copy)]
struct Reached {
    far: Address,
    near: Address,
    give_back: Option<Lowered<'static>>,
}

impl<F: Function, const W: usize> Body<'_, '_, F, W> {
    /// Writes the current instruction, or the making of the current constant, from a template.
    ///
    /// | in the template | stands for |
    /// |---|---|
    /// | `{0}` | The place of operand 0: a register by the view that holds the value, a slot or an immediate. |
    /// | `{0 part 1}` | The second register of its run, or as much of its slot as a pointer takes. |
    /// | `{0 as dword}` | Its register as that bank or kind of view. It may follow a part. |
    /// | `{to 1}` | The label of successor 1. |
    ///
    /// Any other brace is text. Control that runs off the end of a branch goes to the first successor that the
    /// template does not name. The templates `jump` and the empty one are only that, and `ret` is the machine's return.
    ///
    /// # Errors
    /// If it names what the instruction lacks, or slots out of reach that one address register cannot serve.
    pub fn template(&mut self, template: &str) -> Result {
        let is_exit =
            matches!(self.current, Code::Inst { inst, .. } if self.listing.function().is_terminator(inst));
        if is_exit
            && (template.eq_ignore_ascii_case("ret") || template == self.out.syntax.return_instruction())
        {
            return self.ret();
        }
        self.release_step()?;
        self.find_targets();
        if !template.is_empty() && (template != "jump" || self.targets.len() != 1) {
            let reached = self.reach_slots(template)?;
            self.out.text("\t")?;
            let mut rest = template;
            while let Some((text, hole, after)) = next_hole(rest) {
                self.out.text(text)?;
                self.fill(hole, reached)?;
                rest = after;
            }
            self.out.text(rest)?;
            self.out.text("\n")?;
            if let Some(give_back) = reached.and_then(|reached| reached.give_back) {
                self.out.lowered(give_back)?;
            }
        }
        self.fall_through()
    }

    #[inline]
    pub(super) fn find_targets(&mut self) {
        self.targets.clear();
        if let Code::Branch { block, .. } = self.current {
            self.targets.extend(self.listing.targets(block).map(|label| (label, false)));
        }
    }

    #[inline]
    pub(super) fn fall_through(&mut self) -> Result {
        match (self.current, self.targets.iter().find(|(_, is_named)| !is_named)) {
            (Code::Branch { next, .. }, Some(&(label, _))) if next != Some(label) => self.jump(label),
            _ => Ok(()),
        }
    }

    /// Computes the address of the first slot that the template names and that is out of reach.
    fn reach_slots(&mut self, template: &str) -> Result<Option<Reached>> {
        let (Code::Inst { inst, framed } | Code::Branch { inst, framed, .. }) = self.current else {
            return Ok(None);
        };
        let places = self.listing.allocation().places(inst);
        if !places.iter().any(|place| matches!(place, Place::Slot(_))) {
            return Ok(None);
        }
        let mut rest = template;
        while let Some((_, hole, after)) = next_hole(rest) {
            rest = after;
            let Hole::Operand { position, .. } = hole else { continue };
            let Some(&Place::Slot(slot)) = places.get(position) else { continue };
            let mut access = self.slot(slot, framed)?;
            if access.is_borrowed {
                access.through = Some(self.borrowable(inst)?);
            }
            if access.through.is_some() {
                let (mut before, near, give_back) = access.lowered(self.out.target());
                before.try_for_each(|lowered| self.out.lowered(lowered))?;
                return Ok(Some(Reached { far: access.address, near, give_back }));
            }
        }
        Ok(None)
    }

    /// An address register that the instruction leaves alone.
    fn borrowable(&self, inst: Inst) -> Result<Reg> {
        let function = self.listing.function();
        let target = self.out.target();
        let free = target.allocatable() - self.registers_of(inst, |_| true) - self.clobbers(inst);
        let is_straight = !function.is_terminator(inst) && function.call(inst).is_none();
        let found = target.address_registers().iter().copied().find(|&reg| is_straight && free.contains(reg));
        found.ok_or_else(|| {
            Error::new("a slot is out of reach, and no register can be borrowed here; give the frame an `address_register`")
        })
    }

    fn fill(&mut self, hole: Hole<'_>, reached: Option<Reached>) -> Result {
        let (position, part, kind) = match hole {
            Hole::Operand { position, part, kind } => (position, part, kind),
            Hole::Successor(position) => {
                let count = self.targets.len();
                let (label, is_named) = self.targets.get_mut(position).ok_or_else(|| {
                    Error::new(format_args!("its template names successor {position}, but it has {count}"))
                })?;
                *is_named = true;
                return write!(self.out, "{}", self.out.label(*label));
            }
        };
        let (operand, place, framed) = self.operand(position)?;
        let fault = |reason| Error::new(format_args!("operand {position} {reason}"));
        match place {
            Place::Reg(start) => {
                self.register(operand, start, part, kind).map_err(|error| match self.current {
                    Code::Inst { inst, .. } | Code::Branch { inst, .. } => {
                        error.at(regdefs::Site::Operand(inst, position))
                    }
                    _ => error,
                })
            }
            Place::Slot(slot) => {
                let target = self.out.target();
                let word = target.type_bits(target.pointer_type()) / 8;
                let further =
                    fixed((part.unwrap_or(0) as i64).saturating_mul(word.into()).min(i32::MAX.into()));
                let address = self.address(self.slot(slot, framed)?, reached);
                let address = address.ok_or_else(|| fault("is a second slot that is out of reach"))?;
                self.out.syntax.memory_operand(&mut self.out, address + further)
            }
            Place::Constant(index) => {
                let bits = |value: Value| self.listing.function().constant_bits(Value::new(index, value.ty));
                let number =
                    operand.value.and_then(bits).ok_or_else(|| fault("is a constant without bits"))?;
                if part.is_some() {
                    return Err(fault("is an immediate, which has no parts"));
                }
                write!(self.out, "{}{number}", self.out.syntax.immediate_prefix())
            }
            Place::Nowhere => Err(fault("has no place")),
        }
    }

    /// An operand of the current code, its place, and whether the frame stands.
    #[inline]
    fn operand(&self, position: usize) -> Result<(Operand, Place, bool)> {
        let found = match self.current {
            Code::Inst { inst, framed } | Code::Branch { inst, framed, .. } => {
                let operand = self.listing.function().operands(inst).nth(position);
                operand.zip(self.listing.allocation().place(inst, position)).map(|it| (it.0, it.1, framed))
            }
            Code::Remat { value, to } if position == 0 => Some((Operand::write(value), Place::Reg(to), true)),
            _ => None,
        };
        found.ok_or_else(|| Error::new(format_args!("its template names operand {position}, which it lacks")))
    }

    fn address(&self, access: SlotAccess, reached: Option<Reached>) -> Option<Address> {
        let Some(Reached { far, near, give_back }) = reached else { return Some(access.address) };
        let address = match give_back {
            _ if access.through.is_some() && access.address.base != far.base => return None,
            _ if access.through.is_some() => near + (access.address.offset - far.offset),
            Some(Lowered::GiveBack { bytes, .. }) => self.out.lowered_by(access.address, bytes.into()),
            _ => return Some(access.address),
        };
        (address == near || self.out.target().is_near(address)).then_some(address)
    }

    fn register(&mut self, operand: Operand, start: Reg, part: Option<usize>, kind: Option<&str>) -> Result {
        let target = self.out.target();
        let (reg, bits) = match (operand.value, operand.constraint) {
            (Some(value), _) => {
                let own = usize::from(operand.part_offset().unwrap_or(0));
                let start = Reg::from_index(start.index() - own);
                let span = match operand.part_offset() {
                    Some(_) => operand.part_span().into(),
                    None => target.span(value.ty, start),
                };
                let (first, count) = match part {
                    Some(part) if part >= span => {
                        return Err(Error::new(format_args!("it has no part {part}")));
                    }
                    Some(part) => (own + part, 1),
                    None => (own, span),
                };
                (
                    target.part_view(value.ty, start, first, count),
                    target.part_bits(value.ty, start, first, count).1,
                )
            }
            (None, Constraint::Reg(named)) => (named, target.bits(named)),
            (None, _) => (start, target.bits(start)),
        };
        if operand.value.is_none()
            && let Some(address) = self.listing.frame().eliminate(reg)
        {
            return self.out.syntax.memory_operand(&mut self.out, address);
        }
        let machine = target.machine();
        let Some(kind) = kind else {
            // Only a view that is all of its register leaves a choice.
            let is_whole = reg.is_view() && target.bits(reg) == target.bits(Reg::from_index(reg.index()));
            let reg = if is_whole { self.out.syntax.usual_view(reg, self.allowed(operand)) } else { reg };
            return self.out.syntax.register_operand(&mut self.out, reg, bits);
        };
        match machine.view_of_kind(kind, reg).filter(|&view| target.exists(view)) {
            Some(view) => self.out.syntax.register_operand(&mut self.out, view, target.bits(view)),
            None => Err(Error::new(format_args!("it is in `{}`, which is no `{kind}`", machine.name(reg)))),
        }
    }

    fn allowed(&self, operand: Operand) -> RegSet<W> {
        let target = self.out.target();
        match (operand.constraint, operand.value) {
            (Constraint::Tied(input), _) => {
                self.operand(input.into()).map_or(RegSet::EMPTY, |it| self.allowed(it.0))
            }
            (Constraint::Class(class), _) => target.machine().members(class),
            (Constraint::Reg(reg), _) => RegSet::EMPTY.with(reg),
            (_, Some(value)) => target.machine().members(target.default_class(value.ty)),
            (_, None) => RegSet::EMPTY,
        }
    }
}

/// The text before the first hole, the hole, and what follows it.
fn next_hole(template: &str) -> Option<(&str, Hole<'_>, &str)> {
    let bytes = template.as_bytes();
    let mut from = 0;
    loop {
        let open = from + bytes[from..].iter().position(|&byte| byte == b'{')?;
        from = open + 1;
        if let [digit @ b'0'..=b'9', b'}', ..] = bytes[from..] {
            let hole = Hole::Operand { position: (digit - b'0').into(), part: None, kind: None };
            return Some((&template[..open], hole, &template[from + 2..]));
        }
        let close = from + bytes[from..].iter().position(|byte| matches!(byte, b'{' | b'}'))?;
        if let (b'}', Some(hole)) = (bytes[close], read_hole(&template[from..close])) {
            return Some((&template[..open], hole, &template[close + 1..]));
        }
    }
}

fn read_hole(text: &str) -> Option<Hole<'_>> {
    // One too large for the type is still a number, and names nothing.
    let number = |word: &str| {
        let is_number = !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| word.parse().unwrap_or(usize::MAX))
    };
    if let Some(position) = text.strip_prefix("to ") {
        return number(position).map(Hole::Successor);
    }
    let (text, kind) = text.split_once(" as ").map_or((text, None), |(text, kind)| (text, Some(kind)));
    let (position, part) = match text.split_once(" part ") {
        Some((position, part)) => (position, Some(number(part)?)),
        None => (text, None),
    };
    Some(Hole::Operand { position: number(position)?, part, kind })
}
