//! Checks blocks, edits and slots, and restates the allocated code as a [`Program`].
//!
//! Scalable registers and types count at twice their least width, so that no fixed size covers them.

use alloc::{collections::BTreeMap, vec, vec::Vec};
use core::mem;

use super::program::{ALL_BITS, CONSTANT, Piece, Program, Rename, Span, Step};
use super::region::{self, Region};
use super::{CheckError, Leeway, require};
use crate::{Allocation, Block, Convention, Edit, Function, Inst, Place, Reg, RegSet, Site, Slot, Target};
use crate::{Type, Value, function::all_args};

/// Keeps cell and step numbers well within 31 bits.
const MAX_COUNT: usize = 1 << 27;

pub(super) struct Code<'a, const W: usize, F> {
    pub target: &'a Target<W>,
    pub function: &'a F,
    pub allocation: &'a Allocation,
    pub leeway: Option<Leeway<W>>,
    pub program: Program,
    /// Every instruction, block by block.
    pub insts: Vec<Inst>,
    pub types: Vec<Option<Type>>,
    pub client_cells: BTreeMap<u32, u32>,
    /// The client slots and registers that are not allocatable which the current instruction names.
    pub lent: Vec<Piece>,
    pub default_starts: Vec<Option<RegSet<W>>>,
    /// Per distinct call and clobber set, what each register that it touches keeps.
    pub clobbers: BTreeMap<(Option<Convention>, [u64; W]), Span>,
    /// Per cell, whether a def or an edit writes it.
    pub written: Vec<bool>,
    /// Registers that lose bits which the function's own convention keeps.
    pub destroyed: RegSet<W>,
    /// Registers that an operand holds without any instruction having to write them.
    pub held: RegSet<W>,
    /// The cell and site of each load.
    loads: Vec<(u32, Site)>,
    region: Region,
    edit_count: usize,
}

pub(super) fn lower<'a, const W: usize, F: Function>(
    target: &'a Target<W>,
    function: &'a F,
    allocation: &'a Allocation,
    leeway: Option<Leeway<W>>,
) -> Result<Code<'a, W, F>, CheckError> {
    let (blocks, values, entry) =
        (function.block_count(), function.value_count(), function.entry().0 as usize);
    let largest = blocks.max(values).max(function.inst_count()).max(allocation.slots().len());
    let site = Site::Function;
    require!(largest <= MAX_COUNT, site, "more than {MAX_COUNT} blocks, instructions, values or slots");
    require!(entry < blocks, site, "the entry block is out of range");
    let mut code = Code {
        target,
        function,
        allocation,
        leeway,
        program: Program { entry, is_constant: vec![false; values], ..Program::default() },
        insts: Vec::new(),
        types: vec![None; values],
        client_cells: BTreeMap::new(),
        lent: Vec::new(),
        default_starts: vec![None; target.machine().type_count()],
        clobbers: BTreeMap::new(),
        written: vec![false; target.machine().register_count() + allocation.slots().len()],
        destroyed: RegSet::EMPTY,
        held: RegSet::EMPTY,
        loads: Vec::new(),
        region: Region::new(function, allocation)?,
        edit_count: 0,
    };
    code.program.blocks.resize(blocks, Default::default());
    let mut order = Vec::from_iter((0..blocks as u32).map(Block));
    order.sort_by_cached_key(|&block| function.insts(block).next());
    let mut listed = vec![false; function.inst_count()];
    order.into_iter().try_for_each(|block| code.block(block, &mut listed))?;
    let all_placed = code.edit_count == allocation.edits().len();
    require!(all_placed, site, "an edit follows a terminator, or is at a place that does not exist");
    code.region.check_outside(target, function, allocation)?;
    code.program.cell_count = code.written.len();

    let blind_load = code.loads.iter().find(|&&(cell, _)| !code.written[cell as usize]);
    code.program.blind_load = blind_load.map(|load| load.1);
    Ok(code)
}

