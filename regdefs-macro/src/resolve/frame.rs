//! `[frame]`: the registers with a job in the stack frame, and what the machine dictates of its shape.

use super::modes::Modes;
use super::reach;
use super::saves::SaveReader;
use super::scope::{Items, Scope, ViewAs};
use super::types::Types;
use super::values::{alignment, amount, number};
use crate::diagnostics::{Mistakes, Span};
use crate::model::{Convention, Frame, PerMode, Rules, positions};
use crate::schema::{self, Field, Keyed, Names};
use crate::set::Set;

/// As a description and as Rust spell them. The first is the default.
const ANCHORS: [(&str, &str); 3] = [("record", "Record"), ("top", "Top"), ("bottom", "Bottom")];
const NO_LIMIT: u32 = i32::MAX as u32;

pub fn resolve(
    keys: &schema::Frame,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    types: &Types<'_>,
    mistakes: &Mistakes,
) -> PerMode<Frame> {
    let (all, items) = (modes.all(), scope.items());
    let pointer = |field| pointer(field, modes, scope, mistakes);
    let (stack, hard) = (pointer(&keys.stack_pointer), pointer(&keys.frame_pointer));
    let (arg, soft) = (pointer(&keys.arg_pointer), pointer(&keys.virtual_frame_pointer));
    let link = pointer(&keys.return_address);
    let aligns = modes.in_each(&keys.stack_align, all, |align| alignment(align, mistakes));
    let biases = modes.in_each_or_default(&keys.stack_bias, |bytes| amount(bytes, mistakes));
    let link_bytes = modes.in_each(&keys.return_address_bytes, all, |bytes| amount(bytes, mistakes));
    let anchors = modes.in_each(&keys.anchor, all, |name| anchor(name, mistakes));
    let eliminations = modes.in_each(&keys.eliminations, all, |list| {
        Some(list.value.as_ref()?.iter().filter_map(|pair| elimination(pair, scope, mistakes)).collect())
    });
    let reach = reach::resolve(&keys.reach, modes, scope, types, mistakes);
    let pushed = modes.in_each_or_default(&keys.pushed, |list| scope.set(list, ViewAs::Whole));
    let [spare, together] = [&keys.address_registers, &keys.saved_together]
        .map(|field| modes.in_each_or_default(field, |list| scope.named_items(list)));
    if keys.reach.given && !keys.address_registers.given {
        let help = "list the registers that may hold the address of a slot that is out of reach";
        mistakes.add(keys.reach.span, "`reach` needs `address_registers`", help);
    }

    let saves = SaveReader { modes, scope, together: &together, mistakes };
    let area = saves.area(&keys.save_area);
    let forms = saves.forms(&keys.save_multiple, &area);
    let links = modes.in_each_or_default(&keys.link, |flag| flag.value);
    let chains = modes.in_each_or_default(&keys.back_chain, |flag| flag.value);
    let windows = modes.in_each_or_default(&keys.window, |list| scope.set(list, ViewAs::Whole));
    let cfa_offsets = modes.in_each_or_default(&keys.cfa_offset, |bytes| amount(bytes, mistakes));
    let limits = modes.in_each(&keys.max_bytes, all, |bytes| number(bytes, 0..=i32::MAX.into(), mistakes));

    let mut frames = Vec::new();
    for (mode, (eliminations, reach)) in eliminations.into_iter().zip(reach).enumerate() {
        let (real, virtuals) = ([stack[mode], hard[mode]], [arg[mode], soft[mode]]);
        let [spare, together] = [&spare, &together].map(|lists| {
            Vec::from_iter(lists[mode].iter().copied().filter(|&(item, _)| items.exists_in(item, mode)))
        });
        let jobs = [
            (stack[mode], &keys.stack_pointer),
            (hard[mode], &keys.frame_pointer),
            (link[mode], &keys.return_address),
        ];
        check_apart(&jobs, items, mistakes);
        check_address_registers(&spare, real, mode, modes, items, mistakes);
        check_saved_together(&together, items, mistakes);

        let pointer_bytes = stack[mode].map_or(1, |item| u32::from(items[item].bits[mode]).div_ceil(8));
        frames.push(Frame {
            stack_pointer: stack[mode],
            frame_pointer: hard[mode],
            arg_pointer: arg[mode],
            virtual_frame_pointer: soft[mode],
            return_address: link[mode],
            eliminations: eliminations.unwrap_or_else(|| every_elimination(virtuals, real)),
            stack_align: aligns[mode].unwrap_or(pointer_bytes.next_power_of_two()),
            stack_bias: biases[mode],
            return_address_bytes: link_bytes[mode].unwrap_or(link[mode].map_or(pointer_bytes, |_| 0)),
            anchor: anchors[mode].unwrap_or(ANCHORS[0].1),
            reach,
            address_registers: spare.iter().map(|&(item, _)| item).collect(),
            pushed: pushed[mode],
            saved_together: together.iter().map(|&(item, _)| item).collect(),
            save_multiple: forms[mode].clone(),
            save_area: area[mode].iter().map(|&(place, _)| place).collect(),
            link: links[mode],
            back_chain: chains[mode],
            window: windows[mode],
            cfa_offset: cfa_offsets[mode],
            max_bytes: limits[mode].unwrap_or(NO_LIMIT),
        });
    }
    // A pointer that could not be read is not missing.
    if mistakes.is_empty() {
        frames.iter().for_each(|frame| check_shape(keys, frame, items, mistakes));
    }
    frames
}

