//! The two threads of a run: one that must never be late, and one that does the slow work.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::{io, panic, thread};

use wperf_profile::Outcome;

use super::recorder::Recorder;
use super::{SamplingError, priority};

/// The most bytes that may wait for the recorder: about a second of the largest stack copies.
const MAX_BACKLOG: usize = 128 << 20;

/// Turns one sampler's messages into calls of the recorder.
pub trait Replay {
    /// What the sampling thread sends.
    type Message: Send;

    /// Takes the next message.
    fn take(&mut self, message: Self::Message, recorder: &mut Recorder) -> io::Result<()>;

    /// Emits what is still held, after the last message.
    fn finish(&mut self, _recorder: &mut Recorder) -> io::Result<()> {
        Ok(())
    }
}

/// The sampling thread's end of the pipeline. Its first message says that the target has started.
pub struct MessageSender<'a, Message> {
    sender: Sender<(Message, usize)>,
    shared: &'a Shared,
}

#[derive(Default)]
struct Shared {
    backlog: AtomicUsize,
    is_closed: AtomicBool,
}

impl<Message> MessageSender<'_, Message> {
    /// Sends a message that holds about `bytes` of memory. It never waits.
    pub fn send(&self, message: Message, bytes: usize) {
        let bytes = bytes + size_of::<Message>();
        self.shared.backlog.fetch_add(bytes, Relaxed);
        if self.sender.send((message, bytes)).is_err() {
            self.shared.is_closed.store(true, Relaxed);
        }
    }

    /// Whether samples must be dropped until the recorder catches up, to keep memory bounded.
    pub fn is_full(&self) -> bool {
        self.shared.backlog.load(Relaxed) > MAX_BACKLOG
    }

    /// Whether the recorder has failed, so that the run should end.
    pub fn is_closed(&self) -> bool {
        self.shared.is_closed.load(Relaxed)
    }
}

/// Runs `sample` on a thread of its own, and records what it sends on this one.
pub fn run<R: Replay>(
    recorder: &mut Recorder,
    replay: &mut R,
    sample: impl FnOnce(MessageSender<R::Message>) -> Result<Outcome, SamplingError> + Send,
) -> Result<(), SamplingError> {
    let shared = &Shared::default();
    let (sender, receiver) = mpsc::channel();
    thread::scope(|scope| {
        let sampling = thread::Builder::new().name("sampler".into()).spawn_scoped(scope, || {
            priority::prefer_prompt_wakeups();
            sample(MessageSender { sender, shared })
        })?;
        let recorded = record(receiver, shared, recorder, replay);
        shared.is_closed.store(true, Relaxed);
        let outcome = sampling.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        // Only now has the target ended, and written the last of its logs.
        recorder.tracker.finish_names();
        recorded.map_err(SamplingError::Sink)?;
        let ended_threads = Some(recorder.tracker.ended_threads());
        recorder.tracker.profile.run.outcome = Outcome { ended_threads, ..outcome? };
        Ok(())
    })
}

fn record<R: Replay>(
    receiver: Receiver<(R::Message, usize)>,
    shared: &Shared,
    recorder: &mut Recorder,
    replay: &mut R,
) -> io::Result<()> {
    // Until the target has started, the sink must not be called.
    let Ok(first) = receiver.recv() else { return Ok(()) };
    recorder.flush()?;
    let mut next = Ok(first);
    loop {
        match next {
            Ok((message, bytes)) => {
                replay.take(message, recorder)?;
                shared.backlog.fetch_sub(bytes, Relaxed);
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => break,
        }
        if recorder.until_flush().is_zero() {
            recorder.flush()?;
        }
        next = receiver.recv_timeout(recorder.until_flush());
    }
    replay.finish(recorder)?;
    recorder.flush()
}
