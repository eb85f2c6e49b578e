//! Keeps the man page and the manual true to the command line.

use std::fs;

use clap::CommandFactory;
use clap::error::ErrorKind;
use clap_mangen::Man;

use super::{Cli, help, rewrite};

/// `-h` may be this long, examples included.
const SCREEN: usize = 50;

fn roff(render: impl FnOnce(&mut dyn std::io::Write) -> std::io::Result<()>) -> String {
    let mut text = Vec::new();
    render(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

fn examples(command: &clap::Command) -> String {
    let text = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    format!(".PP\n.nf\n{}\n.fi\n", text.replace('\\', "\\e").replace('-', "\\-"))
}

#[test]
fn the_man_page_is_up_to_date() {
    let mut grammar = Cli::command();
    let man = Man::new(help::with_all_flags(grammar.clone())).source("wperf");
    grammar = grammar.disable_help_subcommand(true);
    grammar.build();
    let grammar = help::with_all_flags(grammar);
    let mut page = roff(|out| {
        man.render_title(out)?;
        man.render_name_section(out)?;
        man.render_synopsis_section(out)
    }) + &examples(&grammar)
        + &roff(|out| man.render_options_section(out)).replace(".SH", ".SS");
    for command in grammar.get_subcommands() {
        let name = format!("wperf {}", command.get_name());
        let is_listed_above = |flag: &clap::Arg| flag.is_global_set() || flag.get_id() == "help";
        let own =
            command.clone().mut_args(|it| if is_listed_above(&it) { it.hide(true) } else { it });
        let man = Man::new(own.bin_name(&name));
        page += &format!(".SH \"{}\"\n{}.\n", name.to_uppercase(), command.get_about().unwrap());
        page += &examples(command);
        page += &roff(|out| man.render_options_section(out)).replace(".SH", ".SS");
    }
    wperf_testkit::assert_golden(&wperf_testkit::workspace().join("docs/wperf.1"), &page);
}

#[test]
fn help_fits_a_screen_and_ends_with_examples() {
    let mut grammar = help::arranged(Cli::command());
    for command in grammar.get_subcommands_mut().filter(|command| command.get_name() != "help") {
        let help = command.render_help().to_string();
        assert!(help.lines().count() <= SCREEN, "{help}");
        assert!(help.rsplit("\n\n").next().unwrap().starts_with("Example"), "{help}");
    }
}

#[test]
fn help_leads_with_a_few_flags() {
    for command in Cli::command().get_subcommands().map(clap::Command::get_name) {
        let arguments = ["wperf", command, "--help"].map(Into::into);
        let text = help::answer(Cli::command(), &arguments).unwrap().to_string();
        let first = text.split("\n\n").find(|part| part.starts_with("Options:")).unwrap();
        let flags: Vec<_> = first.lines().filter(|line| line.trim().starts_with('-')).collect();
        assert!(flags.len() <= 7, "{text}");
        let leading = help::LEADING_FLAGS.iter().filter(|(name, _)| *name == command);
        for (index, name) in leading.flat_map(|(_, names)| names.iter().enumerate()) {
            assert!(flags[index].contains(&format!("-{name} ")), "{name} in {text}");
        }
    }
}

/// Many of the manual's commands need hardware or another machine, so no test can run them.
#[test]
fn the_manual_uses_only_commands_and_flags_that_exist() {
    let (grammar, mut seen, mut wrong) = (Cli::command(), 0, Vec::new());
    let folders = [".", "docs", "docs/how-to", "docs/reference"];
    let files = folders.map(|it| fs::read_dir(wperf_testkit::workspace().join(it)).unwrap());
    let files = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    for page in files.filter(|file| file.extension().is_some_and(|kind| kind == "md")) {
        let text = fs::read_to_string(&page).unwrap();
        let code = text.split('`').skip(1).step_by(2).flat_map(str::lines);
        let code = code.map(|line| line.trim_start_matches([' ', '$', '>']));
        for line in code.filter(|line| line.starts_with("wperf ")) {
            let words = line.split_whitespace().take_while(|word| !"|>#&".contains(word));
            let arguments = rewrite::to_clap_form(&grammar, words.map(Into::into));
            let kind = grammar.clone().try_get_matches_from(arguments).err().map(|it| it.kind());
            if matches!(kind, Some(ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand)) {
                wrong.push(format!("{}: {line}", page.display()));
            }
            seen += 1;
        }
    }
    assert!(seen > 100 && wrong.is_empty(), "of {seen} commands:\n{}", wrong.join("\n"));
}
