//! WindowsPerf's timeline CSV: one file for each class of event, and one row for each round.

use wperf_analysis::counts::{Analysis, Summary};
use wperf_profile::counts::{Block, CountedEvent, Scope, Tally, Timeline};
use wperf_profile::{IndexSort, Run};

use super::cells;
use crate::csv::{lines, text_cell};

/// The layout of one file, which the first round settles.
#[derive(Clone, Debug)]
pub struct TimelineCsv {
    /// What stands for `{class}` in the file's name.
    pub class: &'static str,
    /// Whether each count is raw and followed by its time on a counter. Otherwise it is scaled.
    multiplexed: bool,
    /// Whether those times are a driver's ticks, rather than parts of 10,000.
    in_ticks: bool,
}

impl TimelineCsv {
    /// The classes that `events` fall into, in order.
    pub fn classes(events: &[CountedEvent]) -> Vec<&'static str> {
        let mut sources: Vec<_> = events.iter().map(|event| &event.source).collect();
        sources.index_sort();
        let mut classes: Vec<_> = sources.into_iter().map(cells::class).collect();
        classes.dedup();
        classes
    }

    /// The layout for `class`.
    pub fn new(class: &'static str, analysis: &Analysis, first: &Summary) -> Self {
        let mut csv = Self { class, multiplexed: false, in_ticks: false };
        csv.in_ticks = csv.columns(analysis, first).any(|column| column.in_ticks);
        csv.multiplexed = (csv.columns(analysis, first))
            .any(|column| column.tally.is_some_and(|tally| tally.is_multiplexed()));
        csv
    }

    /// All that comes before the rows.
    pub fn header(
        &self,
        run: &Run,
        timeline: Timeline,
        analysis: &Analysis,
        first: &Summary,
    ) -> String {
        let truth = |value: bool| if value { "TRUE" } else { "FALSE" };
        let (pause, vendor) = (format!("{:.2}", timeline.pause as f64 / 1e9), cells::vendor(run));
        let vendor = text_cell(vendor);
        let settings = [
            Some(["Multiplexing", truth(self.multiplexed)]),
            (self.class == "core").then(|| ["Kernel mode", truth(run.kernel_mode)]),
            Some(["Count interval", &pause]),
            Some(["Vendor", &vendor]),
            Some(["Event class", self.class]),
        ];

        let (mut owners, mut names) = (Vec::new(), Vec::new());
        let mut add = |scope: &Scope, name: &str| {
            owners.push(text_cell(&self.owner(scope)).into_owned());
            names.push(text_cell(name).into_owned());
        };
        for column in self.columns(analysis, first) {
            add(&column.block.scope, &column.event.name);
            if self.multiplexed {
                add(&column.block.scope, "sched_times");
            }
        }
        for (scope, metrics) in first.metrics.iter().filter(|_| self.class == "core") {
            metrics.iter().for_each(|metric| add(scope, &format!("M@{}", metric.name)));
        }
        format!("{}\n{}{}", lines(settings.into_iter().flatten()), line(owners), line(names))
    }

    /// The row for a round. What has no value has an empty cell.
    pub fn row(&self, analysis: &Analysis, round: &Summary) -> String {
        let mut row = Vec::new();
        for Column { tally, .. } in self.columns(analysis, round) {
            let value = tally.map(|tally| if self.multiplexed { tally.raw } else { tally.scaled });
            row.push(value.map(|value| value.to_string()).unwrap_or_default());
            if self.multiplexed {
                row.push(tally.map_or(0, |it| cells::share(it, self.in_ticks).0).to_string());
            }
        }
        let cores = round.metrics.iter().filter(|_| self.class == "core");
        let metrics = cores.flat_map(|(_, metrics)| metrics);
        row.extend(metrics.map(|metric| metric.value.map(cells::metric).unwrap_or_default()));
        line(row)
    }

    fn columns<'a>(
        &self,
        analysis: &'a Analysis,
        round: &'a Summary,
    ) -> impl Iterator<Item = Column<'a>> + use<'a> {
        let class = self.class;
        let all = round.blocks().flat_map(move |block| {
            let tallies = block.counts.iter().filter_map(|count| count.reading.tally());
            let in_ticks = cells::are_in_ticks(tallies);
            block.counts.iter().map(move |count| Column {
                block,
                event: &analysis.events[count.event],
                tally: count.reading.tally(),
                in_ticks,
            })
        });
        all.filter(move |column| cells::class(&column.event.source) == class)
    }

    fn owner(&self, scope: &Scope) -> String {
        match scope {
            Scope::Cluster { index, .. } | Scope::Channel(index) => {
                format!("{} {index}", self.class)
            }
            other => other.to_string(),
        }
    }
}

