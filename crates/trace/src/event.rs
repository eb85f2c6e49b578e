//! What a back end or an importer can say about a run.

use wperf_profile::unwind::{ManagedFrames, StackCopy};
use wperf_profile::{
    Branch, EventId, Module, Operation, Placement, Role, RuntimeAddress, StackEnd, WaitKind,
};

use crate::stacks::SampledStack;

/// Something that happened during a run. Times are in nanoseconds, on any one clock.
#[derive(Clone, Debug)]
pub enum TraceEvent<'a> {
    /// Measuring began at this time. Without this event, times count from the first sample.
    Begin(u64),
    /// A sample.
    Sample(&'a RawSample<'a>),
    /// A sample, and the taken branches that led up to it, latest first.
    SampleWithBranches(&'a RawSample<'a>, &'a [Branch<RuntimeAddress>]),
    /// Samples in a form that is quicker to take. No `RepeatedSample` can refer to them.
    FlatSamples(&'a [FlatSample]),
    /// A sample of a thread that has not run since its last one, whose stack it shares. Its own
    /// address and callers are ignored.
    RepeatedSample(&'a RawSample<'a>),
    /// A sample whose stack [`Tracker::last_stack`](crate::Tracker::last_stack) gave for an earlier
    /// one, under the same mappings. Its own address and callers are ignored.
    SampleWithStack(&'a RawSample<'a>, SampledStack),
    /// A sample of time in the kernel, for a source that may not see where. Its own address and
    /// callers are ignored.
    KernelSample(&'a RawSample<'a>),
    /// The same for time in which a thread could not be read.
    UnreadSample(&'a RawSample<'a>),
    /// Code was mapped, in place of whatever was there.
    Map(Mapping),
    /// Code with no file was mapped. Where it covers a pinned module it is that module's code,
    /// copied to get huge pages, and keeps its names.
    MapAnonymous(Mapping),
    /// The process with this ID cannot unload the modules that it has now.
    PinModules(u32),
    /// The upper half of memory is the kernel's, whose own address is not known.
    MapKernel(Module),
    /// A range of addresses no longer holds code.
    Unmap {
        /// Whose addresses.
        space: Space,
        /// The first of them.
        start: RuntimeAddress,
        /// The length in bytes.
        len: u64,
    },
    /// A thread began with its parent's name, or a process with a copy of its parent's mappings.
    Fork {
        /// The new thread.
        child: Task,
        /// The thread that made it.
        parent: Task,
    },
    /// The process with this ID began a new program, and has no mappings yet. On Windows, every
    /// process starts so.
    Exec(u32),
    /// A process has this name from now on.
    ProcessName(u32, &'a str),
    /// A process has this program and these arguments, until its next exec.
    CommandLine(u32, &'a [String]),
    /// A thread has this name from now on.
    ThreadName(Task, &'a str),
    /// The thread with this ID ended. It may still be sampled on its way out. A process ends with
    /// its last thread.
    ThreadExit(u32),
    /// A thread began to run on a core.
    Switch {
        /// The core.
        core: u32,
        /// The thread.
        next: Task,
    },
    /// A thread's state changed, or something was learnt of its wait.
    Scheduling(Scheduling<'a>),
    /// Something was not recorded.
    Lost(Loss),
}

/// What makes up the `off-cpu` event. A thread is followed from its first `Off` or `On`.
///
/// What is said of a wait comes with the time at which the source began to look. It is ignored
/// unless the thread has been in one wait ever since.
#[derive(Clone, Copy, Debug)]
pub enum Scheduling<'a> {
    /// A thread left its core, or is found without one. An earlier wait that has not ended is
    /// forgotten, since its length is not known.
    Off {
        /// The thread.
        task: Task,
        /// When.
        time: u64,
        /// The core that it left.
        core: Option<u32>,
        /// [`WaitKind::Runnable`] if it could have gone on.
        kind: WaitKind,
    },
    /// A thread got a core, or is found on one. This ends its wait.
    On {
        /// The thread.
        task: Task,
        /// When.
        time: u64,
    },
    /// Where the sample's thread waits. The first stack of a wait holds. The event, core and weight
    /// are ignored.
    Stack(&'a RawSample<'a>),
    /// What a blocked thread waits for.
    Reason {
        /// The thread.
        tid: u32,
        /// When the source began to look.
        since: u64,
        /// What sort of thing.
        kind: WaitKind,
        /// Its name, or nothing.
        object: &'a str,
    },
    /// A blocked thread was woken.
    Wake {
        /// The thread.
        tid: u32,
        /// Who woke it, where and when.
        by: &'a RawSample<'a>,
    },
    /// A thread ended, and with it any wait.
    End {
        /// The thread.
        tid: u32,
        /// When.
        time: u64,
    },
    /// Measuring ended at this time. The waits that are still open count until then.
    EndAll(u64),
}

/// A thread and its process, by the system's IDs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
}

/// Whose code an address belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CpuMode {
    /// The process's.
    #[default]
    User,
    /// The kernel's.
    Kernel,
    /// A virtual machine's or a hypervisor's, whose mappings are not known.
    Guest,
}

/// Names an address space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// That of the process with this ID.
    Process(u32),
    /// The kernel's.
    Kernel,
    /// That of user-mode samples that name no thread, as those of WindowsPerf's driver do not.
    Unattributed,
}

/// Part of a module, at its place in an address space.
#[derive(Clone, Debug)]
pub struct Mapping {
    /// Whose addresses.
    pub space: Space,
    /// The module, with its identity where that is known.
    pub module: Module,
    /// The first address, and the part of the module that lies there.
    pub placement: Placement,
    /// The length in bytes.
    pub len: u64,
    /// Whether the module is the target's executable.
    pub is_main: bool,
}

/// A sample whose addresses are still those of the running system.
#[derive(Clone, Copy, Debug)]
pub struct RawSample<'a> {
    /// What was sampled.
    pub event: EventId,
    /// The sampled instruction.
    pub address: RuntimeAddress,
    /// Whose instruction it is.
    pub mode: CpuMode,
    /// The thread, where the source can tell.
    pub task: Option<Task>,
    /// The core, where the source can tell.
    pub core: Option<u32>,
    /// The time, where the source can tell.
    pub time: Option<u64>,
    /// How much of the event it stands for.
    pub weight: u64,
    /// The callers that the source found, innermost first.
    pub callers: &'a [RawFrame],
    /// Whether the system found them by unwind tables. If not, one outside the kernel that lies in
    /// no mapping is junk, and ends the stack.
    pub are_callers_certain: bool,
    /// Whether `callers` reach the start of the thread.
    pub end: StackEnd,
    /// What the unwinder can find more callers in.
    pub user_state: UserState<'a>,
    /// What the instruction did.
    pub operation: Option<&'a Operation>,
}

