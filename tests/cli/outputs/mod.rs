//! What every command that writes promises: it destroys nothing, leaves nothing behind, and keeps private data private.

mod inputs;
mod privacy;
mod signals;
mod site;

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{AGENT, Run, Sandbox, repository};

const NOBODY: u32 = 65534;

const TRACE: &str = r#"[{"ph":"X","name":"load","pid":1,"tid":1,"ts":0,"dur":1000},
{"ph":"X","name":"parse","pid":1,"tid":1,"ts":2000,"dur":500}]"#;

/// Each way to write one file from the input `IN`. The output's name follows.
const WRITERS: [&str; 15] = [
    "tasks IN -o",
    "slices IN --format csv -o",
    "why IN -o",
    "info IN -o",
    "events IN -o",
    "latency IN --start load --stop parse -o",
    "systime IN ../viewer/calls.log -o",
    "query 'select name from slices' IN -o",
    "diff IN other.json -o",
    "diff --before other.json --after IN -o",
    "diff other.json IN --flame",
    "convert IN --to twl -o",
    "convert IN --to sqlite -o",
    "report IN -o",
    "report --diff IN other.json -o",
];

/// A folder that holds `in.json` and `other.json`, in which one user runs shell commands.
struct Desk {
    sandbox: Sandbox,
    user: Option<u32>,
}

impl Desk {
    /// One for whoever runs the tests and, if that is root, one for an ordinary user.
    fn for_each_user() -> Vec<Self> {
        let mut desks = vec![Self::of(None)];
        if nix::unistd::geteuid().is_root() {
            desks.push(Self::of(Some(NOBODY)));
        }
        desks
    }

    fn of(user: Option<u32>) -> Self {
        let sandbox = Sandbox::new();
        sandbox.write(
            "viewer/index.html",
            fs::read(repository().join("index.html")).unwrap(),
        );
        for name in ["viewer.js", "viewer.wasm", "viewer.css", "example.twl"] {
            sandbox.write(&format!("viewer/{name}"), name);
        }
        sandbox.write("viewer/trace.json", TRACE);
        sandbox.write("viewer/calls.log", "7 0.001000 getpid() = 7 <0.000010>\n");
        // Other users may not reach the build folder.
        if fs::hard_link(AGENT, sandbox.path("viewer/agent")).is_err() {
            Command::new("cp")
                .arg(AGENT)
                .arg(sandbox.path("viewer/agent"))
                .text();
        }
        Command::new("chmod")
            .args(["-R", "a+rX"])
            .arg(sandbox.path(""))
            .text();
        fs::create_dir(sandbox.path("work")).unwrap();
        fs::set_permissions(sandbox.path("work"), Permissions::from_mode(0o777)).unwrap();

        let desk = Self { sandbox, user };
        desk.run("cat ../viewer/trace.json > in.json; cat in.json > other.json; mkdir tmp");
        desk
    }

    fn shell(&self, script: &str) -> Command {
        let viewer = self.sandbox.path("viewer");
        let mut shell = Command::new("sh");
        shell
            .args(["-ec", &format!("umask 022; {script}")])
            .current_dir(self.path(""));
        shell.env(
            "PATH",
            format!("{}:{}", viewer.display(), std::env::var("PATH").unwrap()),
        );
        shell
            .env("TRACEWELL_VIEWER_DIR", viewer)
            .env("TMPDIR", self.path("tmp"))
            .env("XDG_CACHE_HOME", self.path("tmp"));
        if let Some(user) = self.user {
            shell.uid(user).gid(user);
        }
        shell
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        self.shell(script).text()
    }

    /// Runs a command that must fail with `status` and change nothing, and gives its message.
    #[track_caller]
    fn refused(&self, script: &str, status: i32) -> String {
        let before = self.files();
        let message = self.shell(script).failure(status);
        assert!(self.files() == before, "`{script}` changed a file");
        message
    }

    fn path(&self, name: &str) -> PathBuf {
        self.sandbox.path("work").join(name)
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    #[track_caller]
    fn mode(&self, name: &str) -> String {
        format!("{:o}", self.path(name).metadata().unwrap().mode() & 0o777)
    }

    /// Every file and folder, hidden ones too, with its content.
    fn files(&self) -> BTreeMap<String, Vec<u8>> {
        let mut files = BTreeMap::new();
        for entry in walkdir::WalkDir::new(self.path("")).min_depth(1) {
            let path = entry.unwrap().into_path();
            let name = path
                .strip_prefix(self.path(""))
                .unwrap()
                .to_str()
                .unwrap()
                .to_owned();
            files.insert(name, fs::read(path).unwrap_or_default());
        }
        files
    }
}
