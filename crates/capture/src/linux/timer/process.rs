//! The memory, mappings and open files of a sampled process.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, FileTypeExt, MetadataExt};
use std::time::{Duration, Instant};

use wperf_profile::Arch;
use wperf_profile::unwind::Registers;

use super::registers::{RegisterFile, SYSCALL_INSTRUCTION};
use crate::linux::mappings::{self, Mapping};
use crate::linux::sys;

/// The mappings of a process, as last read.
#[derive(Default)]
pub struct Mappings {
    text: Vec<u8>,
    parsed: Vec<Mapping>,
    trusted_until: Option<Instant>,
}

impl Mappings {
    /// The mappings, if they have changed. Nothing announces a change, so they are read for every
    /// sample, or for a large process as often as a small share of its time allows.
    pub fn changed(&mut self, tid: u32, pc: Option<u64>) -> Option<Vec<Mapping>> {
        const TRUST_FOR_EACH_BYTE: Duration = Duration::from_nanos(200);
        let is_known = pc.is_none_or(|pc| self.parsed.iter().any(|it| it.addresses.contains(&pc)));
        if is_known && self.trusted_until.is_some_and(|until| Instant::now() < until) {
            return None;
        }
        let text = mappings::read(tid);
        self.trusted_until = Some(Instant::now() + TRUST_FOR_EACH_BYTE * text.len() as u32);
        // A thread that is exiting has no mappings, while the others still do.
        if text == self.text || text.is_empty() {
            return None;
        }
        let parsed = mappings::parse(tid, &text);
        self.text = text;
        (parsed != self.parsed).then(|| {
            self.parsed.clone_from(&parsed);
            parsed
        })
    }

    /// Makes the next sample read them again.
    pub fn expire(&mut self) {
        self.trusted_until = None;
    }
}

/// The memory of a thread. It is opened for each sample, since nothing announces an exec.
pub struct Memory(Option<File>);

impl Memory {
    pub fn open(tid: u32) -> Self {
        Self(File::open(format!("/proc/{tid}/mem")).ok())
    }

    /// Reads what it can of the `len` bytes at `address`.
    pub fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let read = wperf_runtimes::Memory::read_into(self, address, &mut bytes);
        bytes.truncate(read);
        bytes
    }

    /// Reads what it can of the `count` words at `address`.
    pub fn words(&self, address: u64, count: usize) -> Vec<u64> {
        let bytes = self.read(address, count * 8);
        bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect()
    }

    /// The address and length in each `iovec` of an array.
    pub fn io_vectors(&self, address: u64, count: u64) -> Vec<(u64, u64)> {
        let words = self.words(address, 2 * count.min(libc::UIO_MAXIOV as u64) as usize);
        words.as_chunks().0.iter().map(|&[address, len]| (address, len)).collect()
    }

    /// Whether a stopped thread was in a system call.
    pub fn in_system_call(&self, file: &RegisterFile) -> bool {
        // An Arm64 thread is after the call, or back on it if it is to be made again.
        let is_near_call = || {
            let code = self.read(file.registers().pc.wrapping_sub(4), 8);
            code.chunks(4).any(|instruction| instruction == SYSCALL_INSTRUCTION)
        };
        file.in_system_call().unwrap_or_else(|| file.arch() == Arch::Aarch64 && is_near_call())
    }

    /// Whether a stopped thread may be about to retry an instruction that had a page fault.
    pub fn may_be_retrying(&self, file: &RegisterFile) -> bool {
        file.is_retrying().unwrap_or_else(|| {
            let code = self.read(file.registers().pc, 4).try_into().map(u32::from_le_bytes);
            file.arch() != Arch::Aarch64 || code.is_ok_and(accesses_memory)
        })
    }

    /// The return addresses that the frame pointers lead to, and whether they came to an end.
    pub fn follow_frame_pointers(&self, arch: Arch, registers: &Registers) -> (Vec<u64>, bool) {
        const MAX_DEPTH: usize = 1024;
        let Some(mut frame) = registers.frame_pointer(arch) else { return (Vec::new(), false) };
        let (mut returns, mut floor) = (Vec::new(), registers.sp);
        while frame >= floor && returns.len() < MAX_DEPTH {
            let &[next, address] = &self.words(frame, 2)[..] else { break };
            returns.push(address);
            (floor, frame) = (frame + 16, next);
        }
        (returns, frame == 0)
    }
}

