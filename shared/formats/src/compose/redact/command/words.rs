//! What a single word of a command line can be recognised as, from its text alone.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use crate::compose::redact::MASK;

/// The words that subcommands, targets and settings are commonly made of.
static VOCABULARY: LazyLock<FxHashSet<&str>> =
    LazyLock::new(|| include_str!("vocabulary.txt").split_whitespace().collect());

pub(in crate::compose::redact) const FILE_EXTENSIONS: &str = "a adb apk asm avro awk bash bat bazel bc bin bz2 bzl c c++ cc cfg cjs class clj cmake \
    conf cpp crt cs csproj css csv cts cu cuh cxx d dart dat data db deb def diff dll dylib el elf erl ex exe exs f f90 \
    flac gch gif glsl gn go gradle gz h h5 hh hpp hs htm html hxx i ii img in inc ini ipynb iso jar java jl jpeg jpg js \
    json jsonl jsx key ko kt kts la ld lds lib ll lo lock log lua lz4 m m4 map md mjs mk mkv ml mli mm mod mov mp3 mp4 mts \
    nim ninja nix npy npz o obj onnx out parquet patch pb pch pdb pdf pem php pid pl pm png proto ps1 pt pub py pyc pyi \
    pyx r rb res rlib rmeta rpm rs rsp rst s safetensors scala scss sh sln so sock sql sqlite sv svelte svg swift tar tex \
    tf tgz tmp toml ts tsv tsx twl txt v vcxproj vue war wasm wav webp whl xml xz yaml yml zig zip zsh zst";

/// The folders at the root of common systems.
const ROOT_FOLDERS: &str = "Applications Library System Users Volumes app bin boot build builds data dev etc home lib \
    lib32 lib64 media mnt nix opt private proc root run sbin scratch snap src srv sys system tmp usr var work workspace";

/// The folders at the top of common projects.
const PROJECT_FOLDERS: &str = "CMakeFiles bin build cmd dist docs examples include lib node_modules obj out pkg \
    scripts src target test tests tools vendor";

const UNITS: &str = "% b d g gb gi gib h k kb ki kib m mb mi mib min ms ns s t us x";

/// An option whose name ends in one of these takes an amount.
const QUANTITIES: &str = "batch bs bytes concurrency count cpus delay depth duration epochs height interval iterations \
    iters j jobs length level limit lines max memory min n parallel pid port procs rate repeat requests retries rounds \
    runs samples seconds size steps threads time timeout version warmup width workers";

/// An option or a variable whose name ends in one of these takes one of a few choices, or the name of a thing.
const SETTINGS: &str = "arch backend branch color colour encoding env filter format lang method mode name namespace \
    platform profile stage tag target term type";

/// A file follows an option whose name ends in one of these, as its value or as the next operand.
const BEFORE_FILES: &str = "cert classpath conf config cp debug dir directory file files in include input jar log \
    manifest model out output path quiet require script source src verbose";

/// Subcommands and answers. Unlike `test`, `user` or `secret`, none of them is a usual password.
const NEVER_PASSWORDS: &str = "add all analyze apply auto bench benchmark build cat cc check clean client compile config \
    configure convert cp create daemon decode delete deploy diff encode exec export false fetch fmt format generate get \
    import init install lint list localhost login logout ls make migrate no off on ping publish pull push remove render \
    report restart rm run serve set show sleep start status stop sync true update upgrade upload verify version watch worker yes";

/// A name that contains one of these speaks of a credential.
const SECRET_STEMS: [&str; 9] = [
    "passw",
    "passphrase",
    "passcode",
    "secret",
    "credential",
    "cookie",
    "authoriz",
    "mnemonic",
    "webhook",
];
/// So does a name with a part that ends in one of these, as `storepass` and `apikey` do.
const SECRET_ENDINGS: [&str; 5] = ["pass", "pwd", "key", "token", "auth"];
/// So does a name with one of these as a whole part.
const SECRET_PARTS: &str = "bearer cred creds cvv dsn jwt license mfa otp passin passout pat pin psk pw salt session \
    sig signature totp";
/// But not if its last part is one of these, as in `--password-file`.
const NOT_THE_SECRET_ITSELF: &str = "count dir fd file format length path size stdin through type";

