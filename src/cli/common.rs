//! The flags that every command takes.

use std::path::PathBuf;
use std::time::Duration;

/// The flags that every command takes.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(next_help_heading = "Output")]
pub struct Common {
    /// Print one JSON document instead of text
    #[arg(long, global = true, display_order = 900)]
    pub json: bool,
    /// Write the JSON, or the export, to a file
    #[arg(short, long, global = true, value_name = "FILE", display_order = 901)]
    pub output: Option<PathBuf>,
    /// The folder that -o and --output-csv are relative to
    #[arg(long, alias = "cwd", global = true, value_name = "DIR", hide_short_help = true)]
    pub output_prefix: Option<PathBuf>,
    /// Print no text
    #[arg(short, long, global = true, display_order = 902)]
    pub quiet: bool,
    /// Print more text, and more JSON keys
    #[arg(short, long, global = true, display_order = 903)]
    pub verbose: bool,

    /// Take WindowsPerf's driver from another process
    #[arg(long, global = true, hide_short_help = true, help_heading = "Driver")]
    pub force_lock: bool,
    /// Use a version of the driver whose protocol is not known. This can crash the machine
    #[arg(long, global = true, hide_short_help = true, help_heading = "Driver")]
    pub allow_unknown_driver: bool,
    /// count.period=MS: how often the driver rotates its counters, from 10 to 100
    #[arg(long = "config", global = true, value_name = "NAME=VALUE", value_parser = count_period)]
    #[arg(hide_short_help = true, help_heading = "Driver")]
    pub count_period: Option<Duration>,
}

impl Common {
    /// `path` under `--output-prefix`.
    pub fn prefixed(&self, path: &std::path::Path) -> PathBuf {
        self.output_prefix.as_ref().map_or_else(|| path.into(), |prefix| prefix.join(path))
    }

    /// The file that `-o` names. `-` stays as it is.
    pub fn output_path(&self) -> Option<PathBuf> {
        let path = self.output.as_ref()?;
        Some(if path.as_os_str() == "-" { path.clone() } else { self.prefixed(path) })
    }
}

fn count_period(setting: &str) -> Result<Duration, String> {
    (setting.strip_prefix("count.period="))
        .and_then(|milliseconds| milliseconds.parse().ok())
        .filter(|milliseconds| (10..=100).contains(milliseconds))
        .map(Duration::from_millis)
        .ok_or_else(|| {
            format!("can't set '{setting}' config; only count.period=10..100 can be set")
        })
}
