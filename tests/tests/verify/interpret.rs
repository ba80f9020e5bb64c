//! Runs a function and its allocated form side by side on concrete bytes, down one random path.
//!
//! It knows nothing of the checker. Instructions write random bytes to both, and each byte that the
//! function reads must be the one that the machine reads. A byte is `None` where it is undefined or has
//! been destroyed. Scalable registers are three times their least width.

mod effects;

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use regdefs::{
    Access, Allocation, Block, Constraint, Edit, Function, HomeAccess, Inst, Locations, Operand, Place, Reg,
    Save, Slot, Target, Type, Value,
};

use crate::program::Program;
use crate::rng::Rng;

const SCALE: usize = 3;
const MOST_INSTS: usize = 150;

type Bytes = Vec<Option<u8>>;
/// The offsets in a run of its first and last registers.
type Part = (usize, usize);
pub type Outcome = Result<(), String>;

struct Run<'a, const W: usize> {
    target: &'a Target<W>,
    program: &'a Program,
    allocation: &'a Allocation,
    rng: Rng,
    values: Vec<Bytes>,
    homed: Vec<Value>,
    registers: Vec<Bytes>,
    slots: HashMap<Slot, Bytes>,
    /// Between the prologue and an epilogue: what the prologue found in the saved registers.
    frame: Option<Vec<(Reg, Bytes)>>,
    /// Whether a spill slot has been touched while there was no frame.
    strayed: Cell<bool>,
}

/// Also tests `locations`, if given, as each instruction starts.
pub fn interpret<const W: usize>(
    target: &Target<W>,
    program: &Program,
    allocation: &Allocation,
    locations: Option<&Locations>,
    seed: u64,
) -> Outcome {
    let (values, mut rng) = (vec![Bytes::new(); program.value_count()], Rng::new(seed));
    let on_entry = Vec::from_iter(target.machine().registers().iter().map(|reg| {
        let bytes = if target.callee_saved().contains(reg) { kept_bytes(target, reg) } else { 0 };
        Bytes::from_iter(rng.bytes(bytes).map(Some))
    }));
    let mut run = Run {
        target,
        program,
        allocation,
        rng,
        values,
        homed: program.mentioned().into_iter().filter(|&value| program.home(value).is_some()).collect(),
        registers: on_entry.clone(),
        slots: HashMap::new(),
        frame: None,
        strayed: Cell::new(false),
    };
    run.fill_homes();
    let mut claims = vec![Vec::new(); program.inst_count()];
    for stay in locations.iter().flat_map(|locations| locations.ranges()) {
        stay.insts.iter().for_each(|inst| claims[inst.0 as usize].push((stay.value, stay.place)));
    }

    let (mut block, mut count) = (program.entry(), 0);
    let save_block = allocation.save_block();
    while count < MOST_INSTS {
        // The entry's prologue runs once, even if the entry is in a loop.
        if block == save_block && (count == 0 || block != program.entry()) {
            run.prologue()?;
        }
        for inst in program.insts(block) {
            if run.breaks_a_constant(inst) {
                return Ok(());
            }
            run.edits(allocation.before(inst));
            // A value that has had no def yet is said to be wherever it will be read, even before there is a frame.
            let is_defined = |claim: &&(Value, Place)| run.value(claim.0).iter().any(Option::is_some);
            for &(value, place) in claims[inst.0 as usize].iter().filter(is_defined) {
                run.expect(value, place, None)
                    .map_err(|fault| format!("the locations at {inst}: {fault}"))?;
            }
            run.inst(inst).map_err(|fault| format!("{inst}: {fault}"))?;
            run.edits(allocation.after(inst));
        }
        // No long block ends the run by itself.
        count += program.insts(block).take(MOST_INSTS / 5).count();
        let Some(next) = run.branch(block)? else { break };
        if run.frame.is_some() && save_block != program.entry() && !dominates(program, save_block, next) {
            run.epilogue();
        }
        block = next;
    }
    run.epilogue();
    if run.strayed.get() {
        return Err("a spill slot is used while there is no frame".into());
    }
    for reg in target.callee_saved() {
        if !run.registers[reg.index()].starts_with(&on_entry[reg.index()]) {
            return Err(format!("the caller loses {}", target.machine().name(reg)));
        }
    }
    Ok(())
}

fn part_of(operand: &Operand) -> Option<Part> {
    operand.part_offset().map(|first| {
        (first.into(), (usize::from(first) + usize::from(operand.part_span())).saturating_sub(1))
    })
}

/// Whether every path from the entry to `block` passes `dominator`.
fn dominates(program: &Program, dominator: Block, block: Block) -> bool {
    let (mut seen, mut stack) = (HashSet::from([dominator]), vec![program.entry()]);
    while let Some(next) = stack.pop() {
        if seen.insert(next) {
            stack.extend(program.successors(next));
        }
    }
    block == dominator || !seen.contains(&block)
}

