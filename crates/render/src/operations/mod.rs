//! The memory, branch and sharing views as text and JSON.
