//! A file that has no name until it is whole. However the agent ends before that, nothing of it is left.

use std::fs::{File, Metadata};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{Audience, HeldSignals};

/// How the name begins that a draft has for a moment, on its way to its target.
pub const HIDDEN_PREFIX: &str = ".tracewell";
/// As many symbolic links as Linux follows.
const MAX_LINKS: usize = 40;

pub struct Draft {
    file: File,
    target: PathBuf,
    audience: Audience,
}

impl Draft {
    /// If `target` is a symbolic link, the draft will replace the file that it points to.
    pub fn new(target: &Path, audience: Audience) -> io::Result<Self> {
        let target = follow_links(target)?;
        Self::stored_in(folder_of(&target), &target, audience)
    }

    /// For a target whose folder will be created just before the draft is published.
    pub fn ahead_of_folder(target: &Path, audience: Audience) -> io::Result<Self> {
        let target = follow_links(target)?;
        let nearest = target.ancestors().skip(1).find(|folder| folder.is_dir());
        Self::stored_in(nearest.unwrap_or(Path::new(".")), &target, audience)
    }

    fn stored_in(folder: &Path, target: &Path, audience: Audience) -> io::Result<Self> {
        // Without `O_TMPFILE`, the file is created under a name and then unlinked.
        let _held = HeldSignals::hold();
        Ok(Self {
            file: tempfile::tempfile_in(folder)?,
            target: target.to_owned(),
            audience,
        })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Puts the file in its target's place, in one step.
    pub fn publish(&self) -> io::Result<()> {
        let _held = HeldSignals::hold();
        let replaced = self.target.metadata().ok();
        let mut names = tempfile::Builder::new();
        names.prefix(HIDDEN_PREFIX);

        // Only a rename replaces a file in one step, so the draft first gets a hidden name.
        #[cfg(target_os = "linux")]
        {
            self.set_permissions(&self.file, replaced.as_ref())?;
            if let Ok(linked) =
                names.make_in(folder_of(&self.target), |name| link(&self.file, name))
            {
                return Ok(linked.into_temp_path().persist(&self.target)?);
            }
        }
        // Other systems, and file systems such as NFS, cannot give a name to a file that has none.
        Ok(self
            .named_copy(&mut names, replaced.as_ref())?
            .persist(&self.target)?)
    }

    fn named_copy(
        &self,
        names: &mut tempfile::Builder,
        replaced: Option<&Metadata>,
    ) -> io::Result<TempPath> {
        #[cfg(unix)]
        if self.takes_default_permissions(replaced) {
            names.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
        }
        let mut copy = names.tempfile_in(folder_of(&self.target))?;
        self.set_permissions(copy.as_file(), replaced)?;
        let mut content = &self.file;
        content.rewind()?;
        io::copy(&mut content, copy.as_file_mut())?;
        Ok(copy.into_temp_path())
    }

    /// True if the permissions are left to the umask, or to the folder's default access control list.
    fn takes_default_permissions(&self, replaced: Option<&Metadata>) -> bool {
        replaced.is_none() && self.audience == Audience::Everyone
    }

    /// A file that replaces another keeps its owner, group and permissions, less any readers outside the audience.
    fn set_permissions(&self, file: &File, replaced: Option<&Metadata>) -> io::Result<()> {
        #[cfg(unix)]
        if let Some(replaced) = replaced {
            use std::os::unix::fs::{MetadataExt, fchown};

            let audience = self
                .audience
                .shared_with(Audience::of(&self.target, replaced));
            if audience == Audience::Everyone {
                // Where this is not allowed the file has the writer's group, which could read the old one too.
                let _ = fchown(file, None, Some(replaced.gid()));
            }
            audience.limit(file, replaced.mode() & 0o777)?;
            // An owner can always read a file, so it is given back only if the inputs were no secret from them.
            if self.audience == Audience::Everyone {
                let _ = fchown(file, Some(replaced.uid()), None);
            }
            return Ok(());
        }
        if self.takes_default_permissions(replaced) {
            Ok(())
        } else {
            self.audience.limit_new(file)
        }
    }
}

/// Gives a name to a file that was opened with `O_TMPFILE`.
#[cfg(target_os = "linux")]
fn link(file: &File, name: &Path) -> io::Result<()> {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, linkat};
    Ok(linkat(
        CWD,
        format!("/proc/self/fd/{}", file.as_raw_fd()),
        CWD,
        name,
        AtFlags::SYMLINK_FOLLOW,
    )?)
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|folder| !folder.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// The path that writing to `path` would write to. Unlike `canonicalize`, this works if there is no file there yet.
pub fn follow_links(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match path.read_link() {
            Ok(target) => path = folder_of(&path).join(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

#[cfg(all(test, unix))]
mod tests {
    use std::io::Write;
    use std::os::unix::fs::MetadataExt;

    use super::*;

    /// A file that was created under a name and then unlinked is what a file system without `O_TMPFILE` gives.
    #[test]
    fn a_draft_that_cannot_be_linked_is_copied_into_place() {
        let folder = tempfile::tempdir().unwrap();
        let target = folder.path().join("out");
        std::fs::write(&target, "old").unwrap();
        let mut file = tempfile::NamedTempFile::new_in(&folder)
            .unwrap()
            .into_file();
        file.write_all(b"new").unwrap();

        Draft {
            file,
            target: target.clone(),
            audience: Audience::Nobody,
        }
        .publish()
        .unwrap();

        assert_eq!(std::fs::read(&target).unwrap(), b"new");
        assert_eq!(target.metadata().unwrap().mode() & 0o777, 0o600);
        assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    }
}