/// Refuses the keys that the rest of `[frame]` leaves without effect.
fn check_shape(keys: &schema::Frame, frame: &Frame, items: &Items, mistakes: &Mistakes) {
    let has_window = !frame.window.is_empty();
    let has_push = !frame.pushed.is_empty()
        || frame.save_multiple.iter().any(|form| form.max_offset.is_none() || form.writeback > 0);
    let shapes = [
        (!frame.pushed.is_empty(), keys.pushed.span, "pushed"),
        (!frame.saved_together.is_empty(), keys.saved_together.span, "saved_together"),
        (!frame.save_multiple.is_empty(), keys.save_multiple.span, "save_multiple"),
        (!frame.save_area.is_empty(), keys.save_area.span, "save_area"),
        (frame.cfa_offset > 0, keys.cfa_offset.span, "cfa_offset"),
        (frame.back_chain, keys.back_chain.span, "back_chain"),
        (has_window && frame.stack_pointer.is_some(), keys.window.span, "window"),
    ];
    for (_, span, key) in shapes.into_iter().filter(|shape| shape.0) {
        let moves_once = matches!(key, "back_chain" | "window");
        if frame.stack_pointer.is_none() {
            mistakes.add(
                span,
                format!("`{key}` needs a `stack_pointer`"),
                "without one there is no prologue",
            );
        } else if moves_once && (has_push || frame.return_address_bytes > 0) {
            let help = "it lowers the stack pointer in one step, so name a `return_address` and push nothing";
            mistakes.add(span, format!("`{key}` does not go with pushes"), help);
        }
    }
    if frame.max_bytes != NO_LIMIT && frame.stack_pointer.is_none() && !has_window {
        let message = "`max_bytes` needs a `stack_pointer` or a `window`";
        mistakes.add(keys.max_bytes.span, message, "without either there is no frame");
    }
    if has_window && (frame.back_chain || !frame.save_area.is_empty()) {
        let message = "`window` does not go with `back_chain` or `save_area`";
        mistakes.add(keys.window.span, message, "a window has its own link to the caller's frame");
    }
    if has_window && !frame.frame_pointer.is_some_and(|fp| frame.window.contains(items[fp].first)) {
        let help = "name the register in which a new window has the old stack pointer";
        mistakes.add(keys.window.span, "`window` lacks the `frame_pointer`", help);
    }
    let is_record_pushed =
        frame.frame_pointer.is_some_and(|fp| items[fp].count == 1 && frame.pushed.contains(items[fp].first))
            && frame.return_address.is_none()
            && frame.anchor == ANCHORS[0].1;
    if frame.link && !is_record_pushed {
        let help = "it needs a `frame_pointer` in `pushed`, no `return_address`, and the default `anchor`";
        mistakes.add(keys.link.span, "`link` has no effect", help);
    }
    if has_window && keys.anchor.given {
        let message = "`anchor` has no effect, since the window supplies the frame pointer";
        mistakes.add(keys.anchor.span, message, "remove it");
    }
}

