//! Every text format, as people really save it.

use crate::samples::{Reading, text_samples};

type Change = fn(&str) -> Vec<u8>;

fn utf_16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
        .encode_utf16()
        .flat_map(order)
        .collect()
}

/// Fails with every sample and change for which `is_right` does not hold.
#[track_caller]
fn check(
    changes: &[(&str, Change)],
    is_right: impl Fn(&Reading, &Result<Reading, String>) -> bool,
) {
    let mut wrong = Vec::new();
    for sample in text_samples() {
        let clean = sample.read(sample.text.as_str()).unwrap();
        for (name, change) in changes {
            let changed = sample.read(change(&sample.text));
            if !is_right(&clean, &changed) {
                wrong.push(format!(
                    "{} with {name}: {:?}",
                    sample.name,
                    changed.map(|changed| changed.warnings)
                ));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn is_same(clean: &Reading, changed: &Result<Reading, String>) -> bool {
    changed
        .as_ref()
        .is_ok_and(|changed| changed.has_content_of(clean))
}

fn says(changed: &Result<Reading, String>, causes: &[&str]) -> bool {
    let said = changed
        .as_ref()
        .map_or_else(Clone::clone, |changed| changed.warnings.concat());
    causes.iter().any(|cause| said.contains(cause))
}

#[test]
fn encodings_line_endings_and_blank_lines_change_nothing() {
    let changes: [(&str, Change); 6] = [
        ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
        ("CR LF", |text| text.replace('\n', "\r\n").into()),
        ("UTF-16 from PowerShell", |text| {
            utf_16(text, u16::to_le_bytes)
        }),
        ("big-endian UTF-16", |text| utf_16(text, u16::to_be_bytes)),
        ("blank lines around it", |text| {
            format!("\n\r\n \n{text}\n\t\n\n").into()
        }),
        ("a blank line after each", |text| {
            text.replace('\n', "\n\n").into()
        }),
    ];
    check(&changes, |clean, changed| {
        is_same(clean, changed) && changed.as_ref().unwrap().warnings == clean.warnings
    });
}

#[test]
fn a_wrong_or_missing_extension_changes_nothing() {
    for sample in text_samples() {
        let clean = sample.read(sample.text.as_str()).unwrap();
        for name in ["trace", "trace.json", "trace.twl", "trace.gz", "perf.data"] {
            assert!(
                is_same(&clean, &sample.read_as(name, sample.text.as_str())),
                "{} as {name}",
                sample.name
            );
        }
    }
}

#[test]
fn a_prompt_or_a_banner_is_passed_over_or_named() {
    let changes: [(&str, Change); 2] = [
        ("a prompt", |text| {
            format!("ann@box:~$ ./capture\n{text}ann@box:~$ \n").into()
        }),
        ("a banner", |text| {
            format!("{}\n{text}", "Welcome to this board\n".repeat(12)).into()
        }),
    ];
    check(&changes, |clean, changed| {
        is_same(clean, changed)
            || says(
                changed,
                &["remove the text above", "CTF metadata: the type"],
            )
    });
}

#[test]
fn colour_codes_are_dropped_or_named() {
    let changes: [(&str, Change); 2] = [
        ("coloured lines", |text| {
            text.lines()
                .flat_map(|line| format!("\x1b[32m{line}\x1b[0m\n").into_bytes())
                .collect()
        }),
        ("grep's colours", |text| {
            text.replace('a', "\x1b[01;31m\x1b[Ka\x1b[m\x1b[K").into()
        }),
    ];
    check(&changes, |clean, changed| {
        is_same(clean, changed) || says(changed, &["colour codes", "raw control character"])
    });
}

#[test]
fn lines_that_end_in_cr_alone_are_read_or_named() {
    check(
        &[("CR", |text| text.replace('\n', "\r").into())],
        |clean, changed| is_same(clean, changed) || says(changed, &["CR alone"]),
    );
}

#[test]
fn a_decimal_comma_is_never_misread_in_silence() {
    let with_commas: Change = |text| {
        // In a name, such as `libc.so.6`, or in a version, the point stays.
        let in_word = |word: &str| match word.split_once('.') {
            Some((whole, fraction))
                if whole.ends_with(char::is_numeric)
                    && fraction.len() > 2
                    && fraction[..2].parse::<u8>().is_ok() =>
            {
                format!("{whole},{fraction}")
            }
            _ => word.to_owned(),
        };
        text.split_inclusive([' ', ','])
            .map(in_word)
            .collect::<String>()
            .into()
    };
    check(&[("decimal commas", with_commas)], |clean, changed| {
        is_same(clean, changed)
            || says(
                changed,
                &["decimal comma", "(line ", "times, line ", "(byte "],
            )
    });
}

#[test]
fn a_name_that_is_not_utf_8_reads_with_a_replacement_character() {
    for sample in text_samples() {
        let names = [
            "player",
            "loader",
            "frame",
            "ahci",
            "/dev/null",
            "libc_write",
            "page-faults",
            "cat (",
        ];
        let Some(name) = names.into_iter().find(|name| sample.text.contains(name)) else {
            continue;
        };
        let renamed = |letter: &[u8]| {
            let name = [&name.as_bytes()[..1], letter, &name.as_bytes()[1..]].concat();
            move |parts: Vec<&[u8]>| parts.join(name.as_slice())
        };
        let parts = || sample.text.split(name).map(str::as_bytes).collect();
        let expected = sample
            .read(renamed("\u{fffd}".as_bytes())(parts()))
            .unwrap();
        assert!(
            is_same(&expected, &sample.read(renamed(b"\xe9")(parts()))),
            "{}",
            sample.name
        );
    }
}
