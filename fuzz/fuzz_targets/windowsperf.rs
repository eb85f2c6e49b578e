//! WindowsPerf's JSON of samples and of counts, in any encoding.
#![no_main]

use wperf_fuzz::{Check, check};
use wperf_profile::text;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let read = wperf_reports::windowsperf::read(&text::decode(bytes), &mut Check::default());
    if let Ok(profile) = read {
        check(&profile);
    }
});
