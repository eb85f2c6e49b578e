//! Telling how a recording ended, without reading its samples.

use super::chunk::{self, Kind};
use super::decoder::Decoder;
use super::tables::RunInfo;
use crate::counts::Round;
use crate::{Code, Ending};

/// A target that fails with fewer samples than this never got to its work.
const LEAST_SAMPLES_OF_FAILURE: u64 = 10;

/// How much a recording is worth keeping, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Worth {
    /// It measured nothing.
    Empty,
    /// Its recorder did not finish it.
    Unfinished,
    /// Its target failed, which for a test suite or `grep` may be usual.
    Failed,
    /// None of those.
    Successful,
}

/// What `recording` is worth.
pub fn worth(recording: &[u8]) -> Worth {
    let Some((sample_count, info)) = ending_of(recording) else { return Worth::Unfinished };
    let has_failed = info.run.outcome.ending.is_some_and(Ending::is_failure);
    match sample_count {
        0 if info.warning_codes.contains(&Code::FewSamples) || !has_counts(recording) => {
            Worth::Empty
        }
        1..LEAST_SAMPLES_OF_FAILURE if has_failed => Worth::Empty,
        _ if has_failed => Worth::Failed,
        _ => Worth::Successful,
    }
}

/// Whether any of its counts has a value.
fn has_counts(recording: &[u8]) -> bool {
    chunk::from_end(recording).filter(|it| it.kind == Kind::ROUNDS).any(|chunk| {
        let chunks = [chunk];
        let rounds = Decoder::new(&chunks, recording.len()).latest::<Vec<Round>>(Kind::ROUNDS);
        let blocks = rounds.into_iter().flatten().flat_map(|round| round.blocks);
        blocks.flat_map(|block| block.counts).any(|count| count.reading.tally().is_some())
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Profile;
    use crate::counts::{Block, Count, CountedEvent, Counts, Reading};
    use crate::format::Writer;

    /// A recording with no samples, and a round for each of `readings`.
    fn written(readings: &[Reading], ending: Ending) -> Vec<u8> {
        let block = |it| Block { counts: vec![Count::new(0, it)], ..Block::default() };
        let rounds =
            readings.iter().map(|&it| Round { blocks: vec![block(it)], ..Round::default() });
        let events = vec![CountedEvent::cycle()];
        let counts = Some(Counts { events, rounds: rounds.collect(), ..Counts::default() });
        let mut profile = Profile { counts, ..Profile::default() };
        profile.run.outcome.ending = Some(ending);
        Writer::new(Vec::new()).unwrap().finish(&profile).unwrap()
    }

    #[test]
    fn only_a_finished_recording_can_be_of_a_successful_run() {
        let readings = [Reading::exact(0), Reading::NotCounted];
        let bytes = written(&readings, Ending::Exited(0));
        assert_eq!(worth(&bytes), Worth::Successful);
        assert!((0..bytes.len()).all(|len| worth(&bytes[..len]) == Worth::Unfinished));
        assert_eq!(worth(&written(&readings, Ending::Exited(3))), Worth::Failed);
    }

    #[test]
    fn one_that_holds_no_figure_is_not() {
        for readings in [&[][..], &[Reading::NotSupported, Reading::NotPermitted]] {
            assert_eq!(worth(&written(readings, Ending::Exited(0))), Worth::Empty);
        }
    }
}
