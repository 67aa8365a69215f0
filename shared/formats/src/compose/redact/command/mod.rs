//! Masks command lines by an allow-list: a word is shown only if it is known to be harmless.
//!
//! What is known depends on where the word stands. In `mysql -u ann -p 4711 --port 3306 shop.sql`, `mysql` is the
//! program and the options show by their names. `ann` is no known word. `4711` follows an option that may take a
//! password, `3306` follows one that names a quantity, and `shop.sql` has the extension of a file. That gives
//! `mysql -u [masked] -p [masked] --port 3306 shop.sql`.
//!
//! The work is linear in the length of the text, and what is nested deeper than [`MAX_DEPTH`] is masked whole.

mod arguments;
mod file_names;
mod programs;
mod prose;
mod shell;
#[cfg(test)]
mod tests;
mod values;
mod words;

use std::cell::RefCell;

use self::arguments::Reader;
pub(super) use self::file_names::FileNames;
pub(super) use self::programs::file_name;
use self::shell::Token;
use self::values::Trust;
pub(super) use self::words::{FILE_EXTENSIONS, parts_of};
use super::MASK;
use super::evidence::Evidence;

/// How deep shell text may lie in shell text, or a value in a value.
const MAX_DEPTH: usize = 8;

/// Why a word is taken for the program.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Start {
    /// It is the first argument of a process.
    Executed,
    /// It stands where a shell expects a command. Data can stand there too, so it must be a known program.
    Written,
}

#[derive(Clone)]
pub(super) struct Commands {
    evidence: Evidence,
    /// The values so far that were surely credentials.
    secrets: RefCell<Vec<String>>,
}

impl Commands {
    pub fn new(evidence: Evidence) -> Self {
        Self {
            evidence,
            secrets: RefCell::default(),
        }
    }

    /// The credentials found since the last call that could be recognised in other text.
    pub fn take_secrets(&self) -> Vec<String> {
        self.secrets.take()
    }

    /// Gives one argument for each of `arguments`. `program` is used if strace has cut the first of them short.
    pub fn mask_arguments<T: AsRef<str>>(
        &self,
        arguments: &[T],
        program: Option<&str>,
    ) -> Vec<String> {
        let mut reader = Reader::new(self, Start::Executed, 0);
        let mut shown = Vec::new();
        for argument in arguments.iter().map(T::as_ref) {
            shown.push(reader.mask(argument));
            if let Some(program) = program
                && shown.len() == 1
                && argument.ends_with("...")
            {
                reader.assume_program(program);
            }
        }
        shown
    }

    /// For arguments that were joined by spaces, so that their bounds are lost.
    pub fn mask_joined(&self, text: &str) -> String {
        self.joined(text, Start::Executed, 0)
    }

    /// For a command line that was executed, and is quoted as for a shell.
    pub fn mask_quoted(&self, text: &str) -> String {
        self.script(text, Start::Executed, 0)
    }

    /// For an entry of an environment, `NAME=VALUE`.
    pub fn mask_variable(&self, entry: &str) -> String {
        match entry.split_once('=') {
            Some((name, value)) if words::is_name(name) => {
                format!("{name}={}", self.mask_value_of(name, value))
            }
            _ => MASK.to_owned(),
        }
    }

    /// For the value of an environment variable.
    pub fn mask_value_of(&self, name: &str, value: &str) -> String {
        self.value(value, Trust::of_name(name, Trust::Operand), 0)
    }

    fn joined(&self, text: &str, start: Start, depth: usize) -> String {
        let words = shell::loose_words(text);
        let mut reader = Reader::new(self, start, depth).without_bounds();
        let mut shown = Vec::new();
        for (index, word) in words.iter().enumerate() {
            if reader.expects_script() && !word.starts_with(['-', '"', '\'']) {
                shown.push(self.script(&words[index..].join(" "), Start::Written, depth + 1));
                break;
            }
            if ["&&", "||", "|", ";"].contains(word) {
                reader.start_next_command();
                shown.push((*word).to_owned());
                continue;
            }
            let value = shell::unquoted(word);
            let masked = reader.mask(value);
            shown.push(if masked == value {
                (*word).to_owned()
            } else {
                shell::quoted(&masked)
            });
        }
        shown.join(" ")
    }

    /// Masks each command of a shell's text, and leaves its spaces, operators and harmless words as they are written.
    fn script(&self, text: &str, start: Start, depth: usize) -> String {
        if depth > MAX_DEPTH {
            return MASK.to_owned();
        }
        let mut shown = String::new();
        let mut reader = Reader::new(self, start, depth);
        let mut redirection = None;
        for token in shell::tokens(text) {
            match token {
                Token::Space(space) => shown += space,
                Token::Data(data) => shown += if data.is_empty() { "" } else { MASK },
                Token::Separator(separator) => {
                    reader = Reader::new(self, Start::Written, depth);
                    redirection = None;
                    shown += separator;
                }
                Token::Redirection(operator) => {
                    redirection = Some(operator);
                    shown += operator;
                }
                Token::Word { raw, value } => {
                    let masked = match redirection.take() {
                        Some(operator) if operator.ends_with("<<<") => {
                            self.value(&value, Trust::Doubtful, depth)
                        }
                        Some(_) => self.value(&value, Trust::Open, depth),
                        None => reader.mask(&value),
                    };
                    shown += &if masked == value {
                        raw.to_owned()
                    } else {
                        shell::quoted(&masked)
                    };
                }
            }
        }
        shown
    }

    /// Whether the word names a program that is common, or that the trace shows running.
    fn is_program(&self, word: &str) -> bool {
        let is_in_known_place = !word.contains(['/', '\\']) || self.is_file(word);
        is_in_known_place
            && (programs::Program::find(word).is_some() || self.evidence.has_run(file_name(word)))
    }

    fn is_file(&self, word: &str) -> bool {
        words::is_path(word)
            || self.evidence.has_file(word)
            || (words::has_path_characters(word) && self.evidence.has_root_of(word))
    }
}