impl wperf_runtimes::Memory for Memory {
    fn read_into(&self, address: u64, buffer: &mut [u8]) -> usize {
        self.0.as_ref().and_then(|memory| memory.read_at(buffer, address).ok()).unwrap_or(0)
    }
}

/// Whether an Arm64 instruction is a load or a store, one of SVE, or `dc zva`.
fn accesses_memory(instruction: u32) -> bool {
    instruction & 0x0a00_0000 == 0x0800_0000
        || instruction & 0x9e00_0000 == 0x8400_0000
        || instruction & !0x1f == 0xd50b_7420
}

/// What a file descriptor refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Regular,
    Pipe,
    /// A socket that carries a stream of bytes.
    Stream,
    /// A socket that carries messages.
    Datagram,
    Terminal,
    /// The other end of a pseudo-terminal. The settings that it gives are not those of its reads.
    TerminalMaster,
    /// /dev/zero, /dev/urandom and their like.
    Generator,
    /// An eventfd, a timerfd and their like.
    Anonymous,
    Other,
}

impl FileKind {
    pub fn of(tid: u32, fd: u64) -> Self {
        let path = format!("/proc/{tid}/fd/{}", fd as u32);
        let Ok(target) = fs::read_link(&path) else { return Self::Other };
        if target.to_string_lossy().starts_with("anon_inode:") {
            return Self::Anonymous;
        }
        let Ok(metadata) = fs::metadata(&path) else { return Self::Other };
        let kind = metadata.file_type();
        match (libc::major(metadata.rdev()), libc::minor(metadata.rdev())) {
            _ if kind.is_file() => Self::Regular,
            _ if kind.is_fifo() => Self::Pipe,
            _ if kind.is_socket() && is_stream_socket(tid, &path, metadata.ino()) => Self::Stream,
            _ if kind.is_socket() => Self::Datagram,
            _ if !kind.is_char_device() => Self::Other,
            // The numbers are those of the kernel's devices.txt.
            (1, 5 | 7..=9) => Self::Generator,
            (4 | 136..=143 | 166 | 188 | 204, _) | (5, 0..=1) => Self::Terminal,
            (5, 2) => Self::TerminalMaster,
            _ => Self::Other,
        }
    }
}

fn is_stream_socket(tid: u32, path: &str, inode: u64) -> bool {
    let protocol = sys::attribute(path, c"system.sockprotoname").unwrap_or_default();
    match protocol.trim_end_matches('\0') {
        "TCP" | "TCPv6" | "MPTCP" | "MPTCPv6" | "UNIX-STREAM" => true,
        // Before Linux 5.15 all local sockets have this name, and only their table has the type.
        "UNIX" => {
            let (table, inode) = (fs::read(format!("/proc/{tid}/net/unix")), inode.to_string());
            String::from_utf8_lossy(&table.unwrap_or_default()).lines().any(|line| {
                let mut fields = line.split_ascii_whitespace();
                fields.nth(4) == Some("0001") && fields.nth(1) == Some(&inode)
            })
        }
        _ => false,
    }
}

/// What /proc says of an open file. It is empty if the file is no longer open.
pub fn fd_info(tid: u32, fd: u64) -> String {
    fs::read_to_string(format!("/proc/{tid}/fdinfo/{}", fd as u32)).unwrap_or_default()
}

/// Whether a file has `O_NONBLOCK`, or is no longer open.
pub fn is_nonblocking(tid: u32, fd: u64) -> bool {
    let info = fd_info(tid, fd);
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:"));
    let flags = flags.and_then(|octal| i32::from_str_radix(octal.trim(), 8).ok());
    flags.is_none_or(|flags| flags & libc::O_NONBLOCK != 0)
}

#[test]
fn arm64s_accesses_to_memory_are_told_from_its_arithmetic() {
    // strb w1, [x0]; ldp q0, q1, [x1]; st1b {z0.b}, p0, [x0]; dc zva, x3
    assert!([0x3900_0001, 0xad40_0420, 0xe400_e000, 0xd50b_7423].into_iter().all(accesses_memory));
    // add x0, x0, x1; subs x0, x0, #1; b.ne .; fadd d0, d0, d1
    assert!(![0x8b01_0000, 0xf100_0400, 0x5400_0001, 0x1e61_2800].into_iter().any(accesses_memory));
}
