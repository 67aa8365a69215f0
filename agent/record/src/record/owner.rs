//! Under `sudo`, what the recorder makes belongs to the user who ran `sudo`.

use std::fs::File;
use std::io;
use std::os::unix::fs::{fchown, lchown};
use std::path::Path;

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid, User, geteuid, initgroups, setgid, setuid};
use tempfile::NamedTempFile;

use crate::output::folder_of;

/// A temporary file that only its owner can read, and that can be renamed to `path`.
pub fn private_file_beside(path: &Path) -> io::Result<NamedTempFile> {
    let file = NamedTempFile::new_in(folder_of(path))?;
    give_to_calling_user(file.as_file());
    Ok(file)
}

/// Who ran `sudo`.
fn calling_user() -> Option<(Uid, Gid)> {
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    geteuid()
        .is_root()
        .then(|| Some((id("SUDO_UID")?.into(), id("SUDO_GID")?.into())))?
}

pub fn give_to_calling_user(file: &File) {
    if let Some((user, group)) = calling_user() {
        // Some file systems have no owners.
        let _ = fchown(file, Some(user.into()), Some(group.into()));
    }
}

pub fn give_folder_to_calling_user(folder: &Path) {
    if let Some((user, group)) = calling_user() {
        let _ = lchown(folder, Some(user.into()), Some(group.into()));
    }
}

/// Under `sudo`, gives up root for good.
pub fn become_calling_user() -> Result<()> {
    let Some((user, group)) = calling_user() else {
        return Ok(());
    };
    match User::from_uid(user).ok().flatten() {
        Some(account) => initgroups(&std::ffi::CString::new(account.name.as_str())?, group)?,
        None => nix::unistd::setgroups(&[group])?,
    }
    setgid(group)
        .and_then(|()| setuid(user))
        .context("could not give up root")
}
