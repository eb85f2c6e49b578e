//! Internal to wperf: The profile model and the recording format.
