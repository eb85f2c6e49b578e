//! Internal to wperf: Addresses to functions, lines and instructions, and stack unwinding.
