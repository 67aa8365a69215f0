//! The kernel's lists of sockets in `/proc/PID/net`, which are those of that process's network namespace.

use std::ffi::CString;
use std::fs;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::MetadataExt;

use rustc_hash::{FxHashMap, FxHashSet};
use tracewell::model::system_calls::sockets::{Socket, internet_address, unix_address};

use super::queries;
use crate::record::{now_ns, procfs};

const TCP_CONNECTING: u8 = 2;
const TCP_LISTENING: u8 = 10;
/// `__SO_ACCEPTCON`, among the flags of a Unix socket.
const UNIX_LISTENING: u32 = 1 << 16;
const UNIX_CONNECTED: &str = "03";

/// Lists may be read for this long at a stretch. After that, reading takes at most a tenth of the time.
const BURST_NS: i64 = 50_000_000;
const TIME_PER_READING_TIME: i64 = 10;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum List {
    Tcp,
    Udp,
    Unix,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unconnected,
    Listening,
    /// Connected, or about to be.
    Connected,
}

#[derive(Debug, Clone)]
pub struct Entry {
    pub socket: Socket,
    pub state: State,
    list: List,
    /// The local and the remote address of a TCP or UDP socket.
    addresses: Option<[SocketAddr; 2]>,
}

impl Entry {
    /// Whether an outgoing socket is connecting, or has received nothing since it last sent.
    pub fn is_unanswered(&self) -> Option<bool> {
        if self.socket.is_server || self.state != State::Connected {
            return Some(false);
        }
        match self.list {
            List::Tcp => {
                let info = queries::tcp_info(self.addresses?)?;
                Some(info.state == TCP_CONNECTING || info.has_sent_last)
            }
            // The kernel does not say. A connected UDP socket is nearly always opened for one query.
            List::Udp => Some(true),
            List::Unix => None,
        }
    }
}

#[derive(Default)]
pub struct Tables {
    /// The latest reading of each list of each network namespace, by inode.
    readings: FxHashMap<(u64, List), FxHashMap<u64, Entry>>,
    /// When the time spent on reading so far will have been paid for.
    paid_ns: i64,
}

impl Tables {
    /// `file` is the descriptor's link in `/proc`. `None` unless that is a TCP, UDP or Unix socket that the kernel lists.
    pub fn find(&mut self, pid: u32, fd: i32, file: &str) -> Option<Entry> {
        let inode = file.strip_prefix("socket:[")?.strip_suffix(']')?;
        let inode: u64 = inode.parse().ok()?;
        let list = list_of(pid, fd)?;
        let namespace = fs::metadata(format!("/proc/{pid}/ns/net")).ok()?.ino();
        let reading = self.readings.entry((namespace, list)).or_default();
        let start_ns = now_ns();
        let may_have_changed = |entry: &Entry| entry.state == State::Unconnected;
        let is_affordable = self.paid_ns - start_ns < BURST_NS * TIME_PER_READING_TIME;
        if reading.is_empty() || (is_affordable && reading.get(&inode).is_none_or(may_have_changed))
        {
            *reading = read(pid, list);
            let cost_ns = (now_ns() - start_ns) * TIME_PER_READING_TIME;
            self.paid_ns = self.paid_ns.max(start_ns) + cost_ns;
        }
        if list == List::Tcp && reading.get(&inode).is_none_or(may_have_changed) && !is_affordable {
            return connection(pid, fd, reading);
        }
        let entry = reading.get_mut(&inode)?;
        // The list does not have the peer of a Unix socket.
        if list == List::Unix
            && entry.state == State::Connected
            && entry.socket.endpoint().is_none()
        {
            entry.socket.peer = queries::unix_peer(inode).unwrap_or_else(|| {
                let ends = queries::ends(pid, fd)?;
                ends.peer
            });
        }
        Some(entry.clone())
    }
}

/// A TCP connection that is newer than `reading`, for a program that opens them faster than the list can be read.
fn connection(pid: u32, fd: i32, reading: &FxHashMap<u64, Entry>) -> Option<Entry> {
    let mut socket = queries::ends(pid, fd)?;
    let local: SocketAddr = socket.local.as_ref()?.parse().ok()?;
    let peer = socket.peer.as_ref()?.parse().ok()?;
    socket.is_server = reading.values().any(|other| {
        let port = other.addresses.map(|[local, _]| local.port());
        other.state == State::Listening && port == Some(local.port())
    });
    Some(Entry {
        socket,
        state: State::Connected,
        list: List::Tcp,
        addresses: Some([local, peer]),
    })
}

fn list_of(pid: u32, fd: i32) -> Option<List> {
    let link = CString::new(format!("/proc/{pid}/fd/{fd}")).ok()?;
    let mut name = [0u8; 32];
    // SAFETY: both strings end with a NUL, and the size is that of the buffer.
    let length = unsafe {
        libc::getxattr(
            link.as_ptr(),
            c"system.sockprotoname".as_ptr(),
            name.as_mut_ptr().cast(),
            name.len(),
        )
    };
    // The names are `TCP`, `TCPv6`, `UNIX-STREAM` and so on.
    match name.get(..usize::try_from(length).ok()?)? {
        [b'T', b'C', b'P', ..] => Some(List::Tcp),
        [b'U', b'D', b'P', ..] => Some(List::Udp),
        [b'U', b'N', b'I', b'X', ..] => Some(List::Unix),
        _ => None,
    }
}

