//! Prints an allocated function for GNU as.

use regdefs::{Address, Allocation, Block, Code, Edit, Frame, Function, Inst, Label};
use regdefs::{Offset, Place, RegSet, Slot, SlotAccess};
use regdefs_machines::m68k::{self, MACHINE, kind};

use super::generate::Program;
use crate::frames::printers;
use crate::isa::M68K;
use crate::isa::m68k::{keeping_flags, sparing};

/// How many edits of the harder kinds have been printed.
#[derive(Debug, Default)]
pub struct Seen {
    pub sparing: usize,
    pub far_where_live: usize,
}

struct Emitter<'a> {
    target: &'a m68k::Target,
    program: &'a Program,
    allocation: &'a Allocation,
    frame: &'a Frame,
    seen: &'a mut Seen,
    lines: Vec<String>,
}

pub fn function(
    name: &str,
    target: &m68k::Target,
    program: &Program,
    allocation: &Allocation,
    frame: &Frame,
    seen: &mut Seen,
) -> String {
    let order = (0..program.function.block_count() as u32).map(Block);
    let listing = frame.code(target, &program.function, allocation, order).unwrap();
    let label = |label| match label {
        Label::Block(block) => format!(".L{name}_{}", block.0),
        Label::Edge(block, edge) => format!(".L{name}_{}_{edge}", block.0),
    };
    let lines = vec![format!(".globl {name}\n{name}:")];
    let mut out = Emitter { target, program, allocation, frame, seen, lines };
    // The printer of edits takes the address apart from the slot.
    let slot = Slot::Spill(0);
    for (code, live) in listing.with_live(target) {
        match code {
            Code::Label(own) => out.lines.push(label(own) + ":"),
            Code::Jump(to) => out.lines.push(format!("jra {}", label(to))),
            Code::Prologue(_) | Code::Epilogue(_) => out.lines.extend(printers::M68K.code(target, code)),
            Code::Step(only) => out.lines.extend(printers::M68K.step(target, only)),
            Code::Unwind(_) => {}
            Code::Inst { inst, framed } => out.inst(inst, framed, "rts", &[]),
            Code::Branch { inst, framed, block, .. } => {
                out.inst(inst, framed, "jra {to0}", &Vec::from_iter(listing.targets(block).map(label)))
            }
            Code::Move { ty, from, to } => out.edit(Edit::Move { ty, from, to }, None, live),
            Code::Load { ty, from, to } => out.edit(Edit::Load { ty, from: slot, to }, Some(from), live),
            Code::Store { ty, from, to } => out.edit(Edit::Store { ty, from, to: slot }, Some(to), live),
            Code::Remat { value, to } => out.edit(Edit::Remat { value, to }, None, live),
        }
    }
    out.lines.join("\n") + "\n"
}

impl Emitter<'_> {
    fn inst(&mut self, inst: Inst, framed: bool, usual_terminator: &str, labels: &[String]) {
        let function = &self.program.function;
        let mut text = match self.program.templates.get(&inst) {
            Some(template) => template.clone(),
            None if function.is_terminator(inst) => usual_terminator.into(),
            None if function.is_entry(inst) => return,
            None => panic!("{inst} has no code: {:?}", self.allocation.places(inst)),
        };
        for (position, &place) in self.allocation.places(inst).iter().enumerate() {
            let pattern = format!("{{{position}}}");
            let operand = match place {
                _ if !text.contains(&pattern) => continue,
                Place::Reg(reg) => MACHINE.printed(reg).into(),
                Place::Slot(slot) => address(self.reach(self.frame.access(slot, framed).unwrap())),
                other => panic!("{inst} has no form for {other:?}"),
            };
            text = text.replace(&pattern, &operand);
        }
        for (position, label) in labels.iter().enumerate() {
            text = text.replace(&format!("{{to{position}}}"), label);
        }
        self.lines.push(text);
    }

    fn edit(&mut self, edit: Edit, slot: Option<SlotAccess>, live: RegSet<1>) {
        let must_spare = edit.rule(self.target).unwrap().must_spare(live);
        self.seen.sparing += usize::from(must_spare);
        self.seen.far_where_live +=
            usize::from(!live.is_empty() && slot.is_some_and(|it| it.through.is_some()));
        let slot = slot.map_or(self.frame.outgoing, |slot| self.reach(slot));
        self.lines.extend(match edit {
            Edit::Remat { value, to } => {
                assert!(to.to::<kind::Data>().is_some());
                let usual =
                    vec![format!("move.l #{},{}", self.program.constants[&value.index], MACHINE.printed(to))];
                if must_spare { keeping_flags(false, usual) } else { usual }
            }
            _ if must_spare => sparing(self.target, edit, slot),
            _ => M68K.edit(self.target, edit, slot),
        });
    }

    /// An address within reach. `lea` leaves the flags alone.
    fn reach(&mut self, slot: SlotAccess) -> Address {
        let Some(base) = slot.through else { return slot.address };
        assert!(!slot.is_borrowed, "these functions name no address register");
        self.lines.push(format!("lea {},{}", address(slot.address), MACHINE.printed(base)));
        Address { base, offset: Offset::default() }
    }
}

fn address(Address { base, offset }: Address) -> String {
    format!("({},{})", offset.bytes, MACHINE.printed(base))
}
