//! Cuts one direction of a connection into tokens, wherever its segments end.

use crate::word::{self, Words};
use bytemuck::Zeroable;
use core::hint::black_box;
use trimtab_abi::Rules;

/// The payload is copied this much at a time.
pub const WINDOW_BYTES: usize = 256;
/// The most that one step reads, and how much of a token's start is kept.
const STEP_BYTES: usize = 32;

/// A copy of part of a segment, with room to take a whole step at its last byte.
#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Window {
    /// The sequence number of the first byte, and how many there are.
    pub start: u32,
    pub len: u32,
    pub bytes: [u8; WINDOW_BYTES + STEP_BYTES],
}

/// What a grammar found. It takes effect once the bytes that the grammar skipped have passed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Event {
    None = 0,
    /// A whole request, of the reader's `class`; or a whole reply.
    Message,
    /// A whole reply that reports a failure.
    Failure,
    /// Some of a message whose end is not known yet, in a small piece or a large one.
    Trickle,
    Bulk,
    /// The client waits for leave to send its body; or the server gives it.
    Interim,
    /// This exchange is a stream, and the connection goes on after it.
    Stream,
    /// The rest of the connection is a stream.
    Upgrade,
    /// The rest of the connection is in another protocol.
    Switch,
    /// HTTP/2: a stream's headers, its last data, and its cancellation.
    Headers,
    End,
    Reset,
    /// TLS: a handshake starts.
    Hello,
    /// The bytes do not fit the protocol.
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Zeroable)]
#[repr(u8)]
pub enum Class {
    Timed = 0,
    HealthCheck,
    Excluded,
}

/// What a grammar may know beyond its own bytes.
pub struct Context<'a> {
    pub rules: &'a Rules,
    /// The request being answered was a `HEAD`.
    pub bodiless: bool,
}

pub trait Grammar {
    /// How many steps to take in one call. The verifier walks each.
    const STEPS: u32;
    /// How many words a step looks at: up to four, for a protocol of long lines.
    const WORDS: usize = 1;
    /// Asks for the first token of a message.
    fn begin(reader: &mut Reader);
    /// Takes the token in `reader.head`, and asks for the next.
    fn token(reader: &mut Reader, context: &Context) -> Event;
}

#[derive(Clone, Copy, Zeroable)]
#[repr(C)]
pub struct Reader {
    /// Bytes to pass over before the next token.
    pub skip: u64,
    /// The grammar's own: a size, a count, its phase and its flags.
    pub size: u64,
    pub count: u32,
    pub phase: u8,
    pub flags: u8,
    pub class: Class,
    deferred: Event,
    /// The TCP sequence number of the next byte to read.
    pub next: u32,
    /// The token's length so far, with its delimiter.
    pub len: u32,
    /// A token is this long; or, if zero, it ends at a newline or at `delimiter`.
    fixed: u8,
    delimiter: u8,
    /// The delimiter that ended the token.
    pub last: u8,
    /// False until a first segment has set `next`, and until the grammar has begun.
    pub synced: bool,
    pub begun: bool,
    pub head: [u8; 2 * STEP_BYTES],
}

impl Reader {
    #[inline(always)]
    pub fn line(&mut self, phase: u8) {
        (self.phase, self.fixed, self.delimiter) = (phase, 0, b'\n');
    }

    /// Asks for the bytes up to a space or the end of the line.
    #[inline(always)]
    pub fn field(&mut self, phase: u8) {
        (self.phase, self.fixed, self.delimiter) = (phase, 0, b' ');
    }

    #[inline(always)]
    pub fn bytes(&mut self, count: u8, phase: u8) {
        (self.phase, self.fixed) = (phase, count);
    }

    #[inline(always)]
    pub fn has(&self, flag: u8) -> bool {
        self.flags & flag != 0
    }

    /// Ends a message, `skip` bytes from here.
    #[inline(always)]
    pub fn finish<G: Grammar>(&mut self, skip: u64, event: Event) -> Event {
        self.skip = skip;
        G::begin(self);
        event
    }

    /// Forgets the message in hand. The next read starts at a message's first byte.
    #[inline(always)]
    pub fn restart(&mut self) {
        (self.skip, self.size, self.count, self.flags, self.len) = (0, 0, 0, 0, 0);
        (self.class, self.deferred, self.begun) = (Class::Timed, Event::None, false);
    }

    /// Passes over what the grammar asked to skip, as far as sequence number `end`.
    #[inline(always)]
    pub fn pass(&mut self, end: u32) -> Event {
        let passed = self.skip.min(end.wrapping_sub(self.next).into());
        self.next = self.next.wrapping_add(passed as u32);
        self.skip -= passed;
        if self.skip > 0 {
            Event::None
        } else {
            core::mem::replace(&mut self.deferred, Event::None)
        }
    }

    /// Reads to the first event. `window` holds `self.next`, and the segment stops at `end`.
    #[inline(always)]
    pub fn read<G: Grammar>(&mut self, window: &Window, end: u32, context: &Context) -> Event {
        if !self.begun {
            self.begun = true;
            G::begin(self);
        }
        let (start, loaded) = (window.start, u64::from(window.len));
        for _ in 0..G::STEPS {
            // Keeps the state in memory, where the verifier does not follow it from step to step.
            black_box(&mut *self);
            let at = u64::from(self.next.wrapping_sub(start));
            if at >= loaded {
                break;
            }
            if self.take::<G>(window, at as usize % WINDOW_BYTES, loaded - at) {
                black_box(&mut *self);
                self.deferred = G::token(self, context);
                black_box(&mut *self);
                self.len = 0;
                let event = self.pass(end);
                if event != Event::None {
                    return event;
                }
            }
        }
        Event::None
    }

    /// Adds up to `available` bytes to the token, and says whether that completes it.
    #[inline(always)]
    fn take<G: Grammar>(&mut self, window: &Window, at: usize, available: u64) -> bool {
        let len = u64::from(self.len);
        let place = len.min(STEP_BYTES as u64) as usize;
        let (mut wanted, fixed) = (u64::from(self.fixed).wrapping_sub(len), self.fixed != 0);
        for offset in (0..G::WORDS).map(|index| 8 * index) {
            let word = window.bytes.word(at + offset);
            self.head[place + offset..][..8].copy_from_slice(&word.to_le_bytes());
            let marks = word::find(word, b'\n') | word::find(word, self.delimiter);
            if !fixed && (marks != 0 || offset == 8 * (G::WORDS - 1)) {
                let before = word::before(marks);
                (wanted, self.last) =
                    (offset as u64 + before + 1, word.wrapping_shr(8 * before as u32) as u8);
                break;
            }
        }
        let taken = wanted.min(available).min(8 * G::WORDS as u64);
        self.len = (len + taken) as u32;
        self.next = self.next.wrapping_add(taken as u32);
        taken == wanted
    }
}

/// Streams send small pieces now and then. A large reply fills the pieces that it is cut into.
#[inline(always)]
pub fn piece(bytes: u64) -> Event {
    if bytes < 1024 { Event::Trickle } else { Event::Bulk }
}
