//! Undoing what a stop, or an ignored signal, did to the system call that it caught.
//!
//! Nothing says whether a running thread is in the kernel, so some ticks cannot help catching one
//! there. A wait is made again, and if it is old, ended when its first timeout would have passed.
//! A transfer that was cut short is finished by further calls, and returns the sum of their counts.

use std::ffi::c_int;
use std::time::Instant;

use wperf_profile::Arch;

use super::io_uring;
use super::process::Memory;
use super::ptrace::{self, Event};
use super::registers::{RegisterFile, SYSCALL_INSTRUCTION, Syscall};
use super::remainder::Remainder;
use super::thread::{self, Signals};
use super::timeout::Timeout;

const EINTR: i64 = -(libc::EINTR as i64);
/// Has the kernel make the call again, unless a signal handler runs first.
const ERESTARTNOHAND: i64 = -514;
/// All the results by which the kernel asks itself to make a call again.
const RESTART_RESULTS: std::ops::RangeInclusive<i64> = -516..=-512;
/// `close` has released its file even when it fails, and `rt_sigreturn` gives another call's result.
const NEVER_REPEATED: [libc::c_long; 2] = [libc::SYS_close, libc::SYS_rt_sigreturn];

/// What [`repair`] did. The thread is still stopped.
pub enum Repair {
    NotNeeded,
    /// The call will be made again as it was.
    Repeated,
    /// The thread must stay traced until this is over.
    Begun(Box<Restart>),
}

/// Whether `call` may have given `result` because of a signal.
pub fn is_cut_short(tid: u32, call: &Syscall, result: i64, memory: &Memory) -> bool {
    match result {
        EINTR => !NEVER_REPEATED.contains(&call.number),
        1.. => call.remainder(tid, result as u64, memory).is_some(),
        _ => false,
    }
}

/// Repairs the call that a thread is returning from, at a stop that is not a system call's own.
/// `began` is when the call did, unless that was a moment ago.
pub fn repair(
    tid: u32,
    event: Event,
    file: &RegisterFile,
    memory: &Memory,
    began: Option<Instant>,
) -> Repair {
    const X86_CLOSE: u64 = 6;
    if let Some((repeating, number)) = file.replacing_x86_result(EINTR, ERESTARTNOHAND)
        && number != X86_CLOSE
        && is_our_doing(tid, event)
    {
        repeating.write(tid);
    }
    let result = file.result();
    let may_be_cut = file.arch() == Arch::NATIVE
        && file.in_system_call() != Some(false)
        && (result == EINTR || result > 0)
        && !NEVER_REPEATED.contains(&file.system_call().number);
    if !may_be_cut || !follows_system_call(file, memory) || !is_our_doing(tid, event) {
        return Repair::NotNeeded;
    }
    match Restart::begin(tid, file, memory, began) {
        Some(restart) => Repair::Begun(restart.into()),
        None if result == EINTR => {
            restart_wait(tid, file, memory);
            Repair::Repeated
        }
        None => Repair::NotNeeded,
    }
}

/// Whether the thread would not have stopped like this without us. The kernel discards an ignored
/// signal, unless the thread is traced.
fn is_our_doing(tid: u32, event: Event) -> bool {
    match event {
        Event::Interrupted => true,
        Event::Signal(signal) => Signals::of(tid).ignores(signal),
        _ => false,
    }
}

fn follows_system_call(file: &RegisterFile, memory: &Memory) -> bool {
    let len = SYSCALL_INSTRUCTION.len();
    memory.read(file.registers().pc.wrapping_sub(len as u64), len) == SYSCALL_INSTRUCTION
}

fn restart_wait(tid: u32, file: &RegisterFile, memory: &Memory) {
    if file.arch() == Arch::X86_64 {
        return file.returning(ERESTARTNOHAND).write(tid);
    }
    // Arm64 has decided against a restart before the stop, so we must heed signals ourselves.
    if !Signals::of(tid).is_any_due()
        && let Some(call) = whole_call(tid, file, memory)
    {
        file.calling(&call).write(tid);
    }
}

