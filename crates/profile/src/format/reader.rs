//! Reads all that is intact in a recording, and says what is not.

use std::{io, mem};

use rayon::prelude::*;

use super::checkpoints::OpenWaits;
use super::chunk::{self, Chunk, Kind, VERSION};
use super::decoder::Decoder;
use super::error::ReadError;
use super::id_map::IdMap;
use super::tables::{self, ModuleEntry, RunInfo, StoredCaller};
use super::{samples, sums, symbols};
use crate::counts::Counts;
use crate::symbols::Detail;
use crate::{
    Caller, Code, Frame, ModuleId, Profile, Sample, SampleSink, Stack, StackSum, TableId, Thread,
    ThreadSpan, Wait, Waker, Wanted,
};

/// How many chunks of samples are decoded side by side. Twice as many are held in memory.
const CHUNKS_AT_ONCE: usize = 8;
/// How far a table's stated length is believed when making room for it.
const MOST_RESERVED: u64 = 1 << 20;
/// What a frame or a stack takes in its table.
const BYTES_PER_ENTRY: u64 = 40;

/// Reads a recording, passing its samples to `sink`. Damage becomes warnings in the profile.
///
/// The profile's tables and symbols are complete before the first sample is passed on.
pub fn read(bytes: &[u8], sink: &mut dyn SampleSink) -> Result<Profile, ReadError> {
    read_for(Detail::Code, bytes, sink)
}

/// The same as [`read`], but it may leave out of the symbols what `detail` does not need.
pub fn read_for(
    detail: Detail,
    bytes: &[u8],
    sink: &mut dyn SampleSink,
) -> Result<Profile, ReadError> {
    if !chunk::is_recording(bytes) {
        return Err(ReadError::NotARecording);
    }
    if let Some(version) = chunk::file_version(bytes).filter(|&version| version > VERSION) {
        return Err(ReadError::NewerVersion(version));
    }
    let scan = chunk::scan(bytes);
    if let Some(chunk) = scan.chunks.iter().find(|chunk| chunk.required && !chunk.kind.is_known()) {
        return Err(ReadError::UnknownChunk(chunk.kind.0));
    }

    let mut chunks = Decoder::new(&scan.chunks, bytes.len());
    let entries = chunks.intact_entries(Kind::FRAMES) + chunks.intact_entries(Kind::STACKS);
    chunks.budget.charge(entries.saturating_mul(BYTES_PER_ENTRY));
    chunks.budget.charge_samples(chunks.intact_entries(Kind::SAMPLES));
    chunks.budget.check()?;

    let mut profile = Profile::default();
    let ((ids, modules), symbols) =
        rayon::join(|| read_tables(&chunks, &mut profile), || symbols::read(&chunks, detail));
    profile
        .symbols
        .extend(symbols.into_iter().filter_map(|(id, all)| Some((modules.get(id)?, all))));
    read_run_info(&chunks, &modules, &mut profile);
    let lost_rounds = read_counts(&chunks, &mut profile);
    chunks.budget.check()?;
    profile.counts.as_ref().map(Counts::check_size).transpose()?;
    let is_finished = chunks.of(Kind::END).any(Chunk::is_intact);
    let is_whole = is_finished && scan.damaged_bytes == 0 && !*chunks.has_unreadable.get_mut();
    let may_sum = is_whole && sink.wants(&profile) == Wanted::Sums;
    let lost_samples = if let Some(sums) = may_sum.then(|| read_sums(&chunks, &ids)).flatten() {
        sink.accept_sums(&profile, &sums);
        0
    } else if is_finished || chunks.of(Kind::CHECKPOINT).next().is_none() {
        read_samples(&chunks, &ids, &profile, sink)?
    } else {
        let mut waits = OpenWaits::read(&chunks, &ids, &mut profile, sink);
        chunks.budget.check()?;
        let lost = read_samples(&chunks, &ids, &profile, &mut waits)?;
        waits.finish(&profile)?;
        lost
    };

    if *chunks.has_newer_values.get_mut() {
        profile.warn(
            Code::SkippedInput,
            "a later wperf wrote the recording, and some of its kinds of module, event or count \
             are not known here; upgrade wperf to see them as they are meant",
        );
    }
    if scan.damaged_bytes > 0 || *chunks.has_unreadable.get_mut() {
        profile
            .warn(Code::Damaged, "the recording is damaged; this report shows all that is intact");
    }
    if !is_finished {
        profile.warn(
            Code::Unfinished,
            "the recording is unfinished: the recorder was killed or is still running, the disk \
             was full, or the file was cut short; this report shows all that is intact",
        );
    }
    if scan.trailing_bytes > 0 {
        profile.warn(Code::SkippedInput, format!(
            "{} bytes after the end of the recording were ignored; to merge recordings, name each \
             on the command line",
            scan.trailing_bytes
        ));
    }
    if lost_rounds > 0 {
        profile.warn(Code::Damaged, format!("rounds of counts lost to damage: {lost_rounds}"));
    }
    let losses = &mut profile.run.losses;
    losses.damaged_samples = losses.damaged_samples.saturating_add(lost_samples);
    Ok(profile)
}

