//! Picks from a call's text the descriptor and path that tables go by. The text itself is
//! kept whole.

use std::borrow::Cow;

use super::line::{Returned, number, take};
use super::sockets::annotated_name;
use crate::import::open_files::Concern;
use crate::model::system_calls::futex::FutexCall;
use crate::model::system_calls::{Effect, Role, Syscall};
use crate::model::{ArgsWriter, CommandLine};

/// What the importer reads from a call, beyond its time and result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    OnDescriptor,
    /// Like `OnDescriptor`. What it writes may land in the log.
    Write,
    /// Like `OnDescriptor`. A child's output may land before its buffer.
    Read,
    /// Between two descriptors. The second is the argument with this index.
    Copy(usize),
    /// `symlinkat`, whose folder and path follow the link's target.
    AtSecondFolder,
    OnPath,
    /// The path is the second argument, and the first is not its folder.
    OnSecondPath,
    AtFolder,
    /// Fills in two descriptors.
    Pair,
    Futex,
    Exec,
    Fork,
    Exit,
    Wait,
    Prctl,
    GivesTid,
    GivesPid,
    GivesFolder,
    Other,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        let call = Syscall::named(name);
        if let Some(index) = call.other_fd {
            return Self::Copy(index);
        }
        match (call.role, call.effect) {
            (Role::Futex, _) => Self::Futex,
            (Role::Exec, _) => Self::Exec,
            (Role::Fork, _) => Self::Fork,
            (Role::ExitThread | Role::ExitProcess, _) => Self::Exit,
            (_, Effect::Pair(..)) => Self::Pair,
            // The object has no path, so tables list it under its name.
            (_, Effect::CreateNamed(_)) => Self::OnPath,
            _ => match (name, call.fd, call.path) {
                ("prctl", ..) => Self::Prctl,
                ("gettid" | "set_tid_address", ..) => Self::GivesTid,
                ("getpid", ..) => Self::GivesPid,
                ("getcwd", ..) => Self::GivesFolder,
                ("write" | "writev", ..) => Self::Write,
                ("read", ..) => Self::Read,
                ("wait4" | "waitpid", ..) => Self::Wait,
                (_, Some(1), Some(_)) => Self::AtSecondFolder,
                (_, Some(_), None) => Self::OnDescriptor,
                (_, Some(_), Some(_)) => Self::AtFolder,
                (_, None, Some(0)) => Self::OnPath,
                (_, None, Some(_)) => Self::OnSecondPath,
                (_, None, None) => Self::Other,
            },
        }
    }
}

/// `concern` is what is known of the call's socket, or of the descriptors that it watched.
#[inline]
pub(super) fn pack(
    kind: Kind,
    text: &str,
    result: Option<Returned<'_>>,
    concern: Option<Concern>,
    args: &mut ArgsWriter,
) {
    args.clear();
    match kind {
        Kind::OnDescriptor | Kind::Read | Kind::Write => {
            pack_first_descriptor(text, concern, args);
        }
        Kind::Copy(index) => {
            // The arguments between the two descriptors are offsets, which hold no comma.
            if let Some(rest) = pack_first_descriptor(text, concern, args)
                && let Some(other) = rest.splitn(index + 1, ", ").nth(index)
                && let Some((fd, rest)) = number(other)
            {
                args.int("other_fd", fd);
                if let Some((file, _)) = description(rest) {
                    args.text("other_file", &annotated_name(unescape(file)));
                }
            }
        }
        Kind::OnPath | Kind::Exec => pack_path(text, args),
        Kind::OnSecondPath => pack_second_path(text, args),
        Kind::AtFolder => pack_folder_and_path(text, args),
        Kind::AtSecondFolder => {
            if let Some(rest) = first_string(text).and_then(|(_, rest)| rest.strip_prefix(", ")) {
                pack_folder_and_path(rest, args);
            }
        }
        Kind::Pair => {
            if let Some((_, pair)) = text.split_once('[')
                && let Some(rest) = pack_descriptor(pair, "fd0", args)
                && let Some((fd, _)) = rest.strip_prefix(", ").and_then(number)
            {
                args.int("fd1", fd);
            }
        }
        Kind::GivesFolder => {
            if let Some((folder, rest)) = first_string(text)
                && folder.starts_with('/')
                && !folder.ends_with("...")
                && rest.starts_with(',')
            {
                args.text("cwd", &folder);
            }
        }
        Kind::Futex => {
            if let Some(call) = FutexCall::from_text(text) {
                call.write(args);
            } else if let Some((address, _)) = number(text) {
                FutexCall::write_address(address as u64, args);
            }
        }
        _ => {
            if let Some(concern) = concern {
                concern.write(args);
            }
        }
    }
    if !text.is_empty() {
        args.text("args", text);
    }
    if let Some(result) = result
        && result.error.is_none()
        && !result.remark.is_empty()
    {
        // After the result of a fork, the angle brackets hold the child's name, not a file.
        match description(result.remark) {
            Some((file, _)) if kind != Kind::Fork => {
                args.text("result_file", &annotated_name(unescape(file)))
            }
            _ => args.text("remark", result.remark.trim_ascii_start()),
        };
    }
}

