//! Internal to wperf: the aggregation behind every view, filter and comparison.
//!
//! Samples stream through a [`Filtered`] into a [`Tally`], which keeps one cost for each distinct
//! stack. Once the profile has symbols, [`Names`] gives each frame its function and line, and the
//! views regroup the tally: [`FunctionTable`] by function, line and instruction, and [`CallTree`]
//! by path. Nothing after the tally costs more for a longer run.

mod activity;
mod caveats;
mod copy_marks;
mod cost;
pub mod counts;
pub mod diff;
mod filter;
mod functions;
mod listings;
mod names;
mod namesakes;
pub mod operations;
mod outline;
mod overview;
mod pattern;
mod stack_costs;
mod tally;
mod tree;

pub use activity::Activity;
pub use caveats::{Caveats, caveats};
pub use cost::Cost;
pub use filter::{Filter, FilterError, Filtered};
pub use functions::{FunctionCost, FunctionTable, InstructionCost, LineCost};
pub use listings::Listings;
pub use names::{Function, FunctionId, Line, Location, Names, Naming};
pub use outline::{Outline, OutlineRow};
pub use overview::Overview;
pub use pattern::SymbolPattern;
pub use stack_costs::StackCosts;
pub use tally::{Both, EventTally, Tally, WholeEvent};
pub use tree::{CallTree, Node};
