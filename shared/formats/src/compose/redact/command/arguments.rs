//! Reads the arguments of one command in order, since each says something about the next.

use super::programs::{Program, file_name};
use super::values::Trust;
use super::{Commands, MAX_DEPTH, Start, words};
use crate::compose::redact::{MASK, patterns};

/// In a shell's text, a command follows each of these.
const KEYWORDS: [&str; 9] = [
    "if", "then", "elif", "else", "while", "until", "do", "!", "{",
];
/// What may stand between a shell's `-o` or `-O` and its `-c`.
const SHELL_SETTINGS: &str =
    "errexit errtrace extglob globstar noglob nounset nullglob pipefail posix xtrace";
/// Some program takes a key, a token or `USER:PASSWORD` after each of these one-letter options.
const DOUBTFUL_LETTERS: &str = "aAkKuUwW";
/// Most programs take a file after each of these one-letter options, as its value or as the next operand.
const LETTERS_BEFORE_FILES: &str = "cCfiIoqv";
/// More letters than this after one dash are taken for an option with its value.
const MAX_JOINED_FLAGS: usize = 4;

#[doc(hidden)]
pub struct Reader<'a> {
    commands: &'a Commands,
    depth: usize,
    start: Start,
    /// False if one argument may have become several words.
    has_bounds: bool,
    /// `None` until the program has been read.
    program: Option<Program>,
    /// How many arguments of the program have been read.
    position: usize,
    /// What the last option says of the next word.
    next_value: Option<Trust>,
    /// True after a shell's `-c`.
    expects_script: bool,
    /// True once a word such as `login` has cast doubt on all the rest.
    is_in_doubt: bool,
}

impl<'a> Reader<'a> {
    pub fn new(commands: &'a Commands, start: Start, depth: usize) -> Self {
        Self {
            commands,
            depth,
            start,
            has_bounds: true,
            program: None,
            position: 0,
            next_value: None,
            expects_script: false,
            is_in_doubt: false,
        }
    }

    pub fn without_bounds(self) -> Self {
        Self {
            has_bounds: false,
            ..self
        }
    }

    /// Reads the arguments as those of the program at `path`, whatever the first of them says.
    pub fn assume_program(&mut self, path: &str) {
        self.program = Some(self.enter(path));
    }

    pub fn expects_script(&self) -> bool {
        self.expects_script
    }

    /// For an operator among words without bounds. It may be part of a password, so any doubt remains.
    pub fn start_next_command(&mut self) {
        self.program = None;
        self.start = Start::Written;
    }

    /// Gives what is shown of the next word.
    pub fn mask(&mut self, word: &str) -> String {
        let shown = match self.program.take() {
            None => self.read_program(word),
            Some(mut program) => {
                self.position += 1;
                let shown = self.read_argument(word, &mut program);
                self.program = Some(program);
                shown
            }
        };
        if patterns::SERVICE_TOKEN.is_match(shown.as_bytes()) {
            MASK.to_owned()
        } else {
            shown
        }
    }

    fn read_program(&mut self, word: &str) -> String {
        let commands = self.commands;
        if KEYWORDS.contains(&word) {
            return word.to_owned();
        }
        if let Some((name, _)) = word
            .split_once('=')
            .filter(|(name, _)| words::is_name(name) && !name.starts_with('-'))
        {
            self.start = Start::Written;
            self.is_in_doubt |= !self.has_bounds && words::names_secret(name);
            return commands.mask_variable(word);
        }
        let was_executed = self.start == Start::Executed;
        if was_executed && word.starts_with('-') && Program::find(&word[1..]).is_none() {
            // A list of arguments that leaves the program out. A login shell's name starts with a dash too.
            self.program = Some(Program::default());
            return self.mask(word);
        }
        if was_executed && self.has_bounds && word.contains(' ') && !self.is_path_with_spaces(word)
        {
            // A program that sets its own title puts its whole command line into the first argument.
            self.program = Some(Program::default());
            self.is_in_doubt = true;
            return commands.joined(word, Start::Executed, self.depth + 1);
        }
        self.program = Some(self.enter(word));
        // The titles of daemons are like `postgres: writer`.
        let name = word.trim_end_matches(':').replace("/@", "/");
        let is_path = words::has_path_characters(&name) || self.is_path_with_spaces(word);
        if commands.is_program(word) || (was_executed && is_path) {
            word.to_owned()
        } else {
            commands.value(word, self.limited(Trust::Plain), self.depth)
        }
    }

    /// As in `C:\Program Files\app.exe`.
    fn is_path_with_spaces(&self, word: &str) -> bool {
        let has_arguments = file_name(word).contains(' ')
            || [" -", " /", " ."].iter().any(|start| word.contains(start));
        self.commands.evidence.has_file(word)
            || (!has_arguments && words::is_path(&word.replace([' ', '(', ')'], "")))
    }

