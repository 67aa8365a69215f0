//! Reads blocks of events back as a stream, one block at a time.

use std::borrow::Cow;
use std::rc::Rc;
use std::sync::Arc;

use super::{BOOL, BYTES, END, ENUM, FLOAT, INT, LIST, MAP, MAX_DEPTH, NULL, TEXT, UINT};
use crate::event::{Event, EventStream, Fields, Originals, Value};
use crate::store::columns::ColumnReader;
use crate::store::varint::Decoder;
use crate::store::{BlockReader, BlockRef};
use crate::{Result, Warnings};

/// Far above what is written. They bound what a damaged block can allocate.
const MAX_VALUES: usize = 1 << 22;
const MAX_TEXTS: u64 = 1 << 22;
const MAX_SIGNATURE_BYTES: usize = 1 << 22;

/// `index` is the block that lists the blocks of events. Nothing is read until the events are asked for.
pub(in crate::store) fn originals_in(
    blocks: Arc<BlockReader>,
    source: u32,
    index: BlockRef,
) -> Originals {
    Originals::new(source, move || {
        let unread: Vec<BlockRef> = blocks.json(index)?;
        Ok(Box::new(Stored {
            blocks: blocks.clone(),
            unread: unread.into_iter(),
            next: 0,
            scopes: [1, 2].map(|index| Scope {
                index,
                block: Rc::default(),
                event: 0,
            }),
        }))
    })
}

/// An entry of a signature.
struct Entry {
    tag: u8,
    key: String,
    /// Which of the class's columns has the value, if the entry has one of its own.
    column: usize,
    members: Vec<Entry>,
}

struct Class {
    name: usize,
    is_timed: bool,
    /// The entries of the CPU and the task, of the payload, and of the context.
    scopes: [Vec<Entry>; 3],
    width: usize,
    events: usize,
    /// One column after another.
    values: Vec<i64>,
}

impl Class {
    fn parse(signature: &[u8]) -> Option<Self> {
        let mut bytes = Decoder::new(signature);
        let name = bytes.unsigned()?.try_into().ok()?;
        let is_timed = bytes.byte()? != 0;
        let mut width = 0;
        let mut scope = || parse_entries(&mut bytes, &mut width, 0);
        Some(Self {
            name,
            is_timed,
            scopes: [scope()?, scope()?, scope()?],
            width,
            events: 0,
            values: Vec::new(),
        })
    }
}

/// Reads entries up to an `END`. `width` counts the columns that they take.
fn parse_entries(bytes: &mut Decoder<'_>, width: &mut usize, depth: usize) -> Option<Vec<Entry>> {
    let mut entries = Vec::new();
    loop {
        let tag = bytes.byte()?;
        if tag == END {
            return Some(entries);
        }
        let key = std::str::from_utf8(bytes.sized()?).ok()?.to_owned();
        let column = *width;
        let mut members = Vec::new();
        match tag {
            NULL => {}
            BOOL | INT | UINT | FLOAT | TEXT | BYTES => *width += 1,
            LIST | MAP | ENUM if depth < MAX_DEPTH => {
                members = parse_entries(bytes, width, depth + 1)?;
            }
            _ => return None,
        }
        entries.push(Entry {
            tag,
            key,
            column,
            members,
        });
    }
}

#[derive(Clone, Copy)]
struct Place {
    ts_ns: i64,
    class: usize,
    /// How many events of its class come before it in the block.
    row: usize,
}

#[derive(Default)]
struct Block {
    texts: Vec<Box<[u8]>>,
    classes: Vec<Class>,
    events: Vec<Place>,
}

impl Block {
    fn decode(content: &[u8]) -> Option<Self> {
        let mut bytes = Decoder::new(content);
        let mut block = Self::default();
        for _ in 0..bytes.unsigned().filter(|&count| count <= MAX_TEXTS)? {
            block.texts.push(bytes.sized()?.into());
        }
        let mut spare_bytes = MAX_SIGNATURE_BYTES;
        for _ in 0..bytes.unsigned()? {
            let signature = bytes.sized()?;
            spare_bytes = spare_bytes.checked_sub(signature.len())?;
            block.classes.push(Class::parse(signature)?);
        }

        let mut columns = ColumnReader::new(bytes.rest())?;
        let order = columns.column()?.to_vec();
        let mut ts_ns = 0i64;
        for (class, gap_ns) in order.into_iter().zip(columns.column()?) {
            ts_ns = ts_ns.wrapping_add(*gap_ns);
            let class = usize::try_from(class).ok()?;
            let seen = &mut block.classes.get_mut(class)?.events;
            block.events.push(Place {
                ts_ns,
                class,
                row: *seen,
            });
            *seen += 1;
        }

        let mut spare_values = MAX_VALUES;
        for class in &mut block.classes {
            columns = ColumnReader::new(columns.rest())?;
            if columns.entries() != class.events {
                return None;
            }
            spare_values = spare_values.checked_sub(class.width.checked_mul(class.events)?)?;
            for _ in 0..class.width {
                class.values.extend_from_slice(columns.column()?);
            }
        }
        Some(block)
    }

