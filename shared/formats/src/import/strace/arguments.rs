//! Picks from a call's text the descriptor, path and peer that tables go by. The text itself is kept whole.

use std::borrow::Cow;

use super::line::{Returned, number, take};
use crate::model::system_calls::{Effect, Role, Syscall};
use crate::model::{ArgsWriter, CommandLine};

/// What the importer reads from a call, beyond its time and result.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    OnDescriptor,
    OnPath,
    /// The path is the second argument, and the first is not its folder.
    OnSecondPath,
    AtFolder,
    /// On a socket, with an address.
    Addressed,
    /// Fills in two descriptors.
    Pair,
    Futex,
    Exec,
    Fork,
    Exit,
    Prctl,
    GivesTid,
    GivesPid,
    Other,
}

impl Kind {
    pub fn of(name: &str) -> Self {
        let call = Syscall::named(name);
        match (call.role, call.effect) {
            (Role::Addressed, _) => Self::Addressed,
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
                (_, Some(_), None) => Self::OnDescriptor,
                (_, Some(_), Some(_)) => Self::AtFolder,
                (_, None, Some(0)) => Self::OnPath,
                (_, None, Some(_)) => Self::OnSecondPath,
                (_, None, None) => Self::Other,
            },
        }
    }
}

#[inline]
pub(super) fn pack(kind: Kind, text: &str, result: Option<Returned<'_>>, args: &mut ArgsWriter) {
    args.clear();
    match kind {
        Kind::OnDescriptor => _ = pack_descriptor(text, ("fd", "file"), args),
        Kind::OnPath | Kind::Exec => {
            _ = first_string(text).map(|(path, _)| args.text("path", &path))
        }
        Kind::OnSecondPath => {
            let rest = match first_string(text) {
                Some((_, rest)) if text.starts_with('"') => rest,
                _ => text,
            };
            let second = rest.split_once(", ").map_or("", |(_, second)| second);
            if second.starts_with('"')
                && let Some((path, _)) = first_string(second)
            {
                args.text("path", &path);
            }
        }
        Kind::AtFolder => {
            let rest = pack_descriptor(text, ("fd", "file"), args).unwrap_or(text);
            if let Some(folder) = text.strip_prefix("AT_FDCWD").and_then(description) {
                args.text("cwd", &unescape(folder.0));
            }
            first_string(rest).map(|(path, _)| args.text("path", &path));
        }
        Kind::Addressed => {
            let rest = pack_descriptor(text, ("fd", "file"), args);
            rest.and_then(socket_address)
                .map(|address| args.text("endpoint", &address));
        }
        Kind::Pair => {
            let rest = text
                .split_once('[')
                .and_then(|(_, pair)| pack_descriptor(pair, ("fd0", "file"), args));
            rest.and_then(|rest| number(rest.strip_prefix(", ")?))
                .map(|(fd, _)| args.int("fd1", fd));
        }
        Kind::Futex => _ = number(text).map(|(address, _)| args.int("address", address)),
        _ => {}
    }
    if !text.is_empty() {
        args.text("args", text);
    }
    if let Some(Returned {
        remark,
        error: None,
        ..
    }) = result.filter(|result| !result.remark.is_empty())
    {
        match description(remark).filter(|_| kind != Kind::Fork) {
            Some((file, _)) => args.text("result_file", &unescape(file)),
            None => args.text("remark", remark.trim_ascii_start()),
        };
    }
}

/// Packs `3` or `3</etc/passwd>`, and gives what follows.
#[inline]
fn pack_descriptor<'a>(
    text: &'a str,
    (fd_key, file_key): (&str, &str),
    args: &mut ArgsWriter,
) -> Option<&'a str> {
    let (fd, rest) = number(text)?;
    args.int(fd_key, fd);
    let Some((file, rest)) = description(rest) else {
        return Some(rest);
    };
    args.text(file_key, &unescape(file));
    Some(rest)
}

/// What `-y` prints after a descriptor, less the device numbers of `-yy`. A socket's may hold `->`; a path's never does.
fn description(text: &str) -> Option<(&str, &str)> {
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

fn socket_address(text: &str) -> Option<String> {
    let (host, _) = first_string(text)?;
    let port = text
        .split_once("_port=htons(")
        .and_then(|(_, port)| number(port));
    Some(match port {
        Some((port, _)) if host.contains(':') => format!("[{host}]:{port}"),
        Some((port, _)) => format!("{host}:{port}"),
        None => host.into_owned(),
    })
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
        let (radix, most, code) = escaped
            .strip_prefix('x')
            .map_or((8, 3, escaped), |hex| (16, 2, hex));
        let length = take(code, |byte| char::from(byte).is_digit(radix))
            .0
            .len()
            .min(most);
        rest = if let Ok(byte) = u8::from_str_radix(&code[..length], radix) {
            bytes.push(byte);
            &code[length..]
        } else if let Some(known) = escaped
            .chars()
            .next()
            .and_then(|letter| "ntrvf\\\"".find(letter))
        {
            bytes.push(b"\n\t\r\x0b\x0c\\\""[known]);
            &escaped[1..]
        } else {
            escaped
        };
    }
    bytes.extend(rest.bytes());
    bytes
}

/// The file name of the program that an exec starts, and its command line.
pub(super) fn program(text: &str) -> Option<(String, Option<CommandLine>)> {
    let (path, rest) = first_string(text)?;
    let mut words = Vec::new();
    let mut rest = rest.strip_prefix(", [").unwrap_or_default();
    while let Some((word, after)) = first_string(rest).filter(|_| rest.starts_with('"')) {
        words.push(word);
        rest = after.strip_prefix(", ").unwrap_or_default();
    }
    words.extend(rest.starts_with("...").then_some("...".into()));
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