    /// Starts on the arguments of the program at `path`.
    fn enter(&mut self, path: &str) -> Program {
        let program = Program::at(path);
        let name = file_name(path);
        // `htpasswd` and `wpa_passphrase` take passwords as operands.
        self.is_in_doubt |=
            program.is_printer || name.contains("passw") || name.contains("passphrase");
        self.position = 0;
        program
    }

    fn limited(&self, trust: Trust) -> Trust {
        if self.is_in_doubt && trust != Trust::Quantity {
            trust.min(Trust::Doubtful)
        } else {
            trust
        }
    }

    fn read_argument(&mut self, word: &str, program: &mut Program) -> String {
        let expected = self.next_value.take();
        let is_option = word.len() > 1 && word.starts_with('-');
        if expected == Some(Trust::Secret) {
            // A password may start with a dash. But an option may also ask for a prompt, as in `mysql -p -h db`.
            let name = word
                .trim_start_matches('-')
                .split('=')
                .next()
                .unwrap_or_default();
            let is_surely_option = is_option
                && (word.len() == 2 || (word.starts_with("--") && words::is_common(name)));
            if !is_surely_option {
                self.is_in_doubt |= !self.has_bounds || (is_option && words::names_secret(name));
                return self.commands.value(word, Trust::Secret, self.depth);
            }
        }
        if word == "--" && !program.is_file_tool && !program.is_shell {
            // What follows is for another program, as in `cargo run -- -p x`.
            *program = program.handing_over();
        }
        if is_option {
            self.expects_script |=
                program.is_shell && !word.starts_with("--") && word.contains('c');
            let shown = self.read_option(word, program, self.depth);
            self.is_in_doubt |= !self.has_bounds && shown != word && words::names_secret(word);
            return shown;
        }
        self.read_operand(word, expected, program)
    }

    fn read_operand(
        &mut self,
        word: &str,
        expected: Option<Trust>,
        program: &mut Program,
    ) -> String {
        let commands = self.commands;
        if program.is_shell && words::is_among(SHELL_SETTINGS, word) {
            return word.to_owned();
        }
        let is_script = program.is_wrapper
            && word
                .split_once(' ')
                .is_some_and(|(first, _)| commands.is_program(first.trim_end_matches(';')));
        if std::mem::take(&mut self.expects_script) || is_script {
            *program = Program::default();
            return commands.script(word, Start::Written, self.depth + 1);
        }
        let is_subcommand = program.has_subcommands
            && self.position == 1
            && words::is_name(word)
            && !word.contains(char::is_uppercase);
        let may_be_command = expected.is_none_or(|trust| trust >= Trust::Unknown) && !is_subcommand;
        // After a program that is not known, a word such as `test` may be its password.
        let is_program =
            commands.is_program(word) && commands.is_harmless(word, usual_trust(program));
        if program.is_wrapper && may_be_command && is_program {
            *program = self.enter(word);
            return word.to_owned();
        }
        let trust = if is_subcommand {
            Trust::Open
        } else {
            expected.unwrap_or(usual_trust(program))
        };
        let shown = commands.value(word, self.limited(trust), self.depth);
        if !program.is_file_tool && !commands.is_file(word) && !word.contains("://") {
            // Windows has options like `/p`. A setting such as `TOKEN=x` has its value with it.
            let has_value = word.contains('=') && self.has_bounds;
            self.is_in_doubt |=
                word.eq_ignore_ascii_case("/p") || (!has_value && words::announces_secret(word));
        }
        // An operand may be a program to run, and the options after it that program's.
        program.has_no_secret_letters &= is_subcommand || expected.is_some();
        // A wrapper's operand may also be a program of which nothing is known.
        let may_be_unknown_program =
            (shown != word || word.starts_with("./")) && !word.contains('=');
        if program.is_wrapper && may_be_unknown_program && expected.is_none() {
            program.has_plain_operands = false;
        }
        if program.is_interpreter() {
            // A script that is given a program may well run it, as version managers and `libtool` do.
            *program = if program.is_shell {
                Program::at(word)
            } else {
                Program::default()
            };
            self.position = 0;
        }
        shown
    }

