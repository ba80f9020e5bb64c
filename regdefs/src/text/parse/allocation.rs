//! Reads an allocation's part of a text: places, and the lines that start with `+`.

use alloc::{format, vec::Vec};

use super::{Parser, Result, grown, mistake};
use crate::{Allocation, AllocationParts, Block, Builder, Edit, Function, Machine, Place, Save, Slot};
use crate::{Root, SlotShape, Value};

impl<const W: usize> Parser<'_, W> {
    pub(super) fn allocation_line(&mut self) -> Result<()> {
        self.line.skip();
        let at = self.line.at();
        if self.line.eat("before") {
            let edit = self.edit()?;
            self.before.push(edit);
            self.before_at = at;
        } else if self.line.eat("after") {
            let (edit, Some(inst)) = (self.edit()?, self.last_inst) else {
                return mistake(at, "no instruction of this block comes before this edit");
            };
            grown(&mut self.parts().insts, inst as usize + 1)[inst as usize].after.push(edit);
        } else if self.line.eat("roots") {
            let (roots, Some(inst)) = (self.list(Self::root)?, self.last_inst) else {
                return mistake(at, "no instruction of this block comes before this stack map");
            };
            grown(&mut self.parts().insts, inst as usize + 1)[inst as usize].stack_map.extend(roots);
        } else if self.line.eat("edge") {
            let edge: usize = self.line.number("a successor's position")?;
            let block = self.block_order.last().map_or(0, |&block| block as usize);
            if edge >= self.function.successor_count(Block(block as u32)) {
                return mistake(at, "no branch above has a successor at this position");
            }
            let edit = self.edit()?;
            grown(&mut grown(&mut self.parts().edges, block + 1)[block], edge + 1)[edge].push(edit);
        } else if let Some(slot) = self.line.numbered("slot")? {
            if slot as usize != self.parts().slots.len() {
                return mistake(at, "slots are declared in order, from `slot0`");
            }
            let bytes = self.line.number("a size in bytes")?;
            self.line.expect("align")?;
            let align = self.line.number("an alignment")?;
            let scalable = self.line.eat("scalable");
            self.parts().slots.push(SlotShape { bytes, align, scalable });
        } else if self.line.eat("saves") {
            let saves = self.list(|this| {
                let reg = this.register()?;
                this.line.expect(":")?;
                Ok(Save { reg, bits: this.line.number("a number of bits")? })
            })?;
            self.parts().saves.extend(saves);
        } else if self.line.eat("prologue") {
            let block = self.block()?;
            if self.parts().save_block.replace(block).is_some() {
                return mistake(at, "`prologue` is given twice");
            }
        } else if self.line.eat("used") {
            let used = if self.line.peek().is_empty() { Vec::new() } else { self.list(Self::registers)? };
            self.parts().used.extend(used.into_iter().flatten());
        } else {
            return self
                .line
                .expected("`before`, `after`, `edge`, `roots`, `slot0`, `saves`, `prologue` or `used`");
        }
        Ok(())
    }

    fn root(&mut self) -> Result<Root> {
        let value = self.value()?;
        self.line.expect("[")?;
        let place = self.place()?;
        self.line.expect("]").map(|()| Root { value, place })
    }

    fn edit(&mut self) -> Result<Edit> {
        let word = self.line.peek();
        let at = self.line.at();
        if !["move", "load", "store", "remat"].iter().any(|word| self.line.eat(word)) {
            return self.line.expected("`move`, `load`, `store` or `remat`");
        }
        let ty = if word == "remat" { None } else { Some(self.named("type", Machine::value_type)?) };
        let to = self.place()?;
        self.line.expect("<-")?;
        Ok(match (word, ty.map(|ty| self.place().map(|from| (ty, from))).transpose()?, to) {
            ("move", Some((ty, Place::Reg(from))), Place::Reg(to)) => Edit::Move { ty, from, to },
            ("load", Some((ty, Place::Slot(from))), Place::Reg(to)) => Edit::Load { ty, from, to },
            ("store", Some((ty, Place::Reg(from))), Place::Slot(to)) => Edit::Store { ty, from, to },
            (_, None, Place::Reg(to)) => Edit::Remat { value: self.value()?, to },
            _ => return mistake(at, format!("a `{word}` cannot go between these places")),
        })
    }

    pub(super) fn place(&mut self) -> Result<Place> {
        Ok(if let Some(slot) = self.line.numbered("slot")? {
            Place::Slot(Slot::Spill(slot))
        } else if let Some(slot) = self.line.numbered("client")? {
            Place::Slot(Slot::Client(slot))
        } else if self.line.eat("const") {
            Place::Constant(self.value()?.index)
        } else if self.line.eat("none") {
            Place::Nowhere
        } else {
            Place::Reg(self.register()?)
        })
    }

    pub(super) fn parts(&mut self) -> &mut AllocationParts {
        self.parts.get_or_insert_default()
    }

    pub(super) fn no_waiting_edits(&self) -> Result<()> {
        let message = "no instruction of this block follows this edit";
        if self.before.is_empty() { Ok(()) } else { mistake(self.before_at, message) }
    }
}

/// Gives provisional values and blocks their final numbers, and each instruction and edge an entry.
pub fn renumbered(
    mut parts: AllocationParts,
    function: &Builder,
    values: &[Value],
    blocks: &[u32],
) -> Allocation {
    grown(&mut parts.insts, function.inst_count());
    grown(&mut parts.edges, blocks.len());
    let mut edges = alloc::vec![Vec::new(); blocks.len()];
    for (mut lists, &block) in parts.edges.drain(..).zip(blocks) {
        grown(&mut lists, function.successor_count(Block(block)));
        edges[block as usize] = lists;
    }
    let save_block = parts.save_block.map(|block| Block(blocks[block.0 as usize]));
    let mut allocation = Allocation::from(AllocationParts { edges, save_block, ..parts });
    allocation.entry = function.entry().0;
    for edit in &mut allocation.edits {
        if let Edit::Remat { value, .. } = edit {
            *value = values[value.index as usize];
        }
    }
    allocation.roots.iter_mut().for_each(|root| root.value = values[root.value.index as usize]);
    for place in allocation.places.iter_mut().chain(allocation.roots.iter_mut().map(|root| &mut root.place)) {
        if let Place::Constant(index) = place {
            *index = values[*index as usize].index;
        }
    }
    allocation
}
