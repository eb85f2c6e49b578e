//! What records mean, on files that are assembled to show one thing each.

use wperf_formats::perf::file::{self, Options};
use wperf_formats::perf::sample_type::*;
use wperf_formats::perf::{kind, read_format};
use wperf_profile::unwind::{StackCopy, Unwinder};
use wperf_profile::{
    AddressSpace, Caller, Frame, Identity, Profile, Role, RuntimeAddress, Sample, StackEnd,
};

use super::assemble::*;
use super::{read, stack, stacks};

fn app() -> Records {
    Records::default().exec(1, 7, "app").mmap(2, 7, 0x1000, "/bin/app")
}

#[test]
fn a_sample_sees_the_mappings_of_its_own_time() {
    let first_core = app().sample(30, 7, 0x5010).sample(50, 7, 0x5020).round();
    let both = first_core.mmap(20, 7, 0x5000, "/old.so").mmap(40, 7, 0x5000, "/new.so").round();
    assert_eq!(stacks(&both.file()), ["old.so+10", "new.so+20"]);
    assert_eq!(stacks(&both.pipe()), ["old.so+10", "new.so+20"]);
}

#[test]
fn compression_keeps_rounds_whole() {
    // Each library is mapped on a core whose buffer is emptied late in the next round.
    let round = |index: u64| {
        let samples = (10..18).fold(Records::default(), |records, step| {
            records.sample(100 * index + 100 + step, 7, 0x5000)
        });
        samples.mmap(100 * index + 5, 7, 0x5000, &format!("/{index}.so"))
    };
    let rounds: Vec<_> = (0..40).map(round).collect();
    let expected: Vec<_> = (0..8 * 40).map(|at| format!("{}.so+0", (at / 8 + 1).min(39))).collect();
    for outer_kind in [kind::COMPRESSED, kind::COMPRESSED2] {
        let file = compressed(&rounds, outer_kind).file();
        assert_eq!(stacks(&file), expected);
        assert_eq!(read(&file).0.warnings, [""; 0]);
    }
}

#[test]
fn a_fork_inherits_mappings_and_an_exec_drops_them() {
    let forked = app().fork(3, 7, 8).sample(4, 8, 0x1010);
    let file = forked.exec(5, 8, "child").sample(6, 8, 0x1010).sample(7, 7, 0x1010).file();
    assert_eq!(stacks(&file), ["app+10", "+1010", "app+10"]);
    let (profile, samples) = read(&file);
    let names = samples.iter().map(|sample| &*profile.threads[sample.thread.unwrap()].name);
    assert_eq!(names.collect::<Vec<_>>(), ["app", "child", "app"]);
    assert_eq!(profile.modules[profile.run.main_module.unwrap()].path, "/bin/app");
    assert_eq!(samples.iter().map(|it| it.time.unwrap()).collect::<Vec<_>>(), [0, 2, 3]);
}

#[test]
fn call_chains_cross_from_the_kernel_and_end_at_junk() {
    const TEXT: u64 = 0xffff_0000_0000_0000;
    let file = (app().mmap(0, u32::MAX, TEXT, "[kernel.kallsyms]_text"))
        .chain(3, 7, KERNEL, TEXT, &[KERNEL_MARKER, TEXT, TEXT + 9, USER_MARKER, 0x1020, 0x1031])
        .chain(4, 7, USER, 0x1010, &[USER_MARKER, 0x1010, 0x1021, 0xdead_beef, 0x1031])
        // A precise sample, whose interrupt came once the kernel had been entered.
        .chain(5, 7, USER, 0x1010, &[KERNEL_MARKER, TEXT, USER_MARKER, 0x1012, 0x1021])
        .file();
    let kernel = "[kernel.kallsyms]+ffff000000000000 [kernel.kallsyms]+ffff000000000008";
    let from_kernel = format!("{kernel} app+20 app+30");
    assert_eq!(read(&file).0.run.kernel_symbol.as_deref(), Some("_text"));
    assert_eq!(stacks(&file), [&*from_kernel, "app+10 app+20 ...", "app+10 app+20"]);
}

#[test]
fn a_copy_of_the_stack_goes_to_the_unwinder() {
    struct FirstWord;
    impl Unwinder for FirstWord {
        fn unwind(
            &mut self,
            _: &Profile,
            space: &AddressSpace,
            stack: StackCopy,
            callers: &mut Vec<Frame>,
        ) -> StackEnd {
            let registers = stack.registers;
            assert_eq!([registers.sp, registers.pc], [0x1007, 0x1008]);
            let [rdx, rbx, rbp, r15] = [1, 3, 6, 15].map(|number| registers.get(number).unwrap());
            assert_eq!([rbx, rdx, rbp, r15], [0x1001, 0x1003, 0x1006, 0x1013]);
            let address = u64::from_le_bytes(stack.bytes.try_into().expect("only the used part"));
            callers.push(space.frame(RuntimeAddress(address), Role::Caller));
            StackEnd::Root
        }
    }
    let mut event = attr(0, USUAL_FIELDS | REGS_USER | STACK_USER, 0);
    event[10] = 0xff_0fff;
    let mut words = vec![1, 0x1008, task(7), 3, 100, 0, 2];
    words.extend((0x1000..0x1014).chain([16, 0x1041, 0, 8]));
    let file = app().raw(kind::SAMPLE, USER, &bytes_of(&words)).file_of(&[event]);

    let mut samples = Vec::new();
    let options = Options { unwinder: Some(Box::new(FirstWord)), ..Options::default() };
    let profile = file::read(&file, options, &mut samples).unwrap();
    assert_eq!(stack(&profile, &samples[0]), "app+8 app+40");
    assert_eq!(stacks(&file), ["app+8 ..."]);
}

