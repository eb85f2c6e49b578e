//! perf_event records and perf.data files.
