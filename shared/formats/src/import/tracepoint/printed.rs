//! Tracepoints as the kernel, trace-cmd and perf print them, read back into the fields of their raw records.

use std::borrow::Cow;
use std::ops::Range;

use crate::event::{Fields, Value};

/// The kernel keeps 15 bytes of a task's name. Each may have become a character of its own, if it was not UTF-8.
pub(crate) const MAX_NAME_LENGTH: usize = 15;
/// A device number holds the minor number in this many low bits.
const MINOR_BITS: u32 = 20;

#[derive(Clone)]
enum Key {
    Fixed(&'static str),
    Printed(Range<usize>),
}

/// A field's value. Most are kept as a range of the text, and are parsed only when asked for.
#[derive(Clone)]
enum Content {
    /// A number if it reads as one, and otherwise text.
    Any(Range<usize>),
    Text(Range<usize>),
    Hex(Range<usize>),
    HexList(Range<usize>),
    Number(i64),
}

/// The fields of one printed event. It is reused for every event, so it allocates only while it grows.
#[derive(Default)]
pub(crate) struct Printed {
    text: String,
    fields: Vec<(Key, Content)>,
}

impl Printed {
    /// Text that has no fields to find becomes the one field `buf`, as in a marker.
    pub fn parse(&mut self, event: &str, text: &str) {
        let text = text.strip_prefix("[FAILED TO PARSE] ").unwrap_or(text);
        self.clear();
        self.text.push_str(text);
        let mut scan = Scan {
            text,
            fields: &mut self.fields,
        };
        if scan.event(event).is_none() {
            scan.fields.clear();
            if !text.is_empty() {
                scan.text("buf", text);
            }
        }
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.fields.clear();
    }

    pub fn push_int(&mut self, key: &'static str, value: i64) {
        self.fields.push((Key::Fixed(key), Content::Number(value)));
    }

    pub fn push_text(&mut self, key: &'static str, value: &str) {
        let start = self.text.len();
        self.text.push_str(value);
        self.fields
            .push((Key::Fixed(key), Content::Text(start..self.text.len())));
    }

    #[inline]
    fn find(&self, name: &str) -> Option<&Content> {
        let is_named = |key: &Key| match key {
            Key::Fixed(key) => *key == name,
            Key::Printed(key) => {
                key.len() == name.len() && self.text.as_bytes()[key.clone()] == *name.as_bytes()
            }
        };
        self.fields
            .iter()
            .find(|(key, _)| is_named(key))
            .map(|(_, content)| content)
    }

    fn value(&self, content: &Content) -> Value<'_> {
        let part = |range: &Range<usize>| &self.text[range.clone()];
        let hex_value = |text| hex(text).map_or(Value::Text(Cow::Borrowed(text)), Value::UInt);
        match content {
            Content::Any(range) if part(range).starts_with("0x") => hex_value(part(range)),
            Content::Any(range) => part(range)
                .parse()
                .map(Value::Int)
                .or_else(|_| part(range).parse().map(Value::UInt))
                .unwrap_or(part(range).into()),
            Content::Text(range) => part(range).into(),
            Content::Hex(range) => hex_value(part(range)),
            Content::HexList(range) => {
                Value::List(part(range).split(", ").map(hex_value).collect())
            }
            Content::Number(value) => Value::Int(*value),
        }
    }
}

impl Fields for Printed {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        for (key, content) in &self.fields {
            let key = match key {
                Key::Fixed(key) => key,
                Key::Printed(range) => &self.text[range.clone()],
            };
            visit(key, self.value(content));
        }
    }

    fn get(&self, name: &str) -> Option<Value<'_>> {
        Some(self.value(self.find(name)?))
    }

    fn int(&self, name: &str) -> Option<i64> {
        let content = self.find(name)?;
        if let Content::Any(range) = content
            && let Ok(value) = self.text[range.clone()].parse()
        {
            return Some(value);
        }
        self.value(content).as_i64()
    }

    fn each_element(&self, name: &str, visit: &mut dyn FnMut(usize, i64)) {
        let Some(Content::HexList(range)) = self.find(name) else {
            return;
        };
        let values = self.text[range.clone()]
            .split(',')
            .map_while(|value| hex(value.trim_ascii_start()));
        for (index, value) in values.enumerate() {
            visit(index, value as i64);
        }
    }

    fn text(&self, name: &str) -> Option<Cow<'_, str>> {
        match self.find(name)? {
            Content::Any(range) | Content::Text(range) => Some(self.text[range.clone()].into()),
            _ => None,
        }
    }
}

