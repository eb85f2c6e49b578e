//! Made-up machines, with the files and formats that Linux's drivers write.

use wperf_pmu::{Catalog, parse_event};
use wperf_testkit::TempDir;

use super::*;
use crate::machine::Status;

struct Machine {
    sysfs: Sysfs,
    _root: TempDir,
}

impl Machine {
    /// Each line is a path and its text. Paths outside `sys` and `proc` are under the PMUs' folder.
    fn new(files: &str) -> Self {
        let root = wperf_testkit::scratch();
        for (path, text) in files.lines().filter_map(|line| line.trim().split_once(' ')) {
            let is_whole = path.starts_with("sys/") || path.starts_with("proc/");
            let path = root
                .path()
                .join(if is_whole { "" } else { "sys/bus/event_source/devices" })
                .join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        }
        Self { sysfs: Sysfs::at(root.path()), _root: root }
    }

    fn catalog(&self) -> Catalog {
        let is_arm = !self.sysfs.core_kinds(&[]).is_empty();
        Catalog {
            aliases: self.sysfs.aliases(),
            ..Catalog::for_cpu(self.sysfs.host(&[]).cpu.midr, is_arm)
        }
    }

    fn resolve(&self, text: &str) -> Result<Vec<PerfEvent>, ResolveError> {
        self.sysfs.resolve(&parse_event(&self.catalog(), text).unwrap())
    }

    /// The type and first word of each event that `text` opens.
    fn configs(&self, text: &str) -> Vec<(u32, u64)> {
        self.resolve(text).unwrap().iter().map(|event| (event.perf_type, event.config[0])).collect()
    }

    fn failure(&self, text: &str) -> String {
        self.resolve(text).unwrap_err().to_string()
    }
}

const SERVER: &str = "
    sys/devices/system/cpu/online 0-1
    sys/devices/system/cpu/cpu0/regs/identification/midr_el1 0x00000000413fd0c1
    sys/devices/system/cpu/cpu1/regs/identification/midr_el1 0x00000000413fd0c1
    armv8_pmuv3_0/type 8
    armv8_pmuv3_0/cpus 0-1
    armv8_pmuv3_0/format/event config:0-15
    armv8_pmuv3_0/format/long config1:0
    armv8_pmuv3_0/events/cpu_cycles event=0x0011
    armv8_pmuv3_0/events/inst_retired event=0x0008
    arm_spe_0/type 9
    arm_spe_0/cpumask 0-1
    arm_dsu_10/type 21
    arm_dsu_10/cpumask 1
    arm_dsu_10/format/event config:0-31
    arm_dsu_10/events/l3d_cache event=0x2b
    arm_dsu_2/type 20
    arm_dsu_2/cpumask 0
    arm_dsu_2/format/event config:0-31
    arm_dsu_2/events/l3d_cache event=0x2b
    arm_dmc620_10008c000/type 30
    arm_dmc620_10008c000/cpumask 0
    arm_dmc620_10008c000/format/event config2:3-8
    arm_dmc620_10008c000/format/clkdiv2 config2:9
    arm_cmn_0/type 40
    arm_cmn_0/cpumask 0
    arm_cmn_0/format/type config:0-15
    arm_cmn_0/format/eventid config:16-26
    arm_cmn_0/events/hnf_cache_miss type=0x5,eventid=0x1
    arm_cmn_0/events/watchpoint type=0x7770,eventid=?";

const PHONE: &str = "
    sys/devices/system/cpu/online 0-1
    sys/devices/system/cpu/cpu0/regs/identification/midr_el1 0x00000000412fd050
    sys/devices/system/cpu/cpu1/regs/identification/midr_el1 0x00000000414fd0b0
    armv8_cortex_a55/type 8
    armv8_cortex_a55/cpus 0
    armv8_cortex_a55/events/cpu_cycles event=0x0011
    armv8_cortex_a55/events/ld_retired event=0x0006
    armv8_cortex_a76/type 9
    armv8_cortex_a76/cpus 1
    armv8_cortex_a76/events/cpu_cycles event=0x0011";

