//! Turns WindowsPerf's free-form command lines into the form that clap parses.
//!
//! WindowsPerf takes its command word anywhere, always reads a flag's value from the next
//! argument, and has had other spellings for many flags.

use std::ffi::OsString;

use clap::{Arg, Command};

/// Commands whose first bare word, if there is no `--`, is a program to launch.
const LAUNCHERS: [&str; 2] = ["record", "stat"];

/// Puts the command word first, and gives each flag its present spelling.
pub fn to_clap_form(grammar: &Command, mut words: impl Iterator<Item = OsString>) -> Vec<OsString> {
    let program = words.next().unwrap_or_default();
    // A command has no flags until it is built, which takes time.
    let (mut grammar, mut found) = (grammar.clone(), None::<Command>);
    let mut rest = Vec::new();
    while let Some(word) = words.next() {
        if found.is_none() && word.as_encoded_bytes().starts_with(b"-") {
            grammar.build();
        }
        let (grammar, command) = (&grammar, found.as_ref());
        let Some(text) = word.to_str() else {
            rest.push(word);
            continue;
        };
        let launches = command.is_some_and(|command| LAUNCHERS.contains(&command.get_name()));
        let text = match text {
            "--" => {
                rest.push(word);
                break;
            }
            "help" if command.is_none() => {
                rest.push("--help".into());
                continue;
            }
            "--version" | "-version" | "-V" if command.is_none() => "version",
            "-l" if command.is_none() => "list",
            "sleep" | "-d" if find_flag(grammar, command, "--timeout").is_some() => "--timeout",
            text => text,
        };
        if let Some(flag) = find_flag(grammar, command, text) {
            let name = flag.get_long().filter(|_| text.len() > 2);
            let mut spelled = OsString::from(name.map_or(text.into(), |long| format!("--{long}")));
            // Joining them keeps a value that begins with `-` from being taken for a flag.
            if let Some(value) = takes_value(flag).then(|| words.next()).flatten() {
                spelled.push("=");
                spelled.push(value);
            }
            rest.push(spelled);
        } else if let (None, Some(named)) = (command, grammar.find_subcommand(text)) {
            found.insert(named.clone()).build();
        } else if launches && !text.starts_with('-') {
            let later: Vec<_> = words.by_ref().collect();
            // A stray word before a real `--` is a mistake, which clap will point out.
            rest.extend((!later.iter().any(|word| word == "--")).then(|| "--".into()));
            rest.push(word);
            rest.extend(later);
        } else {
            rest.push(word);
        }
    }
    let command = found.map(|command| command.get_name().into());
    [program].into_iter().chain(command).chain(rest).chain(words).collect()
}

/// The flag spelled `-x`, `--name` or `-name`, in any command if that is not yet known.
fn find_flag<'a>(
    grammar: &'a Command,
    command: Option<&'a Command>,
    text: &str,
) -> Option<&'a Arg> {
    let name = text.strip_prefix('-')?;
    let long = name.strip_prefix('-').unwrap_or(name);
    let is_short = |short: char| name.chars().eq([short]);
    (grammar.get_subcommands().filter(|_| command.is_none()))
        .chain(command)
        .chain([grammar])
        .flat_map(Command::get_arguments)
        .find(|flag| {
            flag.get_short().is_some_and(is_short)
                || flag.get_long() == Some(long)
                || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&long))
        })
}

fn takes_value(flag: &Arg) -> bool {
    flag.get_action().takes_values() && flag.get_num_args().is_none_or(|n| n.min_values() > 0)
}
