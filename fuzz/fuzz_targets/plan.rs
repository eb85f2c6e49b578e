//! The plans of `collect`.
#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| {
    let _ = text.parse::<wperf_collect::Plan>();
});
