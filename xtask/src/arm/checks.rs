//! What wperf must measure in the guest, where each instruction takes one cycle.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::guest::Ran;

pub const WORKLOAD: &str = include_str!("workload.c");
pub const CALLS: &str = include_str!("../../../tests/it/recording/calls.c");
/// The instructions in the loops of `workload 100000000`.
const INSTRUCTIONS: f64 = 4e8;
/// The percentage of them that is in `hot`.
const HOT_SHARE: f64 = 75.0;

/// A command for the guest, and a test of its output that says what it saw.
pub struct Check {
    pub name: &'static str,
    pub command: &'static str,
    test: fn(&str) -> Result<String>,
}

impl Check {
    pub fn judge(&self, ran: &Ran) -> Result<String> {
        ensure!(ran.status == 0, "exit status {}", ran.status);
        (self.test)(&ran.stdout)
    }
}

pub const CHECKS: &[Check] = &[
    Check {
        name: "describe the machine",
        command: "wperf test && wperf doctor && wperf list",
        test: describes_the_pmu,
    },
    Check {
        name: "count a program",
        command: "wperf stat --json -e inst_retired,r8,instructions -- workload 100000000",
        test: |output| counts_the_loop(output, 4, false),
    },
    Check {
        name: "count a core",
        command: "wperf stat --json -a -c 0 -e '{inst_retired,cpu_cycles}' -- workload 100000000",
        test: |output| counts_the_loop(output, 3, false),
    },
    Check {
        name: "count 12 multiplexed events",
        command: "e=r8,r11,r8,r11; wperf stat --json -e $e,$e -e {$e} -- workload 100000000",
        test: |output| counts_the_loop(output, 13, true),
    },
    Check {
        name: "count a program that moves between cores",
        command: "echo 1 >/sys/devices/system/cpu/cpu1/online
                  wperf stat --json -c 0,1 -e inst_retired -- sh -c '
                  taskset 1 workload 75000000; taskset 2 workload 25000000'
                  echo 0 >/sys/devices/system/cpu/cpu1/online",
        test: keeps_the_cores_apart,
    },
    Check {
        name: "count multiplexed events of a running process",
        command: "workload 900000000 & e=r8,r8,r8,r8
                  wperf stat --json -p $! -c 0 -e $e,$e,task-clock --timeout 1; kill $!",
        test: agrees_with_the_clock,
    },
    Check {
        // qemu has no uncore PMU, so these are made up, and backed by the core's.
        name: "count on devices",
        command: "d=/sys/bus/event_source/devices; type=$(cat $d/armv8*/type)
                  mount -t tmpfs none $d; cd $d
                  for pmu in arm_dsu_0 arm_cmn_0; do
                      mkdir -p $pmu/format $pmu/events; echo $type >$pmu/type; echo 0 >$pmu/cpumask
                      echo config:0-15 >$pmu/format/event; echo event=8 >$pmu/events/inst_retired
                  done
                  wperf stat --json -e /dsu/inst_retired,arm_cmn/event=8/ -- workload 100000000
                  cd /; umount $d",
        test: reports_each_device,
    },
    Check {
        name: "count an event that the PMU lacks",
        command: "wperf stat -e l1d_cache -- workload 4",
        test: |output| shows(output, &["<not supported>  l1d_cache"]),
    },
    Check {
        name: "count a timeline",
        command: "wperf stat --json -e inst_retired -t -i 0 --timeout 50ms -- workload 100000000",
        test: timeline_has_no_gaps,
    },
    Check {
        name: "count for metrics, then compute them",
        command: "wperf stat -q -m ipc --data ipc.data -- workload 10000000 && wperf analyze ipc.data",
        test: |output| shows(output, &["neoverse-n1 ipc 1.000 per cycle"]),
    },
    Check {
        name: "count for top-down",
        command: "wperf stat -m topdown -- workload 10000000",
        test: |output| shows(output, &["Top-down", "frontend_stalled_cycles 0.0%"]),
    },
    Check {
        name: "sample a program",
        command: "wperf record --json -e cpu_cycles:1000003 --disassemble -- workload 100000000",
        test: |output| finds_the_hot_loop(&samples(output)?),
    },
    Check {
        name: "sample with stacks",
        command: "wperf record -q -g -e cpu_cycles:1000003 -- workload 100000000 &&
                  wperf analyze --view tree --json",
        test: stacks_reach_main,
    },
    Check {
        name: "sample by the ptrace timer, with stacks",
        command: "wperf record -q -g -e wall-clock -F 500 -- workload 100000000 &&
                  wperf analyze --view tree --json",
        test: stacks_reach_main,
    },
    Check {
        // The program checks its own calls, which Arm64 needs its own code to repair.
        name: "sample by the ptrace timer, leaving system calls as they are",
        command: "for job in ignored waits transfers handled; do
                      wperf record -q -g --exit-code -e wall-clock -- calls $job || exit
                  done; echo 4 jobs passed",
        test: |output| shows(output, &["4 jobs passed"]),
    },
    Check {
        name: "sample the system and its kernel",
        command: "wperf record --json -a -k -e cpu_cycles:1000003 --disassemble -- sh -c '
                  dd if=/dev/urandom of=/dev/null bs=1M count=2; workload 100000000'",
        test: finds_the_kernel_too,
    },
];

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn rows(stat: &Value) -> &[Value] {
    items(&stat["core"]["cores"][0]["Performance_counter"])
}

