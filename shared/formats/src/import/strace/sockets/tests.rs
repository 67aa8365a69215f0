use crate::compose::redact::{Kind, Redactor};
use crate::event::Fields;
use crate::import::Options;
use crate::model::{Trace, TrackKind};
use crate::time::Span;
use tracewell_testing::import_bytes;

/// `CALL|FILE|ENDPOINT|IS_SERVER|DESCRIPTORS` for each call of one of these names, thread by thread.
fn calls(trace: &Trace, names: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (id, track) in trace.catalog().tracks_of_kind(TrackKind::Syscalls) {
        let lane = track.lane_ids(id).next().unwrap();
        let mut rows = trace.rows(lane, Span::ALL).with_args();
        while let Some(row) = rows.next_row().unwrap() {
            let name = trace.text(row.name_id()).unwrap();
            let args = rows.args();
            let text = |key| args.text(key).map(|text| text.to_string());
            let number = |key| args.int(key).map(|number| number.to_string());
            let values = [
                text("file"),
                text("endpoint"),
                number("is_server"),
                number("descriptors"),
            ];
            if names.split(' ').any(|wanted| wanted == &*name) {
                lines.push(format!(
                    "{name}|{}",
                    values.map(Option::unwrap_or_default).join("|")
                ));
            }
        }
    }
    lines
}

const CLIENT: &str = r#"1 1.00 socket(AF_INET, SOCK_DGRAM, IPPROTO_IP) = 3 <0.001>
1 1.01 sendto(3, "sin_port=htons(1), \"9.9.9.9\"", 9, 0, {sa_family=AF_INET, sin_port=htons(53), sin_addr=inet_addr("10.0.0.1")}, 16) = 9 <0.001>
1 1.02 poll([{fd=3, events=POLLIN}, {fd=-1}], 2, 5) = 0 (Timeout) <0.001>
1 1.03 socket(AF_INET6, SOCK_STREAM, IPPROTO_TCP) = 4 <0.001>
1 1.04 connect(4, {sa_family=AF_INET6, sin6_port=htons(5432), sin6_flowinfo=htonl(0), inet_pton(AF_INET6, "::1", &sin6_addr), sin6_scope_id=0}, 28) = -1 EINPROGRESS (Operation now in progress) <0.001>
1 1.05 select(5, [0 3], [4], NULL, NULL) = 1 (out [4]) <0.001>
1 1.06 socket(AF_UNIX, SOCK_STREAM, 0) = 5 <0.001>
1 1.07 connect(5, {sa_family=AF_UNIX, sun_path=@"bus"}, 6) = 0 <0.001>
1 1.08 poll([{fd=4, events=POLLIN}, {fd=5, events=POLLIN}], 2, 5) = 0 (Timeout) <0.001>
1 1.09 write(5, "?", 1) = 1 <0.001>
1 1.10 poll([{fd=4, events=POLLIN}, {fd=5, events=POLLIN}], 2, 5) = 0 (Timeout) <0.001>
1 1.11 poll(NULL, 0, 5) = 0 (Timeout) <0.001>
"#;

#[test]
fn a_plain_log_names_sockets_by_the_addresses_in_its_calls() {
    assert_eq!(
        calls(&import_bytes(CLIENT), "poll select"),
        [
            "poll|socket 10.0.0.1:53|10.0.0.1:53||1",
            "select|socket [::1]:5432|[::1]:5432||3",
            "poll||||2",
            "poll|socket @bus|@bus||2",
            "poll||||0",
        ]
    );
}

