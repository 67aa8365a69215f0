//! Who can get a trace from `agent open`, and what it leaves on disk. Acting as several users takes root.

use std::fs::{self, File, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use nix::unistd::geteuid;

use crate::agent;
use crate::support::{AGENT, Run, Sandbox, entries, repository};

const ROOT: u32 = 0;
const USER: u32 = 65534;
const STRANGER: u32 = 65533;
const TRACE: &str = r#"[{"ph":"X","name":"first","pid":1,"tid":1,"ts":0,"dur":1000}]"#;

/// Prints the HTTP status of a URL, and its body in hex. The second argument is the address to connect to.
const CLIENT: &str = r#"
import http.client, sys, urllib.parse
url = urllib.parse.urlsplit(sys.argv[1])
connection = http.client.HTTPConnection(sys.argv[2], url.port)
connection.request("GET", url.path, headers={"Host": url.netloc})
response = connection.getresponse()
print(response.status, response.read().hex())
"#;

/// A folder with the agent, a stand-in for the viewer, a trace, and a browser that reports how it was started.
struct Machine(Sandbox);

impl Machine {
    fn new() -> Self {
        let folder = Sandbox::new();
        fs::set_permissions(folder.path(""), Permissions::from_mode(0o777)).unwrap();
        folder.write(
            "viewer/index.html",
            fs::read(repository().join("index.html")).unwrap(),
        );
        folder.write("app.json", TRACE);
        folder.write("script", "#!/bin/sh\necho $(id -u) \"$@\" > started\n");
        // Other programs make these, since a file that this process has open for writing cannot be run.
        Command::new("install")
            .arg(folder.path("script"))
            .arg(folder.path("browser"))
            .text();
        if fs::hard_link(AGENT, folder.path("agent")).is_err() {
            Command::new("cp")
                .arg(AGENT)
                .arg(folder.path("agent"))
                .text();
        }
        Command::new("mkfifo")
            .args(["-m", "666"])
            .arg(folder.path("started"))
            .text();
        Self(folder)
    }

    fn with_several_users() -> Option<Self> {
        if !geteuid().is_root() {
            crate::record::machine::skip("only root can act as other users");
        }
        geteuid().is_root().then(Self::new)
    }

    /// Runs a shell command that ends in a server.
    fn serve(&self, uid: u32, script: &str) -> Server {
        let mut command = Command::new("sh");
        command.args(["-c", script]).current_dir(self.0.path(""));
        command
            .env("TRACEWELL_VIEWER_DIR", self.0.path("viewer"))
            .env("XDG_CACHE_HOME", self.0.path("cache"));
        command
            .env("BROWSER", self.0.path("browser"))
            .env_remove("SUDO_UID")
            .env_remove("WSL_DISTRO_NAME");
        if uid != geteuid().as_raw() {
            command.uid(uid).gid(uid);
        }
        let mut process = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        Server { process, url }
    }

    /// Waits for the browser, and gives its user and its command line, which any user could read.
    fn started_browser(&self) -> (u32, String) {
        let line = fs::read_to_string(self.0.path("started")).unwrap();
        let (uid, arguments) = line.trim_end().split_once(' ').unwrap();
        (uid.parse().unwrap(), arguments.to_owned())
    }
}

struct Server {
    process: Child,
    url: String,
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// The status and the body.
fn get_through(address: &str, uid: u32, url: &str) -> (u16, Vec<u8>) {
    let mut client = Command::new("/usr/bin/python3");
    client
        .args(["-I", "-c", CLIENT, url, address])
        .current_dir("/");
    if uid != geteuid().as_raw() {
        client.uid(uid).gid(uid);
    }
    let output = client.text();
    let (status, hex) = output.trim_end_matches('\n').split_once(' ').unwrap();
    let body = (0..hex.len())
        .step_by(2)
        .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap());
    (status.parse().unwrap(), body.collect())
}

fn get(uid: u32, url: &str) -> (u16, Vec<u8>) {
    get_through("127.0.0.1", uid, url)
}

/// The statuses of the page and of the trace.
fn statuses(uid: u32, url: &str, trace: &str) -> [u16; 2] {
    [
        get(uid, url).0,
        get(uid, &format!("{url}trace/{trace}.twl")).0,
    ]
}

#[test]
fn another_user_gets_nothing_from_the_browsers_url_or_the_printed_one() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    // Who runs the command, the command, the trace's name, and whose browser it starts.
    let cases = [
        (USER, "exec ./agent open app.json", "app.json", USER),
        (ROOT, "exec ./agent open app.json", "app.json", ROOT),
        (
            ROOT,
            "SUDO_UID=65534 SUDO_GID=65534 exec ./agent open app.json",
            "app.json",
            USER,
        ),
        (
            USER,
            "exec ./agent record --open -o plain.twl -- true",
            "plain",
            USER,
        ),
        (
            ROOT,
            "SUDO_UID=65534 SUDO_GID=65534 exec ./agent record --open -o sudo.twl -- true",
            "sudo",
            USER,
        ),
    ];
    for (uid, script, trace, owner) in cases {
        let server = machine.serve(uid, script);
        let (browser_uid, browser_url) = machine.started_browser();

        assert_eq!(browser_uid, owner, "{script}");
        for url in [&browser_url, &server.url] {
            assert_eq!(statuses(STRANGER, url, trace), [403, 403], "{script}");
            assert_eq!(statuses(owner, url, trace), [200, 200], "{script}");
        }
    }
}

