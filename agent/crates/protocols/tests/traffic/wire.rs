//! Plays the kernel's part: feeds segments to a connection, and keeps its counters.

use bytemuck::Zeroable;
use trimtab_abi::{Count, Counters, Prefixes, Protocol, Rules};
use trimtab_protocols::{Connection, Direction, Host, Segment, Streams, Window};

pub struct Wire {
    connection: Connection,
    pub kernel: Kernel,
    /// Each direction's next sequence number. They start just short of wrapping.
    sequences: [u32; 2],
}

pub struct Kernel {
    payload: Vec<u8>,
    window: Window,
    pub now_us: u32,
    pub rules: Rules,
    pub counters: Counters,
    streams: Streams,
}

impl Wire {
    pub fn new(pinned: Protocol) -> Self {
        let rules = Rules::new(pinned, Prefixes::default(), Prefixes::default());
        let (window, counters) = (Zeroable::zeroed(), Counters::default());
        let kernel = Kernel {
            payload: Vec::new(),
            window,
            now_us: u32::MAX - 5000,
            rules,
            counters,
            streams: Zeroable::zeroed(),
        };
        let mut connection = Connection::zeroed();
        connection.port = 80;
        Self { connection, kernel, sequences: [u32::MAX - 100; 2] }
    }

    pub fn wait(&mut self, us: u32) {
        self.kernel.now_us = self.kernel.now_us.wrapping_add(us);
    }

    pub fn send(&mut self, reply: bool, bytes: &[u8]) {
        self.deliver(reply, bytes, false);
        self.lose(reply, bytes);
    }

    /// These bytes were sent, and not seen.
    pub fn lose(&mut self, reply: bool, bytes: &[u8]) {
        let sequence = &mut self.sequences[usize::from(reply)];
        *sequence = sequence.wrapping_add(bytes.len() as u32);
    }

    /// Delivers a segment and does not move on, so the next one repeats it.
    pub fn deliver(&mut self, reply: bool, bytes: &[u8], fin: bool) {
        let segment = Segment {
            sequence: self.sequences[usize::from(reply)],
            len: bytes.len() as u32,
            fin,
            reset: false,
        };
        (self.kernel.payload, self.kernel.window.len) = (bytes.into(), 0);
        let more = |_| match reply {
            Direction::IN => {
                self.connection.advance::<{ Direction::IN }>(&segment, &mut self.kernel)
            }
            Direction::OUT => {
                self.connection.advance::<{ Direction::OUT }>(&segment, &mut self.kernel)
            }
        };
        assert!(!(0..2 * bytes.len() + 4).all(more), "a segment must come to an end");
    }

    pub fn count(&self, count: Count) -> u64 {
        self.kernel.counters.counts[count]
    }

    pub fn samples(&self) -> u64 {
        self.kernel.counters.latency.iter().copied().fold(0, u32::wrapping_add).into()
    }
}

impl Host for Kernel {
    fn load(&mut self, offset: u32, len: u32) -> bool {
        self.window.bytes[..len as usize]
            .copy_from_slice(&self.payload[offset as usize..][..len as usize]);
        true
    }

    fn window(&self) -> &Window {
        &self.window
    }

    fn window_mut(&mut self) -> &mut Window {
        &mut self.window
    }

    fn now_us(&mut self) -> u32 {
        self.now_us
    }

    fn rules(&self) -> &Rules {
        &self.rules
    }

    fn rules_mut(&mut self) -> &mut Rules {
        &mut self.rules
    }

    fn counters(&mut self) -> &mut Counters {
        &mut self.counters
    }

    fn streams(&mut self) -> Option<&mut Streams> {
        Some(&mut self.streams)
    }

    fn arrived(&mut self) {}
}
