//! Sides whose runs took turns. The two runs of a turn met the same machine, so their ratio is
//! steadier than either.

use wperf_profile::IndexSort;

use super::noise::{Mean, RobustGrowth, Threshold};
use super::snapshot::Snapshot;

/// The ratios of fewer turns say too little of their spread.
const LEAST_TURNS: usize = 4;

/// Whether each run of one side came next to the run that has its place in the other.
pub fn took_turns(before: &[Snapshot], after: &[Snapshot]) -> bool {
    let starts = [before, after].into_iter().flat_map(|side| side.iter().zip(0..));
    let starts: Option<Vec<(u64, usize)>> =
        starts.map(|(run, turn)| Some((run.started?, turn))).collect();
    starts.is_some_and(|mut starts| {
        starts.index_sort();
        before.len() == after.len() && starts.chunks(2).all(|pair| pair[0].1 == pair[1].1)
    })
}

/// The growth within the median turn, proven by the spread of all the turns. `None` unless three
/// quarters of them grew, and the means by more than `floor`.
pub fn growth([before, after]: &[Vec<f64>; 2], floor: f64) -> Option<RobustGrowth> {
    let mean = |side: &[f64]| Mean::of(side.iter().copied());
    let mut logs = Vec::from_iter(before.iter().zip(after).map(|(old, new)| (new / old).ln()));
    logs.index_sort_by(f64::total_cmp);
    let has_grown = before.len() == after.len()
        && logs.len() >= LEAST_TURNS
        && logs.iter().all(|log| log.is_finite())
        && logs[logs.len() / 4] > 0.0
        && mean(after).value - mean(before).value > floor;
    has_grown.then(|| {
        let (percent, typical) = (|log: f64| 100.0 * log.exp_m1(), mean(&logs));
        let is_proven = typical.value > Threshold::ONE_IN_100.of_mean(typical);
        RobustGrowth {
            growth: percent(logs[(logs.len() - 1) / 2]),
            proven_growth: is_proven.then(|| percent(typical.value)),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_ratio_is_proven_however_the_machine_drifts() {
        let before = vec![100.0, 150.0, 80.0, 200.0, 120.0];
        let of_ratios = |ratios: [f64; 5]| {
            let after = before.iter().zip(ratios).map(|(cost, ratio)| cost * ratio).collect();
            let found = growth(&[before.clone(), after], 3.0)?;
            Some((found.growth.round(), found.proven_growth.map(f64::round)))
        };
        assert_eq!(of_ratios([1.14, 1.16, 1.15, 1.12, 1.18]), Some((15.0, Some(15.0))));
        assert_eq!(of_ratios([1.14, 1.6, 0.8, 1.12, 1.18]), Some((14.0, None)));
        assert_eq!(of_ratios([1.0, 1.6, 0.95, 1.3, 1.0]), None);
        assert_eq!(of_ratios([1.01; 5]), None);
        assert!(growth(&[vec![0.0; 5], before.clone()], 3.0).is_none());
    }
}
