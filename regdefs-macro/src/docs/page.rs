//! The generated items that have a page.

use crate::model::{Aliased, Label, Model};

/// A generated item. A number is a position in the model's list of that name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Page {
    Overview,
    /// The type alias, such as `Gpr`.
    Kind(usize),
    /// A register or a view.
    Item(usize),
    Alias(usize),
    Class(usize),
    Type(usize),
    Convention(usize),
    Mode(usize),
    Feature(usize),
}

impl Page {
    /// The folder of its page, and its label. The overview has neither.
    pub fn locate(self, model: &Model) -> Option<(&'static str, &Label)> {
        Some(match self {
            Page::Overview => return None,
            Page::Kind(at) => ("", &model.kinds[at]),
            Page::Item(at) => ("registers", &model.items[at].label),
            Page::Alias(at) => (Page::from(model.aliases[at].of).locate(model)?.0, &model.aliases[at].label),
            Page::Class(at) => ("classes", &model.classes[at].label),
            Page::Type(at) => ("types", &model.types[at].label),
            Page::Convention(at) => ("conventions", &model.conventions[at].label),
            Page::Mode(at) => ("modes", &model.modes[at]),
            Page::Feature(at) => ("features", &model.features[at].label),
        })
    }
}

impl From<Aliased> for Page {
    fn from(of: Aliased) -> Self {
        match of {
            Aliased::Item(item) => Page::Item(item),
            Aliased::Class(class) => Page::Class(class),
        }
    }
}