const DESKTOP: &str = "
    proc/cpuinfo vendor_id\t: AuthenticAMD
    cpu/type 4
    cpu/format/event config:0-7,32-35
    cpu/format/umask config:8-15
    cpu/format/inv config:23
    cpu/events/mem-loads event=0xcd,umask=0x1
    power/type 11
    power/cpumask 0
    power/format/event config:0-7
    power/events/energy-pkg event=0x02
    power/events/energy-pkg.scale 2.5e-10
    power/events/energy-pkg.unit Joules
    sys/kernel/tracing/events/sched/sched_switch/id 316";

#[test]
fn an_arm_core_counts_only_the_events_that_it_has() {
    let server = Machine::new(SERVER);
    assert_eq!(server.sysfs.host(&[]).cpu.description, "Neoverse N1 r3p1");
    assert_eq!(server.configs("inst_retired"), [(8, 0x08)]);
    assert_eq!(server.configs("ld_spec"), [(8, 0x70)]);
    assert_eq!(server.configs("cycles"), [(0, 0)]);
    for lacking in ["l1d_cache", "r4", "sample_pop", "sve_inst_spec"] {
        assert!(server.failure(lacking).contains("does not implement"), "{lacking}");
    }
    assert_eq!(server.resolve("cpu/event=4,long/").unwrap()[0].config, [4, 1, 0, 0]);

    let listed = server.sysfs.core_events(&server.catalog());
    let is_listed = |name| listed.iter().any(|event| event.name == name);
    assert!(is_listed("inst_retired") && is_listed("ld_spec") && !is_listed("l1d_cache"));
}

#[test]
fn a_device_is_counted_on_each_of_its_instances() {
    let server = Machine::new(SERVER);
    for text in ["/dsu/l3d_cache", "arm_dsu/l3d_cache/", "arm_dsu/event=0x2b/"] {
        assert_eq!(server.configs(text), [(20, 0x2b), (21, 0x2b)], "{text}");
    }
    assert_eq!(server.configs("arm_dsu_10/l3d_cache/"), [(21, 0x2b)]);
    assert!(server.failure("/dsu/l1d_cache").contains("does not implement"));
    assert_eq!(server.resolve("/dmc_clkdiv2/rdwr").unwrap()[0].config[2], 0x12 << 3 | 1 << 9);
    assert_eq!(server.resolve("/dmc_clk/request").unwrap()[0].config[2], 1 << 3);
    assert_eq!(server.configs("arm_cmn/hnf_cache_miss/"), [(40, 0x1_0005)]);
    assert_eq!(server.configs("arm_cmn/eventid=2,watchpoint/"), [(40, 0x2_7770)]);
    assert!(server.failure("arm_cmn/watchpoint/").contains("needs a value for 'eventid'"));

    let listed = server.sysfs.device_events();
    assert_eq!(listed.len(), 1 + 3 + 26 + 2);
    assert!(
        listed
            .iter()
            .all(|event| event.name.contains("watchpoint") || server.resolve(&event.name).is_ok())
    );
}

#[test]
fn big_and_little_cores_each_get_their_own_event() {
    let phone = Machine::new(PHONE);
    assert_eq!(phone.configs("cycles"), [(8, 0x11), (9, 0x11)]);
    assert_eq!(phone.configs("L1-dcache-loads"), [(3, 8 << 32), (3, 9 << 32)]);
    let little_only: Vec<_> =
        phone.resolve("ld_retired").unwrap().into_iter().map(|e| e.cpus).collect();
    assert_eq!(little_only, [Some(vec![0])]);

    assert_eq!(phone.sysfs.host(&[]).cpu.midr, None);
    assert_eq!(phone.sysfs.host(&[1]).cpu.midr, Some(0x414f_d0b0));
    let finding = phone.sysfs.check_core_kinds().unwrap().finding;
    assert_eq!(finding, "Cortex-A55 r2p0 (-c 0), Cortex-A76 r4p0 (-c 1)");
}

#[test]
fn an_arm_code_never_reaches_another_cpu() {
    let desktop = Machine::new(DESKTOP);
    assert_eq!(desktop.sysfs.host(&[]).cpu.vendor, "AuthenticAMD");
    assert!(desktop.failure("ld_spec").contains("not an Arm CPU"));
    assert_eq!(desktop.configs("cpu_cycles"), [(0, 0)]);
    assert_eq!(desktop.configs("r70"), [(4, 0x70)]);
}

