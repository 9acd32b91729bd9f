//! An input as a list of steps, each a byte of flags and a payload.
//!
//! A mark parts them. With lengths, a mutation that adds a byte would spoil every later step.

const MARK: &[u8] = b"\xf5\x5f";

pub fn steps(input: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut rest = input;
    std::iter::from_fn(move || {
        let flags = *rest.split_off_first()?;
        let end = rest.windows(MARK.len()).position(|bytes| bytes == MARK).unwrap_or(rest.len());
        let payload = rest.split_off(..end)?;
        rest = rest.trim_prefix(MARK);
        Some((flags, payload))
    })
}

pub fn write(steps: impl IntoIterator<Item = (u8, Vec<u8>)>) -> Vec<u8> {
    let steps = steps.into_iter().map(|(flags, payload)| [vec![flags], payload].concat());
    steps.collect::<Vec<_>>().join(MARK)
}
