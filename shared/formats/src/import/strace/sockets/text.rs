//! Reads addresses, descriptors and their sets as strace prints them.

use std::borrow::Cow;
use std::net::SocketAddr;

use super::super::arguments::{description, first_string, unescape};
use super::super::line::number;
use crate::import::journal::Watch;
use crate::model::system_calls::sockets::{Socket, internet_address, unix_address};

/// A descriptor, and what `-y` says about it.
pub struct Descriptor<'a> {
    pub fd: i32,
    pub annotation: Option<Cow<'a, str>>,
}

/// Reads `3` or `3</etc/passwd>`, and gives what follows.
#[inline]
pub fn descriptor(text: &str) -> Option<(Descriptor<'_>, &str)> {
    let (fd, rest) = number(text)?;
    let fd = i32::try_from(fd).ok()?;
    let (annotation, rest) = match description(rest) {
        Some((annotation, rest)) => (Some(unescape(annotation)), rest),
        None => (None, rest),
    };
    Some((Descriptor { fd, annotation }, rest))
}

/// The first `struct sockaddr` of a text, if no string comes before it.
pub fn address(text: &str) -> Option<String> {
    let (before, _) = text.split_once('"')?;
    let (host, _) = first_string(text)?;
    if before.ends_with("sun_path=@") {
        return unix_address(format!("\0{host}").as_bytes());
    }
    if before.ends_with("sun_path=") {
        return unix_address(host.as_bytes());
    }
    let (_, port) = before.split_once("_port=htons(")?;
    internet_address(host.parse().ok()?, number(port)?.0.try_into().ok()?)
}

/// The receiver of a `sendto`, whose data comes first and may hold anything.
pub fn receiver(text: &str) -> Option<String> {
    let after_data = match text.strip_prefix(", ")? {
        data if data.starts_with('"') => first_string(data)?.1,
        other => other,
    };
    address(after_data)
}

/// The ends in what `-yy` prints: `TCP:[1.2.3.4:5->6.7.8.9:10]`, `UDPv6:[[::1]:53]` or `UNIX-STREAM:[12->13,"/run/a"]`.
/// A socket with no address has only its inode there. Also says whether it is connected. `None` for any other file.
pub fn annotated_ends(annotation: &str) -> Option<(Socket, bool)> {
    let (protocol, inside) = annotation.strip_suffix(']')?.split_once(":[")?;
    let mut ends = Socket::default();
    if protocol.starts_with("UNIX") {
        let (inodes, name) = inside.split_once(',').unwrap_or((inside, ""));
        let path = name.trim_start_matches('@').trim_matches('"');
        let mark = if name.starts_with('@') { "\0" } else { "" };
        ends.local = unix_address(format!("{mark}{path}").as_bytes());
        return Some((ends, inodes.contains("->")));
    }
    if !protocol.starts_with("TCP") && !protocol.starts_with("UDP") {
        return None;
    }
    let end = |text: &str| {
        let end: SocketAddr = text.parse().ok()?;
        internet_address(end.ip(), end.port())
    };
    let (local, peer) = inside.split_once("->").unwrap_or((inside, ""));
    ends.local = end(local);
    ends.peer = end(peer);
    let is_connected = ends.peer.is_some();
    Some((ends, is_connected))
}

/// The bits that matter of `POLLIN|POLLOUT`, `EPOLLOUT|EPOLLET` or a number, at the start of a text.
pub fn events(text: &str) -> u32 {
    if let Some((bits, _)) = number(text) {
        return bits as u32;
    }
    let names = text.split([',', '}']).next().unwrap_or_default();
    let bit = |name| match name {
        "POLLOUT" | "EPOLLOUT" => Watch::WRITE,
        "EPOLLET" => Watch::EDGE_TRIGGERED,
        _ => 0,
    };
    names.split('|').map(bit).fold(0, |all, bit| all | bit)
}

/// The entries of `[{fd=3, events=POLLIN}, …]`, with their events, and the text after the last of them.
pub fn poll_entries(mut text: &str) -> (Vec<(Descriptor<'_>, u32)>, &str) {
    let mut entries = Vec::new();
    while let Some((_, entry)) = text.split_once("{fd=")
        && let Some((descriptor, rest)) = descriptor(entry)
    {
        let events = rest.strip_prefix(", events=").map_or(0, events);
        text = rest.split_once('}').map_or("", |(_, after)| after);
        entries.push((descriptor, events));
    }
    (entries, text)
}

/// Reads `[3 4</dev/tty>]`, and gives what follows. `None` if the set is cut short or not decoded.
pub fn select_set(text: &str) -> Option<(Vec<Descriptor<'_>>, &str)> {
    let mut set = Vec::new();
    if let Some(rest) = text.strip_prefix("NULL") {
        return Some((set, rest));
    }
    let mut text = text.strip_prefix('[')?;
    while let Some((descriptor, rest)) = descriptor(text) {
        set.push(descriptor);
        text = rest.trim_ascii_start();
    }
    Some((set, text.strip_prefix(']')?))
}

/// The user data of each `struct epoll_event`. Versions of strace print `data={u32=5, u64=5}` or `data=0x5`.
pub fn user_data(text: &str) -> Vec<u64> {
    let key = if text.contains("u64=") {
        "u64="
    } else {
        "data="
    };
    let value = |text: &str| {
        let digits = text.split([',', '}']).next()?;
        match digits.strip_prefix("0x") {
            Some(hex) => u64::from_str_radix(hex, 16).ok(),
            None => digits.parse().ok(),
        }
    };
    text.split(key).skip(1).filter_map(value).collect()
}
