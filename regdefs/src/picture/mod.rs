//! Draws an allocation: places across, instructions and edits down.
//!
//! A bar is a value's stay in one register or slot, from the row that writes it to the last that needs it.

mod sheet;

use alloc::collections::{BTreeMap, BTreeSet};
use alloc::{format, string::String, string::ToString, vec, vec::Vec};
use core::ops::Range;

use self::sheet::Sheet;
use crate::function::{blocks, insts};
use crate::text::Printer;
use crate::{
    Allocation, Block, CheckError, Edit, Function, Inst, Locations, Place, Site, Slot, Target, Type, Value,
};

/// Further slots share one column, without bars.
const MAX_SLOTS: usize = 40;
/// Drawing takes several kilobytes of memory for each instruction.
const MAX_INSTS: usize = 200_000;

/// Draws an allocation as an SVG document. It fails if the checker cannot follow the values, or if there are more than
/// 200,000 instructions.
pub fn picture<const W: usize>(
    target: &Target<W>,
    function: &impl Function,
    allocation: &Allocation,
) -> Result<String, CheckError> {
    if insts(function).nth(MAX_INSTS).is_some() {
        return Err(CheckError::new(
            Site::Function,
            format_args!("a picture has at most {MAX_INSTS} instructions"),
        ));
    }
    let operands = insts(function).flat_map(|inst| function.operands(inst).zip(allocation.places(inst)));
    let mut places =
        BTreeSet::from_iter(operands.filter_map(|(operand, &place)| operand.value.and(Some(place))));
    let ends = allocation.edits().iter().flat_map(|edit| [edit.ends().1, edit.ends().2]);
    places.extend(
        ends.chain(allocation.roots.iter().map(|root| root.place)).filter(|it| matches!(it, Place::Slot(_))),
    );
    places.retain(|place| matches!(place, Place::Reg(_) | Place::Slot(_)));
    places.extend(allocation.used().iter().map(|&reg| Place::Reg(reg)));
    places.extend((0..allocation.slots().len() as u32).map(|slot| Place::Slot(Slot::Spill(slot))));
    let registers = places.iter().filter(|place| matches!(place, Place::Reg(_))).count();
    let columns = Vec::from_iter(places.iter().copied().take(registers + MAX_SLOTS));
    let has_column = |_, place| matches!(place, Place::Reg(_)) || columns.binary_search(&place).is_ok();
    let held = Locations::find(target, function, allocation, None, has_column)?.by_inst(Some);

    let (printer, bars) = (&Printer::new(target, function, None), vec![None; columns.len()]);
    let headings = columns.iter().map(|&place| printer.place(place, None).to_string());
    let headings = headings.chain((places.len() > columns.len()).then(|| "others".into()));
    let sheet = Sheet::new(headings.collect());
    let mut canvas =
        Canvas { target, function, allocation, printer, columns, registers, bars, block_row: 0, sheet };
    blocks(function).for_each(|block| canvas.block(block, &held));
    Ok(canvas.sheet.finish())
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
    block_row: usize,
    sheet: Sheet,
}

#[derive(Clone, Copy)]
struct Bar {
    value: Option<Value>,
    first: usize,
    last: usize,
}

impl<const W: usize, F: Function> Canvas<'_, W, F> {
    fn block(&mut self, block: Block, held: &[Vec<(Value, Place)>]) {
        let (function, allocation) = (self.function, self.allocation);
        self.sheet.label(&self.printer.label(block).to_string());
        self.block_row = self.sheet.row;
        for inst in function.insts(block) {
            let (before, held) = (allocation.before(inst), &held[inst.0 as usize]);
            let last_writes = BTreeMap::from_iter(before.iter().map(|edit| edit.ends().2).zip(0..));
            for (at, &edit) in before.iter().enumerate() {
                let to = edit.ends().2;
                let stays = last_writes[&to] == at;
                self.edit(edit, held.iter().find(|held| stays && held.1 == to).map(|held| held.0), None);
            }
            self.inst(inst, function.is_terminator(inst).then_some(block), held);
            self.stack_map(inst);
            allocation.after(inst).iter().for_each(|&edit| self.edit(edit, None, None));
        }
        for (edge, successor) in function.successors(block).enumerate() {
            allocation.on_edge(block, edge).iter().for_each(|&edit| self.edit(edit, None, Some(successor)));
        }
        (0..self.bars.len()).for_each(|column| self.end_bar(column));
    }

    fn inst(&mut self, inst: Inst, ends: Option<Block>, held: &[(Value, Place)]) {
        let class = if self.allocation.is_deleted(inst) { "gone" } else { "" };
        self.sheet.line(class, &format!("  {}", self.printer.inst(inst, ends)));
        held.iter().for_each(|&(value, place)| _ = self.extend_bars(place, value.ty, Some(value)));
        let bars = self.bars[..self.registers].iter().flatten();
        self.sheet.pressure(bars.filter(|bar| bar.last == self.sheet.row).count(), self.registers);

        // Writes come last, so that their marks lie on top.
        for writes in [false, true] {
            let operands = self.function.operands(inst).zip(self.allocation.places(inst));
            for (operand, &place) in operands.filter(|(operand, _)| operand.writes() == writes) {
                let ty = operand.value.filter(|_| operand.part.is_none()).map(|value| value.ty);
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
        self.sheet.line("", &format!("    roots {}", listed.join(", ")));
        for root in roots {
            self.columns_of(root.place, Some(root.value.ty)).for_each(|column| self.sheet.dot("", column));
        }
    }

    /// An edit on the way to a successor leaves the bars alone, since the other edges do not run it.
    fn edit(&mut self, edit: Edit, value: Option<Value>, to_block: Option<Block>) {
        let (ty, from, to) = edit.ends();
        let class = if matches!(edit, Edit::Load { .. } | Edit::Store { .. }) { "spill" } else { "move" };
        let edge = to_block.map_or(String::new(), |block| format!("to {block}: "));
        self.sheet.line(class, &format!("    {edge}{}", self.printer.edit(edit)));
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
            (bar.value, bar.last) = (value, self.sheet.row);
        }
        value
    }

    fn start_bar(&mut self, column: usize, value: Option<Value>) {
        self.end_bar(column);
        self.bars[column] = Some(Bar { value, first: self.sheet.row, last: self.sheet.row });
    }

    fn end_bar(&mut self, column: usize) {
        let Some(Bar { value, first, last }) = self.bars[column].take() else { return };
        self.sheet.bar(column, first..last, value.map(|it| (it.index, self.printer.value(it).to_string())));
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
