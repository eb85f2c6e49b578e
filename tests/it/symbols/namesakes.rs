//! Functions of one name in several source files. Page faults make every count exact.

use std::fs;
use std::process::Command;

use serde_json::Value;
use wperf_testkit::{TempDir, program, run, scratch};

use crate::support::{json, wperf};

const HEADER: &str = r"
#include <stdlib.h>
#include <sys/mman.h>
#define TOUCH(NAME) __attribute__((noinline)) static void NAME(int pages, int unused) { \
    volatile char *start = (char *)mmap(0, (pages + 1) << 16, 3, MAP_PRIVATE | MAP_ANON, -1, 0); \
    madvise((void *)start, (pages + 1) << 16, MADV_NOHUGEPAGE); \
    for (int page = 0; page < pages; page++) start[page << 16] = 1; }
TOUCH(helper)
void b(int);
";
const A: &str = "TOUCH(work)
int main(int n, char **words) { work(atoi(words[1]), 0); helper(100, 0); b(atoi(words[2])); }";
const B: &str = "TOUCH(work)\nvoid b(int pages) { work(pages, 0); helper(100, 0); }";

struct Bench(TempDir);

impl Bench {
    fn new() -> Option<Self> {
        let folder = program("g++").map(|_| scratch())?;
        fs::write(folder.path().join("shared.h"), HEADER).unwrap();
        for (name, text) in [("a.c", A), ("b.c", B)] {
            fs::write(folder.path().join(name), format!("#include \"shared.h\"\n{text}\n"))
                .unwrap();
        }
        Some(Self(folder))
    }

    fn shell(&self, script: &str) {
        run(Command::new("sh").args(["-ec", script]).current_dir(&self.0));
    }

    fn wperf(&self, line: &str) -> Command {
        let mut command = wperf(self.0.path());
        command.args(line.split(' '));
        command
    }

    fn record(&self, data: &str, command: &str) {
        run(&mut self.wperf(&format!("record -q -e page-faults:1 --data {data} -- {command}")));
    }

    fn rows(&self, files: &str) -> String {
        let report = json(&mut self.wperf(&format!("analyze --json {files}")));
        own(&report["sampling"]["events"][0]["samples"], |row| row["count"].to_string())
    }

    fn diff(&self, files: &str) -> String {
        let comparison = json(&mut self.wperf(&format!("diff --json {files}")));
        own(&comparison["events"][0]["functions"], |row| {
            let mut lines = row["lines"].as_array().unwrap().iter();
            assert!(row["verdict"] != "same" || lines.all(|it| it["verdict"] == "same"), "{row}");
            format!("{}>{}", row["before"]["samples"], row["after"]["samples"])
        })
    }
}

/// The rows of the workload's own functions, in order of name.
fn own(rows: &Value, figure: impl Fn(&Value) -> String) -> String {
    let rows = rows.as_array().unwrap().iter().map(|row| (row["symbol"].as_str().unwrap(), row));
    let rows =
        rows.filter(|(symbol, _)| symbol.starts_with("work") || symbol.starts_with("helper"));
    let mut rows: Vec<_> = rows.map(|(symbol, row)| format!("{symbol} {}", figure(row))).collect();
    rows.sort_unstable();
    rows.join(", ")
}

#[test]
fn each_has_a_row_with_or_without_lines_and_when_cloned() {
    let Some(bench) = Bench::new() else { return };
    for (compiler, helpers) in [
        ("gcc -g", "helper 200"),
        ("gcc", "helper (a.c) 100, helper (b.c) 100"),
        ("g++ -g -O2 -fno-ipa-icf", "helper 200"),
    ] {
        bench.shell(&format!("{compiler} a.c b.c -o app"));
        bench.record("wperf.data", "./app 300 500");
        assert_eq!(bench.rows("wperf.data"), format!("{helpers}, work (a.c) 300, work (b.c) 500"));
        assert_eq!(bench.rows("-s work"), "work (a.c) 300, work (b.c) 500");
        assert!(run(&mut bench.wperf("export -f csv -o -")).contains(",work (b.c),"));
    }
}

#[test]
fn a_functions_name_chooses_the_compilers_copies_of_it() {
    let Some(bench) = Bench::new() else { return };
    bench.shell("gcc -O2 -fno-ipa-icf a.c b.c -o app");
    bench.record("wperf.data", "./app 300 500");
    let rows = bench.rows("-s work");
    assert!(rows.starts_with("work.") && rows.ends_with(" (b.c) 500"), "{rows}");
    assert_eq!(bench.rows("-s ork$"), rows);
}

#[test]
fn they_are_summed_where_any_recording_cannot_tell_them_apart() {
    let Some(bench) = Bench::new() else { return };
    bench.shell("gcc -g a.c b.c -o app; mkdir bare; strip -g app -o bare/app; cp bare/app renamed");
    bench.record("lines", "./app 300 500");
    bench.record("none", "bare/app 300 500");
    assert_eq!(bench.rows("lines none"), "helper 400, work 1600");
    bench.record("other", "./renamed 300 500");
    for files in ["lines none", "other lines"] {
        assert_eq!(bench.diff(files), "helper 200>200, work 800>800");
    }
}

#[test]
fn work_that_moves_between_them_is_seen_though_each_run_sampled_one() {
    let Some(bench) = Bench::new() else { return };
    bench.shell("gcc -g a.c b.c -o app");
    bench.record("first", "./app 300 0");
    bench.record("second", "./app 0 300");
    assert_eq!(bench.diff("first second"), "helper 200>200, work (a.c) 300>0, work (b.c) 0>300");
}

#[test]
fn a_run_equals_its_own_json_and_the_same_run_by_a_script() {
    let Some(bench) = Bench::new() else { return };
    bench.shell("gcc -g -O2 -fno-ipa-icf a.c b.c -o app; echo './app 300 500; true' >script");
    bench.record("direct", "./app 300 500");
    bench.record("launched", "sh script");
    run(&mut bench.wperf("analyze direct --annotate -q -o report.json"));
    assert_eq!(bench.diff("report.json direct"), "helper 200>200, work 800>800");
    let expected = "helper:app 200>200, work (a.c):app 300>300, work (b.c):app 500>500";
    assert_eq!(bench.diff("direct launched"), expected);
}