impl<const W: usize, F: Function> Code<'_, W, F> {
    fn block(&mut self, block: Block, listed: &mut [bool]) -> Result<(), CheckError> {
        let (function, allocation, site) = (self.function, self.allocation, Site::Block(block));
        let (first_step, first_inst, mut ended) = (self.step_count(), self.insts.len() as u32, false);
        for inst in function.insts(block) {
            let is_new = listed.get_mut(inst.0 as usize).is_some_and(|listed| !mem::replace(listed, true));
            require!(is_new && !ended, site, "{inst} is out of range, repeated or after the terminator");
            self.insts.push(inst);
            self.inst(inst)?;
            ended = function.is_terminator(inst);
            if !ended {
                self.edits(allocation.after(inst), Site::Inst(inst), "after it")?;
                self.take_back_lent();
            }
        }
        require!(ended, site, "it has no terminator");
        self.program.steps.extend(all_args(function, block).map(|arg| Step::Mention(arg.index)));
        let (steps, mut successors) = (first_step..self.step_count(), Vec::new());
        for (edge, to) in function.successors(block).enumerate() {
            let (site, first_step) = (Site::Edge(block, edge), self.step_count());
            require!((to.0 as usize) < self.program.blocks.len(), site, "{to} is out of range");
            let matched = function.params(to).count() == function.args(block, edge).count();
            require!(matched, site, "the arguments do not match the parameters of {to}");
            self.edits(allocation.on_edge(block, edge), site, "on it")?;
            self.rename(function.params(to).zip(function.args(block, edge)), site)?;
            self.take_back_lent();
            if self.region.is_left(block, to) {
                let restored = region::saved(self.target, allocation).iter();
                let restored = self.program.add_pieces(restored.map(|reg| Piece {
                    cell: reg.index() as u32,
                    base: 0,
                    len: 0,
                }));
                self.program.steps.extend([Step::At(site), Step::Destroy(restored)]);
            }
            let steps = first_step..self.step_count();
            self.program.blocks[to.0 as usize].arrivals.push((block.0 as usize, steps));
            successors.push(to.0 as usize);
        }
        let lowered = &mut self.program.blocks[block.0 as usize];
        (lowered.steps, lowered.successors) = (steps, successors);
        lowered.insts = first_inst..self.insts.len() as u32;
        Ok(())
    }

    pub fn edits(&mut self, edits: &[Edit], site: Site, position: &str) -> Result<(), CheckError> {
        self.edit_count += edits.len();
        for (index, &edit) in edits.iter().enumerate() {
            self.program.steps.push(Step::At(site));
            self.edit(edit, site).map_err(|CheckError { site, reason }| {
                CheckError::new(site, format_args!("edit {index} {position}: {reason}"))
            })?;
        }
        Ok(())
    }

    fn edit(&mut self, edit: Edit, site: Site) -> Result<(), CheckError> {
        let (target, machine) = (self.target, self.target.machine());
        let (ty, source, destination) = edit.ends();
        if let Edit::Remat { value, .. } = edit {
            self.value(value, site)?;
        }
        let (to, from) = (self.end(ty, destination, site)?, self.end(ty, source, site)?);
        let cost = match edit {
            Edit::Move { from: a, to: b, .. } => {
                let apart = a.index() + from.len() <= b.index() || b.index() + to.len() <= a.index();
                require!(apart, site, "its source and destination overlap");
                target.move_cost(ty, a, b)
            }
            Edit::Load { to, .. } => {
                self.loads.push((self.pieces(&from)[0].cell, site));
                target.load_cost(ty, to)
            }
            Edit::Store { from, .. } => target.store_cost(ty, from),
            Edit::Remat { value, to: reg } => {
                let class = self.function.constant(value).filter(|it| it.index() < machine.class_count());
                let within = class.is_some_and(|class| self.lies_in(&to, machine.members(class)));
                require!(within, site, "{value} is not a constant that can be made in {}", machine.name(reg));
                Some(0)
            }
        };
        require!(cost.is_some(), site, "no one instruction does it");
        self.note_write(&to);
        self.program.steps.push(Step::Move(to, from));
        Ok(())
    }

    /// The source or destination of an edit.
    fn end(&mut self, ty: Type, place: Place, site: Site) -> Result<Span, CheckError> {
        let (pieces, machine) = (self.place(ty, place, site)?, self.target.machine());
        for piece in self.pieces(&pieces).iter().filter(|piece| self.is_borrowed(piece.cell)) {
            let name = self.reg(piece.cell).map_or("a client slot", |reg| machine.name(reg));
            let is_lent = self.lent.iter().any(|lent| lent.cell == piece.cell);
            require!(is_lent, site, "it touches {name}, which is neither allocatable nor an operand");
        }
        Ok(pieces)
    }

    /// Checks that a type fits a place, and lists the pieces that it has there.
    pub fn place(&mut self, ty: Type, place: Place, site: Site) -> Result<Span, CheckError> {
        let (target, machine) = (self.target, self.target.machine());
        require!(ty.index() < machine.type_count(), site, "type {} is out of range", ty.index());
        let name = machine.type_name(ty);
        let cell = match place {
            Place::Reg(start) => {
                let exists = !start.is_view() && start.index() < machine.register_count();
                require!(exists, site, "it names a view, or a register that is out of range");
                require!(target.span(ty, start) > 0, site, "{name} does not fit at {}", machine.name(start));
                return Ok(self.program.add_pieces(layout(target, ty, start)));
            }
            Place::Slot(Slot::Spill(slot)) => {
                let (room, shape) = (self.allocation.slots().get(slot as usize), target.slot_shape(ty));
                let fits = room.is_some_and(|room| {
                    room.bytes >= shape.bytes && room.align >= shape.align && room.scalable >= shape.scalable
                });
                require!(fits, site, "slot {slot} is out of range, too small or misaligned for {name}");
                machine.register_count() as u32 + slot
            }
            Place::Slot(Slot::Client(slot)) => {
                let cell = *self.client_cells.entry(slot).or_insert(self.written.len() as u32);
                self.written.resize(self.written.len().max(cell as usize + 1), false);
                cell
            }
            Place::Constant(index) => {
                require!((index as usize) < self.types.len(), site, "constant %{index} is out of range");
                CONSTANT + index
            }
            Place::Nowhere => return Err(CheckError::new(site, format_args!("it has no place"))),
        };
        Ok(self.program.add_pieces([Piece { cell, base: 0, len: width(target, ty) }]))
    }

    pub fn value(&mut self, value: Value, site: Site) -> Result<(), CheckError> {
        let exists =
            (value.index as usize) < self.types.len() && value.ty.index() < self.default_starts.len();
        require!(exists, site, "{value} or its type is out of range");
        let known = self.types[value.index as usize].replace(value.ty);
        require!(known.is_none_or(|ty| ty == value.ty), site, "{value} has two types");
        self.program.is_constant[value.index as usize] = self.function.constant(value).is_some();
        Ok(())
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
            if !self.program.is_constant[to.index as usize] {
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
        self.program.steps.extend((!renames.is_empty()).then_some(Step::Rename(renames)));
        Ok(())
    }

    fn take_back_lent(&mut self) {
        if !self.lent.is_empty() {
            let lent = self.program.add_pieces(self.lent.iter().copied());
            self.program.steps.push(Step::Destroy(lent));
        }
    }

    pub fn note_write(&mut self, pieces: &Span) {
        for index in pieces.clone() {
            let cell = self.program.pieces[index as usize].cell;
            self.written[cell as usize] = true;
            self.destroyed.extend(self.reg(cell));
        }
    }

    /// Whether a cell is a client slot, or a register that is not allocatable.
    fn is_borrowed(&self, cell: u32) -> bool {
        let spills_end = self.target.machine().register_count() + self.allocation.slots().len();
        let is_client = self.leeway.is_none() && (spills_end..self.written.len()).contains(&(cell as usize));
        self.reg(cell).map_or(is_client, |reg| !self.target.allocatable().contains(reg))
    }

    pub fn lies_in(&self, pieces: &Span, set: RegSet<W>) -> bool {
        self.pieces(pieces).iter().all(|piece| self.reg(piece.cell).is_some_and(|reg| set.contains(reg)))
    }

    pub fn reg(&self, cell: u32) -> Option<Reg> {
        ((cell as usize) < self.target.machine().register_count()).then(|| Reg::from_index(cell as usize))
    }

    pub fn pieces(&self, span: &Span) -> &[Piece] {
        self.program.pieces(span)
    }

    fn step_count(&self) -> u32 {
        self.program.steps.len() as u32
    }
}

pub(super) fn width<const W: usize>(target: &Target<W>, ty: Type) -> i32 {
    (target.type_bits(ty) as i32) << u32::from(target.slot_shape(ty).scalable)
}

/// The pieces of a value that starts in a register. It fills each register in turn, unless the
/// description gives it more registers than that takes, which then share it equally.
pub(super) fn layout<const W: usize>(
    target: &Target<W>,
    ty: Type,
    start: Reg,
) -> impl Iterator<Item = Piece> {
    let (span, total) = (target.span(ty, start), width(target, ty));
    let room = move |index| {
        (target.bits(Reg::from_index(index)) as i32) << u32::from(target.slot_shape(ty).scalable)
    };
    let run = start.index()..start.index() + span;
    let is_shared = span > 1 && run.clone().take(span - 1).map(room).sum::<i32>() >= total;
    run.scan(0, move |next, index| {
        let (base, share) = (*next, if is_shared { (total - 1) / span as i32 + 1 } else { room(index) });
        *next = total.min(base + share);
        Some(Piece { cell: index as u32, base, len: *next - base })
    })
}