    fn read_option(&mut self, word: &str, program: &Program, depth: usize) -> String {
        let commands = self.commands;
        if word == "--" || words::is_simple_number(word) {
            return word.to_owned();
        }
        if program.takes_name_after(word) {
            self.next_value = Some(Trust::Name);
            return word.to_owned();
        }
        // A definition for a compiler, CMake or Java.
        if let Some(definition) = word.strip_prefix("-D") {
            let (name, value) = split_value(definition);
            // CMake's may have a type, as in `-DNAME:BOOL=ON`.
            if name.split(':').all(words::is_name) && (value.is_some() || program.is_file_tool) {
                let is_for_build = program.is_file_tool || program.has_no_secret_letters;
                let usual = if is_for_build {
                    Trust::Plain
                } else {
                    Trust::Operand
                };
                let trust = Trust::of_name(name, usual);
                let value = value.map(|value| format!("={}", commands.value(value, trust, depth)));
                return format!("-D{name}{}", value.unwrap_or_default());
            }
        }

        let (option, value) = split_value(word);
        let name = option.trim_start_matches('-');
        let is_long = option.starts_with("--");
        let is_named = if program.is_file_tool {
            commands.is_harmless(option, Trust::Open)
        } else {
            (is_long && !option.starts_with("---") && words::is_name(name))
                || (name.len() > 1 && words::is_common(name))
        };
        if !is_named {
            return if is_long {
                format!("--{MASK}")
            } else {
                self.read_letters(&word[1..], program)
            };
        }
        // A compiler's option may hold a path, as in `-I/src/auth`, and only its long options take the next word.
        let says_nothing = program.is_file_tool && !is_long && value.is_none();
        // The value of `-Wp,-DNAME=VALUE` is that of a macro.
        let usual = if option.contains(",-")
            && name.contains(char::is_uppercase)
            && !option.starts_with("-Wl,-")
        {
            Trust::Plain
        } else {
            trust_after_option(program)
        };
        let trust = if says_nothing {
            usual
        } else {
            Trust::of_name(name, usual)
        };
        match value {
            None => {
                self.next_value = Some(trust);
                word.to_owned()
            }
            // An option that is handed on, as in `-plugin-opt=-fresolution=a.res`.
            Some(value)
                if trust >= Trust::Unknown
                    && value.len() > 1
                    && value.starts_with('-')
                    && depth < MAX_DEPTH =>
            {
                format!("{option}={}", self.read_option(value, program, depth + 1))
            }
            Some(value) => format!("{option}={}", commands.value(value, trust, depth)),
        }
    }

    /// Reads what follows a single dash: flags, as in `-xzf`, or one letter and its value, as in `-j4`.
    fn read_letters(&mut self, letters: &str, program: &Program) -> String {
        let trust_after = |letter: char| match letter {
            'j' | 'n' => Trust::Quantity,
            _ if program.is_file_tool || program.has_no_secret_letters => usual_trust(program),
            _ if program.takes_secret_after(letter) => Trust::Secret,
            _ if DOUBTFUL_LETTERS.contains(letter) && !program.is_shell => Trust::Doubtful,
            _ if LETTERS_BEFORE_FILES.contains(letter) => usual_trust(program),
            _ => trust_after_option(program),
        };
        let Some(first) = letters.chars().next().filter(char::is_ascii_alphabetic) else {
            return format!("-{MASK}");
        };
        let last = letters.chars().next_back().unwrap_or(first);
        let are_letters = letters.bytes().all(|byte| byte.is_ascii_alphabetic());
        let has_no_value = || {
            letters
                .chars()
                .rev()
                .skip(1)
                .all(|letter| trust_after(letter) != Trust::Secret)
        };
        if are_letters && letters.len() <= MAX_JOINED_FLAGS && has_no_value() {
            self.next_value = Some(trust_after(last));
            return format!("-{letters}");
        }
        if is_jvm_setting(letters) {
            return format!("-{letters}");
        }
        if are_letters && (trust_after(last) < Trust::Unknown || words::names_secret(letters)) {
            // It may be a long run of flags, or a long name, that takes a credential after all.
            self.next_value = Some(Trust::Doubtful);
        }
        format!(
            "-{first}{}",
            self.commands
                .value(&letters[1..], trust_after(first), self.depth)
        )
    }
}

fn usual_trust(program: &Program) -> Trust {
    if program.is_file_tool {
        Trust::Open
    } else if program.has_plain_operands {
        Trust::Plain
    } else {
        Trust::Operand
    }
}

/// For the word after an option whose name says nothing.
fn trust_after_option(program: &Program) -> Trust {
    let takes_no_credentials = program.is_file_tool
        || program.has_no_secret_letters
        || program.is_shell
        || program.is_utility;
    if takes_no_credentials {
        usual_trust(program)
    } else {
        Trust::Unknown
    }
}

fn split_value(word: &str) -> (&str, Option<&str>) {
    word.split_once('=')
        .map_or((word, None), |(name, value)| (name, Some(value)))
}

/// `Xmx2g`, `XX:+UseG1GC` or `XX:MaxGCPauseMillis=200`.
fn is_jvm_setting(letters: &str) -> bool {
    if let Some(setting) = letters.strip_prefix("XX:") {
        let (name, value) = split_value(setting.trim_start_matches(['+', '-']));
        return words::is_name(name) && value.is_none_or(words::is_number);
    }
    ["Xms", "Xmx", "Xss"]
        .iter()
        .any(|prefix| letters.strip_prefix(prefix).is_some_and(words::is_number))
}
