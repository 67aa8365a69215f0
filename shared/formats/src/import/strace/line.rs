//! The grammar of one line: `[pid] [stamp] [(+ gap)] [[number]] [[address]] body`.

use crate::time::{SECONDS, parse_decimal};

/// A process id has at most 7 digits, so a longer number is a time in whole seconds.
const MAX_PID_DIGITS: usize = 7;
/// strace pads a process id to 5 columns, and the seconds of `-r` to 6.
const PID_COLUMNS: usize = 5;
const GAP_COLUMNS: usize = 6;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Clock {
    TimeOfDay,
    Epoch,
    /// Each stamp is the time since the line before.
    Gaps,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    pub ns: i64,
    /// What this stamp by itself suggests; a log's first stamp decides.
    pub clock: Clock,
    /// Coarser than microseconds.
    pub is_coarse: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[doc(hidden)]
pub struct Line<'a> {
    pub tid: Option<i64>,
    /// The thread's name, which `-Y` prints after its id.
    pub comm: Option<&'a str>,
    pub stamp: Option<Stamp>,
    pub body: Body<'a>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Body<'a> {
    /// `rest` follows the opening parenthesis.
    Call {
        name: &'a str,
        rest: &'a str,
    },
    Resumed {
        name: &'a str,
        rest: &'a str,
    },
    Signal {
        name: &'a str,
        details: &'a str,
    },
    Exited {
        status: i64,
    },
    Killed {
        signal: &'a str,
    },
    /// Another thread called `execve`, and goes on under this id.
    Superseded {
        by_tid: i64,
    },
}

/// How the text of a call ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending<'a> {
    Returned {
        args: &'a str,
        result: Returned<'a>,
        dur_ns: Option<i64>,
    },
    Unfinished {
        args: &'a str,
    },
    /// Other output broke in, or the file ends.
    Broken,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Returned<'a> {
    /// `None` where strace printed `?`.
    pub value: Option<i64>,
    pub error: Option<&'a str>,
    /// All that follows the value, such as `</etc/passwd>` or ` (Timeout)`.
    pub remark: &'a str,
}

/// Splits before the first byte that `is_part` does not hold for. It must treat all bytes above 127
/// alike.
#[inline]
pub(super) fn take(text: &str, is_part: impl Fn(u8) -> bool) -> (&str, &str) {
    text.split_at(
        text.bytes()
            .position(|byte| !is_part(byte))
            .unwrap_or(text.len()),
    )
}

#[inline]
fn digits(text: &str) -> (&str, &str) {
    take(text, |byte| byte.is_ascii_digit())
}

