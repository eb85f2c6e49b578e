//! Functions of one name in several source files. Page faults give them known counts.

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

/// A count of faults, less the few that come of the kernel moving pages.
fn planted(count: &Value) -> u64 {
    count.as_u64().unwrap() / 20 * 20
}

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
        own(&report["sampling"]["events"][0]["samples"], |row| planted(&row["count"]).to_string())
    }

    fn diff(&self, files: &str) -> String {
        let comparison = json(&mut self.wperf(&format!("diff --json {files}")));
        own(&comparison["events"][0]["functions"], |row| {
            let mut lines = row["lines"].as_array().unwrap().iter();
            assert!(row["verdict"] != "same" || lines.all(|it| it["verdict"] == "same"), "{row}");
            format!("{}>{}", planted(&row["before"]["samples"]), planted(&row["after"]["samples"]))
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
fn their_addresses_tell_them_apart_where_no_file_is_known() {
    let Some(bench) = Bench::new() else { return };
    bench.shell("gcc -g a.c b.c -o app; mkdir bare; strip -g app -o bare/app; cp bare/app renamed");
    bench.record("lines", "./app 300 500");
    bench.record("none", "bare/app 300 500");
    assert_eq!(bench.rows("lines none"), "helper 400, work (a.c) 600, work (b.c) 1000");
    let rows = bench.rows("none -s work");
    let rows: Vec<_> = rows.split(", ").map(|row| (&row[..8], &row[row.len() - 3..])).collect();
    assert_eq!(rows, [("work (0x", "300"), ("work (0x", "500")]);
    // A comparison pairs only what every run knows alike.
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

#[test]
fn files_of_one_name_show_their_folders_and_a_header_is_one_file_by_any_path() {
    let Some(bench) = Bench::new() else { return };
    bench.shell(
        "mkdir x y; sed 's|shared|../shared|' a.c >x/util.c; sed 's|shared|../shared|' b.c >y/util.c
        gcc -g x/util.c y/util.c -o app",
    );
    bench.record("wperf.data", "./app 300 500");
    assert_eq!(bench.rows("wperf.data"), "helper 200, work (x/util.c) 300, work (y/util.c) 500");
    run(&mut bench.wperf("analyze -q -o report.json"));
    assert_eq!(bench.rows("report.json"), bench.rows("wperf.data"));
    let expected = "helper 200>200, work (x/util.c) 300>300, work (y/util.c) 500>500";
    assert_eq!(bench.diff("wperf.data wperf.data"), expected);
}

#[test]
fn overloads_stay_apart_in_rows_exports_and_comparisons() {
    let Some(bench) = Bench::new() else { return };
    let overload = HEADER.lines().skip(3).take(4).collect::<Vec<_>>().join("\n");
    let overload = overload.replace("TOUCH", "OTHER").replace("int unused", "char unused");
    let main = "int main(int, char **words) { work(300, 0); work(atoi(words[1]), 'c'); }";
    let source = format!("{HEADER}{overload}\nTOUCH(work)\nOTHER(work)\n{main}\n");
    fs::write(bench.0.path().join("both.cpp"), source).unwrap();
    for flags in ["-g", ""] {
        bench.shell(&format!("g++ {flags} both.cpp -o app"));
        bench.record("one", "./app 0");
        bench.record("both", "./app 500");
        assert_eq!(bench.rows("one"), "work 300");
        assert_eq!(bench.rows("both -s work"), "work(int, char) 500, work(int, int) 300");
        assert_eq!(bench.diff("one both"), "work(int, char) 0>500, work(int, int) 300>300");
        for format in ["folded", "csv", "speedscope"] {
            let text = run(&mut bench.wperf(&format!("export both -f {format} -o -")));
            assert!(
                text.contains("work(int, char)") && text.contains("work(int, int)"),
                "{format}"
            );
        }
    }
}

#[test]
fn rusts_closures_on_one_line_have_a_row_each() {
    let Some(bench) = program("rustc").and(Bench::new()) else { return };
    let source = "#[inline(never)] fn call(job: &dyn Fn()) { std::hint::black_box(job)() }
        macro_rules! touch { ($pages:expr) => {
            let start = std::hint::black_box(vec![0u8; 1 << 28].leak());
            for page in 0..$pages { start[page << 16] = 1; }
        } }
        fn main() { call(&|| { touch!(3000); }); call(&|| { touch!(4000); }); }";
    fs::write(bench.0.path().join("work.rs"), source).unwrap();
    bench.shell("rustc -O -g work.rs");
    bench.record("wperf.data", "./work");
    let rows = bench.rows("wperf.data");
    assert_eq!(rows.matches("work::main::{").count(), 2, "{rows}");
}

#[test]
fn the_instances_of_a_generic_rust_function_have_a_row_each() {
    let Some(bench) = program("rustc").and(Bench::new()) else { return };
    let source = "#[inline(never)] fn touch<const PAGES: usize>() {
            let start = std::hint::black_box(vec![0u8; 1 << 28].leak());
            for page in 0..PAGES { start[page << 16] = 1; }
        }
        fn main() { touch::<3000>(); touch::<4000>(); }";
    fs::write(bench.0.path().join("work.rs"), source).unwrap();
    for level in ["full", "line-tables-only"] {
        bench.shell(&format!("rustc -O -Cdebuginfo={level} work.rs"));
        bench.record("wperf.data", "./work");
        let rows = bench.rows("wperf.data");
        assert_eq!(rows.matches("work::touch (").count(), 2, "{rows}");
    }
}

#[test]
fn gccs_inlined_lambdas_have_a_row_each() {
    let Some(bench) = Bench::new() else { return };
    let lambda = |pages| {
        format!(
            "[=]() __attribute__((always_inline)) {{ \
             for (int page = 0; page < {pages}; page++) start[(page + {pages}) << 16] = 1; }}();\n"
        )
    };
    let source = format!(
        "#include <sys/mman.h>\nvoid work(volatile char *start) {{\n{}{}}}\n\
         int main() {{ work((char *)mmap(0, 1 << 28, 3, MAP_PRIVATE | MAP_ANON, -1, 0)); }}",
        lambda(300),
        lambda(900)
    );
    fs::write(bench.0.path().join("both.cpp"), source).unwrap();
    bench.shell("g++ -O1 -g both.cpp -o app");
    bench.record("wperf.data", "./app");
    let rows = bench.rows("--inlines");
    assert!(rows.contains("(both.cpp:3)") && rows.contains("(both.cpp:4)"), "{rows}");
}

#[test]
fn a_file_that_is_compiled_twice_has_two_functions() {
    let Some(bench) = Bench::new() else { return };
    for (compiler, file) in [("gcc", "twice.c"), ("g++", "twice.cpp")] {
        bench.shell(&format!(
            "cp b.c {file}; {compiler} -g -c {file}; {compiler} -g -c {file} -Db=other -o other.o
            echo 'void b(int), other(int); int main() {{ b(300); other(500); }}' >main.c
            {compiler} main.c twice.o other.o -o app"
        ));
        bench.record("wperf.data", "./app");
        let rows = bench.rows("-s work");
        assert!(rows.contains(") 300") && rows.contains(") 500"), "{rows}");
    }
}

#[test]
fn local_classes_of_one_name_have_a_row_each() {
    let Some(bench) = Bench::new() else { return };
    let local = |pages| format!("{{ struct Local {{ TOUCH(work) }}; Local::work({pages}, 0); }}\n");
    let source = format!("#include \"shared.h\"\nint main() {{\n{}{}}}", local(300), local(500));
    fs::write(bench.0.path().join("local.cpp"), source).unwrap();
    bench.shell("g++ -g local.cpp -o app");
    bench.record("wperf.data", "./app");
    let folded = run(&mut bench.wperf("export -f folded -o -"));
    for row in ["(local.cpp:3) 3", "(local.cpp:4) 5"] {
        assert!(folded.contains(row), "{folded}");
    }
}

#[test]
fn the_variants_of_a_constructor_or_destructor_have_one_row() {
    let Some(bench) = Bench::new() else { return };
    let touch = "{ char *start = (char *)mmap(0, 1 << 24, 3, MAP_PRIVATE | MAP_ANON, -1, 0); \
                 for (int page = 0; page < 200; page++) start[page << 16] = 1; }";
    let source = format!(
        "#include <sys/mman.h>
        struct V {{ int v; }}; struct B : virtual V {{ B(); ~B(); }}; struct D : B {{}};
        B::B() {touch}
        B::~B() {touch}
        int main() {{ B b; D d; }}"
    );
    fs::write(bench.0.path().join("both.cpp"), source).unwrap();
    bench.shell("g++ -g both.cpp -o app");
    bench.record("wperf.data", "./app");
    let report = run(&mut bench.wperf("analyze"));
    assert!(report.contains("  B::B\n") && report.contains("  B::~B\n"), "{report}");
}