/// The call that the thread is returning from, with its first argument.
fn whole_call(tid: u32, file: &RegisterFile, memory: &Memory) -> Option<Syscall> {
    /// The register set of Arm64 that holds the number of the current call.
    const NT_ARM_SYSTEM_CALL: c_int = 0x404;
    let mut call = file.system_call();
    if file.arch() == Arch::X86_64 {
        return Some(call);
    }
    if may_follow_signal_handler(file, memory) {
        return None;
    }
    // Arm64 keeps the first argument out of ptrace's reach. /proc shows it while the thread counts
    // as being in a call.
    let set_number =
        |number: c_int| ptrace::set_registers(tid, NT_ARM_SYSTEM_CALL, &number.to_ne_bytes()).ok();
    set_number(call.number as c_int)?;
    let shown = thread::current_call(tid);
    set_number(-1)?;
    call.arguments[0] = shown?.arguments[0];
    Some(call)
}

/// On Arm64, the return from a signal handler looks like that from the call which the signal cut
/// short. It leaves a signal frame under the stack pointer, with `sp` and `pc` side by side.
fn may_follow_signal_handler(file: &RegisterFile, memory: &Memory) -> bool {
    /// The sizes of a signal frame, without and with large vector registers.
    const FRAME_SIZES: [u64; 2] = [5 << 10, 16 << 10];
    let registers = file.registers();
    FRAME_SIZES.into_iter().any(|size| {
        let words = memory.words(registers.sp.wrapping_sub(size), size as usize / 8);
        words.windows(2).any(|pair| pair == [registers.sp, registers.pc])
    })
}

/// A call that was cut short, and that further calls are finishing.
pub struct Restart {
    /// The registers to return with.
    original: RegisterFile,
    call: Syscall,
    began: Instant,
    timeout: Timeout,
    /// For a transfer, what it has moved and what is left.
    progress: Option<(u64, Remainder)>,
    /// Whether the call that is set up is the `getsockopt` that tells the timeout.
    is_asking: bool,
    is_in_call: bool,
    is_over: bool,
}

impl Restart {
    fn begin(
        tid: u32,
        file: &RegisterFile,
        memory: &Memory,
        began: Option<Instant>,
    ) -> Option<Self> {
        let done = u64::try_from(file.result()).ok();
        // Most calls are whole or have only just begun, which is cheap to see.
        if !done.map_or(began.is_some(), |done| file.system_call().may_be_short(done, memory)) {
            return None;
        }
        let call = whole_call(tid, file, memory)?;
        let progress = match done {
            Some(done) => Some((done, call.remainder(tid, done, memory)?)),
            None => None,
        };
        let timeout = call.timeout(tid, memory).unwrap_or(Timeout::Never);
        if progress.is_none() && timeout == Timeout::Never {
            return None;
        }
        let mut restart = Self {
            original: file.clone(),
            call,
            began: began.unwrap_or_else(Instant::now),
            timeout,
            progress,
            is_asking: false,
            is_in_call: false,
            is_over: false,
        };
        // Without `began`, a transfer cannot have timed out yet.
        let needs_timeout = began.is_some();
        restart.set_up_next_call(tid, needs_timeout).then_some(restart)
    }

    /// Handles a stop of the thread, and leaves it stopped. Once the call is over, this gives the
    /// registers that it returns with.
    pub fn step(&mut self, tid: u32, event: Event, memory: &Memory) -> Option<RegisterFile> {
        let result = match event {
            Event::Syscall if !self.is_in_call => {
                self.is_in_call = true;
                if self.is_over {
                    // This stop has used up the request.
                    let _ = ptrace::interrupt(tid);
                }
                None
            }
            Event::Syscall => {
                self.is_in_call = false;
                self.take_result(tid, memory)
            }
            _ if !is_our_doing(tid, event) => Some(self.count().unwrap_or(EINTR)),
            _ => self.is_over.then(|| self.result_so_far(memory)),
        };
        let file = self.original.returning(result?);
        file.write(tid);
        Some(file)
    }

