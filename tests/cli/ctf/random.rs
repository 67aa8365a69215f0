//! Random metadata and streams, read by `agent` and by `babeltrace2`.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;

use fastrand::Rng;
use serde_json::Value as Json;

const SEEDS: u64 = 40;

#[derive(Clone, Copy)]
struct Integer {
    bits: u32,
    align_bits: usize,
    is_signed: bool,
    is_big_endian: bool,
}

impl Integer {
    fn bytes(count: u32, is_big_endian: bool) -> Self {
        Self {
            bits: count * 8,
            align_bits: 8,
            is_signed: false,
            is_big_endian,
        }
    }

    fn tsdl(self, more: &str) -> String {
        let Self {
            bits,
            align_bits,
            is_signed,
            is_big_endian,
        } = self;
        let order = if is_big_endian { "be" } else { "le" };
        format!(
            "integer {{ size = {bits}; align = {align_bits}; signed = {is_signed}; byte_order = {order}; {more}}}"
        )
    }
}

enum Type {
    Integer(Integer),
    Enum(Integer),
    Float(Integer),
    String,
    Characters(usize),
    Struct(Vec<Type>, usize),
    Array(usize, Box<Type>),
    /// These two are structures of the length or tag and of what depends on it.
    Sequence(Integer, Box<Type>),
    Variant(Integer, Vec<Type>),
}

impl Type {
    fn random(rng: &mut Rng, is_big_endian: bool, depth: u32) -> Self {
        let align_bits = 1 << rng.u32(0..7);
        let integer = Integer {
            bits: rng.u32(3..=64),
            align_bits,
            is_signed: false,
            is_big_endian,
        };
        let inner = |rng: &mut Rng| Self::random(rng, is_big_endian, depth + 1);
        match rng.u32(0..if depth < 3 { 11 } else { 7 }) {
            0 | 1 => Self::Integer(Integer {
                is_signed: rng.bool(),
                align_bits: 1,
                ..integer
            }),
            // The byte order may change only between bytes.
            2 => Self::Integer(Integer {
                is_signed: rng.bool(),
                ..Integer::bytes(rng.u32(1..=8), rng.bool())
            }),
            3 => Self::Enum(integer),
            4 => Self::Float(Integer {
                bits: 32 << rng.u32(0..2),
                ..integer
            }),
            5 => Self::String,
            6 => Self::Characters(rng.usize(1..12)),
            7 => Self::Struct((0..rng.u32(1..4)).map(|_| inner(rng)).collect(), align_bits),
            8 => Self::Array(rng.usize(0..4), inner(rng).into()),
            9 => Self::Sequence(integer, inner(rng).into()),
            _ => Self::Variant(integer, (0..rng.u32(1..4)).map(|_| inner(rng)).collect()),
        }
    }

    /// Declares a field or, with no name, gives a structure's type.
    fn tsdl(&self, name: &str) -> String {
        let members = |types: &[Type]| -> String {
            types
                .iter()
                .enumerate()
                .map(|(index, member)| member.tsdl(&format!("m{index}")) + ";\n")
                .collect()
        };
        match self {
            Self::Integer(integer) => format!("{} {name}", integer.tsdl("")),
            Self::Enum(integer) => format!(
                "enum : {} {{ a, b = 1 ... 3, c = 3 ... 5 }} {name}",
                integer.tsdl("")
            ),
            Self::Float(Integer {
                bits, align_bits, ..
            }) => {
                let exponent = if *bits == 32 { 8 } else { 11 };
                format!(
                    "floating_point {{ exp_dig = {exponent}; mant_dig = {}; align = {align_bits}; }} {name}",
                    bits - exponent
                )
            }
            Self::String => format!("string {name}"),
            Self::Characters(length) => {
                format!("integer {{ size = 8; encoding = UTF8; }} {name}[{length}]")
            }
            Self::Struct(types, align_bits) => {
                format!("struct {{ {} }} align({align_bits}) {name}", members(types))
            }
            Self::Array(length, element) => element.tsdl(&format!("{name}[{length}]")),
            Self::Sequence(length, element) => {
                format!(
                    "struct {{ {} _n; {}; }} {name}",
                    length.tsdl(""),
                    element.tsdl("items[_n]")
                )
            }
            Self::Variant(tag, options) => {
                let labels: String = (0..options.len())
                    .map(|index| format!("m{index},"))
                    .collect();
                format!(
                    "struct {{ enum : {} {{ {labels} }} tag; variant <tag> {{ {} }} v; }} {name}",
                    tag.tsdl(""),
                    members(options)
                )
            }
        }
    }