pub(super) fn is_among(list: &str, word: &str) -> bool {
    list.split(' ')
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The parts of `db.authToken` are `db`, `auth` and `token`.
pub(in crate::compose::redact) fn parts_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_uppercase() {
            spaced.push(' ');
        }
        follows_lower_case = letter.is_lowercase();
        spaced.push(if letter.is_alphanumeric() {
            letter.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

/// Whether the value that goes with the name of an option, a variable or a setting is a credential.
pub(super) fn names_secret(name: &str) -> bool {
    let parts = parts_of(name);
    let (Some(first), Some(last)) = (parts.first(), parts.last()) else {
        return false;
    };
    let is_secret = |part: &String| {
        let part = part.trim_end_matches(|letter: char| letter.is_ascii_digit());
        SECRET_STEMS.iter().any(|stem| part.contains(stem))
            || SECRET_ENDINGS.iter().any(|ending| part.ends_with(ending))
            || is_among(SECRET_PARTS, part)
    };
    first != "no" && !is_among(NOT_THE_SECRET_ITSELF, last) && parts.iter().any(is_secret)
}

/// Whether the words after this one may be credentials, as in `vault login X` and `config set api_key X`.
pub(super) fn announces_secret(word: &str) -> bool {
    is_among(
        "login logon signin unlock authenticate adduser useradd",
        word,
    ) || names_secret(word)
}

pub(super) fn names_quantity(name: &str) -> bool {
    parts_of(name)
        .last()
        .is_some_and(|last| is_among(QUANTITIES, last))
}

pub(super) fn names_setting(name: &str) -> bool {
    parts_of(name)
        .last()
        .is_some_and(|last| is_among(SETTINGS, last))
}

pub(super) fn precedes_file(name: &str) -> bool {
    parts_of(name)
        .last()
        .is_some_and(|last| is_among(BEFORE_FILES, last))
}

/// A subcommand, an answer, or a simple number that does not have the 3 or 4 bare digits of a code: `12`, `0.25`, `500ms`.
pub(super) fn is_never_password(word: &str) -> bool {
    let may_be_code =
        (3..=4).contains(&word.len()) && word.bytes().all(|byte| byte.is_ascii_digit());
    is_among(NEVER_PASSWORDS, word) || (is_simple_number(word) && !may_be_code)
}

/// A word of the vocabulary, or several that are joined, as in `rev-parse` and `test:unit`.
pub(super) fn is_common(word: &str) -> bool {
    let is_listed = |part: &str| VOCABULARY.contains(part.to_ascii_lowercase().as_str());
    word.split(['-', '_', '.', ':', ',', '/']).all(is_listed)
}

/// Letters, perhaps in several parts with a few digits at their ends: `no-color`, `sha256`, `LC_ALL`.
pub(super) fn is_name(word: &str) -> bool {
    let is_part = |part: &str| {
        let digits = part.bytes().filter(u8::is_ascii_digit).count();
        part.len() <= 32 && digits <= 4 && part.bytes().all(|byte| byte.is_ascii_alphanumeric())
    };
    word.len() <= 80
        && word.split(['-', '_', '.']).all(is_part)
        && word.bytes().any(|byte| byte.is_ascii_alphabetic())
}

/// The customary form of an environment variable's name.
pub(super) fn is_upper_case_name(word: &str) -> bool {
    let is_one_word = word.bytes().all(|byte| byte.is_ascii_uppercase());
    is_name(word) && !word.contains(char::is_lowercase) && (is_one_word || word.contains('_'))
}

/// `$HOME`, `${HOME}`, `$1` or `$@`.
pub(super) fn is_variable(word: &str) -> bool {
    let Some(name) = word.strip_prefix('$') else {
        return false;
    };
    let name = name
        .strip_prefix('{')
        .and_then(|name| name.strip_suffix('}'))
        .unwrap_or(name);
    name.len() == 1 || is_upper_case_name(name)
}

/// The digits and points of a number, without its sign and unit.
fn digits_of(word: &str) -> Option<&str> {
    let unsigned = word.strip_prefix(['+', '-']).unwrap_or(word);
    let end = unsigned
        .find(|letter: char| !letter.is_ascii_digit() && letter != '.')
        .unwrap_or(unsigned.len());
    let (digits, unit) = unsigned.split_at(end);
    let has_digit = digits.bytes().any(|byte| byte.is_ascii_digit());
    (has_digit && (unit.is_empty() || is_among(UNITS, unit))).then_some(digits)
}

pub(super) fn is_number(word: &str) -> bool {
    digits_of(word).is_some()
}

/// A number that is too short or too round to be a PIN: `250`, `0.25`, `3.11.7`, `20000`, `4096`.
pub(super) fn is_simple_number(word: &str) -> bool {
    let is_simple = |digits: &str| {
        let is_round = !digits.starts_with('0') && digits.trim_end_matches('0').len() <= 2;
        digits.len() <= 3 || is_round || digits.parse().is_ok_and(u64::is_power_of_two)
    };
    digits_of(word)
        .is_some_and(|digits| digits.split('.').count() <= 4 && digits.split('.').all(is_simple))
}

/// Whether it has only the characters that the names of files usually have.
pub(super) fn has_path_characters(word: &str) -> bool {
    let without_drive = if has_drive(word) { &word[2..] } else { word };
    without_drive
        .chars()
        .all(|letter| letter.is_alphanumeric() || "/\\._-+~*".contains(letter))
}

fn has_drive(word: &str) -> bool {
    matches!(word.as_bytes(), [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic())
}

pub(super) fn has_file_extension(word: &str) -> bool {
    // The version of a shared library follows its extension.
    let word = word.find(".so.").map_or(word, |at| &word[..at + 3]);
    word.rsplit_once('.')
        .is_some_and(|(_, extension)| is_among(FILE_EXTENSIONS, extension))
}

/// A slash is not enough, since keys in base64 have them too. A path ends in a known extension, or starts in a
/// known place.
pub(super) fn is_path(word: &str) -> bool {
    // Scoped packages are in folders such as `node_modules/@babel`.
    if !has_path_characters(&word.replace("/@", "/")) {
        return false;
    }
    let starts_in_known_place = match word.split_once(['/', '\\']) {
        Some(("", rest)) => {
            rest.is_empty() || is_among(ROOT_FOLDERS, rest.split('/').next().unwrap_or_default())
        }
        Some((first, _)) => {
            [".", "..", "~"].contains(&first) || has_drive(word) || is_among(PROJECT_FOLDERS, first)
        }
        None => [".", "..", "~", "*", "Makefile", "Dockerfile"].contains(&word),
    };
    starts_in_known_place || (has_file_extension(word) && !may_start_with_host(word))
}

/// True for what may be a URL with no scheme, such as `example.org/TOKEN/a.json`, or its part after `localhost:`.
fn may_start_with_host(word: &str) -> bool {
    let Some((first, _)) = word.split_once('/') else {
        return false;
    };
    let has_domain = first.contains('.') && !first.starts_with('.');
    has_domain || word.starts_with("//") || first == "localhost" || first.parse::<u16>().is_ok()
}

/// A commit as git names it from the current one: `HEAD~2` or `HEAD^`.
pub(super) fn is_revision(word: &str) -> bool {
    let steps = word.strip_prefix("HEAD");
    steps.is_some_and(|steps| {
        steps.len() <= 4 && steps.chars().all(|mark| "~^0123456789".contains(mark))
    })
}

/// A test as Python's `unittest` names it: `tests.test_cart`.
pub(super) fn is_test_module(word: &str) -> bool {
    is_name(word) && word.split('.').any(|part| part.starts_with("test_"))
}

/// A URL with only its scheme, host and port. `None` if the word is no URL.
pub(super) fn url_with_host_only(word: &str) -> Option<String> {
    let (scheme, rest) = word.split_once("://")?;
    // Some have two parts, as `jdbc:mysql` and `git+ssh` do.
    if !scheme.split([':', '+']).all(is_name) || scheme.len() > 24 {
        return None;
    }
    if scheme == "file" && is_path(rest) {
        return Some(word.to_owned());
    }
    let end_of_host = |text: &str| text.find(['/', '?', '#', ';']).unwrap_or(text.len());
    let hidden = format!("{scheme}://{MASK}");
    let (user, located) = match rest.rsplit_once('@') {
        None => (String::new(), rest),
        // In `a/b@c`, either a password has a slash in it, or a path has an `@`. So neither side is surely the host.
        Some((user, _)) if end_of_host(user) < user.len() => return Some(hidden),
        Some((_, located)) => (format!("{MASK}@"), located),
    };
    let (host, path) = located.split_at(end_of_host(located));
    if !is_host_and_port(host) {
        return Some(hidden);
    }
    let path = if path.len() <= 1 {
        path.to_owned()
    } else {
        format!("{}{MASK}", &path[..1])
    };
    Some(format!("{scheme}://{user}{host}{path}"))
}

fn is_host_and_port(text: &str) -> bool {
    let host = match text.rsplit_once(':') {
        Some((host, port)) if port.parse::<u16>().is_ok() => host,
        _ => text,
    };
    if let Some(address) = host
        .strip_prefix('[')
        .and_then(|host| host.strip_suffix(']'))
    {
        return address.parse::<std::net::Ipv6Addr>().is_ok();
    }
    // An empty label also rules out text that a tracer has cut short with `...`, perhaps before an `@`.
    let is_label = |label: &str| {
        !label.is_empty()
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    // Some services put a token where the host stands, as in `slack://TOKEN/`.
    let may_be_token =
        !host.contains('.') && (host.len() > 20 || host.contains(char::is_uppercase));
    host.split('.').all(is_label) && !may_be_token
}
