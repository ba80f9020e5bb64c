//! A function with all that it takes to run it: its client slots, its frame, and what its pointers point to.
//!
//! A case is written as the text form under a header of comments. `tests/data/faults/README.md` describes it.

use std::collections::BTreeMap;
use std::fmt::Write;

use anyhow::{Context, Result, bail};
use regdefs::{
    Allocation, Block, ClientSlot, Constraint, FrameOptions, FramePointer, Function, Inst, Operand, Reg,
    RegSet, SlotShape, Target, Transfer, Value, text,
};

use crate::program::Program;
use crate::targets::{register, register_name};

/// The names of instructions that mean something to the frame.
pub mod names {
    /// It lowers the stack pointer.
    pub const ALLOCA: &str = "alloca";
    /// Its callee pops as many bytes as the stack is aligned to.
    pub const POPPING_CALL: &str = "popping_call";
    /// Its callee pops what this function would.
    pub const TAIL_CALL: &str = "tail_call";
    /// Its callee pops nothing.
    pub const PLAIN_TAIL_CALL: &str = "plain_tail_call";
    /// Its callee pops [`GROWTH`](super::GROWTH) bytes more than this function would.
    pub const GROWING_TAIL_CALL: &str = "growing_tail_call";
    pub const TRAP: &str = "trap";
}

/// A multiple of every stack's alignment.
pub const GROWTH: u32 = 32;

#[derive(Clone, Debug, Default)]
pub struct Case {
    pub program: Program,
    pub client_slots: Vec<ClientSlot>,
    /// By value, the local whose address it gets from each def, or is as a constant. The allocator is not told.
    pub pointers: BTreeMap<u32, u32>,
    /// `None` to allocate without a frame, and emit the allocation's own steps.
    pub frame: Option<FrameChoices>,
    /// Whether the function may break a rule. Every strategy must then refuse it, or none.
    pub may_be_refused: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FrameChoices {
    pub dynamic: bool,
    pub red_zone: bool,
    pub frame_pointer: FramePointer,
    pub base_pointer: Option<Reg>,
    pub probe_bytes: Option<u32>,
    pub popped_bytes: u32,
}

impl Case {
    /// One without a frame, which must allocate.
    pub fn of(program: Program) -> Self {
        Self { program, ..Self::default() }
    }

    /// The client slot whose address a value is, however the function says so.
    pub fn pointee(&self, value: Value) -> Option<u32> {
        self.program.address(value).or(self.pointers.get(&value.index).copied())
    }

    /// Each value that lies in a client slot, and whether only a tie puts it there.
    pub fn slot_contents(&self) -> Vec<(u32, Value, bool)> {
        let program = &self.program;
        let homes = program.mentioned().into_iter().filter_map(|it| Some((program.home(it)?, it, false)));
        let mut contents = Vec::from_iter(homes);
        for operands in program.listed().map(|inst| &program[inst].operands) {
            for operand in operands {
                let tie = if let Constraint::Tied(to) = operand.constraint { Some(to) } else { None };
                let rule: Option<&Operand> = tie.map_or(Some(operand), |to| operands.get(usize::from(to)));
                if let (Some(Constraint::ClientSlot(slot)), Some(value)) =
                    (rule.map(|it| it.constraint), operand.value)
                {
                    contents.push((slot, value, tie.is_some()));
                }
            }
        }
        contents
    }

    pub fn transfer<const W: usize>(&self, target: &Target<W>, inst: Inst) -> Option<Transfer> {
        Some(match self.program.inst_name(inst) {
            names::POPPING_CALL => Transfer::Call { popped_bytes: target.stack_align() },
            names::TAIL_CALL => Transfer::TailCall { popped_bytes: self.frame?.popped_bytes },
            names::PLAIN_TAIL_CALL => Transfer::TailCall { popped_bytes: 0 },
            names::GROWING_TAIL_CALL => {
                Transfer::TailCall { popped_bytes: self.frame?.popped_bytes + GROWTH }
            }
            names::TRAP => Transfer::Trap,
            _ => return None,
        })
    }

    pub fn transfers<const W: usize>(&self, target: &Target<W>) -> Vec<(Inst, Transfer)> {
        let insts = self.program.listed().filter(|_| self.frame.is_some());
        insts.filter_map(|inst| Some((inst, self.transfer(target, inst)?))).collect()
    }

    pub fn frame_options<'a>(&'a self, transfers: &'a [(Inst, Transfer)]) -> Option<FrameOptions<'a>> {
        let FrameChoices { dynamic, red_zone, frame_pointer, base_pointer, probe_bytes, popped_bytes } =
            self.frame?;
        Some(FrameOptions {
            client_slots: &self.client_slots,
            dynamic,
            red_zone,
            frame_pointer,
            base_pointer,
            probe_bytes,
            popped_bytes,
            transfers,
            ..FrameOptions::default()
        })
    }

    /// Drops the client slots that nothing names, and numbers the rest in order.
    pub fn drop_unused_slots(&mut self) {
        let mentioned = self.program.mentioned();
        let is_mentioned = |index: &u32, _: &mut u32| mentioned.iter().any(|value| value.index == *index);
        let Program { homes, addresses, insts, blocks, .. } = &mut self.program;
        let mut named = Vec::new();
        for marks in [homes, addresses, &mut self.pointers] {
            marks.retain(is_mentioned);
            named.extend(marks.values_mut());
        }
        let is_listed = |index| blocks.iter().any(|block| block.insts.contains(&Inst(index)));
        for (_, inst) in (0..).zip(insts).filter(|(index, _)| is_listed(*index)) {
            named.extend(inst.operands.iter_mut().filter_map(|operand| match &mut operand.constraint {
                Constraint::ClientSlot(slot) => Some(slot),
                _ => None,
            }));
        }
        let mut kept = Vec::from_iter(named.iter().map(|slot| **slot));
        kept.sort_unstable();
        kept.dedup();
        named.into_iter().for_each(|slot| *slot = kept.partition_point(|other| other < slot) as u32);
        self.client_slots =
            kept.iter().filter_map(|&slot| self.client_slots.get(slot as usize).copied()).collect();
    }

