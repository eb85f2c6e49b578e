//! Scaled counts, metrics and the top-down tree.
