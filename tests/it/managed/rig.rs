//! A folder to record in, and the stacks of its recording.

use std::fs;
use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use wperf_testkit::{TempDir, run, scratch};

use crate::support::wperf;

pub struct Rig(TempDir);

impl Rig {
    /// A folder with one source file.
    pub fn with(name: &str, text: &str) -> Self {
        let folder = scratch();
        fs::write(folder.path().join(name), text).unwrap();
        Self(folder)
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn wperf(&self, words: &str) -> Command {
        let mut command = wperf(self.path());
        command.args(words.split_whitespace());
        command
    }

    /// Each stack of the recording, with its nanoseconds.
    pub fn stacks(&self, frames: &str) -> Stacks {
        Stacks(run(&mut self.export(frames)))
    }

    pub fn export(&self, frames: &str) -> Command {
        self.wperf(&format!("export --format folded --lines --by weight -o - --frames {frames}"))
    }

    /// Starts a program, and waits until it says `ready`.
    pub fn start(&self, command: &mut Command) -> Running {
        command.current_dir(self.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Under Wine, Python cannot use the standard error of a Linux process.
        let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0; 5]).unwrap();
        Running(child)
    }

    /// Samples a running program for two seconds.
    pub fn attach(&self, target: &mut Running, flags: &str) -> Stacks {
        run(&mut self
            .wperf(&format!("sample -q --managed --timeout 2 {flags} --pid {}", target.0.id())));
        assert!(target.0.try_wait().unwrap().is_none());
        self.stacks("mixed")
    }
}

pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

pub struct Stacks(pub String);

/// What follows `part` in `text`, where it is not the ending of a longer name.
fn after<'a>(text: &'a str, part: &str) -> Option<&'a str> {
    let in_name = |it: char| it.is_alphanumeric() || it == '_';
    let is_whole = |at: &usize| !(part.starts_with(in_name) && text[..*at].ends_with(in_name));
    text.match_indices(part).map(|(at, _)| at).find(is_whole).map(|at| &text[at + part.len()..])
}

#[test]
fn a_name_is_not_found_in_a_longer_one() {
    let stacks = Stacks("family:a;PyThread_join_thread:b 9\nfamily:a;in_thread:b 2\n".into());
    assert_eq!(stacks.weight(&["family:", "in_thread:"]), 2.0);
}

impl Stacks {
    /// The weight of the stacks that hold `parts` in this order.
    pub fn weight(&self, parts: &[&str]) -> f64 {
        let weight = |line: &str| {
            let (stack, weight) = line.rsplit_once(' ')?;
            parts.iter().try_fold(stack, |rest, part| after(rest, part))?;
            weight.parse::<f64>().ok()
        };
        self.0.lines().filter_map(weight).sum()
    }

    #[track_caller]
    pub fn assert_has(&self, parts: &[&str]) {
        assert!(self.weight(parts) > 0.0, "{parts:?} in\n{}", self.0);
    }

    /// Checks that at least `share` of the stacks with `whole` have `parts`.
    #[track_caller]
    pub fn assert_share(&self, parts: &[&str], whole: &[&str], share: f64) {
        let found = self.weight(parts) / self.weight(whole);
        assert!(found >= share, "{parts:?} have {found} of {whole:?} in\n{}", self.0);
    }

    #[cfg(target_os = "linux")]
    #[track_caller]
    pub fn assert_three_to_one(&self, three: &[&str], one: &[&str]) {
        self.assert_three_to_one_within(3.0, three, one);
    }

    #[track_caller]
    pub fn assert_three_to_one_within(&self, points: f64, three: &[&str], one: &[&str]) {
        let [three, one] = [three, one].map(|it| self.weight(it));
        let share = 100.0 * three / (three + one);
        assert!((share - 75.0).abs() <= points, "{share:.1}% in\n{}", self.0);
    }
}