    /// The blocks, with the entry first.
    pub fn blocks(&self) -> Vec<Block> {
        let others = (0..self.program.blocks.len() as u32).filter(|&block| block != self.program.entry);
        [self.program.entry].into_iter().chain(others).map(Block).collect()
    }

    /// All but the line that names the target.
    pub fn print<const W: usize>(&self, target: &Target<W>, allocation: Option<&Allocation>) -> String {
        let name = |reg| register_name(target.machine(), reg);
        let mut out = String::new();
        if self.may_be_refused {
            out += "# outcome: may be refused\n";
        }
        if let Some(frame) = self.frame {
            let words = [
                frame.dynamic.then(|| "dynamic".to_string()),
                frame.red_zone.then(|| "red_zone".to_string()),
                (frame.frame_pointer == FramePointer::Always).then(|| "frame_pointer".to_string()),
                (frame.frame_pointer == FramePointer::IfSlots).then(|| "frame_pointer_if_slots".to_string()),
                frame.base_pointer.map(|reg| format!("base_pointer={}", name(reg))),
                frame.probe_bytes.map(|bytes| format!("probe={bytes}")),
                (frame.popped_bytes > 0).then(|| format!("pops={}", frame.popped_bytes)),
            ];
            let words = Vec::from_iter(words.into_iter().flatten()).join(" ");
            _ = writeln!(out, "# frame: {}", if words.is_empty() { "default" } else { &words });
        }
        for (number, slot) in self.client_slots.iter().enumerate() {
            let kind = match *slot {
                ClientSlot::Local(SlotShape { bytes, align, scalable }) => {
                    format!("local {bytes} align {align}{}", if scalable { " scalable" } else { "" })
                }
                ClientSlot::Incoming(offset) => format!("incoming {offset}"),
                ClientSlot::BelowIncoming(depth) => format!("below {depth}"),
                ClientSlot::Outgoing(offset) => format!("outgoing {offset}"),
                ClientSlot::External { base, offset } => format!("external {} {offset}", name(base)),
                other => unimplemented!("{other:?}"),
            };
            _ = writeln!(out, "# client{number}: {kind}");
        }
        for (value, slot) in &self.pointers {
            _ = writeln!(out, "# pointer: %{value} client{slot}");
        }
        out + &text::print(target, &self.program, allocation).to_string()
    }

    pub fn parse<const W: usize>(target: &Target<W>, source: &str) -> Result<Self> {
        let parsed = text::parse(target, source)?;
        let mut case = Self::of(Program::of(&parsed.function));
        for (key, words) in source.lines().filter_map(|line| line.strip_prefix("# ")?.split_once(": ")) {
            let words = Vec::from_iter(words.split(' '));
            match (key, &words[..]) {
                ("outcome", ["may", "be", "refused"]) => case.may_be_refused = true,
                ("frame", _) => case.frame = Some(parse_frame(target, &words)?),
                ("pointer", [value, slot]) => {
                    let value = parsed.value(value).context("no such pointer")?;
                    case.pointers.insert(value.index, slot.trim_start_matches("client").parse()?);
                }
                _ if key == format!("client{}", case.client_slots.len()) => {
                    case.client_slots.push(parse_slot(target, &words)?);
                }
                ("target" | "fault", _) => {}
                _ => bail!("the header cannot have `{key}` here"),
            }
        }
        Ok(case)
    }
}

fn parse_frame<const W: usize>(target: &Target<W>, words: &[&str]) -> Result<FrameChoices> {
    let mut frame = FrameChoices::default();
    for word in words {
        match word.split_once('=').unwrap_or((word, "")) {
            ("default", "") => {}
            ("dynamic", "") => frame.dynamic = true,
            ("red_zone", "") => frame.red_zone = true,
            ("frame_pointer", "") => frame.frame_pointer = FramePointer::Always,
            ("frame_pointer_if_slots", "") => frame.frame_pointer = FramePointer::IfSlots,
            ("base_pointer", name) => frame.base_pointer = Some(register(target.machine(), name)?),
            ("probe", bytes) => frame.probe_bytes = Some(bytes.parse()?),
            ("pops", bytes) => frame.popped_bytes = bytes.parse()?,
            _ => bail!("a frame has no option `{word}`"),
        }
    }
    Ok(frame)
}

fn parse_slot<const W: usize>(target: &Target<W>, words: &[&str]) -> Result<ClientSlot> {
    Ok(match words {
        ["local", bytes, "align", align, rest @ ..] => ClientSlot::Local(SlotShape {
            bytes: bytes.parse()?,
            align: align.parse()?,
            scalable: rest == ["scalable"],
        }),
        ["incoming", offset] => ClientSlot::Incoming(offset.parse()?),
        ["below", depth] => ClientSlot::BelowIncoming(depth.parse()?),
        ["outgoing", offset] => ClientSlot::Outgoing(offset.parse()?),
        ["external", base, offset] => {
            ClientSlot::External { base: register(target.machine(), base)?, offset: offset.parse()? }
        }
        _ => bail!("`{}` is no kind of slot", words.join(" ")),
    })
}

/// A set of clobbers, of which words may be missing.
pub fn set_of_words<const W: usize>(words: &[u64]) -> RegSet<W> {
    RegSet::from_words(std::array::from_fn(|word| words.get(word).copied().unwrap_or(0)))
}
