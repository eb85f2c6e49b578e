//! Internal to wperf: the aggregation behind every view.

pub mod counts;
pub mod diff;
pub mod operations;
