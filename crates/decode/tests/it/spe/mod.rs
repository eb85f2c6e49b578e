//! Arm SPE.
