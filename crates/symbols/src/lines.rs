//! What every kind of debug information is converted to.

use std::hash::Hash;
use std::sync::{Mutex, PoisonError};

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;
use wperf_profile::symbols::{Function, InlineFrame, Problem, SourceFile, SourceLine};

use crate::ranges::Extent;

/// Knows the lines and the inlined calls of code.
pub trait Lines {
    /// Describes what it can of `wanted`, which is sorted and disjoint. So are the pieces.
    fn pieces(&self, wanted: &[Extent], tables: &Tables) -> Vec<Piece>;

    /// For the function at each of `addresses`, whether its compiler was asked to optimise it.
    fn are_optimized(&self, addresses: &[u64]) -> Vec<Option<bool>>;

    /// What went wrong in the look-ups so far.
    fn problem(&self) -> Option<Problem>;
}

/// A run of code that has one line and one inline chain.
#[derive(Clone, Debug)]
pub struct Piece {
    pub range: Extent,
    /// As in a [`Span`](wperf_profile::symbols::Span), with indexes into [`Tables`]. The first
    /// function's name is empty where only the line is known.
    pub chain: Vec<InlineFrame>,
}

/// The functions and files of one module, shared by the threads that read it.
#[derive(Default)]
pub struct Tables {
    pub functions: Interner<Function>,
    pub files: Interner<SourceFile>,
    columns: Mutex<Vec<(SourceLine, u32)>>,
}

impl Tables {
    /// Keeps the columns, from 1, at which code begins in some lines.
    pub fn add_columns(&self, columns: Vec<(SourceLine, u32)>) {
        self.columns.lock().unwrap_or_else(PoisonError::into_inner).extend(columns);
    }

    /// The columns that were kept.
    pub fn take_columns(&self) -> Vec<(SourceLine, u32)> {
        std::mem::take(&mut self.columns.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Numbers distinct values.
pub struct Interner<T>(Mutex<IndexSet<T, FxBuildHasher>>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Default + Eq + Hash> Interner<T> {
    /// The number of `value`.
    pub fn intern(&self, value: T) -> u32 {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert_full(value).0 as u32
    }

    /// The value with a number that [`Self::intern`] gave.
    pub fn get(&self, number: u32) -> T {
        let values = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        values.get_index(number as usize).cloned().unwrap_or_default()
    }
}
