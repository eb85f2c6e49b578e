//! Finding the right files, and refusing the wrong ones.

use std::fs::{self, File};

use wperf_profile::Identity;
use wperf_profile::symbols::Detail;
use wperf_symbols::{Locator, Search};

use crate::support::{Bench, Sampled, reason};

/// A stripped `app`, whose debug link names `app.dbg`.
fn stripped(flags: &str) -> Option<(Bench, Sampled)> {
    let bench = Bench::with(&[
        &format!("gcc -O2 -g {flags} inline.c -o app"),
        "objcopy --only-keep-debug app app.dbg",
        "objcopy --strip-all --add-gnu-debuglink=app.dbg app",
    ])?;
    let sampled = Sampled::text(&bench.path("app"));
    Some((bench, sampled))
}

fn built(flags: &str) -> Option<(Bench, Sampled)> {
    let bench = Bench::with(&[&format!("gcc -O2 -g {flags} inline.c -o app")])?;
    let sampled = Sampled::text(&bench.path("app"));
    Some((bench, sampled))
}

fn by_build_id(sampled: &Sampled) -> String {
    let id = sampled.module().identity.to_string();
    format!(".build-id/{}/{}", &id[..2], &id[2..])
}

#[test]
fn a_debug_file_is_found_in_each_usual_place() {
    let Some((bench, sampled)) = stripped("") else { return };
    let id = by_build_id(&sampled);
    let mut last = "app.dbg".to_owned();
    for place in [
        "app.dbg".to_owned(),
        ".debug/app.dbg".to_owned(),
        "root/app.dbg".to_owned(),
        "root/app.debug".to_owned(),
        format!("root/{id}.debug"),
        format!("root/usr/lib/debug/{id}.debug"),
        format!("root/usr/lib/debug/{}", bench.path("app.dbg").display()),
    ] {
        bench.rename(&last, &place);
        let locator = bench.under("root");
        assert!(sampled.symbolized(&locator, Detail::Lines).has_inline_chain(), "{place}");
        assert!(sampled.symbolized(&locator, Detail::Names).has_function("hidden"), "{place}");
        last = place;
    }
}

#[test]
fn a_debug_file_of_another_build_is_refused() {
    for flags in ["", "-Wl,--build-id=none"] {
        let Some((bench, sampled)) = stripped(flags) else { return };
        assert!(sampled.resolved().has_inline_chain());
        bench.run(&format!("gcc -O1 -g {flags} inline.c -o app.dbg"));
        assert!(sampled.resolved().refusal().ends_with("app.dbg is of another build"));
    }
}

#[test]
fn a_rebuilt_binary_is_refused_unless_it_was_held_open() {
    for (flags, why) in [("", "is another build"), ("-Wl,--build-id=none", "has changed")] {
        let Some((bench, sampled)) = built(flags) else { return };
        let locator = Locator::default();
        locator.provide(sampled.module(), File::open(bench.path("app")).unwrap());
        bench.run(&format!("gcc -O1 -g {flags} inline.c -o new"));
        bench.rename("new", "app");
        assert!(sampled.resolved().refusal().contains(why));
        assert!(sampled.symbolized(&locator, Detail::Lines).has_inline_chain());
    }
}

#[test]
fn a_binary_that_is_overwritten_in_place_is_refused() {
    let Some((bench, sampled)) = built("") else { return };
    let locator = Locator::default();
    locator.provide(sampled.module(), File::open(bench.path("app")).unwrap());
    bench.run("gcc -O1 -g inline.c -o new");
    fs::write(bench.path("app"), fs::read(bench.path("new")).unwrap()).unwrap();
    assert!(sampled.symbolized(&locator, Detail::Names).refusal().contains("is another build"));
}

#[test]
fn a_moved_binary_is_found_in_a_sysroot_a_flat_folder_or_perfs_cache() {
    let Some((bench, here)) = built("-Wl,--build-id=md5") else { return };
    let cached = format!("cache/{}/elf", by_build_id(&here));
    let sampled = here.changed(|module| {
        module.path = "/opt/bin/app".into();
        // As perf pads it.
        let Identity::BuildId(id) = &mut module.identity else { panic!() };
        id.resize(20, 0);
    });
    assert!(sampled.resolved().refusal().starts_with("no file with build ID"));
    let (folders, build_id_cache) = (vec![bench.path("root")], Some(bench.path("cache")));
    let locator = Locator::new(Search { folders, build_id_cache, ..Search::default() });
    let mut last = "app";
    for place in ["root/opt/bin/app", "root/app", &cached] {
        bench.rename(last, place);
        assert!(sampled.symbolized(&locator, Detail::Lines).has_inline_chain(), "{place}");
        last = place;
    }
}

