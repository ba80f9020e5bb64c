//! Keeps each value's interval, and chains its ops so that each knows the next use.
//!
//! Promises: unless a value is `UNDOMINATED`, it is live only from its `start` to its `end`. For that, a mention inside
//! a loop of a value from outside stretches the interval to the end of the loop.

use core::mem::replace;

use super::Scan;
use crate::allocator::fast::graph::NodeId;
use crate::allocator::fast::notes::{DefSite, Kind, NEVER, Notes, OUTSET, Op, OpFlags, OpId, Position};
use crate::allocator::fast::notes::{ValueFlags, ValueInfo};
use crate::allocator::fast::{Declined, Regs, require};
use crate::allocator::lir::ValueId;
use crate::allocator::regfile::{Rank, SetId};
use crate::allocator::table::Span;
use crate::function::validate;
use crate::{Class, Function, Site, Type, Value};

pub fn make_room(notes: &mut Notes, value_count: usize) {
    notes.values.grow(value_count, first_met(0, Type::from_index(0), 0));
}

#[inline]
pub fn id_of(value: Value) -> ValueId {
    ValueId::from_bits(value.index)
}

impl ValueInfo {
    #[inline]
    fn is_known(&self, stamp: u32, value: Value) -> bool {
        self.stamp == stamp && self.ty == value.ty
    }

    /// The next use after an op at this position, should no later op follow.
    #[inline]
    fn use_after(&self, position: Position) -> Position {
        if self.end == position { NEVER } else { self.end }
    }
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
        copy_of: None.into(),
        kind,
        flags: ValueFlags::empty(),
        hint: None.into(),
        reg: Rank::default(),
        next_use: NEVER,
        slot: None.into(),
        def: DefSite::default(),
        cold_store: None.into(),
    }
}

/// The end of the outermost of these nested loops that starts after a position.
#[inline]
fn loop_end_after(open: &[Span<Position>], position: Position) -> Option<Position> {
    match open {
        [] => None,
        [.., innermost] if innermost.start <= position => None,
        [outermost, ..] if outermost.start > position => Some(outermost.end),
        _ => Some(open[open.partition_point(|outer| outer.start <= position)].end),
    }
}

