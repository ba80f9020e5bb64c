//! The part of the generated data that names registers, and the columns that all of it is made of.
//!
//! Long lists of numbers are byte strings, which rustc reads far faster than array expressions.
//! An *item* is a register or a view: registers come first, so a register's item is its index.

/// Stands for "none" in a [`Column`].
const NONE: usize = 0xffff;

/// Little-endian 16-bit numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(pub &'static [u8]);

impl Column {
    #[inline]
    pub(crate) const fn len(self) -> usize {
        self.0.len() / 2
    }

    #[inline]
    pub(crate) const fn at(self, row: usize) -> usize {
        self.0[2 * row] as usize | (self.0[2 * row + 1] as usize) << 8
    }

    #[inline]
    pub(crate) const fn get(self, row: usize) -> Option<u16> {
        match self.at(row) {
            NONE => None,
            number => Some(number as u16),
        }
    }

    #[inline]
    pub(crate) fn iter(self) -> impl Iterator<Item = usize> {
        self.0.chunks_exact(2).map(|bytes| u16::from_le_bytes([bytes[0], bytes[1]]).into())
    }

    #[inline]
    pub(crate) const fn rows(self, start: usize, end: usize) -> Self {
        Self(self.0.split_at(2 * end).0.split_at(2 * start).1)
    }

    /// The first row that holds `number`, given the rows in ascending order of what they hold.
    #[inline]
    pub(crate) const fn find(self, sorted_rows: Column, number: u16) -> Option<usize> {
        let mut low = 0;
        let mut high = sorted_rows.len();
        while low < high {
            let middle = (low + high) / 2;
            if self.at(sorted_rows.at(middle)) < number as usize { low = middle + 1 } else { high = middle }
        }
        if low < sorted_rows.len() && self.at(sorted_rows.at(low)) == number as usize {
            Some(sorted_rows.at(low))
        } else {
            None
        }
    }
}

/// The names of one sort of thing.
pub struct Names {
    /// Each thing's own name in order, then every other spelling.
    pub text: &'static [&'static str],
    /// Per text, the thing that it names, unless it is ambiguous.
    pub owner: Column,
    /// Positions in `text`, in byte order.
    pub sorted: Column,
}

impl Names {
    pub(crate) const fn find(&self, name: &str) -> Option<u16> {
        let name = name.as_bytes();
        let mut low = 0;
        let mut high = self.sorted.len();
        while low < high {
            let middle = (low + high) / 2;
            let other = self.text[self.sorted.at(middle)].as_bytes();
            let mut at = 0;
            while at < name.len() && at < other.len() && name[at] == other[at] {
                at += 1;
            }
            if at == name.len() && at == other.len() {
                return self.owner.get(self.sorted.at(middle));
            }
            if at == other.len() || (at < name.len() && other[at] < name[at]) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        None
    }
}

/// What a typed register knows without a target. Columns have a row per item.
pub struct Catalog {
    /// A hash of the description's names, which tells its handles from another machine's.
    pub fingerprint: u16,
    pub register_count: usize,
    pub names: Names,
    /// A position in `names.text`.
    pub printed: Column,
    pub first: Column,
    pub count: Column,
    pub kind: Column,
    pub scalable: Column,
    /// 1 for a view such as `ah`, which is not where a value in its register lies.
    pub upper: Column,
    /// The next item that starts at the same register.
    pub next: Column,
    /// A position in `Tables::groups`.
    pub group: Column,
    /// The encoding on which all modes agree.
    pub encoding: Column,
    pub kinds: &'static [KindData],
}

pub struct KindData {
    pub name: &'static str,
    /// Per register, the item of this kind that starts there.
    pub starting_at: Column,
    pub by_encoding: Column,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_search_finds_the_first_row_that_holds_a_number() {
        let numbers = Column(&[7, 0, 0, 1, 7, 0, 3, 0]);
        let sorted = Column(&[3, 0, 0, 0, 2, 0, 1, 0]);
        let found = [3, 7, 256, 0, 8, 257].map(|number| numbers.find(sorted, number));
        assert_eq!(found, [Some(3), Some(0), Some(1), None, None, None]);
    }

    #[test]
    fn a_name_is_not_found_by_its_prefix_or_if_it_is_ambiguous() {
        let owner = Column(&[0, 0, 1, 0, 0xff, 0xff]);
        let sorted = Column(&[1, 0, 0, 0, 2, 0]);
        let names = Names { text: &["r10", "r1", "st"], owner, sorted };
        let found = ["r10", "r1", "r", "r100", "st"].map(|name| names.find(name));
        assert_eq!(found, [Some(0), Some(1), None, None, None]);
    }
}
