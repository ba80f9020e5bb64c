//! Any instruction: calls, fixed registers, narrow classes, late uses, early defs and operands in memory.
//!
//! The uses claim their registers, the fixed ones first. Then the values that are in the way make room, and all the
//! moves for both are made at once. The defs choose last. Nothing is ever taken back: if an operand finds no register,
//! the function is declined.

use super::Walk;
use super::memory::Moment;
use super::plain::after;
use crate::Place;
use crate::allocator::fast::notes::{HOT_FREQUENCY, NEVER, Op, OpFlags, Step, StepFlags, ValueFlags, Want};
use crate::allocator::lir::ValueId;
use crate::allocator::moves::{Location, Move, SlotId};
use crate::allocator::regfile::{Mask, Rank};
use crate::allocator::table::EntityRef;

/// The registers that the instruction in hand takes.
#[derive(Default)]
struct Claims<const W: usize> {
    /// By its clobbers, for any type.
    destroyed: Mask<W>,
    /// Those of `destroyed` whose values survive, since a call keeps enough of the register for them.
    spared: Mask<W>,
    /// By its defs, including the uses that they are tied to.
    defined: Mask<W>,
    /// By early defs, which share with no other operand.
    exclusive: Mask<W>,
    /// By its uses.
    read: Mask<W>,
    /// Those of `read` that must last until the defs are written.
    late: Mask<W>,
    /// Those of `read` that a move must fill.
    filled: Mask<W>,
}

impl<const W: usize> Claims<W> {
    /// Where a use cannot be, even if its value is there.
    #[inline(always)]
    fn barred(&self, op: &Op) -> Mask<W> {
        let mut barred = self.exclusive;
        if op.is(OpFlags::THROUGHOUT | OpFlags::TIED) {
            // Only a def that names its register may lie among the clobbers.
            let is_named_def = op.is(OpFlags::TIED) && matches!(op.want, Want::Fixed(_));
            barred |= if is_named_def { self.defined } else { self.defined | self.destroyed };
            if op.is(OpFlags::TIED) {
                barred |= if op.is(OpFlags::EXCLUSIVE) { self.read } else { self.late };
            }
        }
        barred
    }

    /// What does not come through the instruction.
    fn overwritten(&self) -> Mask<W> {
        self.destroyed | self.defined
    }
}

fn ensure(holds: bool) -> Option<()> {
    holds.then_some(())
}

