//! Sides whose runs took turns. The two runs of a turn met the same machine, so their ratio is
//! steadier than either.

use super::noise::{Mean, Threshold};
use super::snapshot::Snapshot;

/// The ratios of fewer turns say too little of their spread.
const LEAST_TURNS: usize = 4;

/// Whether each run of one side came next to the run that has its place in the other.
pub fn took_turns(before: &[Snapshot], after: &[Snapshot]) -> bool {
    let starts = [before, after].into_iter().flat_map(|side| side.iter().zip(0..));
    let starts: Option<Vec<(u64, usize)>> =
        starts.map(|(run, turn)| Some((run.started?, turn))).collect();
    starts.is_some_and(|mut starts| {
        starts.sort_unstable();
        before.len() == after.len() && starts.chunks(2).all(|pair| pair[0].1 == pair[1].1)
    })
}

/// The growth within a typical turn, in percent, if the turns agree on it, and the means differ by
/// more than `floor`.
pub fn proven_growth([before, after]: &[Vec<f64>; 2], floor: f64) -> Option<f64> {
    let mean = |side: &[f64]| Mean::of(side.iter().copied()).value;
    let ratios = Mean::of(before.iter().zip(after).map(|(before, after)| (after / before).ln()));
    let is_proven = before.len() == after.len()
        && ratios.runs >= LEAST_TURNS
        && mean(after) - mean(before) > floor
        && ratios.value > Threshold::ONE_IN_100.of_mean(ratios);
    is_proven.then(|| 100.0 * ratios.value.exp_m1())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_steady_ratio_is_proven_however_the_machine_drifts() {
        let before = vec![100.0, 150.0, 80.0, 200.0, 120.0];
        let growth = |ratios: [f64; 5]| {
            let after = before.iter().zip(ratios).map(|(cost, ratio)| cost * ratio).collect();
            proven_growth(&[before.clone(), after], 3.0).map(f64::round)
        };
        assert_eq!(growth([1.14, 1.16, 1.15, 1.12, 1.18]), Some(15.0));
        assert_eq!(growth([1.0, 1.6, 0.95, 1.3, 1.0]), None);
        assert_eq!(growth([1.01; 5]), None);
        assert_eq!(proven_growth(&[vec![0.0; 5], before.clone()], 3.0), None);
    }
}
