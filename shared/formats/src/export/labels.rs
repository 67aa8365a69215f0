//! The names, categories and arguments that exports give to rows.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::Result;
use crate::event::Value;

use crate::model::{Args, Catalog, Flags, Owner, Row, StringId, Trace, Track, TrackKind};

pub const SYSCALL_CATEGORY: &str = "syscall";

/// Caches a trace's strings, to save a look-up in its pages for each row.
pub struct Texts<'a> {
    trace: &'a Trace,
    known: FxHashMap<StringId, Arc<str>>,
    syscall: Arc<str>,
}

impl<'a> Texts<'a> {
    const MAX_KEPT: usize = 1 << 18;

    pub fn new(trace: &'a Trace) -> Self {
        Self {
            trace,
            known: FxHashMap::default(),
            syscall: SYSCALL_CATEGORY.into(),
        }
    }

    #[inline]
    pub fn get(&mut self, id: StringId) -> Result<Arc<str>> {
        if let Some(text) = self.known.get(&id) {
            return Ok(text.clone());
        }
        if self.known.len() == Self::MAX_KEPT {
            self.known.clear();
        }
        Ok(self.known.entry(id).or_insert(self.trace.text(id)?).clone())
    }

    /// The name and the category of a slice, system call or instant.
    #[inline]
    pub fn label(&mut self, track: &Track, row: &Row) -> Result<(Arc<str>, Arc<str>)> {
        let category = if track.kind == TrackKind::Syscalls {
            self.syscall.clone()
        } else {
            self.get(row.as_slice().category())?
        };
        Ok((self.get(row.name_id())?, category))
    }

    /// A row's arguments, and the outcome of a system call.
    pub fn each_arg(
        &mut self,
        track: &Track,
        row: &Row,
        args: Args<'_>,
        visit: &mut dyn FnMut(&str, Value<'_>),
    ) -> Result<()> {
        args.visit(&mut |key, value| visit(key, value));
        if track.kind == TrackKind::Syscalls {
            if let Some(result) = row.as_syscall().result() {
                visit("result", Value::Int(result));
            }
            if let Some(error) = row.as_syscall().error() {
                visit("error", Value::Text((&*self.get(error)?).into()));
            }
            if row.has(Flags::UNFINISHED) {
                visit("returned", Value::Bool(false));
            }
        }
        Ok(())
    }
}

/// True for a track of Intel SEAPI's frames, which its own converter keeps apart from tasks.
pub fn is_seapi_frame(catalog: &Catalog, track: &Track) -> bool {
    track.kind == TrackKind::AsyncSlices
        && matches!(track.owner, Owner::Process(_))
        && is_from_seapi(catalog, track)
}

pub fn is_from_seapi(catalog: &Catalog, track: &Track) -> bool {
    catalog
        .sources
        .get(track.source as usize)
        .is_some_and(|source| source.format == "sea")
}