#[test]
fn the_user_of_an_ipv6_socket_is_known_too() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    if !Path::new("/proc/net/tcp6").exists() {
        let _ = writeln!(std::io::stderr(), "skipped: this kernel has no IPv6");
        return;
    }
    let server = machine.serve(USER, "exec ./agent open app.json");
    let (_, browser_url) = machine.started_browser();

    assert_eq!(
        get_through("::ffff:127.0.0.1", STRANGER, &server.url).0,
        403
    );
    assert_eq!(get_through("::ffff:127.0.0.1", USER, &browser_url).0, 200);
}

#[test]
fn a_forwarder_that_runs_as_root_needs_the_printed_url() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    let server = machine.serve(USER, "exec ./agent open app.json");
    let (_, browser_url) = machine.started_browser();

    assert_eq!(statuses(ROOT, &server.url, "app.json"), [200, 200]);
    assert_eq!(statuses(ROOT, &browser_url, "app.json"), [403, 403]);
}

#[test]
fn any_user_opens_up_only_the_printed_url() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    let server = machine.serve(USER, "exec ./agent open --any-user app.json");
    let (_, browser_url) = machine.started_browser();

    assert_eq!(statuses(STRANGER, &server.url, "app.json"), [200, 200]);
    assert_eq!(statuses(STRANGER, &browser_url, "app.json"), [403, 403]);
}

#[test]
fn where_clients_cannot_be_identified_the_browser_gets_a_private_file() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    if !Command::new("unshare")
        .args(["-m", "true"])
        .status()
        .unwrap()
        .success()
    {
        crate::record::machine::skip("mount namespaces cannot be made here");
        return;
    }
    let without_proc = "exec unshare -m sh -c 'mount -t tmpfs none /proc; SUDO_UID=65534 exec ./agent open app.json'";
    let server = machine.serve(ROOT, without_proc);
    let (_, page) = machine.started_browser();
    let metadata = fs::metadata(&page).unwrap();
    let text = fs::read_to_string(&page).unwrap();
    fs::remove_file(&page).unwrap();

    assert_eq!((metadata.uid(), metadata.mode() & 0o777), (USER, 0o600));
    assert!(
        text.contains(&format!(r#"content="0;url={}""#, server.url)),
        "{text}"
    );
    assert_eq!(statuses(USER, &server.url, "app.json"), [200, 200]);
}

fn large_trace(slice_name: &str) -> String {
    TRACE.replace("first", slice_name) + &" ".repeat(16 << 20)
}

#[test]
fn a_converted_copy_is_private_has_the_inputs_name_and_replaces_the_one_before() {
    let machine = Machine::new();
    let uid = geteuid().as_raw();
    let slice_served = || {
        let server = machine.serve(uid, "umask 0; exec ./agent open --no-browser large.json");
        let twl = machine.0.write(
            "served.twl",
            get(uid, &format!("{}trace/large.json.twl", server.url)).1,
        );
        agent!["slices", twl].json()[0]["name"].clone()
    };
    let input = machine.0.write("large.json", large_trace("older"));
    assert_eq!(slice_served(), "older");

    // As `cp -p` does, this leaves the size and the modification time as they were.
    let modified = input.metadata().unwrap().modified().unwrap();
    machine.0.write("large.json", large_trace("newer"));
    File::open(&input).unwrap().set_modified(modified).unwrap();
    assert_eq!(slice_served(), "newer");

    let cache = machine.0.path("cache/tracewell/opened");
    let [copy] = &entries(&cache)[..] else {
        panic!("{:?}", entries(&cache))
    };
    assert!(
        copy.file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with("large.json-"),
        "{copy:?}"
    );
    assert_eq!(
        [&cache, copy].map(|path| path.metadata().unwrap().mode() & 0o777),
        [0o700, 0o600]
    );
}

#[test]
fn root_leaves_no_copy_in_another_users_cache() {
    let Some(machine) = Machine::with_several_users() else {
        return;
    };
    machine.0.write("large.json", large_trace("first"));
    let cache = machine.0.path("cache");
    fs::create_dir(&cache).unwrap();
    chown(&cache, Some(USER), Some(USER)).unwrap();
    let server = machine.serve(
        ROOT,
        "SUDO_UID=65534 exec ./agent open --no-browser large.json",
    );

    assert_eq!(statuses(USER, &server.url, "large.json"), [200, 200]);
    assert!(entries(&cache).is_empty());
}
