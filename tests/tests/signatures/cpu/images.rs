//! How a value lies in the image of its register.

/// Given a register's name, its width in bytes and a value's bytes in memory: an offset in the image, and the bytes there.
pub type Image = fn(&str, usize, &[u8]) -> (usize, Vec<u8>);

pub fn little_endian(_: &str, width: usize, bytes: &[u8]) -> (usize, Vec<u8>) {
    let double = match (width, bytes.len()) {
        (10, 4) => f64::from(f32::from_le_bytes(bytes.try_into().unwrap())),
        (10, 8) => f64::from_le_bytes(bytes.try_into().unwrap()),
        _ => return (0, bytes.into()),
    };
    let (significand, exponent) = extended(double);
    (0, [&significand.to_le_bytes()[..], &exponent.to_le_bytes()].concat())
}

pub fn powerpc(name: &str, _: usize, bytes: &[u8]) -> (usize, Vec<u8>) {
    match bytes.try_into() {
        Ok(single) if name.starts_with('f') => {
            (0, f64::from(f32::from_le_bytes(single)).to_le_bytes().into())
        }
        _ => (0, bytes.into()),
    }
}

pub fn s390x(name: &str, width: usize, bytes: &[u8]) -> (usize, Vec<u8>) {
    (if name.starts_with('r') { width - bytes.len() } else { 0 }, bytes.into())
}

pub fn m68k(_: &str, width: usize, bytes: &[u8]) -> (usize, Vec<u8>) {
    let double = match (width, bytes.len()) {
        (12, 4) => f64::from(f32::from_be_bytes(bytes.try_into().unwrap())),
        (12, 8) => f64::from_be_bytes(bytes.try_into().unwrap()),
        _ => return (width - bytes.len(), bytes.into()),
    };
    let (significand, exponent) = extended(double);
    (0, [&exponent.to_be_bytes()[..], &[0; 2], &significand.to_be_bytes()].concat())
}

/// The significand and the exponent of a positive, normal number in extended precision.
fn extended(double: f64) -> (u64, u16) {
    let bits = double.to_bits();
    (1 << 63 | bits << 11, (bits >> 52) as u16 + (16383 - 1023))
}
