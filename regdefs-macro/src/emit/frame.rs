//! Writes what the tables say about laying out a frame.

use proc_macro2::TokenStream;
use quote::quote;

use crate::model::{FixedSave, Frame, Model, Reach, SaveForm, StackRules};
use crate::set::Set;

/// `reg` and `set` give the expressions for an item and for a set of registers.
pub fn frame_data(
    model: &Model,
    mode: usize,
    reg: impl Fn(usize) -> TokenStream,
    set: impl Fn(&Set) -> TokenStream,
) -> TokenStream {
    let frame = &model.frames[mode];
    let forms = frame.reach.iter().map(|form| {
        let Reach { features, step, scalable, .. } = form;
        let (types, regs, bases) = (form.types.words(4), set(&form.regs), set(&form.bases));
        let (least, greatest) = form.offsets.unwrap_or((1, 0));
        let widest = optional(widest_value(model, mode, form));
        quote!(Reach {
            features: #features, types: [#(#types),*], regs: #regs, bases: #bases,
            least: #least, greatest: #greatest, step: #step, scalable: #scalable, widest: #widest,
        })
    });
    let in_bytes = frame.reach.iter().filter(|form| !form.scalable);
    let short_offset = in_bytes.filter_map(|form| Some(form.offsets?.1)).min().unwrap_or(i32::MAX);
    let address_registers = frame.address_registers.iter().copied().map(&reg);
    let saved_together = frame.saved_together.iter().copied().map(&reg);
    let in_saved_runs =
        set(&frame.saved_together.iter().flat_map(|&run| model.items[run].registers()).collect());
    let pushed = set(&frame.pushed);
    let save_multiple = frame.save_multiple.iter().map(|form| {
        let SaveForm { most, consecutive, writeback, .. } = form;
        let regs = form.regs.iter().copied().map(&reg);
        let max_offset = optional(form.max_offset);
        quote!(SaveForm {
            regs: &[#(#regs),*], most: #most, consecutive: #consecutive, max_offset: #max_offset,
            writeback: #writeback,
        })
    });
    let save_area = frame.save_area.iter().map(|&FixedSave { item, offset, .. }| {
        let reg = reg(item);
        quote!((#reg, #offset))
    });
    let window = set(&frame.window);
    let Frame { link, back_chain, cfa_offset, max_bytes, .. } = frame;
    quote!(FrameData {
        save_multiple: &[#(#save_multiple),*], save_area: &[#(#save_area),*], back_chain: #back_chain,
        link: #link, window: #window, cfa_offset: #cfa_offset, max_bytes: #max_bytes,
        reach: &[#(#forms),*], short_offset: #short_offset, address_registers: &[#(#address_registers),*],
        pushed: #pushed, saved_together: &[#(#saved_together),*], in_saved_runs: #in_saved_runs,
    })
}

/// The size of the largest value that starts in a form's registers, if it takes each such value at any offset in
/// its range.
fn widest_value(model: &Model, mode: usize, form: &Reach) -> Option<u32> {
    let mut widest = 0;
    for (number, ty) in model.types.iter().enumerate() {
        let layout = &ty.layouts[mode];
        if layout.placements.iter().all(|placement| (placement.starts & form.regs).is_empty()) {
            continue;
        }
        if !form.types.contains(number) || ty.scalable {
            return None;
        }
        widest = widest.max(layout.slot_bytes);
    }
    (form.step == 1 && !form.scalable).then_some(widest)
}

pub fn stack_rules(rules: &StackRules) -> TokenStream {
    let StackRules { red_zone_bytes, prologue_first, .. } = rules;
    let [probe_bytes, frame_pointer_within] = [rules.probe_bytes, rules.frame_pointer_within].map(optional);
    quote!(StackRules {
        red_zone_bytes: #red_zone_bytes, probe_bytes: #probe_bytes,
        frame_pointer_within: #frame_pointer_within, prologue_first: #prologue_first,
    })
}

fn optional(bytes: Option<u32>) -> TokenStream {
    bytes.map_or_else(|| quote!(None), |bytes| quote!(Some(#bytes)))
}
