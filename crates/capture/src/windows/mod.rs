//! The Windows back ends.
