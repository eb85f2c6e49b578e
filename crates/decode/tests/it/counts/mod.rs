//! Counts from other tools.
