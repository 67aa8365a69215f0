//! Picks events by name and by the values of their fields.

use std::cmp::Ordering;
use std::str::FromStr;

use wildmatch::WildMatch;

use super::{Event, Value};
use crate::Error;

impl<'a> Event<'a> {
    /// The name without its provider or system: `tx` for `futuresdr:tx`.
    pub(crate) fn short_name(&self) -> &'a str {
        short_name(self.name)
    }

    /// Looks in the payload, then in the context, then at `ts_ns`, `name`, `cpu`, `pid`, `tid` and `task`.
    ///
    /// `fields.`, `context.` or `event.` in front looks in only one of these. Further dots go into structures and lists.
    pub fn field(&self, path: &str) -> Option<Value<'a>> {
        if let Some(value) = self
            .fields
            .get(path)
            .or_else(|| self.context.get(path))
            .or_else(|| self.column(path))
        {
            return Some(value);
        }
        let (parent, key) = path.rsplit_once('.')?;
        match parent {
            "fields" => self.fields.get(key),
            "context" => self.context.get(key),
            "event" => self.column(key),
            _ => match self.field(parent)? {
                Value::Map(members) => members
                    .into_iter()
                    .find(|(name, _)| name == key)
                    .map(|(_, value)| value),
                Value::List(items) => items.into_iter().nth(key.parse().ok()?),
                _ => None,
            },
        }
    }

    /// One of the event's own properties, whatever its fields are called.
    ///
    /// `time` and `event` are the names that FutureSDR's CSV has for the time and the short name.
    pub fn column(&self, name: &str) -> Option<Value<'a>> {
        match name {
            "ts_ns" | "time" => self.ts_ns.map(Value::Int),
            "name" => Some(self.name.into()),
            "event" => Some(self.short_name().into()),
            "cpu" => self.cpu.map(|cpu| Value::UInt(cpu.into())),
            "pid" => self.pid.map(Value::Int),
            "tid" => self.tid.map(Value::Int),
            "task" => self.task_name.map(Value::from),
            "fields" => Some(self.fields.to_value()),
            "context" => Some(self.context.to_value()),
            _ => None,
        }
    }
}

fn short_name(name: &str) -> &str {
    name.split_once(':').map_or(name, |(_, short)| short)
}

/// A name in which `*` is any text and `?` any character. It may leave out the provider.
#[derive(Debug, Clone)]
pub struct NamePattern(WildMatch);

impl From<&str> for NamePattern {
    fn from(pattern: &str) -> Self {
        Self(WildMatch::new(pattern))
    }
}

impl NamePattern {
    pub fn matches(&self, name: &str) -> bool {
        self.0.matches(name) || (name.contains(':') && self.0.matches(short_name(name)))
    }
}