/// WindowsPerf ends each of these rows with a comma.
fn line(mut cells: Vec<String>) -> String {
    cells.push(String::new());
    lines([cells])
}

struct Column<'a> {
    block: &'a Block,
    event: &'a CountedEvent,
    tally: Option<Tally>,
    in_ticks: bool,
}

#[cfg(test)]
mod tests {
    use wperf_pmu::Catalog;
    use wperf_profile::counts::{Count, Reading, Round};

    use super::*;

    /// The file for rounds that each have these readings on cores 1 and 2.
    fn csv(names: [&str; 3], rounds: &[[Reading; 3]]) -> String {
        let catalog = Catalog::named("neoverse-n1").unwrap();
        let (analysis, _) =
            Analysis::new(&names.map(CountedEvent::named), &catalog, &["ipc".into()]);
        let summary = |readings: &[Reading; 3]| {
            let counts: Vec<_> = (0..).zip(*readings).map(|(at, it)| Count::new(at, it)).collect();
            let blocks =
                [1, 2].map(|core| Block { scope: Scope::Core(core), counts: counts.clone() });
            analysis.round(&Round { blocks: blocks.into(), ..Round::default() })
        };
        let first = summary(&rounds[0]);
        let layout = TimelineCsv::new("core", &analysis, &first);
        let header = layout.header(&Run::default(), Timeline::default(), &analysis, &first);
        rounds.iter().fold(header, |text, round| text + &layout.row(&analysis, &summary(round)))
    }

    #[test]
    fn multiplexed_counts_are_raw_and_have_their_times() {
        let round = [(100, 10), (75, 5), (0, 0)].map(|(raw, ticks)| Reading::timed(raw, ticks, 10));
        let text = csv(["cycle", "inst_retired", "=cmd()"], &[round]);
        let lines: Vec<_> = text.lines().collect();
        assert_eq!(lines[0], "Multiplexing,TRUE");
        assert_eq!(lines[6], "core 1,".repeat(6) + &"core 2,".repeat(6) + "core 1,core 2,");
        let names = "cycle,sched_times,inst_retired,sched_times,'=cmd(),sched_times,";
        assert_eq!(lines[7], names.repeat(2) + "M@ipc,M@ipc,");
        assert_eq!(lines[8], "100,10,75,5,,0,".repeat(2) + "1.500,1.500,");
    }

    #[test]
    fn multiplexing_that_begins_later_is_scaled() {
        let later = [Reading::exact(0), Reading::timed(75, 5, 10), Reading::exact(1)];
        let text = csv(["cycle", "inst_retired", "x"], &[[Reading::exact(1); 3], later]);
        assert!(text.ends_with("\n1,1,1,1,1,1,1.000,1.000,\n0,150,1,0,150,1,,,\n"), "{text}");
    }

    #[test]
    fn a_last_round_of_one_tick_keeps_the_unit() {
        let rounds = [[Reading::timed(8, 5, 10); 3], [Reading::timed(2, 1, 1); 3]];
        let text = csv(["cycle", "inst_retired", "x"], &rounds);
        assert!(text.lines().last().unwrap().starts_with("2,1,2,1,"), "{text}");
    }
}
