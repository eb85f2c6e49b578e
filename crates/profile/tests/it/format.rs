use proptest::prelude::*;
use wperf_profile::format::{self, ReadError, Writer};
use wperf_profile::symbols::{Function, InlineFrame, SourceFile, SourceLine, Span};
use wperf_profile::*;

const BATCHES: u64 = 4;
const PER_BATCH: u64 = 25;

/// A recording whose every batch adds a module, a thread and stacks.
fn recording() -> (Vec<u8>, Profile, Vec<Sample>) {
    let mut writer = Writer::new(Vec::new()).unwrap();
    let (mut profile, mut all) = (Profile::default(), Vec::new());
    let event = profile.events.intern(Event::named("cpu-clock"));
    let mut outermost = None;
    for batch in 0..BATCHES {
        let identity = Identity::BuildId(vec![batch as u8; 20]);
        let module = Module { path: format!("/lib/{batch}.so"), identity, ..Module::default() };
        let placement = Placement { start: RuntimeAddress(batch << 32), offset: ModuleOffset(0) };
        let module = profile.load_module(module, placement);
        profile.run.main_module.get_or_insert(module);
        let thread = profile.threads.intern(Thread { tid: batch as u32, ..Thread::default() });
        let frame = |offset, role| Frame { module, offset: ModuleOffset(offset), role };
        let callers = [frame(99, Role::Caller), *outermost.get_or_insert(frame(7, Role::Caller))];
        let samples: Vec<_> = (0..PER_BATCH)
            .map(|index| {
                let end = if index % 7 == 0 { StackEnd::Cut } else { StackEnd::Root };
                let stack = profile.intern_stack(frame(index % 5, Role::Sampled), &callers, end);
                let data_address = (index % 2 == 0).then_some(u64::MAX - index);
                let operation = Operation { data_address, ..Operation::default() };
                let (from, to) = (profile.stacks[stack].frame, profile.frames.intern(callers[0]));
                let cycles = std::num::NonZeroU16::new(index as u16 % 3 * 30_000);
                let branch = Branch { from, to, outcome: BranchOutcome::Mispredicted, cycles };
                Sample {
                    branches: (index % 4 == 1).then(|| [branch; 2].into_iter().collect()),
                    load_bias: placement.bias(),
                    thread: (index % 3 != 0).then_some(thread),
                    core: (index % 4 != 0).then_some(index as u32 % 2),
                    time: Some(batch * PER_BATCH + index),
                    weight: u64::MAX / (index + 1),
                    operation: (index % 3 == 0).then(|| Box::new(operation)),
                    ..Sample::new(event, stack)
                }
            })
            .collect();
        writer.accept(&profile, &samples).unwrap();
        all.extend(samples);
    }
    let chain = vec![
        InlineFrame { function: 0, line: Some(SourceLine { file: 0, line: 12 }) },
        InlineFrame { function: 0, line: None },
    ];
    let symbols = ModuleSymbols {
        functions: vec![Function { name: "hot".into(), ..Function::default() }],
        files: vec![SourceFile { path: "hot.c".into(), hash: None }],
        spans: vec![Span { start: ModuleOffset(1), len: 3, chain }],
        ..ModuleSymbols::default()
    };
    profile.symbols.insert(profile.run.main_module.unwrap(), symbols);
    (writer.finish(&profile).unwrap(), profile, all)
}

fn read(bytes: &[u8]) -> (Profile, Vec<Sample>) {
    let mut samples = Vec::new();
    (format::read(bytes, &mut samples).unwrap(), samples)
}

/// Takes sums where the reader has them, and counts how many samples came singly.
#[derive(Default)]
struct Summing {
    sums: std::collections::BTreeMap<(EventId, StackId), (u64, u64)>,
    singly: usize,
}

impl SampleSink for Summing {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> std::io::Result<()> {
        self.singly += samples.len();
        for &Sample { event, stack, weight, .. } in samples {
            self.accept_sums(profile, &[StackSum { event, stack, samples: 1, weight }]);
        }
        Ok(())
    }

    fn wants(&self, _: &Profile) -> Wanted {
        Wanted::Sums
    }

