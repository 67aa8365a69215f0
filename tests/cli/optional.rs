//! Inputs that not every machine has: the reference material in `../shared`, and the tools of `tests/run install`.
//!
//! `agent/build.rs` sets a `cfg` for each one that it finds. A test that needs one says so in an attribute, and the test
//! runner then reports it as ignored where the input is missing:
//!
//! ```text
//! #[test]
//! #[cfg_attr(not(has_corpus), ignore = "needs ../shared/corpus")]
//! ```
//!
//! A test never returns early for lack of an input, since it would count as passed.

use std::path::Path;

/// Cargo notices when an input goes away, but not when one appears. `tests/run` runs this test first, and acts on it.
#[test]
fn no_test_is_ignored_for_an_input_that_is_here() {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    for file in env!("TEST_MISSING_INPUTS").split_terminator('\t') {
        assert!(
            !package.join(file).exists(),
            "{file} has appeared since the tests were built; run `touch agent/build.rs` to enable the tests that need it"
        );
    }
}
