//! Restates unwind rules as assembler directives.

use regdefs::{Frame, FrameAction, Reg, Unwind};
use regdefs_machines::arm::kind;

/// The tables that a platform's unwinder reads.
#[derive(Clone, Copy)]
pub enum Tables {
    Dwarf,
    /// Those of Arm's exception-handling ABI, which describe only the whole frame.
    Ehabi,
}

impl Tables {
    /// `is_told` says whether to describe the save of a register.
    pub fn start(self, frame: &Frame, is_told: impl Fn(Reg) -> bool) -> Vec<String> {
        match self {
            Self::Dwarf => vec![".cfi_startproc".into()],
            Self::Ehabi => [vec![".fnstart".into()], ehabi(frame, is_told)].concat(),
        }
    }

    pub fn rule(self, rule: Unwind) -> Option<String> {
        matches!(self, Self::Dwarf).then(|| match rule {
            Unwind::Cfa { register, offset } => format!(".cfi_def_cfa {register}, {}", offset.bytes),
            Unwind::Saved { register, offset } => format!(".cfi_offset {register}, {}", offset.bytes),
            Unwind::Restored { register } => format!(".cfi_restore {register}"),
        })
    }

    pub fn end(self) -> &'static str {
        match self {
            Self::Dwarf => ".cfi_endproc",
            Self::Ehabi => ".fnend",
        }
    }
}

/// The unwinder pops, so this describes the frame from the top down, as if each save had been pushed.
fn ehabi(frame: &Frame, is_told: impl Fn(Reg) -> bool) -> Vec<String> {
    let saves = frame.prologue().iter().filter_map(|step| match (step.action, step.unwind().last()) {
        (FrameAction::Save(save, _), Some(Unwind::Saved { offset, .. })) => Some((-offset.bytes, save)),
        _ => None,
    });
    let mut saves = Vec::from_iter(saves.filter(|(_, save)| is_told(save.reg)));
    saves.sort_by_key(|&(depth, _)| depth);

    let (mut lines, mut described) = (Vec::new(), 0);
    for (depth, save) in saves {
        lines.push(format!(".pad #{}", depth - i64::from(save.bits / 8) - described));
        lines.push(match save.reg.to::<kind::Gpr>() {
            Some(general) => format!(".save {{{general}}}"),
            None => format!(".vsave {{{}}}", save.reg.to::<kind::D>().unwrap()),
        });
        described = depth;
    }
    lines.push(match frame.frame_pointer {
        Some((fp, at)) => format!(".setfp {}, sp, #{}", fp.to::<kind::Gpr>().unwrap(), described + at.bytes),
        None => format!(".pad #{}", frame.size.bytes - described),
    });
    lines
}
