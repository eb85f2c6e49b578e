//! Scaling a timeline's totals for the rounds in which an event never got a counter.

use rustc_hash::FxHashMap;
use wperf_profile::counts::{Count, CountedEvent, CounterKind, Reading, Round, Scope, Unit};

use super::{ScopeCounts, totals};

/// A round in which some counters of one place counted.
struct BusyRound<'a> {
    duration: u64,
    /// The counts of those that share the counters, and of the clocks.
    counts: Vec<&'a Count>,
}

/// Scales `places`, the sums of `rounds`, as if an event had had its usual rate in each such round.
pub fn scale_for_missed_rounds(
    rounds: &[Round],
    events: &[CountedEvent],
    places: &mut ScopeCounts,
) {
    let mut factors = FxHashMap::default();
    for ((scope, _), rounds) in busy_rounds(rounds, events) {
        let weights = weights(&rounds, events);
        let (mut missed, all) = (FxHashMap::<usize, f64>::default(), weights.iter().sum::<f64>());
        for (round, weight) in rounds.iter().zip(weights) {
            for count in round.counts.iter().filter(|it| it.reading == Reading::NotCounted) {
                *missed.entry(count.event).or_default() += weight;
            }
        }
        let partial =
            missed.into_iter().filter(|&(event, missed)| missed < all && !is_clock(&events[event]));
        factors.extend(partial.map(|(event, missed)| ((scope, event), all / (all - missed))));
    }
    for block in &mut places.blocks {
        for count in &mut block.counts {
            let factor = factors.get(&(&block.scope, count.event));
            if let (Reading::Counted(tally), Some(factor)) = (&mut count.reading, factor) {
                tally.scaled = (tally.scaled as f64 * factor).round() as u64;
                tally.enabled = (tally.enabled as f64 * factor).ceil() as u64;
            }
        }
    }
    if !factors.is_empty() {
        places.overall = totals::overall(&places.blocks);
    }
}

fn is_clock(event: &CountedEvent) -> bool {
    event.source == CounterKind::Kernel && event.unit == Some(Unit::clock())
}

fn raw(count: &Count) -> u64 {
    count.reading.tally().map_or(0, |tally| tally.raw)
}

/// By place and kind of core. perf also says "not counted" while the program sleeps, or runs on
/// another kind.
fn busy_rounds<'a>(
    rounds: &'a [Round],
    events: &'a [CountedEvent],
) -> FxHashMap<(&'a Scope, Option<&'a str>), Vec<BusyRound<'a>>> {
    let kind_of_core = |event: &'a CountedEvent| {
        let pmu = event.name.split_once('/').map(|(pmu, _)| pmu);
        pmu.filter(|pmu| pmu.starts_with("cpu_") || pmu.contains("_cortex_"))
    };
    let kinds = Vec::from_iter(events.iter().map(kind_of_core));
    let mut busy = FxHashMap::<_, Vec<_>>::default();
    for round in rounds {
        for block in &round.blocks {
            let counts = block.counts.iter().filter(|count| count.event < events.len());
            let mut by_kind = FxHashMap::<_, Vec<_>>::default();
            for count in counts.clone().filter(|it| events[it.event].source != CounterKind::Kernel)
            {
                by_kind.entry(kinds[count.event]).or_default().push(count);
            }
            let clock = counts.clone().find(|count| is_clock(&events[count.event]));
            for (kind, counts) in by_kind.into_iter().filter(|it| it.1.iter().any(|it| raw(it) > 0))
            {
                let counts = clock.into_iter().chain(counts).collect();
                let round = BusyRound { duration: round.duration, counts };
                busy.entry((&block.scope, kind)).or_default().push(round);
            }
        }
    }
    busy
}

/// How much each round did: by a clock or a count of cycles that all have, or else by its length.
fn weights(rounds: &[BusyRound], events: &[CountedEvent]) -> Vec<f64> {
    let by_event = |event: usize| {
        let of_round = |round: &BusyRound| {
            let count = round.counts.iter().find(|count| count.event == event && raw(count) > 0)?;
            Some(count.reading.tally()?.scaled as f64)
        };
        rounds.iter().map(of_round).collect()
    };
    let measures_work =
        |&event: &usize| is_clock(&events[event]) || events[event].name.contains("cycle");
    let candidates = rounds.iter().take(1).flat_map(|round| &round.counts).map(|count| count.event);
    (candidates.filter(measures_work).take(2).find_map(by_event))
        .unwrap_or_else(|| rounds.iter().map(|round| round.duration as f64).collect())
}
