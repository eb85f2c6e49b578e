//! Plans for branch records and for loads and stores, on made-up machines.
//!
//! perf takes the same sysfs from `SYSFS_PATH`, and prints the first attributes that it tries.

use std::collections::HashMap;
use std::process::Command;
use std::{fs, io};

use wperf_formats::perf::branch_type;
use wperf_pmu::{Catalog, parse_integer, parse_sampling};
use wperf_testkit::TempDir;

use super::*;
use crate::target::Target;

/// A PMU's name, and its files as `PATH TEXT` with `;` between them.
type Device<'a> = (&'a str, &'a [&'a str]);

const INTEL: &str = "format/event config:0-7;format/umask config:8-15;format/ldlat config1:0-15;\
                     caps/branches 32";
const BIG: &str = "type 4;events/mem-loads event=0xcd,umask=0x1,ldlat=3;\
                   events/mem-stores event=0xd0,umask=0x82";
const AUX: &str = "events/mem-loads-aux event=0x03,umask=0x82";
const ATOM: &str = "type 10;cpus 1;events/mem-loads event=0xd0,umask=0x5,ldlat=3;\
                    events/mem-stores event=0xd0,umask=0x6";
const AMD: &str = "type 4;format/event config:0-7,32-35;caps/branches 16";
const IBS: &str = "type 11;format/cnt_ctl config:19";
const SPE: &str = "type 9;cpumask 0-1;format/ts_enable config:0;format/load_filter config:33;\
                   format/store_filter config:34";

const SKYLAKE: &[Device] = &[("cpu", &[INTEL, BIG])];
const SAPPHIRE_RAPIDS: &[Device] = &[("cpu", &[INTEL, BIG, AUX])];
const ALDER_LAKE: &[Device] =
    &[("cpu_atom", &[INTEL, ATOM]), ("cpu_core", &[INTEL, BIG, AUX, "cpus 0"])];
const ZEN3: &[Device] = &[("cpu", &[AMD, "events/branch-brs event=0xc4"]), ("ibs_op", &[IBS])];
const ZEN4: &[Device] = &[("cpu", &[AMD]), ("ibs_op", &[IBS, "format/swfilt config2:0"])];
const ARM: &[Device] =
    &[("armv8_pmuv3_0", &["type 8;cpus 0-1;caps/branches 32"]), ("arm_spe_0", &[SPE])];

struct Machine(TempDir);

impl Machine {
    fn new(devices: &[Device]) -> Self {
        let machine = Self(wperf_testkit::scratch());
        let put = |path: String, text: &str| {
            let path = machine.0.path().join("sys").join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        for list in ["online", "possible", "present"] {
            put(format!("devices/system/cpu/{list}"), "0-1");
        }
        for (name, files) in devices {
            for (path, text) in files.join(";").split(';').filter_map(|it| it.split_once(' ')) {
                put(format!("bus/event_source/devices/{name}/{path}"), text);
            }
        }
        machine
    }

    fn sysfs(&self) -> Sysfs {
        Sysfs::at(self.0.path())
    }

    /// The plan, where the kernel takes the events that pass `takes`.
    fn plan(&self, request: &Request, takes: fn(&Attr) -> bool) -> Result<Vec<Planned>, String> {
        let open = &|variant: &Variant| match takes(&variant.attr) {
            true => Ok(()),
            false => Err(OpenError::Unsupported(io::ErrorKind::Unsupported.into())),
        };
        let template = Template(Attr { sample_type: COMMON_FIELDS, ..perf_event::dummy() });
        let planner = Planner { request, sysfs: &self.sysfs(), template, open };
        planner.events().map_err(|error| error.to_string())
    }

    /// Every event that would be opened, each leader before its member.
    fn attrs(&self, request: &Request) -> Vec<Attr> {
        let variants = self.plan(request, |_| true).unwrap().into_iter().flat_map(|it| it.variants);
        variants
            .map(|it| it.attrs())
            .flat_map(|(it, leader)| leader.into_iter().chain([it]))
            .collect()
    }

    /// The fields of the first event of `perf record FLAGS`. It leaves out those that are 0.
    fn perf(&self, flags: &str) -> Option<HashMap<String, String>> {
        let folder = wperf_testkit::tool("perf-6.12")?;
        let libraries = format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH);
        let mut perf = Command::new(folder.join("usr/bin/perf"));
        perf.env("LD_LIBRARY_PATH", folder.join(libraries)).current_dir(self.0.path());
        perf.env("SYSFS_PATH", self.0.path().join("sys")).env("HOME", self.0.path());
        // Else it reads its tables for the real CPU, and complains among the fields.
        perf.env("PERF_CPUID", "GenuineIntel-0-0-0");
        let output = perf.args(["record", "-vv"]).args(flags.split(' ')).arg("true").output();
        let text = String::from_utf8(output.unwrap().stderr).unwrap();
        // On a hybrid machine, probes of the kernel come first.
        let attrs = text.split("perf_event_attr:\n").skip(1).find(|it| it.contains("sample_freq"));
        let fields = attrs.unwrap_or_else(|| panic!("{text}"));
        let field = |line: &str| {
            let (name, value) = line.trim().split_once("  ")?;
            let name = name.trim_end_matches(" }").rsplit(' ').next()?;
            Some((name.into(), value.split_whitespace().next()?.into()))
        };
        Some(fields.lines().map_while(field).collect())
    }

