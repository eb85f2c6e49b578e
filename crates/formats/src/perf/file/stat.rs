//! The counts that `perf stat record` writes in place of samples.
//!
//! Each `STAT` record is the running total of one event on one core and thread. A `STAT_ROUND`
//! record ends an interval, or the run.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wperf_profile::counts::{
    Block, Count, CountedEvent, Counts, Reading, Round, Scope, Series, Timeline, Unit,
};
use wperf_profile::{Code, Profile};
use wperf_reports::counts::{is_user_only, named_event};

use super::container::Container;
use super::entry::Entry;
use super::error::Error;
use super::metadata::Metadata;
use super::walk::Walk;
use crate::perf::abi::update;
use crate::perf::attr::Attr;
use crate::perf::cursor::Cursor;
use crate::perf_header::kind;

const CONFIG_AGGR_MODE: u64 = 0;
const CONFIG_INTERVAL: u64 = 1;
/// The mode that adds up all cores and threads. The numbers of the others vary with perf's version.
const AGGR_GLOBAL: u64 = 1;
const ANY_CPU: u32 = u32::MAX;

/// perf stat's options that take the next word as their value.
const OPTIONS_WITH_VALUES: &str = "-e --event -o --output -I --interval-print -C --cpu -p --pid -t \
    --tid -G --cgroup -M --metrics -x --field-separator -D --delay -r --repeat --filter --timeout \
    --interval-count --pre --post --log-fd --control --td-level --cputype --for-each-cgroup";

/// A count, and the nanoseconds for which it was enabled and running.
type Values = [u64; 3];

#[derive(Default)]
struct Reader {
    counts: Counts,
    /// Each event's unit and scale, where perf gives them.
    units: FxHashMap<usize, (String, f64)>,
    is_global: bool,
    /// The label of each thread that was counted.
    threads: Vec<String>,
    /// The last totals, by ID, core and thread.
    totals: FxHashMap<(u64, u32, u32), Values>,
    /// What they have grown by in the present round, by the core or thread to show, and the event.
    round: BTreeMap<(Option<(u32, u32)>, usize), Values>,
}

pub(super) fn read(container: &Container, metadata: &Metadata) -> Result<Profile, Error> {
    let mut reader = Reader { is_global: true, ..Reader::default() };
    let mut walk = Walk::new(container, None);
    let mut is_damaged = false;
    while let Some(entry) = walk.next() {
        is_damaged |= reader.add(&entry, metadata).is_none();
    }
    let is_whole = container.warning().is_none() && walk.warning().is_none() && !is_damaged;
    let Reader { mut counts, units, .. } = reader;
    let end = counts.rounds.last().map(|last| last.start + last.duration).ok_or(Error::NoCounts)?;
    for (index, event) in metadata.events.for_model().iter().enumerate() {
        // With `--all-kernel`, perf leaves the mode out of the name.
        let Attr { exclude_user, exclude_kernel, .. } = metadata.events.list[index].attr;
        let is_unsaid = exclude_user && !exclude_kernel && !event.name.contains([':', '/']);
        let name = format!("{}{}", event.name, if is_unsaid { ":k" } else { "" });
        counts.events.push(counted_event(&name, units.get(&index)));
    }
    if is_whole {
        add_unsupported(&mut counts);
    }
    counts.check_size()?;

    let mut profile = Profile { run: metadata.run(), ..Profile::default() };
    let run = &mut profile.run;
    run.command = command(&metadata.features.command_line).into();
    run.kernel_mode &= !counts.events.iter().all(|event| is_user_only(&event.name));
    run.outcome.wall_time = Some(end);
    profile.counts = Some(counts);
    if !is_whole {
        let message =
            "the perf.data is cut short or damaged; this report shows its whole intervals";
        profile.warn(Code::Damaged, message);
    }
    Ok(profile)
}

impl Reader {
    /// `None` means that the record is malformed.
    fn add(&mut self, entry: &Entry, metadata: &Metadata) -> Option<()> {
        let mut body = entry.body();
        match entry.kind {
            kind::EVENT_UPDATE => {
                let (what, id) = (body.u64()?, body.u64()?);
                let Some(event) = metadata.events.index_of_known(id) else { return Some(()) };
                let (unit, scale) = self.units.entry(event).or_insert((String::new(), 1.0));
                match what {
                    update::UNIT => *unit = body.text().into(),
                    update::SCALE => *scale = f64::from_bits(body.u64()?),
                    _ => {}
                }
            }
            kind::THREAD_MAP => {
                let count = body.u64()?;
                let label = |_| {
                    let (tid, name) = (body.u64()?, Cursor(body.bytes(16)?).text());
                    Some(if name.is_empty() {
                        format!("thread {tid}")
                    } else {
                        format!("{name}-{tid}")
                    })
                };
                self.threads = (0..count).map(label).collect::<Option<_>>()?;
            }
            kind::STAT_CONFIG => {
                for _ in 0..body.u64()? {
                    match (body.u64()?, body.u64()?) {
                        (CONFIG_AGGR_MODE, mode) => self.is_global = mode == AGGR_GLOBAL,
                        (CONFIG_INTERVAL, milliseconds @ 1..) => {
                            let duration = milliseconds.saturating_mul(1_000_000);
                            self.counts.series =
                                Series::Timeline(Timeline { duration, ..Timeline::default() });
                        }
                        _ => {}
                    }
                }
            }
            kind::STAT => self.add_total(body, metadata)?,
            kind::STAT_ROUND => self.end_round(body.u64().and_then(|_kind| body.u64())?),
            _ => {}
        }
        Some(())
    }

