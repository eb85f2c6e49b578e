//! The cost of each stack of one event.

use rustc_hash::FxHashMap;
use wperf_profile::{StackId, TableId};

use crate::Cost;
use crate::cost::add_to;

/// The cost of each stack of one event.
#[derive(Clone, Debug)]
pub enum StackCosts {
    /// A slot for every stack of the profile. It takes one access to memory where a map takes two,
    /// and is then read in the order of the profile's tables.
    Dense(Vec<Cost>),
    /// For the events after the first few, since there may be hundreds.
    Sparse(FxHashMap<StackId, Cost>),
}

impl StackCosts {
    /// Adds `cost` to `stack`.
    #[inline(always)]
    pub fn add(&mut self, stack: StackId, cost: Cost) {
        match self {
            Self::Dense(costs) => {
                if stack.index() >= costs.len() {
                    costs.resize(stack.index() + 1, Cost::default());
                }
                costs[stack.index()] += cost;
            }
            Self::Sparse(costs) => add_to(costs, stack, cost),
        }
    }

    /// Takes all the costs, leaving none.
    pub fn take(&mut self) -> Self {
        match self {
            Self::Dense(costs) => Self::Dense(std::mem::take(costs)),
            Self::Sparse(costs) => Self::Sparse(std::mem::take(costs)),
        }
    }

    /// The stacks that have samples.
    pub fn iter(&self) -> Box<dyn Iterator<Item = (StackId, Cost)> + '_> {
        match self {
            Self::Dense(costs) => Box::new(sampled(costs)),
            Self::Sparse(costs) => Box::new(costs.iter().map(|(&stack, &cost)| (stack, cost))),
        }
    }
}

/// The entries that have samples, in a vector that runs parallel to a table.
pub fn sampled<Id: TableId>(costs: &[Cost]) -> impl Iterator<Item = (Id, Cost)> {
    let entries = costs.iter().enumerate().filter(|(_, cost)| cost.samples > 0);
    entries.map(|(index, &cost)| (Id::from_index(index), cost))
}
