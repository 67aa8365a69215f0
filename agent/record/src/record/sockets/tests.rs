//! The test's own process is the one looked at, and the standard library says what its sockets are.

use std::io::Write;
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};

use super::*;

/// The `file`, `endpoint` and `is_server` of a descriptor.
fn named(descriptor: &impl AsRawFd) -> (String, String, bool) {
    let subject = Sockets::default().describe(std::process::id(), descriptor.as_raw_fd());
    let socket = subject.socket.unwrap();
    let endpoint = socket.endpoint().unwrap().to_owned();
    (subject.file.unwrap(), endpoint, socket.is_server)
}

#[test]
fn both_sides_of_a_connection_have_the_listeners_address_as_their_endpoint() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let service = listener.local_addr().unwrap().to_string();
    let client = TcpStream::connect(&service).unwrap();
    let (accepted, from) = listener.accept().unwrap();
    let datagrams = UdpSocket::bind("127.0.0.1:0").unwrap();
    datagrams.connect(&service).unwrap();

    let expected = |file: String, is_server| (file, service.clone(), is_server);
    let outgoing = format!("socket {from}->{service}");
    let incoming = format!("socket {service}->{from}");
    let query = format!("socket {}->{service}", datagrams.local_addr().unwrap());
    assert_eq!(
        named(&listener),
        expected(format!("socket {service}"), true)
    );
    assert_eq!(named(&client), expected(outgoing, false));
    assert_eq!(named(&accepted), expected(incoming, true));
    assert_eq!(named(&datagrams), expected(query, false));
}

#[test]
fn a_unix_connection_has_the_path_of_its_listener() {
    let folder = tempfile::tempdir().unwrap();
    let path = format!("{}/a socket", folder.path().display());
    let listener = UnixListener::bind(&path).unwrap();
    let client = UnixStream::connect(&path).unwrap();
    let (accepted, _) = listener.accept().unwrap();

    let expected = |is_server| (format!("socket {path}"), path.clone(), is_server);
    assert_eq!(named(&listener), expected(true));
    assert_eq!(named(&client), expected(false));
    assert_eq!(named(&accepted), expected(true));
}

#[test]
fn a_blocked_poll_or_select_concerns_the_connection_that_has_no_answer() {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let services = listeners.each_ref().map(|each| each.local_addr().unwrap());
    let [idle, mut asking] = services.map(|service| TcpStream::connect(service).unwrap());
    asking.write_all(b"?").unwrap();
    let fds = [&listeners[0] as &dyn AsRawFd, &idle, &asking].map(AsRawFd::as_raw_fd);
    let entries = fds.map(|fd| libc::pollfd {
        fd,
        events: libc::POLLIN,
        revents: 0,
    });
    let mut set = [0usize; MAX_POLLED / usize::BITS as usize];
    for fd in fds {
        set[fd as usize / usize::BITS as usize] |= 1 << (fd as u32 % usize::BITS);
    }

    for (call, arguments) in [
        ("ppoll", [entries.as_ptr() as u64, 3, 0, 0, 0, 0]),
        ("select", [1024, set.as_ptr() as u64, 0, 0, 0, 0]),
    ] {
        let subject = Sockets::default().subject_of(std::process::id(), call, arguments);
        assert_eq!(subject.descriptors, Some(3));
        assert_eq!(subject.socket.unwrap().peer, Some(services[1].to_string()));
    }
}
