//! Tests of the recording format.

mod format;
