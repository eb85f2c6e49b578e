//! Tells a file's kind from its content.
