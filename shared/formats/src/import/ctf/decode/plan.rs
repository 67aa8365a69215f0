//! Flat decode plans, which find where an event ends without decoding its fields.
//!
//! A plan is a list of steps. A step is a run of fields at fixed offsets, followed by at most one
//! field whose size varies, its tail. For example, this payload, with every field aligned to a byte,
//!
//! ```text
//! struct { uint32_t fd; uint16_t len; uint8_t data[len]; string path; uint64_t ret; }
//! ```
//!
//! becomes three steps:
//!
//! ```text
//! step  fixed bits     loads                        tail
//! 0     48 (fd, len)   len, at bit 32, into reg. R  a run of R bytes (data)
//! 1     0                                           text up to a zero (path)
//! 2     64 (ret)
//! ```
//!
//! Running the plan reads only `len`, searches for the end of `path`, and notes where each step
//! starts. A field that is asked for later lies at a known offset from the start of its step:
//! `ret` is at bit 0 of step 2.

use super::super::metadata::class::{Content, Reading, Role};
use super::bits::{Integer, Window, aligned, text_length};
use super::nodes::{Count, Kind, Node, NodeId, NumberNode, Register, Selector};

/// No packet is this long, and sums of such sizes cannot overflow.
const TOO_MANY_BITS: u64 = 1 << 60;

pub struct Plan(pub(super) Vec<Step>);

pub(super) struct Step {
    pub align_bits: u64,
    pub fixed_bits: u64,
    pub loads: Vec<Load>,
    pub tail: Option<Box<Tail>>,
}

/// An integer that is read into a register while scanning, because something later depends on it.
pub(super) struct Load {
    pub offset_bits: u64,
    pub integer: Integer,
    pub register: Register,
}

/// The field of variable size that ends a step.
pub(super) enum Tail {
    Text {
        unit_bytes: usize,
    },
    Leb128 {
        is_signed: bool,
        registers: Vec<Register>,
    },
    /// An array whose elements all have one size, so that it can be skipped with a multiplication.
    /// The last element has no padding after it.
    Run {
        count: Register,
        stride_bits: u64,
        last_bits: u64,
    },
    /// Any other array. The plan of its element is run once for each element.
    Repeat {
        count: Count,
        element: Plan,
    },
    /// A variant or an optional field.
    Choice {
        selector: Selector,
        options: Vec<Plan>,
        is_optional: bool,
    },
}

/// A field at the top of a scope, and where it lies once the plan has run.
#[derive(Clone)]
pub struct Member {
    pub name: String,
    pub(super) node: NodeId,
    pub(super) step: usize,
    pub(super) offset_bits: u64,
    pub(super) form: Form,
}

/// The two commonest kinds of field, which are read without a look at their node.
#[derive(Clone, Copy)]
pub(super) enum Form {
    Integer {
        integer: Integer,
        is_enum: bool,
    },
    /// UTF-8 text that ends at a zero, or after this many bytes.
    Text(usize),
    Other,
}

impl Member {
    pub fn is_integer(&self) -> bool {
        matches!(self.form, Form::Integer { .. })
    }

    pub fn is_text(&self) -> bool {
        matches!(self.form, Form::Text(_))
    }
}

