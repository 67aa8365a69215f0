//! Packs a stream of events into blocks.

use rustc_hash::FxHashMap;

use super::{BOOL, BYTES, END, ENUM, FLOAT, INT, LIST, MAP, MAX_DEPTH, NULL, TEXT, UINT};
use crate::Result;
use crate::event::{Event, EventStream, Kind, Value};
use crate::store::columns::ColumnWriter;
use crate::store::{BlockRef, BlockWriter, Codec, varint};

const EVENTS_PER_BLOCK: usize = 1 << 15;
/// A block is also ended once it has this many values, or this many bytes of texts and signatures.
const BLOCK_WEIGHT: usize = 1 << 20;
/// The fields of one event that do not fit in a signature of this length are not stored.
const MAX_SIGNATURE_BYTES: usize = 1 << 20;

pub(in crate::store) fn write(
    events: &mut dyn EventStream,
    blocks: &mut BlockWriter<'_>,
) -> Result<Vec<BlockRef>> {
    let mut written = Vec::new();
    let mut has_more = true;
    while has_more {
        let mut block = Block::default();
        while has_more && !block.is_full() {
            match events.next_event()? {
                Some(event) if event.kind == Kind::Event => block.add(&event),
                Some(_) => {}
                None => has_more = false,
            }
        }
        if !block.order.is_empty() {
            written.push(blocks.put_with(Codec::Deflate, |out| block.encode(out))?);
        }
    }
    Ok(written)
}

/// Numbers runs of bytes in the order in which they are first seen.
#[derive(Default)]
struct Dictionary {
    indexes: FxHashMap<Box<[u8]>, usize>,
    /// All of them in that order, each after its length.
    listed: Vec<u8>,
}

impl Dictionary {
    #[inline]
    fn index_of(&mut self, bytes: &[u8]) -> usize {
        if let Some(&index) = self.indexes.get(bytes) {
            return index;
        }
        let index = self.indexes.len();
        self.indexes.insert(bytes.into(), index);
        varint::put_sized(&mut self.listed, bytes);
        index
    }

    fn encode(&self, out: &mut Vec<u8>) {
        varint::put(out, self.indexes.len() as u64);
        out.extend_from_slice(&self.listed);
    }
}

#[derive(Default, Clone)]
struct Class {
    events: usize,
    /// The values of each event in turn.
    values: Vec<i64>,
}

#[derive(Default)]
struct Block {
    texts: Dictionary,
    signatures: Dictionary,
    classes: Vec<Class>,
    /// The class of each event.
    order: Vec<i64>,
    /// The time of each event, less that of the event before.
    gaps_ns: Vec<i64>,
    last_ns: i64,
    value_count: usize,
    /// The signature and the values of the event that is being added.
    signature: Vec<u8>,
    values: Vec<i64>,
}

impl Block {
    fn is_full(&self) -> bool {
        let bytes = self.texts.listed.len() + self.signatures.listed.len();
        self.order.len() >= EVENTS_PER_BLOCK || self.value_count.max(bytes) >= BLOCK_WEIGHT
    }

    fn add(&mut self, event: &Event) {
        self.signature.clear();
        self.values.clear();
        let name = self.texts.index_of(event.name.as_bytes());
        varint::put(&mut self.signature, name as u64);
        self.signature.push(event.ts_ns.is_some().into());
        for id in [event.cpu.map(i64::from), event.pid, event.tid] {
            self.add_entry("", &id.map_or(Value::Null, Value::Int), 0);
        }
        self.add_entry("", &event.task_name.map_or(Value::Null, Value::from), 0);
        self.signature.push(END);
        for scope in [event.fields, event.context] {
            scope.each(&mut |key, value| self.add_entry(key, &value, 0));
            self.signature.push(END);
        }

        let index = self.signatures.index_of(&self.signature);
        if index == self.classes.len() {
            self.classes.push(Class::default());
        }
        self.classes[index].events += 1;
        self.classes[index].values.extend_from_slice(&self.values);
        self.value_count += self.values.len();
        self.order.push(index as i64);
        let ts_ns = event.ts_ns.unwrap_or(self.last_ns);
        self.gaps_ns.push(ts_ns.wrapping_sub(self.last_ns));
        self.last_ns = ts_ns;
    }

    fn add_entry(&mut self, key: &str, value: &Value<'_>, depth: usize) {
        if depth >= MAX_DEPTH || self.signature.len() + key.len() > MAX_SIGNATURE_BYTES {
            return;
        }
        let (tag, number) = match value {
            Value::Null => (NULL, None),
            Value::Bool(value) => (BOOL, Some((*value).into())),
            Value::Int(value) => (INT, Some(*value)),
            Value::UInt(value) => (UINT, Some(*value as i64)),
            Value::Float(value) => (FLOAT, Some(value.to_bits() as i64)),
            Value::Text(text) => (TEXT, Some(self.texts.index_of(text.as_bytes()) as i64)),
            Value::Bytes(bytes) => (BYTES, Some(self.texts.index_of(bytes) as i64)),
            Value::List(_) => (LIST, None),
            Value::Map(_) => (MAP, None),
            Value::Enum { .. } => (ENUM, None),
        };
        self.signature.push(tag);
        varint::put_sized(&mut self.signature, key.as_bytes());
        self.values.extend(number);
        match value {
            Value::List(items) => {
                for item in items {
                    self.add_entry("", item, depth + 1);
                }
            }
            Value::Map(members) => {
                for (key, member) in members {
                    self.add_entry(key, member, depth + 1);
                }
            }
            Value::Enum { value, labels } => {
                for half in [value >> 64, *value] {
                    self.add_entry("", &Value::Int(half as i64), depth + 1);
                }
                for label in labels {
                    self.add_entry("", &Value::from(&**label), depth + 1);
                }
            }
            _ => return,
        }
        self.signature.push(END);
    }

    fn encode(&self, out: &mut Vec<u8>) {
        self.texts.encode(out);
        self.signatures.encode(out);
        let mut columns = ColumnWriter::new(out, self.order.len());
        columns.put(self.order.iter().copied());
        columns.put(self.gaps_ns.iter().copied());
        for class in &self.classes {
            let width = class.values.len() / class.events;
            let mut columns = ColumnWriter::new(out, class.events);
            for column in 0..width {
                columns.put_smooth(class.values[column..].iter().step_by(width).copied());
            }
        }
    }
}