    fn accept_sums(&mut self, _: &Profile, sums: &[StackSum]) {
        for sum in sums {
            let (samples, weight) = self.sums.entry((sum.event, sum.stack)).or_default();
            (*samples, *weight) = (*samples + sum.samples, weight.saturating_add(sum.weight));
        }
    }
}

#[test]
fn a_long_recordings_sums_are_those_of_its_samples_and_stand_in_only_while_it_is_whole() {
    let (_, profile, samples) = recording();
    let samples = Vec::from_iter(samples.into_iter().cycle().take(70_000));
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.accept(&profile, &samples).unwrap();
    let whole = writer.finish(&profile).unwrap();
    let chunk_at =
        |nth| memchr::memmem::find_iter(&whole, b"WPCHNK\x9d\x07\0").nth(nth).unwrap() - 1;
    let mut damaged = whole.clone();
    damaged[chunk_at(1) + 50] ^= 1;
    let shortened = [&whole[..chunk_at(1)], &whole[chunk_at(2)..]].concat();
    for (bytes, singly) in [(&whole, 0), (&damaged, 53_616), (&shortened, 53_616)] {
        let (mut found, mut expected) = (Summing::default(), Summing::default());
        let summed = format::read(bytes, &mut found).unwrap();
        let (profile, samples) = read(bytes);
        expected.accept(&profile, &samples).unwrap();
        assert_eq!((found.sums, found.singly, summed.run), (expected.sums, singly, profile.run));
    }
}

#[test]
fn much_code_is_read_only_where_it_is_wanted() {
    use wperf_profile::symbols::{Code, CodeBlock, Detail};

    let (_, mut profile, _) = recording();
    let code = Code::Bytes { bytes: vec![0x90; 1 << 17], targets: Vec::new() };
    let symbols = profile.symbols.values_mut().next().unwrap();
    symbols.detail = Detail::Code;
    let section = serde_json::json!({"name": ".text", "offset": 0, "stated": 0, "size": 1 << 17});
    symbols.sections.push(serde_json::from_value(section).unwrap());
    symbols.code.push(CodeBlock { start: ModuleOffset(0), stated: StatedAddress(0), code });
    let whole = symbols.clone();
    let bytes = Writer::new(Vec::new()).unwrap().finish(&profile).unwrap();
    let without_code = ModuleSymbols { detail: Detail::Lines, code: Vec::new(), ..whole.clone() };
    for (detail, expected) in [(Detail::Code, whole), (Detail::Lines, without_code)] {
        let read = format::read_for(detail, &bytes, &mut Vec::new()).unwrap();
        assert_eq!(
            (Vec::from_iter(read.symbols.into_values()), read.warnings),
            (vec![expected], vec![])
        );
    }
}

/// What a sample means, whatever IDs it has.
fn meaning(profile: &Profile, sample: &Sample) -> String {
    let leaf = profile.leaf(sample.stack);
    let (module, address) = (&profile.modules[leaf.module], profile.address_of(sample));
    format!("{module:?} {address:?} {} {:?}", sample.weight, sample.operation)
}

#[track_caller]
fn assert_none_is_wrong(profile: &Profile, samples: &[Sample], truth: &(Profile, Vec<Sample>)) {
    for sample in samples {
        let original = &truth.1[sample.time.unwrap() as usize];
        assert_eq!(meaning(profile, sample), meaning(&truth.0, original));
    }
}

#[test]
fn what_is_written_is_read() {
    let (bytes, written, samples) = recording();
    let (profile, read) = read(&bytes);
    assert_eq!(read, samples);
    assert_eq!((&profile.run, &profile.symbols), (&written.run, &written.symbols));
    assert_eq!(profile.placements, written.placements);
    assert!(profile.stacks.iter().eq(written.stacks.iter()));
    assert!(profile.frames.iter().eq(written.frames.iter()));
    assert!(profile.threads.iter().eq(written.threads.iter()));
    assert_eq!(profile.warnings, [""; 0]);
}