/// How far `count` is from the workload's length, in percent.
fn error(count: f64) -> f64 {
    (count / INSTRUCTIONS - 1.0).abs() * 100.0
}

/// Whether the output has each of `phrases`, however they are spaced.
fn shows(output: &str, phrases: &[&str]) -> Result<String> {
    let squeeze = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for phrase in phrases {
        ensure!(squeeze(output).contains(&squeeze(phrase)), "no '{phrase}'");
    }
    Ok(phrases.join("; "))
}

fn describes_the_pmu(output: &str) -> Result<String> {
    let facts = ["product_name neoverse-n1", "[gpc_num] 0x0006", "ok PMU"];
    shows(output, &["inst_retired 0x0008 [core PMU event]", "ipc {cpu_cycles,inst_retired}"])?;
    ensure!(shows(output, &["l1d_cache 0x0004"]).is_err(), "an event that qemu lacks is listed");
    shows(output, &facts)
}

fn counts_the_loop(output: &str, row_count: usize, multiplexed: bool) -> Result<String> {
    let stat: Value = serde_json::from_str(output)?;
    ensure!(stat["core"]["Multiplexing"] == multiplexed, "multiplexing should be {multiplexed}");
    ensure!(rows(&stat).len() == row_count, "there should be {row_count} rows");
    ensure!(rows(&stat)[0]["event_name"] == "cycle", "the first row should be `cycle`");
    let (key, limit) = if multiplexed { ("scaled_value", 1.0) } else { ("counter_value", 0.1) };
    let errors = rows(&stat).iter().map(|row| error(row[key].as_f64().unwrap_or_default()));
    let worst = errors.fold(0.0, f64::max);
    ensure!(worst <= limit, "a count is {worst:.3}% off");
    Ok(format!("{row_count} counts within {worst:.3}%"))
}

fn scaled(row: &Value) -> f64 {
    row["scaled_value"].as_f64().or(row["counter_value"].as_f64()).unwrap_or_default()
}

/// Time on the other core must not be taken for time without a counter.
fn keeps_the_cores_apart(output: &str) -> Result<String> {
    let stat: Value = serde_json::from_str(output)?;
    ensure!(stat["core"]["Multiplexing"] == false, "nothing should be scaled");
    let [first, second] = [0, 1].map(|core| {
        100.0 * scaled(&stat["core"]["cores"][core]["Performance_counter"][1]) / INSTRUCTIONS
    });
    let seen = format!("{first:.1}% on core 0, {second:.1}% on core 1");
    // qemu has one count of instructions, so each core sees a few of the other's.
    ensure!((first - HOT_SHARE).abs() < 2.0 && (first + second - 100.0).abs() < 3.0, "{seen}");
    Ok(seen)
}

fn agrees_with_the_clock(output: &str) -> Result<String> {
    let stat: Value = serde_json::from_str(output)?;
    ensure!(stat["core"]["Multiplexing"] == true, "the events should be multiplexed");
    let (clock, counts) = rows(&stat).split_last().context("there are no rows")?;
    ensure!(counts.len() == 9 && scaled(clock) > 5e8, "9 events should run for a second");
    let errors = counts.iter().map(|row| (scaled(row) / scaled(clock) - 1.0).abs() * 100.0);
    let worst = errors.fold(0.0, f64::max);
    ensure!(worst <= 1.0, "a count is {worst:.3}% off");
    Ok(format!("9 counts within {worst:.3}% of task-clock"))
}

