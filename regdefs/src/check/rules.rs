//! Checks blocks, edits and slots, and restates the allocated code as a [`Program`].

use alloc::{vec, vec::Vec};
use core::mem;

use hashbrown::HashMap;

use super::client_slots::{ClientSlots, Visitor};
use super::error::{CheckError, require};
use super::inst::InstBuffers;
use super::layout::{Run, Runs, in_slot, width};
use super::overlaps::Placed;
use super::program::{ALL_BITS, Action, CONSTANT, Piece, Program, Rename, Span, grown_to};
use super::region::Region;
use crate::{Allocation, Block, Convention, Edit, Function, Inst, Place, Reg, RegSet, Site, Slot, Target};
use crate::{Type, Value, function::all_args};

/// These keep the numbers of cells and actions well within 30 bits.
const MAX_BLOCKS_OR_INSTS: usize = 1 << 24;
const MAX_VALUES_OR_SLOTS: usize = 1 << 26;

/// What regalloc2's interface allows beyond ours. Its client slots last and count as memory, and it has no
/// list of saves or used registers.
#[derive(Clone, Copy)]
pub(crate) struct Leeway<const W: usize> {
    /// Registers that any edit may use.
    pub scratch: RegSet<W>,
    /// Allocatable registers that an operand with no value may name too.
    pub adopted: RegSet<W>,
}

pub(super) struct Code<'a, const W: usize, F> {
    pub target: &'a Target<W>,
    pub function: &'a F,
    pub allocation: &'a Allocation,
    pub leeway: Option<Leeway<W>>,
    pub register_count: usize,
    pub allocatable: RegSet<W>,
    pub program: Program,
    /// Every instruction, block by block.
    pub insts: Vec<Inst>,
    /// By value, up to the highest that is mentioned.
    pub types: Vec<Option<Type>>,
    pub client_cells: HashMap<u32, u32>,
    pub client_slots: ClientSlots,
    /// The cells of the client slots and registers that are not allocatable which the current instruction
    /// names, in order.
    pub lent: Vec<u32>,
    /// Per distinct call and clobber set, what each register that it touches keeps.
    pub clobbers: HashMap<(Option<Convention>, RegSet<W>), Span>,
    /// Per cell, whether a def or an edit writes it.
    pub written: Vec<bool>,
    /// Registers that lose bits which the function's own convention keeps.
    pub destroyed: RegSet<W>,
    /// Registers that an operand holds without any instruction having to write them.
    pub held: RegSet<W>,
    /// The defs of the latest terminator that are each on one successor.
    pub successor_defs: Vec<(Inst, Placed)>,
    pub region: Region,
    pub root_count: usize,
    runs: Runs<W>,
    /// The cell and site of each load from a cell that nothing had written yet.
    early_loads: Vec<(u32, Site)>,
    edit_count: usize,
}