    /// Whether its registers differ from those of the program's own call, so that detaching would
    /// leave the thread with a wrong result.
    pub fn needs_tracer(&self) -> bool {
        self.progress.is_some() || self.is_asking
    }

    /// Whether the thread can be left in the call that it is in.
    pub fn is_settled(&self) -> bool {
        self.is_in_call && !self.is_over && !self.needs_tracer()
    }

    /// Whether the thread must be woken to look for its data. TCP wakes a reader only for as many
    /// bytes as the low-water mark, and some of those have been read.
    pub fn needs_waking(&self) -> bool {
        self.is_in_call && matches!(self.progress, Some((_, Remainder::LowWater(_))))
    }

    /// When the call would have timed out, unless it is ending already.
    pub fn deadline(&self) -> Option<Instant> {
        match self.timeout {
            Timeout::After(timeout) if !self.is_over => self.began.checked_add(timeout),
            _ => None,
        }
    }

    /// Makes the call return as on a timeout, with what it has moved so far.
    pub fn end(&mut self, tid: u32) {
        self.is_over = true;
        let _ = ptrace::interrupt(tid);
    }

    fn count(&self) -> Option<i64> {
        self.progress.as_ref().map(|&(done, _)| done as i64)
    }

    fn result_so_far(&self, memory: &Memory) -> i64 {
        self.count().unwrap_or_else(|| self.call.result_on_timeout(memory))
    }

    /// Takes the result of a call. Sets up the next one, or gives the result of them all. If a
    /// signal is the cause of an early return, its own stop comes before the next call, and decides.
    fn take_result(&mut self, tid: u32, memory: &Memory) -> Option<i64> {
        let result = RegisterFile::read(tid).map_or(0, |file| file.result());
        // A socket gives `EINTR` only if it has a timeout, and a short count may be due to one.
        let mut needs_timeout = result == EINTR;
        if std::mem::take(&mut self.is_asking) {
            let answer = (result == 0).then(|| Timeout::of_timeval(memory, self.scratch()));
            self.timeout = answer.unwrap_or(Timeout::Never);
        } else if result != EINTR && !RESTART_RESULTS.contains(&result) {
            match (&mut self.progress, result) {
                (Some((done, Remainder::Transfer(left) | Remainder::LowWater(left))), 1..) => {
                    *done += result as u64;
                    needs_timeout = !left.advance(result as u64);
                    if self.call.number == libc::SYS_sendmmsg {
                        self.is_over |= !self.call.may_be_short(*done, memory);
                    }
                }
                // A ring that polls returns at once when it has nothing in flight.
                (Some((_, Remainder::Completion(wait))), 0) => {
                    match io_uring::next_wait(tid, &self.call).filter(|next| next != wait) {
                        Some(next) => *wait = next,
                        None => self.is_over = true,
                    }
                }
                _ => return Some(self.count().unwrap_or(result)),
            }
        }
        self.is_over |= self.deadline().is_some_and(|deadline| deadline <= Instant::now());
        let goes_on = !self.is_over && self.set_up_next_call(tid, needs_timeout);
        (!goes_on).then(|| self.result_so_far(memory))
    }

    fn set_up_next_call(&mut self, tid: u32, needs_timeout: bool) -> bool {
        let next = self.progress.as_ref().map_or(Some(self.call), |(_, left)| left.next_call());
        let Some(mut call) = next else { return false };
        // Only the process itself may ask a socket for its options.
        let (value, len) = (self.scratch(), self.scratch() + size_of::<libc::timeval>() as u64);
        if let Timeout::OfSocket { fd, option } = self.timeout
            && needs_timeout
            && ptrace::write_word(tid, len, len - value).is_ok()
        {
            let arguments = [fd, libc::SOL_SOCKET as u64, option as u64, value, len, 0];
            (call, self.is_asking) = (Syscall { number: libc::SYS_getsockopt, arguments }, true);
        }
        self.original.calling(&call).write(tid);
        true
    }

    /// A few bytes of the thread's stack that are free: they lie under the red zone of x86-64.
    fn scratch(&self) -> u64 {
        self.original.registers().sp.wrapping_sub(160)
    }
}
