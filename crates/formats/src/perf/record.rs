//! The records that the kernel writes.

use std::borrow::Cow;

use wperf_profile::{ModuleOffset, Placement, RuntimeAddress};
use wperf_trace::{CpuMode, Task};

use super::abi::misc;
use super::attr::Layout;
use super::cursor::Cursor;
use super::sample::SampleRecord;
use crate::perf_header::{Header, kind};

impl Header {
    /// Whose code the record is about.
    #[inline]
    pub fn mode(self) -> CpuMode {
        match self.misc & 7 {
            misc::KERNEL => CpuMode::Kernel,
            3..=5 => CpuMode::Guest,
            _ => CpuMode::User,
        }
    }
}

/// A record, borrowed from the bytes that hold it.
#[derive(Clone, Debug)]
pub enum Record<'a> {
    /// An event overflowed.
    Sample(SampleRecord<'a>),
    /// Memory was mapped.
    Mmap(Mmap<'a>),
    /// A thread got a name.
    Comm(Comm<'a>),
    /// A thread or a process began.
    Fork {
        /// The new thread.
        child: Task,
        /// Its parent, which is in the same process unless the process is new.
        parent: Task,
        /// Whether it ran before the recording, so that its parent's mappings are not its own.
        is_preexisting: bool,
    },
    /// A thread ended.
    Exit(Task),
    /// This many records found the ring buffer full.
    Lost(u64),
    /// The hardware dropped this many samples.
    LostSamples(u64),
    /// The kernel paused the event because its rate was too high.
    Throttle,
    /// A thread began or ceased to run. The start of a hardware trace counts as the former.
    Switch {
        /// The core, where the record says.
        core: Option<u32>,
        /// The thread that runs from now on, where the record says.
        next: Option<Task>,
    },
    /// There is new data in the AUX area.
    Aux {
        /// Where it begins in the AUX stream.
        offset: u64,
        /// Its length in bytes.
        len: u64,
        /// Bits of [`aux_flag`].
        flags: u64,
    },
    /// The kernel made some code, such as a BPF program.
    KernelSymbol {
        /// Where it begins.
        start: RuntimeAddress,
        /// Its length in bytes.
        len: u32,
        /// Its name.
        name: Cow<'a, str>,
    },
    /// Nothing that a profile needs.
    Other,
}

/// A new mapping.
#[derive(Clone, Debug)]
pub struct Mmap<'a> {
    /// Whether it is the process's or the kernel's.
    pub mode: CpuMode,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// Its first address, and the offset in the file that lies there.
    pub placement: Placement,
    /// Its length in bytes.
    pub len: u64,
    /// Whether it can hold code.
    pub executable: bool,
    /// The file's build ID, if the kernel was asked for it and found one.
    pub build_id: Option<&'a [u8]>,
    /// The major and minor numbers of the file's device, and its inode, in place of a build ID.
    pub inode: Option<(u32, u32, u64)>,
    /// What tells the file from earlier ones that had its inode, or 0.
    pub generation: u64,
    /// The file's path, or a name such as `//anon`.
    pub path: &'a [u8],
}

/// A thread's new name.
#[derive(Clone, Debug)]
pub struct Comm<'a> {
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The name.
    pub name: Cow<'a, str>,
    /// Whether the name is new because the program is.
    pub is_exec: bool,
}

impl<'a> Record<'a> {
    /// Reads one whole record, header included. `None` means that it is malformed.
    #[inline]
    pub fn parse(record: &'a [u8], layout: &Layout) -> Option<Self> {
        let header = Header::parse(record)?;
        let mut body = Cursor(record.get(Header::LEN..)?);
        Some(match header.kind {
            kind::SAMPLE => Self::Sample(SampleRecord::parse(header, record, layout)?),
            kind::MMAP | kind::MMAP2 => Self::Mmap(Mmap::parse(header, body)?),
            kind::COMM => Self::Comm(Comm {
                pid: body.u32()?,
                tid: body.u32()?,
                name: body.text(),
                is_exec: header.misc & misc::COMM_EXEC != 0,
            }),
            kind::FORK | kind::EXIT => {
                let [pid, parent_pid, tid, parent_tid] =
                    [body.u32()?, body.u32()?, body.u32()?, body.u32()?];
                let (child, parent) =
                    (Task { pid, tid }, Task { pid: parent_pid, tid: parent_tid });
                let is_preexisting = header.misc & misc::FORK_EXEC != 0;
                match header.kind {
                    kind::FORK => Self::Fork { child, parent, is_preexisting },
                    _ => Self::Exit(child),
                }
            }
            kind::LOST => Self::Lost(body.u64().and_then(|_id| body.u64())?),
            kind::LOST_SAMPLES if header.misc & misc::LOST_SAMPLES_BPF == 0 => {
                Self::LostSamples(body.u64()?)
            }
            kind::THROTTLE => Self::Throttle,
            kind::AUX => Self::Aux { offset: body.u64()?, len: body.u64()?, flags: body.u64()? },
            kind::SWITCH | kind::SWITCH_CPU_WIDE | kind::ITRACE_START => {
                let next = match (header.kind, header.misc & misc::SWITCH_OUT != 0) {
                    (kind::ITRACE_START, _) | (kind::SWITCH_CPU_WIDE, true) => {
                        Some((body.u32()?, body.u32()?))
                    }
                    (_, true) => None,
                    (_, false) => layout.task_of(record),
                };
                let next = next.map(|(pid, tid)| Task { pid, tid });
                Self::Switch { core: layout.core_of(record), next }
            }
            kind::KSYMBOL => {
                let (start, len) = (RuntimeAddress(body.u64()?), body.u32()?);
                let (_type, is_removal) = (body.u16()?, body.u16()? & 1 == 1);
                if is_removal {
                    Self::Other
                } else {
                    Self::KernelSymbol { start, len, name: body.text() }
                }
            }
            _ => Self::Other,
        })
    }
}

impl<'a> Mmap<'a> {
    /// The path in the form that the model keeps, from which its bytes can be had again.
    pub fn path_text(&self) -> Cow<'a, str> {
        wperf_profile::path::from_bytes(self.path)
    }

    fn parse(header: Header, mut body: Cursor<'a>) -> Option<Self> {
        let (pid, tid) = (body.u32()?, body.u32()?);
        let (start, len, offset) = (body.u64()?, body.u64()?, body.u64()?);
        let (mut build_id, mut inode, mut generation) = (None, None, 0);
        if header.kind == kind::MMAP2 {
            let mut file = Cursor(body.bytes(24)?);
            if header.misc & misc::MMAP_BUILD_ID == 0 {
                inode = Some((file.u32()?, file.u32()?, file.u64()?));
                generation = file.u64()?;
            } else {
                let len = file.u32()? & 0xff;
                build_id = file.bytes(len.into()).filter(|id| !id.is_empty());
            }
            let _protection_and_flags = body.u64()?;
        }
        Some(Self {
            mode: header.mode(),
            pid,
            tid,
            placement: Placement { start: RuntimeAddress(start), offset: ModuleOffset(offset) },
            len,
            executable: header.misc & misc::MMAP_DATA == 0,
            build_id,
            inode,
            generation,
            path: body.0.split(|&byte| byte == 0).next()?,
        })
    }
}
