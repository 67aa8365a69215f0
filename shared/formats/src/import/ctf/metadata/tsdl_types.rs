//! The type declarations of TSDL.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::class::{
    Choice, Class, Content, Length, MAX_NESTING, Number, Origin, Path, Ranges, Reading, Scope,
    unescaped,
};
use super::tokens::Token;
use super::tsdl::{Attributes, Parser};
use super::{Parsed, alignment, sized};

type Members = Vec<(String, Rc<Class>)>;

impl Parser<'_> {
    /// Calls `entry` until the closing brace. Types declared inside are forgotten after it.
    pub fn braces(&mut self, mut entry: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        self.tokens.expect("{")?;
        self.types.push(Default::default());
        while !self.tokens.eat("}")? {
            entry(self)?;
        }
        self.types.pop();
        Ok(())
    }

    /// One statement, up to its semicolon. Returns the fields that it declares.
    pub fn declaration(&mut self) -> Parsed<Members> {
        let mut members = Vec::new();
        if self.tokens.eat("typealias")? {
            let class = self.class(false)?;
            let class = self.dimensions(class)?;
            self.tokens.expect(":=")?;
            let name = self.type_name(false)?;
            self.define(name, class);
        } else {
            let is_typedef = self.tokens.eat("typedef")?;
            let class = self.class(true)?;
            // C would want a semicolon between two named structures, but TSDL does not.
            if ["struct", "variant", "enum"]
                .iter()
                .any(|keyword| self.tokens.is_at(keyword))
            {
                return Ok(members);
            }
            while let Some(name) = self.tokens.eat_word()? {
                members.push((name.to_owned(), self.dimensions(class.clone())?));
                self.tokens.eat(",")?;
            }
            if is_typedef {
                for (name, class) in members.drain(..) {
                    self.define(name, class);
                }
            }
        }
        self.tokens.expect(";")?;
        Ok(members)
    }

    /// Reads a type. `is_before_name` says that a field's name follows it, as in `unsigned long count`.
    pub fn class(&mut self, is_before_name: bool) -> Parsed<Rc<Class>> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self
                .tokens
                .error(format!("types are nested more than {MAX_NESTING} deep")));
        }
        self.tokens.eat("const")?;
        let class = match self.tokens.current {
            Token::Word(kind @ ("integer" | "floating_point")) => {
                self.tokens.take()?;
                let attributes = self.attributes()?;
                Rc::new(
                    number(&attributes, kind == "integer")
                        .map_err(|message| self.tokens.error(message))?,
                )
            }
            Token::Word("string") => {
                self.tokens.take()?;
                if self.tokens.is_at("{") {
                    self.attributes()?;
                }
                Rc::new(Class::Bytes {
                    length: None,
                    content: Content::Utf8,
                })
            }
            Token::Word(kind @ ("struct" | "variant" | "enum")) => self.compound(kind)?,
            _ => {
                let name = self.type_name(is_before_name)?;
                self.named(&name)?
            }
        };
        self.nesting -= 1;
        Ok(class)
    }

    /// Reads a type's name, which may have several words, such as `unsigned long`. With
    /// `is_before_name`, the last word is the field's name, and is left unread.
    fn type_name(&mut self, is_before_name: bool) -> Parsed<String> {
        let mut name = self.tokens.word()?.to_owned();
        loop {
            let mut ahead = self.tokens.clone();
            let (Token::Word(word) | Token::Mark(word @ "*")) = ahead.take()? else {
                return Ok(name);
            };
            if is_before_name && !matches!(ahead.current, Token::Word(_) | Token::Mark("*")) {
                return Ok(name);
            }
            if word != "const" {
                name.extend([" ", word]);
            }
            self.tokens = ahead;
        }
    }

    fn define(&mut self, name: String, class: Rc<Class>) {
        if let Some(types) = self.types.last_mut() {
            types.insert(name, class);
        }
    }

    fn named(&self, name: &str) -> Parsed<Rc<Class>> {
        let class = self.types.iter().rev().find_map(|types| types.get(name));
        class.cloned().ok_or_else(|| {
            self.tokens
                .error(format!("the type {name:?} is not declared"))
        })
    }

    fn compound(&mut self, kind: &str) -> Parsed<Rc<Class>> {
        self.tokens.take()?;
        let name = self.tokens.eat_word()?.map(|name| format!("{kind} {name}"));
        let mut selector = None;
        if self.tokens.eat("<")? {
            selector = Some(path(&self.tokens.dotted()?));
            self.tokens.expect(">")?;
        }
        let has_body = self.tokens.is_at("{") || (kind == "enum" && self.tokens.is_at(":"));
        if !has_body && let Some(name) = &name {
            let class = self.named(name)?;
            return Ok(match &*class {
                Class::Variant { options, .. } if selector.is_some() => Rc::new(Class::Variant {
                    selector,
                    options: options.clone(),
                }),
                _ => class,
            });
        }
        let class = Rc::new(match kind {
            "enum" => self.enumeration()?,
            "struct" => self.structure()?,
            _ => {
                let options = self.members()?.into_iter().map(|(name, class)| Choice {
                    name,
                    ranges: None,
                    class,
                });
                Class::Variant {
                    selector,
                    options: options.collect(),
                }
            }
        });
        self.check_depth(&class)?;
        if let Some(name) = name {
            self.define(name, class.clone());
        }
        Ok(class)
    }

    fn members(&mut self) -> Parsed<Members> {
        let mut members = Vec::new();
        self.braces(|parser| {
            members.extend(parser.declaration()?);
            Ok(())
        })?;
        Ok(members)
    }

    fn structure(&mut self) -> Parsed<Class> {
        let members = self
            .members()?
            .into_iter()
            .map(|(name, class)| (unescaped(&name).to_owned(), class))
            .collect();
        let mut ahead = self.tokens.clone();
        let mut align_bits = 1;
        if ahead.eat("align")? && ahead.eat("(")? {
            align_bits = alignment(ahead.integer()?).map_err(|message| ahead.error(message))?;
            ahead.expect(")")?;
            self.tokens = ahead;
        }
        Ok(Class::Struct {
            align_bits,
            members,
        })
    }

    fn enumeration(&mut self) -> Parsed<Class> {
        let container = if self.tokens.eat(":")? {
            self.class(false)?
        } else {
            self.named("int")?
        };
        let Class::Number(
            number @ Number {
                reading: Reading::Integer,
                ..
            },
        ) = &*container
        else {
            return Err(self
                .tokens
                .error("an enumeration must be stored in an integer"));
        };
        let mut labels = BTreeMap::<String, Ranges>::new();
        let mut next = 0;
        self.braces(|Parser { tokens, .. }| {
            let label = match tokens.current.clone() {
                Token::Text(text) => {
                    tokens.take()?;
                    text
                }
                _ => tokens.word()?.to_owned(),
            };
            let first = if tokens.eat("=")? {
                tokens.integer()?
            } else {
                next
            };
            let last = if tokens.eat("...")? {
                tokens.integer()?
            } else {
                first
            };
            labels.entry(label).or_default().push(first..=last);
            next = last + 1;
            tokens.eat(",")?;
            Ok(())
        })?;
        let reading = Reading::Enum(labels.into_iter().collect());
        Ok(Class::Number(Number {
            reading,
            is_character: false,
            ..number.clone()
        }))
    }

    /// Wraps `class` in an array for each `[length]` that follows.
    fn dimensions(&mut self, mut class: Rc<Class>) -> Parsed<Rc<Class>> {
        let mut lengths = Vec::new();
        while self.tokens.eat("[")? {
            lengths.push(self.length()?);
            self.tokens.expect("]")?;
        }
        for length in lengths.into_iter().rev() {
            class = Rc::new(match &*class {
                Class::Number(Number {
                    is_character: true,
                    bits: Some(8),
                    align_bits: 8,
                    ..
                }) => Class::Bytes {
                    length: Some(length),
                    content: Content::Utf8,
                },
                _ => Class::Array {
                    align_bits: 1,
                    length,
                    element: class,
                },
            });
            self.check_depth(&class)?;
        }
        Ok(class)
    }

    fn length(&mut self) -> Parsed<Length> {
        if let Token::Number(length) = self.tokens.current {
            self.tokens.take()?;
            return Ok(Length::Fixed(length));
        }
        let name = self.tokens.dotted()?;
        let constant = name
            .strip_prefix("env.")
            .and_then(|key| self.trace.env.get(key)?.parse().ok());
        Ok(constant.map_or_else(|| Length::Field(path(&name)), Length::Fixed))
    }

    fn check_depth(&mut self, class: &Class) -> Parsed<()> {
        self.trace
            .charge(class)
            .map_err(|message| self.tokens.error(message))
    }
}

