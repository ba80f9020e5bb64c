//! Restates a copy that the allocator kept as edits.

use crate::{Edit, Operand, Place, Reg, Target, Type, Value};

/// One end of a copy, in registers.
#[derive(Clone, Copy)]
struct CopyEnd {
    start: Reg,
    span: usize,
    bits: u32,
    is_scalable: bool,
    /// None for a part of a run.
    ty: Option<Type>,
}

/// Gives `emit` the edits that do what a copy does, and returns true. If the description has none that do,
/// as from memory to memory, gives nothing and returns false.
pub fn as_edits<const W: usize>(
    target: &Target<W>,
    (source, from): (Operand, Place),
    (destination, to): (Operand, Place),
    mut emit: impl FnMut(Edit),
) -> bool {
    let (Some(read), Some(written)) = (source.value, destination.value) else { return false };
    let is_whole = source.part_offset().is_none() && destination.part_offset().is_none();
    let is_alike = is_whole && read.ty == written.ty;
    let edit = match (from, to) {
        (Place::Reg(from), Place::Reg(to)) => {
            let ends = [
                CopyEnd::new(target, source, read.ty, from),
                CopyEnd::new(target, destination, written.ty, to),
            ];
            let ends = ends.map(|end| end.holding_low(target, ends[0].bits.min(ends[1].bits)));
            let Some(ty) = (if is_alike { Some(read.ty) } else { common_type(target, ends) }) else {
                return false;
            };
            return moves(target, ty, ends[0].start, ends[1].start, emit);
        }
        // Where the low bits of a slot lie is the client's knowledge, so only a whole value will do.
        (Place::Slot(from), Place::Reg(to)) if is_alike && target.load_cost(read.ty, to).is_some() => {
            Edit::Load { ty: read.ty, from, to }
        }
        (Place::Reg(from), Place::Slot(to)) if is_alike && target.store_cost(read.ty, from).is_some() => {
            Edit::Store { ty: read.ty, from, to }
        }
        (Place::Constant(index), Place::Reg(to)) if is_alike => {
            Edit::Remat { value: Value::new(index, read.ty), to }
        }
        _ => return from == to && is_alike,
    };
    emit(edit);
    true
}

/// One move, or one for each register if the runs overlap.
fn moves<const W: usize>(
    target: &Target<W>,
    ty: Type,
    from: Reg,
    to: Reg,
    mut emit: impl FnMut(Edit),
) -> bool {
    if from == to {
        return true;
    }
    if target.run(ty, from).is_disjoint(target.run(ty, to)) {
        let is_direct = target.move_cost(ty, from, to).is_some();
        if is_direct {
            emit(Edit::Move { ty, from, to });
        }
        return is_direct;
    }
    let span = target.span(ty, from);
    let part = |at: usize| {
        // Moving up starts at the top, so that each register is read before it is overwritten.
        let at = if to > from { span - 1 - at } else { at };
        let ends = [from, to].map(|start| CopyEnd::part(target, Reg::from_index(start.index() + at), 1));
        Some(Edit::Move { ty: common_type(target, ends)?, from: ends[0].start, to: ends[1].start })
    };
    let is_possible = (0..span).all(|at| part(at).is_some());
    if is_possible {
        (0..span).filter_map(part).for_each(emit);
    }
    is_possible
}

/// The narrowest type whose move carries the bits that both ends have, and writes only the destination.
fn common_type<const W: usize>(target: &Target<W>, ends: [CopyEnd; 2]) -> Option<Type> {
    let [from, to] = ends;
    let is_scalable = |ty| target.slot_shape(ty).scalable;
    let must_grow = ends.iter().all(|end| end.is_scalable);
    // How much of a run a scalable value takes is not known here.
    if !must_grow && ends.iter().any(|end| end.is_scalable) && from.span + to.span > 2 {
        return None;
    }
    let is_packed =
        |start, span, bits| span == 1 || span as u32 * target.bits::<crate::kind::Any>(start) == bits;
    // Two banks may keep a narrow value in different bits of a wider one, as s390x's do with 32 bits.
    let widest =
        if target.machine().same_bank(from.start, to.start) { u32::MAX } else { from.bits.max(to.bits) };
    let serves = |&ty: &Type| {
        let (bits, spans) = (target.type_bits(ty), ends.map(|end| target.span(ty, end.start)));
        (from.bits.min(to.bits)..=widest).contains(&bits)
            && is_scalable(ty) >= must_grow
            && (spans[0] > 0 && (1..=to.span).contains(&spans[1]))
            && ends.iter().zip(spans).all(|(end, span)| is_packed(end.start, span, bits))
            && (from.start == to.start || target.move_cost(ty, from.start, to.start).is_some())
    };
    let own = ends.iter().filter_map(|end| end.ty);
    let narrowest = own.chain(target.machine().types()).filter(serves).min_by_key(|&ty| target.type_bits(ty));
    narrowest.filter(|_| ends.iter().all(|end| is_packed(end.start, end.span, end.bits)))
}

impl CopyEnd {
    fn new<const W: usize>(target: &Target<W>, operand: Operand, ty: Type, start: Reg) -> Self {
        let is_scalable = target.slot_shape(ty).scalable;
        let whole = |start| Self {
            start,
            span: target.span(ty, start),
            bits: target.type_bits(ty),
            is_scalable,
            ty: Some(ty),
        };
        let Some(offset) = operand.part_offset() else { return whole(start) };
        let run = whole(Reg::from_index(start.index() - usize::from(offset)));
        let part = Self { is_scalable, ..Self::part(target, start, operand.part_span()) };
        match run.is_spread(target) && part.span > 1 {
            true => Self { bits: run.bits.div_ceil(run.span as u32) * part.span as u32, ..part },
            false => part,
        }
    }

    /// Whether it has more registers than its bits fill, so that each holds an equal share.
    fn is_spread<const W: usize>(self, target: &Target<W>) -> bool {
        self.bits.div_ceil(target.bits(self.start)) < self.span as u32
    }

    /// From where it holds its low bits: a big-endian run has them in its last registers.
    fn holding_low<const W: usize>(self, target: &Target<W>, bits: u32) -> Self {
        let span = bits.div_ceil(target.bits(self.start)) as usize;
        if !target.is_big_endian() || bits == self.bits || span >= self.span || self.is_spread(target) {
            return self;
        }
        Self::part(target, Reg::from_index(self.start.index() + self.span - span), span as u8)
    }

    fn part<const W: usize>(target: &Target<W>, start: Reg, span: u8) -> Self {
        Self {
            start,
            span: span.into(),
            bits: u32::from(span) * target.present_bits(start),
            is_scalable: target.grows(start),
            ty: None,
        }
    }
}