    /// Checks our events against perf's, for each of its command lines in turn.
    #[track_caller]
    fn assert_agrees(&self, request: &Request, perf_flags: &[&str]) {
        let attrs = self.attrs(request);
        assert_eq!(attrs.len(), perf_flags.len(), "{perf_flags:?}");
        for (attr, flags) in attrs.iter().zip(perf_flags) {
            let Some(theirs) = self.perf(flags) else { return };
            for (name, ours) in [
                ("type", attr.type_.into()),
                ("config", attr.config),
                // perf ORs the `ldlat` that was given into the event's own, so its 30 becomes 31.
                ("config1", if attr.config1 == 0 { 0 } else { attr.config1 | 3 }),
                ("config2", attr.config2),
                ("freq", attr.freq()),
                ("sample_freq", attr.sample_period),
                ("precise_ip", attr.precise_ip()),
                ("exclude_user", attr.exclude_user()),
                ("exclude_kernel", attr.exclude_kernel()),
                ("exclude_hv", attr.exclude_hv()),
            ] {
                let number = theirs.get(name).map_or(Some(0), |text| parse_integer(text));
                assert_eq!(Some(ours), number, "{name} of {flags}: {theirs:?}");
            }
            let bits = |name: &str, known: &[(&str, u64)]| -> u64 {
                let words = theirs.get(name).into_iter().flat_map(|text| text.split('|'));
                words.map(|word| known.iter().find(|it| it.0 == word).expect(word).1).sum()
            };
            let fields = bits("sample_type", FIELDS) & !sample_type::ID | COMMON_FIELDS;
            assert_eq!(attr.sample_type, fields, "{flags}: {theirs:?}");
            assert_eq!(attr.branch_sample_type, bits("branch_sample_type", KINDS), "{flags}");
        }
    }
}

macro_rules! by_name {
    ($module:ident: $($name:ident)*) => { &[$((stringify!($name), $module::$name)),*] };
}

const FIELDS: &[(&str, u64)] = by_name!(sample_type: IP TID TIME ADDR ID IDENTIFIER CPU PERIOD BRANCH_STACK DATA_SRC WEIGHT_STRUCT);
const KINDS: &[(&str, u64)] = by_name!(branch_type: USER KERNEL HV ANY ANY_CALL ANY_RETURN IND_CALL
    ABORT_TX IN_TX NO_TX COND IND_JUMP CALL NO_FLAGS NO_CYCLES TYPE_SAVE HW_INDEX PRIV_SAVE);

fn request(events: &[&str]) -> Request {
    let events = Vec::from_iter(events.iter().map(|&event| event.to_owned()));
    let events = parse_sampling(&Catalog::for_cpu(None, true), &events).unwrap();
    Request { events, ..Request::new(Target::Process(1)) }
}

fn branches(filter: &str, events: &[&str]) -> Request {
    Request { branches: Some(filter.parse().unwrap()), ..request(events) }
}

fn memory(events: &[&str]) -> Request {
    Request { memory: true, ..request(events) }
}

#[test]
fn branch_records_are_asked_for_as_perf_asks() {
    for devices in [SKYLAKE, ZEN4, ARM] {
        Machine::new(devices).assert_agrees(&branches("any", &[]), &["-b -e cycles:u"]);
    }
    // perf names a kind of core in `cycles` only if the real kernel takes that, so this is raw.
    let hybrid = ["-b -e cpu_atom/event=0x3c/u", "-b -e cpu_core/event=0x3c/u"];
    Machine::new(ALDER_LAKE).assert_agrees(&branches("any", &["cpu/event=0x3c/"]), &hybrid);
    let cycles = Machine::new(ALDER_LAKE).attrs(&branches("any", &[]));
    let cycles = Vec::from_iter(cycles.iter().map(|it| (it.config >> 32, it.branch_sample_type)));
    assert_eq!(cycles, [(10, branch_type::ANY), (4, branch_type::ANY)]);
    Machine::new(ZEN3).assert_agrees(&branches("any", &[]), &["-b -c 200003 -e cpu/branch-brs/u"]);
    for filter in [
        "any_call,u,save_type,no_flags,in_tx,ind_jmp",
        "any_ret,k,save_type,no_cycles,no_tx,call",
        "cond,hv,hw_index,no_flags,no_cycles,abort_tx",
        "ind_call,priv,u,k,in_tx,call,hw_index",
    ] {
        let request = Request { kernel_mode: true, ..branches(filter, &["branches:pp"]) };
        Machine::new(SKYLAKE).assert_agrees(&request, &[&format!("-j {filter} -e branches:pp")]);
    }
}

