//! Text handled eight bytes at a time, in little-endian words, without loops.

const ONES: u64 = 0x0101_0101_0101_0101;
const HIGH: u64 = 0x80 * ONES;
/// Or-ed into a word, this lowers its letters and leaves digits, `-`, `/`, `:` and spaces alone.
pub const LOWER: u64 = 0x20 * ONES;

/// Marks the first byte equal to `byte`. Marks above that one mean nothing.
#[inline(always)]
pub fn find(word: u64, byte: u8) -> u64 {
    let difference = word ^ (u64::from(byte) * ONES);
    difference.wrapping_sub(ONES) & !difference & HIGH
}

/// How many bytes come before the first mark: 8 if there is none.
#[inline(always)]
pub fn before(marks: u64) -> u64 {
    let below = marks.wrapping_sub(1) & !marks;
    ((below >> 7) & ONES).wrapping_mul(ONES) >> 56
}

/// Moves the first `count` bytes to the end of the word, and drops the rest.
#[inline(always)]
fn right_align(word: u64, count: u64) -> u64 {
    let half = (32 - 4 * count) as u32;
    word.wrapping_shl(half).wrapping_shl(half)
}

/// The value of digits, one to a byte with the most significant first.
#[inline(always)]
fn join(digits: u64, base: u64) -> u64 {
    let pairs = (digits.wrapping_mul(base << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(base.pow(2) << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    fours.wrapping_mul(base.pow(4) << 32 | 1) >> 32
}

/// The leading decimal digits: their value, and how many there are.
#[inline(always)]
pub fn decimal(word: u64) -> (u64, u64) {
    let digits = word ^ (u64::from(b'0') * ONES);
    let count = before((digits.wrapping_add(0x76 * ONES) | digits) & HIGH);
    (join(right_align(digits, count), 10), count)
}

/// The size at the start of an HTTP chunk's first line, and how many digits it has.
#[inline(always)]
pub fn chunk_size(word: u64) -> (u64, u64) {
    let count = before(find(word, b'\r') | find(word, b'\n') | find(word, b';') | find(word, b' '));
    let digits = ((word & (0x0f * ONES)) + 9 * ((word >> 6) & ONES)) & (0x0f * ONES);
    (join(right_align(digits, count), 16), count)
}

/// Whether `word` begins with the up to eight bytes of `text` that start at `from`.
#[inline(always)]
pub fn agrees<const N: usize>(word: u64, text: &[u8; N], from: usize) -> bool {
    let (mut expected, mut mask) = (0, 0);
    for (place, byte) in text.iter().skip(from).take(8).enumerate() {
        expected |= u64::from(*byte) << (8 * place);
        mask |= 0xff << (8 * place);
    }
    word & mask == expected
}

/// Bytes that can be read as words. Past the end of a token they hold leftovers, so a pattern
/// must not reach across a delimiter.
pub trait Words {
    fn word(&self, at: usize) -> u64;

    /// The big-endian number in `bytes` bytes.
    #[inline(always)]
    fn big_endian(&self, at: usize, bytes: u32) -> u32 {
        (self.word(at) as u32).swap_bytes() >> (32 - 8 * bytes)
    }

    #[inline(always)]
    fn starts<const N: usize>(&self, text: &[u8; N]) -> bool {
        self.starts_with_bits(text, 0)
    }

    /// Like `starts`, in any case. `text` is in lower case.
    #[inline(always)]
    fn names<const N: usize>(&self, text: &[u8; N]) -> bool {
        self.starts_with_bits(text, LOWER)
    }

    #[inline(always)]
    fn starts_with_bits<const N: usize>(&self, text: &[u8; N], bits: u64) -> bool {
        let part = |at| N <= at || agrees(self.word(at) | bits, text, at);
        part(0) && part(8) && part(16) && part(24)
    }

    /// The decimal number at `at`, of up to 15 digits, and whether there is one. It is no `Option`,
    /// since kernel 5.10's verifier refuses a copy of the unset value in a `None`.
    #[inline(always)]
    fn number(&self, at: usize) -> (u64, bool) {
        let (mut value, digits) = decimal(self.word(at));
        if digits == 8 {
            let (rest, more) = decimal(self.word(at + 8));
            // A lone 1 in the place before `more` digits is the power of ten to shift by.
            value = value * join(right_align(1, (more & 7) + 1), 10) + rest;
        }
        (value, digits > 0)
    }
}

impl<const N: usize> Words for [u8; N] {
    #[inline(always)]
    fn word(&self, at: usize) -> u64 {
        let bytes = self.get(at..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}
