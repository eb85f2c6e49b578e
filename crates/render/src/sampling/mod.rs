//! Reports on samples: WindowsPerf's function tables, and the call trees.

mod json;
mod outline;
mod run_facts;
mod text;

use wperf_analysis::{
    EventTally, FunctionCost, FunctionTable, LineCost, Listings, Names, SymbolPattern, Tally,
};
use wperf_profile::{ModuleId, Profile};

pub use self::json::functions_json;
pub use self::outline::{Direction, OutlineDocument, outline_document, outline_text};
pub use self::run_facts::{footer, header};
pub use self::text::{SourceText, functions_text};

/// The samples to report on, and how much to say.
pub struct Report<'a> {
    /// The frames' names.
    pub names: &'a Names<'a>,
    /// The samples.
    pub tally: &'a Tally,
    /// The most functions to show for each event.
    pub max_rows: usize,
    /// Show only the functions that match.
    pub symbol: Option<&'a SymbolPattern>,
    /// Show each function's lines.
    pub annotate: bool,
    /// Show each line's instructions, from this code.
    pub code: Option<&'a Listings<'a>>,
    /// Show modules and addresses too.
    pub verbose: bool,
    /// The number of samples before any were filtered out.
    pub unfiltered_samples: u64,
}

impl<'a> Report<'a> {
    fn profile(&self) -> &'a Profile {
        self.names.profile()
    }

    fn events(&self) -> Vec<&'a EventTally> {
        self.tally.events(self.profile())
    }

    fn symbol_of(&self, row: &FunctionCost) -> &'a str {
        &self.names.function(row.function).symbol
    }

    /// The functions to show for `event`.
    fn rows(&self, event: &EventTally) -> Vec<FunctionCost> {
        let matches = |row: &FunctionCost| {
            self.symbol.is_none_or(|pattern| pattern.matches(self.names.function(row.function)))
        };
        let all = FunctionTable::new(self.names, event).rows;
        all.into_iter().filter(matches).take(self.max_rows).collect()
    }

    /// The lines to show for `row`. There are none for a function of which nothing more is known.
    fn lines(&self, row: &FunctionCost) -> Option<Vec<LineCost<'a>>> {
        let is_wanted = self.annotate && !self.names.function(row.function).is_unknown;
        let lines = is_wanted.then(|| row.lines(self.names, self.code))?;
        lines.iter().any(|row| row.line.is_some() || !row.instructions.is_empty()).then_some(lines)
    }

    /// Each sampled address with its count and symbol, hottest first.
    fn addresses(&self, event: &EventTally) -> Vec<(u64, u64, &'a str)> {
        let mut addresses: Vec<_> = (event.addresses.iter())
            .map(|(&(address, frame), &count)| {
                let function = self.names.function(self.names.owner(frame));
                (address.0, count, function.symbol.as_str())
            })
            .collect();
        addresses.sort_unstable_by_key(|&(at, count, name)| (std::cmp::Reverse(count), at, name));
        addresses
    }

    fn dropped_samples(&self) -> u64 {
        (self.profile().runs())
            .flat_map(|run| [run.losses.dropped_samples, run.losses.damaged_samples])
            .fold(0, u64::saturating_add)
    }

    fn generated_samples(&self) -> u64 {
        self.unfiltered_samples.saturating_add(self.dropped_samples())
    }
}

/// Where a module was loaded.
#[derive(Clone, Copy, Debug, Default)]
struct Load {
    /// The run-time address of its entry point, which WindowsPerf calls the base address.
    entry: u64,
    /// How far it lay from the addresses that its linker gave.
    slide: u64,
}

impl Load {
    fn of(profile: &Profile, module: ModuleId) -> Option<Self> {
        let (placement, symbols) =
            (profile.placements.get(&module)?, profile.symbols.get(&module)?);
        let entry = symbols.entry?;
        // The placement is that of the code, so the section with the entry point shares its bias.
        let code = symbols.sections.iter().find(|section| {
            entry.0.checked_sub(section.stated.0).is_some_and(|within| within < section.size)
        });
        let shift = code.map_or(0, |code| code.offset.0.wrapping_sub(code.stated.0));
        let slide = placement.bias().wrapping_add(shift);
        Some(Self { entry: entry.0.wrapping_add(slide), slide })
    }
}
