//! CTF 2 metadata: a sequence of JSON fragments.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use serde_json::Value as Json;

use super::class::{
    Choice, Class, Clock, Content, EventClass, Length, Number, Origin, Path, Ranges, Reading, Role,
    Scope, StreamClass, TraceClass,
};
use super::{Parsed, RECORD_SEPARATOR, alignment, sized};
use crate::sorting::Sorting;

type Result<T> = std::result::Result<T, String>;

#[derive(Default)]
struct Parser {
    aliases: FxHashMap<String, Rc<Class>>,
    trace: TraceClass,
}

pub fn parse(text: &str) -> Parsed<TraceClass> {
    let mut parser = Parser::default();
    let mut line = 1;
    parser.trace.has_roles = true;
    for fragment in text.split(RECORD_SEPARATOR) {
        if !fragment.trim().is_empty() {
            let json =
                serde_json::from_str(fragment).map_err(|error| format!("{error} of this fragment"));
            json.and_then(|json| parser.fragment(&json))
                .map_err(|message| (line, message))?;
        }
        line += fragment.matches('\n').count() as u64;
    }
    Ok(parser.trace)
}

impl Parser {
    fn fragment(&mut self, json: &Json) -> Result<()> {
        let id = json["id"].as_u64().unwrap_or(0);
        match text(json, "type")? {
            "preamble" => {
                if json["version"] != 2 {
                    return Err(format!("version {} is not supported", json["version"]));
                }
                if let Some((name, _)) = entries(&json["extensions"]).next() {
                    return Err(format!(
                        "the trace needs an extension from {name:?}, which is not supported"
                    ));
                }
                self.trace.uuid = json.get("uuid").map(Json::to_string);
            }
            "field-class-alias" => {
                let class = self.class(&json["field-class"])?;
                self.aliases.insert(text(json, "name")?.to_owned(), class);
            }
            "trace-class" => {
                let plain = |value: &Json| {
                    value
                        .as_str()
                        .map_or_else(|| value.to_string(), str::to_owned)
                };
                self.trace.env = entries(&json["environment"])
                    .map(|(key, value)| (key.clone(), plain(value)))
                    .collect();
                self.trace.uuid = json.get("uid").map(plain).or(self.trace.uuid.take());
                self.trace.packet_header = self.scope(json, "packet-header-field-class")?;
            }
            "clock-class" => self.trace.clocks.push(Clock {
                name: text(json, "id")?.to_owned(),
                is_unix_time: json["origin"] == "unix-epoch",
                hertz: json["frequency"]
                    .as_u64()
                    .filter(|&hertz| hertz > 0)
                    .ok_or("this clock has no frequency")?,
                offset_s: integer(&json["offset-from-origin"]["seconds"]).unwrap_or(0),
                offset_cycles: integer(&json["offset-from-origin"]["cycles"]).unwrap_or(0),
            }),
            "data-stream-class" => {
                let stream = StreamClass {
                    id,
                    clock: json["default-clock-class-id"].as_str().map(str::to_owned),
                    packet_context: self.scope(json, "packet-context-field-class")?,
                    event_header: self.scope(json, "event-record-header-field-class")?,
                    event_context: self.scope(json, "event-record-common-context-field-class")?,
                };
                self.trace.streams.push(stream);
            }
            "event-record-class" => {
                let event = EventClass {
                    id,
                    stream_id: Some(json["data-stream-class-id"].as_u64().unwrap_or(0)),
                    name: json["name"]
                        .as_str()
                        .map_or_else(|| format!("event {id}"), str::to_owned),
                    context: self.scope(json, "specific-context-field-class")?,
                    payload: self.scope(json, "payload-field-class")?,
                };
                self.trace.events.push(event);
            }
            other => return Err(format!("unknown fragment type {other:?}")),
        }
        Ok(())
    }

    fn scope(&mut self, json: &Json, key: &str) -> Result<Option<Rc<Class>>> {
        json.get(key).map(|class| self.class(class)).transpose()
    }

    fn class(&mut self, json: &Json) -> Result<Rc<Class>> {
        if let Some(name) = json.as_str() {
            return self
                .aliases
                .get(name)
                .cloned()
                .ok_or_else(|| format!("the alias {name:?} is not declared"));
        }
        let align_bits = alignment(integer(&json["minimum-alignment"]).unwrap_or(1))?;
        let class = match text(json, "type")? {
            "null-terminated-string" => Class::Bytes {
                length: None,
                content: encoding(json)?,
            },
            "static-length-string" | "dynamic-length-string" => Class::Bytes {
                length: Some(length(json)?),
                content: encoding(json)?,
            },
            "static-length-blob" | "dynamic-length-blob" => Class::Bytes {
                length: Some(length(json)?),
                content: Content::Blob,
            },
            "static-length-array" | "dynamic-length-array" => Class::Array {
                align_bits,
                length: length(json)?,
                element: self.class(&json["element-field-class"])?,
            },
            "structure" => {
                let members = items(&json["member-classes"]).map(|member| {
                    Ok((
                        text(member, "name")?.to_owned(),
                        self.class(&member["field-class"])?,
                    ))
                });
                Class::Struct {
                    align_bits,
                    members: members.collect::<Result<_>>()?,
                }
            }
            "optional" => Class::Optional {
                selector: path(&json["selector-field-location"])?,
                // Without ranges the selector is a boolean.
                ranges: json
                    .get("selector-field-ranges")
                    .map_or(Ok(vec![1..=i128::MAX]), ranges)?,
                inner: self.class(&json["field-class"])?,
            },
            "variant" => {
                let options = items(&json["options"]).map(|option| {
                    let ranges = Some(ranges(&option["selector-field-ranges"])?);
                    Ok(Choice {
                        name: String::new(),
                        ranges,
                        class: self.class(&option["field-class"])?,
                    })
                });
                let options = options.collect::<Result<_>>()?;
                Class::Variant {
                    selector: Some(path(&json["selector-field-location"])?),
                    options,
                }
            }
            kind => number(json, kind)?,
        };
        self.trace.charge(&class)?;
        Ok(Rc::new(class))
    }
}

