//! Validates the client's function and lowers it to a [`Lir`].
//!
//! This is the only phase that is generic over [`Function`]. Promises: every index is in range, every value has
//! one type, and values are numbered densely by first occurrence. It also gives the [`Allocation`] its skeleton:
//! where each instruction's places and each block's edges will be.

mod blocks;
mod extras;
mod instruction;
mod operand;

use alloc::{boxed::Box, vec::Vec};
use core::mem::take;

use self::blocks::Ending;
use super::graph::Graph;
use super::{BlockId, Detail, DetailId, Effects, Lir, Op, Point, ValueFlags, ValueId, ValueInfo, VisitId};
use crate::allocation::InstRecord;
use crate::allocator::regfile::{RegisterFile, SetId, TypeId};
use crate::allocator::table::{EntityRef, PackedOption, Span, refill};
use crate::function::validate;
use crate::{
    Allocation, Block, Constraint, Error, Function, Inst, Place, Reg, RegSet, Site, Target, Type, Value,
};

const MAX_BLOCKS: usize = 1 << 24;
const MAX_INSTS: usize = 1 << 24;
const MAX_VALUES: usize = 1 << 26;
/// For each of edges, operands, parameters and arguments, over the whole function.
const MAX_ITEMS: usize = 1 << 27;

const WRONG_COUNT: &str = "the arguments are not as many as the successor's parameters";

/// The buffers of reading, kept between functions.
#[derive(Default)]
pub struct Lowering {
    graph: Graph,
    /// By the client's number for a value.
    ids: Vec<PackedOption<ValueId>>,
    /// The type of the latest new value, with its number and its default class.
    usual_type: Option<(Type, TypeId, SetId)>,
    endings: Vec<Ending>,
    /// The blocks that may be folded.
    candidates: Vec<Block>,
    /// The defs of the instruction in hand, which go after all its uses.
    defs: Vec<Op>,
    ties: Vec<PendingTie>,
    /// The operands that have no value, each with the index of its place.
    bare_places: Vec<(Point, Reg)>,
}

#[derive(Clone, Copy)]
struct PendingTie {
    /// The def's position among the defs.
    def: u16,
    /// The position among the operands of the use that it is tied to, which for a modify is its own.
    input: u16,
}

struct Reader<'a, F, const M: usize> {
    function: &'a F,
    target: &'a Target<M>,
    file: &'a mut RegisterFile,
    /// These two are held by value, so that the compiler knows that writing to their vectors leaves the lengths alone.
    lir: Lir,
    buffers: Lowering,
    records: &'a mut [InstRecord],
    block: BlockId,
    /// The latest that opens a block or clobbers.
    gap: Point,
    bare: BareRegisters<M>,
    /// What the instruction in hand asks for beyond its ops.
    extras: Extras<M>,
    /// The first error among its operands.
    fault: Option<Box<Error>>,
}

#[derive(Default)]
struct Extras<const M: usize> {
    /// The registers of its defs that are on one edge only.
    on_edges: RegSet<M>,
    /// The positions of the two operands that commute.
    commuting: Option<[u16; 2]>,
    edge_defs: Vec<extras::PendingEdgeDef<M>>,
    /// The positions of a def and of the use whose place it would like, and the price.
    wishes: Vec<(u16, u16, u16)>,
}

/// What operands with no value do to registers such as the flags.
#[derive(Default)]
struct BareRegisters<const M: usize> {
    written: RegSet<M>,
    written_in_block: RegSet<M>,
    /// Those that some block reads before it writes them.
    live_in: RegSet<M>,
}

impl Lowering {
    pub fn read<F: Function, const M: usize>(
        &mut self,
        function: &F,
        target: &Target<M>,
        file: &mut RegisterFile,
        lir: &mut Lir,
        allocation: &mut Allocation,
    ) -> Result<(), Error> {
        within(Site::Function, "blocks", function.block_count(), MAX_BLOCKS)?;
        within(Site::Function, "instructions", function.inst_count(), MAX_INSTS)?;
        within(Site::Function, "values", function.value_count(), MAX_VALUES)?;
        refill(&mut allocation.insts, function.inst_count(), InstRecord::default());
        refill(&mut self.ids, function.value_count(), None.into());
        self.usual_type = None;
        self.defs.clear();
        self.endings.clear();
        self.ties.clear();
        self.bare_places.clear();
        lir.clear();

        let mut reader = Reader {
            function,
            target,
            file,
            lir: take(lir),
            buffers: take(self),
            records: &mut allocation.insts,
            block: BlockId::ENTRY,
            gap: Point::default(),
            bare: BareRegisters::default(),
            extras: Extras::default(),
            fault: None,
        };
        let result = reader.function();
        *lir = reader.lir;
        *self = reader.buffers;
        result?;
        allocation.entry = function.entry().0;
        allocation.edge_starts.clear();
        allocation.edge_starts.extend(self.graph.edge_starts());
        refill(&mut allocation.places, lir.ops.len(), Place::Nowhere);
        self.bare_places.iter().for_each(|&(place, reg)| allocation.places[place.index()] = Place::Reg(reg));
        Ok(())
    }

