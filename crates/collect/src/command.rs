//! The command builder.

use std::fmt::{self, Display};
use std::str::FromStr;

use crate::{PlanError, words};

/// A command line, built from parts. Every value becomes exactly one argument.
///
/// The parts come out in this order, however they were given: the command, flags, kwflags,
/// options, the end of options, args, and the redirections. In a plan, the tool's name goes first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Command {
    command: Vec<String>,
    flags: Vec<String>,
    kwflags: Vec<(String, Vec<String>)>,
    options: Vec<String>,
    pub(crate) end_of_options: Option<String>,
    pub(crate) args: Vec<String>,
    pub(crate) stdout: Option<String>,
    pub(crate) stderr: Option<String>,
    kwflags_sep: Option<String>,
    kwflags_join: Option<String>,
    pub(crate) attach: Option<bool>,
}

fn strings(items: impl IntoIterator<Item = impl Into<String>>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

impl Command {
    /// A command of these words, such as `["stat"]` or `["sched", "record"]`.
    /// [`str::parse`] splits a text into them.
    pub fn new(words: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { command: strings(words), ..Self::default() }
    }

    /// Adds a flag: `g` becomes `-g`, and `stdio` becomes `--stdio`. A name that has its own
    /// hyphens is left as it is, and an empty one is dropped.
    pub fn flag(mut self, name: impl Into<String>) -> Self {
        self.flags.extend(Some(name.into()).filter(|name| !name.is_empty()));
        self
    }

    /// Adds a flag with a value. Several values are joined into one.
    pub fn kwflag(
        mut self,
        name: impl Into<String>,
        values: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.kwflags.push((name.into(), strings(values)));
        self
    }

    /// Adds an argument after the flags, just as it is.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.options.push(option.into());
        self
    }

    /// Sets the word that follows the options, even when nothing follows it. An empty one leaves
    /// out the `--` that a plan puts before the args of perf and wperf.
    pub fn end_of_options(mut self, marker: impl Into<String>) -> Self {
        self.end_of_options = Some(marker.into());
        self
    }

    /// Adds arguments after the end of options.
    pub fn args(mut self, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.args.extend(strings(args));
        self
    }

    /// Adds a whole command as the args. Its redirections apply to it alone.
    pub fn nested(self, command: Self) -> Self {
        if command.stdout.is_none() && command.stderr.is_none() {
            return self.args(command.words());
        }
        self.args(["sh", "-c", &format!("exec {command}")])
    }

    /// Sends standard output to a file, or with `&2` to standard error.
    pub fn stdout(mut self, file: impl Into<String>) -> Self {
        self.stdout = Some(file.into());
        self
    }

    /// Sends standard error to a file, or with `&1` to standard output.
    pub fn stderr(mut self, file: impl Into<String>) -> Self {
        self.stderr = Some(file.into());
        self
    }

    /// Sets what joins a kwflag's name to its value. A space, the default, makes them two
    /// arguments; so does `=` after a one-letter name. In a plan for perf the default is `=`.
    pub fn kwflags_sep(mut self, separator: impl Into<String>) -> Self {
        self.kwflags_sep = Some(separator.into());
        self
    }

    /// Sets what joins a kwflag's values. The default is a comma.
    pub fn kwflags_join(mut self, separator: impl Into<String>) -> Self {
        self.kwflags_join = Some(separator.into());
        self
    }

    /// Says whether to attach this command to the workload's process. By default a measuring
    /// command is attached if it names no scope of its own.
    pub fn attach(mut self, attach: bool) -> Self {
        self.attach = Some(attach);
        self
    }

    /// The arguments, without the redirections.
    pub fn words(&self) -> Vec<String> {
        let marker = self.end_of_options.iter().filter(|marker| !marker.is_empty());
        self.head(" ").into_iter().chain(marker.chain(&self.args).cloned()).collect()
    }

    /// The words before the end of options.
    pub(crate) fn head(&self, default_separator: &str) -> Vec<String> {
        let separator = self.kwflags_sep.as_deref().unwrap_or(default_separator);
        let mut words = self.command.clone();
        words.extend(self.flags.iter().map(|name| hyphenated(name)));
        for (name, values) in &self.kwflags {
            let name = hyphenated(name);
            let value = values.join(self.kwflags_join.as_deref().unwrap_or(","));
            // getopt would take the `=` of `-o=FILE` for a part of the value.
            if separator == " " || separator == "=" && name.chars().count() == 2 {
                words.extend([name, value]);
            } else {
                words.push(format!("{name}{separator}{value}"));
            }
        }
        words.extend(self.options.iter().cloned());
        words
    }

    /// The word after the subcommand, unless it is a flag.
    pub(crate) fn second_word(&self) -> Option<&str> {
        self.command.get(1).map(String::as_str).filter(|word| !word.starts_with('-'))
    }

    pub(crate) fn check(&self) -> Result<(), PlanError> {
        let files = || self.stdout.iter().chain(&self.stderr);
        let fault = if self.command.first().is_none_or(String::is_empty) {
            "`command` is empty; name a subcommand, such as stat"
        } else if self.words().iter().chain(files()).any(|word| word.contains('\0')) {
            "no argument can hold a NUL character"
        } else if self.kwflags.iter().any(|(name, _)| name.is_empty()) {
            "a kwflag has no name"
        } else if self.stdout.as_ref().is_some_and(|to| to.starts_with('&') && to != "&2") {
            "stdout can go to a file, or to '&2'"
        } else if self.stderr.as_ref().is_some_and(|to| to.starts_with('&') && to != "&1") {
            "stderr can go to a file, or to '&1'"
        } else if files().filter(|to| to.starts_with('&')).count() == 2 {
            "stdout and stderr go to each other; give one of them a file"
        } else {
            return Ok(());
        };
        Err(PlanError::new(fault))
    }
}

