//! Capturing Arm SPE records.
