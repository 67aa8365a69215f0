//! The current event of a cursor, as an [`Event`].

use super::cursor::Cursor;
use super::decode::{Member, View};
use super::metadata::class::Role;
use crate::event::{Event, Fields, Value};
use crate::import::linux::Indexed;

/// A cursor offers two sets of [`Fields`], and a type can implement that trait only once. So the
/// cursor is wrapped twice: `Record` gives the context fields, and `Payload` the payload's.
pub struct Record(Payload);
struct Payload(Cursor);

impl Record {
    pub fn new(cursor: Cursor) -> Self {
        Self(Payload(cursor))
    }

    #[inline]
    pub fn cursor(&self) -> &Cursor {
        &self.0.0
    }

    #[inline]
    pub fn cursor_mut(&mut self) -> &mut Cursor {
        &mut self.0.0
    }

    #[inline(always)]
    pub fn event(&self, ts_ns: Option<i64>) -> Event<'_> {
        let cursor = self.cursor();
        let class = self.cursor().event_layout();
        let field = |role: Role| (class.roles[role as usize] > 0).then(|| cursor.get(role) as i64);
        let mut event = Event::new(ts_ns, &class.name);
        event.cpu = field(Role::Cpu).and_then(|cpu| cpu.try_into().ok());
        event.pid = field(Role::Pid);
        event.tid = field(Role::Tid);
        event.task_name = class.task_name.and_then(|index| {
            match cursor.event_view().value(&class.context[index]) {
                Value::Text(std::borrow::Cow::Borrowed(name)) => Some(name),
                _ => None,
            }
        });
        event.fields = &self.0;
        event.context = self;
        event
    }
}

#[inline]
fn find<'a>(members: &'a [Member], name: &str) -> Option<&'a Member> {
    members.iter().find(|member| member.name == name)
}

fn visit_all<'a>(view: View<'a>, members: &[Member], visit: &mut dyn FnMut(&str, Value<'a>)) {
    for member in members.iter() {
        visit(&member.name, view.value(member));
    }
}

impl Indexed for Cursor {
    #[inline(always)]
    fn int(&self, index: usize) -> i64 {
        self.event_view()
            .int(&self.event_layout().payload[index])
            .unwrap_or_default()
    }

    #[inline]
    fn text(&self, index: usize) -> &[u8] {
        self.event_view()
            .text_room(&self.event_layout().payload[index])
    }
}

impl Fields for Payload {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        visit_all(self.0.event_view(), &self.0.event_layout().payload, visit);
    }

    fn get(&self, name: &str) -> Option<Value<'_>> {
        Some(
            self.0
                .event_view()
                .value(find(&self.0.event_layout().payload, name)?),
        )
    }

    fn int(&self, name: &str) -> Option<i64> {
        self.0
            .event_view()
            .int(find(&self.0.event_layout().payload, name)?)
    }

    fn hex_mask(&self) -> u64 {
        self.0.event_layout().hex_mask
    }
}

/// The fields of the packet's context, then those of the event's common and specific contexts.
impl Fields for Record {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        let cursor = self.cursor();
        visit_all(cursor.packet_view(), &cursor.class.packet_members, visit);
        visit_all(cursor.event_view(), &cursor.event_layout().context, visit);
    }

    fn get(&self, name: &str) -> Option<Value<'_>> {
        let cursor = self.cursor();
        match find(&cursor.class.packet_members, name) {
            Some(member) => Some(cursor.packet_view().value(member)),
            None => Some(
                cursor
                    .event_view()
                    .value(find(&cursor.event_layout().context, name)?),
            ),
        }
    }
}