#[test]
fn every_prefix_is_a_recording_that_says_it_is_unfinished() {
    let (bytes, _, all) = recording();
    let mut counts = Vec::new();
    for len in 1..bytes.len() {
        let (profile, samples) = read(&bytes[..len]);
        assert_eq!(samples, all[..samples.len()]);
        assert!(profile.warnings[0].contains("unfinished"), "cut at {len}");
        counts.push(samples.len() as u64);
    }
    counts.dedup();
    assert!(counts.into_iter().eq((0..=BATCHES).map(|batches| batches * PER_BATCH)));
}

#[test]
fn a_flipped_bit_anywhere_is_reported_and_costs_at_most_one_chunk_of_samples() {
    let (bytes, written, all) = recording();
    let truth = (written, all);
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        let (profile, samples) = read(&damaged);
        assert!(!profile.warnings.is_empty(), "flip at {at}");
        let lost = profile.run.losses.damaged_samples;
        assert_eq!(samples.len() as u64 + lost, BATCHES * PER_BATCH, "flip at {at}");
        assert!(lost <= PER_BATCH, "flip at {at}");
        assert!(samples.iter().all(|sample| truth.1[sample.time.unwrap() as usize] == *sample));
    }
}

#[test]
fn a_lone_round_of_counts_survives_a_flipped_bit_anywhere() {
    use wperf_profile::counts::*;
    let block = Block { scope: Scope::All, counts: vec![Count::new(0, Reading::exact(7))] };
    let rounds = vec![Round { blocks: vec![block], ..Round::default() }];
    let counts = Counts { events: vec![CountedEvent::cycle()], rounds, ..Counts::default() };
    let profile = Profile { counts: Some(counts), ..Profile::default() };
    let bytes = Writer::new(Vec::new()).unwrap().finish(&profile).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        assert_eq!(read(&damaged).0.counts, profile.counts, "flip at {at}");
    }
}

#[test]
fn a_second_recording_joined_to_the_first_is_ignored_with_a_warning() {
    let (bytes, _, all) = recording();
    let (profile, samples) = read(&bytes.repeat(2));
    assert_eq!(samples, all);
    assert!(profile.warnings[0].contains("after the end"));
}

/// Appends the checksum of `bytes` to them.
fn sealed(bytes: Vec<u8>) -> Vec<u8> {
    [&bytes[..], &crc32fast::hash(&bytes).to_le_bytes()].concat()
}

#[test]
fn a_newer_version_is_refused() {
    let header = sealed([&recording().0[..8], &2u32.to_le_bytes()].concat());
    assert!(matches!(format::read(&header, &mut Vec::new()), Err(ReadError::NewerVersion(2))));
}

#[test]
fn an_unknown_chunk_is_passed_over_only_if_it_says_that_it_may_be() {
    let (bytes, _, all) = recording();
    let with_chunk = |flags: u8| {
        let chunk = sealed([&bytes[16..24], &[99, 0, flags, 0], &[0; 24]].concat());
        [&bytes[..16], &chunk, &bytes[16..]].concat()
    };
    let (profile, samples) = read(&with_chunk(0));
    assert_eq!((samples, profile.warnings), (all, vec![]));
    let refused = format::read(&with_chunk(1), &mut Vec::new());
    assert!(matches!(refused, Err(ReadError::UnknownChunk(99))));
}

proptest! {
    #![proptest_config(wperf_testkit::seeded(300))]

    #[test]
    fn holes_never_give_a_wrong_sample(
        holes in prop::collection::vec((any::<prop::sample::Index>(), 1..600usize), 1..5)
    ) {
        let (mut bytes, written, all) = recording();
        for (at, len) in holes {
            let start = 8 + at.index(bytes.len() - 8);
            bytes.drain(start..(start + len).min(bytes.len() - 1).max(start));
        }
        let (profile, samples) = read(&bytes);
        assert_none_is_wrong(&profile, &samples, &(written, all));
    }
}

#[test]
fn more_branch_records_than_fit_in_a_chunk_are_kept() {
    let (_, profile, samples) = recording();
    let branches = Some(std::iter::repeat_n(samples[1].branches()[0], 2500).collect());
    let samples = vec![Sample { branches, ..samples[1].clone() }; 220];
    let mut writer = Writer::new(Vec::new()).unwrap();
    writer.accept(&profile, &samples).unwrap();
    assert!(read(&writer.finish(&profile).unwrap()).1 == samples);
}
