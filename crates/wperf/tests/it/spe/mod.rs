//! Tests of spe.
