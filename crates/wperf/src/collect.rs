//! Runs perf commands on local and remote targets.
