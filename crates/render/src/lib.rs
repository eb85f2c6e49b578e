//! Internal to wperf: text, JSON, HTML and export formats.

pub mod counts;
pub mod diff;
pub mod export;
pub mod html;
pub mod operations;
pub mod perf_data;
