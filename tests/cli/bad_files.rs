//! Seeded cuts and mutations of samples of every format. `TRACEWELL_SEEDS=2000` makes a longer run.

#[path = "../fuzz/src/lib.rs"]
mod fuzz;

use std::panic::catch_unwind;
use std::path::{Path, PathBuf};

use fastrand::Rng;

use crate::support::{corpus, entries, fixture};

const SEEDS: u64 = 6;
/// Of a longer text, the start is taken.
const SAMPLE_BYTES: usize = 12_000;
const LARGEST_BINARY_BYTES: usize = 150_000;
const EDGE_NUMBERS: [&str; 8] =
    ["0", "-1", "65536", "4294967295", "9223372036854775807", "-9223372036854775808", "18446744073709551615", "1e308"];

fn content(path: &Path) -> Vec<u8> {
    let mut bytes = std::fs::read(path).unwrap();
    if !bytes.contains(&0) && !path.ends_with("metadata") && bytes.len() > SAMPLE_BYTES {
        bytes.truncate(
            bytes[..SAMPLE_BYTES].iter().rposition(|&byte| byte == b'\n').map_or(SAMPLE_BYTES, |end| end + 1),
        );
    }
    bytes
}

/// Each file under `path` that reads, and each folder of a CTF trace as one sample.
fn samples(path: &Path, found: &mut Vec<(PathBuf, Vec<u8>)>) {
    let bytes = if path.join("metadata").exists() {
        let mut files = entries(path);
        files.retain(|file| file.is_file());
        files.sort_by_key(|file| !file.ends_with("metadata"));
        let headed = |file: &PathBuf| {
            [format!("==> {} <==\n", file.file_name().unwrap().display()).into(), content(file)].concat()
        };
        files.iter().map(headed).collect::<Vec<_>>().join(&b'\n')
    } else if path.is_dir() {
        return entries(path).iter().for_each(|entry| samples(entry, found));
    } else if path.to_string_lossy().ends_with(".expected.json") {
        return;
    } else {
        content(path)
    };
    if bytes.len() <= LARGEST_BINARY_BYTES && fuzz::exercise(None, &bytes).is_ok() {
        found.push((path.to_owned(), bytes));
    }
}

fn mutate(bytes: &mut Vec<u8>, rng: &mut Rng) {
    // Headers, where one byte matters most, are at the start.
    let at = if rng.bool() { rng.usize(..bytes.len()) } else { rng.usize(..bytes.len()) * rng.usize(..100) / 100 };
    let end = (at + (1 << rng.u32(..4))).min(bytes.len());
    match rng.u32(..6) {
        0 => bytes[at] ^= 1 << rng.u32(..8),
        1 => bytes[at..end].fill(rng.choice([0, 0x7f, 0x80, 0xff]).unwrap()),
        2 => bytes[at] = rng.choice(*b"\n \"([{<>}]),:=.-\\\xc3").unwrap(),
        3 => {
            let from = rng.usize(..bytes.len());
            let copy = bytes[from..(from + rng.usize(..200)).min(bytes.len())].to_vec();
            bytes.splice(at..end - 1, copy);
        }
        _ => {
            let start = at + bytes[at..].iter().position(u8::is_ascii_digit).unwrap_or(0);
            let length = bytes[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
            bytes.splice(start..start + length, rng.choice(EDGE_NUMBERS).unwrap().bytes());
        }
    }
}

fn check(folder: &Path) {
    let (mut found, mut failures) = (Vec::new(), Vec::new());
    samples(folder, &mut found);
    assert!(!found.is_empty(), "nothing under {folder:?} reads");
    for (path, whole) in found {
        for seed in 0..std::env::var("TRACEWELL_SEEDS").map_or(SEEDS, |count| count.parse().unwrap()) {
            let (mut rng, mut bytes) = (Rng::with_seed(seed ^ (whole.len() as u64) << 32), whole.clone());
            if seed % 3 == 0 {
                bytes.truncate(rng.usize(..bytes.len()));
            } else {
                (0..rng.u32(1..12)).for_each(|_| mutate(&mut bytes, &mut rng));
            }
            if catch_unwind(|| drop(fuzz::exercise(None, &bytes))).is_err() {
                let kept = Path::new(env!("CARGO_TARGET_TMPDIR"))
                    .join(format!("{}.{seed}", path.file_name().unwrap().display()));
                std::fs::write(&kept, &bytes).unwrap();
                failures.push(kept);
            }
        }
    }
    assert!(failures.is_empty(), "these inputs cause a panic: {failures:#?}");
}

#[test]
fn damaged_fixtures_cause_no_panic() {
    check(&fixture(""));
}

#[test]
#[ignore = "takes minutes"]
fn damaged_files_of_the_corpus_cause_no_panic() {
    corpus("").inspect(|folder| check(folder));
}
