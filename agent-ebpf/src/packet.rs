//! The IP and TCP headers of the packet in hand.

use aya_ebpf::bindings::__sk_buff;
use aya_ebpf::helpers::generated::bpf_skb_load_bytes;
use core::mem::MaybeUninit;
use trimtab_protocols::Segment;

const TCP: u8 = 6;
const FIN: u8 = 1;
const SYN: u8 = 2;
const RST: u8 = 4;

#[derive(Clone, Copy)]
pub struct Packet {
    pub segment: Segment,
    pub payload_offset: u32,
}

/// The two ends of a packet that arrived, or of the reply to one that leaves.
pub struct Ends {
    /// IPv4 addresses are mapped into IPv6. Addresses and ports are in network order.
    pub local: [u32; 4],
    pub peer: [u32; 4],
    pub local_port: u16,
    pub peer_port: u16,
    pub ipv6: bool,
}

impl Packet {
    /// `None` unless this is TCP with a payload, or the end of a connection.
    #[inline(always)]
    pub fn parse(skb: *mut __sk_buff) -> Option<Self> {
        // SAFETY: the kernel passes a valid context.
        let (start, end, len) =
            unsafe { ((*skb).data as usize, (*skb).data_end as usize, (*skb).len) };
        let ip = header(start, end)?;
        let (ip_len, protocol) =
            if ip[0] >> 4 == 4 { (u32::from(ip[0] & 15) * 4, ip[9]) } else { (40, ip[6]) };
        if protocol != TCP {
            return None;
        }
        let tcp = header(start + ip_len as usize, end)?;
        let payload_offset = ip_len + u32::from(tcp[12] >> 4) * 4;
        let (len, flags) = (len.checked_sub(payload_offset)?, tcp[13]);
        if len == 0 && flags & (FIN | RST) == 0 {
            return None;
        }
        // TCP Fast Open puts data behind a SYN, which takes a sequence number of its own.
        let sequence = u32::from_be_bytes([tcp[4], tcp[5], tcp[6], tcp[7]])
            .wrapping_add(u32::from(flags & SYN) >> 1);
        let segment = Segment { sequence, len, fin: flags & FIN != 0, reset: flags & RST != 0 };
        Some(Self { segment, payload_offset })
    }
}

impl Ends {
    #[inline(always)]
    pub fn parse<const REPLY: bool>(skb: *mut __sk_buff) -> Option<Self> {
        let first = load::<u8>(skb, 0)?;
        let ipv6 = first >> 4 == 6;
        let (source, target, ip_len) = if ipv6 {
            (load(skb, 8)?, load(skb, 24)?, 40)
        } else {
            let [source, target] =
                load::<[u32; 2]>(skb, 12)?.map(|v4| [0, 0, 0xffff_u32.to_be(), v4]);
            (source, target, u32::from(first & 15) * 4)
        };
        let [from, to] = load::<[u16; 2]>(skb, ip_len)?;
        Some(if REPLY {
            Self { local: source, peer: target, local_port: from, peer_port: to, ipv6 }
        } else {
            Self { local: target, peer: source, local_port: to, peer_port: from, ipv6 }
        })
    }
}

#[inline(always)]
fn load<T: bytemuck::Pod>(skb: *mut __sk_buff, offset: u32) -> Option<T> {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: on success the helper has filled the value, and any bytes make a `Pod`.
    unsafe {
        let size = size_of::<T>() as u32;
        let failed = bpf_skb_load_bytes(skb.cast(), offset, value.as_mut_ptr().cast(), size);
        (failed == 0).then(|| value.assume_init())
    }
}

/// Headers are in the packet's linear part by the time that it reaches a socket.
#[inline(always)]
fn header(at: usize, end: usize) -> Option<&'static [u8; 20]> {
    // SAFETY: these bytes have just been checked to lie within the packet.
    (at + 20 <= end).then(|| unsafe { &*(at as *const [u8; 20]) })
}
