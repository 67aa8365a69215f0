//! Going on past a panic, which libFuzzer would stop at.

use std::backtrace::Backtrace;
use std::panic::{self, PanicHookInfo, UnwindSafe};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

static PLACE: Mutex<String> = Mutex::new(String::new());
static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(|| {
    let folder = std::env::var_os("TRACEWELL_FUZZ_FINDINGS")?;
    panic::set_hook(Box::new(|info| *PLACE.lock().unwrap() = place(info)));
    Some(folder.into())
});

/// If `TRACEWELL_FUZZ_FINDINGS` names a folder, it gets the shortest input for each place that panics.
pub fn keeping(input: &[u8], work: impl FnOnce() + UnwindSafe) {
    let Some(folder) = &*FOLDER else {
        return work();
    };
    if panic::catch_unwind(work).is_err() {
        let path = folder.join(&*PLACE.lock().unwrap());
        if !path
            .metadata()
            .is_ok_and(|kept| kept.len() <= input.len() as u64)
        {
            std::fs::write(path, input).unwrap();
        }
    }
}

/// Our file and line or, for a panic in a library, the function of ours that called it.
fn place(info: &PanicHookInfo<'_>) -> String {
    let location = info.location().map(ToString::to_string).unwrap_or_default();
    let place = location
        .split_once("shared/")
        .map(|(_, ours)| ours.to_owned())
        .unwrap_or_else(|| {
            let frames = Backtrace::force_capture().to_string();
            let caller = frames
                .lines()
                .find_map(|frame| Some(frame.split_once("tracewell::")?.1))
                .unwrap_or_default();
            format!(
                "{caller} {}",
                location.rsplit('/').next().unwrap_or_default()
            )
        });
    place
        .chars()
        .map(|letter| {
            if letter.is_ascii_alphanumeric() {
                letter
            } else {
                '-'
            }
        })
        .take(200)
        .collect()
}
