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
    pub fn replace(&mut self, argument: &mut String, alias: impl Fn(&str) -> String) {
        replace(argument, &WORD_OR_OPERATOR, |word| {
            if self.is_file(word) && !patterns::PATH.is_match(word.as_bytes()) {
                alias(word)
            } else {
                word.to_owned()
            }
        });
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