impl<const W: usize> Walk<'_, W> {
    #[inline(never)]
    pub(super) fn constrained(&mut self, step: &Step) -> Option<()> {
        let (uses, defs) = self.ops_of(step);
        let mut claims = Claims::default();
        if step.is(StepFlags::CLOBBERS) {
            self.pass_clobber(&mut claims);
        }
        for def in defs {
            if let Want::Fixed(reg) = def.want {
                ensure(!claims.defined.has(reg))?;
                claims.defined |= Mask::of(reg);
                claims.exclusive |= Mask::of_if(reg, def.is(OpFlags::THROUGHOUT));
            }
        }

        let mut dying = Mask::EMPTY;
        let mut inputs = Mask::EMPTY;
        let mut has_choices = false;
        for op in uses {
            let own = self.pass_use(op).map_or(Mask::EMPTY, Mask::of);
            inputs |= own;
            dying |= if op.next_use == NEVER { own } else { Mask::EMPTY };
            has_choices |= !self.place_named_use(step, op, &mut claims)?;
        }
        for def in defs.iter().filter(|def| def.is(OpFlags::REDEFINES)) {
            dying |= self.give_up_old_contents(def);
        }
        dying -= self.registers.dirty;
        if has_choices {
            for op in uses.iter().filter(|op| matches!(op.want, Want::Default | Want::Class(_))) {
                self.place_free_use(step, op, [inputs, dying], &mut claims)?;
            }
        }

        self.make_room(dying, &claims);
        if step.is(StepFlags::WRITES_HOMES) {
            let is_homed = |reg| self.info(self.registers.holder(reg)).is(ValueFlags::HOMED);
            self.registers.release(self.registers.occupied.keep(is_homed));
        }
        self.place_defs(step, claims)
    }

    #[inline(always)]
    fn pass_clobber(&mut self, claims: &mut Claims<W>) {
        let [clobber, next, ..] = self.clobbers else { unreachable!("the last clobber is never passed") };
        self.clobbers = &self.clobbers[1..];
        self.next_clobber = next.next_hot;
        claims.destroyed = clobber.listed();
        if clobber.call.is_some() {
            let mut kept = Mask::EMPTY;
            for kind in self.kinds {
                claims.destroyed |= clobber.destroys(kind, self.file) & kind.direct;
                kept |= kind.direct - clobber.destroys(kind, self.file);
            }
            let survives = |reg| !clobber.destroys(self.kind(self.registers.holder(reg)), self.file).has(reg);
            claims.spared = (self.registers.occupied & claims.destroyed & kept).keep(survives);
        }
    }

    /// Places a use if its constraint leaves no choice, and returns whether it did.
    #[inline(always)]
    fn place_named_use(&mut self, step: &Step, op: &Op, claims: &mut Claims<W>) -> Option<bool> {
        match op.want {
            _ if op.is(OpFlags::SETTLED) => {}
            Want::Fixed(reg) => {
                let is_open = !claims.read.has(reg) || self.readers[reg] == op.value;
                ensure(is_open && !claims.barred(op).has(reg))?;
                self.claim(step, op, reg, claims);
            }
            Want::Memory => {
                self.write_back(self.registers_of(op.value));
                self.read_in_memory(step, op);
            }
            Want::ClientSlot(slot) => self.request(op.value, Location::Slot(SlotId::new(slot.into()))),
            _ => return Some(false),
        }
        Some(true)
    }

    fn place_free_use(
        &mut self,
        step: &Step,
        op: &Op,
        [inputs, dying]: [Mask<W>; 2],
        claims: &mut Claims<W>,
    ) -> Option<()> {
        if op.is(OpFlags::SETTLED) {
            return Some(());
        }
        let allowed = self.allowed(op) - claims.barred(op);
        let own = self.registers_of(op.value);
        // A tie overwrites its register, so a value that lives on is copied.
        let in_place = if op.is(OpFlags::TIED) { own & dying } else { own } - claims.filled;
        let arriving = claims.filled.keep(|reg| self.readers[reg] == op.value);
        // A home may be out of date, but a slot never is.
        let may_leave = || {
            let is_crowded = (allowed - claims.read - self.registers.occupied).is_empty();
            (is_crowded || op.is(OpFlags::ANYWHERE)) && !self.info(op.value).is(ValueFlags::HOMED)
        };
        let reg = match ((in_place | arriving) & allowed).first() {
            Some(reg) => reg,
            None if self.may_stay_in_memory(op) && (own.is_empty() || may_leave()) => {
                self.read_in_memory(step, op);
                return Some(());
            }
            None => self.choose(op.value, (allowed - claims.read).prefer(!inputs))?,
        };
        self.claim(step, op, reg, claims);
        Some(())
    }

    #[inline(always)]
    fn allowed(&self, op: &Op) -> Mask<W> {
        let kind = self.kind(op.value);
        let Want::Class(class) = op.want else {
            return if op.is(OpFlags::ANYWHERE) {
                kind.default | self.registers_of(op.value)
            } else {
                kind.default
            };
        };
        let members: Mask<W> = self.file.set(self.file.ty(kind.id).by_class[usize::from(class)]);
        (members & kind.direct).prefer(kind.default)
    }

    #[inline(always)]
    fn claim(&mut self, step: &Step, op: &Op, reg: Rank, claims: &mut Claims<W>) {
        if !claims.read.has(reg) && self.find(op.value) != Some(reg) {
            self.request(op.value, Location::Reg(reg));
            claims.filled |= Mask::of(reg);
        }
        self.readers[reg] = op.value;
        claims.read |= Mask::of(reg);
        if !op.flags.is_empty() {
            claims.late |= Mask::of_if(reg, op.is(OpFlags::THROUGHOUT));
            claims.defined |= Mask::of_if(reg, op.is(OpFlags::TIED));
            claims.exclusive |= Mask::of_if(reg, op.is(OpFlags::EXCLUSIVE));
        }
        self.set_place(step, op, Location::Reg(reg));
    }

    /// Moves or forgets the values whose registers are claimed, makes the edits before the instruction, and leaves in
    /// the registers what comes through it.
    #[inline(always)]
    fn make_room(&mut self, dying: Mask<W>, claims: &Claims<W>) {
        let lost = (claims.destroyed - claims.spared) | claims.defined | claims.filled;
        // The registers that are filled for the instruction and still hold their values afterwards.
        let mut lasting = claims.filled - claims.overwritten();
        let mut dirty = Mask::EMPTY;
        for reg in (self.registers.occupied & lost) - dying {
            let value = self.registers.holder(reg);
            let copy = lasting.into_iter().find(|&other| self.readers[other] == value);
            let free = !(self.registers.occupied | lost | claims.read | lasting);
            let shelter = copy.or_else(|| self.shelter(value, free, claims));
            let taker = claims.filled.has(reg).then(|| self.readers[reg]);
            self.log_eviction(reg, shelter, taker);
            let Some(shelter) = shelter else {
                self.write_back(Mask::of(reg));
                self.offer_cold_store(value, reg);
                continue;
            };
            if copy.is_none() {
                self.request(value, Location::Reg(shelter));
                self.readers[shelter] = value;
                lasting |= Mask::of(shelter);
            }
            dirty |= Mask::of_if(shelter, self.registers.dirty.has(reg));
        }
        self.flush(self.registers.occupied - claims.filled);
        self.registers.release(lost | dying);
        self.registers.dirty |= dirty;
        for reg in lasting {
            let value = self.readers[reg];
            let is_wanted = self.info(value).next_use != NEVER && self.find(value).is_none();
            if is_wanted || dirty.has(reg) {
                self.occupy(reg, value);
            }
        }
    }

    /// A free register to which a value moves from one that is lost, if that beats memory.
    #[inline(always)]
    fn shelter(&self, value: ValueId, free: Mask<W>, claims: &Claims<W>) -> Option<Rank> {
        let info = self.info(value);
        let is_dead = info.end <= self.moment.position;
        let is_cheap_to_load = info.is(ValueFlags::STORED) && !claims.destroyed.is_empty();
        if is_dead || is_cheap_to_load || info.is(ValueFlags::CONSTANT) {
            return None;
        }
        let is_hot = self.graph.nodes[self.block].frequency >= HOT_FREQUENCY;
        let worthy = if is_hot { free } else { free & (self.written | !self.file.needing_save()) };
        self.best(value, worthy & self.kind(value).default)
    }

    #[inline(always)]
    fn place_defs(&mut self, step: &Step, mut claims: Claims<W>) -> Option<()> {
        let (uses, defs) = self.ops_of(step);
        let list = (!step.is(StepFlags::DEFINES_ON_EDGES)).then(|| after(step));
        let place_of =
            |walk: &Self, op: &Op| walk.places[step.first_place as usize + usize::from(op.operand)];
        let register_of = |walk: &Self, op: &Op| match place_of(walk, op) {
            Place::Reg(reg) => walk.file.rank(reg),
            _ => None,
        };
        for def in defs {
            if def.is(OpFlags::REDEFINES) {
                self.registers.release(self.registers_of(def.value));
            }
            let reg = match def.want {
                Want::Fixed(reg) => Some(reg),
                Want::Tied(input) => register_of(self, &uses[usize::from(input)]),
                Want::Memory => None,
                Want::ClientSlot(_) => continue,
                Want::Default | Want::Class(_) => {
                    let shunned = if def.is(OpFlags::THROUGHOUT) { claims.read } else { claims.late };
                    let mut allowed = self.allowed(def) - claims.overwritten() - shunned;
                    if step.is(StepFlags::COPY) {
                        allowed = allowed.prefer(claims.read - self.registers.occupied);
                    }
                    Some(self.take(def.value, allowed, |_| Mask::EMPTY)?)
                }
            };
            let Some(reg) = reg else {
                let slot = self.define_in_memory(def);
                self.set_place(step, def, Location::Slot(slot));
                continue;
            };
            if matches!(def.want, Want::Fixed(_) | Want::Tied(_)) {
                ensure(self.kind(def.value).direct.has(reg))?;
                self.log_choice(def.value, reg, Mask::of(reg));
            }
            claims.defined |= Mask::of(reg);
            if step.is(StepFlags::ENTRY) && matches!(def.want, Want::Fixed(_)) {
                self.received |= Mask::of(reg);
            } else {
                self.written |= Mask::of(reg);
            }
            self.set_place(step, def, Location::Reg(reg));
            self.define(def, reg, list);
            if step.is(StepFlags::COPY) && register_of(self, &uses[0]) == Some(reg) {
                self.records[step.inst.0 as usize].deleted = true;
            }
        }
        if step.is(StepFlags::DEFINES_IN_CLIENT_SLOT) {
            self.fetch_from_client_slots(step, defs);
        }
        Some(())
    }

    /// A client slot is ours for one instruction only, unless the scan has made it the value's own.
    #[cold]
    fn fetch_from_client_slots(&mut self, step: &Step, defs: &[Op]) {
        self.moment = Moment { list: after(step), ..self.moment };
        for def in defs {
            let Want::ClientSlot(slot) = def.want else { continue };
            let given = SlotId::new(slot.into());
            if !self.info(def.value).is(ValueFlags::CONSTANT) {
                let own = self.define_in_memory(def);
                if own != given {
                    self.buffers.mover.request(Move::new(
                        def.value,
                        Location::Slot(given),
                        Location::Slot(own),
                    ));
                }
            }
        }
        self.flush(self.registers.occupied);
    }
}
