//! What the name of a mapping says about the code in it.

use wperf_profile::path::DELETED;
use wperf_profile::{Identity, Module, ModuleKind, ModuleOffset, Placement};
use wperf_trace::{CpuMode, Mapping, Space};

use super::record::Mmap;

/// The path of the kernel's own module, as perf names it.
pub const KERNEL_PATH: &str = "[kernel.kallsyms]";

const JIT_PATH: &str = "[jit]";

/// The beginnings of the names of memory that has no file behind it.
const ANONYMOUS: [&str; 9] = [
    "//anon",
    "[anon",
    "[heap]",
    "[stack",
    "/anon_hugepage",
    "/dev/zero",
    "/dev/ashmem/",
    "/SYSV",
    "/memfd:",
];

/// Whether a mapping with this name has no file that could be read later.
pub fn is_anonymous(path: &[u8]) -> bool {
    let is_libhugetlbfs = memchr::memmem::find(path, b"/libhugetlbfs.tmp.").is_some();
    path.is_empty() || is_libhugetlbfs || ANONYMOUS.iter().any(|it| path.starts_with(it.as_bytes()))
}

/// The module that `mmap` maps, and where. Its identity is the record's build ID, if it has one.
///
/// The path keeps the ` (deleted)` of a file that is gone unless there is a build ID, since
/// nothing else would tell the file from its replacement.
pub fn mapping_of(mmap: &Mmap) -> Mapping {
    let path = &*mmap.path_text();
    let (kind, path) = match (mmap.mode, mmap.build_id) {
        // The name ends in that of a symbol, such as `_text`.
        (CpuMode::Kernel, _) if path.starts_with(KERNEL_PATH) => (ModuleKind::Kernel, KERNEL_PATH),
        (CpuMode::Kernel, _) => (ModuleKind::Kernel, path),
        _ if path == "[vdso]" => (ModuleKind::Vdso, path),
        (_, Some(_)) => (ModuleKind::File, path.strip_suffix(DELETED).unwrap_or(path)),
        _ if is_anonymous(mmap.path) => (ModuleKind::Jit { pid: mmap.pid }, JIT_PATH),
        _ if path.starts_with('[') => (ModuleKind::Unknown, path),
        _ => (ModuleKind::File, path),
    };
    let start = mmap.placement.start;
    let offset = match kind {
        ModuleKind::Kernel | ModuleKind::Jit { .. } | ModuleKind::Unknown => ModuleOffset(start.0),
        // Old kernels give the vDSO's address as its offset.
        ModuleKind::Vdso => ModuleOffset(0),
        _ => mmap.placement.offset,
    };
    let identity = mmap.build_id.map_or(Identity::Unknown, |id| Identity::BuildId(id.into()));
    let (space, len) = match mmap.mode {
        // A recorder that may not see the kernel's addresses writes zeros.
        CpuMode::Kernel if (start.0, mmap.len) == (0, 0) => (Space::Kernel, u64::MAX),
        CpuMode::Kernel => (Space::Kernel, mmap.len),
        CpuMode::User | CpuMode::Guest => (Space::Process(mmap.pid), mmap.len),
    };
    let module = Module { path: path.into(), kind, identity, ..Module::default() };
    Mapping { space, module, placement: Placement { start, offset }, len, is_main: false }
}
