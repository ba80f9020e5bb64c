//! Reads one value whose meaning depends on nothing else in the description.

use std::ops::RangeInclusive;

use crate::diagnostics::Mistakes;
use crate::limits;
use crate::model::Label;
use crate::schema::{Field, Text};

/// Takes an `i64`, or a `NumberOrFalse` that is not `false`.
pub fn number<N: Copy + Into<Option<i64>>, T: TryFrom<i64>>(
    field: &Field<N>,
    range: RangeInclusive<i64>,
    mistakes: &Mistakes,
) -> Option<T> {
    let number = field.value?.into()?;
    if !range.contains(&number) {
        let help = format!("write a number from {} to {}", range.start(), range.end());
        return mistakes.report(field.span, format!("`{}` is out of range", field.key), help);
    }
    number.try_into().ok()
}

/// A size, an offset or a cost, which may be 0.
pub fn amount<N: Copy + Into<Option<i64>>, T: TryFrom<i64>>(
    field: &Field<N>,
    mistakes: &Mistakes,
) -> Option<T> {
    number(field, 0..=limits::NUMBER, mistakes)
}

/// So many bits of a register.
pub fn width(field: &Field<i64>, mistakes: &Mistakes) -> Option<u16> {
    number(field, 1..=limits::NUMBER, mistakes)
}

/// A number of bytes that is a power of two.
pub fn alignment(field: &Field<i64>, mistakes: &Mistakes) -> Option<u32> {
    let bytes: u32 = number(field, 1..=1 << 16, mistakes)?;
    if !bytes.is_power_of_two() {
        let help = format!("write a number of bytes such as {}", bytes.next_power_of_two());
        return mistakes.report(field.span, format!("`{}` is not a power of two", field.key), help);
    }
    Some(bytes)
}

/// The position of `name` among `known`.
pub fn find<'l>(
    name: Text<'_>,
    what: &str,
    known: impl Iterator<Item = &'l Label> + Clone,
    mistakes: &Mistakes,
) -> Option<usize> {
    let found = known.clone().position(|label| label.name == name.text);
    if found.is_none() {
        mistakes.unknown(name.span, what, name.text, known.map(|label| &*label.name));
    }
    found
}

/// `Some(None)` for a key that is not written, and `None` for one with a mistake.
pub fn given<T, U>(field: &Field<T>, read: impl FnOnce(&Field<T>) -> Option<U>) -> Option<Option<U>> {
    if field.given { read(field).map(Some) } else { Some(None) }
}

/// Reads on past a failure, where `collect` would stop, so that each mistake in a list is reported.
pub fn all<T>(readings: impl Iterator<Item = Option<T>>) -> Option<Vec<T>> {
    Vec::from_iter(readings).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(value: i64) -> Field<i64> {
        Field { given: true, value: Some(value), ..Field::default() }
    }

    #[test]
    fn a_number_is_refused_just_past_its_range() {
        for (value, is_width) in [(0, false), (1, true), (limits::NUMBER, true), (limits::NUMBER + 1, false)]
        {
            let mistakes = Mistakes::default();
            assert_eq!(width(&field(value), &mistakes), is_width.then_some(value as u16));
            assert_eq!(mistakes.is_empty(), is_width);
        }
    }

    #[test]
    fn a_key_that_is_not_written_is_no_mistake() {
        let mistakes = Mistakes::default();
        let read = |field: &Field<i64>| given(field, |bytes| alignment(bytes, &mistakes));
        assert_eq!((read(&Field::default()), read(&field(8))), (Some(None), Some(Some(8))));
        assert!(mistakes.is_empty());
        assert_eq!(read(&field(12)), None);
        assert!(!mistakes.is_empty());
    }

    #[test]
    fn all_of_a_list_is_read_after_a_failure() {
        let mut read = 0;
        assert_eq!(all([Some(1), None, Some(3)].into_iter().inspect(|_| read += 1)), None);
        assert_eq!(read, 3);
    }
}
