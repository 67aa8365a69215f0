//! What a trace's metadata declares, in the terms that CTF 1.8 and CTF 2 share.

use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::FxHashMap;

pub const MAX_NESTING: usize = 64;
pub const MAX_FIELDS: usize = 2_000_000;

pub type Ranges = Vec<RangeInclusive<i128>>;

#[derive(Default)]
pub struct TraceClass {
    pub uuid: Option<String>,
    /// The byte order of the integers that do not declare their own.
    pub is_big_endian: bool,
    /// CTF 1.8 knows its special fields by their names, and CTF 2 by their roles.
    pub has_roles: bool,
    pub env: FxHashMap<String, String>,
    pub clocks: Vec<Clock>,
    pub packet_header: Option<Rc<Class>>,
    pub streams: Vec<StreamClass>,
    pub events: Vec<EventClass>,
    fields_seen: usize,
}

impl TraceClass {
    /// Counts a new type against the limits on depth and size. Call it on each new compound type:
    /// named types can nest without end, and double in size at each level.
    pub fn charge(&mut self, class: &Class) -> Result<(), String> {
        self.charge_at(class, 0)
    }

    fn charge_at(&mut self, class: &Class, depth: usize) -> Result<(), String> {
        self.fields_seen += 1;
        if depth > MAX_NESTING || self.fields_seen > MAX_FIELDS {
            return Err(format!(
                "types nest more than {MAX_NESTING} deep, or expand to over {MAX_FIELDS} fields"
            ));
        }
        match class {
            Class::Number(_) | Class::Bytes { .. } => Ok(()),
            Class::Struct { members, .. } => members
                .iter()
                .try_for_each(|(_, class)| self.charge_at(class, depth + 1)),
            Class::Array { element: inner, .. } | Class::Optional { inner, .. } => {
                self.charge_at(inner, depth + 1)
            }
            Class::Variant { options, .. } => options
                .iter()
                .try_for_each(|option| self.charge_at(&option.class, depth + 1)),
        }
    }
}

#[derive(Default)]
pub struct StreamClass {
    pub id: u64,
    pub clock: Option<String>,
    pub packet_context: Option<Rc<Class>>,
    pub event_header: Option<Rc<Class>>,
    pub event_context: Option<Rc<Class>>,
}

#[derive(Default)]
pub struct EventClass {
    pub id: u64,
    pub stream_id: Option<u64>,
    pub name: String,
    pub context: Option<Rc<Class>>,
    pub payload: Option<Rc<Class>>,
}

#[derive(Clone)]
pub struct Clock {
    pub name: String,
    pub is_unix_time: bool,
    /// Never 0.
    pub hertz: u64,
    pub offset_s: i128,
    pub offset_cycles: i128,
}

impl Default for Clock {
    fn default() -> Self {
        let name = String::new();
        Self {
            name,
            is_unix_time: false,
            hertz: 1_000_000_000,
            offset_s: 0,
            offset_cycles: 0,
        }
    }
}

pub enum Class {
    Number(Number),
    Bytes {
        length: Option<Length>,
        content: Content,
    },
    Struct {
        align_bits: u64,
        members: Vec<(String, Rc<Class>)>,
    },
    Array {
        align_bits: u64,
        length: Length,
        element: Rc<Class>,
    },
    /// CTF 1.8 may name the selector only where the variant is used.
    Variant {
        selector: Option<Path>,
        options: Vec<Choice>,
    },
    Optional {
        selector: Path,
        ranges: Ranges,
        inner: Rc<Class>,
    },
}

#[derive(Clone, Default)]
pub struct Number {
    /// The width, or `None` for a variable-length (LEB128) integer.
    pub bits: Option<u8>,
    pub align_bits: u64,
    pub is_big_endian: Option<bool>,
    pub is_bit_reversed: bool,
    pub is_signed: bool,
    pub is_hex: bool,
    pub is_character: bool,
    pub reading: Reading,
    pub clock: Option<String>,
    pub roles: Vec<Role>,
}

#[derive(Clone, Default)]
pub enum Reading {
    #[default]
    Integer,
    Bool,
    Float,
    /// Sorted by label.
    Enum(Rc<[(String, Ranges)]>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Content {
    Blob,
    Utf8,
    /// UTF-16 or UTF-32.
    Wide {
        unit_bytes: u8,
        is_big_endian: bool,
    },
}

#[derive(Clone)]
pub enum Length {
    Fixed(u64),
    Field(Path),
}

#[derive(Clone)]
pub struct Choice {
    /// The name with any leading underscore kept, since CTF 1.8 matches it against the selector's labels.
    pub name: String,
    pub ranges: Option<Ranges>,
    pub class: Rc<Class>,
}

#[derive(Clone)]
pub struct Path {
    pub origin: Origin,
    pub names: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Origin {
    Scope(Scope),
    /// The enclosing structure, or the one so many levels above it.
    Parent(usize),
    /// The innermost structure or latest scope that has the name.
    Nearest,
}

/// The parts of a packet and of an event, in the order in which they are decoded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    PacketHeader,
    PacketContext,
    EventHeader,
    CommonContext,
    SpecificContext,
    Payload,
}

/// The meaning of a field that the reader itself needs. A role's number is also the index of the
/// register that holds the field's value.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Clock,
    PacketEnd,
    Magic,
    StreamClass,
    StreamInstance,
    ContentBits,
    PacketBits,
    SequenceNumber,
    DiscardedEvents,
    EventClass,
    Cpu,
    Pid,
    Tid,
}

impl Role {
    pub const COUNT: usize = Self::Tid as usize + 1;
}

/// CTF 1.8 drops one leading underscore, with which tracers keep field names apart from keywords.
pub fn unescaped(name: &str) -> &str {
    name.strip_prefix('_').unwrap_or(name)
}
