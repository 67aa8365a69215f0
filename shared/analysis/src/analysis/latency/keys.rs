//! The fields that tie a start to its stop.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use crate::event::{Event, Value};
use crate::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Start,
    Stop,
}

impl Side {
    /// An event that is both stops one pair and then starts the next, which measures a period.
    pub const BOTH: [Self; 2] = [Self::Stop, Self::Start];
}

/// How many pairs of ranked values a note lists.
const RANKS_LISTED: usize = 8;

/// A field that is equal in a start and its stop. The arrays are indexed by [`Side`].
///
/// A ranked key has different values at the two ends, in the same order. If the starts have the values 1 and 5, and the
/// stops have 4 and 8, then a stop with 4 goes with a start with 1, and a stop with 8 with a start with 5.
#[derive(Default)]
pub struct Key {
    pub fields: [String; 2],
    /// The values seen, while a key that goes by rank is surveyed.
    values: Option<[BTreeSet<i128>; 2]>,
    /// True if the user asked for ranks. Otherwise, equal values are paired if the two ends cannot be matched by rank.
    must_rank: bool,
    /// For a ranked key, the start's value that goes with each value of a stop.
    start_of_stop: BTreeMap<i128, i128>,
    /// How many events lacked the field.
    missing: [u64; 2],
}

impl Key {
    pub fn plain(text: &str) -> Self {
        let (start, stop) = text.split_once('=').unwrap_or((text, text));
        Self {
            fields: [start.to_owned(), stop.to_owned()],
            ..Self::default()
        }
    }

    pub fn ranked(text: &str, must_rank: bool) -> Self {
        Self {
            values: Some(Default::default()),
            must_rank,
            ..Self::plain(text)
        }
    }

    pub fn is_ranked(&self) -> bool {
        self.values.is_some()
    }

    pub fn survey(&mut self, side: Side, event: &Event) {
        if let Some(values) = &mut self.values
            && let Some(value) = event.field(&self.fields[side as usize])
            && let Some(integer) = value.as_i128()
        {
            values[side as usize].insert(integer);
        }
    }

    pub fn end_survey(&mut self) -> Result<()> {
        let Some([starts, stops]) = self.values.take() else {
            return Ok(());
        };
        if starts == stops {
            return Ok(());
        }
        if starts.len() == stops.len() {
            self.start_of_stop = stops.into_iter().zip(starts).collect();
        } else if self.must_rank || !(stops.is_subset(&starts) || starts.is_subset(&stops)) {
            let field = &self.fields[0];
            return Err(Error::Unanswerable(format!(
                "{field:?} has {} values among the starts and {} among the stops, so they cannot be paired by rank; \
                 `--key {field}={field}` pairs equal values",
                starts.len(),
                stops.len()
            )));
        }
        Ok(())
    }

    /// Appends `field=value `, which is the same for both sides of a pair. `None` if the event lacks the field.
    pub fn write(&mut self, side: Side, event: &Event, out: &mut String) -> Option<()> {
        let Some(value) = event.field(&self.fields[side as usize]) else {
            self.missing[side as usize] += 1;
            return None;
        };
        let field = &self.fields[Side::Start as usize];
        let written = match (value.as_i128(), value) {
            (Some(integer), _) if side == Side::Stop => {
                let at_start = self.start_of_stop.get(&integer).unwrap_or(&integer);
                write!(out, "{field}={at_start} ")
            }
            (Some(integer), _) => write!(out, "{field}={integer} "),
            (None, Value::Text(text)) if text.contains([' ', '"']) => {
                write!(out, "{field}={text:?} ")
            }
            (None, value) => write!(out, "{field}={value} "),
        };
        written.ok()
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (side, events) in [(Side::Start, "starts"), (Side::Stop, "stops")] {
            let count = self.missing[side as usize];
            let field = &self.fields[side as usize];
            if count > 0 {
                notes.push(format!(
                    "{count} {events} have no field {field:?}, and count as unmatched"
                ));
            }
        }
        if !self.start_of_stop.is_empty() {
            let listed = self.start_of_stop.iter().take(RANKS_LISTED);
            let mut pairs: Vec<_> = listed
                .map(|(stop, start)| format!("{start} → {stop}"))
                .collect();
            if self.start_of_stop.len() > RANKS_LISTED {
                pairs.push("…".to_owned());
            }
            let field = &self.fields[Side::Start as usize];
            notes.push(format!("{field:?} is paired by rank: {}", pairs.join(", ")));
        }
        notes
    }
}
