//! The flags that say where binaries, debug files and sources are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use wperf_symbols::{Locator, Search, SourceFinder};

use super::output::{self, Output};

/// The flags that say where binaries, debug files and sources are.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct SymbolArgs {
    /// Look for binaries and debug files in this sysroot or flat folder (repeatable)
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    pub symbol_path: Vec<PathBuf>,
    /// Look under TO for sources that were compiled under FROM (repeatable)
    #[arg(long, value_name = "FROM=TO", value_parser = source_map, help_heading = "Symbols")]
    pub source_map: Vec<(String, PathBuf)>,
    /// The program's executable
    #[arg(long = "pe_file", alias = "pe-file", value_name = "FILE")]
    #[arg(hide_short_help = true, help_heading = "Symbols")]
    pub pe_file: Option<PathBuf>,
    /// The program's PDB, or its separate debug file
    #[arg(long = "pdb_file", alias = "pdb-file", value_name = "FILE")]
    #[arg(hide_short_help = true, help_heading = "Symbols")]
    pub pdb_file: Option<PathBuf>,
}

impl SymbolArgs {
    /// Checks the flags, and looks where they and the environment say.
    pub fn locator(&self, output: &Output) -> Result<Locator> {
        let mut search = Search::from_environment();
        for folder in &self.symbol_path {
            ensure!(folder.is_dir(), "--symbol-path {}: there is no such folder", folder.display());
            search.folders.push(folder.clone());
        }
        // A bare name is enough for --pe_file, which may only say which process to attach to.
        let pe_file = self.pe_file.as_ref().filter(|file| file.components().count() > 1);
        for (kind, file) in [("PE", pe_file), ("PDB", self.pdb_file.as_ref())] {
            if let Some(file) = file {
                ensure!(file.is_file(), "{kind} file '{}' doesn't exist", file.display());
            }
        }
        search.files.extend(self.pe_file.iter().chain(&self.pdb_file).cloned());
        if output.wants_progress() {
            search.progress = Some(Arc::new(output::to_stderr));
        }
        Ok(Locator::new(search))
    }

    /// Looks for sources where they were compiled, and where `--source-map` says.
    pub fn source_finder(&self) -> SourceFinder {
        SourceFinder::new(self.source_map.clone())
    }
}

fn source_map(text: &str) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((from, to)) if !to.is_empty() => Ok((from.to_owned(), to.into())),
        _ => Err("write FROM=TO, such as /build/app=./app".to_owned()),
    }
}
