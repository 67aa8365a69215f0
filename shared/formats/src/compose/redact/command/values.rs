//! Decides how much of an operand, or of an option's value, is shown.

use super::{Commands, MAX_DEPTH, words};
use crate::compose::redact::{MASK, patterns};

/// A shorter credential is not looked for in other text, where it would match by chance.
const MIN_TRACKED_SECRET_BYTES: usize = 6;

/// What a value may be, given what precedes it. Each level shows all that those before it show.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Trust {
    /// A credential. Only a file that the trace shows in use stays.
    Secret,
    /// Perhaps a credential. Paths with a folder and the hosts of URLs stay.
    Doubtful,
    /// The value of an option of which nothing is known. What nobody takes for a password stays too, such as `true`.
    Unknown,
    /// An operand of a program of which nothing is known, or a variable's value. The names of files stay too.
    Operand,
    /// An operand of a tool that is known, or a setting. Common words and simple numbers stay too.
    Plain,
    /// An amount. Any number stays.
    Quantity,
    /// A file or a setting of a program that takes no credentials. Any plain word stays.
    Open,
    /// A name in a program's own notation, such as `feature="std"`.
    Name,
}

impl Trust {
    /// For the value of the option or variable `name`. A name that says nothing gives `otherwise`.
    pub fn of_name(name: &str, otherwise: Self) -> Self {
        if words::names_secret(name) {
            Self::Secret
        } else if words::parts_of(name)
            .last()
            .is_some_and(|last| words::is_among("user username login", last))
        {
            // It may be `USER:PASSWORD`.
            Self::Doubtful
        } else if name == "code" {
            // It may be a one-time password, however round.
            Self::Doubtful
        } else if words::names_quantity(name) {
            otherwise.max(Self::Quantity)
        } else if words::names_setting(name) {
            otherwise.max(Self::Plain)
        } else if words::precedes_file(name) {
            otherwise.max(Self::Operand)
        } else {
            otherwise
        }
    }
}

impl Commands {
    pub(super) fn value(&self, word: &str, trust: Trust, depth: usize) -> String {
        if word.is_empty() || self.is_harmless(word, trust) {
            return word.to_owned();
        }
        if trust == Trust::Secret {
            self.note_secret(word);
            return MASK.to_owned();
        }
        let in_part =
            words::url_with_host_only(word).or_else(|| self.assignment(word, trust, depth));
        in_part.unwrap_or_else(|| MASK.to_owned())
    }

    /// Shows the name of `NAME=VALUE`, and judges the value by it. `None` if the word may be something else.
    fn assignment(&self, word: &str, trust: Trust, depth: usize) -> Option<String> {
        let (name, value) = word.split_once('=')?;
        // Base64 ends in `=` or `==`.
        let may_be_padding = value.is_empty() || value.starts_with('=');
        let is_known_name = words::is_common(name)
            || (words::is_upper_case_name(name) && !may_be_padding && trust >= Trust::Unknown)
            || ((words::is_name(name) || words::is_path(name)) && trust >= Trust::Open);
        if !is_known_name || depth >= MAX_DEPTH {
            return None;
        }
        // A macro or a variable of `make` can hold anything, whatever program it is given to.
        let most = if trust >= Trust::Open {
            Trust::Plain
        } else {
            Trust::Operand
        };
        let trust = Trust::of_name(name, trust.min(most));
        Some(format!("{name}={}", self.value(value, trust, depth + 1)))
    }

    pub(super) fn is_harmless(&self, word: &str, trust: Trust) -> bool {
        if trust == Trust::Secret {
            return word.contains(['/', '.']) && self.evidence.has_file(word);
        }
        // A URL may end like a file's name and still have a token in its path.
        if word.contains("://") {
            return false;
        }
        let has_only = |marks: &str| {
            word.chars()
                .all(|letter| letter.is_alphanumeric() || marks.contains(letter))
        };
        let is_known = match trust {
            Trust::Name if has_only("/._-+,=()\" ") => !word
                .split_once("=\"")
                .is_some_and(|(name, _)| words::names_secret(name)),
            Trust::Open | Trust::Name if has_only("/\\._-+~*,@%$") => true,
            // A list of folders, as in `-Wl,-rpath,/a:/b`.
            Trust::Open if has_only("/._-+,$:") && word.contains(":/") => true,
            Trust::Open | Trust::Name
                if has_only("/\\._-+ ()") && words::has_file_extension(word) =>
            {
                true
            }
            _ if trust >= Trust::Quantity && words::is_number(word) => true,
            // Lists, such as `PATH` and `localhost:80`, are harmless if each of their items is.
            _ if trust >= Trust::Unknown => {
                let is_harmless_item = |item: &str| {
                    self.is_harmless_word(item, trust) || self.is_harmless_file(item, trust)
                };
                ["-", "{}", ";", "+", "=", "!", "]", "]]", "..."].contains(&word)
                    || self.is_harmless_file(word.strip_prefix('@').unwrap_or(word), trust)
                    || self.is_test_in_file(word)
                    || word.split([':', ',']).all(is_harmless_item)
            }
            // A bare word may be a password, even if a file has that name.
            _ => word.contains(['/', '\\', '.']) && self.is_harmless_file(word, trust),
        };
        is_known && !patterns::SERVICE_TOKEN.is_match(word.as_bytes())
    }

    fn is_harmless_word(&self, word: &str, trust: Trust) -> bool {
        let is_no_password = word.len() == 1
            || words::is_never_password(word)
            || words::is_variable(word)
            || words::is_revision(word)
            || words::is_test_module(word);
        if trust >= Trust::Plain {
            is_no_password
                || words::is_common(word)
                || words::is_simple_number(word)
                || self.is_program(word)
        } else {
            // Some programs, such as `test`, have a common word for a name.
            is_no_password || (self.is_program(word) && !words::is_common(word))
        }
    }

    /// A password may end like the name of a file, so an extension alone is not enough everywhere.
    fn is_harmless_file(&self, word: &str, trust: Trust) -> bool {
        let is_known_by_extension = !word.contains(['/', '\\']) && words::has_file_extension(word);
        let is_extension_enough = match trust {
            Trust::Secret | Trust::Doubtful | Trust::Unknown => false,
            Trust::Operand => !self.evidence.has_opens(),
            _ => true,
        };
        if is_known_by_extension && !is_extension_enough {
            self.evidence.has_file(word)
        } else {
            self.is_file(word)
        }
    }

    /// `tests/test_cart.py::test_total`, as pytest names one.
    fn is_test_in_file(&self, word: &str) -> bool {
        word.split_once("::")
            .is_some_and(|(file, test)| self.is_file(file) && test.split("::").all(words::is_name))
    }

    fn note_secret(&self, word: &str) {
        let password = word.split_once(':').map(|(_, password)| password);
        for secret in [word].into_iter().chain(password) {
            let has_other_uses = words::is_common(secret)
                || words::is_simple_number(secret)
                || words::is_variable(secret)
                || words::is_path(secret)
                || self.is_program(secret)
                || secret.contains("[masked");
            if secret.len() >= MIN_TRACKED_SECRET_BYTES && !has_other_uses {
                self.secrets.borrow_mut().push(secret.to_owned());
            }
        }
    }
}
