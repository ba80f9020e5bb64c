//! Draws an allocation: places across, instructions and edits down.
//!
//! A bar is a value's stay in one register or slot, from the row that writes it to the last that needs it.
//! Promises: the document grows with the instructions, the edits and the stays of the places that have a column.

mod sheet;
mod tracks;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{format, string::String, string::ToString, vec, vec::Vec};
use core::cell::LazyCell;
use core::ops::Range;

use self::sheet::Sheet;
use self::tracks::Tracks;
use crate::function::{blocks, insts};
use crate::text::Printer;
use crate::{
    Allocation, Block, CheckError, Edit, Function, Inst, Locations, Place, Site, Slot, Target, Type, Value,
};

/// Further slots share one column, without bars.
const MAX_SLOTS: usize = 40;
/// How long the document may get. It is all that a 32-bit host can allocate.
const MAX_BYTES: usize = i32::MAX as usize;

/// Draws an allocation as an SVG document, of a kilobyte or two for each instruction. It fails if the checker cannot
/// follow the values, or if the document would reach 2 GiB.
pub fn picture<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
) -> Result<String, CheckError> {
    draw(target, function, allocation, MAX_BYTES)
}

fn draw<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
    max_bytes: usize,
) -> Result<String, CheckError> {
    // Only once the checker has found the numbers sound may the function be asked about them.
    let chosen = LazyCell::new(|| choose_columns(occupied_places(function, allocation)));
    let has_column = |_, place| matches!(place, Place::Reg(_)) || chosen.0.binary_search(&place).is_ok();
    let mut tracks = Tracks::new(Locations::find(target, function, allocation, None, has_column)?);
    let (columns, has_others) = chosen.clone();
    let registers = columns.partition_point(|place| matches!(place, Place::Reg(_)));

    let printer = &Printer::new(target, function, None);
    let bars = vec![None; columns.len()];
    let headings = columns.iter().map(|&place| printer.place(place, None).to_string());
    let sheet = Sheet::new(headings.chain(has_others.then(|| "others".into())).collect(), max_bytes);
    let mut canvas = Canvas {
        target,
        function,
        allocation,
        printer,
        columns,
        registers,
        bars,
        block_row: 0,
        inst_row: 0,
        sheet,
    };
    let mut held = Vec::new();
    for block in blocks(function) {
        for (position, inst) in function.insts(block).enumerate() {
            tracks.held_at(inst, &mut held);
            if position == 0 {
                canvas.begin_block(block, &held);
            }
            canvas.inst_and_edits(block, inst, &held);
            if canvas.sheet.is_full() {
                return Err(too_large(max_bytes));
            }
        }
        canvas.edges(block);
    }
    drop(tracks);
    (0..canvas.bars.len()).for_each(|column| canvas.end_bar(column));
    canvas.sheet.finish().ok_or_else(|| too_large(max_bytes))
}

fn too_large(max_bytes: usize) -> CheckError {
    CheckError::new(Site::Function, format_args!("its picture would take more than {max_bytes} bytes"))
}

/// Every place that holds a value somewhere, some of them many times.
fn occupied_places(function: &impl Function, allocation: &Allocation) -> impl Iterator<Item = Place> {
    let operands = insts(function).flat_map(|inst| function.operands(inst).zip(allocation.places(inst)));
    let ends = allocation.edits().iter().flat_map(|edit| [edit.ends().1, edit.ends().2]);
    let slots =
        ends.chain(allocation.roots.iter().map(|root| root.place)).filter(|it| matches!(it, Place::Slot(_)));
    operands
        .filter_map(|(operand, &place)| operand.value.and(Some(place)))
        .chain(slots)
        .chain(allocation.used().iter().map(|&reg| Place::Reg(reg)))
        .chain((0..allocation.slots().len() as u32).map(|slot| Place::Slot(Slot::Spill(slot))))
}

