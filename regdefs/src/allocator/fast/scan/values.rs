//! Keeps each value's interval, and chains its ops so that each knows the next use.
//!
//! Promises: unless a value is `UNDOMINATED`, it is live only from its `start` to its `end`. For that, a mention inside
//! a loop of a value from outside stretches the interval to the end of the loop.

use super::Scan;
use crate::allocator::fast::graph::NodeId;
use crate::allocator::fast::notes::{DefSite, Kind, NEVER, Notes, OUTSET, Op, OpFlags, OpId, Position};
use crate::allocator::fast::notes::{ValueFlags, ValueInfo};
use crate::allocator::fast::{Declined, Regs, require};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Rank, SetId};
use crate::allocator::table::EntityRef;
use crate::function::validate;
use crate::{Class, Function, Site, Type, Value};

pub fn make_room(notes: &mut Notes, value_count: usize) {
    notes.values.grow(value_count, first_met(0, Type::from_index(0), 0));
}

/// A value that is there from the outset.
#[inline(always)]
fn first_met(stamp: u32, ty: Type, kind: u8) -> ValueInfo {
    ValueInfo {
        stamp,
        ty,
        start: OUTSET,
        end: OUTSET,
        last_def: OUTSET,
        last_op: OpId::default(),
        scope: NodeId::ENTRY,
        feeds: None.into(),
        kind,
        flags: ValueFlags::empty(),
        hint: None.into(),
        reg: Rank::default(),
        next_use: NEVER,
        slot: None.into(),
        def: DefSite::default(),
    }
}

