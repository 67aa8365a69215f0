//! What credentials, paths and hosts look like in text. In each pattern, the group that matched is what goes.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

const SECRET_NAME: &str = r"(?i:passw(?:or)?d|passphrase|secret|token|credentials?|cookie|authorization|(?:api|access|private|secret)[_-]?key|[_-](?:pass|pwd|auth))";
/// Quoted, perhaps with the escapes of a string inside a string, or else bare.
const VALUE: &str = r#"(?:\\?"([^"\\]+)|'(?:\\'')?([^']+)|([^\s"'\\&;:=,\[{-][^\s"'\\&;]*))"#;
/// Between two arguments: in a command line, or in an array of them as strace prints it.
const NEXT_ARGUMENT: &str = r#"(?:\\?", *| +)"#;

fn compile(alternatives: &[&str]) -> Regex {
    RegexBuilder::new(&alternatives.join("|")).unicode(false).build().expect("the patterns are fixed, and tested")
}

pub(super) static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    compile(&[
        &format!(r#"{SECRET_NAME}=([-:,][^\s"'\\&;]+)"#),
        r#"(?i:cookie): ([^"'\\\r\n]+)"#,
        &format!(r#"{SECRET_NAME}(?:=|\\?" ?: ?|: )(?:\\?["']?(?i:bearer|basic|token) )?{VALUE}"#),
        &format!(r#"(?:^|[\s"'])(?:--?[\w-]*{SECRET_NAME}|--pass|sshpass{NEXT_ARGUMENT}"?-p){NEXT_ARGUMENT}{VALUE}"#),
        &format!(r#"(?:^|[\s"'])(?:-u|--user){NEXT_ARGUMENT}["']?[A-Za-z][\w.@-]*:([^\s"'\\]+)"#),
        r#"\b(?:mysql|mariadb)\w*\b[^\n]*?[ "]-p([^\s"'\\]+)"#,
        r#"://[^\s/:@"']*:([^\s/"']+)@"#,
        r"\bBearer ([\w.~+/=-]{8,})",
        r"\b((?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|sk-|[sr]k_(?:live|test)_|AIza)[\w-]{20,}|(?:hf|npm)_[[:alnum:]]{30,})",
        r"\b(A[KS]IA[A-Z0-9]{16}\b|eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*)",
        r"PRIVATE KEY-----([[:alnum:]+/=\s\\]{16,})",
    ])
});

/// The name of an argument whose whole value is a credential.
pub(super) static SECRET_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&[&format!("{SECRET_NAME}$")]));

/// Matches the packed form of any arguments that may hold a credential. It spares decoding nearly all others.
pub(super) static HINT: LazyLock<Regex> = LazyLock::new(|| {
    compile(&[
        SECRET_NAME,
        r"-u|-p|@|Bearer|gh[pousr]_|github_pat_|glpat-|xox|sk-|k_live|k_test|AIza|hf_|npm_|A[KS]IA|eyJ|KEY-",
    ])
});

const PATH_END: &str = r#"[^\s"'<>,;:()]"#;

pub(super) static PATH: LazyLock<Regex> = LazyLock::new(|| {
    let rooted = r"(?:~|\.\.?)?/|[A-Za-z]:\\";
    compile(&[
        &format!(r#""((?:{rooted})[^"]+)"|'((?:{rooted})[^']+)'|<(/[^>]+)>|file://({PATH_END}+)"#),
        &format!(r#"(?:^|[\s"'=:,;(@\[]|\B-[A-Za-z])((?:{rooted})[^\s/"'*]{PATH_END}*)"#),
        // With no root: a folder and an extension, two folders, or the extension of a source or build file.
        &format!(
            r#"(?:^|[\s"'=,(])(\w[\w.+-]*/[\w.+-]*[./]{PATH_END}+|\w[\w.+-]*\.(?:[cho]|cc|cpp|hpp|rs|go|py|sh|txt|log)\b)"#
        ),
    ])
});

/// The name of an argument whose whole value is a path.
pub(super) static PATH_KEY: LazyLock<Regex> = LazyLock::new(|| compile(&[r"(?i:path|file|dir|cwd)(?i:_?name)?$"]));

pub(super) static QUOTED: LazyLock<Regex> = LazyLock::new(|| compile(&[r#""((?:[^"\\]|\\.)+)""#]));

/// Addresses, the hosts of URLs, of HTTP requests and of `user@host`, and the `known` names.
pub(super) fn hosts<'a>(known: impl Iterator<Item = &'a str>) -> Regex {
    let known: Vec<_> =
        known.filter(|name| !name.is_empty()).map(|name| format!(r"\b({})\b", regex::escape(name))).collect();
    let mut alternatives = vec![
        r#"://(?:[^\s/@"']*@)?([\w.-]+)"#,
        r"(?:\b|\\n)Host: ([\w.-]+)",
        r"\w@([A-Za-z][\w-]*(?:\.[A-Za-z][\w-]*)+)",
        r"\b((?:\d{1,3}\.){3}\d{1,3})\b",
        r"\b((?:[[:xdigit:]]{1,4}:){7}[[:xdigit:]]{1,4}|[23f][[:xdigit:]]{3}(?::[[:xdigit:]]{1,4})*::[[:xdigit:]:]*)\b",
    ];
    // More names than a pattern can hold are still removed where they stand as a source's host.
    alternatives.extend(known.iter().filter(|pattern| pattern.len() < 300).take(2000).map(String::as_str));
    compile(&alternatives)
}