pub(crate) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

/// If the value of `key` is a task's name or a program's path, gives its length at the start of `rest`.
///
/// Such a value may hold anything, even the key that follows it. So it ends at the last such key that can be reached:
/// in `comm=x pid=1 pid=7 prio=120`, the name is `x pid=1`.
#[inline]
fn name_length(event: &str, key: &str, rest: &str) -> Option<usize> {
    let next_key = match (key, event) {
        ("prev_comm", _) => " prev_pid=",
        ("next_comm", _) => " next_pid=",
        ("child_comm", _) => " child_pid=",
        ("parent_comm", _) => " parent_pid=",
        ("oldcomm", _) => " newcomm=",
        ("newcomm", _) | ("comm", "oom_score_adj_update") => " oom_score_adj=",
        ("comm", "task_newtask") => " clone_flags=",
        ("comm", _) => " pid=",
        ("filename", "sched_process_exec") => return rest.rfind(" pid="),
        _ => return None,
    };
    let starts = rest.char_indices().take(MAX_NAME_LENGTH + 1);
    starts
        .filter(|&(start, letter)| letter == ' ' && rest[start..].starts_with(next_key))
        .map(|(start, _)| start)
        .last()
}

/// Whether a wakeup is printed as `name:12 [120] CPU:003`. The name may itself start with `comm=`.
#[inline]
fn is_short_wakeup(text: &str) -> bool {
    let last_word = text.rsplit(' ').next().unwrap_or_default();
    !text.starts_with("comm=") || last_word.starts_with("CPU:")
}

/// Splits `name:12 [120]` into a task's name, id and priority.
#[inline]
fn split_task(task: &str) -> Option<[&str; 3]> {
    let (task, priority) = task.strip_suffix(']')?.rsplit_once('[')?;
    let (name, id) = task.trim_end().rsplit_once(':')?;
    Some([name, id, priority])
}

/// Finds the fields in an event's text. Every `part` that its methods take must be a slice of `text`.
struct Scan<'a> {
    text: &'a str,
    fields: &'a mut Vec<(Key, Content)>,
}