impl<F: Function, const M: usize> Scan<'_, F, M> {
    #[inline(always)]
    pub(super) fn use_of(&mut self, value: Value, op: Op) -> Result<(), Declined> {
        let id = self.known(value)?;
        let next_use = self.mention(id);
        let own = self.notes.ops.push(Op { value: id, next_use, ..op });
        let previous = core::mem::replace(&mut self.notes.values[id].last_op, own);
        self.notes.ops[previous].next_use = self.here;
        Ok(())
    }

    /// An argument has no op. It keeps its value alive, but a later use says more about when that is wanted.
    #[inline(always)]
    pub(super) fn argument(&mut self, arg: Value, param: Value) -> Result<(), Declined> {
        let id = self.known(arg)?;
        self.mention(id);
        let info = &mut self.notes.values[id];
        require((param.index as usize) < self.value_count, Declined::Malformed)?;
        info.feeds = ValueId::from_u32(param.index).into();
        self.notes.ops[info.last_op].next_use = info.end;
        self.notes.args.push(id);
        Ok(())
    }

    /// A modify does not count as `is_whole`, since some other def must come first.
    #[inline(always)]
    pub(super) fn def(&mut self, value: Value, op: Op, is_whole: bool) -> Result<(), Declined> {
        require((value.index as usize) < self.value_count, Declined::Malformed)?;
        let id = ValueId::from_u32(value.index);
        if self.notes.values[id].stamp == self.buffers.stamp || self.is_special(value) {
            return self.redefinition(value, op, is_whole);
        }
        let kind = self.usual_kind(value.ty)?;
        self.notes.values[id] = ValueInfo {
            start: self.here,
            end: self.here,
            last_def: self.here,
            last_op: self.notes.ops.push(Op { value: id, next_use: NEVER, ..op }),
            scope: self.scope,
            ..first_met(self.buffers.stamp, value.ty, kind)
        };
        Ok(())
    }

    #[inline(never)]
    fn redefinition(&mut self, value: Value, op: Op, is_whole: bool) -> Result<(), Declined> {
        let id = self.known(value)?;
        let next_use = self.mention(id);
        let own = self.notes.ops.push(Op { value: id, next_use, flags: op.flags | OpFlags::REDEFINES, ..op });
        let info = &mut self.notes.values[id];
        require(info.last_def != self.here, Declined::Instruction)?;
        require(is_whole || !info.is(ValueFlags::CONSTANT), Declined::Malformed)?;
        info.last_def = self.here;
        if !info.is(ValueFlags::CONSTANT | ValueFlags::HOMED) {
            info.flags |= ValueFlags::VARIABLE;
        }
        if is_whole && info.is(ValueFlags::UNDEFINED) {
            info.flags -= ValueFlags::UNDEFINED;
            self.undefined -= 1;
        }
        // What an op of another block left may still be wanted on a way round this def.
        let previous = core::mem::replace(&mut info.last_op, own);
        self.notes.ops[previous].next_use =
            if previous >= self.first_op_of_block { NEVER } else { self.here };
        Ok(())
    }

    /// Lengthens the interval to here. Returns the next use, should no later op follow.
    #[inline(always)]
    fn mention(&mut self, id: ValueId) -> Position {
        let info = &mut self.notes.values[id];
        if info.start >= self.block_start {
            info.end = self.here;
            return NEVER;
        }
        if info.scope != NodeId::ENTRY && !self.graph.dominators.dominates(info.scope, self.block) {
            info.flags |= ValueFlags::UNDOMINATED;
        }
        if info.end >= self.here {
            return if info.end == self.here { NEVER } else { info.end };
        }
        let open_loops = &self.buffers.open_loops;
        if open_loops.last().is_none_or(|innermost| innermost.start <= info.start) {
            info.end = self.here;
            return NEVER;
        }
        info.end = open_loops[open_loops.partition_point(|open| open.start <= info.start)].end;
        info.end
    }

    /// The number of a value that is there from the outset, unless it has been met before.
    #[inline(always)]
    pub(super) fn known(&mut self, value: Value) -> Result<ValueId, Declined> {
        let id = ValueId::from_u32(value.index.min(u32::MAX - 1));
        match self.notes.values.get(id) {
            Some(info) if info.stamp == self.buffers.stamp && info.ty == value.ty => Ok(id),
            _ => self.introduce(value),
        }
    }

    #[inline(never)]
    fn introduce(&mut self, value: Value) -> Result<ValueId, Declined> {
        require((value.index as usize) < self.value_count, Declined::Malformed)?;
        let id = ValueId::from_u32(value.index);
        require(self.notes.values[id].stamp != self.buffers.stamp, Declined::Malformed)?;
        require(!self.is_traced(value), Declined::StackMaps)?;
        let class = self.function.constant(value);
        let is_constant = class.is_some() || self.function.address(value).is_some();
        let kind =
            if is_constant { self.constant_kind(value.ty, class)? } else { self.usual_kind(value.ty)? };
        let mut info = ValueInfo { next_use: self.here, ..first_met(self.buffers.stamp, value.ty, kind) };
        info.flags = ValueFlags::STORED;
        if let Some(home) = self.function.home(value) {
            require(!is_constant, Declined::Malformed)?;
            info.flags |= ValueFlags::HOMED;
            info.slot = self.home(home, kind)?.into();
        } else if is_constant {
            info.flags |= ValueFlags::CONSTANT;
        } else {
            info.flags |= ValueFlags::VARIABLE | ValueFlags::UNDEFINED;
            self.undefined += 1;
        }
        self.notes.values[id] = info;
        Ok(id)
    }

    #[inline(always)]
    fn is_special(&self, value: Value) -> bool {
        self.function.home(value).is_some()
            || self.function.constant(value).is_some()
            || self.function.address(value).is_some()
            || self.is_traced(value)
    }

    #[inline(always)]
    fn is_traced(&self, value: Value) -> bool {
        self.function.is_reference(value) || self.function.derived_from(value).is_some()
    }

    /// The kind of a value of this type that is no constant.
    #[inline(always)]
    pub(super) fn plain_kind(&mut self, ty: Type) -> Result<Kind, Declined> {
        let number = self.usual_kind(ty)?;
        Ok(self.notes.kinds[usize::from(number)])
    }

    /// The number of that kind.
    #[inline(always)]
    pub(super) fn usual_kind(&mut self, ty: Type) -> Result<u8, Declined> {
        match self.usual_kind {
            Some((usual, kind)) if usual == ty => Ok(kind),
            _ => self.unusual_kind(ty),
        }
    }

    #[inline(never)]
    fn unusual_kind(&mut self, ty: Type) -> Result<u8, Declined> {
        let number = match self.notes.kinds.iter().position(|kind| kind.ty == ty && kind.remat.is_empty()) {
            Some(known) => known as u8,
            None => {
                let kind = self.kind_of(ty)?;
                self.number_kind(kind)?
            }
        };
        self.usual_kind = Some((ty, number));
        Ok(number)
    }

    fn constant_kind(&mut self, ty: Type, class: Option<Class>) -> Result<u8, Declined> {
        let mut kind = self.kind_of(ty)?;
        kind.remat = match class {
            Some(class) => {
                validate::class(self.target.machine(), class, Site::Function).or(Err(Declined::Malformed))?;
                self.file.set(self.file.ty(kind.id).by_class[class.index()]) & kind.direct
            }
            None => kind.default,
        };
        require(!kind.remat.is_empty(), Declined::Register)?;
        self.notes.has_strays |= !(kind.default - kind.remat).is_empty();
        self.number_kind(kind)
    }

    fn kind_of(&mut self, given: Type) -> Result<Kind, Declined> {
        let id = match self.file.type_id(given) {
            Some(id) => id,
            None => {
                let ty = validate::value_type(self.target.machine(), given, Site::Function);
                self.file.prepare_type(self.target, ty.or(Err(Declined::Malformed))?)
            }
        };
        let info = self.file.ty(id);
        require(info.direct != SetId::EMPTY, Declined::Type)?;
        let [default, direct] = [info.default, info.direct].map(|set| self.file.set(set));
        Ok(Kind { ty: info.ty, id, default: default & direct, direct, remat: Regs::EMPTY })
    }

    fn number_kind(&mut self, kind: Kind) -> Result<u8, Declined> {
        let kinds = &mut self.notes.kinds;
        let known = kinds.iter().position(|known| known.id == kind.id && known.remat == kind.remat);
        let number = known.unwrap_or(kinds.len());
        if known.is_none() {
            kinds.push(kind);
        }
        u8::try_from(number).or(Err(Declined::TooLarge))
    }

    pub(super) fn kind(&self, value: ValueId) -> Kind {
        self.notes.kinds[usize::from(self.notes.values[value].kind)]
    }

    pub(super) fn last_op(&mut self) -> &mut Op {
        let last = OpId::new(self.notes.ops.len() - 1);
        &mut self.notes.ops[last]
    }
}
