//! The layouts of the messages that [`sockets`](super::sockets) sends, and what they mean.
//!
//! Each message starts with its kind and a number, of four bytes each. The offsets here count from its start.

use std::net::IpAddr;

use tracewell::import::journal::Detail;
use tracewell::model::system_calls::sockets::{Socket, internet_address};

use crate::record::sockets::layouts::{self, MAX_ADDRESS_BYTES, MAX_POLLED, field};

// The kinds of message. For the first two, the number is a descriptor.
pub const ENDS: i32 = 32;
pub const RECEIVED: i32 = 33;
// For these, the number is the length of the caller's array, whose first entries follow.
pub const POLLED: i32 = 34;
pub const INTEREST: i32 = 35;
pub const EVENTS: i32 = 36;
// For these, the number is how many bits each set has.
pub const SELECT_WATCHED: i32 = 37;
pub const SELECT_READY: i32 = 38;

pub const NUMBER: usize = 4;
pub const LIST: usize = 8;

pub mod ends {
    pub const FAMILY: usize = 8;
    pub const STATE: usize = 12;
    /// The limit of a listener's queue, which the TCP sockets that it accepts inherit.
    pub const BACKLOG: usize = 16;
    /// The local end and the peer. Each is a port and a host, or else a length and a `struct sockaddr`.
    pub const SIDES: [usize; 2] = [20, 20 + SIDE_BYTES];
    /// The address that the program passed, if the call takes one. It is a length and a `struct sockaddr`.
    pub const GIVEN: usize = 20 + 2 * SIDE_BYTES;
    pub const BYTES: usize = GIVEN + SIDE_BYTES;
    /// Where the host or the `struct sockaddr` is within each of those three.
    pub const ADDRESS: usize = 4;
    const SIDE_BYTES: usize = (ADDRESS + super::MAX_ADDRESS_BYTES).next_multiple_of(4);
}

pub mod select {
    /// For each of the three sets, 0 if the program passed a null pointer.
    pub const IS_GIVEN: [usize; 3] = [8, 12, 16];
    pub const SETS: [usize; 3] = [20, 20 + SET_BYTES, 20 + 2 * SET_BYTES];
    pub const BYTES: usize = 20 + 3 * SET_BYTES;
    const SET_BYTES: usize = super::MAX_POLLED / 8;
}

const TCP_LISTENING: u8 = 10;

pub fn decode(kind: i32, message: &[u8]) -> Option<Detail> {
    let number = number_at(message, NUMBER)?;
    // The kernel pads a message with up to seven bytes, which is less than any entry.
    let list = message.get(LIST..)?;
    match kind {
        ENDS => {
            let Socket { local, peer, .. } = socket(message).unwrap_or_default();
            let has_given = message.len() >= ends::BYTES;
            let given = sized_address(message, ends::GIVEN).filter(|_| has_given);
            Some(Detail::Ends { local, peer, given })
        }
        RECEIVED => Some(Detail::Received {
            fd: number as i32,
            socket: socket(message),
        }),
        POLLED => Some(layouts::after_poll(list, number)),
        INTEREST => layouts::interest(list),
        EVENTS => Some(layouts::events(list)),
        _ => {
            let set_bytes = layouts::set_bytes(number)?;
            let mut sets = Vec::new();
            for (is_given, start) in select::IS_GIVEN.into_iter().zip(select::SETS) {
                if number_at(message, is_given)? == 0 {
                    sets.resize(sets.len() + set_bytes, 0);
                } else {
                    sets.extend(message.get(start..start + set_bytes)?);
                }
            }
            let descriptors = layouts::selected(&sets, number)?;
            Some(if kind == SELECT_READY {
                let count = None;
                Detail::Ready { count, descriptors }
            } else {
                let count = descriptors.len() as u32;
                Detail::Watched { count, descriptors }
            })
        }
    }
}

fn number_at(message: &[u8], offset: usize) -> Option<u32> {
    field(message, offset).map(u32::from_ne_bytes)
}

fn sized_address(message: &[u8], offset: usize) -> Option<String> {
    let length = (number_at(message, offset)? as usize).min(MAX_ADDRESS_BYTES);
    layouts::address(message.get(offset + ends::ADDRESS..)?.get(..length)?)
}

/// `None` if the descriptor is no socket.
fn socket(message: &[u8]) -> Option<Socket> {
    let [local_at, peer_at] = ends::SIDES;
    let is_listening = *message.get(ends::STATE)? == TCP_LISTENING;
    match number_at(message, ends::FAMILY)? as i32 {
        0 => None,
        libc::AF_UNIX => {
            let local = sized_address(message, local_at);
            let peer = sized_address(message, peer_at);
            let is_server = local.is_some() && peer.is_none();
            Some(Socket {
                local,
                peer,
                is_server,
            })
        }
        family @ (libc::AF_INET | libc::AF_INET6) => {
            let host = |offset: usize| match family {
                libc::AF_INET => field::<4>(message, offset + ends::ADDRESS).map(IpAddr::from),
                _ => field::<16>(message, offset + ends::ADDRESS).map(IpAddr::from),
            };
            // The kernel keeps the local port in its own byte order, and the peer's in that of the network.
            let local_port = u16::from_ne_bytes(field(message, local_at)?);
            let peer_port = u16::from_be_bytes(field(message, peer_at)?);
            Some(Socket {
                local: internet_address(host(local_at)?, local_port),
                peer: internet_address(host(peer_at)?, peer_port),
                is_server: is_listening || number_at(message, ends::BACKLOG)? != 0,
            })
        }
        _ => Some(Socket::default()),
    }
}