#[test]
fn a_leaders_sample_stands_for_the_growth_of_each_counter() {
    let format = read_format::GROUP | read_format::ID | read_format::TOTAL_TIME_ENABLED;
    let events = [0, 1].map(|config| attr(config, IDENTIFIER | IP | TID | TIME | READ, format));
    let sample = |records: Records, [time, cycles, instructions]: [u64; 3]| {
        let words = [1, 0x1010, task(7), time, 2, 999, cycles, 1, instructions, 2];
        records.raw(kind::SAMPLE, USER, &bytes_of(&words))
    };
    let records = [[3, 100, 40], [4, 250, 40], [5, 300, 90]].into_iter().fold(app(), sample);
    let (profile, samples) = read(&records.file_of(&events));
    let rows = samples.iter().map(|it| format!("{} {}", profile.events[it.event].name, it.weight));
    let expected = ["cycles 100", "instructions 40", "cycles 150", "cycles 50", "instructions 50"];
    assert_eq!(rows.collect::<Vec<_>>(), expected);
}

#[test]
fn losses_are_counted_once() {
    let file = (app().timed(3, kind::LOST, 0, &[1, 30], None))
        .timed(4, kind::LOST_SAMPLES, 0, &[2], None)
        .timed(5, kind::THROTTLE, 0, &[5, 1, 1], None)
        .timed(0, kind::LOST_SAMPLES, 0, &[35], None)
        .file();
    let losses = read(&file).0.run.losses;
    assert_eq!([losses.dropped_samples, losses.throttles], [37, 1]);
}

#[test]
fn the_last_part_of_a_run_has_only_its_own_losses() {
    const COMMAND_LINE: u64 = 11;
    let lost_with = |flag: &[u8; 16]| {
        let feature = [&bytes_of(&[COMMAND_LINE, 16 << 32 | 1])[..], flag].concat();
        let records = (app().raw(kind::HEADER_FEATURE, 0, &feature))
            .timed(3, kind::LOST, 0, &[1, 30], None)
            .timed(0, kind::LOST_SAMPLES, 0, &[500], None);
        read(&records.pipe()).0.run.losses.dropped_samples
    };
    assert_eq!([b"--switch-output\0", b"--switch-events\0"].map(lost_with), [30, 500]);
}

#[test]
fn a_mapping_carries_its_own_build_id() {
    const HAS_BUILD_ID: u16 = 1 << 14;
    let words = [task(7), 0x5000, 0x1000, 0x3000, 0xddcc_bbaa_0000_0004, 0, 0, 5];
    let records = app().timed(3, kind::MMAP2, USER | HAS_BUILD_ID, &words, Some("/a.so (deleted)"));
    let (profile, samples) = read(&records.sample(4, 7, 0x5010).file());
    assert_eq!(stack(&profile, &samples[0]), "a.so+3010");
    let module = &profile.modules[profile.leaf(samples[0].stack).module];
    assert_eq!(module.identity, Identity::BuildId(vec![0xaa, 0xbb, 0xcc, 0xdd]));
}

#[test]
fn events_of_one_name_stay_apart() {
    let (profile, _) = read(&app().file_of(&[attr(0, USUAL_FIELDS, 0); 2]));
    let names: Vec<_> = profile.events.iter().map(|(_, event)| &event.name).collect();
    assert_eq!(names, ["cycles", "cycles #2"]);
}

#[test]
fn on_arm_the_link_register_gives_the_caller_of_a_leaf() {
    /// The code below 0x1010 is a leaf's.
    struct Leaves;
    impl Unwinder for Leaves {
        fn unwind(
            &mut self,
            _: &Profile,
            space: &AddressSpace,
            stack: StackCopy,
            callers: &mut Vec<Frame>,
        ) -> StackEnd {
            let lr = stack.registers.get(30).unwrap();
            let caller = space.frame(RuntimeAddress(lr), Role::Caller);
            callers.extend((stack.registers.pc < 0x1010).then_some(caller));
            StackEnd::Cut
        }
    }
    const ARCH_FEATURE: u64 = 6;
    let mut event = attr(0, USUAL_FIELDS | REGS_USER, 0);
    event[10] = 1 << 30;
    let arch = [&bytes_of(&[ARCH_FEATURE])[..], &12u32.to_le_bytes(), b"aarch64\0\0\0\0\0"];
    let start = app().raw(kind::HEADER_FEATURE, 0, &arch.concat());
    let sample = |records: Records, [pc, lr]: [u64; 2]| {
        let words = [1, pc, task(7), 3, 100, 3, USER_MARKER, pc, 0x1041, 2, lr];
        records.raw(kind::SAMPLE, USER, &bytes_of(&words))
    };
    let records =
        [[0x1008, 0x1021], [0x1008, 0x1041], [0x1018, 0x1021]].into_iter().fold(start, sample);

    let mut samples = Vec::new();
    let options = Options { unwinder: Some(Box::new(Leaves)), ..Options::default() };
    let profile = file::read(&records.file_of(&[event]), options, &mut samples).unwrap();
    let stacks: Vec<_> = samples.iter().map(|sample| stack(&profile, sample)).collect();
    assert_eq!(stacks, ["app+8 app+20 app+40", "app+8 app+40", "app+18 app+40"]);
}

#[test]
fn a_chain_that_ends_where_it_began_is_cut() {
    let chain = |records: Records, callers: &[u64]| {
        records.chain(3, 7, USER, 0x1010, &[&[USER_MARKER, 0x1010], callers].concat())
    };
    let (profile, samples) = read(&chain(chain(app(), &[]), &[0x1021]).file());
    let is_cut = |sample: &Sample| profile.stacks[sample.stack].caller == Caller::Cut;
    assert_eq!(samples.iter().map(is_cut).collect::<Vec<_>>(), [true, false]);
}