fn read_tables(chunks: &Decoder, profile: &mut Profile) -> (samples::Ids, IdMap<ModuleId>) {
    let events = chunks.json_table(Kind::EVENTS, |event| profile.events.intern(event));
    let processes = chunks.json_table(Kind::PROCESSES, |process| profile.processes.intern(process));
    let threads = chunks.json_table(Kind::THREADS, |thread: Thread| {
        let process = thread.process.and_then(|process| processes.get(process.index() as u64));
        profile.threads.intern(Thread { process, ..thread })
    });
    let modules = chunks.json_table(Kind::MODULES, |entry: ModuleEntry| match entry.placement {
        Some(placement) => profile.load_module(entry.module, placement),
        None => profile.modules.intern(entry.module),
    });
    let likely_len = |kind| chunks.stated_len(kind).min(MOST_RESERVED) as usize;
    profile.frames.reserve(likely_len(Kind::FRAMES));
    profile.stacks.reserve(likely_len(Kind::STACKS));
    let frames = chunks.table(Kind::FRAMES, tables::decode_frames, |_, frame, _| {
        let module = modules.get(frame.module)?;
        Some(profile.frames.intern(Frame { module, offset: frame.offset, role: frame.role }))
    });
    let stacks = chunks.table(Kind::STACKS, tables::decode_stacks, |file_id, stack, stacks| {
        let caller = match stack.caller {
            StoredCaller::Root => Caller::Root,
            StoredCaller::Cut => Caller::Cut,
            StoredCaller::Back(distance) => (file_id.checked_sub(distance))
                .and_then(|caller| stacks.get(caller))
                .map_or(Caller::Cut, Caller::Stack),
        };
        Some(profile.stacks.intern(Stack { frame: frames.get(stack.frame)?, caller }))
    });
    let waits = chunks.json_table(Kind::WAITS, |wait: Wait| {
        let waker = wait.waker.and_then(|Waker { thread, stack }| {
            let thread = threads.get(thread.index() as u64)?;
            Some(Waker { thread, stack: stacks.get(stack.index() as u64)? })
        });
        profile.waits.intern(Wait { waker, ..wait })
    });
    let spans = |json: &[u8], _| chunks.json(Kind::THREAD_SPANS, json);
    chunks.table(Kind::THREAD_SPANS, spans, |_, span: ThreadSpan, _| {
        let thread = threads.get(span.thread.index() as u64)?;
        profile.thread_spans.push(ThreadSpan { thread, ..span });
        Some(thread)
    });
    (samples::Ids { events, threads, frames, stacks, waits }, modules)
}

