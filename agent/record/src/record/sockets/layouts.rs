//! Decodes the structures that programs pass to socket and polling calls, however their bytes were read.

use std::mem::offset_of;
use std::net::IpAddr;

use tracewell::import::journal::{Detail, Watch};
use tracewell::model::system_calls::sockets::{internet_address, unix_address};

/// The size of `struct sockaddr_un`, which is the largest address that we decode.
pub const MAX_ADDRESS_BYTES: usize = 110;
/// The size of `struct pollfd`.
pub const POLL_ENTRY_BYTES: usize = 8;
/// The most descriptors of a `poll` or a `select` that are read. It is `FD_SETSIZE`.
pub const MAX_POLLED: usize = 1024;

pub const EPOLL_EVENT_BYTES: usize = size_of::<libc::epoll_event>();
/// The most events of one `epoll_wait` that are read.
pub const MAX_EVENTS: usize = 64;

/// Where a 64-bit program's `struct msghdr` has its address and its control messages. Each is a pointer and a length.
pub const MESSAGE_NAME: usize = 0;
pub const MESSAGE_CONTROL: usize = 32;
/// The size of `struct cmsghdr`, which is a length of eight bytes, a level and a kind.
pub const CONTROL_HEADER_BYTES: usize = 16;
/// The size of a whole `SCM_CREDENTIALS` message.
pub const CREDENTIALS_BYTES: usize = 32;
/// The most descriptors of one `SCM_RIGHTS` message that are named.
pub const MAX_PASSED: usize = 8;

/// The `N` bytes at an offset.
pub fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

/// A `struct sockaddr` of the families that have addresses worth showing.
pub fn address(bytes: &[u8]) -> Option<String> {
    let port = || field(bytes, 2).map(u16::from_be_bytes);
    match i32::from(u16::from_ne_bytes(field(bytes, 0)?)) {
        libc::AF_INET => internet_address(IpAddr::from(field::<4>(bytes, 4)?), port()?),
        libc::AF_INET6 => internet_address(IpAddr::from(field::<16>(bytes, 8)?), port()?),
        libc::AF_UNIX => unix_address(&bytes[2..]),
        _ => None,
    }
}

/// Each `struct pollfd` that is in use, with the events that the call returned for it.
fn poll_entries(bytes: &[u8]) -> impl Iterator<Item = (Watch, u16)> {
    let entries = bytes.as_chunks::<POLL_ENTRY_BYTES>().0.iter();
    entries.filter_map(|entry| {
        let fd = i32::from_ne_bytes(field(entry, 0)?);
        let events = u16::from_ne_bytes(field(entry, 4)?).into();
        let returned = u16::from_ne_bytes(field(entry, 6)?);
        (fd >= 0).then_some((Watch { fd, events }, returned))
    })
}

/// How many descriptors an array of `length` entries watches, and those in `bytes`, which is its start.
pub fn polled(bytes: &[u8], length: u32) -> (u32, Vec<Watch>) {
    let watched: Vec<_> = poll_entries(bytes).map(|(watch, _)| watch).collect();
    let unread = length.saturating_sub((bytes.len() / POLL_ENTRY_BYTES) as u32);
    (watched.len() as u32 + unread, watched)
}

/// How many bytes of each set a `select` of this many bits looks at. `None` beyond [`MAX_POLLED`].
pub fn set_bytes(bits: u32) -> Option<usize> {
    let bits = bits as usize;
    (bits <= MAX_POLLED).then(|| bits.div_ceil(usize::BITS as usize) * size_of::<usize>())
}

/// The descriptors in the three sets of a `select`, which lie one after the other and have the same size.
pub fn selected(sets: &[u8], bits: u32) -> Option<Vec<Watch>> {
    const EVENTS: [u32; 3] = [Watch::READ, Watch::WRITE, libc::POLLPRI as u32];
    let mut watched = Vec::new();
    for offset in (0..set_bytes(bits)?).step_by(size_of::<usize>()) {
        let mut words = [0; 3];
        for (index, word) in words.iter_mut().enumerate() {
            *word = usize::from_ne_bytes(field(sets, index * (sets.len() / 3) + offset)?);
        }
        let mut left = words[0] | words[1] | words[2];
        while left != 0 {
            let bit = left.trailing_zeros();
            left &= left - 1;
            let fd = offset as u32 * 8 + bit;
            let asked = (0..3).filter(|&set| words[set] >> bit & 1 != 0);
            let events = asked.map(|set| EVENTS[set]).sum();
            if fd < bits {
                let fd = fd as i32;
                watched.push(Watch { fd, events });
            }
        }
    }
    Some(watched)
}

/// What a `poll` that has returned says: the descriptors that are ready, or else all that it watched.
pub fn after_poll(bytes: &[u8], length: u32) -> Detail {
    let (count, descriptors) = polled(bytes, length);
    let ready = poll_entries(bytes).filter(|&(_, returned)| returned != 0);
    let ready: Vec<_> = ready.map(|(watch, _)| watch).collect();
    if ready.is_empty() {
        return Detail::Watched { count, descriptors };
    }
    Detail::Ready {
        count: Some(count),
        descriptors: ready,
    }
}

/// The `struct epoll_event` of an `epoll_ctl`.
pub fn interest(event: &[u8]) -> Option<Detail> {
    Some(Detail::Interest {
        events: u32::from_ne_bytes(field(event, 0)?),
        data: user_data(event)?,
    })
}

/// The events that an `epoll_wait` has returned.
pub fn events(bytes: &[u8]) -> Detail {
    let events = bytes.as_chunks::<EPOLL_EVENT_BYTES>().0.iter();
    Detail::Events(events.filter_map(|event| user_data(event)).collect())
}

fn user_data(event: &[u8]) -> Option<u64> {
    field(event, offset_of!(libc::epoll_event, u64)).map(u64::from_ne_bytes)
}
