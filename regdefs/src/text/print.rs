//! Writes the text form. A malformed function prints too, with `?` before what the machine lacks.

use alloc::vec::Vec;
use core::fmt::{Display, Formatter, Result};

use hashbrown::HashSet;

use super::lex::spell;
use super::mentions::Mentions;
use crate::function::{Implied, all_args, blocks, implies_entry, insts};
use crate::{Access, Allocation, Block, Class, Constraint, Edit, Function, Inst, Operand, Place, Reg, Slot};
use crate::{HomeAccess, Root, Safepoint, Target, Type, Value};

pub(crate) struct Printer<'a, const W: usize, F> {
    target: &'a Target<W>,
    function: &'a F,
    allocation: Option<&'a Allocation>,
    /// Every value, in order of first mention.
    values: Vec<Value>,
    mentions: Mentions,
    /// Whether names alone lead the parser to the right numbers.
    names_suffice: bool,
}

impl<'a, const W: usize, F: Function> Printer<'a, W, F> {
    pub fn new(target: &'a Target<W>, function: &'a F, allocation: Option<&'a Allocation>) -> Self {
        let mut mentions = Mentions::default();
        let mut values = Vec::new();
        for block in blocks(function) {
            let insts = function.insts(block).filter(|inst| (inst.0 as usize) < function.inst_count());
            let operands = insts.flat_map(|inst| function.operands(inst)).filter_map(|operand| operand.value);
            function.params(block).chain(operands).chain(all_args(function, block)).for_each(|value| {
                let mut next = Some(value);
                while let Some(value) = next.filter(|value| (value.index as usize) < function.value_count())
                    && mentions.add(value.index, || function.value_name(value).is_some())
                {
                    values.push(value);
                    next = function.derived_from(value);
                }
            });
        }
        // The header mentions these first.
        values.sort_by_key(|&it| {
            (
                function.constant(it).is_none(),
                function.address(it).is_none(),
                function.home(it).is_none(),
                !function.is_reference(it),
                function.derived_from(it).is_none(),
            )
        });

        let mut names = HashSet::new();
        let mut free = (0..=u32::MAX).filter(|&number| mentions.get(number).is_none_or(|it| it.has_name));
        let names_suffice = values.iter().all(|&value| {
            function
                .value_name(value)
                .is_none_or(|name| names.insert(name) && free.next() == Some(value.index))
        });
        Self { target, function, allocation, values, mentions, names_suffice }
    }

    /// Whether the function has this value, with this type.
    pub fn mentions(&self, value: Value) -> bool {
        self.values.contains(&value)
    }