/// `FIELD=VALUE`, or the same with `!=`, `<`, `<=`, `>` or `>=`. An event that lacks the field never passes.
///
/// Numbers compare as numbers, and may be written in hexadecimal. Text and labels match as a [`NamePattern`] does.
#[derive(Debug, Clone)]
pub struct Condition {
    field: String,
    operator: Operator,
    /// The value as it was written, and then as each thing that it can be read as.
    text: String,
    pattern: WildMatch,
    integer: Option<i128>,
    float: Option<f64>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Operator {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// The longer spellings come first, so that `<=` is not read as `<`.
const OPERATORS: [(&str, Operator); 7] = [
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("=", Operator::Equal),
    ("<", Operator::Less),
    (">", Operator::Greater),
];

impl FromStr for Condition {
    type Err = Error;

    fn from_str(condition: &str) -> Result<Self, Error> {
        let wrong = || {
            Error::Usage(format!(
                "{condition:?} is no condition; write it like fd=3, ret<0 or 'comm=kworker*'"
            ))
        };
        let field_length = condition
            .find(['=', '!', '<', '>'])
            .filter(|&at| at > 0)
            .ok_or_else(wrong)?;
        let (field, rest) = condition.split_at(field_length);
        let (spelling, operator) = OPERATORS
            .into_iter()
            .find(|(spelling, _)| rest.starts_with(spelling))
            .ok_or_else(wrong)?;
        let text = rest[spelling.len()..].trim();
        let integer = match text.strip_prefix("0x") {
            Some(hex) => i128::from_str_radix(hex, 16),
            None => text.parse(),
        };
        Ok(Self {
            field: field.trim().to_owned(),
            operator,
            text: text.to_owned(),
            pattern: WildMatch::new(text),
            integer: integer.ok(),
            float: text.parse().ok(),
        })
    }
}

impl Condition {
    pub fn field(&self) -> &str {
        &self.field
    }

    pub(crate) fn holds_for(&self, value: &Value) -> bool {
        let Some(order) = self.compare(value) else {
            return self.operator == Operator::NotEqual;
        };
        match self.operator {
            Operator::Equal => order.is_eq(),
            Operator::NotEqual => order.is_ne(),
            Operator::Less => order.is_lt(),
            Operator::LessOrEqual => order.is_le(),
            Operator::Greater => order.is_gt(),
            Operator::GreaterOrEqual => order.is_ge(),
        }
    }

    /// Compares a field with the condition's value. `None` if they differ but have no order, as a word and a number do.
    fn compare(&self, value: &Value) -> Option<Ordering> {
        let as_text = |text: &str| {
            if self.pattern.matches(text) {
                Ordering::Equal
            } else {
                text.cmp(&self.text)
            }
        };
        if let Some((integer, wanted)) = value.as_i128().zip(self.integer) {
            return Some(integer.cmp(&wanted));
        }
        match (value, self.float) {
            (Value::Text(text), None) => Some(as_text(text)),
            (Value::Text(text), Some(wanted)) if *text != self.text => {
                text.parse::<f64>().ok()?.partial_cmp(&wanted)
            }
            (Value::Enum { labels, .. }, None) => labels
                .iter()
                .map(|label| as_text(label))
                .find(|order| order.is_eq()),
            (_, Some(wanted)) if value.as_f64().is_some() => value.as_f64()?.partial_cmp(&wanted),
            _ => self
                .pattern
                .matches(&value.to_string())
                .then_some(Ordering::Equal),
        }
    }

    pub fn passes(&self, event: &Event) -> bool {
        event
            .field(&self.field)
            .is_some_and(|value| self.holds_for(&value))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_compare_numbers_text_and_labels() {
        let fields = vec![
            ("tid", Value::Int(-7)),
            ("address", Value::UInt(u64::MAX)),
            ("ratio", Value::Float(0.5)),
            ("comm", "kworker/1".into()),
            (
                "state",
                Value::Enum {
                    value: 2,
                    labels: vec!["BLOCKED".into()],
                },
            ),
            (
                "point",
                Value::Map(vec![("xy".into(), Value::List(vec![3.into(), 4.into()]))]),
            ),
        ];
        let event = Event {
            fields: &fields,
            tid: Some(9),
            ..Event::new(Some(5), "app:tick")
        };
        let passes = |condition: &str| condition.parse::<Condition>().unwrap().passes(&event);

        let held = "tid=-7 tid<0 tid<=-7 event.tid=9 address=0xffffffffffffffff address>0 ratio>0.25 ratio<1 comm=kw* \
                    comm!=x comm!=3 state=2 state=BLOCKED state!=RUNNING point.xy.1==4 event=tick ts_ns>=5";
        let failed = "tid=9 tid!=-7 tid>-7 address=0xfffffffffffffffe comm=kw comm>3 state=RUNNING absent=1 absent!=1";
        assert_eq!(held.split(' ').find(|condition| !passes(condition)), None);
        assert_eq!(failed.split(' ').find(|condition| passes(condition)), None);
        assert!(
            ["fd", "=3", "fd!3"]
                .iter()
                .all(|wrong| wrong.parse::<Condition>().is_err())
        );
    }
}
