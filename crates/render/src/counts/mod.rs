//! Counts, metrics and timelines as text, JSON and CSV.