pub(super) fn lower<'a, const W: usize, F: Function>(
    target: &'a Target<W>,
    function: &'a F,
    allocation: &'a Allocation,
    leeway: Option<Leeway<W>>,
) -> Result<Code<'a, W, F>, CheckError> {
    let (blocks, entry, site) = (function.block_count(), function.entry(), Site::Function);
    let fits = blocks.max(function.inst_count()) <= MAX_BLOCKS_OR_INSTS;
    require!(fits, site, "more than {MAX_BLOCKS_OR_INSTS} blocks or instructions");
    let fits = function.value_count().max(allocation.slots().len()) <= MAX_VALUES_OR_SLOTS;
    require!(fits, site, "more than {MAX_VALUES_OR_SLOTS} values or slots");
    require!((entry.0 as usize) < blocks, site, "the entry block is out of range");
    let register_count = target.machine().register_count();
    let mut code = Code {
        target,
        function,
        allocation,
        leeway,
        register_count,
        allocatable: target.allocatable(),
        program: Program::new(entry.0, blocks, allocation),
        insts: Vec::with_capacity(allocation.insts.len()),
        types: Vec::new(),
        client_cells: HashMap::new(),
        client_slots: ClientSlots::default(),
        lent: Vec::new(),
        clobbers: HashMap::new(),
        written: vec![false; register_count + allocation.slots().len()],
        destroyed: RegSet::EMPTY,
        held: RegSet::EMPTY,
        successor_defs: Vec::new(),
        root_count: 0,
        runs: Runs::new(target),
        early_loads: Vec::new(),
        region: Region::new(function, allocation)?,
        edit_count: 0,
    };
    let mut order =
        Vec::from_iter((0..blocks as u32).map(Block).map(|block| (function.insts(block).next(), block)));
    order.sort_unstable();
    let (mut listed, mut buffers) = (Vec::new(), InstBuffers::default());
    for (_, block) in order {
        code.block(block, &mut listed, &mut buffers)?;
        code.edges(block)?;
    }
    let all_placed = code.edit_count == allocation.edits().len();
    require!(all_placed, site, "an edit follows a terminator, or is at a place that does not exist");
    let all_placed = code.root_count == allocation.roots.len();
    require!(all_placed, site, "an instruction that is no safepoint has a stack map");
    code.check_client_slots()?;
    code.region.check_outside(target, function, allocation)?;

    let blind_load = code.early_loads.iter().find(|&&(cell, _)| !code.written[cell as usize]);
    code.program.blind_load = blind_load.map(|load| load.1);
    Ok(code)
}

