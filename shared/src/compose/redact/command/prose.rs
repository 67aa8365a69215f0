//! Finds command lines in text that may just as well be a name or a sentence.

use super::programs::Program;
use super::{Commands, Start, words};

fn is_option(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic()))
}

/// Programs are named in lower case or by a path, where sentences start with a capital.
fn may_be_program(word: &str) -> bool {
    let is_lower_case = word.starts_with(char::is_lowercase) && words::is_name(word);
    is_lower_case || words::is_path(word)
}

impl Commands {
    /// Masks the name of a slice, or a value, that is a command line with options. Build tools write those.
    pub fn mask_if_command(&self, text: &str) -> Option<String> {
        if !text.contains(" -") {
            return None;
        }
        let (first, rest) = text.split_once(' ')?;
        let is_command = if Program::find(first).is_some() || words::is_path(first) {
            may_be_program(first) && rest.split(' ').any(is_option)
        } else {
            may_be_program(first) && (is_option(rest) || rest.contains(" --")) && rest.split(' ').any(is_option)
        };
        is_command.then(|| self.mask_joined(text))
    }

    /// Splits what a person wrote into the prose that it starts with, and the masked command line after that, if any.
    ///
    /// A command line is recognised by an argument that prose does not have: an option, or after a program, an
    /// assignment, a URL or a word such as `login`.
    pub fn split_title<'a>(&self, title: &'a str) -> (&'a str, String) {
        let mut offset = 0;
        let mut program_offset = None;
        let mut previous_offset = 0;
        for word in title.split(' ') {
            let bare = word.trim_start_matches(['`', '(', '"', '\'']);
            let is_last = offset + word.len() == title.len();
            let is_argument = word.contains(['=', '@'])
                || word.contains("://")
                || (!is_last && !word.contains(':') && words::announces_secret(word));
            let is_variable = word.split_once('=').is_some_and(|(name, _)| words::is_upper_case_name(name));
            let start = match program_offset {
                Some(start) if is_option(word) || is_argument => Some(start),
                None if is_option(word) => Some(previous_offset),
                None if is_variable => Some(offset),
                _ => None,
            };
            if let Some(start) = start {
                let (prose, command) = title.split_at(start);
                return (prose, self.joined(command, Start::Executed, 0));
            }
            previous_offset = offset + word.len() - bare.len();
            let is_program = may_be_program(bare) && (offset == 0 || self.is_program(bare));
            if is_program && program_offset.is_none() {
                program_offset = Some(previous_offset);
            }
            offset += word.len() + 1;
        }
        (title, String::new())
    }
}
