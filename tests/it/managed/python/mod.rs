//! CPython's functions and lines.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(windows)]
mod windows;

use wperf_testkit::run;

use super::rig::Rig;

const WORKLOAD: &str = include_str!("workload.py");

fn rig() -> Rig {
    Rig::with("workload.py", WORKLOAD)
}

/// How a folded frame ends that is on the line with this comment.
fn line(comment: &str) -> String {
    let index = WORKLOAD.lines().position(|line| line.ends_with(&format!("# {comment}")));
    format!("workload.py:{})", index.unwrap() + 1)
}

/// Checks a recording of the jobs `splits` and `family`.
fn check_recording(rig: &Rig, has_qualified_names: bool) {
    let mixed = rig.stacks("mixed");
    // Each part runs once, so a late tick at its end moves all of that delay.
    for (three, one) in [("heavy:[python]", "light:[python]"), (&line("three"), &line("one"))] {
        mixed.assert_three_to_one_within(7.0, &[three, "spin:"], &[one, "spin:"]);
    }
    mixed.assert_has(&[if has_qualified_names { ";Größe.heavy:" } else { ";heavy:" }]);
    mixed.assert_has(&["threading.py", "in_thread:", "spin:"]);
    mixed.assert_has(&["in_child:", "spin:"]);
    assert_eq!(mixed.weight(&["family:", "in_thread:"]), 0.0);
    assert_eq!(mixed.weight(&["_PyEval_EvalFrameDefault", "spin:"]), 0.0);
    assert!(mixed.weight(&["[frames not read]"]) < mixed.weight(&[]) / 50.0, "{}", mixed.0);

    // C calls back into Python, which calls C.
    let (sorted, compress) = (line("sorted"), line("compress"));
    let all = mixed.weight(&["deflate:"]);
    assert!(all > 0.0, "{}", mixed.0);
    mixed.assert_share(&[&sorted, &compress, "deflate:"], &["deflate:"], 1.0);

    let (managed, native) = (rig.stacks("managed"), rig.stacks("native"));
    assert_eq!([managed.weight(&["deflate:"]), native.weight(&["[python]"])], [0.0; 2]);
    assert!(managed.weight(&[&compress]) >= all);
    assert_eq!(native.weight(&["_PyEval_EvalFrameDefault", "deflate:"]), all, "{}", native.0);
    assert_eq!([managed.weight(&[]), native.weight(&[])], [mixed.weight(&[]); 2]);

    let report = run(&mut rig.wperf("analyze --annotate"));
    assert!(report.contains("for _ in range(3000):"), "{report}");
}