fn reports_each_device(output: &str) -> Result<String> {
    let stat: Value = serde_json::from_str(output)?;
    let mesh = &stat["dmc"]["pmu"]["PMU_Performance_Counters"][0];
    ensure!(mesh["pmu_id"] == "arm_cmn_0", "the mesh should have a row");
    // A device also sees the kernel, and wperf itself.
    let worst = error(scaled(&stat["dsu"]["0"]["Performance_counter"][0])).max(error(scaled(mesh)));
    ensure!(worst <= 5.0, "a count is {worst:.3}% off");
    Ok(format!("a DSU and a mesh within {worst:.3}%"))
}

fn timeline_has_no_gaps(output: &str) -> Result<String> {
    let document: Value = serde_json::from_str(output)?;
    let rounds = items(&document["timeline"]);
    ensure!(rounds.len() >= 8, "0.4 seconds should give 8 rounds");
    let counts = rounds.iter().filter_map(|round| rows(round).get(1)?["counter_value"].as_f64());
    let error = error(counts.sum());
    ensure!(error <= 0.1, "the sum is {error:.3}% off");
    Ok(format!("the sum of {} rounds is within {error:.3}%", rounds.len()))
}

/// The section on cycles of a sampling report.
fn samples(output: &str) -> Result<Value> {
    let mut document: Value = serde_json::from_str(output)?;
    let event = document.pointer_mut("/sampling/events/0").context("no samples")?.take();
    ensure!(event["type"] == "cycle", "the event should be `cycle`");
    Ok(event)
}

fn finds_the_hot_loop(event: &Value) -> Result<String> {
    let top = &event["samples"][0];
    ensure!(text(&top["symbol"]).split(':').next() == Some("hot"), "`hot` should be on top");
    // The count is checked rather than the share, which depends on what else was sampled.
    let expected = INSTRUCTIONS * HOT_SHARE / 100.0 / 1_000_003.0;
    let count = top["count"].as_f64().unwrap_or_default();
    ensure!((count / expected - 1.0).abs() < 0.05, "`hot` should have {expected:.0} samples");

    let function = items(&event["annotate"]).iter().find(|f| f["function_name"] == top["symbol"]);
    let line = &function.context("`hot` is not annotated")?["source_code"][0];
    let number = 1 + WORKLOAD.lines().take_while(|line| !line.ends_with("the hot line")).count();
    ensure!(text(&line["filename"]).ends_with("workload.c"), "the file should be workload.c");
    ensure!(line["line_number"] == number, "line {number} should be on top");

    let code: Vec<&str> = (items(&line["disassembled_line"]["disassemble"]).iter())
        .map(|row| text(&row["instruction"]))
        .collect();
    shows(&code.join("; "), &["add x9, x9, x10; eor x10, x10, x9; subs x0, x0,", "b.ne"])?;
    Ok(format!(
        "{count} of {expected:.0} samples in hot, at workload.c:{number}, on its 4 instructions"
    ))
}

fn stacks_reach_main(output: &str) -> Result<String> {
    let tree: Value = serde_json::from_str(output)?;
    let share = |leaf: &str| {
        let (mut path, mut percent) = (Vec::new(), 0.0);
        for row in items(&tree["events"][0]["rows"]) {
            path.truncate(row["depth"].as_u64().unwrap_or_default() as usize);
            path.push(text(&row["symbol"]));
            if path[0] == "_start" && path.ends_with(&["main", "middle", leaf]) {
                percent += row["percent"].as_f64().unwrap_or_default();
            }
        }
        percent
    };
    let (hot, cold) = (share("hot"), share("cold"));
    // Of wall-clock time, the start and the exit have a share too.
    let (both, split) = (hot + cold, 100.0 * hot / (hot + cold));
    ensure!(both > 95.0 && (split - HOT_SHARE).abs() < 3.0, "hot has {hot:.1}%, cold {cold:.1}%");
    Ok(format!("main;middle;hot {hot:.1}%, main;middle;cold {cold:.1}%"))
}

fn finds_the_kernel_too(output: &str) -> Result<String> {
    let event = samples(output)?;
    let user = finds_the_hot_loop(&event)?;
    // The kernel makes its random bytes with ChaCha.
    let mut symbols = items(&event["samples"]).iter().map(|row| text(&row["symbol"]));
    let kernel = symbols.find(|symbol| symbol.contains("chacha")).context("no `chacha` symbol")?;
    Ok(format!("{user}; {kernel}"))
}
