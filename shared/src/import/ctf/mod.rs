//! The Common Trace Format, versions 1.8 and 2.

mod collection;
mod cursor;
mod decode;
mod discover;
mod fields;
mod metadata;
mod stream;
