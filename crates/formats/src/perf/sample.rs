//! `PERF_RECORD_SAMPLE`.

use wperf_profile::unwind::{Registers, StackCopy};
use wperf_profile::{Arch, Operation};
use wperf_trace::{CpuMode, Task};

use super::attr::sample_type::*;
use super::attr::{Layout, read_format};
use super::branches::BranchRecords;
use super::cursor::Cursor;
use crate::perf_header::Header;

const REGS_ABI_32: u64 = 1;
/// The fields after the call chain that are of use.
pub(super) const LATER_FIELDS: u64 =
    BRANCH_STACK | REGS_USER | STACK_USER | WEIGHT | WEIGHT_STRUCT | DATA_SRC | PHYS_ADDR;

/// A sample. A field is `None` or empty where the event's layout does not have it.
#[derive(Clone, Debug, Default)]
pub struct SampleRecord<'a> {
    /// Whose code was running.
    pub mode: CpuMode,
    /// Which opened event took it.
    pub id: Option<u64>,
    /// The address of the instruction.
    pub ip: Option<u64>,
    /// The thread.
    pub task: Option<Task>,
    /// The time, by the event's clock.
    pub time: Option<u64>,
    /// The core.
    pub core: Option<u32>,
    /// How many events it stands for.
    pub period: Option<u64>,
    /// Addresses, innermost first, with markers where the mode changes.
    pub callchain: &'a [[u8; 8]],
    /// The top of the user-mode stack.
    pub user_stack: &'a [u8],
    /// Whether there was room for that, even if none of it was kept.
    pub has_stack_field: bool,
    /// The virtual address of the data.
    pub data_address: Option<u64>,
    /// The physical address of the data.
    pub physical_address: Option<u64>,
    /// The cost that the hardware gave it: for a load, the cycles until the data came.
    pub weight: Option<u64>,
    /// The cycles from the instruction's dispatch to its retirement.
    pub instruction_latency: Option<u16>,
    /// The kernel's `perf_mem_data_src`.
    pub data_source: Option<u64>,
    pub(super) branches: BranchRecords<'a>,
    user_registers: RegisterDump<'a>,
    counters: Counters<'a>,
}

/// The running total of a counter that a sample read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    /// Which opened event.
    pub id: u64,
    /// Its total so far.
    pub value: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counters<'a> {
    words: &'a [[u8; 8]],
    /// The number of words for each counter, of which the first is its value.
    stride: usize,
    id_index: usize,
}

#[derive(Clone, Copy, Debug, Default)]
struct RegisterDump<'a> {
    abi: u64,
    mask: u64,
    values: &'a [[u8; 8]],
}

impl<'a> SampleRecord<'a> {
    /// Reads a whole record, which begins with `header`.
    #[inline(always)]
    pub(super) fn parse(header: Header, record: &'a [u8], layout: &Layout) -> Option<Self> {
        let (mut sample, mut body) = Self::parse_start(header, record, layout)?;
        if layout.has(LATER_FIELDS) {
            if layout.has(RAW) {
                body.counted()?;
            }
            if layout.has(BRANCH_STACK) {
                sample.branches = BranchRecords::parse(&mut body, layout.branch_sample_type)?;
            }
            sample.parse_user_state(&mut body, layout)?;
            sample.parse_memory_access(&mut body, layout)?;
        }
        Some(sample)
    }

    /// Reads the fields up to the end of the call chain, and gives the rest of the record. Unlike
    /// a whole sample, this one never has to leave the registers.
    #[inline(always)]
    pub(super) fn parse_start(
        header: Header,
        record: &'a [u8],
        layout: &Layout,
    ) -> Option<(Self, Cursor<'a>)> {
        let (mode, mut body) = (header.mode(), Cursor(record.get(Header::LEN..)?));
        let identifier = body.u64_if(layout.has(IDENTIFIER))?;
        let ip = body.u64_if(layout.has(IP))?;
        let task = body.u64_if(layout.has(TID))?;
        let task = task.map(|word| Task { pid: word as u32, tid: (word >> 32) as u32 });
        let time = body.u64_if(layout.has(TIME))?;
        let data_address = body.u64_if(layout.has(ADDR))?;
        let id = body.u64_if(layout.has(ID))?.or(identifier);
        body.u64_if(layout.has(STREAM_ID))?;
        let core = body.u64_if(layout.has(CPU))?.map(|word| word as u32);
        let period = body.u64_if(layout.has(PERIOD))?;
        let mut sample =
            Self { mode, id, ip, task, time, core, period, data_address, ..Self::default() };
        if layout.has(READ) {
            sample.counters = Counters::parse(&mut body, layout.read_format)?;
        }
        if let Some(count) = body.u64_if(layout.has(CALLCHAIN))? {
            sample.callchain = body.words(count)?;
        }
        Some((sample, body))
    }

    fn parse_user_state(&mut self, body: &mut Cursor<'a>, layout: &Layout) -> Option<()> {
        if layout.has(REGS_USER) {
            self.user_registers = RegisterDump::parse(body, layout.sample_regs_user)?;
        }
        if let Some(room @ 1..) = body.u64_if(layout.has(STACK_USER))? {
            let (bytes, used) = (body.bytes(room)?, body.u64()?);
            (self.user_stack, self.has_stack_field) = (Cursor(bytes).bytes(used)?, true);
        }
        Some(())
    }

