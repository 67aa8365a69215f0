//! The usual event header, read with no loop and no branch on its content.
//!
//! Nearly every header is an id and a timestamp, in one layout or in a compact and an extended one.
//! Which of the two comes next is as good as random, so a branch would often be mispredicted.
//!
//! For example, LTTng's compact header starts with a 5-bit selector, and has two shapes:
//!
//! ```text
//! selector 0 to 30: the selector is the id, and a 27-bit timestamp follows
//! selector 31:      a 32-bit id and a 64-bit timestamp follow
//! ```
//!
//! [`QuickHeader::read`] uses the selector to index an array of the two shapes.

use super::super::metadata::class::Role;
use super::bits::{Window, aligned};
use super::plan::{Load, Plan, Step, Tail, advanced};

/// Each field starts within the first 16 bytes, and is read as one word.
const BYTES: usize = 24;

pub struct QuickHeader {
    align_bits: u64,
    is_big_endian: bool,
    selector: Field,
    shapes: [Shape; 2],
}

#[derive(Clone, Copy, Default)]
struct Shape {
    /// The selector values that choose this shape: the first, and how many there are. A shape that
    /// cannot be read quickly has a count of 0, and so is never chosen.
    first: u64,
    count: u64,
    bits: u64,
    id: Field,
    clock: Field,
}

/// How to extract an integer: read the word at `byte`, shift it right by `shift`, and apply `mask`.
#[derive(Clone, Copy, Default)]
struct Field {
    byte: u8,
    shift: u8,
    bits: u8,
    mask: u64,
}

impl Field {
    fn of(load: &Load, base_bits: u64, is_big_endian: bool) -> Option<Self> {
        let offset = base_bits + load.offset_bits;
        let integer = load.integer;
        let spare = 64u8.checked_sub((offset % 8) as u8 + integer.bits)?;
        let is_plain = integer.is_big_endian == is_big_endian
            && !integer.is_signed
            && !integer.is_bit_reversed;
        let shift = if is_big_endian {
            spare
        } else {
            (offset % 8) as u8
        };
        let mask = u64::MAX >> (64 - integer.bits);
        (is_plain && offset < 128).then_some(Self {
            byte: (offset / 8) as u8,
            shift,
            bits: integer.bits,
            mask,
        })
    }
}

impl QuickHeader {
    /// Returns `None` if the header is not of the usual form. Its plan then reads it.
    pub(super) fn of(plan: &Plan) -> Option<Self> {
        let [step] = &plan.0[..] else { return None };
        let is_big_endian = step.loads.first()?.integer.is_big_endian;
        let mut header = Self {
            align_bits: step.align_bits,
            is_big_endian,
            selector: Field::default(),
            shapes: Default::default(),
        };
        match step.tail.as_deref() {
            None => {
                header.shapes[0] = Shape {
                    count: 1,
                    ..header.shape(&[step], None)?
                }
            }
            Some(Tail::Choice {
                selector, options, ..
            }) if selector.ranges.len() <= 2 => {
                let load = step
                    .loads
                    .iter()
                    .find(|load| load.register == selector.register)?;
                header.selector = Field::of(load, 0, is_big_endian)?;
                for (index, &(first, span, option)) in selector.ranges.iter().enumerate() {
                    let shape = match &options[option].0[..] {
                        [rest @ Step { tail: None, .. }] => {
                            header.shape(&[step, rest], Some(selector.register))
                        }
                        _ => None,
                    };
                    header.shapes[index] = shape.map_or_else(Shape::default, |shape| Shape {
                        first,
                        count: span.saturating_add(1),
                        ..shape
                    });
                }
                // Where the ranges overlap, the first must win. If the first shape is not quick, the
                // second would be chosen in its place.
                if header.shapes[0].count == 0 {
                    return None;
                }
            }
            Some(_) => return None,
        }
        Some(header)
    }

    fn shape(&self, steps: &[&Step], selector: Option<usize>) -> Option<Shape> {
        let mut shape = Shape::default();
        for step in steps {
            let base_bits = (step.align_bits <= self.align_bits)
                .then(|| aligned(shape.bits, step.align_bits))?;
            for load in step
                .loads
                .iter()
                .filter(|load| Some(load.register) != selector)
            {
                let field = match load.register {
                    register if register == Role::EventClass as usize => &mut shape.id,
                    register if register == Role::Clock as usize && shape.clock.bits == 0 => {
                        &mut shape.clock
                    }
                    _ => return None,
                };
                *field = Field::of(load, base_bits, self.is_big_endian)?;
            }
            shape.bits = base_bits + step.fixed_bits;
        }
        (shape.id.bits > 0 && shape.clock.bits > 0).then_some(shape)
    }

    /// Returns the position after the header, the event's id and the new clock. `None` means that
    /// this header must be read by its plan.
    #[inline(always)]
    pub fn read(&self, window: Window, bit: u64, clock: u64) -> Option<(u64, u64, u64)> {
        let start = aligned(bit, self.align_bits);
        let bytes: &[u8; BYTES] = window.bytes.get(window.index(start)..)?.first_chunk()?;
        let read = |field: Field| {
            let word = bytes[usize::from(field.byte % 16)..]
                .first_chunk()
                .map_or(0, |word| u64::from_le_bytes(*word));
            let word = if self.is_big_endian {
                word.swap_bytes()
            } else {
                word
            };
            (word >> field.shift) & field.mask
        };
        let selector = read(self.selector);
        let is_chosen = |shape: &Shape| selector.wrapping_sub(shape.first) < shape.count;
        let shape = &self.shapes[usize::from(!is_chosen(&self.shapes[0]))];
        let end = start + shape.bits;
        if !(is_chosen(shape) && start.is_multiple_of(8) && end <= window.end_bit) {
            return None;
        }
        let clock = advanced(clock, read(shape.clock), shape.clock.bits.into());
        Some((end, read(shape.id), clock))
    }
}
