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