fn read(pid: u32, list: List) -> FxHashMap<u64, Entry> {
    let text = |name: &str| {
        let bytes = fs::read(format!("/proc/{pid}/net/{name}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    };
    match list {
        List::Tcp => internet_entries(&(text("tcp") + &text("tcp6")), list),
        List::Udp => internet_entries(&(text("udp") + &text("udp6")), list),
        List::Unix => unix_entries(&text("unix")),
    }
}

struct InternetLine {
    local: SocketAddr,
    peer: SocketAddr,
    state: u8,
    inode: u64,
}

/// `0: 0100007F:1538 00000000:0000 0A 00000000:00000000 00:00000000 00000000 1000 0 24680 …`
fn internet_line(line: &str) -> Option<InternetLine> {
    let mut words = line.split_ascii_whitespace();
    Some(InternetLine {
        local: listed_address(words.nth(1)?)?,
        peer: listed_address(words.next()?)?,
        state: u8::from_str_radix(words.next()?, 16).ok()?,
        inode: words.nth(5)?.parse().ok()?,
    })
}

/// The host is printed as one or four words of 32 bits, each in the machine's byte order.
fn listed_address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let mut bytes = Vec::with_capacity(16);
    for start in (0..host.len()).step_by(8) {
        let word = u32::from_str_radix(host.get(start..start + 8)?, 16).ok()?;
        bytes.extend(word.to_ne_bytes());
    }
    let host = match <[u8; 4]>::try_from(bytes.as_slice()) {
        Ok(four) => IpAddr::from(four),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    let port = u16::from_str_radix(port, 16).ok()?;
    Some(SocketAddr::new(host.to_canonical(), port))
}

fn internet_entries(text: &str, list: List) -> FxHashMap<u64, Entry> {
    let lines: Vec<_> = text.lines().filter_map(internet_line).collect();
    let listeners = lines.iter().filter(|line| line.state == TCP_LISTENING);
    let listening_ports: FxHashSet<u16> = listeners.map(|line| line.local.port()).collect();
    let automatic_ports = automatic_ports();
    let mut entries = FxHashMap::default();
    for line in lines {
        let state = match line.state {
            TCP_LISTENING => State::Listening,
            _ if line.peer.port() == 0 => State::Unconnected,
            _ => State::Connected,
        };
        // The kernel does not note that a socket was accepted, but such a socket has the port of its listener.
        let is_server = match list {
            List::Tcp => listening_ports.contains(&line.local.port()),
            _ => state == State::Unconnected && !automatic_ports.contains(&line.local.port()),
        };
        let socket = Socket {
            local: internet_address(line.local.ip(), line.local.port()),
            peer: internet_address(line.peer.ip(), line.peer.port()),
            is_server,
        };
        let entry = Entry {
            socket,
            state,
            list,
            addresses: Some([line.local, line.peer]),
        };
        entries.insert(line.inode, entry);
    }
    entries
}

/// The ports that the kernel gives to sockets that ask for none.
fn automatic_ports() -> std::ops::RangeInclusive<u16> {
    let range = procfs::text("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    let mut ports = range.split_whitespace().flat_map(str::parse);
    ports.next().unwrap_or(32768)..=ports.next().unwrap_or(60999)
}

fn unix_entries(text: &str) -> FxHashMap<u64, Entry> {
    let mut entries: FxHashMap<u64, Entry> = text.lines().filter_map(unix_line).collect();
    // An accepted socket has the address of its listener. A connected one with another address is a client.
    let listeners = entries
        .values()
        .filter(|entry| entry.state == State::Listening);
    let listened: FxHashSet<String> = listeners
        .filter_map(|entry| entry.socket.local.clone())
        .collect();
    for entry in entries.values_mut() {
        entry.socket.is_server = entry.socket.local.as_ref().is_some_and(|local| {
            entry.state != State::Connected || !local.starts_with('@') || listened.contains(local)
        });
    }
    entries
}

/// `0000000000000000: 00000002 00000000 00010000 0001 01 24680 /run/a path`
fn unix_line(line: &str) -> Option<(u64, Entry)> {
    let mut rest = line;
    let mut words = [""; 7];
    for word in &mut words {
        let text = rest.trim_start();
        (*word, rest) = text.split_once(' ').unwrap_or((text, ""));
    }
    let [_, _, _, flags, _, state, inode] = words;
    let state = if u32::from_str_radix(flags, 16).ok()? & UNIX_LISTENING != 0 {
        State::Listening
    } else if state == UNIX_CONNECTED {
        State::Connected
    } else {
        State::Unconnected
    };
    // Each NUL of an abstract name is printed as `@`.
    let local = if rest.starts_with('@') {
        unix_address(rest.replace('@', "\0").as_bytes())
    } else {
        unix_address(rest.as_bytes())
    };
    let entry = Entry {
        socket: Socket {
            local,
            ..Socket::default()
        },
        state,
        list: List::Unix,
        addresses: None,
    };
    Some((inode.parse().ok()?, entry))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;

    use super::*;

    #[test]
    fn a_new_connection_is_named_even_if_there_is_no_time_to_read_the_list_again() {
        let pid = std::process::id();
        let find = |tables: &mut Tables, fd| {
            let file = procfs::file_of(pid, fd).unwrap();
            tables.find(pid, fd, &file).unwrap().socket
        };
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let service = listener.local_addr().unwrap().to_string();
        let mut tables = Tables::default();
        find(&mut tables, listener.as_raw_fd());
        tables.paid_ns = i64::MAX;

        let client = TcpStream::connect(&service).unwrap();
        let (accepted, _) = listener.accept().unwrap();

        for (stream, is_server) in [(client, false), (accepted, true)] {
            let socket = find(&mut tables, stream.as_raw_fd());
            assert_eq!(socket.endpoint(), Some(service.as_str()));
            assert_eq!(socket.is_server, is_server);
        }
    }
}
