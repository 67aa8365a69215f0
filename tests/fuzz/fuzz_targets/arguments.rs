#![no_main]
libfuzzer_sys::fuzz_target!(|text: &str| tracewell_fuzz::parse_arguments(text));
