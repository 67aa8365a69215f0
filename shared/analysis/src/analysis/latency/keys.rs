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

/// Each pair of values is by [`Side`].
#[derive(Default)]
pub struct Key {
    fields: [String; 2],
    /// The values seen, while a key that goes by rank is surveyed.
    values: Option<[BTreeSet<i128>; 2]>,
    /// False where ranks are only the custom of the tracer, and equal values will do if they do not fit.
    must_rank: bool,
    start_of_stop: BTreeMap<i128, i128>,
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
        if let Some(values) = &mut self.values {
            values[side as usize].extend(
                event
                    .field(&self.fields[side as usize])
                    .and_then(|value| value.as_i128()),
            );
        }
    }

    pub fn end_survey(&mut self) -> Result<()> {
        let Some([starts, stops]) = self.values.take().filter(|[starts, stops]| starts != stops)
        else {
            return Ok(());
        };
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
        let value = event.field(&self.fields[side as usize]);
        let field = &self.fields[0];
        self.missing[side as usize] += u64::from(value.is_none());
        match (value.as_ref()?.as_i128(), value?) {
            (Some(integer), _) => {
                let moved = self
                    .start_of_stop
                    .get(&integer)
                    .filter(|_| side == Side::Stop);
                write!(out, "{field}={} ", moved.unwrap_or(&integer))
            }
            (_, Value::Text(text)) if text.contains([' ', '"']) => write!(out, "{field}={text:?} "),
            (_, value) => write!(out, "{field}={value} "),
        }
        .ok()
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let missing = self
            .fields
            .iter()
            .zip(self.missing)
            .zip(["starts", "stops"])
            .filter(|((_, count), _)| *count > 0);
        let missing = missing.map(|((field, count), side)| {
            format!("{count} {side} have no field {field:?}, and count as unmatched")
        });
        let ranks: Vec<_> = self
            .start_of_stop
            .iter()
            .take(8)
            .map(|(stop, start)| format!("{start} → {stop}"))
            .collect();
        let more = if self.start_of_stop.len() > ranks.len() {
            ", …"
        } else {
            ""
        };
        missing.chain((!ranks.is_empty()).then(|| {
            format!(
                "{:?} is paired by rank: {}{more}",
                self.fields[0],
                ranks.join(", ")
            )
        }))
    }
}
