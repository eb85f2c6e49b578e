//! Which events bear on a profile, and what their payloads hold.

use wperf_profile::{Arch, WaitKind};
use wperf_trace::Task;

use super::compact::Departure;
use super::payload::Payload;
use super::record::{Record, RecordId};

const IMAGE_ID: u128 = 0xb3e675d7_2554_4f18_830b_2762732560de;
const SYSTEM_CONFIG: u128 = 0x9b79ee91_b5fd_41c0_a243_4248e266e9d0;
const CLR: u128 = 0xe13c0d23_ccbc_4e12_931b_d9cc2eee27e4;
const CLR_RUNDOWN: u128 = 0xa669021c_c450_4609_a035_5af59af4df18;

/// The profile source that is the timer. The others are counters.
pub(super) const TIMER: u16 = 0;

/// Every core's idle thread has this ID.
pub(super) const IDLE_TID: u32 = 0;

/// The events that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    TimerSample,
    CounterSample,
    Stack,
    StackKey,
    KeyDefinition,
    ContextSwitch,
    CompactSwitches,
    Ready,
    Process(Phase),
    Thread(Phase),
    ThreadName,
    Image(Phase),
    Method(Phase),
    Interval,
    PdbId,
    DriveLetter,
    Cpu,
}

/// What an event says of the life of a process, a thread, an image or a method.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Phase {
    Start,
    End,
    /// It was there when logging began, or when it stopped.
    Rundown,
}

