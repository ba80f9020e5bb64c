//! Restates one instruction as actions.
//!
//! An instruction reads and writes only the registers of a part. Unless it is a copy, it still holds the
//! whole run against its other operands.

use alloc::vec::Vec;

use super::error::{CheckError, require};
use super::layout::layout;
use super::overlaps::{Overlaps, Placed};
use super::program::{ALL_BITS, Action, Rename};
use super::rules::Code;
use crate::{Access, Constraint, Function, HomeAccess, Inst, Operand, Place, Reg, Site, Value};

/// What checking an instruction needs, kept from one to the next.
#[derive(Default)]
pub(super) struct InstBuffers {
    operands: Vec<Operand>,
    placed: Vec<Placed>,
    overlaps: Overlaps,
}

/// The two operands of a copy: their positions and values.
#[derive(Clone, Copy)]
struct CopyEnds {
    to: (usize, Value),
    from: (usize, Value),
}

impl CopyEnds {
    fn of(operands: &[Operand]) -> Option<Self> {
        let [a, b] = operands else { return None };
        let (first, second) = ((0, a.value?), (1, b.value?));
        match (a.access, b.access) {
            (Access::Def, Access::Use) => Some(Self { to: first, from: second }),
            (Access::Use, Access::Def) => Some(Self { to: second, from: first }),
            _ => None,
        }
    }
}

impl<const W: usize, F: Function> Code<'_, W, F> {
    /// Everything up to the edits that follow the instruction.
    pub fn inst(&mut self, inst: Inst, buffers: &mut InstBuffers) -> Result<(), CheckError> {
        let InstBuffers { operands, placed, overlaps } = buffers;
        let (allocation, site) = (self.allocation, Site::Inst(inst));
        operands.clear();
        operands.extend(self.function.operands(inst));
        if allocation.is_swapped(inst) {
            swap_commuting(operands, site)?;
        }
        self.program.begin_site(site);
        self.declare(inst, operands)?;
        self.edits(allocation.before(inst), site, "before it")?;
        self.program.actions.push(Action::Start);

        let copy = self.function.is_copy(inst).then(|| CopyEnds::of(operands)).flatten();
        let has_effects = self.has_effects(inst);
        if allocation.is_deleted(inst) {
            require!(!has_effects, site, "it is deleted, but concerns the homes or is a safepoint");
            let Some(copy) = copy else {
                return Err(CheckError::new(site, format_args!("it is deleted, but is not a copy")));
            };
            // A copy that makes a constant tells us that its source is that constant, so its place matters.
            if !(self.is_constant(copy.to.1) && self.is_in_place(inst)) {
                return self.deleted_copy(inst, operands, copy);
            }
        }
        let clobbers = self.clobbers(inst)?;
        let destroys =
            !clobbers.is_empty() || (has_effects && self.function.home_access(inst) == HomeAccess::Writes);
        self.place_operands(inst, operands, destroys, copy.is_some(), placed)?;
        overlaps.check(&self.program, inst, placed, self.program.pieces(&clobbers), copy.is_some())?;
        if has_effects {
            self.effects(inst, &clobbers)?;
        }
        if !clobbers.is_empty() {
            self.program.actions.push(Action::Clobber(clobbers));
        }
        self.defs(inst, placed, copy.map(|copy| &placed[copy.from.0]))
    }

    fn is_in_place(&self, inst: Inst) -> bool {
        matches!(self.allocation.places(inst), [Place::Reg(a), Place::Reg(b)] if a == b)
    }

    fn deleted_copy(&mut self, inst: Inst, operands: &[Operand], copy: CopyEnds) -> Result<(), CheckError> {
        let site = Site::Inst(inst);
        self.program.actions.push(Action::Mention(copy.from.1.index));
        if operands.iter().any(|operand| operand.part.is_some()) {
            let is_in_place = self.is_in_place(inst);
            require!(
                is_in_place,
                site,
                "it is a deleted copy of a part, but its places are not one register"
            );
            let [def, source] =
                [copy.to, copy.from].map(|(index, value)| self.place_operand(inst, operands, index, value));
            let (def, source) = (def?, source?);
            self.hold(&def.held);
            self.hold(&source.held);
            self.copy_bits(&def, &source);
            return Ok(());
        }
        for (operand, place) in operands.iter().zip(self.allocation.places(inst)) {
            if let (Some(value), &Place::Reg(start)) = (operand.value, place) {
                let run = layout(self.target, value.ty, start);
                self.held.extend(run.map(|piece| Reg::from_index(piece.cell as usize)));
            }
        }
        self.rename([(copy.to.1, copy.from.1)], site)
    }

    /// Adds the writes. `source` is the use, if the instruction is a copy.
    fn defs(&mut self, inst: Inst, placed: &[Placed], source: Option<&Placed>) -> Result<(), CheckError> {
        let defs = placed.iter().filter(|placed| placed.operand.writes());
        for def in
            defs.clone().filter(|def| def.operand.fresh && def.operand.part.is_some() && source.is_none())
        {
            let value = def.value.index;
            self.program.add_rename(Rename {
                to: value,
                from: value,
                written: ALL_BITS,
                copied: 0..0,
                shift: 0,
            });
        }
        for def @ Placed { operand, touched, .. } in defs {
            if operand.successor.is_some() {
                self.defer_to_edge(inst, def)?;
                continue;
            }
            if matches!(operand.constraint, Constraint::Reg(_))
                && !operand.reads()
                && self.function.is_entry(inst)
            {
                self.note_arrival(touched);
            } else {
                self.note_write(touched);
            }
            let action = self.def_action(inst, def, source)?;
            self.program.actions.push(action);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn def_action(
        &mut self,
        inst: Inst,
        def: &Placed,
        source: Option<&Placed>,
    ) -> Result<Action, CheckError> {
        let (value, to) = (def.value, def.touched.clone());
        Ok(match source {
            _ if self.is_constant(value) => Action::Move {
                to,
                from: self.place(value.ty, Place::Constant(value.index), Site::Inst(inst))?,
            },
            Some(source) => {
                self.copy_bits(def, source);
                Action::Move { to, from: source.touched.clone() }
            }
            None => Action::Write { value: value.index, to },
        })
    }

    /// Says which bits of its source a copy's def now stands for.
    fn copy_bits(&mut self, def: &Placed, source: &Placed) {
        let (to, from) = (self.program.bits(&def.touched), self.program.bits(&source.touched));
        let keeps_rest = def.operand.part.is_some() && !def.operand.fresh;
        self.program.add_rename(Rename {
            to: def.value.index,
            from: source.value.index,
            written: if keeps_rest { to.clone() } else { ALL_BITS },
            copied: to.start..to.end.min(to.start + from.end - from.start),
            shift: from.start - to.start,
        });
    }
}

fn swap_commuting(operands: &mut [Operand], site: Site) -> Result<(), CheckError> {
    let pair = (0..).zip(&*operands).find_map(|(a, operand)| Some((a, operand.commutes_with? as usize)));
    let (a, b) = pair.unwrap_or_default();
    let is_use = |at: usize| operands.get(at).is_some_and(|it| !it.writes() && it.value.is_some());
    require!(a != b && is_use(a) && is_use(b), site, "it is swapped, but has no commuting uses");
    (operands[a].value, operands[b].value) = (operands[b].value, operands[a].value);
    Ok(())
}
