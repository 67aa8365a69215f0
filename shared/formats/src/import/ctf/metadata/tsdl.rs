//! The blocks of TSDL: `trace`, `env`, `clock`, `stream` and `event`.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Parsed;
use super::class::{Class, Clock, EventClass, StreamClass, TraceClass};
use super::tokens::{Token, Tokens};

pub struct Parser<'a> {
    pub tokens: Tokens<'a>,
    /// The named types of each open block, outermost first. `struct x` and `x` are different names.
    pub types: Vec<FxHashMap<String, Rc<Class>>>,
    pub nesting: usize,
    pub trace: TraceClass,
}

/// What stands between a block's braces. Attributes that nobody asks for are ignored, as the specification wants.
#[derive(Default)]
pub struct Attributes {
    values: FxHashMap<String, String>,
    classes: FxHashMap<String, Rc<Class>>,
}

impl Attributes {
    pub fn text(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Result<Option<T>, String> {
        self.text(key)
            .map(|text| {
                text.parse()
                    .map_err(|_| format!("{key} cannot be {text:?}"))
            })
            .transpose()
    }

    pub fn is_true(&self, key: &str) -> bool {
        matches!(self.text(key), Some("true" | "TRUE" | "1"))
    }

    pub fn is_big_endian(&self) -> Result<Option<bool>, String> {
        match self.text("byte_order") {
            None | Some("native") => Ok(None),
            Some("le") => Ok(Some(false)),
            Some("be" | "network") => Ok(Some(true)),
            Some(other) => Err(format!("byte_order cannot be {other:?}")),
        }
    }
}

pub fn parse(text: &str) -> Parsed<TraceClass> {
    let types = vec![FxHashMap::default()];
    let mut parser = Parser {
        tokens: Tokens::new(text)?,
        types,
        nesting: 0,
        trace: TraceClass::default(),
    };
    let mut has_trace_block = false;
    while parser.tokens.current != Token::End {
        match parser.tokens.current {
            Token::Word(kind @ ("trace" | "env" | "clock" | "stream" | "event" | "callsite")) => {
                has_trace_block |= kind == "trace";
                parser.tokens.take()?;
                let block = parser.attributes()?;
                add_block(&mut parser.trace, kind, block)
                    .map_err(|message| parser.tokens.error(message))?;
                parser.tokens.expect(";")?;
            }
            _ => {
                parser.declaration()?;
            }
        }
    }
    if !has_trace_block {
        return Err(parser
            .tokens
            .error("there is no trace block; the file is cut, or is not CTF metadata"));
    }
    let mut trace = parser.trace;
    // Some versions of LTTng leave `absolute` out, though the offset is always from 1970.
    if trace
        .env
        .get("tracer_name")
        .is_some_and(|name| name.starts_with("lttng"))
    {
        for clock in trace.clocks.iter_mut() {
            clock.is_unix_time = true;
        }
    }
    Ok(trace)
}

impl Parser<'_> {
    pub fn attributes(&mut self) -> Parsed<Attributes> {
        let mut block = Attributes::default();
        self.braces(|parser| {
            let keywords = ["typealias", "typedef", "struct", "variant", "enum"];
            if keywords.iter().any(|keyword| parser.tokens.is_at(keyword)) {
                parser.declaration()?;
                return Ok(());
            }
            let key = parser.tokens.dotted()?;
            if parser.tokens.eat(":=")? {
                block.classes.insert(key, parser.class(false)?);
            } else {
                parser.tokens.expect("=")?;
                block.values.insert(key, parser.attribute_value()?);
            }
            parser.tokens.expect(";")
        })?;
        Ok(block)
    }

    fn attribute_value(&mut self) -> Parsed<String> {
        match self.tokens.current.clone() {
            Token::Word(_) => self.tokens.dotted(),
            Token::Text(text) => {
                self.tokens.take()?;
                Ok(text)
            }
            _ => Ok(self.tokens.integer()?.to_string()),
        }
    }
}

fn add_block(trace: &mut TraceClass, kind: &str, mut block: Attributes) -> Result<(), String> {
    match kind {
        "trace" => {
            trace.uuid = block.values.remove("uuid");
            trace.is_big_endian = block
                .is_big_endian()?
                .ok_or("the trace block needs a byte_order of le or be")?;
            trace.packet_header = block.classes.remove("packet.header");
        }
        "env" => trace.env.extend(block.values),
        "clock" => trace.clocks.push(Clock {
            name: block.values.remove("name").unwrap_or_default(),
            is_unix_time: block.is_true("absolute"),
            hertz: block
                .number::<std::num::NonZeroU64>("freq")?
                .map_or(Clock::default().hertz, u64::from),
            offset_s: block.number::<i64>("offset_s")?.unwrap_or(0).into(),
            offset_cycles: block
                .number::<i128>("offset")?
                .unwrap_or(0)
                .clamp(i64::MIN.into(), u64::MAX.into()),
        }),
        "stream" => trace.streams.push(StreamClass {
            id: block.number("id")?.unwrap_or(0),
            clock: None,
            packet_context: block.classes.remove("packet.context"),
            event_header: block.classes.remove("event.header"),
            event_context: block.classes.remove("event.context"),
        }),
        "event" => trace.events.push(EventClass {
            id: block.number("id")?.unwrap_or(0),
            stream_id: block.number("stream_id")?,
            name: block
                .values
                .remove("name")
                .ok_or("this event has no name")?,
            context: block.classes.remove("context"),
            payload: block.classes.remove("fields"),
        }),
        _ => {}
    }
    Ok(())
}
