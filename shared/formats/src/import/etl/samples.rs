//! Profile samples, which are held until the end of the log.
//!
//! A sample's stack comes in later events, in a kernel part and a user part, each given either in full
//! or as a key. The images (programs and libraries) that name its addresses may come last of all.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::build::Builder;
use crate::event::{Event, Value};
use crate::model::{Owner, StackId, TrackKind};
use crate::sorting::Sorting;

const KERNEL_PID: i64 = 0;

struct Sample {
    ts_ns: i64,
    owner: Owner,
    address: u64,
    /// The parts of its stack, as indexes into [`Samples::parts`].
    parts: Vec<usize>,
}

#[derive(Default)]
pub(super) struct Samples {
    samples: Vec<Sample>,
    /// The index of each sample by its raw timestamp and thread id, which is how a stack refers to it.
    by_event: FxHashMap<(i64, i64), usize>,
    /// Addresses, leaf first.
    parts: Vec<Vec<u64>>,
    /// The index in `parts` of each key that has been used but not yet defined. The definition comes
    /// after the uses, and from then on the key may stand for another stack.
    undefined: FxHashMap<i64, usize>,
    /// Size and file name, by process and base.
    images: BTreeMap<(i64, u64), (u64, String)>,
}

impl Samples {
    pub fn sample(&mut self, event: &Event, ticks: u64, owner: Owner) -> Option<()> {
        let ts_ns = event.ts_ns?;
        let address = event.fields.int("InstructionPointer")? as u64;
        self.by_event.insert(
            (ticks as i64, event.fields.int("ThreadId")?),
            self.samples.len(),
        );
        self.samples.push(Sample {
            ts_ns,
            owner,
            address,
            parts: Vec::new(),
        });
        Some(())
    }

    /// Attaches a part of a stack to its sample. Returns `None` if it belongs to an event that is no sample.
    pub fn stack(&mut self, event: &Event) -> Option<()> {
        let &sample = self.by_event.get(&(
            event.fields.int("EventTimeStamp")?,
            event.fields.int("StackThread")?,
        ))?;
        let new_part = self.parts.len();
        let part = event.fields.int("StackKey").map_or(new_part, |key| {
            *self.undefined.entry(key).or_insert(new_part)
        });
        if part == new_part {
            self.parts.push(frames(event));
        }
        self.samples[sample].parts.push(part);
        Some(())
    }

    pub fn define_key(&mut self, event: &Event) -> Option<()> {
        let key = event.fields.int("StackKey")?;
        let part = self.undefined.remove(&key)?;
        self.parts[part] = frames(event);
        Some(())
    }

    pub fn image(&mut self, event: &Event) -> Option<()> {
        let fields = event.fields;
        let path = event.fields.text("FileName")?;
        let image = (
            fields.int("ImageSize")? as u64,
            path.rsplit('\\').next()?.to_owned(),
        );
        self.images.insert(
            (fields.int("ProcessId")?, fields.int("ImageBase")? as u64),
            image,
        );
        Some(())
    }

    pub fn finish(&self, trace: &mut Builder) {
        let mut names = FxHashMap::default();
        for sample in &self.samples {
            let process = sample
                .owner
                .task()
                .and_then(|task| trace.task_mut(task).process);
            let pid = process
                .and_then(|process| trace.process_mut(process).pid)
                .unwrap_or(KERNEL_PID);
            let mut parts: Vec<&[u64]> = sample
                .parts
                .iter()
                .map(|&part| &self.parts[part][..])
                .filter(|part| !part.is_empty())
                .collect();
            // The user part goes first, since it calls the kernel. It has the lower addresses.
            parts.order_by_key(|part| part[0]);
            if parts.is_empty() {
                parts.push(std::slice::from_ref(&sample.address));
            }
            let mut stack = StackId::EMPTY;
            for &address in parts.iter().flat_map(|part| part.iter().rev()) {
                let (function, module) = *names.entry((pid, address)).or_insert_with(|| {
                    let (function, module) = self.name(pid, address);
                    (trace.string(&function), trace.string(module))
                });
                stack = trace.frame(stack, function, module);
            }
            let track = trace.track(sample.owner, TrackKind::Samples, "cpu");
            trace.sample(track, sample.ts_ns, stack, 1);
        }
    }

    fn name(&self, pid: i64, address: u64) -> (String, &str) {
        let within = |pid| {
            let ((_, base), (size, name)) =
                self.images.range((pid, 0)..=(pid, address)).next_back()?;
            (address - base < *size)
                .then(|| (format!("{name}+{:#x}", address - base), name.as_str()))
        };
        within(pid)
            .or_else(|| within(KERNEL_PID))
            .unwrap_or_else(|| (format!("{address:#x}"), "[unknown]"))
    }
}

fn frames(event: &Event) -> Vec<u64> {
    let Some(Value::List(frames)) = event.fields.get("Stack") else {
        return Vec::new();
    };
    frames
        .iter()
        .filter_map(Value::as_i64)
        .map(|address| address as u64)
        .collect()
}
