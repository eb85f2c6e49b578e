//! Internal to wperf: the aggregation behind every view, filter and comparison.
//!
//! Samples stream through a [`Filtered`] into [`Aggregates`], whose [`Tally`] keeps one cost for each
//! distinct stack. Once the profile has symbols, [`Names`] gives each frame its function and line,
//! and [`query::run`] regroups the tally. Nothing after the tally costs more for a longer run.

mod activity;
mod aggregates;
mod caveats;
mod copy_marks;
mod cost;
pub mod counts;
pub mod diff;
pub mod document;
pub mod explain;
mod filter;
mod functions;
mod hide;
mod inclusive;
mod listings;
mod location;
mod names;
mod namesakes;
mod number;
pub mod operations;
mod outline;
mod paths;
mod pattern;
pub mod query;
mod stack_costs;
mod subset;
mod tally;
mod thread_states;
mod tree;
pub mod waits;

pub use aggregates::{Aggregates, Needs};
pub use caveats::{Caveats, caveats};
pub use cost::Cost;
pub use filter::{Filter, FilterError, Filtered};
pub use functions::{FunctionCost, FunctionTable, InstructionCost, LineCost};
pub use hide::Hidden;
pub use listings::Listings;
pub use location::SourceLocation;
pub use names::{Function, FunctionId, Line, Location, Names, Naming};
pub use number::{six_digits, with_commas};
pub use outline::{Outline, OutlineRow};
pub use paths::{CallPath, call_paths};
pub use pattern::SymbolPattern;
pub use stack_costs::StackCosts;
pub use subset::Subset;
pub use tally::{EventTally, Tally, WholeEvent};
pub use thread_states::{ThreadStates, ThreadTimeline};
pub use tree::{CallTree, Node};
