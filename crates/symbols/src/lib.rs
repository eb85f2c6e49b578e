//! Internal to wperf: addresses to functions, lines and instructions, and stack unwinding.
//!
//! Start at [`symbolize`], which fills a profile with what a [`Locator`] can find. Three rules
//! shape the crate:
//!
//! - **No file is used unchecked.** Its identity must be the module's, and whatever stays
//!   unresolved has a reason and a remedy.
//! - **The cost follows the distinct addresses**, not the size of the debug information: only the
//!   compilation units that were sampled are parsed, and modules and units are read in parallel.
//! - **Every format works on every host.**
//!
//! Inside the crate a bare `u64` address is a *stated* one, as the linker gave it. Module offsets
//! are converted on the way in and out.

mod binary;
mod build_flags;
mod demangle;
mod disassemble;
mod dwarf;
mod go;
mod host;
mod lines;
mod locate;
mod names;
mod paths;
mod pdb;
mod ranges;
mod source;
mod source_check;
mod symbolize;
pub mod time;
mod unwind;
mod variables;

use wperf_profile::symbols::Problem;

pub use binary::identify;
pub use demangle::demangle;
pub use disassemble::{access_width, disassemble};
pub use host::{is_this_machine, running_kernel, running_vdso};
pub use locate::{Locator, Progress, Search, Servers};
pub use names::perf_map;
pub use source::{NoSourceText, SourceFinder, SourceText, check_scripts, hash_unless_edited};
pub use symbolize::{prepare_for_code, symbolize};
pub use unwind::Unwinder;
pub use variables::Variables;

fn problem(reason: impl Into<String>, remedy: impl Into<String>) -> Problem {
    Problem { reason: reason.into(), remedy: remedy.into() }
}
