//! Asks the kernel about one socket. That takes the same time however many sockets there are.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};

use tracewell::model::system_calls::sockets::{Socket, unix_address};

use super::layouts::{self, MAX_ADDRESS_BYTES, field};
use crate::record::procfs;

// From `linux/sock_diag.h`, `linux/unix_diag.h` and `linux/inet_diag.h`.
const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = 16;
const ALL_STATES: [u8; 4] = [0xff; 4];
const NO_COOKIE: [u8; 8] = [0xff; 8];
const UNIX_REPLY_BYTES: usize = 16;
const UNIX_SHOW_NAME_AND_PEER: u32 = 0x1 | 0x4;
const UNIX_NAME: u16 = 0;
const UNIX_PEER: u16 = 2;
const INTERNET_REPLY_BYTES: usize = 72;
const INTERNET_INFO: u16 = 2;

// Offsets in `struct tcp_info`.
const SINCE_SENDING_MS: usize = 44;
const SINCE_RECEIVING_MS: usize = 52;
const DATA_SEGMENTS_SENT: usize = 156;

/// Takes the result of a call that returns a new descriptor.
///
/// # Safety
///
/// Nothing else may own that descriptor.
unsafe fn owned(result: libc::c_long) -> Option<OwnedFd> {
    // SAFETY: the caller answers for it.
    (result >= 0).then(|| unsafe { OwnedFd::from_raw_fd(result as i32) })
}

/// Sends a request of `sock_diag(7)`, which sees only the recorder's network namespace, and gives the reply's body.
fn diagnose(request: &[u8]) -> Option<Vec<u8>> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointers, and its descriptor is new.
    let socket =
        unsafe { owned(libc::socket(libc::AF_NETLINK, kind, libc::NETLINK_SOCK_DIAG).into()) }?;
    let mut socket = File::from(socket);
    let mut message = Vec::new();
    message.extend(((HEADER_BYTES + request.len()) as u32).to_ne_bytes());
    message.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
    message.extend((libc::NLM_F_REQUEST as u16).to_ne_bytes());
    message.resize(HEADER_BYTES, 0);
    message.extend(request);
    // The kernel has replied by the time that the write returns.
    socket.write_all(&message).ok()?;
    let mut reply = [0; 2048];
    let length = socket.read(&mut reply).ok()?;
    let is_answer = u16::from_ne_bytes(field(&reply, 4)?) == SOCK_DIAG_BY_FAMILY;
    is_answer.then_some(reply.get(HEADER_BYTES..length)?.to_vec())
}

/// Each attribute is its length, its kind and its value, and is padded to four bytes.
fn attribute(mut attributes: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let length = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let value = attributes.get(4..length)?;
        if u16::from_ne_bytes(field(attributes, 2)?) == kind {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(4)..)?;
    }
}

fn unix_attribute(inode: u32, kind: u16) -> Option<Option<Vec<u8>>> {
    let mut request = vec![libc::AF_UNIX as u8, 0, 0, 0];
    request.extend(ALL_STATES);
    request.extend(inode.to_ne_bytes());
    request.extend(UNIX_SHOW_NAME_AND_PEER.to_ne_bytes());
    request.extend(NO_COOKIE);
    let reply = diagnose(&request)?;
    Some(attribute(reply.get(UNIX_REPLY_BYTES..)?, kind).map(<[u8]>::to_vec))
}

/// For a link such as `socket:[123]` that is one of a pair of Unix sockets, the link of the other.
pub fn other_of_pair(link: &str) -> Option<String> {
    let inode = link
        .strip_prefix("socket:[")?
        .strip_suffix(']')?
        .parse()
        .ok()?;
    let peer = unix_attribute(inode, UNIX_PEER)??;
    Some(format!("socket:[{}]", u32::from_ne_bytes(field(&peer, 0)?)))
}

/// The address of a Unix socket's peer, which may have none. The outer `None` means that the kernel does not say: the
/// socket is in another namespace, or has not been accepted yet.
pub fn unix_peer(inode: u64) -> Option<Option<String>> {
    let peer = unix_attribute(inode.try_into().ok()?, UNIX_PEER)??;
    let name = unix_attribute(u32::from_ne_bytes(field(&peer, 0)?), UNIX_NAME)?;
    Some(name.and_then(|name| unix_address(&name)))
}

pub struct TcpInfo {
    pub state: u8,
    /// True if it has sent data, and has received none in a later timer tick.
    pub has_sent_last: bool,
}

pub fn tcp_info([local, peer]: [SocketAddr; 2]) -> Option<TcpInfo> {
    let family = if local.is_ipv4() {
        libc::AF_INET
    } else {
        libc::AF_INET6
    };
    let extensions = 1 << (INTERNET_INFO - 1);
    let mut request = vec![family as u8, libc::IPPROTO_TCP as u8, extensions, 0];
    request.extend(ALL_STATES);
    request.extend(local.port().to_be_bytes());
    request.extend(peer.port().to_be_bytes());
    for host in [local.ip(), peer.ip()] {
        match host {
            IpAddr::V4(host) => request.extend(host.octets().into_iter().chain([0; 12])),
            IpAddr::V6(host) => request.extend(host.octets()),
        }
    }
    let any_interface = 0u32;
    request.extend(any_interface.to_ne_bytes());
    request.extend(NO_COOKIE);
    let reply = diagnose(&request)?;
    let info = attribute(reply.get(INTERNET_REPLY_BYTES..)?, INTERNET_INFO)?;
    let number = |offset| field(info, offset).map(u32::from_ne_bytes);
    Some(TcpInfo {
        state: *info.first()?,
        has_sent_last: number(DATA_SEGMENTS_SENT)? > 0
            && number(SINCE_SENDING_MS)? <= number(SINCE_RECEIVING_MS)?,
    })
}

/// The ends of a socket in any namespace, read from a copy of its descriptor. That needs Linux 5.6 and the right to
/// trace the task. `is_server` is true only if it listens.
pub fn ends(tid: u32, fd: i32) -> Option<Socket> {
    // SAFETY: the call takes no pointers, and its descriptor is new.
    let open = |pid: u32| unsafe { owned(libc::syscall(libc::SYS_pidfd_open, pid, 0)) };
    let process = open(tid).or_else(|| open(procfs::family(tid)?.0))?;
    let process_fd = process.as_raw_fd();
    // SAFETY: the same holds here.
    let copy = unsafe { owned(libc::syscall(libc::SYS_pidfd_getfd, process_fd, fd, 0)) }?;

    let mut is_listening: libc::c_int = 0;
    let mut length = size_of_val(&is_listening) as libc::socklen_t;
    // SAFETY: the length is that of the value.
    let result = unsafe {
        libc::getsockopt(
            copy.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_ACCEPTCONN,
            (&raw mut is_listening).cast(),
            &mut length,
        )
    };
    type GetName = unsafe extern "C" fn(i32, *mut libc::sockaddr, *mut libc::socklen_t) -> i32;
    let address = |get_name: GetName| {
        let mut bytes = [0u8; MAX_ADDRESS_BYTES];
        let mut length = bytes.len() as libc::socklen_t;
        // SAFETY: the length is that of the buffer. A call that fails leaves it zero, which is no address.
        unsafe { get_name(copy.as_raw_fd(), bytes.as_mut_ptr().cast(), &mut length) };
        layouts::address(&bytes)
    };
    (result == 0).then(|| Socket {
        local: address(libc::getsockname),
        peer: address(libc::getpeername),
        is_server: is_listening != 0,
    })
}