impl<const W: usize, F: Function> Code<'_, W, F> {
    fn block(
        &mut self,
        block: Block,
        listed: &mut Vec<bool>,
        buffers: &mut InstBuffers,
    ) -> Result<(), CheckError> {
        let (function, allocation, site) = (self.function, self.allocation, Site::Block(block));
        let (first_action, first_inst, mut ended) =
            (self.program.next_action(), self.insts.len() as u32, false);
        for inst in function.insts(block) {
            let is_new =
                (inst.0 as usize) < function.inst_count() && !mem::replace(grown_to(listed, inst.0), true);
            require!(is_new && !ended, site, "{inst} is out of range, repeated or after the terminator");
            self.insts.push(inst);
            self.inst(inst, buffers)?;
            ended = function.is_terminator(inst);
            if !ended {
                self.edits(allocation.after(inst), Site::Inst(inst), "after it")?;
                self.take_back_lent();
            }
        }
        require!(ended, site, "it has no terminator");
        self.program.actions.extend(all_args(function, block).map(|arg| Action::Mention(arg.index)));
        let actions = first_action..self.program.next_action();
        let code = &mut self.program.blocks[block.0 as usize];
        (code.actions, code.insts) = (actions, first_inst..self.insts.len() as u32);
        Ok(())
    }

    #[inline(always)]
    pub fn edits(&mut self, edits: &[Edit], site: Site, position: &str) -> Result<(), CheckError> {
        self.edit_count += edits.len();
        for (index, &edit) in edits.iter().enumerate() {
            self.edit(edit, site).map_err(|fault| fault.within(format_args!("edit {index} {position}")))?;
        }
        Ok(())
    }

    #[inline(never)]
    fn edit(&mut self, edit: Edit, site: Site) -> Result<(), CheckError> {
        let (target, machine) = (self.target, self.target.machine());
        let (ty, source, destination) = edit.ends();
        if let Edit::Remat { value, .. } = edit {
            self.value(value, site)?;
        }
        let to = self.end(ty, destination, Visitor::Store, site)?;
        let from = self.end(ty, source, Visitor::Reader, site)?;
        let cost = match edit {
            Edit::Move { from: a, to: b, .. } => {
                let apart = a.index() + from.len() <= b.index() || b.index() + to.len() <= a.index();
                require!(apart, site, "its source and destination overlap");
                target.move_cost(ty, a, b)
            }
            Edit::Load { to, .. } => {
                let cell = self.pieces(&from)[0].cell;
                self.early_loads.extend((!self.written[cell as usize]).then_some((cell, site)));
                target.load_cost(ty, to)
            }
            Edit::Store { from, .. } => target.store_cost(ty, from),
            Edit::Remat { value, to: reg } => {
                let class = self.function.constant(value).filter(|&it| machine.owns_class(it));
                let within = class.is_some_and(|class| self.lies_in(&to, machine.members(class)));
                require!(within, site, "{value} is not a constant that can be made in {}", machine.name(reg));
                Some(0)
            }
        };
        require!(cost.is_some(), site, "no one instruction does it");
        self.note_write(&to);
        self.program.actions.push(Action::Move { to, from });
        Ok(())
    }

    /// The source or destination of an edit, or a root.
    pub fn end(&mut self, ty: Type, place: Place, visitor: Visitor, site: Site) -> Result<Span, CheckError> {
        let (pieces, machine) = (self.place(ty, place, site)?, self.target.machine());
        for index in pieces.clone() {
            let cell = self.program.pieces[index as usize].cell;
            if !self.is_borrowed(cell) || self.lent.binary_search(&cell).is_ok() {
                continue;
            }
            if let Some(name) = self.reg(cell).map(|reg| machine.name(reg)) {
                return Err(CheckError::new(
                    site,
                    format_args!("it touches {name}, which is neither allocatable nor an operand"),
                ));
            }
            self.visit_client_slot(cell, ty, visitor, site);
        }
        Ok(pieces)
    }

    /// Checks that a type fits a place, and lists the pieces that it has there.
    pub fn place(&mut self, ty: Type, place: Place, site: Site) -> Result<Span, CheckError> {
        let (target, machine) = (self.target, self.target.machine());
        require!(machine.owns_type(ty), site, "type {} is not this machine's", ty.index());
        let cell = match place {
            Place::Reg(start) => return Ok(self.checked_run(ty, start, site)?.pieces),
            Place::Slot(Slot::Spill(slot)) => {
                let (room, shape) = (self.allocation.slots().get(slot as usize), target.slot_shape(ty));
                let fits = room.is_some_and(|room| {
                    room.bytes >= shape.bytes && room.align >= shape.align && room.scalable >= shape.scalable
                });
                require!(
                    fits,
                    site,
                    "slot {slot} is out of range, too small or misaligned for {}",
                    machine.type_name(ty)
                );
                self.register_count as u32 + slot
            }
            Place::Slot(Slot::Client(slot)) => self.client_cell(slot),
            Place::Constant(index) => {
                require!(
                    (index as usize) < self.function.value_count(),
                    site,
                    "constant %{index} is out of range"
                );
                let whole = Piece { cell: CONSTANT + index, base: 0, len: width(target, ty) };
                return Ok(self.program.add_pieces([whole]));
            }
            Place::Nowhere => return Err(CheckError::new(site, format_args!("it has no place"))),
        };
        Ok(self.program.add_pieces([in_slot(target, ty, cell)]))
    }

    /// Needs: the machine has the type.
    #[inline(always)]
    pub fn checked_run(&mut self, ty: Type, start: Reg, site: Site) -> Result<Run, CheckError> {
        let exists = !start.is_view() && start.index() < self.register_count;
        require!(exists, site, "it names a view, or a register that is out of range");
        let (run, machine) = (self.run(ty, start), self.target.machine());
        require!(
            !run.pieces.is_empty(),
            site,
            "{} does not fit at {}",
            machine.type_name(ty),
            machine.name(start)
        );
        Ok(run)
    }

    #[inline(always)]
    pub fn run(&mut self, ty: Type, start: Reg) -> Run {
        self.runs.get(self.target, &mut self.program, ty, start)
    }

    pub fn client_cell(&mut self, slot: u32) -> u32 {
        *self.client_cells.entry(slot).or_insert_with(|| {
            self.written.push(false);
            self.written.len() as u32 - 1
        })
    }

    /// Checks a mention of a value against the others.
    #[inline]
    pub fn value(&mut self, value: Value, site: Site) -> Result<(), CheckError> {
        if self.types.get(value.index as usize) == Some(&Some(value.ty)) {
            return Ok(());
        }
        let exists =
            (value.index as usize) < self.function.value_count() && self.target.machine().owns_type(value.ty);
        require!(exists, site, "{value} is out of range, or its type is not this machine's");
        // A type made by `from_index` is unequal to the constant for the same type.
        let known = grown_to(&mut self.types, value.index).replace(value.ty);
        require!(known.is_none_or(|ty| ty.index() == value.ty.index()), site, "{value} has two types");
        *grown_to(&mut self.program.is_constant, value.index) = self.function.constant(value).is_some();
        let function = self.function;
        let is_marked = function.home(value).is_some()
            || function.is_reference(value)
            || function.constant_bits(value).is_some();
        if is_marked && known.is_none() { self.mark(value, site) } else { Ok(()) }
    }

    /// Needs: the value has been [checked](Self::value).
    #[inline]
    pub fn is_constant(&self, value: Value) -> bool {
        self.program.is_constant[value.index as usize]
    }

    pub fn rename(
        &mut self,
        pairs: impl IntoIterator<Item = (Value, Value)>,
        site: Site,
    ) -> Result<(), CheckError> {
        let first = self.program.renames.len() as u32;
        for (to, from) in pairs {
            self.value(to, site)?;
            self.value(from, site)?;
            // A def of a constant changes nothing: whatever held the constant still does.
            if !self.is_constant(to) {
                let copied = 0..width(self.target, from.ty);
                self.program.renames.push(Rename {
                    to: to.index,
                    from: from.index,
                    written: ALL_BITS,
                    copied,
                    shift: 0,
                });
            }
        }
        let renames = first..self.program.renames.len() as u32;
        if !renames.is_empty() {
            self.program.actions.push(Action::Rename(renames));
        }
        Ok(())
    }

    #[inline]
    pub fn take_back_lent(&mut self) {
        self.lent.iter().for_each(|&cell| self.program.actions.push(Action::Discard(cell)));
    }

    #[inline]
    pub fn note_write(&mut self, pieces: &Span) {
        for piece in self.program.pieces(pieces) {
            self.written[piece.cell as usize] = true;
            if let Some(reg) = self.reg(piece.cell) {
                self.destroyed.insert(reg);
            }
        }
    }

    /// An argument is in these registers already. They are in use, but have lost nothing.
    pub fn note_arrival(&mut self, pieces: &Span) {
        self.program.pieces(pieces).iter().for_each(|piece| self.written[piece.cell as usize] = true);
    }

    pub fn hold(&mut self, pieces: &Span) {
        self.held |= self.pieces(pieces).iter().filter_map(|piece| self.reg(piece.cell)).collect();
    }

    /// Whether a cell is a client slot, or a register that is not allocatable.
    fn is_borrowed(&self, cell: u32) -> bool {
        let spills_end = self.register_count + self.allocation.slots().len();
        let is_client = self.leeway.is_none() && (spills_end..self.written.len()).contains(&(cell as usize));
        self.reg(cell).map_or(is_client, |reg| !self.allocatable.contains(reg))
    }

    pub fn lies_in(&self, pieces: &Span, set: RegSet<W>) -> bool {
        self.pieces(pieces).iter().all(|piece| self.reg(piece.cell).is_some_and(|reg| set.contains(reg)))
    }

    pub fn reg(&self, cell: u32) -> Option<Reg> {
        ((cell as usize) < self.register_count).then(|| Reg::from_index(cell as usize))
    }

    pub fn pieces(&self, span: &Span) -> &[Piece] {
        self.program.pieces(span)
    }
}