fn path(dotted: &str) -> Path {
    let scopes = [
        ("trace.packet.header.", Scope::PacketHeader),
        ("stream.packet.context.", Scope::PacketContext),
        ("stream.event.header.", Scope::EventHeader),
        ("stream.event.context.", Scope::CommonContext),
        ("event.context.", Scope::SpecificContext),
        ("event.fields.", Scope::Payload),
    ];
    let absolute = scopes
        .iter()
        .find_map(|&(prefix, scope)| Some((Origin::Scope(scope), dotted.strip_prefix(prefix)?)));
    let (origin, names) = absolute.unwrap_or((Origin::Nearest, dotted));
    Path {
        origin,
        names: names
            .split('.')
            .map(|name| unescaped(name).to_owned())
            .collect(),
    }
}

fn number(attributes: &Attributes, is_integer: bool) -> Result<Class, String> {
    let required = |key| {
        attributes
            .number::<u32>(key)?
            .map(i128::from)
            .ok_or(format!("this type has no {key}"))
    };
    let bits = if is_integer {
        required("size")?
    } else {
        required("exp_dig")? + required("mant_dig")?
    };
    let clock = attributes
        .text("map")
        .and_then(|map| map.strip_prefix("clock.")?.strip_suffix(".value"));
    let default_align_bits = if bits % 8 == 0 { 8 } else { 1 };
    let number = Number {
        align_bits: alignment(attributes.number("align")?.unwrap_or(default_align_bits))?,
        is_big_endian: attributes.is_big_endian()?,
        is_signed: attributes.is_true("signed"),
        is_hex: matches!(
            attributes.text("base"),
            Some("16" | "hex" | "hexadecimal" | "x" | "X" | "p")
        ),
        is_character: attributes
            .text("encoding")
            .is_some_and(|encoding| !encoding.eq_ignore_ascii_case("none")),
        reading: if is_integer {
            Reading::Integer
        } else {
            Reading::Float
        },
        clock: clock.map(str::to_owned),
        ..Number::default()
    };
    sized(number, bits)
}
