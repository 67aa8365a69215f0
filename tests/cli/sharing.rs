//! `agent open`, `agent report` and redaction. A stand-in viewer keeps these apart from the wasm build.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::agent;
use crate::support::{Run, Sandbox, entries, repository, row};

const TRACE: &str = r#"[
    {"ph":"X","name":"<b>load</b>","pid":1,"tid":1,"ts":0,"dur":1000,"args":{"url":"https://ann:hunter2@db.example.org/","file":"notes"}},
    {"ph":"X","name":"run /home/ann/job","pid":1,"tid":1,"ts":2000,"dur":500,"args":{"argv":["job","--token","hunter2"],"env":{"API_KEY":"hunter2"}}}
]"#;

struct Desk {
    folder: Sandbox,
    trace: PathBuf,
}

impl Desk {
    fn new() -> Self {
        let folder = Sandbox::new();
        folder.write(
            "viewer/index.html",
            std::fs::read(repository().join("index.html")).unwrap(),
        );
        for name in ["viewer.js", "viewer.wasm", "viewer.css", "example.twl"] {
            folder.write(&format!("viewer/{name}"), name);
        }
        Self {
            trace: folder.write("in/app.json", TRACE),
            folder,
        }
    }

    fn with_viewer(&self, mut command: Command) -> Command {
        command
            .env("TRACEWELL_VIEWER_DIR", self.folder.path("viewer"))
            .env("XDG_CACHE_HOME", self.folder.path("cache"));
        command
    }

    fn report(&self, output: &str, options: &[&str]) -> PathBuf {
        let output = self.folder.path(output);
        self.with_viewer(agent!["report", self.trace, "-o", output])
            .args(options)
            .text();
        output
    }

    fn open(&self, input: &Path) -> Server {
        Server::start(&mut self.with_viewer(agent!["open", "--no-browser", input]))
    }
}

struct Server {
    process: Child,
    address: String,
    root: String,
}

impl Server {
    fn start(command: &mut Command) -> Self {
        let mut process = command
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let url = BufReader::new(process.stdout.take().unwrap())
            .lines()
            .next()
            .unwrap()
            .unwrap();
        let (address, token) = url
            .strip_prefix("http://")
            .unwrap()
            .split_once('/')
            .unwrap();
        Self {
            process,
            address: address.to_owned(),
            root: format!("/{token}"),
        }
    }

    /// The status, the headers and the body.
    fn ask(&self, path: &str, headers: &str) -> (u16, String, Vec<u8>) {
        self.send("GET", path, headers)
    }

    fn send(&self, method: &str, path: &str, headers: &str) -> (u16, String, Vec<u8>) {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let mut answer = Vec::new();
        write!(
            stream,
            "{method} {path} HTTP/1.1\r\n{headers}\r\nConnection: close\r\n\r\n"
        )
        .unwrap();
        stream.read_to_end(&mut answer).unwrap();
        let body = answer.split_off(
            answer
                .windows(4)
                .position(|bytes| bytes == b"\r\n\r\n")
                .unwrap()
                + 4,
        );
        let head = String::from_utf8(answer).unwrap();
        (head[9..12].parse().unwrap(), head, body)
    }