    fn bytes(&self, index: usize) -> &[u8] {
        self.texts.get(index).map_or(&[], |bytes| bytes)
    }

    fn text(&self, index: usize) -> &str {
        std::str::from_utf8(self.bytes(index)).unwrap_or_default()
    }

    fn value<'a>(&'a self, entry: &'a Entry, place: Place) -> Value<'a> {
        let class = &self.classes[place.class];
        let number = || class.values[entry.column * class.events + place.row];
        let mut members = entry.members.iter().map(|member| self.value(member, place));
        match entry.tag {
            BOOL => Value::Bool(number() != 0),
            INT => Value::Int(number()),
            UINT => Value::UInt(number() as u64),
            FLOAT => Value::Float(f64::from_bits(number() as u64)),
            TEXT => self.text(number() as usize).into(),
            BYTES => Value::Bytes(self.bytes(number() as usize).into()),
            LIST => Value::List(members.collect()),
            MAP => {
                let keys = entry.members.iter().map(|member| Cow::from(&member.key));
                Value::Map(keys.zip(members).collect())
            }
            ENUM => {
                let mut half = || members.next().and_then(|half| half.as_i64()).unwrap_or(0);
                let high = i128::from(half());
                let low = i128::from(half() as u64);
                Value::Enum {
                    value: high << 64 | low,
                    labels: members.map(|label| label.to_string().into()).collect(),
                }
            }
            _ => Value::Null,
        }
    }
}

/// The payload or the context of the current event.
struct Scope {
    /// An index into [`Class::scopes`].
    index: usize,
    block: Rc<Block>,
    event: usize,
}

impl Scope {
    fn entries(&self) -> (&[Entry], Place) {
        let place = self.block.events[self.event];
        (&self.block.classes[place.class].scopes[self.index], place)
    }
}

impl Fields for Scope {
    fn each<'a>(&'a self, visit: &mut dyn FnMut(&str, Value<'a>)) {
        let (entries, place) = self.entries();
        for entry in entries {
            visit(&entry.key, self.block.value(entry, place));
        }
    }

    fn get(&self, name: &str) -> Option<Value<'_>> {
        let (entries, place) = self.entries();
        let entry = entries.iter().find(|entry| entry.key == name)?;
        Some(self.block.value(entry, place))
    }
}

struct Stored {
    blocks: Arc<BlockReader>,
    unread: std::vec::IntoIter<BlockRef>,
    /// The index in the current block of the event after the current one.
    next: usize,
    /// The payload and the context.
    scopes: [Scope; 2],
}

impl EventStream for Stored {
    fn advance(&mut self) -> Result<bool> {
        while self.next == self.scopes[0].block.events.len() {
            let Some(block) = self.unread.next() else {
                return Ok(false);
            };
            let block = Rc::new(self.blocks.decode(block, Block::decode)?);
            for scope in &mut self.scopes {
                scope.block = block.clone();
            }
            self.next = 0;
        }
        for scope in &mut self.scopes {
            scope.event = self.next;
        }
        self.next += 1;
        Ok(true)
    }

    fn event(&self) -> Event<'_> {
        let [fields, context] = &self.scopes;
        let block = &*fields.block;
        let place = block.events[fields.event];
        let class = &block.classes[place.class];
        let own = |index: usize| Some(block.value(class.scopes[0].get(index)?, place));
        let id = |index| own(index)?.as_i64();
        let ts_ns = class.is_timed.then_some(place.ts_ns);
        Event {
            cpu: id(0).map(|cpu| cpu as u32),
            pid: id(1),
            tid: id(2),
            task_name: match own(3) {
                Some(Value::Text(Cow::Borrowed(name))) => Some(name),
                _ => None,
            },
            fields,
            context,
            ..Event::new(ts_ns, block.text(class.name))
        }
    }

    fn take_warnings(&mut self) -> Warnings {
        Warnings::default()
    }
}
