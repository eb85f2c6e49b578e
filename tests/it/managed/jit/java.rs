//! Java.

use std::path::PathBuf;
use std::process::Command;

use wperf_testkit::{program, run};

use super::{Rig, assert_no_logs_are_left, record};

fn compiled(name: &str, text: &str) -> Option<(Rig, PathBuf)> {
    let (rig, java) = (Rig::with(name, text), program("java")?);
    run(Command::new(program("javac")?).arg(name).current_dir(rig.path()));
    Some((rig, java))
}

#[test]
fn any_event_gives_compiled_methods_and_their_callers() {
    let Some((rig, java)) = compiled("Split.java", include_str!("Split.java")) else { return };
    // With -Xbatch, a busy machine cannot delay the compilation of the callers.
    run(record(&rig, "-e cpu-clock -F 2000").arg(java).args(["-Xbatch", "Split", "120000"]));
    let stack = |method| ["JavaMain", method];
    let (heavy, light) = (stack(";Split$Heavy.applyAsInt"), stack(";Split$Light.applyAsInt"));
    rig.stacks("mixed").assert_three_to_one(&heavy, &light);
    assert_no_logs_are_left(&rig, None);
}

/// What the timer reads from the JVM's memory.
#[cfg(target_arch = "x86_64")]
mod read {
    use super::*;
    use crate::managed::rig::Stacks;

    #[test]
    fn a_copy_of_a_project_shows_its_text() {
        let Some((rig, java)) = compiled("Split.java", include_str!("Split.java")) else { return };
        run(Command::new("sh")
            .args(["-c", "cp -p Split.java a; mv a Split.java"])
            .current_dir(rig.path()));
        run(record(&rig, "").arg(java).args(["Split", "10000"]));
        let output = rig.wperf("analyze --annotate --frames managed -s Split").output().unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("  source"), "{output:?}");
    }

    #[test]
    fn a_name_beyond_the_basic_plane_is_whole_and_a_namesake_file_is_not_shown() {
        let class = |method: &str| {
            format!(
                "class Main {{\nstatic long {method}(long s) {{\n\
                 for (long i = 0; i < 1000000000L; i++) s = s * 31 + i; return s; }}\n\
                 public static void main(String[] a) {{ System.out.println({method}(1)); }} }}"
            )
        };
        let Some((rig, java)) = compiled("Main.java", &class("\\ud835\\udcb3")) else { return };
        let source = rig.path().join("Main.java");
        std::fs::write(&source, class("unrelated")).unwrap();
        // As if from another project, and older than the class.
        run(Command::new("touch").arg("Main.class").current_dir(rig.path()));
        run(record(&rig, "").arg(java).arg("Main"));
        let report = run(&mut rig.wperf("analyze --annotate --frames managed"));
        assert!(report.contains("Main.\u{1d4b3}") && !report.contains("s * 31"), "{report}");
    }

    fn inlined() -> Option<(Rig, PathBuf)> {
        compiled("Inlined.java", include_str!("Inlined.java"))
    }

    #[track_caller]
    fn check(stacks: &Stacks) {
        let below = |caller, line| {
            [
                ";Inlined.main:",
                "java:35)",
                ";Inlined.work:",
                "java:22)",
                caller,
                line,
                ";Inlined.spin:",
            ]
        };
        let (heavy, light) =
            (below(";Inlined.heavy:", "java:9)"), below(";Inlined.light:", "java:13)"));
        stacks.assert_three_to_one(&heavy, &light);
        stacks.assert_share(&["JavaMain", ";Inlined.spin:", "java:4)"], &[";Inlined.spin:"], 0.9);
        let lost =
            stacks.weight(&["[frames not read]"]) + stacks.weight(&["[cut stack]", "[java]"]);
        assert!(lost < stacks.weight(&["[java]"]) / 100.0, "{}", stacks.0);
        let unread = stacks.weight(&[";Interpreter:"]) + stacks.weight(&["[java]", "[jit]"]);
        assert!(unread < stacks.weight(&["[java]"]) / 200.0, "{}", stacks.0);
    }

    #[test]
    fn a_source_that_is_newer_than_its_class_is_not_shown() {
        let Some((rig, java)) = inlined() else { return };
        let lines = |class_path: &str| {
            run(record(&rig, "").arg(&java).args(["-cp", class_path, "Inlined", "1", "6"]));
            run(&mut rig.wperf("analyze --view lines"))
        };
        let text = include_str!("Inlined.java");
        let hot_line = text.lines().nth(3).unwrap().trim();
        let Some(jar) = program("jar") else { return };
        let old = std::fs::File::create(rig.path().join("old.jar")).unwrap();
        old.set_modified(std::time::UNIX_EPOCH).unwrap();
        std::fs::create_dir(rig.path().join("lib")).unwrap();
        run(Command::new(jar).args(["cf", "lib/app.jar", "Inlined.class"]).current_dir(rig.path()));
        assert!(lines("old.jar:lib/*").contains(hot_line));
        let edited = format!("{}{text}", "// edited\n".repeat(40));
        std::fs::write(rig.path().join("Inlined.java"), edited).unwrap();
        let report = lines(".");
        assert!(report.contains("Inlined.java") && !report.contains("// edited"), "{report}");
    }

    #[test]
    fn inlined_methods_and_their_lines_are_frames() {
        let Some((rig, java)) = inlined() else { return };
        for java in [java].into_iter().chain(wperf_testkit::tool("java25/lib/jvm/bin/java")) {
            run(record(&rig, "").arg(java).args(["Inlined", "3", "6"]));
            check(&rig.stacks("mixed"));
            assert_no_logs_are_left(&rig, None);
        }
        let report = run(&mut rig.wperf("analyze --annotate"));
        assert!(report.contains("x = (x * 31 + i) % 1000003;"), "{report}");
    }

    #[test]
    fn interpreted_methods_have_lines_also_beyond_the_usual_copy_of_the_stack() {
        let Some((rig, java)) = inlined() else { return };
        let flags = "--stack-size 8192";
        run(record(&rig, flags).arg(java).args(["-Xint", "Inlined", "150", "6"]));
        check(&rig.stacks("mixed"));
    }

    #[test]
    fn attaching_needs_no_option() {
        let Some((rig, java)) = inlined() else { return };
        let mut target = rig.start(Command::new(java).args(["-Xbatch", "Inlined", "3", "1000"]));
        let stacks = rig.attach(&mut target, "");
        let whole = ["JavaMain", ";Inlined.main:", "java:35)", ";Inlined.descend:"];
        stacks.assert_share(&whole, &["JavaMain", ";Inlined.descend:"], 1.0);
        stacks.assert_share(&whole, &[";Inlined.descend:"], 0.95);
        stacks.assert_share(&[&whole[..], &[";Inlined.work:"]].concat(), &whole, 0.5);
        assert_no_logs_are_left(&rig, Some(target.0.id()));
    }
}
