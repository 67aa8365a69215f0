//! Reads the annex of our own exports, which BTF holds in comments and notes.

use rustc_hash::FxHashMap;

use super::Line;
use crate::Position;
use crate::annex::{self, BtfDetails, Identities, Restorer, TaggedEvent};
use crate::build::{Builder, Label};
use crate::event::Value;
use crate::model::{ArgsWriter, ProcessId, StringId, TaskId};

#[derive(Default)]
pub(super) struct Exported {
    annex: Restorer,
    /// The tag of each signal, by its source and its name.
    signals: FxHashMap<(StringId, StringId), String>,
    args: ArgsWriter,
}

/// BTF knows a task by its name, and not by its ids.
struct Unshared;

impl Identities for Unshared {
    fn process_with_id(&mut self, pid: i64, trace: &mut Builder) -> ProcessId {
        trace.add_process(Some(pid))
    }

    fn task_with_ids(&mut self, _: i64, tid: i64, trace: &mut Builder) -> TaskId {
        trace.add_task(Some(tid), None)
    }
}

impl Exported {
    pub fn comment(&mut self, opening: &str, json: &str, position: Position, trace: &mut Builder) {
        if opening == annex::BTF_ENTRY {
            self.annex
                .entry(json.as_bytes(), position, &mut Unshared, trace);
        } else if opening == annex::BTF_SIGNAL
            && let Ok([source, name, tag]) = serde_json::from_str::<[String; 3]>(json)
        {
            let key = (trace.string(&source), trace.string(&name));
            self.signals.insert(key, tag);
        }
    }

    /// Returns `None` if the line is not one of our export, and must be read as in any other file.
    pub fn line(&mut self, line: &Line<'_>, position: Position, trace: &mut Builder) -> Option<()> {
        if !self.annex.has_annex() {
            return None;
        }
        // The annex has the states of tasks.
        if line.kind == "T" {
            return Some(());
        }
        let name = trace.string(line.target);
        let mut label = Label::from(name);
        let mut number = None;
        self.args.clear();
        let tag = if line.kind == "SIG" {
            number = line.number();
            self.signals.get(&(trace.string(line.source), name))?
        } else {
            let note = line.note.strip_prefix(annex::BTF_TAG)?;
            let (tag, json) = note.split_once(' ').unwrap_or((note, "{}"));
            let details: BtfDetails = serde_json::from_str(json).ok()?;
            label.category = trace.string(&details.category);
            for (key, value) in details.args {
                self.args.value(&key, &Value::from(value));
            }
            tag
        };
        if tag != annex::COPY {
            let event = TaggedEvent {
                ts_ns: line.ts_ns,
                dur_ns: None,
                label,
                number,
                args: self.args.args(),
            };
            self.annex.event(tag.as_bytes(), &event, position, trace);
        }
        Some(())
    }
}
