//! Starts the user's browser, if there is one to start.

use std::env;
use std::process::{Command, Stdio};

/// False if there is no browser, or no screen for it.
pub fn start(url: &str) -> bool {
    let Some(mut command) = launcher().and_then(as_invoking_user) else { return false };
    let started = command.arg(url).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
    started.map(|mut launcher| std::thread::spawn(move || launcher.wait())).is_ok()
}

fn launcher() -> Option<Command> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty());
    if let Some(browser) = set("BROWSER") {
        Some(Command::new(browser))
    } else if cfg!(target_os = "macos") {
        Some(Command::new("open"))
    } else if cfg!(windows) {
        Some(Command::new("explorer"))
    } else {
        // Without a screen, it would pick a text browser.
        set("DISPLAY").or(set("WAYLAND_DISPLAY")).map(|_| Command::new("xdg-open"))
    }
}

/// Under sudo, the browser is the invoking user's. If that user cannot be found, none is started.
#[cfg(unix)]
fn as_invoking_user(mut command: Command) -> Option<Command> {
    use std::os::unix::process::CommandExt;

    use nix::unistd::{Uid, User, geteuid};

    // In a group of its own, so that Ctrl-C ends the server and not the browser.
    command.process_group(0);
    let Some(invoker) = env::var_os("SUDO_UID") else { return Some(command) };
    // The recorder has given up root by now, but still has root's environment.
    let uid = if geteuid().is_root() { Uid::from_raw(invoker.to_str()?.parse().ok()?) } else { geteuid() };
    let user = User::from_uid(uid).ok()?.filter(|user| !user.uid.is_root())?;
    command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
    command.env("HOME", &user.dir).env("USER", &user.name).env("LOGNAME", &user.name);
    command.env("XDG_RUNTIME_DIR", format!("/run/user/{}", user.uid));
    Some(command)
}

#[cfg(not(unix))]
fn as_invoking_user(command: Command) -> Option<Command> {
    Some(command)
}