fn kept_bytes<const W: usize>(target: &Target<W>, reg: Reg) -> usize {
    let bits = target.kept_bits(reg).min(target.present_bits(reg));
    bits.div_ceil(8) as usize * if target.is_save_scalable(reg) { SCALE } else { 1 }
}

impl<const W: usize> Run<'_, W> {
    fn prologue(&mut self) -> Outcome {
        let is_whole = |save: &&Save| {
            save.bits >= self.target.kept_bits(save.reg).min(self.target.present_bits(save.reg))
        };
        let saves = self.allocation.saves().iter().filter(is_whole);
        let saved = saves.map(|save| (save.reg, self.registers[save.reg.index()].clone())).collect();
        if self.frame.replace(saved).is_some() { Err("the prologue runs twice".into()) } else { Ok(()) }
    }

    fn epilogue(&mut self) {
        for (reg, bytes) in self.frame.take().into_iter().flatten() {
            self.registers[reg.index()] = bytes;
        }
    }

    fn touch(&self, place: Place) {
        if self.frame.is_none() && matches!(place, Place::Slot(Slot::Spill(_))) {
            self.strayed.set(true);
        }
    }

    /// A mutated function may copy something else to a constant, and then means nothing.
    fn breaks_a_constant(&self, inst: Inst) -> bool {
        let value = |writes| self.program.operands(inst).find(|it| it.writes() == writes)?.value;
        let copy = value(true).zip(value(false)).filter(|_| self.program.is_copy(inst));
        copy.is_some_and(|(to, from)| {
            self.program.constant(to).is_some() && self.value(to) != self.value(from)
        })
    }

    fn branch(&mut self, block: Block) -> Result<Option<Block>, String> {
        let Some((edge, to)) = self.rng.choose(self.program.successors(block).enumerate()) else {
            return Ok(None);
        };
        if !self.program.can_split(block, edge) && !self.allocation.on_edge(block, edge).is_empty() {
            return Err(format!("{block} has no room for the edits of edge {edge}"));
        }
        self.define_on_edge(self.program.insts(block).last().expect("a block has a terminator"), edge);
        self.edits(self.allocation.on_edge(block, edge));
        let args = Vec::from_iter(self.program.args(block, edge).map(|arg| self.value(arg)));
        self.program
            .params(to)
            .zip(args)
            .for_each(|(param, bytes)| self.values[param.index as usize] = bytes);
        Ok(Some(to))
    }

    fn edits(&mut self, edits: &[Edit]) {
        for &edit in edits {
            let (ty, to, bytes) = match edit {
                Edit::Move { ty, from, to } => (ty, Place::Reg(to), self.read(ty, Place::Reg(from))),
                Edit::Load { ty, from, to } => (ty, Place::Reg(to), self.read(ty, Place::Slot(from))),
                Edit::Store { ty, from, to } => (ty, Place::Slot(to), self.read(ty, Place::Reg(from))),
                Edit::Remat { value, to } => (value.ty, Place::Reg(to), self.value(value)),
            };
            self.write(ty, to, &bytes, None);
        }
    }

    fn inst(&mut self, inst: Inst) -> Outcome {
        let data = &self.program.insts[inst.0 as usize];
        let mut operands = data.operands.clone();
        let commuting =
            (0..).zip(&data.operands).find_map(|(a, it)| Some((a, it.commuting_partner()? as usize)));
        if let Some((a, b)) = commuting.filter(|_| self.allocation.is_swapped(inst)) {
            (operands[a].value, operands[b].value) = (operands[b].value, operands[a].value);
        }
        let places = self.allocation.places(inst).iter().chain(std::iter::repeat(&Place::Nowhere));
        // Each operand that has a value, with the place of the whole of it.
        let placed = Vec::from_iter(operands.iter().zip(places).filter_map(|(it, &place)| {
            let start =
                |reg: Reg| Reg::from_index(reg.index().wrapping_sub(it.part_offset().unwrap_or(0).into()));
            let whole = match place {
                Place::Reg(reg) if !it.writes() && it.part_offset().is_none() => {
                    self.in_use(it.value?.ty, reg)
                }
                Place::Reg(reg) => Place::Reg(start(reg)),
                _ => place,
            };
            Some((*it, it.value?, whole))
        }));
        let [def, source] =
            [true, false].map(|writes| placed.iter().find(|it| data.is_copy && it.0.writes() == writes));
        // What a copy makes of its source's bytes: the def's bytes, where the def has them.
        let carried = |run: &Self, read: &dyn Fn(Value, Place) -> Bytes| {
            let (&(def, to, to_place), &(source, from, from_place)) = def.zip(source)?;
            let bytes = read(from, from_place);
            let taken = run.part(from.ty, from_place, part_of(&source)).unwrap_or(0..bytes.len());
            let skipped = run.part(to.ty, to_place, part_of(&def)).map_or(0, |part| part.start);
            let mut bytes = [&vec![None; skipped], &bytes[taken]].concat();
            bytes.resize(run.size(to.ty), None);
            Some(bytes)
        };
        let copied = carried(self, &|value, _| self.value(value));
        if self.allocation.is_deleted(inst) {
            let (&(operand, value, place), bytes) = def.zip(copied).ok_or("it is deleted, but is no copy")?;
            self.give_up_rest(operand, value);
            self.define(operand, value, place, bytes);
            return Ok(());
        }

        self.compare_homes(inst)?;
        // An early def may be written before anything is read, but for what it shares by right.
        let is_plain_def = |it: &Operand| !it.reads() && !matches!(it.constraint, Constraint::Tied(_));
        let is_only_write = |value| placed.iter().filter(|it| it.0.writes() && it.1 == value).count() == 1;
        for &(operand, value, place) in
            placed.iter().filter(|it| it.0.is_throughout() && is_plain_def(&it.0) && is_only_write(it.1))
        {
            self.write(value.ty, place, &[], part_of(&operand));
        }
        for &(operand, value, place) in placed.iter().filter(|it| it.0.access != Access::Def) {
            self.expect(value, place, part_of(&operand))?;
        }
        let moved = carried(self, &|value, place| self.read(value.ty, place));
        self.collect(inst)?;
        if data.home_access == HomeAccess::Writes {
            self.fill_homes();
        }
        let late = placed.iter().filter(|it| it.0.is_throughout() && !it.0.writes());
        let late =
            Vec::from_iter(late.map(|&(it, value, place)| (it, value, place, self.read(value.ty, place))));
        let destroys = data.call.is_some() || data.clobbers.iter().any(|&word| word != 0);
        let parts = placed
            .iter()
            .filter(|it| destroys && it.0.writes() && it.0.part_offset().is_some() && it.0.reads());
        let rests =
            Vec::from_iter(parts.map(|&(_, value, place)| (value.ty, place, self.read(value.ty, place))));

        if data.call.is_some() && self.frame.is_none() {
            return Err("it calls while there is no frame".into());
        }
        let callee = data.call.map(|convention| self.target.under(convention));
        for reg in
            self.target.machine().registers().iter().filter(|_| callee.is_some() || !data.clobbers.is_empty())
        {
            let is_listed =
                data.clobbers.get(reg.index() / 64).is_some_and(|word| word >> (reg.index() % 64) & 1 != 0);
            let kept = callee.as_ref().map_or(usize::MAX, |callee| kept_bytes(callee, reg));
            self.registers[reg.index()].truncate(if is_listed { 0 } else { kept });
        }
        // Writing a part keeps the rest of its run, even among the clobbers.
        for (ty, place, bytes) in rests {
            self.write(ty, place, &bytes, None);
        }
        placed.iter().for_each(|&(operand, value, _)| self.give_up_rest(operand, value));
        for &(operand, value, place) in placed.iter().filter(|it| it.0.writes()) {
            if operand.successor().is_some() {
                self.write(value.ty, place, &[], None);
                continue;
            }
            let size = self.size(value.ty);
            let bytes = match &copied {
                Some(bytes) => bytes.clone(),
                None if self.program.constant(value).is_some() => self.value(value),
                None => self.rng.bytes(size).map(Some).collect(),
            };
            self.write(value.ty, place, moved.as_ref().unwrap_or(&bytes), part_of(&operand));
            self.define(operand, value, place, bytes);
        }
        for (operand, value, place, before) in late {
            let range = self.part(value.ty, place, part_of(&operand)).unwrap_or(0..before.len());
            if self.read(value.ty, place)[range.clone()] != before[range] {
                return Err(format!("the late use of {value} is overwritten"));
            }
        }
        Ok(())
    }

    /// What a use finds in a register: a constant register stands for any constant with its bits.
    fn in_use(&self, ty: Type, reg: Reg) -> Place {
        let Some(bits) = self.target.constant(reg).filter(|_| self.target.span(ty, reg) == 1) else {
            return Place::Reg(reg);
        };
        let constant = self.program.constant_bits.iter().find(|constant| *constant.1 == bits);
        constant.map_or(Place::Nowhere, |constant| Place::Constant(*constant.0))
    }

    fn give_up_rest(&mut self, operand: Operand, value: Value) {
        if operand.writes() && operand.part_offset().is_some() && operand.is_fresh() {
            self.values[value.index as usize].clear();
        }
    }

    /// Gives a value those of the bytes that the operand means.
    fn define(&mut self, operand: Operand, value: Value, place: Place, bytes: Bytes) {
        let part = self.part(value.ty, place, part_of(&operand)).unwrap_or(0..bytes.len());
        let mut whole = self.value(value);
        whole[part.clone()].copy_from_slice(&bytes[part]);
        self.values[value.index as usize] = whole;
    }

    fn expect(&self, value: Value, place: Place, part: Option<Part>) -> Outcome {
        let wanted = self.value(value);
        let range = self.part(value.ty, place, part).unwrap_or(0..wanted.len());
        let found = self.read(value.ty, place);
        let holds = range.into_iter().all(|at| wanted[at].is_none() || wanted[at] == found[at]);
        if holds { Ok(()) } else { Err(format!("{place:?} does not hold {value}")) }
    }

    fn value(&self, value: Value) -> Bytes {
        // Constants with the same bits are the same.
        let identity =
            self.program.constant_bits(value).map_or(value.index.into(), |bits| bits as u64 ^ 1 << 40);
        let mut bytes = match self.program.constant(value) {
            Some(_) => Rng::new(identity).bytes(self.size(value.ty)).map(Some).collect(),
            None => self.values[value.index as usize].clone(),
        };
        bytes.resize(self.size(value.ty), None);
        bytes
    }

    fn read(&self, ty: Type, place: Place) -> Bytes {
        self.touch(place);
        let mut bytes = Bytes::new();
        match place {
            Place::Reg(start) => {
                let mut shares = self.shares(ty, start);
                shares.sort_by_key(|(_, range)| range.start);
                for (reg, range) in shares {
                    bytes.extend(&self.registers[reg]);
                    bytes.resize(range.end, None);
                }
            }
            Place::Slot(slot) => {
                bytes = self.in_order_of_memory(ty, self.slots.get(&slot).map_or(&[], Vec::as_slice))
            }
            Place::Constant(index) if self.program.constants[index as usize].is_some() => {
                bytes = self.value(Value::new(index, ty));
            }
            _ => {}
        }
        bytes.resize(self.size(ty), None);
        bytes
    }

    fn write(&mut self, ty: Type, place: Place, bytes: &[Option<u8>], part: Option<Part>) {
        self.touch(place);
        let within =
            |range: std::ops::Range<usize>| bytes.iter().take(range.end).skip(range.start).copied().collect();
        match place {
            Place::Reg(start) => {
                for (offset, (reg, range)) in (0..).zip(self.shares(ty, start)) {
                    if part.is_none_or(|(first, last)| (first..=last).contains(&offset)) {
                        self.registers[reg] = within(range);
                    }
                }
            }
            Place::Slot(slot) => {
                let shape = if let Slot::Spill(index) = slot {
                    self.allocation.slots().get(index as usize)
                } else {
                    None
                };
                let room = shape.map_or(usize::MAX, |shape| {
                    shape.bytes as usize * if shape.scalable { SCALE } else { 1 }
                });
                let stored = self.in_order_of_memory(ty, bytes).into_iter().take(room).collect();
                self.slots.insert(slot, stored);
            }
            _ => {}
        }
    }

    /// A value's bytes as they lie in memory, or the other way round.
    fn in_order_of_memory(&self, ty: Type, bytes: &[Option<u8>]) -> Bytes {
        let mut bytes = bytes.to_vec();
        bytes.resize(self.size(ty), None);
        if self.target.is_big_endian() {
            bytes.reverse();
        }
        bytes
    }

    fn part(&self, ty: Type, place: Place, part: Option<Part>) -> Option<std::ops::Range<usize>> {
        let ((first, last), Place::Reg(start)) = (part?, place) else { return None };
        let shares = self.shares(ty, start);
        let (first, last) = (&shares.get(first)?.1, &shares.get(last)?.1);
        Some(first.start.min(last.start)..first.end.max(last.end))
    }

    /// Each register of a run, and the bytes of the value that it has.
    fn shares(&self, ty: Type, start: Reg) -> Vec<(usize, std::ops::Range<usize>)> {
        let (span, size) = (self.target.span(ty, start), self.size(ty));
        let scale = if self.target.slot_shape(ty).scalable { SCALE } else { 1 };
        let whole = self.target.bits(start).div_ceil(8) as usize * scale;
        let each = if size.div_ceil(whole) == span { whole } else { size.div_ceil(span.max(1)) };
        let share = |at: usize| match size.min(at * each)..size.min((at + 1) * each) {
            bytes if self.target.is_big_endian() => size - bytes.end..size - bytes.start,
            bytes => bytes,
        };
        (0..span).map(|at| (start.index() + at, share(at))).collect()
    }

    fn size(&self, ty: Type) -> usize {
        self.target.type_bits(ty).div_ceil(8) as usize
            * if self.target.slot_shape(ty).scalable { SCALE } else { 1 }
    }
}
