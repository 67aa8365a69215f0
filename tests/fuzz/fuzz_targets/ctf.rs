#![no_main]
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| _ = tracewell_fuzz::exercise(Some("ctf"), bytes));