#[test]
fn an_epoll_event_is_traced_to_its_descriptor_and_a_child_inherits_the_socket() {
    let trace = import_bytes(
        r#"1 1.00 socket(AF_INET, SOCK_STREAM, IPPROTO_IP) = 3 <0.001>
1 1.01 bind(3, {sa_family=AF_INET, sin_port=htons(80), sin_addr=inet_addr("10.0.0.1")}, 16) = 0 <0.001>
1 1.02 accept(3, {sa_family=AF_INET, sin_port=htons(40000), sin_addr=inet_addr("10.0.0.2")}, [16]) = 4 <0.001>
1 1.03 epoll_create1(0) = 5 <0.001>
1 1.04 epoll_ctl(5, EPOLL_CTL_ADD, 3, {events=EPOLLIN, data={u32=4, u64=4}}) = 0 <0.001>
1 1.05 epoll_ctl(5, EPOLL_CTL_ADD, 4, {events=EPOLLIN, data=0x3}) = 0 <0.001>
1 1.06 epoll_wait(5, [{events=EPOLLIN, data={u32=3, u64=3}}], 8, -1) = 1 <0.001>
1 1.07 vfork( <unfinished ...>
2 1.08 read(4, "", 1) = 0 <0.001>
1 1.09 <... vfork resumed>) = 2 <0.02>
1 1.10 close(4) = 0 <0.001>
1 1.11 epoll_wait(5, [], 8, 5) = 0 <0.001>
1 1.12 openat(AT_FDCWD, "/a", O_RDONLY) = 4 <0.001>
1 1.13 read(4, "", 1) = 0 <0.001>
"#,
    );

    assert_eq!(
        calls(&trace, "epoll_wait read"),
        [
            "epoll_wait|socket 10.0.0.1:80->10.0.0.2:40000|10.0.0.1:80|1|2",
            "epoll_wait|socket 10.0.0.1:80|10.0.0.1:80|1|1",
            "read||||",
            "read|socket 10.0.0.1:80->10.0.0.2:40000|10.0.0.1:80|1|",
        ]
    );
}

#[test]
fn annotations_name_the_sockets_that_were_open_before_the_log() {
    let trace = import_bytes(
        r#"1.00 read(3<TCP:[10.0.0.2:40000->10.0.0.1:5432]>, "", 1) = 0 <0.001>
1.01 read(4<TCPv6:[[::ffff:10.0.0.2]:80->[::ffff:10.0.0.3]:50000]>, "", 1) = 0 <0.001>
1.02 read(5<UNIX-STREAM:[11->12,"/run/a"]>, "", 1) = 0 <0.001>
1.03 read(6<TCP:[10.0.0.2:40000->10.0.0.1:50000]>, "", 1) = 0 <0.001>
1.04 poll([{fd=7<pipe:[13]>, events=POLLIN}, {fd=3<TCP:[10.0.0.2:40000->10.0.0.1:5432]>, events=POLLIN}], 2, -1) = 1 ([{fd=7, revents=POLLIN}]) <0.001>
"#,
    );

    assert_eq!(
        calls(&trace, "read poll"),
        [
            "read|socket 10.0.0.2:40000->10.0.0.1:5432|10.0.0.1:5432||",
            "read|socket 10.0.0.2:80->10.0.0.3:50000|10.0.0.2:80|1|",
            "read|socket /run/a|/run/a|1|",
            "read|socket 10.0.0.2:40000->10.0.0.1:50000|||",
            "poll|pipe:[13]|||2",
        ]
    );
}

#[test]
fn redaction_takes_hosts_and_unix_names_and_leaves_the_ports() {
    let trace = import_bytes(CLIENT);
    let redacted = |kind| {
        let redactor = Redactor::new(&[&trace], &[kind]).unwrap();
        let copy = redactor.trace(&trace, Span::ALL, &Options::default());
        let lines = calls(&copy.unwrap(), "connect").join(" ");
        regex::Regex::new(r"-\d+\]")
            .unwrap()
            .replace_all(&lines, "]")
            .into_owned()
    };

    assert_eq!(
        redacted(Kind::Hosts),
        "connect|socket [host]:5432|[host]:5432|| connect|socket @bus|@bus||"
    );
    assert_eq!(
        redacted(Kind::Paths),
        "connect|socket [::1]:5432|[::1]:5432|| connect|socket [path]|[path]||"
    );
    assert_eq!(
        redacted(Kind::Credentials),
        "connect|socket [::1]:5432|[::1]:5432|| connect|socket @bus|@bus||"
    );
}