    /// The graph of the latest function.
    #[cfg(feature = "regalloc2")]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }
}

impl Lir {
    fn clear(&mut self) {
        self.insts.clear();
        self.ops.clear();
        self.params.clear();
        self.args.clear();
        self.values.clear();
        self.clobbers.clear();
        self.clobber_masks.clear();
        self.outsides.clear();
        self.ties.clear();
        self.narrow_ops.clear();
        self.clear_chains();
        self.types.clear();
        self.repeated_places.clear();
        self.constant_places.clear();
        self.wished_ties.clear();
        self.watched_values.clear();
        self.homes.clear();
        self.edge_defs.clear();
        self.clobbering_edges.clear();
        self.edge_masks.clear();
        self.details.refill(1, Detail::default());
        self.destroyed = Default::default();
        self.effects = Effects::empty();
        self.has_homed_values = false;
        self.has_addresses = false;
        self.has_derived_pointers = false;
        self.has_restricted_exits = false;
        self.reads_bare_registers = false;
        self.has_roots_in_registers = false;
        self.has_runs = false;
        self.has_late_uses = false;
        self.has_anywhere_ops = false;
        self.has_copies = false;
        self.has_mixed = false;
    }
}

/// Keeps the checks out of the way of the code that passes them.
#[inline]
fn fail<T>(error: Error) -> Result<T, Error> {
    #[cold]
    fn rarely() {}
    rarely();
    Err(error)
}

#[inline]
fn within(site: Site, what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count <= limit { Ok(()) } else { fail(Error::TooLarge { site, what, limit }) }
}

#[inline]
fn in_range(site: Site, what: &'static str, index: usize, count: usize) -> Result<(), Error> {
    if index < count { Ok(()) } else { fail(Error::OutOfRange { site, what, index, count }) }
}

#[inline]
fn require(holds: bool, site: Site, reason: &'static str) -> Result<(), Error> {
    if holds { Ok(()) } else { fail(Error::Malformed { site, reason }) }
}

