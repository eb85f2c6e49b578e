//! adb on a Windows host, and simpleperf. Neither runs here, so each is imitated after its source:
//! adb's client/commandline.cpp, and simpleperf's command.cpp, cmd_stat.cpp and environment.cpp.

use std::fs;

use serde_json::json;
use wperf_testkit::{compile, program, run};

use super::PLAN;
use super::rigs::{Rig, command_of, count_of};
use super::targets::check_target;
use crate::support::failure;

/// Microsoft's text mode: for input with an argument, otherwise for output.
const TEXT_MODE: &str = r#"
#include <unistd.h>
int main(int count, char **words) {
    static char in[65536], out[131072];
    for (int size, after_cr = 0; (size = read(0, in, sizeof in)) > 0;) {
        int length = 0, is_end = 0;
        for (int i = 0; i < size && !is_end; i++) {
            if (count == 1 ? in[i] == '\n' : after_cr && in[i] != '\n') out[length++] = '\r';
            after_cr = count > 1 && in[i] == '\r';
            is_end = count > 1 && in[i] == 26;
            if (!after_cr && !is_end) out[length++] = in[i];
        }
        if (write(1, out, length) != length || is_end) break;
    }
}"#;

/// `stat`, which opens its event, is slow, and only then catches SIGINT. With `--app` a child does
/// that. With `--deaf` it never does.
const SIMPLEPERF: &str = r#"
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
static void ignore(int signal) {}
int main(int count, char **words) {
    int pid = 0, is_deaf = 0;
    for (int i = 1; i < count; i++) {
        if (!strcmp(words[i], "--version")) {
            if (getenv("ANDROID_7")) return fputs("malformed command line\n", stderr), 1;
            return fputs("simpleperf I command.cpp:253] Simpleperf version 1.build.9\n", stderr), 0;
        }
        if (!strcmp(words[i], "help")) return 0;
        if (!strcmp(words[i], "-p")) pid = atoi(words[i + 1]);
        if (!strcmp(words[i], "--deaf")) is_deaf = 1;
        if (!strcmp(words[i], "--app")) {
            if (!fork()) execl("/proc/self/exe", "simpleperf", "stat", "--in-app", "--log", "info", NULL);
            signal(SIGINT, SIG_IGN);
            int status;
            return wait(&status), status != 0;
        }
    }
    struct perf_event_attr attr = {PERF_TYPE_SOFTWARE, sizeof attr, PERF_COUNT_SW_PAGE_FAULTS, .exclude_kernel = 1};
    int event = syscall(SYS_perf_event_open, &attr, pid, -1, -1, 0);
    usleep(700000);
    sigset_t blocked, none = {0};
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGINT);
    if (!is_deaf) sigprocmask(SIG_BLOCK, &blocked, NULL), signal(SIGINT, ignore);
    sigsuspend(&none);
    long faults;
    if (read(event, &faults, sizeof faults) != sizeof faults) return 1;
    printf("Performance counter statistics:\n\n  %ld  page-faults   # 1.000 K/sec  (100%%)\n\n"
           "Total test time: 1.000000 seconds.\n", faults);
}"#;

fn build(rig: &Rig, source: &str, output: &str) -> Option<()> {
    rig.write("source.c", source);
    compile("gcc", &rig.path("source.c"), &["-O1"], &rig.path(output)).map(drop)
}

fn simpleperf(command: &str) -> Option<Rig> {
    let rig = Rig::new(&format!("tool: simpleperf\ncommands: {{c: {{command: {command}}}}}"))?;
    build(&rig, SIMPLEPERF, "bin/simpleperf")?;
    Some(rig)
}

#[test]
fn adb_in_text_mode_carries_every_byte() {
    let Some(mut rig) = Rig::new(PLAN) else { return };
    let (Some(flags), Some(perf)) = (rig.adb(), program("perf")) else { return };
    let Some(()) = build(&rig, TEXT_MODE, "bin/text-mode") else { return };
    fs::rename(rig.path("bin/adb"), rig.path("bin/real-adb")).unwrap();
    rig.script("bin/adb", r#"text-mode in | real-adb "$@" | text-mode"#);
    check_target(&rig, &flags);

    // The workload sends the pushed program back.
    rig.write("plan.yaml", "force_install: true\npre_commands: {info: {command: version}}");
    let flags = format!("plan.yaml {flags} -q --output-dir pushed --push {} --", perf.display());
    run(rig.collect(&flags).args(["sh", "-c", "cat $TMPDIR/wperf-collect-*/perf"]));
    assert!(fs::read(rig.path("pushed/workload.stdout")).unwrap() == fs::read(perf).unwrap());
}

#[test]
fn a_tool_is_pushed_with_a_head_that_counts_only_lines() {
    let plan = "tool_path: /nowhere\npre_commands: {a: {command: greet}}";
    let (Some(rig), Some(head)) = (Rig::new(plan), program("head")) else { return };
    rig.script("bin/head", &format!(r#"[ "$1" = -n ] && exec {} "$@""#, head.display()));
    rig.script("tool", r#"echo "$1 you""#);
    run(&mut rig.collect("plan.yaml --push tool"));
    assert_eq!(rig.read("results/a/greet.stdout"), "greet you\n");
}

#[test]
fn simpleperf_is_ready_only_once_it_can_be_interrupted() {
    let Some(rig) = simpleperf("stat") else { return };
    run(&mut rig.collect("plan.yaml -- true"));
    let results = rig.results();
    assert!(count_of(command_of(&results, "c"), "page-faults") > 0.0);
    assert_eq!(results["tool_version"], "Simpleperf version 1.build.9");
}

#[test]
fn the_simpleperf_of_android_7_has_no_version() {
    let Some(rig) = simpleperf("stat") else { return };
    run(rig.collect("plan.yaml -- true").env("ANDROID_7", "1"));
    assert_eq!(rig.results()["tool_version"], "simpleperf");
}

#[test]
fn a_simpleperf_that_dies_of_the_interrupt_has_failed() {
    let Some(rig) = simpleperf("stat --deaf") else { return };
    let errors = failure(&mut rig.collect("plan.yaml --patience 3 -- true"));
    assert!(errors.contains("it was interrupted"), "{errors}");
}

#[test]
fn simpleperf_measures_an_app_through_a_child() {
    let Some(rig) = simpleperf("stat --app org.example") else { return };
    rig.script("bin/id", "echo 2000");
    rig.script("bin/pidof", r#"[ "$1" = org.example ] && echo 1234"#);
    run(&mut rig.collect("plan.yaml -- true"));
    assert_eq!(rig.results()["warnings"], json!([]));

    // The workload is what starts the app, so it cannot wait for simpleperf to have found it.
    rig.script("bin/pidof", "exit 1");
    rig.script("bin/child", "until [ -e $HOME/started ]; do sleep 0.1; done");
    rig.script(
        "bin/simpleperf",
        r#"trap '' INT; [ "$1" = --version ] || child --in-app --log info"#,
    );
    run(rig.collect("plan.yaml --output-dir later -- sh -c").arg("echo >started"));
}
