//! The registers and views, and their banks and kinds.
//!
//! An item is first declared, with little but a name, and is *broken* until it is defined without a mistake.

use std::ops::{Deref, Range};

use crate::model::{Item, Label, PerMode, Placement, Requires};
use crate::set::Set;

/// Reads as a slice: the registers, then the views.
#[derive(Default)]
pub struct Items {
    list: Vec<Item>,
    is_broken: Vec<bool>,
    register_count: usize,
    /// Banks, then kinds of view.
    kinds: Vec<Label>,
}

/// What all the registers of one `[[registers]]` table have alike.
pub struct RegisterShape {
    pub requires: Requires,
    pub bits: PerMode<u16>,
    pub scalable: bool,
    pub is_sound: bool,
}

/// Where one view lies.
pub struct ViewShape {
    pub registers: Range<usize>,
    pub requires: Requires,
    /// `None` after a mistake.
    pub extent: Option<Extent>,
    pub is_sound: bool,
}

/// The bits of its registers that a view covers.
pub struct Extent {
    pub bits: PerMode<u16>,
    pub offset: PerMode<u16>,
    pub scalable: bool,
}

/// Which of an item's two numbers.
#[derive(Clone, Copy, PartialEq)]
pub enum Numbering {
    Encoding,
    Dwarf,
}

impl Deref for Items {
    type Target = [Item];

    fn deref(&self) -> &[Item] {
        &self.list
    }
}

impl Items {
    pub fn register_count(&self) -> usize {
        self.register_count
    }

    pub fn registers(&self) -> &[Item] {
        &self.list[..self.register_count]
    }

    pub fn all_registers(&self) -> Set {
        (0..self.register_count).collect()
    }

    pub fn kinds(&self) -> &[Label] {
        &self.kinds
    }

    pub fn name(&self, item: usize) -> &str {
        &self.list[item].label.name
    }

    pub fn exists_in(&self, item: usize, mode: usize) -> bool {
        self.list[item].requires.has_mode(mode)
    }

    /// Whether a mistake leaves something about it unknown.
    pub fn is_broken(&self, item: usize) -> bool {
        self.is_broken[item]
    }

    /// The features that a value needs to lie at this start: the placement's own, and its registers'.
    pub fn features_at(&self, placement: &Placement, start: usize) -> u64 {
        let run = &self.list[start..start + placement.span];
        run.iter().fold(placement.features, |all, reg| all | reg.requires.features)
    }

    pub fn declare_kind(&mut self, label: Label) -> usize {
        self.kinds.push(label);
        self.kinds.len() - 1
    }

    /// Needs: no view is declared yet.
    pub fn declare_register(&mut self, register: Item) {
        self.declare_view(register);
        self.register_count += 1;
    }

    pub fn declare_view(&mut self, view: Item) {
        self.list.push(view);
        self.is_broken.push(true);
    }

    pub fn set_printed(&mut self, item: usize, printed: String) {
        self.list[item].printed = printed;
    }

    /// Its encoding is its position in its bank, until it is given another.
    pub fn define_register(&mut self, register: usize, shape: &RegisterShape, position_in_bank: usize) {
        let item = &mut self.list[register];
        (item.first, item.requires, item.scalable) = (register, shape.requires, shape.scalable);
        item.bits.clone_from(&shape.bits);
        item.encoding.fill(Some(position_in_bank as u16));
        self.is_broken[register] = !shape.is_sound;
    }

    /// A view of one register has that register's numbers, until it is given others.
    pub fn define_view(&mut self, view: usize, shape: ViewShape) {
        let ViewShape { registers, requires, extent, is_sound } = shape;
        let (earlier, later) = self.list.split_at_mut(view);
        let item = &mut later[0];
        (item.first, item.count, item.requires) = (registers.start, registers.len(), requires);
        let Some(Extent { bits, offset, scalable }) = extent else { return };
        (item.bits, item.offset, item.scalable) = (bits, offset, scalable);
        if let [register] = &earlier[registers] {
            item.encoding.clone_from(&register.encoding);
            item.dwarf.clone_from(&register.dwarf);
        }
        self.is_broken[view] = !is_sound;
    }

    pub fn number_mut(&mut self, item: usize, numbering: Numbering, mode: usize) -> &mut Option<u16> {
        match numbering {
            Numbering::Encoding => &mut self.list[item].encoding[mode],
            Numbering::Dwarf => &mut self.list[item].dwarf[mode],
        }
    }

    pub fn mark_upper(&mut self, view: usize) {
        self.list[view].upper = true;
    }

    pub(super) fn item_label_mut(&mut self, item: usize) -> &mut Label {
        &mut self.list[item].label
    }

    pub(super) fn kind_label_mut(&mut self, kind: usize) -> &mut Label {
        &mut self.kinds[kind]
    }

    /// The kinds, and the items.
    pub(super) fn finish(self) -> (Vec<Label>, Vec<Item>) {
        (self.kinds, self.list)
    }
}
