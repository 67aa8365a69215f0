//! Finds which local user is at the other end of a loopback connection.
//!
//! Linux lists each TCP socket with its owner in `/proc/net/tcp`. The client's socket is the line whose local address
//! is the connection's remote one, and the other way round:
//!
//! ```text
//!   sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
//!    1: 0100007F:C5D2 0100007F:1F90 01 00000000:00000000 00:00000000 00000000  1000        0 48213 ...
//! ```

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpStream};

const LOCAL_ADDRESS_COLUMN: usize = 1;
const REMOTE_ADDRESS_COLUMN: usize = 2;
const UID_COLUMN: usize = 7;
const INODE_COLUMN: usize = 9;

/// The user who owns the client's socket. None if this system does not say, or if the socket is not this kernel's, as
/// that of a Windows browser is not under WSL.
pub fn uid_of_client(client: SocketAddr, server: SocketAddr) -> Option<u32> {
    let (SocketAddr::V4(client), SocketAddr::V4(server)) = (client, server) else {
        return None;
    };
    if !cfg!(target_os = "linux") {
        return None;
    }
    let ends = [client, server];
    let ipv4 = ends.map(|end| as_listed(&end.ip().octets(), end.port()));
    // An IPv6 socket can connect to an IPv4 address too, as Java's do.
    let ipv6 = ends.map(|end| as_listed(&end.ip().to_ipv6_mapped().octets(), end.port()));
    let search = || owner_in("/proc/net/tcp", &ipv4).or_else(|| owner_in("/proc/net/tcp6", &ipv6));
    // The list is no snapshot: the kernel may skip a line when another socket closes between two reads.
    search().or_else(search)
}

/// True if clients of this server can be told apart, which it finds by connecting to the server.
pub fn can_identify_clients(server: SocketAddr) -> bool {
    let own_client = || {
        let stream = TcpStream::connect(server).ok()?;
        uid_of_client(stream.local_addr().ok()?, server)
    };
    own_uid().is_some() && own_client() == own_uid()
}

pub fn own_uid() -> Option<u32> {
    cfg_select! {
        unix => Some(nix::unistd::geteuid().as_raw()),
        _ => None,
    }
}

/// The kernel prints an address as 32-bit words in the machine's byte order.
fn as_listed(address: &[u8], port: u16) -> String {
    let (words, _) = address.as_chunks();
    let words: Vec<String> = words
        .iter()
        .map(|&word| format!("{:08X}", u32::from_ne_bytes(word)))
        .collect();
    format!("{}:{port:04X}", words.concat())
}

fn owner_in(table: &str, [local, remote]: &[String; 2]) -> Option<u32> {
    let mut lines = BufReader::new(File::open(table).ok()?)
        .lines()
        .map_while(Result::ok);
    lines.find_map(|line| {
        let columns: Vec<&str> = line.split_whitespace().collect();
        let is_wanted = columns.get(LOCAL_ADDRESS_COLUMN)? == local
            && columns.get(REMOTE_ADDRESS_COLUMN)? == remote;
        // A closed socket has no inode, and is listed as root's whoever opened it.
        let is_open = *columns.get(INODE_COLUMN)? != "0";
        if is_wanted && is_open {
            columns.get(UID_COLUMN)?.parse().ok()
        } else {
            None
        }
    })
}
