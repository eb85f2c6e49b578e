//! Metrics and top-down trees, computed afterwards from saved counts.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use wperf_testkit::{corpus, run, scratch};

use super::assert_lines;
use super::schema::assert_valid;
use crate::support::{failure, json, wperf};

fn metric_rows(stat: &Value) -> &[Value] {
    stat["core"]["ts_metric"]["Telemetry_Solution_Metrics"].as_array().map_or(&[], Vec::as_slice)
}

/// Runs `analyze` on a file that holds `contents`, and returns its standard output.
fn analyze(contents: &str, flags: &str) -> String {
    let folder = scratch();
    fs::write(folder.path().join("counts"), contents).expect("a file");
    run(wperf(folder.path()).args(["analyze", "counts"]).args(flags.split_whitespace()))
}

/// What `perf stat` prints for these counts.
fn perf_stat(counts: &[(&str, u64)]) -> String {
    let rows: String =
        counts.iter().map(|(name, count)| format!("{count:>18}      {name}\n")).collect();
    format!(
        "\n Performance counter stats for './app --fast':\n\n{rows}\n       1.5 seconds time elapsed\n"
    )
}

#[test]
fn windowsperfs_own_metrics_come_out_of_its_raw_counts() {
    let Some(path) = corpus("wperf/vs-extension/count_05.json") else { return };
    let theirs: Value =
        serde_json::from_str(&wperf_profile::text::decode(&fs::read(&path).unwrap())).unwrap();
    // Without their values, nothing can be copied.
    let mut raw = theirs.clone();
    raw["core"]["ts_metric"] = json!({});
    let flags = "-m Operation_Mix --cpu-model neoverse-n1";
    let ours: Value =
        serde_json::from_str(&analyze(&raw.to_string(), &format!("{flags} --json"))).unwrap();
    assert_valid(&ours);
    assert_eq!(ours["core"]["cores"], theirs["core"]["cores"]);
    assert_eq!(ours["core"]["overall"], theirs["core"]["overall"]);

    // WindowsPerf gives 0 for the 0/0 of the five idle cores.
    let (real, idle) = metric_rows(&theirs).split_at(35);
    assert_eq!(metric_rows(&ours), real);
    let text = analyze(&raw.to_string(), flags);
    assert_eq!((idle.len(), text.matches("not available").count()), (35, 35));
    let warning = ours["warnings"][0].as_str().unwrap();
    assert!(
        warning.starts_with("not available on core 8, core 13, core 21, core 34, core 55: branch_")
    );

    // The file names its CPU and its metrics.
    assert_eq!(json(wperf(Path::new(".")).args(["analyze", "--json"]).arg(path)), ours);
}

#[test]
fn a_formula_prefers_its_own_group_then_any_group_then_scaled_counts() {
    let row = |name: &str, note: &str, value: u64, ticks: u64| {
        json!({"counter_value": value, "event_name": name, "event_idx": "0x1b", "event_note": note,
               "multiplexed": format!("{ticks}/17"), "scaled_value": value * 17 / ticks})
    };
    let rows = [
        row("inst_spec", "e", 1000, 17),
        row("inst_spec", "g0", 400, 4),
        row("ld_spec", "g0", 100, 4),
        row("st_spec", "g0", 40, 4),
        row("inst_spec", "g1,load_percentage", 7, 13),
        row("ld_spec", "g1,load_percentage", 3, 13),
        row("dp_spec", "e", 10, 1),
    ];
    let stat = json!({"core": {"Multiplexing": true, "Kernel_mode": false, "overall": {},
        "cores": [{"core_number": 2, "Performance_counter": rows}]}, "dsu": {}, "dmc": {}});
    let text = analyze(&stat.to_string(), "--cpu-model neoverse-n1");
    assert_lines(
        &text,
        &[
            "2 neoverse-n1 load_percentage 42.857 percent of operations",
            "2 neoverse-n1 store_percentage 10.000 percent of operations",
            "2 neoverse-n1 integer_dp_percentage 17.000 percent of operations",
        ],
    );
}

