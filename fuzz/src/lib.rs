//! What must hold for whatever a parser accepts.

use std::io;

use wperf_profile::{Profile, Sample, SampleSink, TableId};

/// A few bytes of a summary can stand for millions of samples, which would only slow the fuzzer.
const MAX_SAMPLES: usize = 100_000;

/// A sink that checks that every ID of every sample names an entry of the profile.
#[derive(Default)]
pub struct Check {
    samples: usize,
}

impl SampleSink for Check {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        for sample in samples {
            assert!(sample.event.index() < profile.events.len());
            assert!(sample.stack.index() < profile.stacks.len());
            assert!(sample.thread.is_none_or(|thread| thread.index() < profile.threads.len()));
        }
        self.samples += samples.len();
        if self.samples > MAX_SAMPLES { Err(io::Error::other("enough")) } else { Ok(()) }
    }
}

/// Checks what reports rely on without checking it themselves.
pub fn check(profile: &Profile) {
    let modules = profile.frames.iter().map(|(_, frame)| frame.module);
    let mut modules = modules.chain(profile.run.main_module).chain(profile.symbols.keys().copied());
    assert!(modules.all(|module| module.index() < profile.modules.len()));
    assert!(profile.stacks.iter().all(|(_, stack)| stack.frame.index() < profile.frames.len()));
    assert!(profile.symbols.values().all(|symbols| symbols.is_consistent()));
}
