//! The library, as a harness uses it.

use std::process;

use proptest::prelude::*;
use wperf::collect::{Command, Error, Options, Phase, Plan, Session, Target, Tool};
use wperf_testkit::{run, seeded};

use super::rigs::{Rig, eventually};

/// A plan that counts a child of the harness, which is busy when it is told to be.
fn set_up(rig: &Rig, child: &process::Child) -> Session {
    let count =
        Command::new(["stat"]).kwflag("e", ["page-faults"]).kwflag("p", [child.id().to_string()]);
    let mut plan = Plan::new(Tool::Perf);
    plan.add(Phase::Main, "counts", count).unwrap();
    let mut options = Options::default();
    options.remote_dir = rig.path("remote").to_str().map(String::from);
    Session::set_up(&plan, &Target::local(), &options).unwrap()
}

fn waiting_child(then: &std::path::Path) -> process::Child {
    let mut shell = process::Command::new("sh");
    shell
        .args(["-c", r#"read _; exec "$0""#])
        .arg(then)
        .stdin(process::Stdio::piped())
        .spawn()
        .unwrap()
}

#[test]
fn a_harness_runs_its_own_workload_between_the_steps() {
    let Some(rig) = Rig::new("") else { return };
    let Some(app) = rig.workload() else { return };
    let mut child = waiting_child(&app);
    let mut session = set_up(&rig, &child);
    session.start().unwrap();
    assert!(matches!(session.start(), Err(Error::Usage(_))));
    child.wait().unwrap();
    session.stop().unwrap();
    assert!(matches!(session.pull(rig.path("")), Err(Error::Occupied(_))));
    let results = session.pull(rig.path("results")).unwrap();
    session.tear_down().unwrap();
    assert!(
        results.ok && results.labels[0].commands[0].metrics[0].value >= Some(3000.0),
        "{results:?}"
    );
    assert!(rig.leftovers().is_empty());
}

#[test]
fn tearing_down_keeps_what_has_not_been_pulled() {
    let Some(rig) = Rig::new("") else { return };
    let mut child = waiting_child("true".as_ref());
    let mut session = set_up(&rig, &child);
    session.start().unwrap();
    let folder = session.remote_dir().to_owned();
    assert!(session.tear_down().unwrap_err().to_string().contains(&folder));
    eventually("nothing is left", || rig.processes().is_empty());
    child.wait().unwrap();

    let mut session = Session::reopen(&Target::local(), &folder, &Options::default()).unwrap();
    assert_eq!(session.pull(rig.path("results")).unwrap().labels[0].files, ["counts/stat.stderr"]);
    session.tear_down().unwrap();
    assert!(rig.leftovers().is_empty());
}

proptest! {
    #![proptest_config(seeded(100))]
    #[test]
    fn a_real_shell_gives_every_value_as_one_argument(
        [flag, value, option, argument, inner] in prop::array::uniform5(r#"([ '"\\$`!*?~#&|;<>(){}=\n]|[^\x00]){0,8}"#),
    ) {
        let nested = Command::new([&inner]).kwflag("k", [&value]);
        let command = (Command::new(["printf", r"%s\0"]).flag(format!("xx{flag}")))
            .kwflag("key", [&value, &value])
            .option(&option)
            .args([&argument])
            .nested(nested);
        let printed = run(process::Command::new("sh").arg("-c").arg(command.to_string()));
        let expected = format!("--xx{flag}\0--key\0{value},{value}\0{option}\0{argument}\0{inner}\0-k\0{value}\0");
        prop_assert_eq!(printed, expected);
    }
}
