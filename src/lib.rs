//! A CPU profiler for Windows and Linux, on Arm64 and x64.
//!
//! Most people want the `wperf` program. This library offers two things to other programs:
//!
//! - [`Report`] reads any file of samples that `wperf analyze` reads.
//! - [`collect`] runs perf commands on local and remote targets.
//!
//! ```no_run
//! let report = wperf::Report::open("wperf.data")?;
//! for function in report.events.iter().flat_map(|event| &event.functions).take(5) {
//!     println!("{:5.1}%  {}", function.percent, function.symbol);
//! }
//! # Ok::<(), wperf::OpenError>(())
//! ```

// Public only so that the test build of the program can run it on a simulated machine.
#[doc(hidden)]
pub mod cli;
pub mod collect;
mod demo;
mod report;

pub use report::{Event, Function, Line, OpenError, Report};
