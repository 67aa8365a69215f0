//! Blocks of [original events](crate::event::Originals). `docs/twl.md` specifies them.
//!
//! Events that have the same name and the same keys and types of fields make a *class*. A block describes each class
//! once, by its *signature*, and stores each of the class's fields as a column of integers. A text is stored as its
//! index in the block's list of texts.
//!
//! For example, `tick n=7`, `log text="up"` and `tick n=8` give two classes. The order of the events is the column
//! `0 1 0`, the class of `tick` has the column `7 8`, and that of `log` has a column with the index of "up".

mod read;
#[cfg(test)]
mod tests;
mod write;

pub(super) use read::originals_in;
pub(super) use write::write;

// Each entry of a signature begins with one of these tags.
const NULL: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const UINT: u8 = 3;
const FLOAT: u8 = 4;
const TEXT: u8 = 5;
const BYTES: u8 = 6;
// The members of these three follow as entries of their own, up to an `END`.
const LIST: u8 = 7;
const MAP: u8 = 8;
/// Its members are the high and the low half of its value, and then its labels.
const ENUM: u8 = 9;
const END: u8 = 10;

/// Members that lie deeper in an event are not stored.
const MAX_DEPTH: usize = 64;
