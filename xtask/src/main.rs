//! Internal to wperf: Test rigs, benchmarks and table generation.
fn main() {}