#[inline]
fn pack_folder_and_path(text: &str, args: &mut ArgsWriter) {
    let rest = pack_descriptor(text, "fd", args).unwrap_or(text);
    if let Some((folder, _)) = text.strip_prefix("AT_FDCWD").and_then(description) {
        args.text("cwd", &unescape(folder));
    }
    pack_path(rest, args);
}

#[inline]
fn pack_path(text: &str, args: &mut ArgsWriter) {
    if let Some((path, _)) = first_string(text) {
        args.text("path", &path);
    }
}

/// The first argument may be a string with a comma in it, and the second may be `NULL`.
fn pack_second_path(text: &str, args: &mut ArgsWriter) {
    let after_first_string = match first_string(text) {
        Some((_, rest)) if text.starts_with('"') => rest,
        _ => text,
    };
    if let Some((_, second)) = after_first_string.split_once(", ")
        && second.starts_with('"')
    {
        pack_path(second, args);
    }
}

/// As [`pack_descriptor`], except that a `concern` takes the place of what `-y` says.
#[inline]
fn pack_first_descriptor<'a>(
    text: &'a str,
    concern: Option<Concern>,
    args: &mut ArgsWriter,
) -> Option<&'a str> {
    let Some(concern) = concern else {
        return pack_descriptor(text, "fd", args);
    };
    let (fd, rest) = number(text)?;
    args.int("fd", fd);
    concern.write(args);
    Some(description(rest).map_or(rest, |(_, rest)| rest))
}

/// Packs `3` or `3</etc/passwd>`, and gives what follows.
#[inline]
fn pack_descriptor<'a>(text: &'a str, fd_key: &str, args: &mut ArgsWriter) -> Option<&'a str> {
    let (fd, rest) = number(text)?;
    args.int(fd_key, fd);
    let Some((file, rest)) = description(rest) else {
        return Some(rest);
    };
    args.text("file", &unescape(file));
    Some(rest)
}

/// Splits what `-y` prints after a descriptor from the text that follows. The device numbers of
/// `-yy` are dropped, so `</dev/null<char 1:3>>` gives `/dev/null`. A socket's description may hold
/// `->`, which does not end it. A path never does, since strace escapes it.
pub(super) fn description(text: &str) -> Option<(&str, &str)> {
    let inside = text.strip_prefix('<')?;
    let is_path = inside.starts_with(['/', '\\']);
    let ends = |&(at, mark): &(usize, &str)| is_path || mark == "<" || !inside[..at].ends_with('-');
    let (end, _) = inside.match_indices(['<', '>']).find(ends)?;
    let rest = &inside[end..];
    Some((
        &inside[..end],
        rest.split_once('>')?.1.trim_start_matches('>'),
    ))
}

