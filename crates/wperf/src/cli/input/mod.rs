//! Opens a saved file of any supported kind.
