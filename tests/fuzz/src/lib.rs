//! What the fuzz targets share. `tests/fuzz/run` sets the two variables that are read here.

mod exercise;
mod findings;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::Path;

use tracewell::compose::redact::{Kind, Redactor};
use tracewell::import::journal::{Block, Entries, MAGIC, read_block};
use tracewell::import::{self, Options};
use tracewell::{analysis, event, export, time};

/// With no `format`, it is found from the content.
pub fn read(format: Option<&str>, bytes: &[u8]) {
    findings::keeping(bytes, || {
        match std::env::var_os("TRACEWELL_FUZZ_SORT_INTO") {
            Some(corpus) => sort_seed(Path::new(&corpus), bytes),
            None => drop(exercise::exercise(format, bytes)),
        }
    });
}

/// Bytes without the magic are entries, and are framed here, so that mutations pass the checksum.
pub fn read_journal(bytes: &[u8]) {
    if bytes.starts_with(MAGIC) {
        return read(Some("journal"), bytes);
    }
    let mut entries = Entries::default();
    Entries::read(bytes, |ts_ns, record| entries.push(ts_ns, &record));
    read(
        Some("journal"),
        &[MAGIC.as_slice(), &entries.seal()].concat(),
    );
}

/// The small languages of the command line and the viewer's controls.
pub fn parse_arguments(text: &str) {
    findings::keeping(text.as_bytes(), || {
        let _ = (
            text.parse::<event::Condition>(),
            text.parse::<analysis::diff::Gate>(),
            time::parse_duration(text),
        );
        // As a title, the text goes through the readers of command lines and of shell text.
        let redactor = Redactor::new(&[], &[Kind::Credentials]).unwrap();
        let _ = (
            redactor.title(text),
            redactor.title(&format!("sh -c {text}")),
        );
    });
}

/// Puts a sample in the corpus of its format, and its exports in theirs. Under `cfg(fuzzing)` a `.twl` is not compressed.
fn sort_seed(corpus: &Path, bytes: &[u8]) {
    let keep = |format: &str, content: &[u8]| {
        let folder = corpus.join(format);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(
            folder.join(format!(
                "seed-{:x}",
                BuildHasherDefault::<DefaultHasher>::new().hash_one(content)
            )),
            content,
        )
        .unwrap();
    };
    let mut options = Options::default();
    options.for_drawing = true;
    let Ok(trace) = import::load(exercise::inputs(bytes), &options) else {
        return;
    };
    keep(
        &trace.catalog().sources[0].format,
        &bytes
            .strip_prefix(MAGIC)
            .map_or_else(|| bytes.to_vec(), journal_entries),
    );
    for exporter in ["twl", "perfetto", "btf"].map(|name| export::find(name).unwrap()) {
        let mut exported = Vec::new();
        if (exporter.write)(&trace, &mut exported, &options.scratch).is_ok()
            && exported.len() < 8192
        {
            keep(exporter.name, &exported);
        }
    }
}

/// What [`read_journal`] frames again.
fn journal_entries(mut blocks: &[u8]) -> Vec<u8> {
    let mut entries = Vec::new();
    while let Ok(Block::Entries(block)) = read_block(&mut blocks, &mut 0) {
        entries.extend(block);
    }
    entries
}