/// Refuses the keys that some convention leaves without effect.
pub fn check_against(
    conventions: &[Convention],
    keys: &schema::Frame,
    frames: &[Frame],
    modes: &Modes<'_>,
    items: &Items,
    mistakes: &Mistakes,
) {
    for convention in conventions {
        for mode in positions(convention.requires.modes) {
            // One mistake may have caused another, and one convention's message serves for the rest.
            if !mistakes.is_empty() {
                return;
            }
            let (frame, rules) = (&frames[mode], &convention.rules[mode]);
            let place = format!("under `{}`{}", convention.label.name, modes.in_mode(mode));
            if let Some(&run) = frame.saved_together.iter().find(|&&run| is_split(run, rules, items)) {
                let message = format!(
                    "`{}` cannot be saved as one: calls keep only part of it {place}",
                    items.name(run)
                );
                let help = "restoring the rest could overwrite a result, so remove it from `saved_together`";
                mistakes.add(keys.saved_together.span, message, help);
            }
            let pointer_bytes = frame.stack_pointer.map_or(0, |sp| u32::from(items[sp].bits[mode]) / 8);
            let area_bytes = frame.save_area.iter().map(|save| save.offset + save.bytes).max().unwrap_or(0);
            // A window that the stack backs is written out at the bottom of a frame.
            let backed = frame.window.iter().filter(|_| frame.stack_pointer.is_some());
            let rooms = [
                (area_bytes, keys.save_area.span, "save_area"),
                (if frame.back_chain { pointer_bytes } else { 0 }, keys.back_chain.span, "back_chain"),
                (backed.map(|reg| u32::from(items[reg].bits[mode]) / 8).sum(), keys.window.span, "window"),
            ];
            for (_, span, key) in rooms.into_iter().filter(|room| room.0 > rules.home_bytes) {
                let help = "raise the convention's `home_bytes`, which every caller sets aside";
                mistakes.add(span, format!("there is no room for `{key}` {place}"), help);
            }
        }
    }
}

/// Whether a call destroys some registers of a run, but not all.
fn is_split(run: usize, rules: &Rules, items: &Items) -> bool {
    let regs = Set::from_iter(items[run].registers());
    !(regs & rules.call_used).is_empty() && !regs.is_subset(&rules.call_used)
}

/// The registers whose job keeps them from being allocated.
pub fn fixed_by_job(frames: &[Frame], constants: &[(usize, i64)], items: &Items) -> PerMode<Set> {
    let fixed = |frame: &Frame| {
        let virtuals = [frame.arg_pointer, frame.virtual_frame_pointer].into_iter();
        let given = frame.frame_pointer.filter(|_| !frame.window.is_empty());
        let pointers =
            virtuals.filter(|&pointer| pointer != frame.frame_pointer).chain([frame.stack_pointer, given]);
        let pointers = pointers.flatten().flat_map(|item| items[item].registers());
        pointers.chain(constants.iter().map(|&(reg, _)| reg)).collect()
    };
    frames.iter().map(fixed).collect()
}

/// The register or view that a key names in each mode, where it must exist.
fn pointer(
    field: &Keyed<String>,
    modes: &Modes<'_>,
    scope: &Scope<'_>,
    mistakes: &Mistakes,
) -> PerMode<Option<usize>> {
    let named = modes.in_each(field, modes.all(), |name| scope.item(name.text()?));
    let present = |(mode, item): (usize, Option<usize>)| {
        if scope.items().exists_in(item?, mode) {
            return item;
        }
        let message = format!("`{}` does not exist{}", scope.items().name(item?), modes.in_mode(mode));
        mistakes.report(field.span, message, format!("key `{}` by mode", field.key))
    };
    named.into_iter().enumerate().map(present).collect()
}