/// The first quoted string, with `...` if strace cut it, and what follows.
#[inline]
pub(super) fn first_string(text: &str) -> Option<(Cow<'_, str>, &str)> {
    let inside = &text[memchr::memchr(b'"', text.as_bytes())? + 1..];
    let mut end = 0;
    loop {
        end += memchr::memchr2(b'"', b'\\', inside.as_bytes().get(end..)?)?;
        if inside.as_bytes()[end] == b'"' {
            break;
        }
        end += 2;
    }
    let string = unescape(&inside[..end]);
    let rest = &inside[end + 1..];
    Some(match rest.strip_prefix("...") {
        Some(rest) => (string + "...", rest),
        None => (string, rest),
    })
}

pub(super) fn ends_in_string(mut text: &str) -> bool {
    while let Some((_, rest)) = first_string(text) {
        text = rest;
    }
    text.contains('"')
}

#[inline]
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if !text.contains('\\') {
        return text.into();
    }
    String::from_utf8_lossy(&unescape_bytes(text))
        .into_owned()
        .into()
}

/// The bytes that the inside of one of strace's quoted strings stands for.
pub(crate) fn unescape_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(text.len());
    let mut rest = text;
    while let Some((plain, escaped)) = rest.split_once('\\') {
        bytes.extend(plain.bytes());
        rest = match first_escape(escaped) {
            Some((byte, after)) => {
                bytes.push(byte);
                after
            }
            None => escaped,
        };
    }
    bytes.extend(rest.bytes());
    bytes
}

/// Decodes what follows a backslash: `x1b`, octal as in `33`, or a letter as in C. Also returns the
/// text after it.
fn first_escape(escaped: &str) -> Option<(u8, &str)> {
    let (radix, max_digits, code) = match escaped.strip_prefix('x') {
        Some(hex) => (16, 2, hex),
        None => (8, 3, escaped),
    };
    let (digits, _) = take(code, |byte| char::from(byte).is_digit(radix));
    let (digits, after) = code.split_at(digits.len().min(max_digits));
    if let Ok(byte) = u8::from_str_radix(digits, radix) {
        return Some((byte, after));
    }
    let byte = match escaped.bytes().next()? {
        b'n' => b'\n',
        b't' => b'\t',
        b'r' => b'\r',
        b'v' => 0x0b,
        b'f' => 0x0c,
        itself @ (b'\\' | b'"') => itself,
        _ => return None,
    };
    Some((byte, &escaped[1..]))
}

/// The file name of the program that an exec starts, and its command line.
pub(super) fn program(text: &str) -> Option<(String, Option<CommandLine>)> {
    let (path, rest) = first_string(text)?;
    let mut words = Vec::new();
    let mut rest = rest.strip_prefix(", [").unwrap_or_default();
    while rest.starts_with('"')
        && let Some((word, after)) = first_string(rest)
    {
        words.push(word);
        rest = after.strip_prefix(", ").unwrap_or_default();
    }
    if rest.starts_with("...") {
        words.push("...".into());
    }
    let path = if path.is_empty() {
        words.first()?
    } else {
        &path
    };
    Some((
        path.rsplit('/').next()?.to_owned(),
        (!words.is_empty()).then(|| CommandLine::from_arguments(&words)),
    ))
}

/// Whether a clone's flags, by name or as `-X raw` prints them, hold `CLONE_THREAD`.
pub(super) fn makes_thread(text: &str) -> bool {
    const CLONE_THREAD: i64 = 0x10000;
    let raw = text
        .split_once("flags=")
        .and_then(|(_, flags)| number(flags));
    text.contains("CLONE_THREAD") || raw.is_some_and(|(flags, _)| flags & CLONE_THREAD != 0)
}