/// The registers among these places and the first slots, in order, and whether there are further slots.
fn choose_columns(places: impl Iterator<Item = Place>) -> (Vec<Place>, bool) {
    let mut registers = BTreeSet::new();
    let mut slots = BTreeSet::new();
    let mut has_others = false;
    for place in places {
        match place {
            Place::Reg(_) => _ = registers.insert(place),
            Place::Slot(_) => _ = slots.insert(place),
            Place::Constant(_) | Place::Nowhere => {}
        }
        if slots.len() > MAX_SLOTS {
            slots.pop_last();
            has_others = true;
        }
    }
    (registers.into_iter().chain(slots).collect(), has_others)
}

struct Canvas<'a, const W: usize, F> {
    target: &'a Target<W>,
    function: &'a F,
    allocation: &'a Allocation,
    printer: &'a Printer<'a, W, F>,
    /// Sorted, so the registers come first.
    columns: Vec<Place>,
    registers: usize,
    /// By column, the bar that is still growing.
    bars: Vec<Option<Bar>>,
    /// The rows of the latest label and of the latest instruction.
    block_row: usize,
    inst_row: usize,
    sheet: Sheet,
}

#[derive(Clone, Copy)]
struct Bar {
    value: Option<Value>,
    first: usize,
    last: usize,
}

