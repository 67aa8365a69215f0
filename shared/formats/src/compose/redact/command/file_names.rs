//! Finds the files that a command line names in ways that no pattern of paths can tell: `notes`, `q3.xlsx`, `docs/plan`.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::programs::Program;
use super::words;
use crate::compose::redact::evidence::Evidence;
use crate::compose::redact::{patterns, replace};

/// A word, or an operator after which a shell's text has another command or a file.
static WORD_OR_OPERATOR: LazyLock<Regex> =
    LazyLock::new(|| patterns::compile(&[r#"([;|&\n(`<>]|[^\s"'=,;|&()`<>]+)"#]));

/// An argument that has a space, without any option that it begins with.
static SPACED_ARGUMENT: LazyLock<Regex> =
    LazyLock::new(|| patterns::compile(&[r"^(?:[\w-]+=|-[A-Za-z])?([^ ]+ .*)$"]));

/// The ways in which a shell's text keeps the spaces of an argument.
static QUOTED_ARGUMENT: LazyLock<Regex> = LazyLock::new(|| {
    patterns::compile(&[
        // Within single quotes, another one is written `'\''`.
        r"'\\''([^']*)'\\''",
        r"'((?:[^']|'\\'')*)'",
        r#""([^"]*)""#,
        r#"((?:[^\s'"\\]+\\ )+[^\s'";|&]*)"#,
    ])
});

/// A recorded command quotes the text of `sh -c`, which has quotes of its own.
const MAX_QUOTE_DEPTH: usize = 3;

/// What shows a text to be a command: a shell's operator or an option.
static SIGN_OF_COMMAND: LazyLock<Regex> =
    LazyLock::new(|| patterns::compile(&[r"[;|<>`\n]|&&|\$\(| --?[A-Za-z]"]));

/// Reads the arguments of one command line in order. Each may be a shell's text.
pub(in crate::compose::redact) struct FileNames<'a> {
    evidence: &'a Evidence,
    expects_program: bool,
    expects_file: bool,
    program: Program,
}

impl<'a> FileNames<'a> {
    pub fn new(evidence: &'a Evidence) -> Self {
        Self {
            evidence,
            expects_program: true,
            expects_file: false,
            program: Program::default(),
        }
    }

    /// Replaces the names of files in the next argument. What the pattern of paths finds is left to that.
    /// `is_single` is false if the text may be several arguments that were joined.
    pub fn replace(
        &mut self,
        argument: &mut String,
        is_single: bool,
        alias: impl Fn(&str) -> String,
    ) {
        if is_single {
            self.replace_if_spaced_file(argument, &alias);
        }
        self.replace_quoted_files(argument, MAX_QUOTE_DEPTH, &alias);
        replace(argument, &WORD_OR_OPERATOR, |word| {
            if self.is_file(word) && !patterns::PATH.is_match(word.as_bytes()) {
                alias(word)
            } else {
                word.to_owned()
            }
        });
    }

    fn replace_quoted_files(
        &self,
        text: &mut String,
        depth: usize,
        alias: &dyn Fn(&str) -> String,
    ) {
        replace(text, &QUOTED_ARGUMENT, |quoted| {
            let mut quoted = quoted.to_owned();
            self.replace_if_spaced_file(&mut quoted, alias);
            if depth > 1 {
                self.replace_quoted_files(&mut quoted, depth - 1, alias);
            }
            quoted
        });
    }

    fn replace_if_spaced_file(&self, argument: &mut String, alias: &dyn Fn(&str) -> String) {
        replace(argument, &SPACED_ARGUMENT, |text| {
            if self.is_spaced_file(text) {
                alias(text)
            } else {
                text.to_owned()
            }
        });
    }

    /// Tells `my notes/plan.txt` from a shell's text, such as `cat notes/plan.txt`.
    fn is_spaced_file(&self, text: &str) -> bool {
        let first_word = text.split(' ').next().unwrap_or(text);
        let is_command =
            Program::find(first_word).is_some() || SIGN_OF_COMMAND.is_match(text.as_bytes());
        let looks_like_file = text.contains('/') || patterns::PATH.is_match(text.as_bytes());
        self.evidence.has_file(text) || (looks_like_file && !is_command)
    }

    fn is_file(&mut self, word: &str) -> bool {
        let follows_redirection = std::mem::take(&mut self.expects_file);
        match word {
            "<" | ">" => {
                self.expects_file = true;
                return false;
            }
            // As in `2>&1`.
            "&" if follows_redirection => return false,
            ";" | "|" | "&" | "\n" | "(" | "`" => {
                self.expects_program = true;
                return false;
            }
            // A path with spaces has been replaced already.
            _ if word.starts_with("[path-") => {
                self.expects_program = false;
                return false;
            }
            _ => {}
        }
        let is_option_or_variable = word.starts_with(['-', '$']);
        let is_mask_or_address = word.contains("[masked") || word.contains([':', '@']);
        let has_letter = word.contains(char::is_alphabetic);
        if is_option_or_variable || is_mask_or_address || !has_letter || words::is_number(word) {
            return false;
        }
        let may_be_program =
            self.expects_program || self.program.is_wrapper || self.program.is_shell;
        if may_be_program && !follows_redirection {
            let known = Program::find(word);
            if std::mem::take(&mut self.expects_program) || known.is_some() {
                self.program = known.unwrap_or_default();
                return word.contains('/');
            }
        }
        follows_redirection
            || self.program.is_file_tool
            || word.contains(['/', '.'])
            || self.evidence.has_file(word)
    }
}
