//! What a trace itself shows to be a program or a file. A word of a command line that names one gives nothing away.

use std::collections::HashSet;

use super::command::file_name;
use super::fingerprint;
use crate::Result;
use crate::event::Fields;
use crate::model::system_calls::{Effect, Syscall};
use crate::model::{Flags, Trace, TrackKind};
use crate::time::Span;

/// Linux keeps this much of a task's name.
const TASK_NAME_BYTES: usize = 15;
/// A relative path of more parts is not recognised as one of the trace's files.
const MAX_RELATIVE_PARTS: usize = 6;

/// It holds fingerprints, since a trace can name millions of files.
#[derive(Default, Clone)]
pub(super) struct Evidence {
    programs: HashSet<u64>,
    /// The paths that a system call accepted, and their endings.
    files: HashSet<u64>,
    /// The first folders of those that are absolute.
    roots: HashSet<u64>,
    has_opens: bool,
}

impl Evidence {
    pub fn add(&mut self, trace: &Trace) -> Result<()> {
        let catalog = trace.catalog();
        for task in &catalog.tasks {
            let Some(cmdline) = &task.cmdline else {
                continue;
            };
            let program = cmdline.split(' ').next().map(file_name);
            self.programs.extend(
                program
                    .into_iter()
                    .chain(task.name.as_deref())
                    .map(fingerprint),
            );
        }
        if self.programs.is_empty() {
            return Ok(());
        }
        for (id, track) in catalog.tracks_of_kind(TrackKind::Syscalls) {
            for lane in track.lane_ids(id) {
                let mut rows = trace.rows(lane, Span::ALL).with_args();
                while let Some(row) = rows.next_row()? {
                    let has_succeeded = !row.has(Flags::ERROR) && !row.has(Flags::NO_RESULT);
                    if has_succeeded && let Some(path) = rows.args().text("path") {
                        self.add_file(&path);
                        if !self.has_opens {
                            let call = Syscall::named(&trace.text(row.name_id())?);
                            self.has_opens = call.effect == Effect::Open;
                        }
                    }
                }
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &str) {
        if self.files.insert(fingerprint(path)) {
            // The recorder makes paths absolute, while a command line may name the file from any folder above it.
            let endings = path
                .rmatch_indices('/')
                .take(MAX_RELATIVE_PARTS)
                .map(|(slash, _)| &path[slash + 1..]);
            self.files.extend(endings.map(fingerprint));
            self.roots.extend(root_of(path).map(fingerprint));
        }
    }

    pub fn has_run(&self, name: &str) -> bool {
        let is_known = |name| self.programs.contains(&fingerprint(name));
        // The kernel cuts the name of a task short.
        is_known(name) || (!name.contains(' ') && name.get(..TASK_NAME_BYTES).is_some_and(is_known))
    }

    /// True if the trace shows which files were opened.
    pub fn has_opens(&self) -> bool {
        self.has_opens
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.files.contains(&fingerprint(path))
    }

    pub fn has_root_of(&self, path: &str) -> bool {
        root_of(path).is_some_and(|root| self.roots.contains(&fingerprint(root)))
    }
}

fn root_of(path: &str) -> Option<&str> {
    path.strip_prefix('/')?.split('/').next()
}
