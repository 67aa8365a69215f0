//! V8's CPU profiles, which Chrome writes as legacy events with the argument `data`.
//!
//! They are held back to the end. A profile's start and its chunks come from different threads, so
//! the file may have them in any order.

use serde::{Deserialize, Serialize};

use super::schema::legacy;
use crate::build::{Builder, Sorter};
use crate::event::{Fields, Value};
use crate::import::v8::Chunks;
use crate::model::{Args, TaskId};
use crate::protobuf::Message;
use crate::source::ScratchSpace;
use crate::{Position, Result, WarningKind};

#[derive(Serialize, Deserialize)]
enum Held<'a> {
    Start {
        key: u64,
        task: u32,
        source: &'a str,
    },
    Chunk {
        key: u64,
        json: &'a str,
    },
}

pub struct V8Profiles {
    held: Sorter,
    /// True if Chrome's own sampler ran too.
    pub has_native_samples: bool,
}

impl V8Profiles {
    pub fn new(space: &ScratchSpace) -> Self {
        Self {
            held: Sorter::new(space),
            has_native_samples: false,
        }
    }

    /// Holds a `Profile` event, or else a `ProfileChunk`.
    pub fn hold(
        &mut self,
        is_start: bool,
        legacy: &Message<'_>,
        task: TaskId,
        ts_ns: i64,
        args: Args<'_>,
        trace: &mut Builder,
    ) -> Option<()> {
        let id = [legacy::ID, legacy::LOCAL_ID, legacy::GLOBAL_ID].map(|field| legacy.uint(field));
        let key = Builder::key((trace.task_mut(task).process, id));
        let data = args.get("data").unwrap_or(Value::Map(Vec::new()));
        let text = if is_start {
            source_in(&data).to_owned()
        } else {
            serde_json::to_string(&data).ok()?
        };
        let held = if is_start {
            Held::Start {
                key,
                task: task.0,
                source: &text,
            }
        } else {
            Held::Chunk { key, json: &text }
        };
        self.held.push(ts_ns, &postcard::to_allocvec(&held).ok()?);
        Some(())
    }

    pub fn report(self, trace: &mut Builder) -> Result<()> {
        let mut chunks = if self.has_native_samples {
            Chunks::beside_other_samples()
        } else {
            Chunks::default()
        };
        let mut sorted = self.held.finish()?;
        let mut skipped = 0;
        while let Some((ts_ns, record)) = sorted.next_record()? {
            match postcard::from_bytes(record) {
                // The event's own time is on the trace's clock, and its `startTime` is not.
                Ok(Held::Start { key, task, source }) => {
                    chunks.start(key, TaskId(task), source, ts_ns, trace);
                }
                Ok(Held::Chunk { key, json }) => {
                    skipped += u64::from(chunks.add(key, json, trace).is_none());
                }
                Err(_) => skipped += 1,
            }
        }
        chunks.finish(trace);
        let message = "skipped a chunk of samples that is malformed, or whose profile is missing";
        trace.warn_many(WarningKind::Damaged, Position::Whole, message, skipped);
        Ok(())
    }
}

fn source_in<'a>(data: &'a Value<'_>) -> &'a str {
    let Value::Map(members) = data else {
        return "";
    };
    match members.iter().find(|(key, _)| key == "source") {
        Some((_, Value::Text(source))) => source,
        _ => "",
    }
}
