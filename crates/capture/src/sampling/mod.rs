//! Sampling events.
