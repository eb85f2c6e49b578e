//! The flags that say where binaries, debug files and sources are.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use wperf_engine::{SymbolOptions, Symbols};
use wperf_profile::path;

use super::output::{self, Output};

// The flags that say where binaries, debug files and sources are.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct SymbolArgs {
    /// Look for binaries and debug files in this sysroot or flat folder (repeatable)
    #[arg(long, value_name = "DIR", help_heading = "Symbols")]
    pub symbol_path: Vec<PathBuf>,
    /// Look under TO for sources that were compiled under FROM (repeatable)
    #[arg(long, value_name = "FROM=TO", value_parser = path_as_text().try_map(source_map), help_heading = "Symbols")]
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
    pub fn symbols(&self, output: &Output) -> Result<Symbols> {
        Ok(Symbols::new(SymbolOptions {
            folders: self.symbol_path.clone(),
            source_maps: self.source_map.clone(),
            program: self.pe_file.clone(),
            debug_file: self.pdb_file.clone(),
            on_download: output.wants_progress().then(|| Arc::new(output::show_progress) as _),
        })?)
    }
}

/// Takes a path of any bytes, and gives it as a profile writes it.
pub fn path_as_text() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|text| path::from_os(text.as_ref()).into_owned())
}

fn source_map(text: String) -> Result<(String, PathBuf), String> {
    match text.split_once('=') {
        Some((from, to)) if !to.is_empty() => Ok((from.to_owned(), path::to_os(to).into())),
        _ => Err("write FROM=TO, such as /build/app=./app".to_owned()),
    }
}
