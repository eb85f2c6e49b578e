//! Internal to wperf: the text and JSON that other tools print, read into the model of
//! `wperf-profile`. They hold totals and no trace, so they fill a profile directly.

pub mod counts;
pub mod encoding;
pub mod windowsperf;
