//! A CPU profiler for Windows and Linux, on Arm64 and x64.

// Public only so that the test build of the program can run it on a simulated machine.
#[doc(hidden)]
pub mod cli;
pub mod collect;
