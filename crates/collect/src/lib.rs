//! Internal to wperf: Runs perf commands on local and remote targets, from a plan.