fn number(json: &Json, kind: &str) -> Result<Class> {
    let unknown = || format!("unknown field class type {kind:?}");
    let (size, what) = kind.split_once("-length-").ok_or_else(unknown)?;
    let reading = match what {
        "boolean" => Reading::Bool,
        "floating-point-number" => Reading::Float,
        "signed-integer" | "unsigned-integer" if entries(&json["mappings"]).next().is_some() => {
            let labels =
                entries(&json["mappings"]).map(|(label, set)| Ok((label.clone(), ranges(set)?)));
            let mut labels = labels.collect::<Result<Vec<_>>>()?;
            labels.order_by(|a, b| a.0.cmp(&b.0));
            Reading::Enum(labels.into())
        }
        "signed-integer" | "unsigned-integer" | "bit-array" | "bit-map" => Reading::Integer,
        _ => return Err(unknown()),
    };
    let number = Number {
        align_bits: 8,
        is_signed: what == "signed-integer",
        is_hex: json["preferred-display-base"] == 16 || what.starts_with("bit-"),
        reading,
        roles: items(&json["roles"])
            .filter_map(|name| role(name.as_str()?))
            .collect(),
        ..Number::default()
    };
    match size {
        "variable" if what.ends_with("integer") => return Ok(Class::Number(number)),
        "fixed" => {}
        _ => return Err(unknown()),
    }
    let (is_big_endian, unusual_bit_order) = match text(json, "byte-order")? {
        "big-endian" => (true, "first-to-last"),
        "little-endian" => (false, "last-to-first"),
        other => return Err(format!("byte-order cannot be {other:?}")),
    };
    let number = Number {
        align_bits: alignment(integer(&json["alignment"]).unwrap_or(1))?,
        is_big_endian: Some(is_big_endian),
        is_bit_reversed: json["bit-order"] == unusual_bit_order,
        ..number
    };
    sized(
        number,
        integer(&json["length"]).ok_or("a fixed-length field class has no length")?,
    )
}

fn role(name: &str) -> Option<Role> {
    Some(match name {
        "packet-magic-number" => Role::Magic,
        "data-stream-class-id" => Role::StreamClass,
        "data-stream-id" => Role::StreamInstance,
        "default-clock-timestamp" => Role::Clock,
        "packet-end-default-clock-timestamp" => Role::PacketEnd,
        "packet-content-length" => Role::ContentBits,
        "packet-total-length" => Role::PacketBits,
        "packet-sequence-number" => Role::SequenceNumber,
        "discarded-event-record-counter-snapshot" => Role::DiscardedEvents,
        "event-record-class-id" => Role::EventClass,
        _ => return None,
    })
}

fn encoding(json: &Json) -> Result<Content> {
    Ok(match json["encoding"].as_str().unwrap_or("utf-8") {
        "utf-8" => Content::Utf8,
        name @ ("utf-16be" | "utf-16le") => Content::Wide {
            unit_bytes: 2,
            is_big_endian: name.ends_with("be"),
        },
        name @ ("utf-32be" | "utf-32le") => Content::Wide {
            unit_bytes: 4,
            is_big_endian: name.ends_with("be"),
        },
        other => return Err(format!("encoding cannot be {other:?}")),
    })
}

fn length(json: &Json) -> Result<Length> {
    match json["length"].as_u64() {
        Some(length) => Ok(Length::Fixed(length)),
        None => path(&json["length-field-location"]).map(Length::Field),
    }
}

fn path(json: &Json) -> Result<Path> {
    let mut names = Vec::new();
    let mut levels_up = 0;
    for step in items(&json["path"]) {
        match step.as_str() {
            Some(name) => names.push(name.to_owned()),
            // A null step goes up one level, like `..` in a file path.
            None => {
                if names.pop().is_none() {
                    levels_up += 1;
                }
            }
        }
    }
    let origin = match json["origin"].as_str() {
        _ if names.is_empty() => return Err("a length or a selector has no field location".into()),
        None => Origin::Parent(levels_up),
        Some("packet-header") => Origin::Scope(Scope::PacketHeader),
        Some("packet-context") => Origin::Scope(Scope::PacketContext),
        Some("event-record-header") => Origin::Scope(Scope::EventHeader),
        Some("event-record-common-context") => Origin::Scope(Scope::CommonContext),
        Some("event-record-specific-context") => Origin::Scope(Scope::SpecificContext),
        Some("event-record-payload") => Origin::Scope(Scope::Payload),
        Some(other) => return Err(format!("origin cannot be {other:?}")),
    };
    Ok(Path { origin, names })
}

fn ranges(json: &Json) -> Result<Ranges> {
    let ranges = items(json).map(|range| Some(integer(&range[0])?..=integer(&range[1])?));
    ranges
        .collect::<Option<_>>()
        .ok_or_else(|| "a range must be two integers".into())
}

fn integer(json: &Json) -> Option<i128> {
    json.as_number()?.as_i128()
}

fn text<'a>(json: &'a Json, key: &str) -> Result<&'a str> {
    json[key]
        .as_str()
        .ok_or_else(|| format!("{key:?} is missing, or is no string"))
}

fn items(json: &Json) -> impl Iterator<Item = &Json> {
    json.as_array().into_iter().flatten()
}

fn entries(json: &Json) -> impl Iterator<Item = (&String, &Json)> {
    json.as_object().into_iter().flatten()
}