impl<F: Function, const M: usize> Reader<'_, F, M> {
    #[inline(never)]
    fn function(&mut self) -> Result<(), Error> {
        let Lowering { graph, candidates, .. } = &mut self.buffers;
        blocks::read_graph(self.function, graph, candidates, self.records)?;
        graph.lay_out(&mut self.lir);
        if self.lir.has_fixed_edges {
            self.lir.find_bundled_edges()?;
        }
        let blocks = self.lir.all_blocks();
        for block in blocks.iter() {
            self.block(block)?;
        }
        self.open_block(blocks.end);
        blocks::cool_dead_ends(self.function, &self.buffers.endings, &mut self.lir);
        // A prologue or epilogue may destroy the flags, so none may stand between blocks that pass them on.
        self.lir.blocks[BlockId::ENTRY].needs_frame |= !self.bare.live_in.is_disjoint(self.bare.written);
        // After a second return a copy must have what it had, even if its source has been defined again.
        self.lir.has_copies &= !self.lir.effects.contains(Effects::RETURNS_TWICE);
        Ok(())
    }

    #[inline(always)]
    fn open_block(&mut self, id: BlockId) {
        let Lir { blocks, ops, insts, params, clobbers, .. } = &mut self.lir;
        self.block = id;
        self.gap = ops.push(Op { block: id, ..Op::OPENING });
        self.bare.written_in_block = RegSet::EMPTY;
        let block = &mut blocks[id];
        block.start = self.gap;
        block.first_inst = insts.next_key();
        block.first_param = params.next_key();
        block.first_clobber = clobbers.next_key();
    }

    #[inline(always)]
    fn block(&mut self, id: BlockId) -> Result<(), Error> {
        self.open_block(id);
        let block = self.lir.blocks[id].client;
        let first_param = self.lir.params.next_key();
        for (position, param) in self.function.params(block).enumerate() {
            let site = Site::Param(block, position);
            let value = self.value(param, || site)?.0;
            let info = &mut self.lir.values[value];
            require(!info.is(ValueFlags::CONSTANT), site, "a parameter cannot be a constant")?;
            require(!info.is(ValueFlags::LISTED), site, "the block has this parameter twice")?;
            define(info);
            info.flags |= ValueFlags::GLOBAL | ValueFlags::LISTED;
            within(site, "parameters", self.lir.params.push(value).index() + 1, MAX_ITEMS)?;
        }
        for &param in &self.lir.params[Span::new(first_param, self.lir.params.next_key())] {
            self.lir.values[param].flags -= ValueFlags::LISTED;
        }
        self.edge_clobbers(id, block)?;
        let mut first = None;
        let mut last = Inst(0);
        let mut has_ended = false;
        for inst in self.function.insts(block) {
            in_range(Site::Block(block), "instruction", inst.0 as usize, self.records.len())?;
            require(!has_ended, Site::Inst(inst), "an instruction follows its block's terminator")?;
            first = first.or(Some(inst));
            last = inst;
            has_ended = self.function.is_terminator(inst);
            self.instruction(inst, has_ended)?;
        }
        require(has_ended, Site::Block(block), "the block does not end in a terminator")?;
        self.lir.blocks[id].first = first.unwrap_or(last);
        self.lir.blocks[id].last = last;
        if self.lir.edges_of(id).is_empty() && id != BlockId::ENTRY {
            let is_call = self.function.call(last).is_some();
            let has_operands = self.records[last.0 as usize].place_count > 0;
            self.buffers.endings.push(Ending { block: id, is_call, has_operands });
        }
        self.args(id, block)
    }

    #[inline(always)]
    fn args(&mut self, from: BlockId, source: Block) -> Result<(), Error> {
        for (position, edge) in self.lir.edges_of(from).iter().enumerate() {
            let (block, successor) = self.lir.edges[edge].client;
            // A folded block has no parameters.
            let is_bare = block == source || self.function.args(source, position).next().is_none();
            require(is_bare, Site::Edge(source, position), WRONG_COUNT)?;
            self.lir.edges[edge].first_arg = self.lir.args.next_key();
            let site = Site::Edge(block, successor as usize);
            let mut params = self.function.params(self.lir.blocks[self.lir.edges[edge].to].client);
            for arg in self.function.args(block, successor as usize) {
                let value = self.value(arg, || site)?.0;
                within(Site::Block(block), "arguments", self.lir.args.len() + 1, MAX_ITEMS)?;
                self.lir.values[value].flags |= ValueFlags::GLOBAL;
                self.lir.args.push(value);
                let Some(param) = params.next() else { return require(false, site, WRONG_COUNT) };
                if param.ty != arg.ty {
                    let reason = "an argument's type is not its parameter's";
                    self.check_same_type(self.lir.values[value].handle, param.ty, site, reason)?;
                }
            }
            require(params.next().is_none(), site, WRONG_COUNT)?;
        }
        Ok(())
    }

    /// Our number for a value, and the starts of its default class.
    #[inline(always)]
    fn value(&mut self, value: Value, site: impl Fn() -> Site) -> Result<(ValueId, SetId), Error> {
        let Some(slot) = self.buffers.ids.get_mut(value.index as usize) else {
            let index = value.index as usize;
            let count = self.buffers.ids.len();
            return fail(Error::OutOfRange { site: site(), what: "value", index, count });
        };
        if let Some(id) = slot.expand() {
            let ValueInfo { handle, default, .. } = self.lir.values[id];
            if handle != value.ty {
                self.check_same_type(handle, value.ty, site(), "the value has another type elsewhere")?;
            }
            return Ok((id, default));
        }

        let function = self.function;
        let is_plain = || {
            function.constant(value).is_none()
                && function.address(value).is_none()
                && function.home(value).is_none()
                && !function.is_reference(value)
                && function.derived_from(value).is_none()
        };
        match self.buffers.usual_type.filter(|usual| usual.0 == value.ty && is_plain()) {
            Some((handle, ty, default)) => {
                let latest_visit = VisitId::default();
                let detail = DetailId::default();
                let flags = ValueFlags::empty();
                let id = self.lir.values.push(ValueInfo {
                    client: value.index,
                    ty,
                    handle,
                    default,
                    latest_visit,
                    detail,
                    flags,
                });
                *slot = id.into();
                Ok((id, default))
            }
            None => {
                let id = self.unusual_value(value, site())?;
                Ok((id, self.lir.values[id].default))
            }
        }
    }

    /// A value whose type is not that of the one before, or of which the client has more to say.
    #[inline(never)]
    fn unusual_value(&mut self, given: Value, site: Site) -> Result<ValueId, Error> {
        let machine = self.target.machine();
        let ty = match self.file.type_id(given.ty) {
            Some(ty) => ty,
            None => self.file.prepare_type(self.target, validate::value_type(machine, given.ty, site)?),
        };
        if !self.lir.types.contains(&ty) {
            self.lir.types.push(ty);
            self.lir.has_runs |= self.file.ty(ty).is_wide();
        }
        let of_type = self.file.ty(ty);
        let home = self.function.home(given);
        let mut constraint = Constraint::Default;
        let mut starts = of_type.starts;
        let mut flags = ValueFlags::empty();
        let mut detail = Detail { client_slot: home, ..Detail::default() };
        let base = self.function.derived_from(given);
        flags.set(ValueFlags::REFERENCE, self.function.is_reference(given) || base.is_some());
        flags.set(
            ValueFlags::IN_CLIENT_SLOT | ValueFlags::HOMED | ValueFlags::DEFINED | ValueFlags::GLOBAL,
            home.is_some(),
        );
        let address = self.function.address(given);
        if let Some(class) = self.function.constant(given).or(address.map(|_| of_type.default_class)) {
            require(
                flags.is_empty(),
                site,
                "a constant cannot have a home, or be a reference or derived from one",
            )?;
            constraint = Constraint::Class(validate::class(machine, class, site)?);
            starts = of_type.by_class[class.index()];
            detail.remat = starts;
            flags = ValueFlags::CONSTANT;
            flags.set(ValueFlags::ADDRESS, address.is_some());
            self.lir.has_addresses |= address.is_some();
        }
        if starts == SetId::EMPTY {
            return Err(validate::does_not_fit(
                self.target,
                site,
                Value::new(given.index, of_type.ty),
                constraint,
                None,
            ));
        }
        self.buffers.usual_type = Some((of_type.ty, ty, of_type.default));
        let has_detail = flags.intersects(ValueFlags::CONSTANT | ValueFlags::IN_CLIENT_SLOT);
        let detail = if has_detail { self.lir.details.push(detail) } else { DetailId::default() };
        let info = ValueInfo {
            client: given.index,
            ty,
            handle: of_type.ty,
            default: of_type.default,
            latest_visit: VisitId::default(),
            detail,
            flags,
        };
        let id = self.lir.values.push(info);
        self.buffers.ids[given.index as usize] = id.into();
        self.lir.homes.extend(home.map(|slot| (slot, id)));
        self.lir.has_homed_values |= home.is_some();
        if let Some(base) = base {
            self.derive(id, base, site)?;
        }
        Ok(id)
    }

    #[cold]
    fn derive(&mut self, pointer: ValueId, base: Value, site: Site) -> Result<(), Error> {
        in_range(site, "value", base.index as usize, self.buffers.ids.len())?;
        let is_sound = self.function.is_reference(base)
            && self.function.derived_from(base).is_none()
            && !self.function.is_reference(self.lir.client_value(pointer));
        require(is_sound, site, "a derived pointer is no reference, and its base is one")?;
        let base = self.value(base, || site)?.0;
        self.lir.detail_mut(pointer).base = base.into();
        self.lir.has_derived_pointers = true;
        // A stack map pairs these very values, so no copy of either may be propagated.
        self.lir.values[pointer].flags |= ValueFlags::REDEFINED;
        self.lir.values[base].flags |= ValueFlags::REDEFINED;
        Ok(())
    }

    /// A type from `Type::from_index` differs from the machine's own handle, yet may mean the same.
    #[cold]
    #[inline(never)]
    fn check_same_type(
        &self,
        known: Type,
        given: Type,
        site: Site,
        reason: &'static str,
    ) -> Result<(), Error> {
        let ty = validate::value_type(self.target.machine(), given, site)?;
        require(ty == known, site, reason)
    }
}

#[inline]
fn define(value: &mut ValueInfo) {
    value.flags |= if value.is(ValueFlags::DEFINED) { ValueFlags::REDEFINED } else { ValueFlags::DEFINED };
}