impl Kind {
    #[inline(always)]
    pub fn of(id: RecordId) -> Option<Self> {
        use RecordId::{Classic, Kernel, Manifest};
        let phase = |hook: u16| match hook as u8 {
            1 | 10 => Phase::Start,
            2 => Phase::End,
            _ => Phase::Rundown,
        };
        Some(match id {
            Kernel(0x0F2E) => Self::TimerSample,
            Kernel(0x0F2F) => Self::CounterSample,
            Kernel(0x0F48..=0x0F4A) => Self::Interval,
            Kernel(0x1820) => Self::Stack,
            Kernel(0x1823 | 0x1824) => Self::KeyDefinition,
            Kernel(0x1825 | 0x1826) => Self::StackKey,
            Kernel(0x0524) => Self::ContextSwitch,
            Kernel(0x0525) => Self::CompactSwitches,
            Kernel(0x0532) => Self::Ready,
            Kernel(hook @ 0x0301..=0x0304) => Self::Process(phase(hook)),
            Kernel(hook @ 0x0501..=0x0504) => Self::Thread(phase(hook)),
            Kernel(0x0548) => Self::ThreadName,
            Kernel(hook @ (0x030A | 0x140A | 0x1402..=0x1404)) => Self::Image(phase(hook)),
            Kernel(0x0B0A) => Self::Cpu,
            Classic(IMAGE_ID, 36) => Self::PdbId,
            Classic(SYSTEM_CONFIG, 35) => Self::DriveLetter,
            Manifest(CLR, 143) => Self::Method(Phase::Start),
            Manifest(CLR, 144) => Self::Method(Phase::End),
            Manifest(CLR_RUNDOWN, 143 | 144) => Self::Method(Phase::Rundown),
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Sample {
    pub address: u64,
    pub tid: u32,
    pub source: u16,
    /// Whether it came during a deferred procedure call or an interrupt service routine.
    pub in_interrupt: bool,
}

impl Sample {
    #[inline]
    pub fn parse(record: &Record, kind: Kind) -> Option<Self> {
        let mut fields = Payload::of(record);
        let (address, tid) = (fields.pointer()?, fields.u32()?);
        let (source, flags) = match kind {
            Kind::CounterSample => (fields.u16()?, 0),
            _ => (TIMER, fields.u32().map_or(0, |count_and_flags| count_and_flags >> 16)),
        };
        Some(Self { address, tid, source, in_interrupt: flags & 3 != 0 })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct ContextSwitch {
    pub next: u32,
    pub previous: u32,
    /// Why the previous thread left the core. `None` if it has ended.
    pub wait: Option<WaitKind>,
}

impl ContextSwitch {
    #[inline]
    pub fn parse(record: &Record) -> Option<Self> {
        const READY: u8 = 1;
        const RUNNING: u8 = 2;
        const STANDBY: u8 = 3;
        const TERMINATED: u8 = 4;
        const DEFERRED_READY: u8 = 7;
        let mut fields = Payload::of(record);
        let (next, previous) = (fields.u32()?, fields.u32()?);
        let [reason, _mode, state, _] = fields.skip(0, 4)?.u32()?.to_le_bytes();
        let wait = match state {
            READY | RUNNING | STANDBY | DEFERRED_READY => Some(WaitKind::Runnable),
            TERMINATED => None,
            _ => Some(wait_kind(reason)),
        };
        Some(Self { next, previous, wait })
    }

    /// A switch of a batch. A thread that has ended is known by its end event.
    pub fn of_batch(previous: Departure, next: u32, first_state: u8) -> Self {
        let wait = match previous.reason_or_state {
            reason if reason < first_state => wait_kind(reason),
            _ => WaitKind::Runnable,
        };
        Self { next, previous: previous.tid, wait: Some(wait) }
    }
}

/// What a `KWAIT_REASON` tells. The commonest, `UserRequest`, is a wait for a handle of any kind.
fn wait_kind(reason: u8) -> WaitKind {
    match reason {
        // PageIn, in both forms, and WrPhysicalFault. The memory manager's own threads idle in
        // WrFreePage, WrVirtualMemory and WrPageOut.
        2 | 9 | 39 => WaitKind::PageFault,
        // DelayExecution, in both forms.
        4 | 11 => WaitKind::Sleep,
        // WrUserRequest, for a window's messages, and WrQueue, for a completion port.
        13 | 15 => WaitKind::Condition,
        // WrLpcReceive and WrLpcReply.
        16 | 17 => WaitKind::PipeOrSocket,
        // WrResource, WrPushLock, WrMutex, WrFastMutex and WrGuardedMutex.
        27..=29 | 34 | 35 => WaitKind::Lock,
        _ => WaitKind::Unknown,
    }
}

/// A blocked thread became runnable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Ready {
    pub tid: u32,
    /// Whether a deferred procedure call woke it, rather than the thread that had the core.
    pub in_interrupt: bool,
}

impl Ready {
    #[inline]
    pub fn parse(record: &Record) -> Option<Self> {
        let mut fields = Payload::of(record);
        Some(Self { tid: fields.u32()?, in_interrupt: fields.u32()?.to_le_bytes()[2] & 1 != 0 })
    }
}

/// The event that a stack, or a key that stands for one, belongs to.
#[derive(Clone, Copy, Debug)]
pub(super) struct StackOwner {
    pub time: u64,
    pub task: Task,
}

impl StackOwner {
    /// Leaves `fields` at the frames or the key.
    #[inline]
    pub fn parse(fields: &mut Payload) -> Option<Self> {
        Some(Self { time: fields.u64()?, task: parse_task(fields)? })
    }
}

#[inline]
fn parse_task(fields: &mut Payload) -> Option<Task> {
    Some(Task { pid: fields.u32()?, tid: fields.u32()? })
}

#[derive(Clone, Debug)]
pub(super) struct Process {
    pub pid: u32,
    pub parent: u32,
    pub name: String,
    pub command_line: String,
}

impl Process {
    pub fn parse(record: &Record) -> Option<Self> {
        let mut fields = Payload::of(record);
        let (pid, parent) = (fields.skip(1, 0)?.u32()?, fields.u32()?);
        // The session and the exit status; the page table, and flags.
        fields.skip((record.version >= 3).into(), if record.version >= 4 { 12 } else { 8 })?;
        let name = fields.skip_user()?.narrow_text();
        Some(Self { pid, parent, name, command_line: fields.text() })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Thread {
    pub task: Task,
    pub name: String,
}

impl Thread {
    pub fn parse(record: &Record, kind: Kind) -> Option<Self> {
        let mut fields = Payload::of(record);
        let task = parse_task(&mut fields)?;
        let at_name = if kind == Kind::ThreadName { Some(&mut fields) } else { fields.skip(7, 8) };
        Some(Self { task, name: at_name.map(Payload::text).unwrap_or_default() })
    }
}

/// An executable, a DLL or a driver in memory.
#[derive(Clone, Debug)]
pub struct Image {
    /// `None` for the kernel's.
    pub(super) pid: Option<u32>,
    pub(super) base: u64,
    /// Its header's `SizeOfImage`.
    pub len: u64,
    /// Its header's `CheckSum`.
    pub checksum: u32,
    /// Its header's `TimeDateStamp`. A rundown mostly has 0 instead.
    pub time_stamp: u32,
    /// Its file, as the kernel names it.
    pub path: String,
    /// The time of its event, which that of its [`PdbId`] shares.
    pub(super) time: u64,
}

impl Image {
    pub(super) fn parse(record: &Record) -> Option<Self> {
        let mut fields = Payload::of(record);
        let (base, len, pid) = (fields.pointer()?, fields.pointer()?, fields.u32()?);
        let pid = (pid != 0 && !(record.is_64_bit && record.is_kernel(base))).then_some(pid);
        let (checksum, time_stamp) = (fields.u32()?, fields.u32()?);
        let path = fields.skip(1, 20)?.text();
        Some(Self { pid, base, len, checksum, time_stamp, path, time: record.time })
    }
}

/// The PDB that an image names. Merging a trace adds these.
#[derive(Clone, Debug)]
pub(super) struct PdbId {
    pub base: u64,
    pub guid: u128,
    pub age: u32,
    pub path: String,
}

impl PdbId {
    /// Also gives the process.
    pub fn parse(record: &Record) -> Option<(u32, Self)> {
        let mut fields = Payload::of(record);
        let (base, pid, guid, age) =
            (fields.pointer()?, fields.u32()?, fields.guid()?, fields.u32()?);
        Some((pid, Self { base, guid, age, path: fields.narrow_text() }))
    }
}

/// The native code of a .NET method.
#[derive(Clone, Debug)]
pub(super) struct Method {
    pub pid: u32,
    pub start: u64,
    pub len: u64,
    /// With its class.
    pub name: String,
    /// The result's type, and then the parameters' in parentheses.
    pub signature: String,
}

impl Method {
    pub fn parse(record: &Record) -> Option<Self> {
        let mut fields = Payload::of(record);
        let (start, len) = (fields.skip(0, 16)?.u64()?, fields.u32()?.into());
        let (class, name) = (fields.skip(0, 8)?.text(), fields.text());
        let name = if class.is_empty() { name } else { format!("{class}.{name}") };
        Some(Self { pid: record.task?.pid, start, len, name, signature: fields.text() })
    }
}

/// How often a profile source takes a sample.
#[derive(Clone, Debug)]
pub(super) struct Interval {
    pub source: u16,
    /// In units of 100 ns for the timer, and in events for a counter.
    pub period: u32,
    /// The source's name, from Windows 8 on.
    pub name: String,
}

impl Interval {
    pub fn parse(record: &Record) -> Option<Self> {
        let mut fields = Payload::of(record);
        let (source, period) = (fields.u32()?.try_into().ok()?, fields.u32()?);
        Some(Self { source, period, name: fields.skip(0, 4)?.text() })
    }
}

/// The machine's name, and its instruction set.
pub(super) fn parse_cpu(record: &Record) -> Option<(String, Arch)> {
    let name = Payload::of(record).skip(0, 20)?.text();
    let arch = Payload::of(record).skip(2, 800).and_then(Payload::u16);
    let arch = match arch {
        // Before Windows 8 the event does not say, and there was no Windows on Arm.
        _ if record.version < 3 && record.is_64_bit => Arch::X86_64,
        _ if record.version < 3 => Arch::X86,
        Some(0) => Arch::X86,
        Some(5) => Arch::Arm,
        Some(9) => Arch::X86_64,
        Some(12) => Arch::Aarch64,
        _ => Arch::Unknown,
    };
    Some((name, arch))
}
