//! Who may read a file. What is made from a trace is given no more readers than the trace has.

use std::fs::{DirBuilder, File, Metadata};
use std::io;
use std::path::Path;

/// The users who may read a file, besides its owner.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Everyone,
    /// The members of the group with this id.
    #[cfg_attr(not(unix), allow(dead_code))]
    Group(u32),
    Nobody,
}

impl Audience {
    /// Those who are in both audiences, as far as permission bits can express that.
    pub fn shared_with(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everyone, narrower) | (narrower, Self::Everyone) => narrower,
            _ if self == other => self,
            _ => Self::Nobody,
        }
    }

    /// Creates a folder and its missing parents. Folders that exist stay as they are.
    pub fn create_folder(self, path: &Path) -> io::Result<()> {
        if path.as_os_str().is_empty() || path.is_dir() {
            return Ok(());
        }
        if let Some(parent) = path.parent() {
            self.create_folder(parent)?;
        }
        match self.create_one_folder(path) {
            // Another job may have been quicker.
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists && path.is_dir() => Ok(()),
            result => result,
        }
    }

    /// Creates an empty file, unless one is there. That one stays as it is.
    pub fn create_empty_file(self, path: &Path) -> io::Result<()> {
        match File::create_new(path) {
            Ok(_) if self == Self::Everyone => Ok(()),
            Ok(file) => self.limit_new(&file),
            Err(cause) if cause.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            Err(cause) => Err(cause),
        }
    }
}

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};

    use nix::sys::stat::{Mode, umask};

    use super::{Audience, DirBuilder, File, Metadata, Path, io};

    const GROUP_BITS: u32 = 0o070;
    const OTHER_BITS: u32 = 0o007;

    impl Audience {
        /// The audience of the file or folder at `path`, whose metadata is given.
        pub fn of(path: &Path, metadata: &Metadata) -> Self {
            let group_reads = metadata.mode() & 0o040 != 0;
            let others_read = metadata.mode() & 0o004 != 0;
            if group_reads && others_read {
                Self::Everyone
            } else if group_reads && !has_acl(path) {
                Self::Group(metadata.gid())
            } else {
                Self::Nobody
            }
        }

        /// Sets the permissions of a new file to `mode`, less what would let in anyone outside this audience.
        pub(in crate::output) fn limit(self, file: &File, mode: u32) -> io::Result<()> {
            let forbidden = match self {
                Self::Everyone => 0,
                Self::Group(group) if give_to_group(file, group) => OTHER_BITS,
                Self::Group(_) | Self::Nobody => GROUP_BITS | OTHER_BITS,
            };
            // Some file systems, such as FAT, have no permissions to set. There the mount decides who may read.
            match file.set_permissions(Permissions::from_mode(mode & !forbidden)) {
                Err(cause)
                    if matches!(
                        cause.kind(),
                        io::ErrorKind::PermissionDenied | io::ErrorKind::Unsupported
                    ) =>
                {
                    Ok(())
                }
                result => result,
            }
        }

        /// Gives a file the usual permissions of a new one, limited to this audience.
        pub(in crate::output) fn limit_new(self, file: &File) -> io::Result<()> {
            self.limit(file, 0o666 & !current_umask())
        }

        /// Runs code that creates files by itself. If the audience is limited, only their owner may read them.
        pub fn limiting_new_files<T>(self, work: impl FnOnce() -> T) -> T {
            if self == Self::Everyone {
                return work();
            }
            let earlier = umask(Mode::S_IRWXG | Mode::S_IRWXO);
            let result = work();
            umask(earlier);
            result
        }

        pub(super) fn create_one_folder(self, path: &Path) -> io::Result<()> {
            if self == Self::Everyone {
                return DirBuilder::new().create(path);
            }
            DirBuilder::new().mode(0o700).create(path)?;
            let folder = File::open(path)?;
            let inherited_setgid = folder.metadata()?.mode() & 0o2000;
            self.limit(&folder, inherited_setgid | (0o777 & !current_umask()))
        }
    }

    /// The mask can only be read by setting it.
    #[allow(clippy::useless_conversion, reason = "`mode_t` has 16 bits on macOS")]
    fn current_umask() -> u32 {
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        mask.bits().into()
    }

    /// True if the file's group bits now stand for exactly this group.
    fn give_to_group(file: &File, group: u32) -> bool {
        fchown(file, None, Some(group)).is_ok() && !file_has_acl(file)
    }

    /// With an access control list, the group bits are an upper bound for the users and groups that it names, and say
    /// nothing about the file's own group.
    #[cfg(target_os = "linux")]
    const ACL: &str = "system.posix_acl_access";

    #[cfg(target_os = "linux")]
    fn has_acl(path: &Path) -> bool {
        rustix::fs::getxattr(path, ACL, &mut [0u8; 0]).is_ok()
    }

    #[cfg(target_os = "linux")]
    fn file_has_acl(file: &File) -> bool {
        rustix::fs::fgetxattr(file, ACL, &mut [0u8; 0]).is_ok()
    }

    #[cfg(not(target_os = "linux"))]
    fn has_acl(_path: &Path) -> bool {
        false
    }

    #[cfg(not(target_os = "linux"))]
    fn file_has_acl(_file: &File) -> bool {
        false
    }
}

/// On Windows a new file takes its permissions from its folder.
#[cfg(not(unix))]
impl Audience {
    pub fn of(_path: &Path, _metadata: &Metadata) -> Self {
        Self::Everyone
    }

    pub(super) fn limit_new(self, _file: &File) -> io::Result<()> {
        Ok(())
    }

    pub fn limiting_new_files<T>(self, work: impl FnOnce() -> T) -> T {
        work()
    }

    fn create_one_folder(self, path: &Path) -> io::Result<()> {
        DirBuilder::new().create(path)
    }
}