impl Form {
    fn of(kind: &Kind) -> Self {
        match kind {
            Kind::Number(NumberNode {
                integer,
                is_leb128: false,
                reading: reading @ (Reading::Integer | Reading::Enum(_)),
                ..
            }) => Self::Integer {
                integer: *integer,
                is_enum: matches!(reading, Reading::Enum(_)),
            },
            Kind::Bytes {
                count: None,
                content: Content::Utf8,
            } => Self::Text(usize::MAX),
            Kind::Bytes {
                count: Some(Count::Fixed(count)),
                content: Content::Utf8,
            } => Self::Text(usize::try_from(*count).unwrap_or(usize::MAX)),
            _ => Self::Other,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// A field reaches past the end of the window.
    Short,
    NoSuchOption,
    NoSuchEvent,
    EmptyEvent,
}

impl Default for Plan {
    fn default() -> Self {
        Self(vec![Step::new(1)])
    }
}

impl Step {
    fn new(align_bits: u64) -> Self {
        Self {
            align_bits,
            fixed_bits: 0,
            loads: Vec::new(),
            tail: None,
        }
    }

    fn grow(&mut self, bits: u64) {
        self.fixed_bits = self.fixed_bits.saturating_add(bits).min(TOO_MANY_BITS);
    }
}

impl Plan {
    pub(super) fn step_count(&self) -> usize {
        self.0.len()
    }

    /// Appends a scope, and returns its members.
    pub(super) fn add_scope(&mut self, nodes: &[Node], root: Option<NodeId>) -> Vec<Member> {
        let Some(Node {
            align_bits,
            kind: Kind::Struct(members),
        }) = root.map(|root| &nodes[root])
        else {
            return Vec::new();
        };
        self.align(*align_bits);
        let mut placed = Vec::with_capacity(members.len());
        for (name, node) in members {
            let offset_bits = self.align(nodes[*node].align_bits).fixed_bits;
            placed.push(Member {
                name: name.clone(),
                node: *node,
                step: self.0.len() - 1,
                offset_bits,
                form: Form::of(&nodes[*node].kind),
            });
            self.add(nodes, *node);
        }
        placed
    }

    fn of(nodes: &[Node], node: NodeId) -> Self {
        let mut plan = Self::default();
        plan.add(nodes, node);
        plan
    }

    /// Pads the plan for a field of this alignment, and returns the step that the field goes in.
    ///
    /// Padding can be computed in advance only if the step's start is aligned at least as strictly
    /// as the field. Otherwise, and after a tail, the field starts a new step.
    fn align(&mut self, align_bits: u64) -> &mut Step {
        match self.0.last_mut() {
            Some(
                step @ Step {
                    tail: None,
                    fixed_bits: 0,
                    ..
                },
            ) => step.align_bits = step.align_bits.max(align_bits),
            Some(step @ Step { tail: None, .. }) if step.align_bits >= align_bits => {
                step.fixed_bits = aligned(step.fixed_bits, align_bits);
            }
            _ => self.0.push(Step::new(align_bits)),
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }

    /// Appends a field. One of fixed size makes the last step longer, and any other becomes its tail.
    fn add(&mut self, nodes: &[Node], node: NodeId) {
        let step = self.align(nodes[node].align_bits);
        let tail = match &nodes[node].kind {
            Kind::Number(number) if number.is_leb128 => Tail::Leb128 {
                is_signed: number.integer.is_signed,
                registers: number.registers.clone(),
            },
            Kind::Number(number) => {
                let offset_bits = step.fixed_bits;
                let integer = number.integer;
                for &register in &number.registers {
                    step.loads.push(Load {
                        offset_bits,
                        integer,
                        register,
                    });
                }
                step.grow(integer.bits.into());
                return;
            }
            Kind::Bytes {
                count: None,
                content,
            } => Tail::Text {
                unit_bytes: unit_bytes(*content),
            },
            Kind::Bytes {
                count: Some(Count::Fixed(count)),
                ..
            } => {
                step.grow(count.saturating_mul(8));
                return;
            }
            Kind::Bytes {
                count: Some(Count::In(count)),
                ..
            } => Tail::Run {
                count: *count,
                stride_bits: 8,
                last_bits: 8,
            },
            Kind::Struct(members) => {
                for (_, member) in members {
                    self.add(nodes, *member);
                }
                return;
            }
            Kind::Array { count, element } => {
                let element = Self::of(nodes, *element);
                match (&element.0[..], *count) {
                    ([only @ Step { tail: None, .. }], count) if only.loads.is_empty() => {
                        let stride_bits = aligned(only.fixed_bits, only.align_bits);
                        let last_bits = only.fixed_bits;
                        match count {
                            Count::Fixed(count) => {
                                step.grow(run_bits(count, stride_bits, last_bits));
                                return;
                            }
                            Count::In(count) => Tail::Run {
                                count,
                                stride_bits,
                                last_bits,
                            },
                        }
                    }
                    (_, count) => Tail::Repeat { count, element },
                }
            }
            Kind::Choice {
                selector,
                options,
                is_optional,
            } => Tail::Choice {
                selector: selector.clone(),
                options: options
                    .iter()
                    .map(|&option| Self::of(nodes, option))
                    .collect(),
                is_optional: *is_optional,
            },
        };
        step.tail = Some(Box::new(tail));
    }
}

pub(super) fn unit_bytes(content: Content) -> usize {
    if let Content::Wide { unit_bytes, .. } = content {
        unit_bytes.into()
    } else {
        1
    }
}

#[inline]
fn run_bits(count: u64, stride_bits: u64, last_bits: u64) -> u64 {
    let Some(before_last) = count.checked_sub(1) else {
        return 0;
    };
    before_last
        .saturating_mul(stride_bits)
        .saturating_add(last_bits)
        .min(TOO_MANY_BITS)
}

/// Runs plans over a window.
pub struct Scan<'a> {
    pub window: Window<'a>,
    pub registers: &'a mut [u64],
}

impl Scan<'_> {
    /// Runs `plan` from `bit`, and returns the position after its last field. The position of each
    /// step is written to `starts`, as far as that has room.
    #[inline(always)]
    pub fn run(&mut self, plan: &Plan, mut bit: u64, starts: &mut [u64]) -> Result<u64, Fault> {
        for (index, step) in plan.0.iter().enumerate() {
            let start = aligned(bit, step.align_bits);
            if let Some(noted) = starts.get_mut(index) {
                *noted = start;
            }
            bit = self.fixed(step, start)?;
            if let Some(tail) = &step.tail {
                bit = self.tail(tail, bit)?;
            }
        }
        Ok(bit)
    }

    #[inline(always)]
    fn fixed(&mut self, step: &Step, start: u64) -> Result<u64, Fault> {
        let end = self.within(start + step.fixed_bits)?;
        for load in &step.loads {
            let value = self.window.integer(start + load.offset_bits, load.integer);
            self.store(load.register, value, load.integer.bits.into());
        }
        Ok(end)
    }

    #[inline(always)]
    fn within(&self, bit: u64) -> Result<u64, Fault> {
        if bit <= self.window.end_bit {
            Ok(bit)
        } else {
            Err(Fault::Short)
        }
    }

    #[inline(always)]
    fn store(&mut self, register: Register, value: u64, bits: u32) {
        let stored = &mut self.registers[register];
        *stored = if register == Role::Clock as Register {
            advanced(*stored, value, bits)
        } else {
            value
        };
    }

    fn tail(&mut self, tail: &Tail, mut bit: u64) -> Result<u64, Fault> {
        match tail {
            Tail::Choice {
                selector,
                options,
                is_optional,
            } => match selector.option(self.registers[selector.register]) {
                Some(option) => self.run(&options[option], bit, &mut []),
                None if *is_optional => Ok(bit),
                None => Err(Fault::NoSuchOption),
            },
            Tail::Text { unit_bytes } => {
                let length = text_length(self.window.rest(bit), *unit_bytes).ok_or(Fault::Short)?;
                Ok(bit + (length + unit_bytes) as u64 * 8)
            }
            Tail::Leb128 {
                is_signed,
                registers,
            } => {
                let (value, length) = self.window.leb128(bit, *is_signed).ok_or(Fault::Short)?;
                for &register in registers.iter() {
                    self.store(register, value, (length * 7).min(64) as u32);
                }
                Ok(bit + length * 8)
            }
            Tail::Run {
                count,
                stride_bits,
                last_bits,
            } => self.within(bit + run_bits(self.registers[*count], *stride_bits, *last_bits)),
            Tail::Repeat { count, element } => {
                let count = match *count {
                    Count::Fixed(count) => count,
                    Count::In(register) => self.registers[register],
                };
                for _ in 0..count {
                    let end = self.run(element, bit, &mut [])?;
                    // An element that takes no room loads no register, so all the others are empty too.
                    if end == bit {
                        break;
                    }
                    bit = end;
                }
                Ok(bit)
            }
        }
    }
}

/// The clock after a timestamp that holds only its lowest `bits` bits.
///
/// The timestamp replaces those bits. If it is below their old value, they have wrapped once. With
/// 8 bits and the clock at `0x1f0`, the timestamp `0xf8` gives `0x1f8`, and `0x05` gives `0x205`.
#[inline(always)]
pub fn advanced(clock: u64, low: u64, bits: u32) -> u64 {
    let mask = u64::MAX >> (64 - bits);
    let elapsed = low.wrapping_sub(clock) & mask;
    clock.wrapping_add(elapsed)
}
