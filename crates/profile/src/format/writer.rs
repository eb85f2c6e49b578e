//! Writes a recording as the run goes on.

use std::io::{self, Write};

use serde::Serialize;

use super::chunk::{self, Kind};
use super::samples;
use super::sums::{self, Sums};
use super::symbols::SymbolWriter;
use super::tables::{self, ModuleEntry, RunInfo};
use crate::{Diagnostic, Profile, Sample, SampleSink, TableId};

/// The most entries of a table in one chunk.
const MAX_ENTRIES: usize = 65_536;

/// Appends to a recording. When [`SampleSink::accept`] returns, the samples, all that they
/// depend on and the profile's symbols so far have been handed to the system, so they outlive a
/// killed recorder.
pub struct Writer<W> {
    out: W,
    /// Chunks for the next write. One write for each batch keeps system calls few.
    pending: Vec<u8>,
    written: Written,
    symbols: SymbolWriter,
    sums: Sums,
    sample_count: u64,
}

/// How much of the profile is in the file already.
#[derive(Default)]
struct Written {
    run_info: Vec<u8>,
    counts: Vec<u8>,
    checkpoint: Vec<u8>,
    events: usize,
    modules: usize,
    processes: usize,
    threads: usize,
    frames: usize,
    stacks: usize,
    waits: usize,
    thread_spans: usize,
    rounds: usize,
}

impl<W: Write> Writer<W> {
    /// Begins a recording.
    pub fn new(mut out: W) -> io::Result<Self> {
        let mut header = Vec::new();
        chunk::put_file_header(&mut header);
        out.write_all(&header)?;
        let (pending, written, symbols, sums) = Default::default();
        Ok(Self { out, pending, written, symbols, sums, sample_count: 0 })
    }

    /// Ends the recording with the profile's symbols, and gives back the output.
    pub fn finish(mut self, profile: &Profile) -> io::Result<W> {
        self.put_changes(profile)?;
        // One damaged table would lose most samples, so each gets a second copy. Only stacks can
        // be so many that it costs much, and the first of those are the hot ones.
        // The same goes for a round of counts, if it is the only one.
        let rounds = if self.written.rounds == 1 { 0 } else { self.written.rounds };
        self.written = Written { rounds, ..Written::default() };
        self.put_new_entries(profile, MAX_ENTRIES)?;
        self.flush()?;
        for (module, symbols) in &profile.symbols {
            self.symbols.put_final(&mut self.pending, *module, symbols)?;
            self.flush()?;
        }
        if self.sample_count >= sums::LEAST_SAMPLES {
            let (count, payload) = self.sums.encode();
            chunk::put(&mut self.pending, Kind::SUMS, 0, count, &payload)?;
        }
        chunk::put(&mut self.pending, Kind::END, self.sample_count, 0, &[])?;
        self.flush()?;
        Ok(self.out)
    }

    fn put_changes(&mut self, profile: &Profile) -> io::Result<()> {
        self.put_new_entries(profile, usize::MAX)
    }

    fn put_new_entries(&mut self, profile: &Profile, stack_limit: usize) -> io::Result<()> {
        let (out, written) = (&mut self.pending, &mut self.written);
        let run_info = RunInfo {
            run: profile.run.clone(),
            other_runs: profile.other_runs.clone(),
            warnings: Diagnostic::messages(&profile.warnings),
            warning_codes: profile.warnings.iter().map(|warning| warning.code).collect(),
        };
        put_if_changed(out, Kind::RUN_INFO, &mut written.run_info, &run_info)?;

        let events = profile.events.since(written.events);
        put_entries(out, Kind::EVENTS, &mut written.events, events, json)?;
        let modules = (written.modules..profile.modules.len()).map(TableId::from_index).map(|id| {
            let placement = profile.placements.get(&id).copied();
            ModuleEntry { module: profile.modules[id].clone(), placement }
        });
        put_entries(out, Kind::MODULES, &mut written.modules, modules, json)?;
        let processes = profile.processes.since(written.processes);
        put_entries(out, Kind::PROCESSES, &mut written.processes, processes, json)?;
        let threads = profile.threads.since(written.threads);
        put_entries(out, Kind::THREADS, &mut written.threads, threads, json)?;
        let frames = profile.frames.since(written.frames).take(stack_limit);
        put_entries(out, Kind::FRAMES, &mut written.frames, frames, |_, frames| {
            Ok(tables::encode_frames(frames))
        })?;
        let stacks = profile.stacks.since(written.stacks).take(stack_limit);
        put_entries(out, Kind::STACKS, &mut written.stacks, stacks, |first, stacks| {
            Ok(tables::encode_stacks(first, stacks))
        })?;
        let waits = profile.waits.since(written.waits);
        put_entries(out, Kind::WAITS, &mut written.waits, waits, json)?;
        let spans = profile.thread_spans.iter().skip(written.thread_spans);
        put_entries(out, Kind::THREAD_SPANS, &mut written.thread_spans, spans, json)?;
        if let Some(checkpoint) = &profile.checkpoint {
            put_if_changed(out, Kind::CHECKPOINT, &mut written.checkpoint, checkpoint)?;
        }

        if let Some(counts) = &profile.counts {
            put_if_changed(out, Kind::COUNTS, &mut written.counts, counts)?;
            // A round can be large, so each has a chunk to itself.
            for round in counts.rounds.iter().skip(written.rounds) {
                put_entries(out, Kind::ROUNDS, &mut written.rounds, [round].into_iter(), json)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let result = self.out.write_all(&self.pending).and_then(|()| self.out.flush());
        self.pending.clear();
        result
    }
}

impl<W: Write + Send> SampleSink for Writer<W> {
    fn accept(&mut self, profile: &Profile, samples: &[Sample]) -> io::Result<()> {
        self.put_changes(profile)?;
        for (module, symbols) in &profile.symbols {
            self.symbols.put_new(&mut self.pending, *module, symbols)?;
        }
        for batch in samples::chunks(samples) {
            let payload = samples::encode(batch);
            chunk::put(&mut self.pending, Kind::SAMPLES, self.sample_count, batch.len(), &payload)?;
            self.sample_count += batch.len() as u64;
            self.sums.add(batch);
        }
        self.flush()
    }
}

fn json<T: Serialize>(_first: usize, entries: &[T]) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(entries)?)
}

fn put_if_changed(
    out: &mut Vec<u8>,
    kind: Kind,
    written: &mut Vec<u8>,
    value: &impl Serialize,
) -> io::Result<()> {
    let payload = serde_json::to_vec(value)?;
    if payload != *written {
        chunk::put(out, kind, 0, 1, &payload)?;
        *written = payload;
    }
    Ok(())
}

fn put_entries<T>(
    out: &mut Vec<u8>,
    kind: Kind,
    written: &mut usize,
    entries: impl Iterator<Item = T>,
    encode: impl Fn(usize, &[T]) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    for batch in entries.collect::<Vec<_>>().chunks(MAX_ENTRIES) {
        chunk::put(out, kind, *written as u64, batch.len(), &encode(*written, batch)?)?;
        *written += batch.len();
    }
    Ok(())
}
