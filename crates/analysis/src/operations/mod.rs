//! Memory, branch and sharing analysis of sampled operations.