#[inline]
fn word(text: &str) -> (&str, &str) {
    take(text, |byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// A decimal, octal or hexadecimal number at the start of `text`, and what follows it.
#[inline]
pub(super) fn number(text: &str) -> Option<(i64, &str)> {
    let (is_negative, text) = text
        .strip_prefix('-')
        .map_or((false, text), |rest| (true, rest));
    let (radix, (figures, rest)) = match text.strip_prefix("0x") {
        Some(hex) => (16, take(hex, |byte| byte.is_ascii_hexdigit())),
        None => (if text.starts_with('0') { 8 } else { 10 }, digits(text)),
    };
    let value = u64::from_str_radix(figures, radix).ok()? as i64;
    let value = if is_negative {
        value.wrapping_neg()
    } else {
        value
    };
    Some((value, rest))
}

#[inline]
pub(super) fn parse(text: &str) -> Option<Line<'_>> {
    let (tid, comm, rest) = match thread(text) {
        Some((tid, comm, rest)) => (Some(tid), comm, rest),
        None => (None, None, text),
    };
    let (stamp, rest) = match stamp(rest) {
        Some((stamp, rest)) => (Some(stamp), rest),
        None => (None, rest),
    };
    let mut rest = rest.trim_ascii_start();
    // Skip the gap that `-r` adds after a time, then the number of `-n` and the address of `-i`.
    if rest.starts_with("(+") {
        rest = rest.split_once(") ")?.1;
    }
    while rest.starts_with('[') {
        rest = rest.split_once("] ")?.1;
    }
    Some(Line {
        tid,
        comm,
        stamp,
        body: body(rest)?,
    })
}

/// Splits off `[pid 123] `, `123 ` or `123<name> `. Returns the id, any name, and the rest of the
/// line.
#[inline]
fn thread(text: &str) -> Option<(i64, Option<&str>, &str)> {
    let bracketed = text.strip_prefix("[pid ").map(str::trim_ascii_start);
    let (id, mut rest) = digits(bracketed.unwrap_or(text));
    if id.is_empty() || id.len() > MAX_PID_DIGITS {
        return None;
    }
    let mut comm = None;
    if let Some((name, after)) = rest
        .strip_prefix('<')
        .and_then(|named| named.split_once('>'))
    {
        comm = Some(name);
        rest = after;
    }
    rest = if bracketed.is_some() {
        rest.strip_prefix("] ")?
    } else {
        rest.strip_prefix([' ', '\t'])?
    };
    if bracketed.is_none() && comm.is_none() {
        let padding = take(rest, |byte| byte == b' ').0.len();
        rest = &rest[padding.min(PID_COLUMNS.saturating_sub(id.len()))..];
    }
    Some((id.parse().ok()?, comm, rest))
}

/// Splits off a timestamp: `10:00:00.123456` of `-tt`, `1767225600.123456` of `-ttt`, or `0.000123`
/// of `-r`. The last two look alike, but `-r` pads its seconds with spaces, and starts at 0.
#[inline]
fn stamp(padded: &str) -> Option<(Stamp, &str)> {
    let text = padded.trim_ascii_start();
    let (whole, mut after) = digits(text);
    let mut minutes = None;
    let mut seconds = text;

    if let Some(time) = after.strip_prefix(':') {
        let (minute, rest) = digits(time);
        minutes =
            Some(i64::from(whole.parse::<u8>().ok()?) * 60 + i64::from(minute.parse::<u8>().ok()?));
        seconds = rest.strip_prefix(':')?;
        after = digits(seconds).1;
    }
    let (fraction, rest) = after.strip_prefix('.').map_or(("", after), digits);
    let ns = parse_decimal(&seconds.as_bytes()[..seconds.len() - rest.len()], SECONDS)?;
    let padding = padded.len() - text.len();
    let clock = match minutes {
        Some(_) => Clock::TimeOfDay,
        None if ns == 0 || (padding > 0 && padding + whole.len() == GAP_COLUMNS) => Clock::Gaps,
        None => Clock::Epoch,
    };
    let ns = ns.checked_add(minutes.unwrap_or(0) * 60_000_000_000)?;
    Some((
        Stamp {
            ns,
            clock,
            is_coarse: fraction.len() < 6,
        },
        rest.strip_prefix([' ', '\t'])?,
    ))
}

#[inline]
fn body(text: &str) -> Option<Body<'_>> {
    let (name, rest) = word(text);
    if !name.is_empty() {
        let is_name = name.starts_with(|first: char| first.is_ascii_lowercase() || first == '_');
        if !is_name {
            return None;
        }
        let rest = rest.strip_prefix('(')?;
        return Some(Body::Call { name, rest });
    }
    if let Some(resumed) = text.strip_prefix("<... ") {
        let (name, rest) = word(resumed);
        return Some(Body::Resumed {
            name,
            rest: rest.strip_prefix(" resumed>")?,
        });
    }
    let text = text.trim_ascii_end();
    if let Some(signal) = text.strip_prefix("--- ") {
        let signal = signal.strip_suffix(" ---")?;
        let (name, details) = if signal.starts_with("stopped by ") {
            (signal, "")
        } else {
            word(signal)
        };
        return name.contains("SIG").then_some(Body::Signal {
            name,
            details: details.trim_ascii_start(),
        });
    }
    let end = text.strip_prefix("+++ ")?.strip_suffix(" +++")?;
    if let Some(signal) = end.strip_prefix("killed by ") {
        return Some(Body::Killed { signal });
    }
    match end.strip_prefix("superseded by execve in pid ") {
        Some(tid) => Some(Body::Superseded {
            by_tid: number(tid)?.0,
        }),
        None => Some(Body::Exited {
            status: number(end.strip_prefix("exited with ")?)?.0,
        }),
    }
}