#[test]
fn terms_are_packed_as_the_formats_say() {
    let desktop = Machine::new(DESKTOP);
    assert_eq!(desktop.configs("cpu/event=0x1c2,umask=3,inv/"), [(4, 0x1_0080_03c2)]);
    assert_eq!(desktop.configs("cpu/config=0xffffffffffffffff/"), [(4, u64::MAX)]);
    assert_eq!(desktop.configs("mem-loads"), [(4, 0x1cd)]);
    assert!(desktop.failure("cpu/event=0x1000/").ends_with("use 0-4095"));
    assert!(desktop.failure("cpu/umsk=1/").ends_with("its terms are: event, inv, umask"));
    assert!(desktop.failure("cpu/nothing/").starts_with("unknown event name"));
    let energy = desktop.resolve("power/energy-pkg/").unwrap().remove(0);
    assert_eq!((energy.kind, energy.scale), (PmuKind::Uncore, Some(2.5e-10)));
    assert_eq!(energy.unit.unwrap(), "Joules");
}

#[test]
fn tracepoints_are_found_by_their_ids() {
    let desktop = Machine::new(DESKTOP);
    assert_eq!(desktop.configs("sched:sched_switch"), [(2, 316)]);
    assert!(desktop.failure("sched:nothing").starts_with("unknown event name: sched:nothing; `"));
    assert!(Machine::new("").failure("sched:sched_switch").contains("mount -t tracefs"));
}

#[test]
fn without_a_pmu_only_the_kernels_events_resolve() {
    let bare = Machine::new("software/type 1");
    assert_eq!(bare.configs("task-clock"), [(1, 1)]);
    for text in ["cycles", "ld_spec", "r1b", "LLC-loads", "cpu/event=1/"] {
        let error = bare.resolve(text).unwrap_err();
        assert!(error.is_unsupported() && error.to_string().contains("no PMU"), "{text}");
    }
    assert!(bare.failure("/dsu/l3d_cache").contains("the PMU 'arm_dsu'"));
}

#[test]
fn each_obstacle_has_its_remedy() {
    let locked = Machine::new(&format!(
        "{PHONE}
        sys/class/dmi/id/sys_vendor QEMU
        proc/kallsyms 0000000000000000 T _text
        proc/sys/kernel/yama/ptrace_scope 1"
    ));
    let sysfs = &locked.sysfs;
    for (check, remedy) in [
        (sysfs.check_spe(), "bare-metal"),
        (Machine::new(PHONE).sysfs.check_spe(), "modprobe arm_spe_pmu"),
        (sysfs.explain_no_pmu(), "This is a virtual machine"),
        (sysfs.check_kernel_symbols(), "kptr_restrict=0"),
        (sysfs.check_timer(), "ptrace_scope=0"),
        (sysfs.check_tracepoints(), "mount -t tracefs"),
    ] {
        assert!(check.remedy.as_ref().is_some_and(|text| text.contains(remedy)), "{check:?}");
    }
    let open = Machine::new(&format!("{SERVER}\nproc/kallsyms ffff800080000000 T _text"));
    assert_eq!(
        [open.sysfs.check_spe().status, open.sysfs.check_kernel_symbols().status],
        [Status::Ok; 2]
    );
    assert_eq!(open.sysfs.check_uncore().unwrap().finding, "arm_cmn, arm_dmc620, arm_dsu");
}

proptest::proptest! {
    #![proptest_config(wperf_testkit::seeded(200))]

    #[test]
    fn a_field_of_any_format_is_refused_or_holds_its_largest_value(
        format in r"config[14]?:([0-9]{1,2}(-[0-9]{1,2})?,?){0,3}|[!-~]{1,8}",
    ) {
        let machine = Machine::new(&format!("odd/type 9\nodd/format/field {format}"));
        let (pmu, mut config) = (machine.sysfs.pmu("odd").unwrap(), [0; 4]);
        let max = pmu.term_max("field");
        assert_eq!(pmu.set_term(&mut config, "field", max.unwrap_or(0)).is_ok(), max.is_some());
        assert_eq!(config == [0; 4], max.unwrap_or(0) == 0);
    }
}
