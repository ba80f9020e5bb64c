//! What the pages of modes, types and conventions say about frames.

use super::html::table;
use super::links::Linker;
use crate::model::StackRules;
use crate::set::Set;

/// The offsets that loads and stores of a type reach from `starts`, in one mode.
pub fn reach(linker: &Linker<'_>, ty: usize, starts: Set, mode: usize) -> String {
    let forms = linker.model().frames[mode].reach.iter();
    let forms = forms.filter(|form| form.types.contains(ty) && !(form.regs & starts).is_empty());
    let rows = forms.map(|form| {
        let mut offsets = match form.offsets {
            Some((least, greatest)) => format!("{least} to {greatest}"),
            None => "none".into(),
        };
        offsets.extend((form.step > 1).then(|| format!(", in steps of {}", form.step)));
        offsets.extend(form.scalable.then_some(", scalable"));
        let is_any = form.bases.len() == linker.model().register_count;
        let bases = if is_any { "any".into() } else { linker.items(form.bases.iter()) };
        [linker.items((form.regs & starts).iter()), bases, offsets, linker.features(form.features)]
    });
    let rows: Vec<_> = rows.collect();
    if rows.is_empty() {
        return String::new();
    }
    table(["Load or store of", "Base", "Offsets in reach", "Requires"], rows.into_iter())
}

/// Rows for a mode's table. One that does not apply is empty.
pub fn shape_facts(linker: &Linker<'_>, mode: usize) -> [(&'static str, String); 7] {
    let frame = &linker.model().frames[mode];
    let forms = frame.save_multiple.iter().map(|form| {
        let mut text = if usize::from(form.most) < form.regs.len() {
            format!("up to {} of ", form.most)
        } else {
            "any of ".into()
        };
        text += &linker.items(form.regs.iter().copied());
        text.extend(form.consecutive.then_some(", if consecutive"));
        text += &form.max_offset.map_or(", by a push".into(), |bytes| format!(", at offsets up to {bytes}"));
        text.extend(
            (form.writeback > 0).then(|| format!(", or with a writeback of up to {}", form.writeback)),
        );
        text
    });
    let area = frame.save_area.iter().map(|save| format!("{} at {}", linker.items([save.item]), save.offset));
    let when = |applies: bool, text: String| if applies { text } else { String::new() };
    [
        ("Saved by one instruction", Vec::from_iter(forms).join("; ")),
        ("Saved in the caller's frame", Vec::from_iter(area).join(", ")),
        ("Saved by a window", linker.items(frame.window.iter())),
        ("Frame pointer set up", when(frame.link, "by one instruction, with the frame".into())),
        ("Back chain", when(frame.back_chain, "at the stack pointer".into())),
        (
            "CFA",
            when(frame.cfa_offset > 0, format!("the stack pointer at the call, plus {}", frame.cfa_offset)),
        ),
        ("Largest frame", when(frame.max_bytes < i32::MAX as u32, format!("{} bytes", frame.max_bytes))),
    ]
}

/// Rows for a convention's table.
pub fn stack_facts(rules: &StackRules) -> impl Iterator<Item = (String, String)> {
    let StackRules { red_zone_bytes, probe_bytes, frame_pointer_within, prologue_first } = *rules;
    let facts = [
        ("Red zone", (red_zone_bytes > 0).then(|| format!("{red_zone_bytes} bytes"))),
        ("Stack probes", probe_bytes.map(|bytes| format!("every {bytes} bytes"))),
        (
            "Frame pointer",
            frame_pointer_within.map(|bytes| format!("within {bytes} bytes of the stack pointer")),
        ),
        ("Prologue", prologue_first.then(|| "always at the entry".into())),
    ];
    facts.into_iter().filter_map(|(label, fact)| Some((label.into(), fact?)))
}
