#![forbid(unsafe_code)]

mod error;
pub mod event;
pub mod import;
pub mod source;
pub mod time;

pub use error::{Error, Place, Position, Result, Warning, Warnings};
