//! Telling how a recording ended, without reading its samples.

use super::chunk::{self, Kind};
use super::decoder::Decoder;
use super::tables::RunInfo;
use crate::{Code, Ending};

/// Whether its recorder finished a recording, its target did not fail, and a sampler took a sample.
pub fn is_of_successful_run(recording: &[u8]) -> bool {
    ending_of(recording).is_some_and(|(sample_count, info)| {
        let is_empty = sample_count == 0 && info.warning_codes.contains(&Code::FewSamples);
        !is_empty && !info.run.outcome.ending.is_some_and(Ending::is_failure)
    })
}

/// The number of samples and the facts of the run, unless the recording is unfinished.
fn ending_of(recording: &[u8]) -> Option<(u64, RunInfo)> {
    let mut chunks = chunk::from_end(recording);
    let end = chunks.next().filter(|last| last.kind == Kind::END && last.is_intact())?;
    // A finished recording has a copy after its samples.
    let run_info = [chunks.find(|it| it.kind == Kind::RUN_INFO && it.is_intact())?];
    Some((end.first, Decoder::new(&run_info, recording.len()).latest(Kind::RUN_INFO)?))
}

#[test]
fn only_a_finished_recording_can_be_of_a_successful_run() {
    let written = |profile: &_| super::Writer::new(Vec::new()).unwrap().finish(profile).unwrap();
    let mut profile = crate::Profile::default();
    let bytes = written(&profile);
    assert!(is_of_successful_run(&bytes));
    assert!((0..bytes.len()).all(|len| !is_of_successful_run(&bytes[..len])));
    profile.run.outcome.ending = Some(Ending::Exited(3));
    assert!(!is_of_successful_run(&written(&profile)));
}