fn anchor(field: &Field<String>, mistakes: &Mistakes) -> Option<&'static str> {
    let name = field.text()?;
    let found = ANCHORS.iter().find(|anchor| anchor.0 == name.text);
    if found.is_none() {
        mistakes.unknown(name.span, "anchor", name.text, ANCHORS.map(|anchor| anchor.0));
    }
    Some(found?.1)
}

fn elimination(pair: &Field<Names>, scope: &Scope<'_>, mistakes: &Mistakes) -> Option<(usize, usize)> {
    let help = "write the virtual register and its replacement, like `[\"arg\", \"sp\"]`";
    let [from, to] = &pair.value.as_ref()?[..] else {
        return mistakes.report(pair.span, "an elimination has two names", help);
    };
    let [from, to] = [from, to].map(|name| scope.item(name.text()?));
    if from? == to? {
        return mistakes.report(pair.span, "a register cannot replace itself", help);
    }
    from.zip(to)
}

/// By default either real pointer may replace each virtual one.
fn every_elimination(virtuals: [Option<usize>; 2], real: [Option<usize>; 2]) -> Vec<(usize, usize)> {
    let virtuals = virtuals.into_iter().filter(|from| !real.contains(from));
    virtuals.flat_map(|from| real.into_iter().filter_map(move |to| from.zip(to))).collect()
}

/// Each of these jobs needs its register to keep a value of its own.
fn check_apart(jobs: &[(Option<usize>, &Keyed<String>)], items: &Items, mistakes: &Mistakes) {
    let mut taken = Vec::<(usize, &Keyed<String>)>::new();
    for &(item, key) in jobs {
        for reg in item.into_iter().flat_map(|item| items[item].registers()) {
            if let Some((_, other)) = taken.iter().find(|(other, _)| *other == reg) {
                let name = items.name(reg);
                let message = format!("`{name}` cannot be both the `{}` and the `{}`", other.key, key.key);
                let help = "name another register, or leave the key out if the machine has no such register";
                mistakes.conflict(key.span, message, other.span, "its other job is given here", help);
            }
            taken.push((reg, key));
        }
    }
}

/// `pointers` are the stack pointer and the frame pointer.
fn check_address_registers(
    listed: &[(usize, Span)],
    pointers: [Option<usize>; 2],
    mode: usize,
    modes: &Modes<'_>,
    items: &Items,
    mistakes: &Mistakes,
) {
    let taken: Set = pointers.into_iter().flatten().flat_map(|pointer| items[pointer].registers()).collect();
    let address_bits = pointers[0].map_or(0, |stack_pointer| items[stack_pointer].bits[mode]);
    for &(item, span) in listed {
        let name = items.name(item);
        if items[item].registers().any(|reg| taken.contains(reg)) {
            let message = format!("`{name}` is the stack or frame pointer{}", modes.in_mode(mode));
            mistakes.add(span, message, "remove it from `address_registers`");
        } else if items[item].bits[mode] < address_bits {
            let message = format!("`{name}` is narrower than the stack pointer{}", modes.in_mode(mode));
            mistakes.add(span, message, "name a register, or a view of a run, that holds an address");
        }
    }
}

fn check_saved_together(listed: &[(usize, Span)], items: &Items, mistakes: &Mistakes) {
    let mut seen = Set::default();
    for &(item, span) in listed {
        let (name, regs) = (items.name(item), Set::from_iter(items[item].registers()));
        if items[item].count < 2 {
            let help = "name a view of the run that is saved as one";
            mistakes.add(span, format!("`{name}` is not a view of several registers"), help);
        } else if !(seen & regs).is_empty() {
            let message = format!("`{name}` overlaps an earlier view in `saved_together`");
            mistakes.add(span, message, "a register is saved with one run only");
        }
        seen = seen | regs;
    }
}

#[cfg(test)]
mod tests {
    use super::every_elimination;

    #[test]
    fn a_real_pointer_that_does_a_virtual_job_is_not_eliminated() {
        let (sp, fp, arg) = (0, 1, 2);
        assert_eq!(every_elimination([Some(arg), Some(fp)], [Some(sp), Some(fp)]), [(arg, sp), (arg, fp)]);
        assert_eq!(every_elimination([Some(arg), None], [Some(sp), None]), [(arg, sp)]);
    }
}
