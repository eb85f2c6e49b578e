//! The line by which `perf stat` says that a signal killed its program: `./app: Segmentation fault`.

use wperf_profile::Ending;
use wperf_profile::text::file_name;

use super::table::numbered_lines;

/// What the C library calls each signal that ends a program, in English.
const DESCRIPTIONS: [(&str, i32); 17] = [
    ("Hangup", 1),
    ("Interrupt", 2),
    ("Quit", 3),
    ("Illegal instruction", 4),
    ("Trace/breakpoint trap", 5),
    ("Aborted", 6),
    ("Bus error", 7),
    ("Floating point exception", 8),
    ("Killed", 9),
    ("User defined signal 1", 10),
    ("Segmentation fault", 11),
    ("User defined signal 2", 12),
    ("Broken pipe", 13),
    ("Alarm clock", 14),
    ("Terminated", 15),
    ("CPU time limit exceeded", 24),
    ("Bad system call", 31),
];

/// How the first run in `text` ended that did not exit. `program` is its name, if the text gives it.
pub fn ending(text: &str, program: Option<&str>) -> Option<Ending> {
    numbered_lines(text).find_map(|(_, line)| {
        let (name, description) = line.rsplit_once(": ")?;
        let &(_, signal) = DESCRIPTIONS.iter().find(|(known, _)| *known == description)?;
        // A program's own messages can look the same, such as `write: Broken pipe`.
        let is_crash = matches!(signal, 4 | 6..=9 | 11) && !name.contains(' ');
        let is_ours = program.map_or(is_crash, |program| file_name(name) == file_name(program));
        is_ours.then_some(if signal == 2 { Ending::Interrupted } else { Ending::Signalled(signal) })
    })
}