    fn align_bits(&self) -> usize {
        match self {
            Self::Integer(first)
            | Self::Enum(first)
            | Self::Float(first)
            | Self::Variant(first, _) => first.align_bits,
            Self::String | Self::Characters(_) => 8,
            Self::Struct(types, align_bits) => types
                .iter()
                .map(Self::align_bits)
                .fold(*align_bits, usize::max),
            Self::Array(_, element) => element.align_bits(),
            Self::Sequence(length, element) => length.align_bits.max(element.align_bits()),
        }
    }

    fn write(&self, rng: &mut Rng, packet: &mut Packet) {
        packet.align(self.align_bits());
        match self {
            Self::Integer(integer) => packet.put(*integer, rng.u64(..)),
            Self::Enum(integer) => packet.put(*integer, rng.u64(0..8)),
            Self::Float(float) => {
                // Babeltrace prints six digits.
                let value = f64::from(rng.i16(-999..999)) / 4.0;
                packet.put(
                    *float,
                    if float.bits == 32 {
                        (value as f32).to_bits().into()
                    } else {
                        value.to_bits()
                    },
                );
            }
            // No text is empty: for that, Babeltrace 2.0.4 prints the text of an earlier event.
            Self::String => {
                for _ in 0..rng.u32(1..9) {
                    packet.put_byte(rng.lowercase() as u8);
                }
                packet.put_byte(0);
            }
            Self::Characters(length) => {
                for at in 0..*length {
                    packet.put_byte(if at > 0 && rng.u8(..6) == 0 {
                        0
                    } else {
                        rng.lowercase() as u8
                    });
                }
            }
            Self::Struct(types, _) => types.iter().for_each(|member| member.write(rng, packet)),
            Self::Array(length, element) => (0..*length).for_each(|_| element.write(rng, packet)),
            Self::Sequence(integer, element) => {
                let length = rng.u64(0..4);
                packet.put(*integer, length);
                packet.align(element.align_bits());
                for _ in 0..length {
                    element.write(rng, packet);
                }
            }
            Self::Variant(tag, options) => {
                let option = rng.usize(..options.len());
                packet.put(*tag, option as u64);
                options[option].write(rng, packet);
            }
        }
    }
}

#[derive(Default)]
struct Packet {
    bytes: Vec<u8>,
    bit: usize,
}

impl Packet {
    fn align(&mut self, align_bits: usize) {
        self.bit = self.bit.next_multiple_of(align_bits);
    }

    fn put(&mut self, integer: Integer, value: u64) {
        self.align(integer.align_bits);
        for index in 0..integer.bits {
            let (from, to) = if integer.is_big_endian {
                (integer.bits - 1 - index, 7 - self.bit % 8)
            } else {
                (index, self.bit % 8)
            };
            self.bytes.resize(self.bytes.len().max(self.bit / 8 + 1), 0);
            self.bytes[self.bit / 8] |= ((value >> from & 1) as u8) << to;
            self.bit += 1;
        }
    }

    fn put_byte(&mut self, byte: u8) {
        self.put(Integer::bytes(1, false), byte.into());
    }
}