impl Scan<'_> {
    fn event(&mut self, event: &str) -> Option<()> {
        let text = self.text;
        match event {
            "sched_switch" if !text.starts_with("prev_comm=") || text.ends_with(']') => {
                self.short_switch()
            }
            "sched_wakeup" | "sched_wakeup_new" | "sched_waking" if is_short_wakeup(text) => {
                self.short_wakeup()
            }
            "sys_enter" if text.starts_with("NR ") => {
                let (id, arguments) = text.strip_prefix("NR ")?.split_once(' ')?;
                self.any("id", id);
                let arguments = self.range(arguments.strip_prefix('(')?.strip_suffix(')')?);
                self.fields
                    .push((Key::Fixed("args"), Content::HexList(arguments)));
                Some(())
            }
            "sys_exit" if text.starts_with("NR ") => {
                let (id, result) = text.strip_prefix("NR ")?.split_once(' ')?;
                self.any("id", id);
                self.any("ret", result.strip_prefix("= ")?);
                Some(())
            }
            "softirq_entry" | "softirq_exit" | "softirq_raise" => {
                self.pairs(text.split_once('[').map_or(text, |(pairs, _)| pairs), event)
            }
            "tracing_mark_write" | "0" => None,
            "print" | "bprint" | "bputs" => {
                let (caller, message) =
                    text.split_once(": ").or_else(|| text.split_once(" buf="))?;
                self.text("ip", caller.trim_start_matches("ip="));
                self.text("buf", message);
                Some(())
            }
            "workqueue_execute_start" | "workqueue_execute_end"
                if text.starts_with("work struct ") =>
            {
                let rest = text.strip_prefix("work struct ")?;
                let (work, function) = rest.split_once(": function ").unwrap_or((rest, ""));
                self.fields
                    .push((Key::Fixed("work"), Content::Hex(self.range(work))));
                self.text("function", function);
                Some(())
            }
            "block_rq_issue" | "block_rq_complete" | "block_rq_requeue"
                if !text.starts_with("dev=") =>
            {
                self.request()
            }
            "clock_set_rate" if !text.starts_with("name=") => {
                let (name, rest) = text.split_once(' ')?;
                self.text("name", name);
                self.pairs(rest, event)
            }
            "suspend_resume" if !text.starts_with("action=") => {
                let (action, rest) = text.rsplit_once('[')?;
                let (value, edge) = rest.split_once("] ")?;
                self.text("action", action);
                self.any("val", value);
                self.number("start", (edge == "begin").into());
                Some(())
            }
            _ if event.starts_with("sys_enter_") => {
                self.arguments().or_else(|| self.pairs(text, event))
            }
            _ if event.starts_with("sys_exit_") && text.starts_with("0x") => {
                // A 32-bit kernel prints its errors in 32 bits.
                let result = hex(text)?;
                let is_short_error = (0xffff_f001..=0xffff_ffff).contains(&result);
                let result = if is_short_error {
                    (result as i32).into()
                } else {
                    result as i64
                };
                self.number("ret", result);
                Some(())
            }
            _ => self.pairs(text, event),
        }
    }

    /// Reads `a=1 b=two words c=3`. A value may hold spaces, so it runs up to the next `key=`.
    fn pairs(&mut self, text: &str, event: &str) -> Option<()> {
        let bytes = text.as_bytes();
        let mut open: Option<(&str, usize)> = None;
        // No key starts before this offset, since the text up to it belongs to a name.
        let mut name_end = 0;
        for equals in memchr::memchr_iter(b'=', bytes) {
            let is_word = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let start = equals - bytes[..equals].iter().rev().take_while(is_word).count();
            if start == equals || start < name_end || (start > 0 && bytes[start - 1] != b' ') {
                continue;
            }
            match open {
                None if start > 0 => return None,
                None => {}
                Some((key, value_start)) => self.pair(key, &text[value_start..start - 1]),
            }
            let key = &text[start..equals];
            name_end = equals + 1 + name_length(event, key, &text[equals + 1..]).unwrap_or(0);
            open = Some((key, equals + 1));
        }
        let (key, value_start) = open?;
        self.pair(key, &text[value_start..]);
        Some(())
    }

    #[inline]
    fn pair(&mut self, key: &str, value: &str) {
        let content = if key.ends_with("comm") || key.ends_with("name") {
            Content::Text(self.range(value))
        } else {
            // Drop what the kernel prints between this value and the next key.
            let trimmed = match value.as_bytes().last() {
                Some(b'>') => value.strip_suffix(" ==>"),
                Some(b']') => value.strip_suffix(" [ns]"),
                Some(b' ' | b',') => Some(value.trim_end_matches([' ', ','])),
                _ => None,
            };
            let value = trimmed.unwrap_or(value);
            if key == "clone_flags" {
                Content::Hex(self.range(value))
            } else {
                Content::Any(self.range(value))
            }
        };
        self.fields.push((Key::Printed(self.range(key)), content));
    }

    /// Reads `name:12 [120] S ==> name:13 [120]`, as the plugin that trace-cmd and perf share prints it.
    fn short_switch(&mut self) -> Option<()> {
        let text = self.text;
        // A name may hold an arrow too. The real one has a task on each side whose name is not too long.
        let mut readings = text.match_indices(" ==>").filter_map(|(arrow, _)| {
            let (previous, state) = text[..arrow].rsplit_once(' ')?;
            let next = text[arrow..].strip_prefix(" ==> ")?;
            Some((split_task(previous)?, state, split_task(next)?))
        });
        let is_possible = |[name, ..]: [&str; 3]| name.chars().nth(MAX_NAME_LENGTH).is_none();
        let mut best = readings.next()?;
        if !is_possible(best.2) {
            best = readings
                .find(|&(previous, _, next)| is_possible(previous) && is_possible(next))
                .unwrap_or(best);
        }
        let (previous, state, next) = best;
        self.short_task(previous, ["prev_comm", "prev_pid", "prev_prio"]);
        self.text("prev_state", state);
        self.short_task(next, ["next_comm", "next_pid", "next_prio"]);
        Some(())
    }

    /// Reads `name:12 [120] success=1 CPU:003`, from the same plugin.
    fn short_wakeup(&mut self) -> Option<()> {
        let (task, rest) = self.text.split_at(self.text.rfind(']')? + 1);
        self.short_task(split_task(task)?, ["comm", "pid", "prio"]);
        for word in rest.split_ascii_whitespace() {
            if let Some(cpu) = word.strip_prefix("CPU:") {
                self.any("target_cpu", cpu);
            } else if let Some(success) = word.strip_prefix("success=") {
                self.any("success", success);
            }
        }
        Some(())
    }

    fn short_task(
        &mut self,
        [name, id, priority]: [&str; 3],
        [name_key, id_key, priority_key]: [&'static str; 3],
    ) {
        self.text(name_key, name);
        self.any(id_key, id);
        self.any(priority_key, priority);
    }

    /// Reads `254,0 WS 8192 () 3262 + 16 [name]`. A completion has no byte count, and ends with its error.
    fn request(&mut self) -> Option<()> {
        let (device, rest) = self.text.split_once(' ')?;
        let (major, minor) = device.split_once(',')?;
        let mut words = rest.split_once(") ")?.1.split(' ');
        self.number(
            "dev",
            i64::from(major.parse::<u16>().ok()?) << MINOR_BITS
                | i64::from(minor.parse::<u32>().ok()?),
        );
        self.any("sector", words.next()?);
        self.any("nr_sector", words.nth(1)?);
        self.text("rwbs", rest.split_once(' ')?.0);
        Some(())
    }

    /// Reads `fd: 3, buf: 7ffe0b, name: 0x55d0 "a, b"`. Numbers are hexadecimal, with or without `0x`.
    fn arguments(&mut self) -> Option<()> {
        let mut rest = self.text;
        while !rest.is_empty() {
            let (key, after) = rest.split_once(": ")?;
            let (number, after) = after.split_at(after.find([' ', ',']).unwrap_or(after.len()));
            let quoted = after
                .strip_prefix(" \"")
                .and_then(|open| open.split_once('"'));
            let content = match quoted {
                Some((string, _)) => Content::Text(self.range(string)),
                None => Content::Hex(self.range(number)),
            };
            self.fields.push((Key::Printed(self.range(key)), content));
            rest = quoted
                .map_or(after, |(_, after)| after)
                .split_once(", ")
                .map_or("", |(_, rest)| rest);
        }
        Some(())
    }

    fn any(&mut self, key: &'static str, part: &str) {
        self.fields
            .push((Key::Fixed(key), Content::Any(self.range(part))));
    }

    fn text(&mut self, key: &'static str, part: &str) {
        self.fields
            .push((Key::Fixed(key), Content::Text(self.range(part))));
    }

    fn number(&mut self, key: &'static str, value: i64) {
        self.fields.push((Key::Fixed(key), Content::Number(value)));
    }

    #[inline]
    fn range(&self, part: &str) -> Range<usize> {
        let start = if part.is_empty() {
            0
        } else {
            part.as_ptr().addr() - self.text.as_ptr().addr()
        };
        start..start + part.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(event: &str, text: &str) -> String {
        let mut printed = Printed::default();
        printed.parse(event, text);
        printed.to_value().to_string()
    }

    #[test]
    fn the_kernel_and_the_plugin_print_the_same_switch() {
        let expected = r#"{"prev_comm":"a b=c:1","prev_pid":7,"prev_prio":120,"prev_state":"S","next_comm":"42","next_pid":8,"next_prio":-1}"#;
        let long = "prev_comm=a b=c:1 prev_pid=7 prev_prio=120 prev_state=S ==> next_comm=42 next_pid=8 next_prio=-1";
        assert_eq!(json("sched_switch", long), expected);
        assert_eq!(
            json("sched_switch", "a b=c:1:7 [120] S ==> 42:8 [-1]"),
            expected
        );
    }

    #[test]
    fn events_that_print_no_pairs_get_the_fields_of_their_records() {
        assert_eq!(
            json("sys_enter", "NR 0 (3, ff)"),
            r#"{"id":0,"args":[3,255]}"#
        );
        assert_eq!(json("sys_exit_read", "0xfffffff5"), r#"{"ret":-11}"#);
        assert_eq!(
            json(
                "sys_enter_openat",
                r#"dfd: 0x10, filename: 0x55 "a, b", mode: 0"#
            ),
            r#"{"dfd":16,"filename":"a, b","mode":0}"#
        );
        assert_eq!(
            json("block_rq_issue", "8,1 WS 8192 () 3262 + 16 [sh]"),
            r#"{"dev":8388609,"sector":3262,"nr_sector":16,"rwbs":"WS"}"#
        );
        assert_eq!(json("softirq_entry", "vec=9 [action=RCU]"), r#"{"vec":9}"#);
        assert_eq!(
            json("anything", "pci 0000:00, err=0"),
            r#"{"buf":"pci 0000:00, err=0"}"#
        );
    }
}
