//! Finds command lines in text that may just as well be a name or a sentence.

use super::programs::Program;
use super::{Commands, words};

/// What may stand right before a command that is quoted in other text.
const OPENERS: [char; 5] = ['`', '(', '"', '\'', '\t'];

fn is_option(word: &str) -> bool {
    let name = word.strip_prefix("--").or(word.strip_prefix('-'));
    name.is_some_and(|name| name.starts_with(|first: char| first.is_ascii_alphabetic()))
}

/// Programs are named in lower case or by a path, where sentences start with a capital.
fn may_be_program(word: &str) -> bool {
    let is_lower_case = word.starts_with(char::is_lowercase) && words::is_name(word);
    is_lower_case || words::is_path(word)
}

/// A program in the current folder, such as `./deploy.sh` or `./app`. A source file such as `./a.c` is not one.
fn is_local_program(word: &str) -> bool {
    let is_script = [".sh", ".py"]
        .iter()
        .any(|extension| word.ends_with(extension));
    word.starts_with("./")
        && words::is_path(word)
        && (is_script || !words::has_file_extension(word))
}

/// Where a command line starts in a line of free-form text, if it holds one.
///
/// One starts at a well-known program that has an option, a URL or a word such as `login` after it. At the start of
/// the line, or in backticks, it is enough to look like a program and to have options. `./NAME` always starts one.
fn start_of_command(line: &str) -> Option<usize> {
    let (first, rest) = line.split_once(' ')?;
    let has_options = may_be_program(first) && rest.split(' ').any(is_option);
    if has_options
        && (is_option(rest)
            || rest.contains(" --")
            || words::is_path(first)
            || Program::find(first).is_some())
    {
        return Some(0);
    }
    let mut offset = 0;
    for word in line.split(' ') {
        let bare = word.trim_start_matches(OPENERS);
        offset += word.len();
        let following = &line[offset..];
        // Cargo and others put a command between backticks.
        let is_quoted_command =
            word.starts_with('`') && may_be_program(bare) && following.split(' ').any(is_option);
        if is_quoted_command || (is_local_program(bare) && !following.is_empty()) {
            return Some(offset - bare.len());
        }
        if Program::find(bare).is_some_and(|program| program.has_distinctive_name())
            && may_be_program(bare)
        {
            let is_argument = |word: &str| {
                is_option(word) || word.contains("://") || words::announces_secret(word)
            };
            return line[offset..]
                .split(' ')
                .any(is_argument)
                .then_some(offset - bare.len());
        }
        offset += 1;
    }
    None
}

impl Commands {
    /// Masks the command lines in a name or a value. Build tools name steps by them, and scripts and logs hold them.
    pub fn mask_within(&self, text: &str) -> String {
        let mask_line = |line: &str| match start_of_command(line) {
            Some(start) => format!("{}{}", &line[..start], self.mask_joined(&line[start..])),
            None => line.to_owned(),
        };
        text.split('\n')
            .map(mask_line)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Masks what a person wrote from where a command line starts, if one does. The prose before that stays.
    ///
    /// A command line is recognised by an argument that prose does not have: an option, or after a program, an
    /// assignment, a URL or a word such as `login`.
    pub fn mask_title(&self, title: &str) -> String {
        let mut offset = 0;
        let mut program_offset = None;
        let mut previous_offset = 0;
        for word in title.split(' ') {
            let bare = word.trim_start_matches(OPENERS);
            let is_last = offset + word.len() == title.len();
            let is_argument = word.contains(['=', '@'])
                || word.contains("://")
                || (!is_last && !word.contains(':') && words::announces_secret(word));
            let is_variable = word
                .split_once('=')
                .is_some_and(|(name, _)| words::is_upper_case_name(name));
            let start = match program_offset {
                Some(start) if is_option(word) || is_argument => Some(start),
                None if is_option(word) => Some(previous_offset),
                None if is_local_program(word) && !is_last => Some(offset),
                None if is_variable => Some(offset),
                _ => None,
            };
            if let Some(start) = start {
                let (prose, command) = title.split_at(start);
                return format!("{prose}{}", self.mask_joined(command));
            }
            previous_offset = offset + word.len() - bare.len();
            let is_program = may_be_program(bare) && (offset == 0 || self.is_program(bare));
            if is_program && program_offset.is_none() {
                program_offset = Some(previous_offset);
            }
            offset += word.len() + 1;
        }
        title.to_owned()
    }
}