    fn add_total(&mut self, mut body: Cursor, metadata: &Metadata) -> Option<()> {
        let (id, cpu, thread) = (body.u64()?, body.u32()?, body.u32()?);
        let now = [body.u64()?, body.u64()?, body.u64()?];
        let event = metadata.events.index_of(Some(id))?;
        let before = self.totals.insert((id, cpu, thread), now).unwrap_or_default();
        let place = (!self.is_global).then_some((cpu, if cpu == ANY_CPU { thread } else { 0 }));
        let sums = self.round.entry((place, event)).or_default();
        for ((sum, now), before) in sums.iter_mut().zip(now).zip(before) {
            *sum = sum.saturating_add(now.saturating_sub(before));
        }
        Some(())
    }

    fn end_round(&mut self, time: u64) {
        let mut blocks: Vec<Block> = Vec::new();
        for ((place, event), [value, enabled, running]) in std::mem::take(&mut self.round) {
            let scope = match place {
                None => Scope::All,
                Some((ANY_CPU, thread)) => Scope::Labelled(
                    self.threads.get(thread as usize).cloned().unwrap_or(format!("#{thread}")),
                ),
                Some((cpu, _)) => Scope::Core(cpu),
            };
            let reading = match enabled {
                0 => Reading::NotCounted,
                _ => Reading::timed(value, running, enabled),
            };
            match blocks.last_mut().filter(|block| block.scope == scope) {
                Some(block) => block.counts.push(Count::new(event, reading)),
                None => blocks.push(Block { scope, counts: vec![Count::new(event, reading)] }),
            }
        }
        // A timeline ends with one more round record, which has no counts.
        if !blocks.is_empty() {
            let start = self.counts.rounds.last().map_or(0, |last| last.start + last.duration);
            let duration = time.saturating_sub(start);
            self.counts.rounds.push(Round { start, duration, blocks, ..Round::default() });
        }
    }
}

fn counted_event(name: &str, unit: Option<&(String, f64)>) -> CountedEvent {
    let event = named_event(name);
    let stated = unit.filter(|(name, scale)| !name.is_empty() && scale.is_normal());
    let stated = stated.map(|(name, scale)| Unit { name: name.clone(), scale: *scale });
    CountedEvent { unit: event.unit.or(stated), ..event }
}

/// perf writes no record for an event that it could not open. It gets a row in the first table.
fn add_unsupported(counts: &mut Counts) {
    let mut is_counted = vec![false; counts.events.len()];
    let blocks = counts.rounds.iter().flat_map(|round| &round.blocks);
    blocks.flat_map(|block| &block.counts).for_each(|count| is_counted[count.event] = true);
    let absent = (0..is_counted.len()).filter(|&event| !is_counted[event]);
    if let Some(first) = counts.rounds.first_mut().and_then(|round| round.blocks.first_mut()) {
        first.counts.extend(absent.map(|event| Count::new(event, Reading::NotSupported)));
    }
}

/// The workload in `perf stat record [OPTIONS] [--] WORKLOAD`.
fn command(line: &[String]) -> &[String] {
    let record = line.iter().position(|word| word.starts_with("rec")).unwrap_or(line.len());
    let mut rest = line.get(record + 1..).unwrap_or_default();
    while let [option, after @ ..] = rest
        && option.starts_with('-')
    {
        if option == "--" {
            return after;
        }
        // Short options may be joined, as in `-ae cycles`.
        let is_joined = |known: &str| {
            let flags = option.strip_suffix(&known[1..]).filter(|_| known.len() == 2);
            flags.is_some_and(|flags| flags[1..].chars().all(|flag| "aAdivBST".contains(flag)))
        };
        let has_value = OPTIONS_WITH_VALUES.split(' ').any(|it| it == option || is_joined(it));
        rest = after.get(usize::from(has_value)..).unwrap_or_default();
    }
    rest
}
