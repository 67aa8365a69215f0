use std::sync::Arc;

use super::{originals_in, write};
use crate::event::{Event, EventStream, Fields, Value};
use crate::source::ScratchSpace;
use crate::store::ScratchBlocks;
use crate::{Result, Warnings};

/// Events that are made from their number. They have every type of value, and some lack a time or a thread.
struct Numbered {
    number: i64,
    count: i64,
    fields: Vec<(&'static str, Value<'static>)>,
    context: Vec<(&'static str, Value<'static>)>,
}

fn numbered(count: i64) -> Numbered {
    Numbered {
        number: 0,
        count,
        fields: Vec::new(),
        context: Vec::new(),
    }
}

impl EventStream for Numbered {
    fn advance(&mut self) -> Result<bool> {
        self.number += 1;
        let number = self.number;
        let state = Value::Enum {
            value: [-1, u64::MAX.into()][number as usize % 2],
            labels: vec!["on".into()],
        };
        let list = Value::List((0..number % 3).map(Value::Int).collect());
        let rare = match number % 50 {
            0 => Value::Map(vec![("xs".into(), list), ("state".into(), state)]),
            1 => state,
            2 => Value::Float(number as f64 / 3.0),
            3 => Value::Bytes(vec![0xff, number as u8].into()),
            4 => Value::UInt(u64::MAX - number as u64),
            5 => Value::Bool(true),
            6 => format!("é{number}").into(),
            _ => Value::Null,
        };
        self.fields = vec![("rare", rare), ("n", Value::Int(-number))];
        self.context = vec![("ip", Value::Int(number % 5))];
        Ok(number <= self.count)
    }

    fn event(&self) -> Event<'_> {
        let has_thread = self.number % 2 == 0;
        let ts_ns = (self.number % 7 != 0).then_some(1000 * self.number);
        Event {
            cpu: Some(self.number as u32 % 4),
            tid: has_thread.then_some(self.number % 11),
            task_name: has_thread.then_some("worker"),
            fields: &self.fields,
            context: &self.context,
            ..Event::new(ts_ns, ["tick", "tock", ""][self.number as usize % 3])
        }
    }

    fn take_warnings(&mut self) -> Warnings {
        Warnings::default()
    }
}

fn whole<'a>(event: &Event<'a>) -> impl PartialEq + std::fmt::Debug + use<'a> {
    let columns = "ts_ns name cpu pid tid task fields context".split(' ');
    columns.map(|name| event.column(name)).collect::<Vec<_>>()
}

#[test]
fn events_read_back_as_they_were_across_blocks() {
    const COUNT: i64 = 40_000;
    let mut blocks = ScratchBlocks::new(&ScratchSpace::default(), false);
    let written = write(&mut numbered(COUNT), &mut blocks.writer).unwrap();
    assert_eq!(written.len(), 2);
    let index = blocks.writer.put_json(&written).unwrap();

    let originals = originals_in(Arc::new(blocks.reader), 0, index);
    let mut stored = originals.open().unwrap();
    let mut expected = numbered(COUNT);
    while let Some(event) = expected.next_event().unwrap() {
        let read = stored.next_event().unwrap().unwrap();
        assert_eq!(whole(&read), whole(&event));
        assert_eq!(read.fields.get("n"), Fields::get(event.fields, "n"));
    }
    assert!(!stored.advance().unwrap());
}

#[test]
fn a_block_with_any_byte_changed_gives_events_or_an_error() {
    let mut blocks = ScratchBlocks::new(&ScratchSpace::default(), false);
    let written = write(&mut numbered(8), &mut blocks.writer).unwrap();
    let copy = |content: &[u8]| Some(content.to_vec());
    let content = blocks.reader.decode(written[0], copy).unwrap();
    let mut indexes = Vec::new();
    for at in 0..content.len() {
        for change in [1, 0x80] {
            let mut damaged = content.clone();
            damaged[at] ^= change;
            let block = blocks.writer.put(|out| *out = damaged).unwrap();
            indexes.push(blocks.writer.put_json(&[block]).unwrap());
        }
    }

    let reader = Arc::new(blocks.reader);
    let mut errors = 0;
    for index in indexes {
        let mut events = originals_in(reader.clone(), 0, index).open().unwrap();
        let mut outcome = events.advance();
        while matches!(outcome, Ok(true)) {
            whole(&events.event());
            outcome = events.advance();
        }
        errors += usize::from(outcome.is_err());
    }
    assert!(errors > 0);
}