    fn trace_path(&self) -> String {
        let page = String::from_utf8(self.ask(&self.root, "Host: localhost").2).unwrap();
        self.root.clone()
            + page
                .split("name=\"tracewell-trace\" content=\"")
                .nth(1)
                .unwrap()
                .split('"')
                .next()
                .unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn names(folder: &Path) -> Vec<String> {
    entries(folder)
        .iter()
        .map(|path| path.file_name().unwrap().to_str().unwrap().to_owned())
        .collect()
}

fn text(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap()
}

#[test]
fn open_serves_the_named_file_by_ranges() {
    let desk = Desk::new();
    let twl = desk.folder.path("my trace.twl");
    agent!["convert", desk.trace, "-o", twl].text();
    let server = desk.open(&twl);
    let bytes = std::fs::read(&twl).unwrap();
    let range = |range| {
        server.ask(
            &server.trace_path(),
            &format!("Host: localhost\r\nRange: bytes={range}"),
        )
    };

    let (status, head, body) = range("4-11".to_owned());
    assert_eq!((status, body.as_slice()), (206, &bytes[4..12]));
    assert!(
        head.contains(&format!("content-range: bytes 4-11/{}", bytes.len())),
        "{head}"
    );
    assert_eq!(range("-20".to_owned()).2, bytes[bytes.len() - 20..]);
    assert_eq!(range("0-99999999".to_owned()).2, bytes);
    assert_eq!(range("-99999999".to_owned()).2, bytes);
    assert_eq!(range(format!("{}-", bytes.len())).0, 416);
    assert_eq!(range("-0".to_owned()).0, 416);
    for ignored in [
        "0-3,99999999-",
        "0-3,2-5",
        "4-11\r\nIf-Range: \"old\"",
        "first",
    ] {
        assert!(
            matches!(range(ignored.to_owned()), (200, _, body) if body == bytes),
            "{ignored}"
        );
    }
    let (status, head, _) = server.send(
        "HEAD",
        &server.trace_path(),
        "Host: localhost\r\nRange: bytes=4-11",
    );
    assert!(
        status == 200 && head.contains(&format!("content-length: {}\r", bytes.len())),
        "{head}"
    );
}

#[test]
fn open_grants_another_origin_nothing() {
    let desk = Desk::new();
    let server = desk.open(&desk.trace);

    for (method, status) in [("GET", 200), ("OPTIONS", 405), ("PUT", 405)] {
        let (actual, head, _) = server.send(
            method,
            &server.trace_path(),
            "Host: localhost\r\nOrigin: null",
        );
        assert!(
            actual == status && !head.contains("access-control"),
            "{head}"
        );
        assert!(
            status != 200 || head.contains("cross-origin-resource-policy: same-origin"),
            "{head}"
        );
    }
}

#[test]
fn open_answers_only_its_own_url_under_a_loopback_name() {
    let desk = Desk::new();
    let server = desk.open(&desk.trace);
    let other = desk.open(&desk.trace);
    assert!(
        server.address.starts_with("127.0.0.1:")
            && server.root.len() == 34
            && server.root != other.root
    );

    for (host, status) in [
        ("localhost:9000", 200),
        ("[::1]:1", 200),
        ("example.org", 403),
        ("localhost.example.org", 403),
    ] {
        assert_eq!(
            server.ask(&server.root, &format!("Host: {host}")).0,
            status,
            "{host}"
        );
    }
    for path in [
        "/",
        "/viewer.js",
        &other.root,
        &format!("{}../in/app.json", server.root),
    ] {
        assert_eq!(server.ask(path, "Host: localhost").0, 404, "{path}");
    }
}

#[test]
fn open_converts_a_folder_and_keeps_only_a_large_result_until_the_input_changes() {
    let desk = Desk::new();
    let slices_served = || {
        let server = desk.open(&desk.folder.path("in"));
        let twl = desk.folder.write(
            "served.twl",
            server.ask(&server.trace_path(), "Host: localhost").2,
        );
        agent!["info", twl].json()["slices"].clone()
    };
    let cache = desk.folder.path("cache/tracewell/opened");
    assert_eq!((slices_served(), cache.exists()), (json!(2), false));

    desk.folder
        .write("in/more.json", TRACE.to_owned() + &" ".repeat(16 << 20));
    assert_eq!([slices_served(), slices_served()], [4, 4]);
    assert_eq!(entries(&cache).len(), 1);
    std::fs::remove_file(&desk.trace).unwrap();
    assert_eq!(slices_served(), 2);
}

#[test]
fn a_report_shows_its_summary_as_text_and_reads_back_as_a_trace() {
    let desk = Desk::new();
    let report = desk.report("report.html", &["--title", "A </title> & B"]);
    let page = text(&report);
    assert!(
        page.contains("<title>A &lt;/title&gt; &amp; B</title>")
            && page.contains("<dt>wall time</dt><dd>2.5")
    );
    assert!(page.contains("&lt;b&gt;load") && !page.contains("<b>load"));
    assert_eq!(
        agent!["slices", report].json(),
        agent!["slices", desk.trace].json()
    );

    let cut = desk.folder.write("cut.html", &page[..page.len() - 101]);
    assert!(agent!["info", cut].failure(1).contains("cut short"));
    let clipped = desk.report("clipped.html", &["--begin", "+1.5ms"]);
    assert_eq!(agent!["info", clipped].json()["slices"], 1);
}

#[test]
fn credentials_are_masked_and_counted_unless_that_is_declined() {
    let desk = Desk::new();
    let report = desk.folder.path("masked.html");
    assert!(
        desk.with_viewer(agent!["report", desk.trace, "-o", report])
            .failure(0)
            .contains("credentials: 3\n")
    );
    let events = agent!["events", report].json();
    assert_eq!(
        events[0]["fields"]["url"],
        "https://ann:[masked]@db.example.org/"
    );
    assert!(!events.to_string().contains("hunter2"));
    assert!(
        agent!["events", desk.report("plain.html", &["--no-mask"])]
            .text()
            .contains("hunter2")
    );
}

#[test]
fn redact_removes_each_kind_and_no_other() {
    let desk = Desk::new();
    let words = ["/home/ann", "notes", "db.example.org", "--token", "hunter2"];
    for (kind, kept) in [
        ("args", [true, false, false, false, false]),
        ("paths", [false, false, true, true, true]),
        ("hosts", [true, true, false, true, true]),
        ("commands", [true, true, true, false, true]),
    ] {
        let twl = desk.folder.path("redacted.twl");
        agent!["convert", desk.trace, "--redact", kind, "-o", twl].text();
        let events = agent!["events", twl].json().to_string();
        assert_eq!(
            words.map(|word| events.contains(word)),
            kept,
            "{kind}: {events}"
        );
    }
}

#[test]
fn a_site_grows_by_a_run_each_time_and_keeps_the_newest() {
    let desk = Desk::new();
    let site = desk.report("site/", &["--title", "first"]);
    assert!(text(site.join("index.html")).contains("content=\"traces/run-0001.twl\""));
    desk.folder
        .write("site/traces/run-0001.txt", "the user's own");
    desk.report("site/", &["--title", "second"]);
    desk.report(
        "site/",
        &["--title", "<third>", "--keep", "2", "--end", "+1ms"],
    );

    let kept = [
        ".lock",
        "run-0001.txt",
        "run-0002.json",
        "run-0002.twl",
        "run-0003.json",
        "run-0003.twl",
    ];
    assert_eq!(names(&site.join("traces")), kept);
    let index = text(site.join("index.html"));
    assert!(
        index.contains("<a href=\"run-0003.html\">&lt;third&gt;</a>")
            && !index.contains("run-0001")
    );
    // 2.5 ms fills the chart's 90 units, so 1 ms is 36.
    assert!(
        index.contains("height=\"90.0\"><title>second")
            && index.contains("height=\"36.0\"><title>&lt;third")
    );
}

#[test]
fn a_site_with_no_file_is_the_bare_viewer_and_replaces_nobody_elses_page() {
    let desk = Desk::new();
    let [bare, blog] = ["bare/", "blog/"].map(|name| desk.folder.path(name));
    desk.with_viewer(agent!["report", "-o", bare]).text();
    assert_eq!(
        text(bare.join("index.html")),
        text(repository().join("index.html"))
    );

    desk.folder.write("blog/index.html", "mine");
    assert!(
        desk.with_viewer(agent!["report", "-o", blog])
            .failure(1)
            .contains("is not Tracewell's")
    );
}

#[test]
fn a_trace_in_parts_reads_as_one_and_a_missing_part_is_named() {
    let desk = Desk::new();
    // Text that does not compress, to make 2.4 MB.
    let mut state = 1u64;
    let mut noise = || {
        state = state
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1);
        format!("{:08x}", state >> 32)
    };
    let slice = |ts| json!({"ph": "X", "name": "a", "pid": 1, "tid": 1, "ts": ts, "dur": 1, "args": {"n": (0..1000).map(|_| noise()).collect::<String>()}});
    std::fs::write(
        &desk.trace,
        serde_json::Value::from_iter((0..330).map(slice)).to_string(),
    )
    .unwrap();
    let traces = desk
        .report("site/", &["--split", "1", "--no-mask"])
        .join("traces");
    let parts: Vec<_> = entries(&traces)
        .into_iter()
        .filter(|path| path.to_str().unwrap().contains(".twl."))
        .collect();

    assert_eq!(parts.len(), 3);
    row(
        &agent!["slices"].args(&parts).json(),
        json!({"name": "a", "count": 330}),
    );
    let arguments = |events: serde_json::Value| {
        Vec::from_iter((0..330).map(|index| events[index]["fields"]["n"].to_string()))
    };
    assert!(
        arguments(agent!["events"].args(&parts).json())
            == arguments(agent!["events", desk.trace].json())
    );
    assert!(
        agent!["info", parts[0], parts[2]]
            .failure(1)
            .contains("part 002 of this trace is missing")
    );
}

#[cfg(unix)]
#[test]
fn a_copy_of_a_private_trace_is_private() {
    use std::os::unix::fs::PermissionsExt;
    let sandbox = Sandbox::new();
    let trace = sandbox.write("trace.json", TRACE);
    let copy = sandbox.path("copy.twl");
    std::fs::set_permissions(&trace, PermissionsExt::from_mode(0o600)).unwrap();

    agent!["convert", trace, "-o", copy].text();
    assert_eq!(copy.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