/// Finds how the text of a call ends. For `3, "a) = 1", 6) = 6 <0.000010>`, the result is 6 and the
/// duration 10,000 ns. It reads from the right, since an argument can look like a result, as it
/// does here.
#[inline]
pub(super) fn ending(text: &str) -> Ending<'_> {
    let mut text = text.trim_ascii_end();
    let mut dur_ns = None;
    if let Some(inside) = text.strip_suffix('>')
        && let Some(open) = inside.bytes().rposition(|byte| byte == b'<')
    {
        let before = &inside[..open];
        let mark = &inside[open + 1..];
        if before.ends_with(' ') {
            dur_ns = parse_decimal(mark.as_bytes(), SECONDS);
        }
        if dur_ns.is_some() {
            text = before.trim_ascii_end();
        } else if matches!(mark, "unfinished ..." | "detached ...")
            || mark.starts_with("pid changed to ")
        {
            return Ending::Unfinished {
                args: before.strip_suffix(' ').unwrap_or(before),
            };
        }
    }
    let mut end = text.len();
    while let Some(equals) = text.as_bytes()[..end]
        .iter()
        .rposition(|&byte| byte == b'=')
    {
        if let Some(args) = text[..equals].trim_ascii_end().strip_suffix(')')
            && let Some(result) = text[equals + 1..].strip_prefix(' ').and_then(returned)
        {
            return Ending::Returned {
                args,
                result,
                dur_ns,
            };
        }
        end = equals;
    }
    Ending::Broken
}

#[inline]
fn returned(text: &str) -> Option<Returned<'_>> {
    let (value, remark) = match text.strip_prefix('?') {
        Some(remark) => (None, remark),
        None => number(text).map(|(value, remark)| (Some(value), remark))?,
    };
    if remark.is_empty() {
        return Some(Returned {
            value,
            error: None,
            remark,
        });
    }
    if !remark.starts_with([' ', '<']) || !remark.ends_with([')', '>', '/']) {
        return None;
    }
    let error = match value {
        None | Some(-1) => error_name(remark),
        Some(_) => None,
    };
    Some(Returned {
        value,
        error,
        remark,
    })
}

/// Finds `ENOENT` in ` ENOENT (No such file or directory)`, or `errno 530` in ` (errno 530)`.
#[inline]
fn error_name(remark: &str) -> Option<&str> {
    let remark = remark.strip_prefix(' ')?;
    if remark.starts_with('E') {
        return Some(word(remark).0);
    }
    let inside = remark.strip_prefix('(')?.split(')').next()?;
    inside.starts_with("errno ").then_some(inside)
}

/// What strace says of its own work, which may land in the middle of a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Notice {
    Attached { tid: i64, has_threads: bool },
    Detached { tid: i64 },
}

/// The text before a notice that ends the line, and the notice.
pub(super) fn notice(text: &str) -> Option<(&str, Notice)> {
    let (before, said) = text.rsplit_once("Process ")?;
    let (tid, what) = number(said)?;
    let notice = match what.trim_ascii() {
        "detached" => Notice::Detached { tid },
        what => Notice::Attached {
            tid,
            has_threads: what.strip_prefix("attached")?.ends_with(" threads"),
        },
    };
    let before = before
        .strip_suffix("/usr/bin/strace: ")
        .or(before.strip_suffix("strace: "))
        .unwrap_or(before);
    Some((before, notice))
}