impl<const W: usize, F: Function> Canvas<'_, W, F> {
    /// A bar runs on from the block above if its value is in its place on both sides. Otherwise a long-lived value
    /// would cost a bar in every block.
    fn begin_block(&mut self, block: Block, held: &[(Value, Place)]) {
        let mut values = vec![None; self.bars.len()];
        held.iter()
            .for_each(|&(value, place)| values[self.columns_of(place, Some(value.ty))].fill(Some(value)));
        for (column, value) in values.into_iter().enumerate() {
            let runs_on = |bar: Bar| value.is_some() && bar.value == value && bar.last >= self.inst_row;
            if !self.bars[column].is_some_and(runs_on) {
                self.end_bar(column);
            }
        }
        self.sheet.label(self.printer.label(block));
        self.block_row = self.sheet.row();
    }

    fn inst_and_edits(&mut self, block: Block, inst: Inst, held: &[(Value, Place)]) {
        let before = self.allocation.before(inst);
        let last_writes = BTreeMap::from_iter(before.iter().map(|edit| edit.ends().2).zip(0..));
        for (at, &edit) in before.iter().enumerate() {
            let to = edit.ends().2;
            let stays = last_writes[&to] == at;
            self.edit(edit, held.iter().find(|held| stays && held.1 == to).map(|held| held.0), None);
        }
        self.inst(inst, self.function.is_terminator(inst).then_some(block), held);
        self.stack_map(inst);
        self.allocation.after(inst).iter().for_each(|&edit| self.edit(edit, None, None));
    }

    fn edges(&mut self, block: Block) {
        for (edge, successor) in self.function.successors(block).enumerate() {
            self.allocation
                .on_edge(block, edge)
                .iter()
                .for_each(|&edit| self.edit(edit, None, Some(successor)));
        }
    }

    fn inst(&mut self, inst: Inst, ends: Option<Block>, held: &[(Value, Place)]) {
        let class = if self.allocation.is_deleted(inst) { "gone" } else { "" };
        self.sheet.line(class, format_args!("  {}", self.printer.inst(inst, ends)));
        self.inst_row = self.sheet.row();
        held.iter().for_each(|&(value, place)| _ = self.extend_bars(place, value.ty, Some(value)));
        let bars = self.bars[..self.registers].iter().flatten();
        self.sheet.pressure(bars.filter(|bar| bar.last == self.sheet.row()).count(), self.registers);

        // Writes come last, so that their marks lie on top.
        for writes in [false, true] {
            let operands = self.function.operands(inst).zip(self.allocation.places(inst));
            for (operand, &place) in operands.filter(|(operand, _)| operand.writes() == writes) {
                let ty = operand.value.filter(|_| operand.part_offset().is_none()).map(|value| value.ty);
                for column in self.columns_of(place, ty) {
                    if !operand.reads() {
                        self.start_bar(column, operand.value);
                    }
                    self.sheet.dot(if writes { "" } else { "use" }, column);
                }
            }
        }
    }

    fn stack_map(&mut self, inst: Inst) {
        let roots = self.allocation.stack_map(inst);
        if roots.is_empty() {
            return;
        }
        let listed = Vec::from_iter(roots.iter().map(|&root| self.printer.root(root).to_string()));
        self.sheet.line("", format_args!("    roots {}", listed.join(", ")));
        for root in roots {
            self.columns_of(root.place, Some(root.value.ty)).for_each(|column| self.sheet.dot("", column));
        }
    }

    /// An edit on the way to a successor leaves the bars alone, since the other edges do not run it.
    fn edit(&mut self, edit: Edit, value: Option<Value>, to_block: Option<Block>) {
        let (ty, from, to) = edit.ends();
        let class = if matches!(edit, Edit::Load { .. } | Edit::Store { .. }) { "spill" } else { "move" };
        let edge = to_block.map_or(String::new(), |block| format!("to {block}: "));
        self.sheet.line(class, format_args!("    {edge}{}", self.printer.edit(edit)));
        if to_block.is_none() {
            let value = self.extend_bars(from, ty, value);
            self.columns_of(to, Some(ty)).for_each(|column| self.start_bar(column, value));
        }
        let column = |place| self.columns.binary_search(&place).unwrap_or(self.columns.len());
        self.sheet.arrow(class, (!matches!(from, Place::Constant(_))).then(|| column(from)), column(to));
    }

    /// Extends a place's bars to this row, from the top of the block if there are none, and returns their value.
    fn extend_bars(&mut self, place: Place, ty: Type, mut value: Option<Value>) -> Option<Value> {
        for column in self.columns_of(place, Some(ty)) {
            let bar = self.bars[column].get_or_insert(Bar { value, first: self.block_row, last: 0 });
            value = bar.value.or(value);
            (bar.value, bar.last) = (value, self.sheet.row());
        }
        value
    }

    fn start_bar(&mut self, column: usize, value: Option<Value>) {
        self.end_bar(column);
        self.bars[column] = Some(Bar { value, first: self.sheet.row(), last: self.sheet.row() });
    }

    fn end_bar(&mut self, column: usize) {
        let Some(Bar { value, first, last }) = self.bars[column].take() else { return };
        self.sheet.bar(column, first..last, value.map(|it| (it.index, self.printer.value(it))));
    }

    /// The columns that a value of this type takes from a place.
    fn columns_of(&self, place: Place, ty: Option<Type>) -> Range<usize> {
        let last = match (place, ty) {
            (Place::Reg(reg), Some(ty)) => {
                self.target.run(ty, reg).iter().next_back().map_or(place, Place::Reg)
            }
            _ => place,
        };
        self.columns.partition_point(|&it| it < place)..self.columns.partition_point(|&it| it <= last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Allocator, Builder};

    crate::machine!(mod tiny = inline r#"
        [[registers]]
        bank = "r"
        names = ["r0-r3"]
        bits = 8

        [types]
        byte = { bits = 8, in = ["r"] }

        [conventions.c]
        call_used = ["r0-r3"]
    "#);

    #[test]
    fn a_document_that_would_be_too_long_is_refused() {
        let target = tiny::target(tiny::modes::DEFAULT, tiny::conventions::C);
        let mut f = Builder::new();
        (0..100).for_each(|_| _ = f.inst("nop", []));
        f.ret([]);
        let allocation = Allocator::default().run(&target, &f).unwrap().clone();
        let length = picture(&target, &f, &allocation).unwrap().len();
        assert!(draw(&target, &f, &allocation, length).is_ok());
        for limit in [length - 1, length / 4] {
            let error = draw(&target, &f, &allocation, limit).unwrap_err().to_string();
            assert!(error.contains(&format!("more than {limit} bytes")), "{error}");
        }
    }
}