    fn parse_memory_access(&mut self, body: &mut Cursor<'a>, layout: &Layout) -> Option<()> {
        self.weight = body.u64_if(layout.has(WEIGHT | WEIGHT_STRUCT))?;
        if layout.has(WEIGHT_STRUCT) {
            self.instruction_latency = self.weight.map(|word| (word >> 32) as u16);
            self.weight = self.weight.map(|word| word & 0xffff_ffff);
        }
        self.data_source = body.u64_if(layout.has(DATA_SRC))?;
        body.u64_if(layout.has(TRANSACTION))?;
        if layout.has(REGS_INTR) {
            RegisterDump::parse(body, layout.sample_regs_intr)?;
        }
        self.physical_address = body.u64_if(layout.has(PHYS_ADDR))?;
        Some(())
    }

    /// Drops all that says who called the sampled instruction.
    pub(super) fn forget_callers(&mut self) {
        (self.callchain, self.user_registers) = Default::default();
    }

    /// What the instruction did, if the sample is of a load or a store, as `perf mem` takes them.
    pub fn operation(&self) -> Option<Operation> {
        // The kernel writes 0 for what the hardware did not report.
        let known = |field: Option<u64>| field.filter(|&value| value != 0);
        Some(Operation {
            data_address: known(self.data_address),
            physical_address: known(self.physical_address),
            total_latency: known(self.weight).map(|cycles| cycles.try_into().unwrap_or(u32::MAX)),
            instruction_latency: self.instruction_latency.filter(|&cycles| cycles != 0),
            ..Operation::from_perf_mem(self.data_source?)?
        })
    }

    /// The counters that the sample read, where they carry IDs.
    pub fn counters(&self) -> impl ExactSizeIterator<Item = Counter> + use<'a> {
        let Counters { words, stride, id_index } = self.counters;
        words.chunks_exact(stride.max(1)).map(move |counter| Counter {
            id: u64::from_le_bytes(counter[id_index]),
            value: u64::from_le_bytes(counter[0]),
        })
    }

    /// The link register of a thread on 64-bit Arm, which perf records beside call chains.
    #[inline]
    pub(super) fn link_register(&self, arch: Arch) -> Option<u64> {
        let is_arm64 = arch == Arch::Aarch64 && self.user_registers.abi != REGS_ABI_32;
        self.user_registers.get(30).filter(|_| is_arm64)
    }

    /// The user-mode registers and stack, for a sample from a machine of `arch`.
    #[inline]
    pub fn stack_copy(&self, arch: Arch) -> Option<StackCopy<'a>> {
        let dump = Some(&self.user_registers).filter(|dump| dump.mask != 0)?;
        let (arch, [pc, sp]) = match (arch, dump.abi == REGS_ABI_32) {
            (Arch::X86_64, false) => (Arch::X86_64, [8, 7]),
            (Arch::X86_64 | Arch::X86, _) => (Arch::X86, [8, 7]),
            (Arch::Aarch64, false) => (Arch::Aarch64, [32, 31]),
            // A 64-bit kernel reports a 32-bit thread's program counter in its own slot.
            (Arch::Aarch64, true) => (Arch::Arm, [32, 13]),
            (Arch::Arm, _) => (Arch::Arm, [15, 13]),
            (Arch::Unknown, _) => return None,
        };
        let mut registers = Registers::new(dump.get(pc)?, dump.get(sp)?);
        for (register, value) in dump.iter() {
            if let Some(number) = dwarf_number(arch, register) {
                registers.set(number, value);
            }
        }
        Some(StackCopy { arch, registers, bytes: self.user_stack })
    }
}

/// DWARF's number for a general register, from perf_event's.
fn dwarf_number(arch: Arch, register: u8) -> Option<u8> {
    match (arch, register) {
        (Arch::X86_64, ..8) => Some([0, 3, 2, 1, 4, 5, 6, 7][usize::from(register)]),
        (Arch::X86_64, 16..24) => Some(register - 8),
        (Arch::X86, ..8) => Some([0, 3, 1, 2, 6, 7, 5, 4][usize::from(register)]),
        (Arch::Aarch64, ..31) | (Arch::Arm, ..15) => Some(register),
        _ => None,
    }
}

impl<'a> Counters<'a> {
    fn parse(body: &mut Cursor<'a>, format: u64) -> Option<Self> {
        use read_format::{GROUP, ID, LOST, TOTAL_TIME_ENABLED, TOTAL_TIME_RUNNING};
        let words_of = |fields: u64| u64::from((format & fields).count_ones());
        let times = words_of(TOTAL_TIME_ENABLED | TOTAL_TIME_RUNNING);
        let (count, id_index) = if format & GROUP == 0 {
            (1, 1 + times)
        } else {
            let count = body.u64()?;
            body.words(times)?;
            (count, 1)
        };
        let stride = id_index + words_of(ID | LOST);
        let words = body.words(count.checked_mul(stride)?)?;
        let counters = Self { words, stride: stride as usize, id_index: id_index as usize };
        Some(if format & ID == 0 { Self::default() } else { counters })
    }
}

impl<'a> RegisterDump<'a> {
    fn parse(body: &mut Cursor<'a>, mask: u64) -> Option<Self> {
        let abi = body.u64()?;
        // A kernel thread has no user-mode registers.
        let mask = if abi == 0 { 0 } else { mask };
        Some(Self { abi, mask, values: body.words(mask.count_ones().into())? })
    }

    /// Each register's number and value.
    fn iter(&self) -> impl Iterator<Item = (u8, u64)> {
        let numbers = (0..64).filter(|register| self.mask >> register & 1 == 1);
        self.values.iter().zip(numbers).map(|(value, number)| (number, u64::from_le_bytes(*value)))
    }

    fn get(&self, register: u32) -> Option<u64> {
        let index = (self.mask & ((1 << register) - 1)).count_ones() as usize;
        let value = self.values.get(index).filter(|_| self.mask >> register & 1 == 1)?;
        Some(u64::from_le_bytes(*value))
    }
}