impl<F: Function, const M: usize> Scan<'_, F, M> {
    #[inline(always)]
    pub(super) fn use_of(&mut self, value: Value, op: Op) -> Result<(), Declined> {
        let own = self.notes.ops.next_key();
        let here = self.here;
        let (previous, next_use) = match (*self.notes.values).get_mut(value.index as usize) {
            Some(info) if info.is_known(self.buffers.stamp, value) && info.start >= self.near_start => {
                info.end = here;
                (replace(&mut info.last_op, own), NEVER)
            }
            _ => {
                let info = self.mention(value)?;
                (replace(&mut info.last_op, own), info.use_after(here))
            }
        };
        self.notes.ops[previous].next_use = here;
        self.notes.ops.push(Op { value: id_of(value), next_use, ..op });
        Ok(())
    }

    /// An argument has no op. It keeps its value alive, but a later use says more about when that is wanted.
    #[inline]
    pub(super) fn argument(&mut self, arg: Value, param: Value) -> Result<(), Declined> {
        require((param.index as usize) < self.value_count, Declined::Malformed)?;
        let info = self.mention(arg)?;
        info.feeds = id_of(param).into();
        let ValueInfo { last_op, end, .. } = *info;
        self.notes.ops[last_op].next_use = end;
        self.notes.args.push(id_of(arg));
        Ok(())
    }

    #[inline(always)]
    pub(super) fn def(&mut self, value: Value, op: Op) -> Result<(), Declined> {
        let flags = op.flags | OpFlags::DEF;
        let own = self.notes.ops.push(Op { value: id_of(value), next_use: NEVER, flags, ..op });
        require((value.index as usize) < self.value_count, Declined::Malformed)?;
        let is_special = self.is_special(value);
        let kind = self.usual_kind(value.ty)?;
        let info = &mut self.notes.values[id_of(value)];
        if info.stamp == self.buffers.stamp || is_special {
            return self.redefinition(value, own);
        }
        *info = ValueInfo {
            start: self.here,
            end: self.here,
            last_def: self.here,
            last_op: own,
            scope: self.scope,
            ..first_met(self.buffers.stamp, value.ty, kind)
        };
        Ok(())
    }

    #[inline(never)]
    fn redefinition(&mut self, value: Value, own: OpId) -> Result<(), Declined> {
        self.mention(value)?;
        let info = &mut self.notes.values[id_of(value)];
        let op = &mut self.notes.ops[own];
        op.next_use = info.use_after(self.here);
        op.flags |= OpFlags::REDEFINES;
        require(info.last_def != self.here, Declined::Instruction)?;
        info.last_def = self.here;
        if info.is(ValueFlags::CONSTANT) {
            require(!op.is(OpFlags::MODIFIES), Declined::Malformed)?;
        } else if !info.is(ValueFlags::HOMED) {
            info.flags |= ValueFlags::VARIABLE;
            // A modify needs some other def to have come first.
            if info.is(ValueFlags::UNDEFINED) && !op.is(OpFlags::MODIFIES) {
                info.flags -= ValueFlags::UNDEFINED;
                self.undefined -= 1;
            }
        }
        // What an op of another block left may still be wanted on a way round this def.
        let previous = replace(&mut info.last_op, own);
        self.notes.ops[previous].next_use =
            if previous >= self.first_op_of_block { NEVER } else { self.here };
        Ok(())
    }

    /// Lengthens a value's interval to here.
    #[inline(always)]
    fn mention(&mut self, value: Value) -> Result<&mut ValueInfo, Declined> {
        self.meet(value)?;
        let info = &mut self.notes.values[id_of(value)];
        if info.scope != NodeId::ENTRY && !self.graph.dominators.dominates(info.scope, self.block) {
            info.flags |= ValueFlags::UNDOMINATED;
        }
        if info.end < self.here {
            info.end = loop_end_after(&self.buffers.open_loops, info.start).unwrap_or(self.here);
        }
        Ok(info)
    }

    /// A value that has not been met before is taken to be there from the outset.
    #[inline]
    pub(super) fn meet(&mut self, value: Value) -> Result<(), Declined> {
        match (*self.notes.values).get(value.index as usize) {
            Some(info) if info.is_known(self.buffers.stamp, value) => Ok(()),
            _ => self.introduce(value),
        }
    }

    #[inline(never)]
    fn introduce(&mut self, value: Value) -> Result<(), Declined> {
        require((value.index as usize) < self.value_count, Declined::Malformed)?;
        let id = id_of(value);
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
        Ok(())
    }

    #[inline]
    fn is_special(&self, value: Value) -> bool {
        self.function.home(value).is_some()
            || self.function.constant(value).is_some()
            || self.function.address(value).is_some()
            || self.is_traced(value)
    }

    #[inline]
    fn is_traced(&self, value: Value) -> bool {
        self.function.is_reference(value) || self.function.derived_from(value).is_some()
    }

    /// The kind of a value of this type that is no constant.
    #[inline]
    pub(super) fn plain_kind(&mut self, ty: Type) -> Result<Kind<2>, Declined> {
        let number = self.usual_kind(ty)?;
        Ok(self.notes.kinds[usize::from(number)])
    }

    /// The number of that kind.
    #[inline]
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
                self.file.near_set(self.file.ty(kind.id).by_class[class.index()]) & kind.direct
            }
            None => kind.default,
        };
        require(!kind.remat.is_empty(), Declined::Register)?;
        self.notes.has_strays |= !(kind.default - kind.remat).is_empty();
        self.number_kind(kind)
    }

    fn kind_of(&mut self, given: Type) -> Result<Kind<2>, Declined> {
        let id = match self.file.type_id(given) {
            Some(id) => id,
            None => {
                let ty = validate::value_type(self.target.machine(), given, Site::Function);
                self.file.prepare_type(self.target, ty.or(Err(Declined::Malformed))?)
            }
        };
        let info = self.file.ty(id);
        require(info.direct != SetId::EMPTY, Declined::Type)?;
        let [default, direct] = [info.default, info.direct].map(|set| self.file.near_set(set));
        Ok(Kind {
            ty: info.ty,
            id,
            default: default & direct,
            direct,
            remat: Regs::EMPTY,
            survivors: !Regs::EMPTY,
        })
    }

    fn number_kind(&mut self, kind: Kind<2>) -> Result<u8, Declined> {
        let kinds = &mut self.notes.kinds;
        let known = kinds.iter().position(|known| known.id == kind.id && known.remat == kind.remat);
        let number = known.unwrap_or(kinds.len());
        if known.is_none() {
            kinds.push(kind);
        }
        u8::try_from(number).or(Err(Declined::TooLarge))
    }

    pub(super) fn kind(&self, value: ValueId) -> Kind<2> {
        self.notes.kinds[usize::from(self.notes.values[value].kind)]
    }
}
