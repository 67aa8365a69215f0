//! The text that stands for a frame in the Gecko format.

#[derive(Debug, PartialEq, Eq)]
pub enum Location<'a> {
    /// `0x7f3a1c2b`.
    Address(u64),
    /// `malloc (in libc.so.6)`, which an offset or a line may follow.
    Native {
        function: &'a str,
        library: &'a str,
    },
    /// `parse (app.js:12:5)`, or `app.js:12:5` if it has no name. A column of 0 is unknown.
    Script {
        function: &'a str,
        file: &'a str,
        line: i64,
        column: i64,
    },
    Label(&'a str),
}

impl<'a> Location<'a> {
    pub fn parse(text: &'a str) -> Self {
        Self::address(text)
            .or_else(|| Self::native(text))
            .or_else(|| Self::script(text))
            .unwrap_or(Self::Label(text))
    }

    fn address(text: &str) -> Option<Self> {
        let address = u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()?;
        Some(Self::Address(address))
    }

    fn native(text: &'a str) -> Option<Self> {
        let (function, rest) = text.rsplit_once(" (in ")?;
        let (library, _) = rest.split_once(')')?;
        Some(Self::Native { function, library })
    }

    fn script(text: &'a str) -> Option<Self> {
        // Since version 32, the number of the script may follow in brackets.
        let text = match text.strip_suffix(']') {
            Some(rest) => rest.rsplit_once('[')?.0,
            None => text,
        };
        let (function, place) = match text.strip_suffix(')') {
            Some(rest) => rest.rsplit_once(" (")?,
            None => ("", text),
        };
        let (before, last) = split_number(place)?;
        let (file, line, column) = match split_number(before) {
            Some((file, line)) => (file, line, last),
            None => (before, last, 0),
        };
        // A script that another loaded is given as `loader.js -> script.js`.
        let file = file.rsplit(" -> ").next()?;
        Some(Self::Script {
            function,
            file,
            line,
            column,
        })
    }
}

/// Splits `app.js:12` into `app.js` and 12.
fn split_number(text: &str) -> Option<(&str, i64)> {
    let (before, number) = text.rsplit_once(':')?;
    Some((before, number.parse::<u32>().ok()?.into()))
}