fn write_trace(rng: &mut Rng, folder: &Path) {
    let is_big_endian = rng.bool();
    let word = Integer::bytes(8, is_big_endian);
    let id = Integer { bits: 3, ..word };
    let timestamp = Integer {
        bits: rng.u32(12..=64),
        align_bits: 1,
        ..word
    };
    let structure = |rng: &mut Rng, depth| {
        Type::Struct(
            (0..rng.u32(1..6))
                .map(|_| Type::random(rng, is_big_endian, depth))
                .collect(),
            1,
        )
    };
    let context = structure(rng, 3);
    let payloads = [0, 0, 0, 0].map(|depth| structure(rng, depth));
    let plain = word.tsdl("");
    let clocked = "map = clock.c.value;";
    let mut metadata = format!(
        "/* CTF 1.8 */ trace {{ major = 1; minor = 8; byte_order = {}; }};
        clock {{ name = c; freq = {}; offset_s = {}; }};
        stream {{
            packet.context := struct {{ {time} timestamp_begin; {time} timestamp_end; {plain} content_size; {plain} packet_size; }};
            event.header := struct {{ {} id; {} timestamp; }};
            event.context := {};
        }};",
        if is_big_endian { "be" } else { "le" },
        rng.choice([1_000_000_000, 1_000_000, 32_768]).unwrap(),
        rng.u32(..),
        id.tsdl(""),
        timestamp.tsdl(clocked),
        context.tsdl(""),
        time = word.tsdl(clocked),
    );
    for (id, payload) in payloads.iter().enumerate() {
        write!(
            metadata,
            "event {{ name = e{id}; id = {id}; fields := {}; }};",
            payload.tsdl("")
        )
        .unwrap();
    }
    std::fs::write(folder.join("metadata"), metadata).unwrap();

    for stream in 0..3 {
        // No two streams share a time, so there is one right order.
        let mut file = Vec::new();
        let mut cycles = stream;
        for _ in 0..rng.u32(1..4) {
            let mut packet = Packet {
                bytes: Vec::new(),
                bit: 256,
            };
            let begin = cycles;
            for _ in 0..rng.u32(1..8) {
                let class = rng.usize(..payloads.len());
                cycles += 3 * rng.u64(..1000);
                packet.put(id, class as u64);
                packet.put(timestamp, cycles);
                context.write(rng, &mut packet);
                payloads[class].write(rng, &mut packet);
            }
            let content_bits = std::mem::take(&mut packet.bit);
            let size = rng.usize(..20);
            let size = size + content_bits.div_ceil(8);
            for value in [begin, cycles, content_bits as u64, size as u64 * 8] {
                packet.put(word, value);
            }
            packet.bytes.resize(size, 0);
            file.extend(packet.bytes);
        }
        std::fs::write(folder.join(format!("stream_{stream}")), file).unwrap();
    }
}

/// Names, indexes and values in the order in which Babeltrace prints them.
fn words(json: &Json, out: &mut Vec<String>) {
    match json {
        Json::Object(map) if map.contains_key("labels") => {
            words_of_labels(&map["labels"], out);
            out.extend(["container".to_owned(), map["value"].to_string()]);
        }
        Json::Object(map) => map
            .iter()
            .for_each(|(name, value)| named_words(name, value, out)),
        Json::Array(items) => items
            .iter()
            .enumerate()
            .for_each(|(index, item)| named_words(index, item, out)),
        Json::Number(number) if number.is_f64() => out.push(number.as_f64().unwrap().to_string()),
        other => out.push(other.to_string()),
    }
}

fn named_words(name: impl ToString, value: &Json, out: &mut Vec<String>) {
    out.push(name.to_string());
    words(value, out);
}

fn words_of_labels(labels: &Json, out: &mut Vec<String>) {
    match labels.as_array().unwrap().as_slice() {
        [] => out.push("<unknown>".to_owned()),
        labels => out.extend(labels.iter().map(Json::to_string)),
    }
}

#[test]
fn random_traces_read_as_in_babeltrace() {
    for seed in 0..std::env::var("TRACEWELL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap()) {
        let folder = tempfile::tempdir().unwrap();
        write_trace(&mut Rng::with_seed(seed), folder.path());

        let peer = Command::new("babeltrace2")
            .args(["--clock-seconds", "--no-delta"])
            .arg(folder.path())
            .output();
        let peer = peer.expect("this test needs babeltrace2");
        assert!(
            peer.status.success(),
            "seed {seed}: {}",
            String::from_utf8_lossy(&peer.stderr)
        );
        let lines = String::from_utf8(peer.stdout).unwrap();
        let events = super::rows(&mut crate::agent!["events", folder.path(), "--strict"]);

        assert_eq!(events.len(), lines.lines().count(), "seed {seed}");
        for (event, line) in events.iter().zip(lines.lines()) {
            let expected: Vec<_> = line
                .split(|c| " {}[](),:=".contains(c))
                .filter(|word| !word.is_empty())
                .collect();
            let ts_ns = event["ts_ns"].as_i64().unwrap();
            let mut found = vec![format!(
                "{}.{:09}",
                ts_ns / 1_000_000_000,
                ts_ns % 1_000_000_000
            )];
            named_words(
                event["name"].as_str().unwrap(),
                &event["context"],
                &mut found,
            );
            words(&event["fields"], &mut found);
            assert_eq!(found, expected, "seed {seed}");
        }
    }
}
