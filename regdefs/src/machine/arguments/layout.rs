//! Lays values out as the members of a C struct.

use crate::SlotShape;

/// Puts a member at the end of a struct, and returns its offset.
#[inline]
pub(super) fn append(end: &mut u32, member: SlotShape) -> u32 {
    let offset = round_up(*end, member.align);
    *end = offset.saturating_add(member.bytes);
    offset
}

/// The room for a struct with these members, with the padding at its end. `None` if there are none.
pub(super) fn struct_of(members: impl Iterator<Item = SlotShape>) -> Option<SlotShape> {
    let unpadded = members.reduce(|mut shape, member| {
        append(&mut shape.bytes, member);
        SlotShape {
            align: shape.align.max(member.align),
            scalable: shape.scalable || member.scalable,
            ..shape
        }
    })?;
    Some(SlotShape { bytes: round_up(unpadded.bytes, unpadded.align), ..unpadded })
}

/// Needs: `align` is a power of two.
#[inline]
pub(super) fn round_up(bytes: u32, align: u32) -> u32 {
    bytes.checked_add(align - 1).map_or(u32::MAX, |sum| sum & !(align - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_lie_as_in_a_c_struct_and_offsets_stop_at_the_greatest() {
        let shape = |bytes| SlotShape { bytes, align: bytes, scalable: false };
        let mut end = 0;
        assert_eq!([1, 4, 2, 8].map(|bytes| append(&mut end, shape(bytes))), [0, 4, 8, 16]);
        assert_eq!(struct_of([4, 1].map(shape).into_iter()), Some(SlotShape { bytes: 8, ..shape(4) }));
        assert_eq!(append(&mut (u32::MAX - 2), shape(8)), u32::MAX);
    }
}
