//! The rules of the working directory, which recordings and logs of calls both follow.

/// With this flag, `clone` shares the working directory with the child, and `unshare` stops sharing it.
pub const CLONE_FS: i64 = 0x200;

/// The name of the file that `path` leads to from `folder`.
///
/// The folder may be relative itself, and `.` is the folder in which the trace began. A leading `..` takes a name off
/// the folder, as in a shell's `cd`. So `../x` from `/a/b` is `/a/x`, and from `.` it stays `../x`.
pub fn resolve_path(folder: &str, path: &str) -> String {
    let folder = if path.starts_with('/') { "/" } else { folder };
    let is_absolute = folder.starts_with('/');
    let is_step = |part: &&str| !matches!(*part, "" | ".");
    let mut parts: Vec<&str> = folder.split('/').filter(is_step).collect();
    let mut steps = path.split('/').filter(is_step).peekable();
    while steps.peek() == Some(&"..") {
        match parts.last() {
            Some(&last) if last != ".." => _ = parts.pop(),
            // The root is its own parent.
            None if is_absolute => {}
            _ => break,
        }
        steps.next();
    }
    parts.extend(steps);
    match parts.join("/") {
        joined if is_absolute => format!("/{joined}"),
        joined if joined.is_empty() => ".".to_owned(),
        joined => joined,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_followed_from_its_folder() {
        for (folder, path, expected) in [
            ("/a/b", "./x", "/a/b/x"),
            ("/a/b/", ".", "/a/b"),
            ("/a/b", "../x", "/a/x"),
            ("/a", "../../x", "/x"),
            ("/a", "link/../x", "/a/link/../x"),
            ("/a", "//b/", "/b"),
            (".", "x", "x"),
            ("sub", "..", "."),
            ("sub", "../../../x", "../../x"),
        ] {
            assert_eq!(resolve_path(folder, path), expected, "{path} from {folder}");
        }
    }
}
