//! Finding source files, and refusing edited ones.

use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};
use wperf_profile::symbols::{SourceFile, SourceHash};
use wperf_symbols::SourceFinder;

use crate::support::{Bench, Sampled};

fn recorded_source(bench: &Bench) -> SourceFile {
    Sampled::text(&bench.path("a.out")).resolved().symbols().files[0].clone()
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
            finder.find(&file).unwrap_err().reason.ends_with("is not the text that was compiled")
        );
    }
}

#[test]
fn an_edit_before_the_recording_is_noticed() {
    let Some(bench) = Bench::with(&["gcc -g inline.c"]) else { return };
    let source = File::options().write(true).open(bench.path("inline.c")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(60)).unwrap();
    let file = recorded_source(&bench);
    assert!(
        SourceFinder::default().find(&file).unwrap_err().reason.ends_with("newer than the binary")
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
        SourceFinder::default().find(&file("src/lib.rs")).unwrap_err().remedy.contains(".=FOLDER")
    );
    let finder = SourceFinder::new(vec![(".".into(), bench.path(""))]);
    assert_eq!(finder.find(&file("inline.c")).unwrap().path, bench.path("inline.c"));
    assert!(finder.find(&file("/inline.c")).is_err());
}
