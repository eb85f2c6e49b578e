//! The flags that say where binaries, debug files and sources are.

/// The flags that say where binaries, debug files and sources are.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct SymbolArgs {}
