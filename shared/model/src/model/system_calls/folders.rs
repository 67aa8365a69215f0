//! The rules of the working directory, which recordings and logs of calls both follow.

use std::collections::BTreeSet;
use std::ops::Bound;

/// With this flag, `clone` shares the working directory with the child, and `unshare` stops sharing it.
pub const CLONE_FS: i64 = 0x200;

/// A program that keeps going down and up again makes its folder's name longer each time. Beyond this, only its end is kept.
const MAX_WINDING_PATH_BYTES: usize = 1024;
const STEPS_OF_CUT_PATH: usize = 8;

/// The paths that are known to pass through no symbolic link, because the kernel itself gave them.
///
/// `..` leads to the parent of the real folder. So after `chdir("/a/link")`, the path `../x` need not be `/a/x`.
#[derive(Default)]
pub struct RealPaths(BTreeSet<Box<str>>);

impl RealPaths {
    /// Takes a path from `getcwd`, `/proc` or `strace -y`. The folders above it are then real too.
    pub fn add(&mut self, path: &str) {
        if path.starts_with('/') && !self.0.contains(path) {
            self.0.insert(path.into());
        }
    }

    fn has(&self, folder: &str) -> bool {
        let inside = format!("{folder}/");
        let from_inside = (Bound::Included(inside.as_str()), Bound::Unbounded);
        let first_inside = self.0.range::<str, _>(from_inside).next();
        self.0.contains(folder) || first_inside.is_some_and(|path| path.starts_with(&inside))
    }

    /// The name of the file that `path` leads to from `folder`.
    ///
    /// The folder may be relative itself, and `.` is the folder in which the trace began. A leading `..` takes a name
    /// off a real folder. So `../x` from `/a/b` is `/a/x` if `/a/b` is known to be real, and otherwise `/a/b/../x`.
    pub fn resolve(&self, folder: &str, path: &str) -> String {
        let folder = if path.starts_with('/') { "/" } else { folder };
        let is_absolute = folder.starts_with('/');
        let is_step = |part: &&str| !matches!(*part, "" | ".");
        let mut parts: Vec<&str> = folder.split('/').filter(is_step).collect();
        let mut steps = path.split('/').filter(is_step).peekable();
        // The root is its own parent.
        if is_absolute
            && steps.peek() == Some(&"..")
            && (parts.is_empty() || self.has(&format!("/{}", parts.join("/"))))
        {
            while steps.next_if_eq(&"..").is_some() {
                parts.pop();
            }
        }
        parts.extend(steps);
        match parts.join("/") {
            joined if joined.len() > MAX_WINDING_PATH_BYTES && parts.contains(&"..") => {
                let first_kept = parts.len().saturating_sub(STEPS_OF_CUT_PATH);
                format!("…/{}", parts[first_kept..].join("/"))
            }
            joined if is_absolute => format!("/{joined}"),
            joined if joined.is_empty() => ".".to_owned(),
            joined => joined,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_followed_from_its_folder() {
        let mut real = RealPaths::default();
        real.add("/a/b");
        real.add("/a/link.txt");
        for (folder, path, expected) in [
            ("/a/b", "./x", "/a/b/x"),
            ("/a/b/", ".", "/a/b"),
            ("/a/b", "../x", "/a/x"),
            ("/a", "../../x", "/x"),
            ("/", "../x", "/x"),
            ("/a", "link/../x", "/a/link/../x"),
            ("/a/link", "../x", "/a/link/../x"),
            ("/a", "//b/", "/b"),
            (".", "x", "x"),
            (".", "../x", "../x"),
            ("sub", "..", "sub/.."),
        ] {
            assert_eq!(real.resolve(folder, path), expected, "{path} from {folder}");
        }
    }

    #[test]
    fn going_down_and_up_does_not_make_a_name_grow_for_ever() {
        let real = RealPaths::default();
        let mut folder = "/a".to_owned();
        for step in ["sub", ".."].repeat(1000) {
            folder = real.resolve(&folder, step);
            assert!(folder.len() <= MAX_WINDING_PATH_BYTES + 1);
        }
        assert!(folder.starts_with("…/") && folder.ends_with("/sub/.."));
    }
}
