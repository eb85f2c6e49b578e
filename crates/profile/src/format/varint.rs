//! LEB128 numbers.

/// Appends `value` to `out`.
#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends `value` as a signed step from `previous`, which then becomes `value`.
#[inline]
pub fn put_step(out: &mut Vec<u8>, previous: &mut u64, value: u64) {
    let step = value.wrapping_sub(*previous) as i64;
    put(out, ((step << 1) ^ (step >> 63)) as u64);
    *previous = value;
}

/// Appends `bytes` after their length.
pub fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Reads what the functions above wrote. `None` means that the bytes ran out or are malformed.
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.split_off_first()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
        }
        None
    }

    #[inline]
    pub fn small<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.number()?.try_into().ok()
    }

    #[inline]
    pub fn step(&mut self, previous: &mut u64) -> Option<u64> {
        let coded = self.number()?;
        *previous = previous.wrapping_add((coded >> 1) ^ (coded & 1).wrapping_neg());
        Some(*previous)
    }

    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let len: usize = self.small()?;
        self.0.split_off(..len)
    }
}
