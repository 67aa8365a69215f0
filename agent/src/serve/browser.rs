//! Starts the user's browser, if there is one to start.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::peer;

/// How long a browser has to read the page that redirects it.
const REDIRECT_PAGE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Browser {
    command: Command,
    /// True if the command is macOS's `osascript`, which reads what to open from its standard input.
    takes_script: bool,
    /// The user that it will run as, on Unix.
    pub uid: Option<u32>,
}

impl Browser {
    /// None if there is no browser, or no screen for it.
    pub fn find() -> Option<Self> {
        let chosen = variable("BROWSER");
        let takes_script = chosen.is_none() && cfg!(target_os = "macos");
        let mut command = Command::new(chosen.or_else(|| system_launcher().map(OsString::from))?);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        Self {
            command,
            takes_script,
            uid: peer::own_uid(),
        }
        .for_invoking_user()
    }

    /// Puts the URL on the browser's command line.
    pub fn open(mut self, url: impl AsRef<OsStr>) -> io::Result<()> {
        self.command.arg(url).spawn().map(reap)
    }

    /// Keeps the URL off every command line.
    pub fn open_secretly(mut self, url: &str) -> io::Result<()> {
        if self.takes_script {
            let mut launcher = self.command.stdin(Stdio::piped()).spawn()?;
            let mut script = launcher.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
            reap(launcher);
            return writeln!(script, "open location \"{url}\"");
        }
        // Only its owner can read it. `TMPDIR` is not used, because under sudo it may be closed to the browser's user.
        let mut page = tempfile::Builder::new()
            .prefix("tracewell-")
            .suffix(".html")
            .tempfile_in("/tmp")?;
        writeln!(
            page,
            r#"<!doctype html><meta http-equiv="refresh" content="0;url={url}"><a href="{url}">Open</a>"#
        )?;
        #[cfg(unix)]
        std::os::unix::fs::fchown(page.as_file(), self.uid, None)?;
        self.open(page.path())?;
        std::thread::spawn(move || {
            std::thread::sleep(REDIRECT_PAGE_LIFETIME);
            drop(page);
        });
        Ok(())
    }

    /// Under sudo, the browser is the invoking user's. If that user cannot be found, none is started.
    #[cfg(unix)]
    fn for_invoking_user(mut self) -> Option<Self> {
        use std::os::unix::process::CommandExt;

        use nix::unistd::{Uid, User, geteuid};

        // In a group of its own, so that Ctrl-C ends the server and not the browser.
        self.command.process_group(0);
        let Some(invoker) = env::var_os("SUDO_UID") else {
            return Some(self);
        };
        // The recorder has given up root by now, but still has root's environment.
        let uid = if geteuid().is_root() {
            Uid::from_raw(invoker.to_str()?.parse().ok()?)
        } else {
            geteuid()
        };
        let user = User::from_uid(uid)
            .ok()?
            .filter(|user| !user.uid.is_root())?;
        self.command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        self.command
            .env("HOME", &user.dir)
            .env("USER", &user.name)
            .env("LOGNAME", &user.name);
        self.command
            .env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.uid));
        self.uid = Some(user.uid.as_raw());
        Some(self)
    }

    #[cfg(not(unix))]
    fn for_invoking_user(self) -> Option<Self> {
        Some(self)
    }
}

fn variable(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}

fn system_launcher() -> Option<&'static str> {
    if cfg!(target_os = "macos") {
        Some("osascript")
    } else if cfg!(windows) {
        Some("explorer")
    } else {
        // Without a screen, it would pick a text browser.
        variable("DISPLAY")
            .or(variable("WAYLAND_DISPLAY"))
            .map(|_| "xdg-open")
    }
}

fn reap(mut launcher: Child) {
    std::thread::spawn(move || launcher.wait());
}
