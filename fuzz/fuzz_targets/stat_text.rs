//! The output of perf stat and simpleperf stat, and the telling of one kind of file from another.
#![no_main]

use wperf_profile::text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    wperf_formats::recognize::recognize(bytes);
    if let Ok(profile) = wperf_reports::counts::read_stat_text(&text::decode(bytes)) {
        assert!(profile.counts.is_some());
    }
});
