//! Finding source files, and refusing edited ones.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use wperf_profile::symbols::{Detail, SourceFile, SourceHash};
use wperf_symbols::{Locator, SourceFinder};

use crate::support::{Bench, Sampled};

fn recorded_source(bench: &Bench) -> SourceFile {
    let (mut sampled, locator) = (Sampled::text(&bench.path("a.out")), Locator::default());
    sampled.profile.run.host.name = "recorder".into();
    locator.provide(sampled.module(), File::open(bench.path("a.out")).unwrap());
    sampled.symbolized(&locator, Detail::Lines).symbols().files[0].clone()
}

#[test]
fn a_path_with_no_hash_is_read_only_inside_a_mapped_folder() {
    let bench = Bench::new();
    let file = |path: &str| SourceFile { path: path.into(), hash: None };
    let named = file(&bench.path("inline.c").display().to_string());
    assert!(SourceFinder::default().find(&named).unwrap_err().problem.reason.contains("no hash"));
    let folder = bench.path("");
    assert!(SourceFinder::new(vec![(folder.display().to_string(), folder)]).find(&named).is_ok());

    fs::create_dir(bench.path("build")).unwrap();
    let refusal =
        SourceFinder::new(vec![(".".into(), bench.path("build"))]).find(&file("../inline.c"));
    assert!(refusal.unwrap_err().problem.remedy.ends_with("--source-map ..=FOLDER"));
    assert!(
        SourceFinder::new(vec![("..".into(), bench.path(""))]).find(&file("../inline.c")).is_ok()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn only_a_binary_that_ran_here_gets_its_sources_hashed() {
    let Some(bench) = Bench::with(&["gcc -g inline.c"]) else { return };
    let here = fs::read_to_string("/proc/sys/kernel/hostname").unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64;
    let is_shown = |path: &str, host: &str, started| {
        let path = bench.path(path).display().to_string();
        let mut sampled = Sampled::text(&bench.path("a.out")).changed(|module| module.path = path);
        let run = &mut sampled.profile.run;
        (run.host.name, run.started, run.outcome.wall_time) =
            (host.trim().into(), Some(started), Some(1));
        let found = sampled.symbolized(&bench.under(""), Detail::Lines);
        SourceFinder::default().find(&found.symbols().files[0]).is_ok()
    };
    assert!(is_shown("a.out", &here, now));
    assert!(!is_shown("a.out", "another machine", now));
    assert!(!is_shown("elsewhere/a.out", &here, now));
    // It was unpacked after the run.
    assert!(!is_shown("a.out", &here, now - 3_600_000_000_000));
}

#[test]
fn an_edit_after_the_recording_is_noticed() {
    // clang writes a hash. gcc does not, so the recording takes one.
    for compiler in ["clang", "gcc"] {
        let Some(bench) = Bench::with(&[&format!("{compiler} -g inline.c")]) else { return };
        let (file, finder) = (recorded_source(&bench), SourceFinder::default());
        let source = finder.find(&file).unwrap();
        assert_eq!(source.line(16), Some("    sink = x * 31;"));
        fs::write(bench.path("inline.c"), format!("\n{}", source.text)).unwrap();
        assert!(
            finder
                .find(&file)
                .unwrap_err()
                .problem
                .reason
                .ends_with("is not the text that was compiled")
        );
    }
}

#[test]
fn an_edit_is_noticed_though_the_binary_was_copied_after_it() {
    let Some(bench) = Bench::with(&["gcc -g inline.c -o built"]) else { return };
    let text = fs::read_to_string(bench.path("inline.c")).unwrap();
    fs::write(bench.path("inline.c"), format!("// One line\n// and another.\n{text}")).unwrap();
    bench.run("cp built a.out");
    assert_eq!(recorded_source(&bench).hash, Some(SourceHash::Outdated));
}

#[test]
fn a_line_of_code_that_was_added_between_compiling_and_linking_is_noticed() {
    let (bench, text) = (Bench::new(), "int x;\nint main() {\n  x = 1;\n  return x;\n}\n");
    bench.write("a.c", text);
    let Some(_) = bench.run("gcc -g -c a.c") else { return };
    bench.write("a.c", format!("int added;\n{text}"));
    bench.run("gcc a.o");
    assert_eq!(recorded_source(&bench).hash, Some(SourceHash::Outdated));
}

#[test]
fn an_edit_within_a_line_is_noticed_by_its_columns() {
    let text = "int x;\nint main() {\n  x = x * 3 + 1;\n  return x;\n}\n";
    for (line, is_shown) in [("x = x * 3 + 1;", true), ("total -= compute(x);", false)] {
        let bench = Bench::new();
        bench.write("a.c", text);
        let Some(_) = bench.run("gcc -g -c a.c") else { return };
        bench.write("a.c", text.replace("x = x * 3 + 1;", line));
        bench.run("gcc a.o");
        assert_eq!(recorded_source(&bench).hash != Some(SourceHash::Outdated), is_shown, "{line}");
    }
}

#[test]
fn a_binary_cannot_name_a_file_that_is_no_source() {
    for (name, text, is_shown) in
        [("notes.txt", "secret\n", false), ("main.in", "int main() {}\n", true)]
    {
        let bench = Bench::new();
        bench.write(name, text);
        bench.write("a.c", format!("#line 1 \"{name}\"\nint main() {{}}\n"));
        let Some(_) = bench.run("gcc -g a.c") else { return };
        assert_eq!(
            SourceFinder::default().find(&recorded_source(&bench)).is_ok(),
            is_shown,
            "{name}"
        );
    }
}

#[test]
fn a_file_that_was_preprocessed_apart_is_shown() {
    let bench = Bench::new();
    let main = "int main() {\n  x = LONG_NAME * x;\n\tx  =  x /* c */ + 1;\n  assert(x);\n}\n";
    bench.write("a.c", format!("#include <assert.h>\n#define LONG_NAME 3\nint x;\n{main}"));
    let Some(_) = bench.run("gcc -g -save-temps a.c") else { return };
    assert!(matches!(recorded_source(&bench).hash, Some(SourceHash::Md5(_))));
}

#[test]
#[cfg(unix)]
fn an_older_file_that_was_moved_into_place_is_noticed() {
    let bench = Bench::new();
    bench.write("a.c", "int main() { return 1; }\n");
    bench.write("other.c", "int main() { return 2; }\n");
    let Some(_) = bench.run("gcc -g a.c") else { return };
    // A linker that stalled before its `chmod` would make the binary seem to have been unpacked.
    File::open(bench.path("a.out")).unwrap().set_modified(SystemTime::now()).unwrap();
    assert!(matches!(recorded_source(&bench).hash, Some(SourceHash::Md5(_))));
    // The times of files are only as fine as the kernel's tick.
    std::thread::sleep(Duration::from_millis(20));
    bench.rename("other.c", "a.c");
    assert_eq!(recorded_source(&bench).hash, Some(SourceHash::Outdated));
}

#[test]
fn an_edit_before_the_recording_is_noticed() {
    let Some(bench) = Bench::with(&["gcc -g inline.c"]) else { return };
    let source = File::options().write(true).open(bench.path("inline.c")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let file = recorded_source(&bench);
    assert!(
        SourceFinder::default()
            .find(&file)
            .unwrap_err()
            .problem
            .reason
            .contains("newer than the binary")
    );
    let folder = bench.path("");
    assert!(SourceFinder::new(vec![(folder.display().to_string(), folder)]).find(&file).is_ok());
}

#[test]
fn a_windows_path_is_mapped_in_any_case_and_checkout_style() {
    let bench = Bench::new();
    let hash = Some(SourceHash::Sha256(Sha256::digest("one\r\ntwö\r\n").into()));
    let file = SourceFile { path: r"D:\a\1\s\SSL\ssl_lib.c".into(), hash };
    let utf16: Vec<u8> =
        "\u{feff}one\r\ntwö\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [
        "one\r\ntwö\r\n".as_bytes(),
        "one\ntwö\n".as_bytes(),
        "\u{feff}one\ntwö\n".as_bytes(),
        &utf16,
    ] {
        fs::write(bench.path("new"), saved).unwrap();
        bench.rename("new", "checkout/ssl/ssl_lib.c");
        let finder = |from: &str| SourceFinder::new(vec![(from.into(), bench.path("checkout"))]);
        assert_eq!(finder("d:/a/1/s").find(&file).unwrap().text, "one\ntwö\n");
        assert!(finder("d:/a/1/s/s").find(&file).is_err());
    }
}

#[test]
fn a_relative_path_needs_a_map() {
    let bench = Bench::new();
    let file = |path: &str| SourceFile { path: path.into(), hash: None };
    // Tests run in the crate's folder, which has one of these.
    assert!(
        SourceFinder::default()
            .find(&file("src/lib.rs"))
            .unwrap_err()
            .problem
            .remedy
            .contains(".=FOLDER")
    );
    let finder = SourceFinder::new(vec![(".".into(), bench.path(""))]);
    assert_eq!(finder.find(&file("inline.c")).unwrap().path, bench.path("inline.c"));
    assert!(finder.find(&file("/inline.c")).is_err());
}

#[test]
#[cfg(target_os = "linux")]
fn files_are_found_in_a_folder_whose_name_is_not_utf8() {
    use std::os::unix::ffi::OsStrExt;
    let Some(compiler) = wperf_testkit::program("clang") else { return };
    let bench = Bench::new();
    let folder = bench.path("").join(std::ffi::OsStr::from_bytes(b"caf\xe9"));
    fs::create_dir(&folder).unwrap();
    fs::copy(bench.path("inline.c"), folder.join("inline.c")).unwrap();
    let flags = ["-O2", "-g", "-gsplit-dwarf", "inline.c"];
    wperf_testkit::run(std::process::Command::new(compiler).args(flags).current_dir(&folder));
    let binary = folder.join("a.out");
    let path = wperf_profile::path::from_os(&binary).into_owned();
    let found = Sampled::text(&binary).changed(|module| module.path = path).resolved();
    assert!(found.has_inline_chain());
    let source = SourceFinder::default().find(&found.symbols().files[0]).unwrap();
    assert_eq!(source.path, folder.join("inline.c"));
}