#[test]
fn with_no_identity_another_machines_module_takes_only_the_users_files() {
    let Some((bench, sampled)) = built("") else { return };
    let mut foreign = sampled.changed(|module| module.identity = Identity::Unknown);
    foreign.profile.run.host.name = "another machine".into();
    assert!(foreign.resolved().refusal().contains("not known to come from this machine"));
    let vouched = foreign.symbolized(&bench.under(""), Detail::Names);
    assert!(vouched.has_function("hot"));
    assert!(vouched.profile.warnings[0].contains("no build ID for app"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_recording_that_names_no_machine_takes_no_system_files() {
    let Some((_bench, sampled)) = built("") else { return };
    let anonymous = sampled.changed(|module| module.identity = Identity::Unknown);
    let found = anonymous.resolved();
    assert!(found.has_function("hot") && found.profile.warnings[0].contains("no build ID"));
    let system = anonymous.changed(|module| module.path = "/bin/sh".into());
    assert!(system.resolved().refusal().contains("not known to come from this machine"));

    let mut later = anonymous;
    (later.profile.run.started, later.profile.run.outcome.wall_time) = (Some(1), Some(1));
    assert!(later.resolved().refusal().ends_with("has changed since it was recorded"));
}

#[test]
fn what_a_recording_holds_is_kept_until_better_is_found() {
    let Some((bench, sampled)) = stripped("-rdynamic") else { return };
    bench.rename("app.dbg", "later/app.dbg");
    let recorded = sampled.resolved();
    assert!(recorded.has_function("hot") && !recorded.has_function("hidden"));
    assert_eq!(reason(&recorded.symbols().missing_lines), "it is stripped");

    let improved = recorded.symbolized(&bench.under("later"), Detail::Code);
    assert!(improved.has_inline_chain() && improved.has_function("hidden"));

    fs::remove_file(bench.path("app")).unwrap();
    for saved in [&recorded, &improved] {
        assert_eq!(saved.resolved().symbols(), saved.symbols());
    }
    let from_debug_file = recorded.symbolized(&bench.under("later"), Detail::Code);
    assert_eq!(from_debug_file.symbols().code, recorded.symbols().code);
    assert!(from_debug_file.has_inline_chain());
}

#[test]
fn a_saved_reason_gives_way_to_todays() {
    let Some((bench, sampled)) = stripped("-rdynamic") else { return };
    fs::remove_file(bench.path("app.dbg")).unwrap();
    let recorded = sampled.resolved();
    assert_eq!(reason(&recorded.symbols().missing_names), "it is stripped");
    bench.run("gcc -O1 -g inline.c -o app.dbg");
    let beside = recorded.resolved();
    bench.rename("app.dbg", "given/app.dbg");
    for now in [beside, recorded.symbolized(&bench.under("given"), Detail::Code)] {
        assert!(reason(&now.symbols().missing_names).ends_with("app.dbg is of another build"));
        assert_eq!(now.names(), recorded.names());
    }
}

#[test]
fn a_debug_file_alone_gives_names_and_lines() {
    for linker in [
        "gcc",
        "gcc -no-pie",
        "gcc -Wl,-z,noseparate-code",
        "gcc -fuse-ld=gold",
        "clang -fuse-ld=lld",
        "clang -fuse-ld=lld -no-pie",
        "aarch64-linux-gnu-gcc",
    ] {
        let objcopy = if linker.starts_with("gcc") { "objcopy" } else { "llvm-objcopy" };
        let Some(bench) = Bench::with(&[
            &format!("{linker} -O2 -g -Wl,--build-id inline.c -o app"),
            &format!("{objcopy} --only-keep-debug app kept"),
        ]) else {
            return;
        };
        let sampled = Sampled::text(&bench.path("app"));
        let whole = sampled.resolved();
        fs::remove_file(bench.path("app")).unwrap();
        let locator = Locator::new(Search { files: vec![bench.path("kept")], ..Search::default() });
        let alone = sampled.symbolized(&locator, Detail::Code);
        assert!(alone.has_inline_chain() && alone.symbols().code.is_empty(), "{linker}");
        for &offset in sampled.offsets.iter().filter(|&&it| !whole.chain(it).is_empty()) {
            assert_eq!(alone.chain(offset), whole.chain(offset), "{linker}");
        }
    }
}

#[test]
fn split_dwarf_is_found_through_the_debug_file() {
    let Some(bench) = Bench::with(&[
        "clang -O2 -g -gsplit-dwarf -c inline.c",
        "gcc inline.o -o app",
        "llvm-dwp inline.dwo -o package",
        "objcopy --only-keep-debug app app.dbg",
        "strip app",
    ]) else {
        return;
    };
    let sampled = Sampled::text(&bench.path("app"));
    let stem = format!("root/{}", by_build_id(&sampled));
    let beside = |name| format!("{}/{name}", stem.rsplit_once('/').unwrap().0);
    let has_lines = || sampled.symbolized(&bench.under("root"), Detail::Lines).has_inline_chain();
    bench.rename("app.dbg", &format!("{stem}.debug"));
    bench.rename("inline.dwo", &beside("inline.dwo"));
    assert!(has_lines());
    fs::remove_file(bench.path(&beside("inline.dwo"))).unwrap();
    assert!(!has_lines());
    let mut last = "package".to_owned();
    for path in [format!("{stem}.dwp"), format!("{stem}.debug.dwp"), beside("app.dwp")] {
        bench.rename(&last, &path);
        assert!(has_lines(), "{path}");
        last = path;
    }
}

#[test]
fn mini_debug_info_adds_to_the_dynamic_symbols() {
    let Some(bench) = Bench::with(&[
        "gcc -O2 -g -rdynamic inline.c -o app",
        "objcopy --only-keep-debug app full",
        "objcopy -S -K hidden full mini",
        "xz mini",
        "objcopy -S --add-section .gnu_debugdata=mini.xz app small",
        "objcopy -g -x --add-section .gnu_debugdata=mini.xz app partial",
    ]) else {
        return;
    };
    let [full, small, partial] =
        ["app", "small", "partial"].map(|it| Sampled::text(&bench.path(it)).resolved());
    assert!(partial.has_function("hidden") && partial.has_function("hot"));
    assert!(small.has_function("hidden") && small.has_function("hot"));
    for (name, truth) in small.names().into_iter().zip(full.names()) {
        assert!(name.is_none() || name == truth, "{name:?} for {truth:?}");
    }
}

#[test]
#[cfg(unix)]
fn a_pipe_in_place_of_a_binary_is_not_opened() {
    let Some((bench, sampled)) = built("") else { return };
    fs::remove_file(bench.path("app")).unwrap();
    bench.run("mkfifo app");
    assert!(sampled.resolved().refusal().starts_with("no file with build ID"));
}
