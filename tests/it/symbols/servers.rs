//! Real servers, each in a network of its own that has only loopback.

use std::fs;
use std::path::Path;
use std::process::Command;

use wperf_testkit::{program, run, skip};

use super::{built, hottest, record};
use crate::support::json;

/// Runs `script` in new namespaces, so that its servers reach nothing and end with it.
fn isolated(folder: &Path, script: &str) -> Option<Command> {
    const FLAGS: [&str; 5] = ["--map-root-user", "--net", "--pid", "--kill-child", "--"];
    let (unshare, ip) = (program("unshare")?, program("ip")?);
    if !Command::new(&unshare).args(FLAGS).arg("true").status().is_ok_and(|it| it.success()) {
        return skip("permission to make namespaces");
    }
    let wait =
        "until_true() { for _ in $(seq 600); do \"$@\" && return; sleep 0.1; done; exit 1; }";
    let mut command = Command::new(unshare);
    command.args(FLAGS).args(["bash", "-ec", &format!("\"$IP\" link set lo up\n{wait}\n{script}")]);
    command.current_dir(folder).env("IP", ip).env("WPERF", env!("CARGO_BIN_EXE_wperf"));
    command.env_remove("DEBUGINFOD_URLS").env_remove("_NT_SYMBOL_PATH");
    command.env("DEBUGINFOD_CACHE_PATH", folder.join("cache"));
    Some(command)
}

#[test]
fn debuginfod_serves_the_binary_and_its_debug_file() {
    let (Some(folder), Some(_)) = (built(), program("debuginfod")) else { return };
    run(record(folder.path(), "--no-symbols").arg("./app"));
    let script = r#"
        mkdir served
        objcopy --only-keep-debug app served/app.debug
        strip app -o served/app
        rm app
        debuginfod -p 8002 -d :memory: -c 1 -F served >log 2>&1 &
        has_lines() {
            DEBUGINFOD_URLS=http://127.0.0.1:8002 "$WPERF" analyze --annotate --json >report
            grep -q workload.c report
        }
        until_true has_lines
        cat report"#;
    let Some(mut command) = isolated(folder.path(), script) else { return };
    let report = json(&mut command);
    assert_eq!(hottest(&report), "burn");
    let builds = fs::read_dir(folder.path().join("cache")).expect("a cache").flatten();
    let is_whole =
        |path: &Path| ["executable", "debuginfo"].iter().all(|it| path.join(it).is_file());
    assert_eq!(builds.filter(|build| is_whole(&build.path())).count(), 1);
}

#[test]
fn https_needs_a_certificate_that_the_system_trusts() {
    let (Some(folder), Some(_)) = (built(), program("openssl")) else { return };
    run(record(folder.path(), "--no-symbols").arg("./app"));
    let script = r#"
        served=buildid/$(readelf -n app | sed -n 's/.*Build ID: //p')
        mkdir -p "$served"
        mv app "$served/executable"
        openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate \
            -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE 2>log
        openssl s_server -accept 127.0.0.1:8443 -cert certificate -key key -WWW >log 2>&1 &
        until_true grep -q ACCEPT log
        export DEBUGINFOD_URLS=https://127.0.0.1:8443
        echo "[$("$WPERF" analyze --json), $(SSL_CERT_FILE=certificate "$WPERF" analyze --json)]""#;
    let Some(mut command) = isolated(folder.path(), script) else { return };
    let reports = json(&mut command);
    assert_eq!([hottest(&reports[0]), hottest(&reports[1])], ["unknown:app", "burn"]);
    assert!(
        reports[0]["warnings"].to_string().contains("certificate"),
        "{}",
        reports[0]["warnings"]
    );
}
