//! Checks each operand's place against its own constraint.
//!
//! Needs: the operands' values have been mentioned, and each operand has a place. Promises: a [`Placed`] operand
//! is where its constraint allows. Whether it keeps clear of the others is for `overlaps` to say.

use super::places::Places;
use crate::check::error::{CheckError, require};
use crate::check::program::{Pieces, Values};
use crate::check::subject::Subject;
use crate::{Constraint, Function, Inst, Operand, Place, Reg, Site, Slot, Target, Value};

/// An operand that has a value, and where that is.
#[derive(Clone, Copy)]
pub struct Placed {
    pub position: u16,
    pub value: Value,
    /// Whether its constraint, or that of the use to which it is tied, names a register.
    pub is_fixed: bool,
    /// What no other operand may overlap.
    pub held: Pieces,
    /// What the instruction reads or writes.
    pub touched: Pieces,
}

/// The operands of one instruction, after any swap, and their places.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    inst: Inst,
    all: &'a [Operand],
    places: &'a [Place],
}

impl<'a> Operands<'a> {
    pub fn new(inst: Inst, all: &'a [Operand], places: &'a [Place]) -> Self {
        Self { inst, all, places }
    }

    #[inline]
    pub fn inst(self) -> Inst {
        self.inst
    }

    #[inline]
    pub fn all(self) -> &'a [Operand] {
        self.all
    }

    #[inline]
    pub fn places(self) -> &'a [Place] {
        self.places
    }

    #[inline]
    pub fn of(self, placed: &Placed) -> &'a Operand {
        &self.all[usize::from(placed.position)]
    }

    #[inline]
    pub fn site(self, position: impl Into<usize>) -> Site {
        Site::Operand(self.inst, position.into())
    }

    /// The operand whose constraint holds for this one: itself, or the use to which it is tied.
    #[inline]
    pub fn deciding(self, position: usize) -> &'a Operand {
        match self.all[position].constraint {
            Constraint::Tied(to) => self.all.get(to as usize).unwrap_or(&self.all[position]),
            _ => &self.all[position],
        }
    }

    /// Checks an operand that has no value, and gives its register.
    pub fn bare_register<const W: usize, F>(
        self,
        subject: &Subject<'_, W, F>,
        position: usize,
    ) -> Result<Reg, CheckError> {
        let place = self.places[position];
        let site = self.site(position);
        let Constraint::Reg(named) = self.all[position].constraint else {
            return Err(CheckError::new(site, format_args!("it names neither a value nor a register")));
        };
        let reg = Reg::from_index(named.index());
        let is_adopted = subject.leeway.is_some_and(|leeway| leeway.adopted.contains(reg));
        let is_fixed = is_adopted || subject.target.fixed().contains(reg);
        require!(is_fixed, site, "it has no value, so its register must be fixed");
        let is_there = place == Place::Reg(reg) || place == Place::Reg(named);
        require!(is_there, site, "it is not in the register that it names");
        Ok(reg)
    }

    /// Checks an operand that has this value.
    #[inline(always)]
    pub fn place<const W: usize>(
        self,
        subject: &Subject<'_, W, impl Function>,
        places: &mut Places<'_, W>,
        values: &Values,
        position: usize,
        value: Value,
    ) -> Result<Placed, CheckError> {
        let machine = subject.target.machine();
        let site = self.site(position);
        let operand = &self.all[position];
        let rule = self.deciding(position);
        let place = self.places[position];
        let (held, touched, is_allowed);
        if let Place::Reg(reg) = place {
            let offset = usize::from(operand.part_offset().unwrap_or(0));
            let is_start = offset == 0 || reg.is_view();
            let start = if is_start { reg } else { Reg::from_index(reg.index().wrapping_sub(offset)) };
            let run = places.checked_run(value.ty, start, site)?;
            let has_part =
                || operand.part_span() > 0 && offset + usize::from(operand.part_span()) <= run.pieces.len();
            require!(
                operand.part_offset().is_none() || has_part(),
                site,
                "{value} has no such part in this place"
            );
            let bits = if run.is_allocatable { None } else { constant_read(subject.target, operand, reg) };
            held = bits.map_or(run.pieces, |bits| places.literal(run, bits));
            touched = operand.part_offset().map_or(held, |offset| held.part(offset, operand.part_span()));
            let is_tied = matches!(operand.constraint, Constraint::Tied(_));
            is_allowed = match rule.constraint {
                Constraint::Reg(named) => reg.index() == named.index(),
                Constraint::Class(class) if bits.is_some() => {
                    machine.owns_class(class) && machine.members(class).contains(reg)
                }
                _ if !run.is_allocatable => bits.is_some() && operand.is_anywhere(),
                Constraint::Default => {
                    is_tied || operand.is_anywhere() || run.is_default || subject.function.is_copy(self.inst)
                }
                Constraint::Class(class) => {
                    is_tied || (machine.owns_class(class) && places.lies_in(touched, machine.members(class)))
                }
                _ => false,
            };
        } else {
            held = places.find(value.ty, place, site)?;
            touched = held;
            require!(operand.part_offset().is_none(), site, "{value} has no such part in this place");
            is_allowed = match (place, rule.constraint) {
                (Place::Slot(Slot::Client(slot)), Constraint::ClientSlot(named)) if slot == named => true,
                _ if operand.is_anywhere() => true,
                (Place::Slot(_), constraint) => constraint == Constraint::Memory || rule.allows_memory(),
                _ => operand.allows_constant() && !operand.writes(),
            };
        }
        let changes = operand.writes() && (operand.reads() || operand.part_offset().is_some());
        require!(!changes || !values.is_constant(value.index), site, "it changes a constant");
        let name = || if let Place::Reg(reg) = place { machine.name(reg) } else { "its place" };
        require!(is_allowed, site, "{} is not allowed for {value} by its constraint", name());
        let is_fixed = matches!(rule.constraint, Constraint::Reg(_));
        Ok(Placed { position: position as u16, value, is_fixed, held, touched })
    }

    /// Checks that those which may be in memory only alone make one access to it between them.
    #[inline(never)]
    pub fn check_alone_in_memory(self) -> Result<(), CheckError> {
        let is_lone = |&at: &usize| self.all[at].is_alone() && matches!(self.places[at], Place::Slot(_));
        let mut in_memory = (0..self.all.len()).filter(is_lone);
        let Some(first) = in_memory.next() else { return Ok(()) };
        let access = self.memory_access(first);
        for position in in_memory {
            let [own, other] = [position, first].map(|at| &self.all[at]);
            let is_same = (own.writes() && other.writes() && own.value == other.value)
                || self.memory_access(position) == access;
            require!(is_same, self.site(position), "it is in memory, and so is operand {first}");
        }
        Ok(())
    }

    /// The position of the operand that stands for an access to memory. A write goes with the use in the same place
    /// to which a write of its value is tied, or wishes to be.
    fn memory_access(self, position: usize) -> usize {
        let own = &self.all[position];
        let writes = self.all.iter().filter(|it| own.writes() && it.writes() && it.value == own.value);
        let mut ties = writes.filter_map(|def| match def.constraint {
            Constraint::Tied(to) => Some(usize::from(to)),
            _ => def.wished_tie().map(|wish| wish.0.into()),
        });
        ties.find(|&to| self.places.get(to) == Some(&self.places[position])).unwrap_or(position)
    }
}

/// The bits that an operand finds in a register, if it is a whole use and that is a constant register.
pub fn constant_read<const W: usize>(target: &Target<W>, operand: &Operand, reg: Reg) -> Option<i64> {
    let is_single = |value: Value| target.span(value.ty, reg) == 1;
    let is_whole_use =
        !operand.writes() && operand.part_offset().is_none() && operand.value.is_some_and(is_single);
    target.constant(reg).filter(|_| is_whole_use)
}

/// Trades the values of an instruction's commuting uses.
pub fn swap_commuting(operands: &mut [Operand], site: Site) -> Result<(), CheckError> {
    let pair =
        (0..).zip(&*operands).find_map(|(a, operand)| Some((a, operand.commuting_partner()? as usize)));
    let (a, b) = pair.unwrap_or_default();
    let is_use = |at: usize| operands.get(at).is_some_and(|it| !it.writes() && it.value.is_some());
    require!(a != b && is_use(a) && is_use(b), site, "it is swapped, but has no commuting uses");
    (operands[a].value, operands[b].value) = (operands[b].value, operands[a].value);
    Ok(())
}
