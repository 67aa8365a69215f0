//! The colours that a trace asks for with Chrome's `cname`, each as the nearest one of our palette.

use super::{Ink, Timeline};
use crate::Result;
use crate::event::{Fields, Value};
use crate::model::RowId;

/// A `cname` is one of an event's arguments, and summaries hold no arguments. A pixel with more events than this gets
/// no colour, because finding it would mean reading the events themselves.
const MAX_ROWS_IN_PIXEL: u64 = 64;
const UNNAMED: Ink = Ink::GREY.at(0.6);

fn ink_named(cname: &str) -> Ink {
    match cname {
        "good"
        | "thread_state_running"
        | "rail_load"
        | "cq_build_passed"
        | "cq_build_attempt_passed" => Ink::RUNNING,
        "bad" | "thread_state_iowait" | "rail_idle" | "heap_dump_child_node_arrow" => Ink::RUNNABLE,
        "terrible" | "rail_animation" | "cq_build_failed" | "cq_build_attempt_failed" => {
            Ink::FAILED
        }
        "detailed_memory_dump" => Ink::BLOCKED,
        "white" | "grey" | "thread_state_sleeping" => Ink::SLEEPING,
        "black" | "generic_work" | "heap_dump_stack_frame" | "cq_build_abandoned" => Ink::GREY,
        "thread_state_runnable"
        | "light_memory_dump"
        | "vsync_highlight_color"
        | "rail_response"
        | "heap_dump_object_type" => Ink::BLUE,
        // The last name is misspelled in Chrome's own list.
        "yellow"
        | "startup"
        | "cq_build_running"
        | "cq_build_attempt_running"
        | "cq_build_attempt_runnig" => Ink::YELLOW,
        "background_memory_dump" => Ink::TEAL,
        "olive" => Ink::OLIVE,
        "thread_state_unknown" => Ink::BROWN,
        "thread_state_uninterruptible" => Ink::PINK,
        other => Ink::of_name(other),
    }
}

impl Timeline {
    /// The colour of the event `id`, which is the longest of `rows` events that share a pixel.
    pub(super) fn ink_of_cname(&self, id: RowId, rows: u64) -> Result<Ink> {
        if rows > MAX_ROWS_IN_PIXEL {
            return Ok(UNNAMED);
        }
        let mut ink = UNNAMED;
        let args = self.trace.args(id)?;
        if memchr::memmem::find(args.args().packed(), b"cname").is_some() {
            args.args().each(&mut |key, value| {
                if let ("cname", Value::Text(cname)) = (key, value) {
                    ink = ink_named(&cname);
                }
            });
        }
        Ok(ink)
    }
}