    pub fn function(&self, out: &mut Formatter<'_>) -> Result {
        self.header(out)?;
        let function = self.function;
        let none = Allocation::default();
        let mut next = 0;
        let allocation = self.allocation.unwrap_or(&none);
        let edits = |out: &mut Formatter<'_>, when: &dyn Display, edits: &[Edit]| {
            edits.iter().try_for_each(|&edit| writeln!(out, "    + {when} {}", self.edit(edit)))
        };
        for block in blocks(function) {
            writeln!(out, "{}", self.label(block))?;
            let mut insts = function.insts(block).peekable();
            while let Some(inst) = insts.next() {
                edits(out, &"before", allocation.before(inst))?;
                let code = self.inst(inst, insts.peek().is_none().then_some(block));
                match out.alternate() || inst.0 != next {
                    true => writeln!(out, "    {inst}: {code}")?,
                    false => writeln!(out, "    {code}")?,
                }
                next = inst.0.wrapping_add(1);
                let roots = allocation.stack_map(inst).iter().map(|&root| self.root(root));
                list(out, "    + roots ", roots, "\n")?;
                edits(out, &"after", allocation.after(inst))?;
            }
            for (edge, _) in function.successors(block).enumerate() {
                edits(out, &format_args!("edge {edge}"), allocation.on_edge(block, edge))?;
            }
        }
        Ok(())
    }

    fn header(&self, out: &mut Formatter<'_>) -> Result {
        let function = self.function;
        let count = |highest: Option<u32>| highest.map_or(0, |number| number as usize + 1);
        if count(self.values.iter().map(|value| value.index).max()) < function.value_count() {
            writeln!(out, ".values {}", function.value_count())?;
        }
        if count(insts(function).map(|inst| inst.0).max()) < function.inst_count() {
            writeln!(out, ".insts {}", function.inst_count())?;
        }
        for (value, class) in self.values.iter().map_while(|&it| Some((it, function.constant(it)?))) {
            write!(out, ".const {} in {}", self.typed_value(value), self.class(class))?;
            list(out, " = ", function.constant_bits(value), "")?;
            out.write_str("\n")?;
        }
        for (value, slot) in self.values.iter().filter_map(|&it| Some((it, function.address(it)?))) {
            writeln!(out, ".address {} client{slot}", self.typed_value(value))?;
        }
        for (value, slot) in self.values.iter().filter_map(|&it| Some((it, function.home(it)?))) {
            writeln!(out, ".home {} client{slot}", self.typed_value(value))?;
        }
        for &value in self.values.iter().filter(|&&it| function.is_reference(it)) {
            writeln!(out, ".ref {}", self.typed_value(value))?;
        }
        for (value, base) in self.values.iter().filter_map(|&it| Some((it, function.derived_from(it)?))) {
            writeln!(out, ".derived {} from {}", self.typed_value(value), self.typed_value(base))?;
        }
        let Some(allocation) = self.allocation else { return Ok(()) };
        for (slot, shape) in allocation.slots().iter().enumerate() {
            let scalable = if shape.scalable { " scalable" } else { "" };
            writeln!(out, "+ slot{slot} {} align {}{scalable}", shape.bytes, shape.align)?;
        }
        let save = |reg, bits| shown(move |out| write!(out, "{}:{bits}", self.reg(reg, None)));
        list(out, "+ saves ", allocation.saves().iter().map(|it| save(it.reg, it.bits)), "\n")?;
        list(
            out,
            "+ prologue ",
            allocation.late_save_block.filter(|&block| block != function.entry()),
            "\n",
        )?;
        out.write_str("+ used")?;
        list(out, " ", allocation.used().iter().map(|&reg| self.reg(reg, None)), "")?;
        out.write_str("\n")
    }

    pub fn label(&self, block: Block) -> impl Display {
        shown(move |out| {
            block.fmt(out)?;
            list(out, "(", self.function.params(block).map(|value| self.typed_value(value)), ")")?;
            list(out, " frequency ", self.function.frequency(block), "")?;
            out.write_str(":")
        })
    }

    /// An instruction, and the edges of the block that it `ends`.
    pub fn inst(&self, inst: Inst, ends: Option<Block>) -> impl Display {
        let is_known = (inst.0 as usize) < self.function.inst_count();
        shown(move |out| if is_known { self.write_inst(out, inst, ends) } else { out.write_str("?") })
    }

    fn write_inst(&self, out: &mut Formatter<'_>, inst: Inst, ends: Option<Block>) -> Result {
        let function = self.function;
        let machine = self.target.machine();
        let defs = function.operands(inst).take_while(|operand| operand.access == Access::Def).count();
        let operands = |usual| {
            function.operands(inst).enumerate().map(move |(position, operand)| {
                let place = self.allocation.and_then(|allocation| allocation.place(inst, position));
                shown(move |out| self.write_operand(out, operand, usual, place))
            })
        };
        list(out, "", operands(Access::Def).take(defs), " = ")?;

        let name = function.inst_name(inst);
        let call = function.call(inst).map(|callee| self.target.resolve(callee));
        let has_edges = ends.is_some_and(|block| function.successors(block).next().is_some());
        let is_own_call = call == Some(self.target.convention());
        let flags = [
            (Implied::Copy, " !copy", function.is_copy(inst)),
            (Implied::Return, " !end", function.is_terminator(inst) && !has_edges),
            (Implied::Call, " !call", is_own_call),
        ];
        let is_entry = function.is_entry(inst);
        let looks_like_entry = implies_entry(function, inst);
        let implied = Implied::by(name);
        let misleads = match implied {
            None => false,
            Some(Implied::Entry) => looks_like_entry && !is_entry,
            Some(Implied::Call) => call.is_none(),
            Some(implied) => flags.iter().any(|flag| flag.0 == implied && !flag.2),
        };
        spell(out, name, misleads.then_some(name).as_slice())?;
        list(out, " ", operands(Access::Use).skip(defs), "")?;

        flags
            .iter()
            .filter(|flag| flag.2 && Some(flag.0) != implied)
            .try_for_each(|flag| out.write_str(flag.1))?;
        if is_entry && !looks_like_entry {
            out.write_str(" !entry")?;
        }
        if let Some(other) = call.filter(|_| !is_own_call) {
            let name = (machine.owns_convention(other)).then(|| machine.convention_name(other));
            write!(out, " !call({})", named(name, other.index(), &[]))?;
        }
        self.write_clobbers(out, function.clobbers(inst).as_ref())?;
        out.write_str(if function.returns_twice(inst) { " !returns_twice" } else { "" })?;
        out.write_str(match function.home_access(inst) {
            HomeAccess::None => "",
            HomeAccess::Reads => " !reads_homes",
            HomeAccess::Writes => " !writes_homes",
        })?;
        out.write_str(match function.safepoint(inst) {
            None => "",
            Some(Safepoint::Slots) => " !safepoint",
            Some(Safepoint::SlotsOrRegisters) => " !safepoint(registers)",
        })?;
        if let Some(allocation) = self.allocation {
            out.write_str(if allocation.is_deleted(inst) { " !deleted" } else { "" })?;
            out.write_str(if allocation.is_swapped(inst) { " !swapped" } else { "" })?;
        }
        let Some(block) = ends else { return Ok(()) };
        let edges = function.successors(block).enumerate().map(|(edge, successor)| {
            shown(move |out| {
                successor.fmt(out)?;
                list(out, "(", function.args(block, edge).map(|value| self.typed_value(value)), ")")?;
                out.write_str(if function.can_split(block, edge) { "" } else { "!" })?;
                self.write_clobbers(out, function.edge_clobbers(block, edge).as_ref())
            })
        });
        list(out, " -> ", edges, "")
    }

    fn write_clobbers(&self, out: &mut Formatter<'_>, words: &[u64]) -> Result {
        let clobbers = (0..64 * words.len()).filter(|index| words[index / 64] >> (index % 64) & 1 != 0);
        list(out, " !clobbers(", clobbers.map(|index| self.reg(Reg::from_index(index), None)), ")")
    }

    fn write_operand(
        &self,
        out: &mut Formatter<'_>,
        operand: Operand,
        usual: Access,
        place: Option<Place>,
    ) -> Result {
        if operand.access != usual {
            out.write_str(if operand.access == Access::Def { "def " } else { "mod " })?;
        }
        let ty = operand.value.filter(|_| operand.part_offset().is_none()).map(|value| value.ty);
        match (operand.value, operand.constraint) {
            (Some(value), _) => self.typed_value(value).fmt(out)?,
            (None, Constraint::Reg(_)) => {}
            (None, _) => out.write_str("_")?,
        }
        match operand.constraint {
            Constraint::Default => {}
            Constraint::Class(class) => write!(out, " in {}", self.class(class))?,
            Constraint::Reg(reg) if operand.value.is_none() => write!(out, "@{}", self.reg(reg, ty))?,
            Constraint::Reg(reg) => write!(out, " @{}", self.reg(reg, ty))?,
            Constraint::Memory => out.write_str(" in memory")?,
            Constraint::ClientSlot(slot) => write!(out, " in client{slot}")?,
            Constraint::Tied(other) => write!(out, " tied {other}")?,
        }
        list(out, " part ", operand.part_offset(), "")?;
        list(
            out,
            " span ",
            operand.part_offset().and(Some(operand.part_span())).filter(|&span| span != 1),
            "",
        )?;
        list(out, " commutes ", operand.commuting_partner(), "")?;
        list(out, " on ", operand.successor(), "")?;
        if let Some((other, price)) = operand.wished_tie() {
            write!(out, " prefers {other} else {price}")?;
        }
        let flags = [
            (operand.is_fresh(), " fresh"),
            (operand.is_anywhere(), " anywhere"),
            (operand.is_throughout(), if operand.writes() { " early" } else { " late" }),
            (operand.allows_memory(), " or memory"),
            (operand.allows_memory() && operand.is_alone(), " alone"),
            (operand.allows_constant(), " or const"),
        ];
        flags.iter().filter(|flag| flag.0).try_for_each(|flag| out.write_str(flag.1))?;
        list(out, " [", place.map(|place| self.place(place, ty)), "]")
    }

    pub fn edit(&self, edit: Edit) -> impl Display {
        shown(move |out| {
            let (ty, from, to) = edit.ends();
            let from = self.place(from, Some(ty));
            let to = self.place(to, Some(ty));
            let word = match edit {
                Edit::Move { .. } => "move",
                Edit::Load { .. } => "load",
                Edit::Store { .. } => "store",
                Edit::Remat { value, .. } => return write!(out, "remat {to} <- {}", self.value(value)),
            };
            write!(out, "{word} {} {to} <- {from}", self.ty(ty))
        })
    }

    pub fn root(&self, Root { value, place }: Root) -> impl Display {
        shown(move |out| write!(out, "{} [{}]", self.typed_value(value), self.place(place, Some(value.ty))))
    }

    pub fn place(&self, place: Place, ty: Option<Type>) -> impl Display {
        let value = move |index| self.value(Value::new(index, ty.unwrap_or(Type::from_index(0))));
        shown(move |out| match place {
            Place::Reg(reg) => self.reg(reg, ty).fmt(out),
            Place::Slot(Slot::Spill(slot)) => write!(out, "slot{slot}"),
            Place::Slot(Slot::Client(slot)) => write!(out, "client{slot}"),
            Place::Constant(index) => write!(out, "const {}", value(index)),
            Place::Nowhere => out.write_str("none"),
        })
    }

    /// A run goes by the name of a view of it, if there is one, and a register with no public name by number.
    fn reg(&self, reg: Reg, ty: Option<Type>) -> impl Display {
        let machine = self.target.machine();
        let index = reg.index();
        shown(move |out| {
            if index >= machine.register_count() {
                return write!(out, "?{index}");
            }
            let ty = ty.filter(|&ty| machine.owns_type(ty));
            let span = ty.map(|ty| self.target.span(ty, reg)).filter(|&span| span > 1);
            let view =
                span.and_then(|span| machine.views().find(|it| (it.index(), it.count()) == (index, span)));
            let name = machine.name(view.unwrap_or_else(|| self.target.whole_view(Reg::from_index(index))));
            match machine.register(name) {
                Some(_) => spell(out, name, &["slot#", "client#", "const", "none"]),
                None => index.fmt(out),
            }
        })
    }

    pub fn value(&self, value: Value) -> impl Display {
        let name = self
            .mentions
            .get(value.index)
            .filter(|it| it.has_name)
            .and_then(|_| self.function.value_name(value));
        shown(move |out| {
            let Some(name) = name else { return value.fmt(out) };
            out.write_str("%")?;
            spell(out, name, &[])?;
            if self.names_suffice { Ok(()) } else { write!(out, "/{}", value.index) }
        })
    }

    /// With its type, the first time that it is shown.
    fn typed_value(&self, value: Value) -> impl Display {
        shown(move |out| {
            self.value(value).fmt(out)?;
            let written = self.mentions.get(value.index).and_then(|it| it.written.replace(Some(value.ty)));
            if written == Some(value.ty) { Ok(()) } else { write!(out, ":{}", self.ty(value.ty)) }
        })
    }

    fn ty(&self, ty: Type) -> impl Display {
        let machine = self.target.machine();
        named((machine.owns_type(ty)).then(|| machine.type_name(ty)), ty.index(), &[])
    }

    fn class(&self, class: Class) -> impl Display {
        let machine = self.target.machine();
        let name = (machine.owns_class(class)).then(|| machine.class_name(class));
        named(name, class.index(), &["memory", "client#"])
    }
}

fn named(name: Option<&str>, index: usize, keywords: &[&str]) -> impl Display {
    shown(move |out| match name {
        Some(name) => spell(out, name, keywords),
        None => write!(out, "?{index}"),
    })
}

/// Writes items with commas between, inside `open` and `close`; nothing at all if there are none.
fn list(out: &mut Formatter<'_>, open: &str, items: impl IntoIterator<Item: Display>, close: &str) -> Result {
    let mut any = false;
    for item in items {
        out.write_str(if core::mem::replace(&mut any, true) { ", " } else { open })?;
        item.fmt(out)?;
    }
    if any { out.write_str(close) } else { Ok(()) }
}

/// Displays what a closure writes.
pub(super) fn shown(write: impl Fn(&mut Formatter<'_>) -> Result) -> impl Display {
    struct Shown<F>(F);

    impl<F: Fn(&mut Formatter<'_>) -> Result> Display for Shown<F> {
        fn fmt(&self, out: &mut Formatter<'_>) -> Result {
            self.0(out)
        }
    }

    Shown(write)
}
