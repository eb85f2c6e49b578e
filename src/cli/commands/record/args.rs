//! The flags of `record` and `sample`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use wperf_engine::BranchFilter;

use crate::cli::cpu::CpuArgs;
use crate::cli::report::ReportArgs;
use crate::cli::values::{self, Cores};

/// A sample and its copy of the stack must fit in one 64 KB record of the kernel's.
const MAX_STACK_SIZE: u32 = 63 << 10;

const RECORD_EXAMPLES: &str = "\
Examples:
  wperf record --annotate -- ./app                  Hot functions and their source lines
  wperf record -g --view tree -- make -j8           A call tree of a program and its children
  wperf record -e ld_spec:100000 -c 1 -- ./app      One sample in 100,000 loads, on core 1
  wperf record -e wall-clock --timeout 5 -- ./app   Where five seconds go, waiting included
  wperf record -r 5 --data base -- ./app            Five runs in a folder, for `wperf diff`";

const SAMPLE_EXAMPLES: &str = "\
Examples:
  wperf sample -p 4242 --timeout 10           Ten seconds of a running process
  wperf sample --image_name python3 -g        With call stacks, until Ctrl-C
  wperf sample -a -k --timeout 5              The whole system, with its kernel";

#[derive(clap::Args)]
#[command(after_help = RECORD_EXAMPLES)]
#[command(mut_args(hide_attaching))]
pub struct Args {
    /// The program to launch, and its arguments
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub flags: Flags,
}

#[derive(clap::Args)]
#[command(after_help = SAMPLE_EXAMPLES)]
pub struct SampleArgs {
    /// Taken only to say that `record` is the command for it.
    #[arg(last = true, hide = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub flags: Flags,
}

/// `record` takes these as perf's does, but they are `sample`'s to show.
fn hide_attaching(flag: clap::Arg) -> clap::Arg {
    let attaches = ["pid", "image_name"].contains(&flag.get_id().as_str());
    if attaches { flag.hide_short_help(true) } else { flag }
}

// The flags that `record`, `sample` and `demo` share.
#[derive(clap::Args, Clone, Debug)]
pub struct Flags {
    /// Sample this running process and its children
    #[arg(short, long, conflicts_with_all = ["image_name", "all"])]
    pub pid: Option<u32>,
    /// Sample the running process that has this name
    #[arg(long = "image_name", alias = "image-name", value_name = "NAME", conflicts_with = "all")]
    pub image_name: Option<String>,
    /// Sample everything that runs on the cores
    #[arg(short, long, alias = "all-cpus")]
    pub all: bool,
    /// EVENT[:PERIOD],... [default: cycles, or else cpu-clock]
    #[arg(short, long = "event", value_name = "EVENTS")]
    pub events: Vec<String>,
    /// Samples a second, for events with no period [default: 4000]
    #[arg(short = 'F', long, alias = "freq", value_name = "HZ", value_parser = frequency)]
    pub frequency: Option<u64>,
    /// Measure these cores, such as 0,2-3, and pin a launched program
    #[arg(short, long = "cpu", value_name = "CORES", value_parser = values::cores)]
    pub cores: Option<Cores>,
    /// Measure the kernel too
    #[arg(short, long)]
    pub kernel: bool,
    /// Record call stacks
    #[arg(short = 'g')]
    pub stacks: bool,
    /// Record interpreted and JIT-compiled frames too (implies -g)
    #[arg(long)]
    pub managed: bool,
    /// Record where, why and for how long threads wait (implies -g)
    #[arg(long, alias = "off_cpu")]
    pub off_cpu: bool,
    /// Record the last taken branches with each sample (LBR, BRS or BRBE)
    #[arg(short = 'b', long, alias = "branch_any", conflicts_with = "branch_filter")]
    #[arg(hide_short_help = true)]
    pub branch_any: bool,
    /// The same for some branches: any_call, any_ret, call, cond, ind_call, ind_jmp; u, k
    #[arg(short = 'j', long, alias = "branch_filter", value_name = "FILTERS")]
    #[arg(hide_short_help = true)]
    pub branch_filter: Option<BranchFilter>,
    /// Sample loads and stores, with latencies and addresses
    #[arg(long, hide_short_help = true)]
    pub mem: bool,
    /// Sample through Windows' own tracing, as an administrator
    #[arg(long)]
    pub etw: bool,
    /// Record call stacks, by unwind tables (as -g does) or by frame pointers
    #[arg(long, value_enum, value_name = "HOW", hide_short_help = true)]
    pub call_graph: Option<StackMethod>,
    /// Read at most this much of each stack, up to 63K
    #[arg(long, value_name = "BYTES", default_value = "32K", value_parser = stack_size)]
    #[arg(hide_short_help = true)]
    pub stack_size: u32,
    /// Stop after this long, such as 3.5, 700ms or 2m
    #[arg(long, value_name = "TIME", value_parser = values::duration_for("--timeout"))]
    pub timeout: Option<Duration>,
    /// Run N times, with a file for each run in the folder that --data names
    #[arg(short, long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub repeat: Option<u32>,
    /// Where the recording goes [default: wperf.data]
    #[arg(long, value_name = "FILE")]
    pub data: Option<PathBuf>,
    /// Leave names, lines and code out of the recording
    #[arg(long, hide_short_help = true)]
    pub no_symbols: bool,
    /// Exit with the launched program's status
    #[arg(long, hide_short_help = true)]
    pub exit_code: bool,
    /// Let the launched program run this many milliseconds before measuring
    #[arg(long = "record_spawn_delay", alias = "record-spawn-delay", alias = "delay")]
    #[arg(value_name = "MS", default_value_t = 0, hide_short_help = true)]
    pub spawn_delay: u32,
    #[command(flatten)]
    pub cpu: CpuArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

impl Flags {
    /// The file name of the program that the user is after.
    pub(super) fn program_name(&self) -> Option<String> {
        let pe_name = || self.report.symbols.pe_file.as_deref()?.file_name();
        self.image_name.clone().or_else(|| Some(pe_name()?.to_string_lossy().into_owned()))
    }
}

/// How to find callers.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMethod {
    #[value(alias = "dwarf")]
    Unwind,
    Fp,
}

fn frequency(text: &str) -> Result<u64, &'static str> {
    let number = text.parse::<u32>().ok().filter(|&number| number > 0);
    number.map(u64::from).ok_or("give the number of samples in a second, such as 1000")
}

fn stack_size(text: &str) -> Result<u32, &'static str> {
    let text = text.to_ascii_uppercase();
    let kilobytes = ["K", "KB", "KIB"].iter().find_map(|unit| text.strip_suffix(unit));
    let (number, scale) = kilobytes.map_or((text.as_str(), 1), |number| (number, 1024));
    (number.trim().parse::<u32>().ok())
        .and_then(|number| number.checked_mul(scale))
        .filter(|size| (256..=MAX_STACK_SIZE).contains(size))
        .ok_or("give a size from 256 bytes to 63K, which is all that the kernel can copy")
}

#[test]
fn stack_sizes_are_bytes_or_kilobytes() {
    assert_eq!(["8192", "8k", "8KB", "8 KiB"].map(stack_size), [Ok(8192); 4]);
    for bad in ["", "32", "64K", "1M", "-8K", "4194304K"] {
        assert!(stack_size(bad).is_err(), "{bad}");
    }
}
