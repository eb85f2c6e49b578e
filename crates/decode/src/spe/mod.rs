//! Arm SPE packets and records.