#[test]
fn events_are_known_by_any_name_but_modes_and_kinds_of_core_are_never_mixed() {
    let ipc = |counts: &[(&str, u64)]| -> Vec<String> {
        let output = analyze(&perf_stat(counts), "-m ipc --cpu-model neoverse-n1 --json");
        let stat = serde_json::from_str(&output).unwrap();
        metric_rows(&stat)
            .iter()
            .map(|row| format!("{} {}", row["metric_name"], row["value"]))
            .collect()
    };
    for instructions in
        ["instructions", "r8", "INST_RETIRED", "armv8_pmuv3_0/event=0x8/", "raw-inst-retired"]
    {
        assert_eq!(
            ipc(&[("cycles", 200), (instructions, 300)]),
            [r#""ipc" "1.500""#],
            "{instructions}"
        );
    }
    assert!(ipc(&[("cycles:k", 200), ("instructions:u", 300)]).is_empty());
    assert!(ipc(&[("arm_dsu_0/cycles/", 200), ("instructions", 300)]).is_empty());
    let modes = [("cycles:u", 100), ("cycles:k", 400), ("r8:k", 100), ("r8:u", 300)];
    assert_eq!(ipc(&modes), [r#""ipc:u" "3.000""#, r#""ipc:k" "0.250""#]);
    let kinds = [
        "cpu_core/cycles/",
        "cpu_atom/cycles/",
        "cpu_core/instructions/",
        "cpu_atom/instructions/",
    ];
    let kinds: Vec<_> = kinds.into_iter().zip([100, 100, 400, 100]).collect();
    assert_eq!(ipc(&kinds), [r#""ipc:cpu_core" "4.000""#, r#""ipc:cpu_atom" "1.000""#]);
}

#[test]
fn a_metric_without_its_events_says_which_to_count() {
    let counts = perf_stat(&[("cycles", 200), ("instructions", 300)]);
    let output = analyze(&counts, "-m ipc,l1d_cache_mpki --cpu-model neoverse-v2 --json");
    let stat: Value = serde_json::from_str(&output).unwrap();
    assert_eq!(metric_rows(&stat).len(), 1);
    let warnings = stat["warnings"].to_string();
    assert!(
        warnings.contains("l1d_cache_mpki cannot be computed; count these too: l1d_cache_refill")
    );
    let in_kernel = perf_stat(&[("instructions:k", 300)]);
    let output = analyze(&in_kernel, "-m ipc --cpu-model neoverse-v2 --json");
    assert!(output.contains("count these too: cpu_cycles:k"), "{output}");

    let folder = scratch();
    fs::write(folder.path().join("counts"), counts).unwrap();
    let stderr = failure(wperf(folder.path()).args(["analyze", "counts", "-m", "topdown"]));
    assert!(stderr.contains("--cpu-model"), "{stderr}");
}

#[test]
fn topdown_marks_the_dominant_branch_and_gives_the_next_commands() {
    let counts = perf_stat(&[
        ("cycles", 1000),
        ("stall_slot", 6000),
        ("stall_slot_frontend", 880),
        ("stall_slot_backend", 5120),
        ("op_spec", 2000),
        ("op_retired", 1800),
        ("br_mis_pred", 10),
    ]);
    assert_lines(
        &analyze(&counts, "-m topdown --cpu-model neoverse-v2"),
        &[
            "frontend_bound 10.0% slots",
            "backend_bound 61.0% slots <- dominant",
            "bad_speculation 6.5% slots",
            "retiring 22.5% slots",
            "wperf stat -m DTLB_Effectiveness,L1D_Cache_Effectiveness,L2_Cache_Effectiveness,\
         LL_Cache_Effectiveness,Operation_Mix -k -- ./app --fast",
            "wperf record -e stall_slot_backend --annotate -k -- ./app --fast",
        ],
    );
    // The missing share might be the largest.
    let partial = counts.replace("stall_slot_backend", "stall_backend");
    let text = analyze(&partial, "-m topdown --cpu-model neoverse-v2");
    assert_lines(&text, &["No branch can be called dominant: a share is not available."]);
}

#[test]
fn topdown_follows_the_largest_share_to_a_leaf() {
    let counts = perf_stat(&[
        ("cpu_cycles", 1000),
        ("stall_slot", 4000),
        ("stall_slot_frontend", 500),
        ("stall_slot_backend", 3500),
        ("stall_frontend_flush", 10),
        ("op_spec", 1000),
        ("op_retired", 900),
        ("stall_backend", 600),
        ("stall_backend_cpubound", 120),
        ("stall_backend_rename", 120),
        ("stall_backend_membound", 480),
        ("stall_backend_l1d", 48),
        ("stall_backend_mem", 72),
        ("stall_backend_tlb", 336),
        ("stall_backend_st", 24),
    ]);
    let text = analyze(&counts, "-m topdown --cpu-model neoverse-n3");
    assert_lines(
        &text,
        &[
            "backend_bound 70.0% slots <- dominant",
            "backend_core_rename_bound 100.0% stall_backend_cpubound",
            "backend_mem_bound 80.0% stall_backend <- dominant",
            "backend_mem_tlb_bound 70.0% stall_backend_membound <- dominant",
            "wperf stat -m DTLB_Effectiveness -k -- ./app --fast",
            "wperf record -e stall_backend_tlb --annotate -k -- ./app --fast",
        ],
    );
}

#[test]
fn uncore_counts_give_the_l3_and_memory_metrics() {
    let row = |name: &str, value: u64| json!({"counter_value": value, "event_name": name, "event_idx": "0x002b", "event_note": "e"});
    let cluster = |accesses, misses| json!({"Performance_counter": [row("l3d_cache", accesses), row("l3d_cache_refill", misses)]});
    let mut channel = row("rdwr", 250_000);
    channel["pmu_id"] = "dmc 1".into();
    let stat = json!({
        "core": {"Multiplexing": false, "Kernel_mode": false, "cores": [], "overall": {}},
        "dsu": {"0": cluster(32_768, 8192), "1": cluster(0, 0)},
        "dmc": {"pmu": {"PMU_Performance_Counters": [channel]}},
    });
    let flags = "-m l3_cache,ddr_bw --cpu-model neoverse-n1";
    assert_lines(
        &analyze(&stat.to_string(), flags),
        &[
            "0 2.00MB 25.00%",
            "1 0.00MB not available",
            "all all 2.00MB 25.00%",
            "dmc 1 250,000 /dmc_clkdiv2/rdwr 0x002b e",
            "all 32.00MB",
        ],
    );
    assert_valid(
        &serde_json::from_str(&analyze(&stat.to_string(), &format!("{flags} --json"))).unwrap(),
    );
}

#[test]
fn the_text_is_windowsperfs_line_for_line() {
    let Some(path) = corpus("wperf/windowsperf/readme/L0593-stat.txt") else { return };
    let theirs = fs::read_to_string(path).unwrap();
    let number = |cell: &str| cell.replace(',', "").parse::<u64>().ok();
    let row = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [value, name, code, note, share, scaled] => Some(json!({
            "counter_value": number(value)?, "event_name": name, "event_idx": code,
            "event_note": note, "multiplexed": share, "scaled_value": number(scaled)?,
        })),
        _ => None,
    };
    let rows: Vec<_> = theirs.lines().filter_map(row).collect();
    let stat = json!({"core": {"Multiplexing": true, "Kernel_mode": false, "overall": {},
        "cores": [{"core_number": 7, "Performance_counter": rows}]},
        "dsu": {}, "dmc": {}, "Time_elapsed": 3.303});
    let ours = analyze(&stat.to_string(), "-m Operation_Mix --cpu-model neoverse-n1");
    // The JSON does not name the CPU's maker, which the heading has.
    let body = |text: &str| -> Vec<String> {
        let lines = text.lines().skip_while(|line| !line.starts_with("note:"));
        lines.map(|line| line.trim_end().into()).collect()
    };
    assert_eq!((body(&ours).len(), body(&ours)), (33, body(&theirs)));
}

#[test]
fn a_metric_of_all_cores_needs_its_events_on_each_core_that_ran() {
    let overall = |instructions: &str| {
        let counts = format!(
            "CPU0,1000,,cycles,9,100.00,,\nCPU1,<not counted>,,cycles,0,0.00,,\n\
             CPU0,2000,,instructions,9,100.00,,\nCPU1,{instructions},,instructions,9,100.00,,\n"
        );
        let text = analyze(&counts, "-m ipc --cpu-model neoverse-n1");
        let is_overall = |line: &&str| line.trim_start().starts_with("all ");
        text.lines().find(is_overall).unwrap_or_default().to_owned()
    };
    assert!(overall("<not counted>").contains("2.000"));
    assert!(overall("3000").contains("not available"));
}

#[test]
fn appended_runs_that_name_no_command_are_averaged_with_a_warning() {
    let run = |faults| {
        format!("# started on Mon Jan  5 10:00:00 2026\n\n{faults},,page-faults,9,100.00,,\n")
    };
    let report = |text: &str| serde_json::from_str::<Value>(&analyze(text, "--json")).unwrap();
    let appended = report(&(run(100) + &run(300)));
    assert_eq!(super::rows(&appended)[0]["counter_value"], 200);
    assert!(appended["warnings"].to_string().contains("2 runs, which are averaged"), "{appended}");
    assert_eq!(report(&run(100))["warnings"], Value::Null);
}

#[test]
fn a_metric_that_may_mix_big_and_little_cores_says_so() {
    let warnings = |cycles, instructions| {
        let text = analyze(&perf_stat(&[(cycles, 1000), (instructions, 500)]), "-m ipc --json");
        serde_json::from_str::<Value>(&text).unwrap()["warnings"].to_string()
    };
    let little = "armv8_cortex_a55/inst_retired/";
    assert!(warnings("cycles", little).contains("limited to armv8_cortex_a55"));
    assert_eq!(warnings("armv8_cortex_a55/cpu_cycles/", little), "null");
    assert_eq!(warnings("cycles", "armv8_pmuv3_0/inst_retired/"), "null");
}

#[test]
fn a_timelines_total_makes_up_for_missed_rounds_but_not_for_idle_ones() {
    let rounds = [["1000", "2000"], ["1000", "<not counted>"], ["<not counted>"; 2]];
    let round = |(second, [cycles, instructions]): (u32, [&str; 2])| {
        format!(
            "{second}.000000000,{cycles},,cycles,9,100.00,,\n\
             {second}.000000000,{instructions},,instructions,9,100.00,,\n"
        )
    };
    let counts: String = (1..).zip(rounds).map(round).collect();
    let text = super::squeezed(&analyze(&counts, "-m ipc --cpu-model neoverse-n1"));
    let has = |part: &str| text.iter().any(|line| line.contains(part));
    assert!(has("ipc 2.000") && has("1/2 4,000") && has("2/2 2,000"), "{text:#?}");
}

#[test]
fn a_missed_round_weighs_what_it_did_and_another_kind_of_core_misses_nothing() {
    let report = |events: [&str; 2], rounds: [[&str; 2]; 2]| {
        let rows = (1..).zip(rounds).flat_map(|(second, values)| {
            [0, 1]
                .map(|at| format!("{second}.000000000,{},,{},9,100.00,,\n", values[at], events[at]))
        });
        super::squeezed(&analyze(&String::from_iter(rows), "--cpu-model generic")).join("\n")
    };
    let bursty = report(["cycles", "instructions"], [["1000", "2000"], ["10", "<not counted>"]]);
    assert!(bursty.contains("2,020") && !bursty.contains("4,000"), "{bursty}");
    let kinds = ["cpu_core/instructions/", "cpu_atom/instructions/"];
    let hybrid = report(kinds, [["8000", "<not counted>"], ["<not counted>", "1000"]]);
    assert!(hybrid.contains("8,000") && !hybrid.contains("16,000"), "{hybrid}");
}