fn read_run_info(chunks: &Decoder, modules: &IdMap<ModuleId>, profile: &mut Profile) {
    let mut run_info: RunInfo = chunks.latest(Kind::RUN_INFO).unwrap_or_default();
    for run in std::iter::once(&mut run_info.run).chain(&mut run_info.other_runs) {
        run.main_module = run.main_module.and_then(|module| modules.get(module.index() as u64));
    }
    (profile.run, profile.other_runs) = (run_info.run, run_info.other_runs);
    let codes = run_info.warning_codes.into_iter().chain(std::iter::repeat(Code::Other));
    profile.warnings =
        codes.zip(run_info.warnings).map(|(code, message)| code.with(message)).collect();
}

/// Returns the number of rounds that are lost.
fn read_counts(chunks: &Decoder, profile: &mut Profile) -> u64 {
    let stored = chunks.stated_len(Kind::ROUNDS);
    let Some(mut counts) = chunks.latest::<Counts>(Kind::COUNTS) else { return stored };
    let mut next = 0;
    for chunk in chunks.of(Kind::ROUNDS) {
        if chunk.first >= next
            && let Some(rounds) = chunks.decode(chunk, |it| chunks.json::<Vec<_>>(Kind::ROUNDS, it))
        {
            counts.rounds.extend(rounds);
            next = chunk.end();
        }
    }
    let lost = stored.saturating_sub(counts.rounds.len() as u64);
    profile.counts = Some(counts);
    lost
}

/// What the samples add up to, if the file says so and has every one of them once.
fn read_sums(chunks: &Decoder, ids: &samples::Ids) -> Option<Vec<StackSum>> {
    let stored = (chunks.of(Kind::SAMPLES))
        .try_fold(0, |next, chunk| (chunk.first == next).then(|| chunk.end()))
        .filter(|&stored| stored == chunks.stated_len(Kind::END))?;
    let chunk = chunks.of(Kind::SUMS).next()?;
    let most = u64::from(chunk.count).min(stored);
    chunks.budget.charge(most * BYTES_PER_ENTRY)?;
    chunks.decode(chunk, |payload| sums::decode(payload, most as usize, ids, stored))
}

/// Returns the number of samples that are lost.
fn read_samples(
    chunks: &Decoder,
    ids: &samples::Ids,
    profile: &Profile,
    sink: &mut dyn SampleSink,
) -> io::Result<u64> {
    let stored = chunks.stated_len(Kind::SAMPLES).max(chunks.stated_len(Kind::END));
    let (mut delivered, mut next) = (0, 0);
    let decode = |chunk: &Chunk, buffer| {
        if chunk.raw_len > samples::MAX_PAYLOAD {
            chunks.note_unreadable();
            return None;
        }
        chunks.decode_uncharged(chunk, |it| samples::decode(it, chunk.count as usize, ids, buffer))
    };
    // It gives the buffers back, since fresh memory costs more than decoding into it.
    let mut deliver = |batches: Vec<(&Chunk, Option<Vec<Sample>>)>| {
        let mut buffers = Vec::new();
        for (chunk, batch) in batches {
            if chunk.first < next {
                // A repeated stretch of the file must not count twice.
                chunks.note_unreadable();
            } else if let Some(batch) = batch {
                sink.accept(profile, &batch)?;
                delivered += batch.len() as u64;
                next = chunk.end();
                buffers.push(batch);
            }
        }
        io::Result::Ok(buffers)
    };
    // The sink takes one group while the next is decoded.
    let (mut decoded, mut buffers) = (Vec::new(), Vec::new());
    for group in Vec::from_iter(chunks.of(Kind::SAMPLES)).chunks(CHUNKS_AT_ONCE) {
        let ready = mem::take(&mut decoded);
        buffers.resize_with(group.len(), Vec::new);
        let jobs = group.par_iter().zip(buffers);
        buffers = rayon::in_place_scope(|scope| {
            scope.spawn(|_| decoded = jobs.map(|(&it, buffer)| (it, decode(it, buffer))).collect());
            deliver(ready)
        })?;
    }
    deliver(decoded)?;
    Ok(stored.saturating_sub(delivered))
}
