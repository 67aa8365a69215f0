//! What passes, in postcard's encoding, between the viewer's module and SQLite's. Both compile this file.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub enum Value<'a> {
    Null,
    Integer(i64),
    Real(f64),
    Text(#[serde(borrow)] Cow<'a, str>),
    Blob(Vec<u8>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Rows {
    pub columns: Vec<String>,
    /// The encoded [`Value`]s, row after row.
    pub values: Vec<u8>,
    /// False if there were more rows than were asked for.
    pub is_complete: bool,
}
