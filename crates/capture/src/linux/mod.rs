//! The Linux back ends.