/// The events are those that `perf mem record` passes to `perf record`. It chooses them by the
/// real CPU's maker, so it cannot be asked itself.
#[test]
fn loads_and_stores_are_asked_for_as_perf_asks() {
    let assert_agrees = |devices, request: Request, events: &[&str]| {
        let flags = Vec::from_iter(events.iter().map(|event| format!("-W -d -e {event}")));
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        Machine::new(devices).assert_agrees(&request, &flags);
    };
    let (loads, stores) = ("cpu/mem-loads,ldlat=30/Pu", "cpu/mem-stores/Pu");
    let group = "{cpu/mem-loads-aux/,cpu/mem-loads,ldlat=30/}:Pu";
    assert_agrees(SKYLAKE, memory(&[]), &[loads, stores]);
    assert_agrees(SAPPHIRE_RAPIDS, memory(&[]), &[group, loads, stores]);
    let every_load = memory(&["cpu/mem-loads,ldlat=3/"]);
    assert_agrees(SAPPHIRE_RAPIDS, every_load, &[group, "cpu/mem-loads,ldlat=3/Pu"]);

    let hybrid =
        [("atom", loads), ("core", group), ("core", loads), ("atom", stores), ("core", stores)]
            .map(|(kind, event)| event.replace("cpu/", &format!("cpu_{kind}/")));
    assert_agrees(ALDER_LAKE, memory(&[]), &hybrid.each_ref().map(String::as_str));
    assert_agrees(ZEN3, memory(&[]), &["ibs_op//"]);
    assert_agrees(ZEN4, memory(&[]), &["ibs_op/swfilt=1/u"]);
    assert_agrees(ZEN4, Request { kernel_mode: true, ..memory(&[]) }, &["ibs_op//"]);
}

#[test]
fn spes_loads_and_stores_are_asked_for_as_perf_asks() {
    let machine = Machine::new(ARM);
    let plan = crate::spe::Plan::new(&machine.sysfs(), &memory(&[crate::spe::LOADS_AND_STORES]));
    let plan = plan.unwrap().unwrap();
    let event = "-e arm_spe_0/ts_enable=1,load_filter=1,store_filter=1/";
    let Some(theirs) = machine.perf(event) else { return };
    let theirs = ["type", "config"].map(|name| parse_integer(&theirs[name]).unwrap());
    assert_eq!([plan.perf_type.into(), plan.config[0]], theirs);
}

#[test]
fn a_leader_starts_its_group_and_an_old_ibs_says_that_it_sees_the_kernel() {
    let attrs = Machine::new(SAPPHIRE_RAPIDS).attrs(&memory(&[]));
    assert_eq!(Vec::from_iter(attrs.iter().map(Attr::disabled)), [1, 0, 1]);
    let warning = |it| Machine::new(it).plan(&memory(&[]), |_| true).unwrap().remove(0).warning;
    assert!(warning(ZEN3).unwrap().contains("include the kernel") && warning(ZEN4).is_none());
}

#[test]
fn an_old_kernel_or_core_gives_what_it_has() {
    let takes = |it: &Attr| it.sample_type & sample_type::WEIGHT_STRUCT == 0 && it.precise_ip() < 3;
    let attr = Machine::new(SKYLAKE).plan(&memory(&[]), takes).unwrap()[0].variants[0].attr;
    assert_eq!((attr.sample_type & sample_type::WEIGHT != 0, attr.precise_ip()), (true, 2));
}

#[test]
fn what_a_machine_lacks_is_named() {
    let virtual_pmu: &[Device] = &[("cpu", &[INTEL, BIG, "caps/branches 0"])];
    let no_pebs: &[Device] = &[("cpu", &["type 4"])];
    let at_a_rate = Request { frequency: Some(99), ..branches("any", &[]) };
    for (devices, request, expected) in [
        (&[][..], branches("any", &[]), "cannot record branches: it shows no hardware counters"),
        (&[], memory(&[]), "cannot sample loads and stores: it shows no hardware counters"),
        (virtual_pmu, branches("any", &[]), "cannot record branches: the PMU 'cpu' has none"),
        (virtual_pmu, memory(&[]), "cannot sample loads and stores: its PMU refuses precise"),
        (no_pebs, memory(&[]), "Linux shows no mem-loads event"),
        (ZEN4, branches("in_tx", &[]), "records branches, but not with this filter"),
        (ZEN3, branches("any", &["cycles"]), "only for `branch-brs`"),
        (ZEN3, at_a_rate, "only at a fixed period"),
        (SKYLAKE, branches("any", &["cpu-clock"]), "only a core's own events have branch records"),
        (SKYLAKE, memory(&["cpu-clock"]), "do not describe a load or a store"),
    ] {
        let takes = |it: &Attr| it.branch_sample_type == 0 && it.precise_ip() == 0;
        let error = Machine::new(devices).plan(&request, takes).err().unwrap();
        assert!(error.contains(expected), "{expected}: {error}");
    }
}
