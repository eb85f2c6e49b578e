//! Merges profiles, such as those of many machines, into one.
