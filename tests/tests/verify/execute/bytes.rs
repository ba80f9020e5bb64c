//! Bytes that tell where they came from, so that two are never equal by chance.

/// Its low bits are its position in its value, and the rest say which value that is.
pub type Byte = u64;
/// The bytes of a value or a register, lowest first.
pub type Bytes = Vec<Byte>;

/// A byte that is undefined, or has been destroyed.
pub const UNKNOWN: Byte = 0;

const POSITION_BITS: u32 = 12;
const ADDRESS: u64 = 1 << 36;
const CONSTANT: u64 = 2 << 36;
const LITERAL: u64 = 3 << 36;
/// What each collection adds to the bytes of a reference.
const RELOCATION: Byte = 1 << 52;

/// `identity` is not 0, and below 2^32.
pub fn of(identity: u64, len: usize) -> Bytes {
    let first = identity << POSITION_BITS;
    (first..first + len as u64).collect()
}

pub fn of_constant(value: u32, len: usize) -> Bytes {
    of(CONSTANT | u64::from(value), len)
}

/// Constants with the same bits are the same.
pub fn of_literal(bits: i64, len: usize) -> Bytes {
    of(LITERAL | u64::from(bits as u32), len)
}

pub fn of_address(address: i64, len: usize) -> Bytes {
    of(ADDRESS | u64::from(address as u32), len)
}

/// The address whose first byte this is.
pub fn address(byte: Byte) -> Option<i64> {
    let address = i64::from((byte >> POSITION_BITS) as u32 as i32);
    (byte == (ADDRESS | u64::from(address as u32)) << POSITION_BITS).then_some(address)
}

/// Moves the object that a reference points to.
pub fn relocate(bytes: &mut [Byte]) {
    bytes.iter_mut().filter(|byte| **byte != UNKNOWN).for_each(|byte| *byte = byte.wrapping_add(RELOCATION));
}

/// Whether each byte that is defined has been found.
pub fn agree(wanted: &[Byte], found: &[Byte]) -> bool {
    wanted == found || wanted.iter().zip(found).all(|(wanted, found)| *wanted == UNKNOWN || wanted == found)
}
