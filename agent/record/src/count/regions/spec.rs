//! The syntax of a region, as `-r` takes it: a function's name, or a range of lines or addresses.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::events::parse_number;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    /// As it was typed: a function's name, unless there is a `range`.
    pub name: String,
    pub(super) range: Option<[Point; 2]>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Point {
    Line {
        file: String,
        line: u64,
    },
    /// An address as the program's file states it, which is what `objdump -d` shows.
    Address(u64),
}

impl Point {
    fn parse(text: &str) -> Option<Self> {
        match text.rsplit_once(':') {
            Some((file, line)) if !file.is_empty() => Some(Self::Line {
                file: file.into(),
                line: line.parse().ok()?,
            }),
            _ => parse_number(text).map(Self::Address),
        }
    }
}

impl FromStr for Region {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Files and C++ operators have dashes of their own, so a range is a dash with a point on either side.
        let mut halves = text
            .match_indices('-')
            .map(|(at, _)| (&text[..at], &text[at + 1..]));
        let range =
            halves.find_map(|(start, end)| Some([Point::parse(start)?, Point::parse(end)?]));
        match range {
            None if text.is_empty() || Point::parse(text).is_some() => {
                Err("a region is FUNCTION, FILE:LINE-FILE:LINE or 0xSTART-0xEND")
            }
            // In `app.c:10-20`, the second number is a line of the same file.
            Some([Point::Line { file, line }, Point::Address(end)])
                if !text.contains("-0x") && end > line =>
            {
                let range = Some([
                    Point::Line {
                        file: file.clone(),
                        line,
                    },
                    Point::Line { file, line: end },
                ]);
                Ok(Self {
                    name: text.to_owned(),
                    range,
                })
            }
            Some([start, end]) if start == end => {
                Err("the end of a region is not part of it, so this one is empty")
            }
            range => Ok(Self {
                name: text.to_owned(),
                range,
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dash_between_two_points_makes_a_range() {
        let range = |text: &str| text.parse::<Region>().unwrap().range;
        let line = |line| Point::Line {
            file: "my-app.c".into(),
            line,
        };
        assert_eq!(range("my-app.c:10-my-app.c:20"), Some([line(10), line(20)]));
        assert_eq!(range("my-app.c:10-20"), Some([line(10), line(20)]));
        assert_eq!(
            range("0x1A-4096"),
            Some([Point::Address(26), Point::Address(4096)])
        );
        assert_eq!(range("Vector::operator-"), None);
        assert!("app.c:10".parse::<Region>().is_err() && "0x10-0x10".parse::<Region>().is_err());
    }
}
