//! HTB's messages, laid out as in `linux/pkt_sched.h`.

use bytemuck::{Pod, Zeroable, bytes_of};
use nix::libc::TCA_OPTIONS;
use rtnetlink::packet_core::{DefaultNla, Nla, NlasIterator};
use rtnetlink::packet_route::tc::{TcAttribute, TcHandle, TcMessage, TcOption, TcStats2};
use trimtab_abi::QDISC;
use trimtab_control::BitRate;

const TCA_HTB_PARMS: u16 = 1;
const TCA_HTB_INIT: u16 = 2;
const TCA_HTB_RATE64: u16 = 6;
const TCA_HTB_CEIL64: u16 = 7;
/// With a link layer named, the kernel needs no rate table.
const ETHERNET: u8 = 1;
const TICKS_PER_SECOND: f64 = 1e9 / 64.0;
/// The bytes that a class borrows in its turn. The odd number marks the class as ours, since an
/// operator's `tc class change` resets it.
const QUANTUM: u32 = 29_810;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct RateSpec {
    cell_log: u8,
    link_layer: u8,
    unused: [u16; 3],
    bytes_per_second: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Parameters {
    rates: [RateSpec; 2],
    buffers: [u32; 2],
    quantum: u32,
    level: u32,
    priority: u32,
}

pub const fn handle(minor: u16) -> TcHandle {
    TcHandle::new(QDISC, minor)
}

pub fn message(interface: u32, handle: TcHandle, parent: TcHandle) -> TcMessage {
    let mut message = TcMessage::with_index(interface.cast_signed());
    (message.header.handle, message.header.parent) = (handle, parent);
    message
}

fn option(kind: u16, bytes: &[u8]) -> TcOption {
    TcOption::Other(DefaultNla::new(kind, bytes.into()))
}

/// With a `default` of zero, what is in no class is not shaped.
pub fn qdisc(default: u16) -> Vec<TcAttribute> {
    let (version, rate_to_quantum) = (3, 10);
    let init: [u32; 5] = [version, rate_to_quantum, default.into(), 0, 0];
    vec![
        TcAttribute::Kind("htb".into()),
        TcAttribute::Options(vec![option(TCA_HTB_INIT, bytes_of(&init))]),
    ]
}

#[derive(Clone, Copy)]
pub struct Class {
    /// What it may always send, and the most that it may borrow up to.
    pub rate: BitRate,
    pub ceiling: BitRate,
    /// The seconds of each that may go at once.
    pub burst: f64,
    /// The lower borrows first.
    pub priority: u32,
}

impl Class {
    pub fn attributes(self) -> Vec<TcAttribute> {
        let [rate, ceiling] = [self.rate, self.ceiling].map(|rate| rate.bytes().max(1));
        let spec = |bytes: u64| RateSpec {
            link_layer: ETHERNET,
            bytes_per_second: bytes.try_into().unwrap_or(u32::MAX),
            ..RateSpec::zeroed()
        };
        let parameters = Parameters {
            rates: [rate, ceiling].map(spec),
            buffers: [(self.burst * TICKS_PER_SECOND) as u32; 2],
            quantum: QUANTUM,
            level: 0,
            priority: self.priority,
        };
        vec![TcAttribute::Options(vec![
            option(TCA_HTB_PARMS, bytes_of(&parameters)),
            option(TCA_HTB_RATE64, bytes_of(&rate)),
            option(TCA_HTB_CEIL64, bytes_of(&ceiling)),
        ])]
    }
}

/// A class as the kernel shows it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Shown {
    pub minor: u16,
    pub is_ours: bool,
    pub ceiling: BitRate,
    pub sent: u64,
    pub backlog: u64,
    pub drops: u64,
}

impl Shown {
    pub fn parse(message: &TcMessage) -> Self {
        let mut shown = Self { minor: message.header.handle.minor, ..Self::default() };
        for attribute in &message.attributes {
            match attribute {
                TcAttribute::Other(nest) if nest.kind_bare() == TCA_OPTIONS => shown.read(nest),
                TcAttribute::Stats2(all) => all.iter().for_each(|stats| match stats {
                    TcStats2::Basic(basic) => shown.sent = basic.bytes,
                    TcStats2::Queue(queue) => {
                        (shown.backlog, shown.drops) = (queue.backlog.into(), queue.drops.into())
                    }
                    _ => {}
                }),
                _ => {}
            }
        }
        shown.is_ours &= message.header.handle.major == QDISC;
        shown
    }

    /// The library leaves the options of a kind that it does not know as one nest.
    fn read(&mut self, nest: &DefaultNla) {
        for option in NlasIterator::new(nest.value()).into_iter().flatten() {
            let value = option.value();
            if option.kind_bare() == TCA_HTB_PARMS
                && let Ok(found) = bytemuck::try_pod_read_unaligned::<Parameters>(value)
            {
                self.is_ours = found.quantum == QUANTUM;
                self.ceiling = BitRate(8 * u64::from(found.rates[1].bytes_per_second));
            } else if option.kind_bare() == TCA_HTB_CEIL64
                && let Ok(bytes) = bytemuck::try_pod_read_unaligned::<u64>(value)
            {
                self.ceiling = BitRate(8 * bytes);
            }
        }
    }
}

pub fn kind(message: &TcMessage) -> &str {
    let named = message.attributes.iter().find_map(|attribute| match attribute {
        TcAttribute::Kind(kind) => Some(kind.as_str()),
        _ => None,
    });
    named.unwrap_or("nameless")
}
