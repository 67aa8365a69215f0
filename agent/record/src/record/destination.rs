//! The name of a file that is written after a command has run. The command may have removed its folder meanwhile.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::owner::give_folder_to_calling_user;
use crate::output::folder_of;

#[derive(Clone)]
pub struct Destination {
    as_given: PathBuf,
    /// The same place from the root, as it was before the command ran.
    from_root: PathBuf,
}

impl Destination {
    pub fn new(path: &Path) -> Self {
        let folder = folder_of(path).canonicalize();
        let from_root = match (folder, path.file_name()) {
            (Ok(folder), Some(name)) => folder.join(name),
            _ => path.to_owned(),
        };
        Self {
            as_given: path.to_owned(),
            from_root,
        }
    }

    /// The path as the user gave it, unless the working directory has been removed and it leads nowhere.
    pub fn path(&self) -> &Path {
        if std::env::current_dir().is_ok() {
            &self.as_given
        } else {
            &self.from_root
        }
    }

    pub fn absolute_path(&self) -> &Path {
        &self.from_root
    }

    /// The path, once its folder exists again.
    pub fn prepare(&self) -> io::Result<&Path> {
        if folder_of(self.path()).is_dir() {
            return Ok(self.path());
        }
        let folder = folder_of(&self.from_root);
        let missing: Vec<&Path> = folder
            .ancestors()
            .take_while(|ancestor| !ancestor.exists())
            .collect();
        fs::create_dir_all(folder)?;
        missing.into_iter().for_each(give_folder_to_calling_user);
        Ok(if folder_of(self.path()).is_dir() {
            self.path()
        } else {
            &self.from_root
        })
    }

    /// Another file in the same folder.
    pub fn map(&self, rename: impl Fn(&Path) -> PathBuf) -> Self {
        Self {
            as_given: rename(&self.as_given),
            from_root: rename(&self.from_root),
        }
    }
}

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