impl RawSample<'_> {
    /// A user-mode sample of weight 1 of which nothing else is known.
    #[inline]
    pub fn new(event: EventId, address: RuntimeAddress) -> Self {
        Self {
            event,
            address,
            mode: CpuMode::User,
            task: None,
            core: None,
            time: None,
            weight: 1,
            callers: &[],
            are_callers_certain: false,
            end: StackEnd::Root,
            user_state: UserState::Unknown,
            operation: None,
        }
    }
}

/// A [`RawSample`] with no callers and no operation.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are those of `RawSample`")]
pub struct FlatSample {
    pub event: EventId,
    pub address: RuntimeAddress,
    pub mode: CpuMode,
    pub task: Option<Task>,
    pub core: Option<u32>,
    pub time: Option<u64>,
    pub weight: u64,
}

impl FlatSample {
    pub(crate) fn to_raw(self) -> RawSample<'static> {
        let Self { event, address, mode, task, core, time, weight } = self;
        RawSample { mode, task, core, time, weight, ..RawSample::new(event, address) }
    }
}

/// An entry of a call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawFrame {
    /// For a [`Role::Caller`] the return address, and else the interrupted instruction's.
    pub address: RuntimeAddress,
    /// Whose code it is.
    pub mode: CpuMode,
    /// Why it is on the stack.
    pub role: Role,
}

/// What a sample holds of its thread's user-mode registers and memory.
#[derive(Clone, Copy, Debug)]
pub enum UserState<'a> {
    /// Nothing.
    Unknown,
    /// A copy of the stack. What the unwinder finds in it replaces the user-mode callers.
    Stack(&'a StackCopy<'a>),
    /// The same, and what was read from the thread's runtimes at that moment.
    Managed(&'a (StackCopy<'a>, &'a ManagedFrames)),
    /// Two registers of 64-bit Arm. A function that calls nothing saves no frame record there, so
    /// a chain of frame pointers skips its caller.
    LinkRegister {
        /// The instruction at which the chain begins.
        pc: u64,
        /// The link register.
        lr: u64,
    },
}

/// What a run failed to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    /// This many samples were dropped for want of room.
    Dropped(u64),
    /// This many samples cannot be read.
    Damaged(u64),
    /// Sampling was paused because its rate was too high.
    Throttle,
}