fn hyphenated(name: &str) -> String {
    match name.chars().count() {
        _ if name.starts_with('-') => name.into(),
        1 => format!("-{name}"),
        _ => format!("--{name}"),
    }
}

/// The redirections of a command line, each with a space before it.
pub fn redirections(stdout: Option<&str>, stderr: Option<&str>) -> String {
    let to = |stream, file: Option<&str>| match file {
        Some(other @ ("&1" | "&2")) => format!(" {stream}>{other}"),
        Some(file) => format!(" {stream}>{}", words::quote(file)),
        None => String::new(),
    };
    match (stdout, stderr) {
        // A stream must have its file before the other joins it.
        (Some("&2"), _) => to("2", stderr) + &to("", stdout),
        // Opened twice, the file would be written over itself.
        (Some(_), _) if stdout == stderr => to("", stdout) + " 2>&1",
        _ => to("", stdout) + &to("2", stderr),
    }
}

/// The line that a POSIX shell reads as this command.
impl Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&words::join(&self.words()))?;
        f.write_str(&redirections(self.stdout.as_deref(), self.stderr.as_deref()))
    }
}

/// Splits the text into words as a shell would, but expands nothing.
impl FromStr for Command {
    type Err = PlanError;

    fn from_str(text: &str) -> Result<Self, PlanError> {
        words::split(text).map(Self::new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_come_out_in_order_every_time() {
        let command = (Command::new(["perf", "stat"]).stderr("&1").stdout("my stat.txt"))
            .nested(Command::new(["sleep"]).args(["1000"]))
            .end_of_options("--")
            .option("+x")
            .kwflag("e", ["cs", "{a,b}"])
            .kwflag("cpu", ["0-3"])
            .flag("a")
            .flag("")
            .flag("no-aggr");
        let line = "perf stat -a --no-aggr -e 'cs,{a,b}' --cpu 0-3 +x -- sleep 1000 \
                    >'my stat.txt' 2>&1";
        assert_eq!([command.to_string(), command.to_string()], [line, line]);
    }

    #[test]
    fn separators_can_be_set_and_a_letter_never_takes_an_equals_sign() {
        let command = Command::new(["x"]).kwflag("o", ["a", "b"]).kwflag("long", ["c", "d"]);
        let words = |separator| command.clone().kwflags_sep(separator).kwflags_join("+").words();
        assert_eq!(words("="), ["x", "-o", "a+b", "--long=c+d"]);
        assert_eq!(words(""), ["x", "-oa+b", "--longc+d"]);
        assert_eq!(words(" "), ["x", "-o", "a+b", "--long", "c+d"]);
    }

    #[test]
    fn redirections_mean_what_they_say() {
        assert_eq!(redirections(Some("&2"), Some("f")), " 2>f >&2");
        assert_eq!(redirections(Some("f"), Some("f")), " >f 2>&1");
        let nested = Command::new(["stat"]).nested(Command::new(["./a b"]).stdout("out"));
        assert_eq!(nested.words(), ["stat", "sh", "-c", "exec './a b' >out"]);
    }
}
