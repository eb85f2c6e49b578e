//! Safe forms of the small system calls that the back ends share.

#![allow(unsafe_code)]

use crate::signals::keep_ignored;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd};
use std::sync::OnceLock;
use std::time::Duration;

/// Turns a system call's -1 into its error.
pub fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// The clock that samples are stamped with, in nanoseconds.
pub fn monotonic_now() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC).as_nanos() as u64
}

/// The time that this thread has spent on a CPU.
pub fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut now) };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// A socket to the kernel, which does not block.
pub fn netlink(protocol: i32) -> io::Result<File> {
    let kind = libc::SOCK_DGRAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: the call takes no pointers, and its descriptor is new, so nothing else owns it.
    unsafe { Ok(File::from_raw_fd(check(libc::socket(libc::AF_NETLINK, kind, protocol))?)) }
}

/// The root of a mount of tracefs that is attached nowhere, so that no other process sees it.
pub fn private_tracefs() -> io::Result<File> {
    const CLOEXEC: u32 = 1;
    const CREATE: u32 = 6;
    // SAFETY: the name ends in a NUL, and the call makes a descriptor.
    let context = unsafe { own(libc::syscall(libc::SYS_fsopen, c"tracefs".as_ptr(), CLOEXEC)) }?;
    let (fd, none) = (context.as_raw_fd(), std::ptr::null::<u8>());
    // SAFETY: this command takes no key and no value.
    check(unsafe { libc::syscall(libc::SYS_fsconfig, fd, CREATE, none, none, 0) })?;
    // SAFETY: the call takes no pointers, and makes a descriptor.
    unsafe { own(libc::syscall(libc::SYS_fsmount, fd, CLOEXEC, 0)) }
}

/// A descriptor that stands for the process `pid`, even after its ID has been used again.
pub fn pidfd(pid: u32) -> io::Result<File> {
    // SAFETY: the call takes no pointers, and makes a descriptor.
    unsafe { own(libc::syscall(libc::SYS_pidfd_open, pid, 0)) }
}

/// What `wait` gave the parent of the process `pidfd`. Linux keeps that since 6.15.
pub fn wait_status(pidfd: &File) -> Option<i32> {
    let wanted = libc::PIDFD_INFO_EXIT.into();
    // SAFETY: it has only integers.
    let mut info: libc::pidfd_info = unsafe { std::mem::zeroed() };
    info.mask = wanted;
    // SAFETY: the request has the size of `info` in it, and writes no more.
    check(unsafe { libc::ioctl(pidfd.as_raw_fd(), libc::PIDFD_GET_INFO, &mut info) }).ok()?;
    (info.mask & wanted != 0).then_some(info.exit_code)
}

/// A file that the process `pid` has open.
pub fn file_of(pid: u32, fd: i32) -> io::Result<File> {
    let process = pidfd(pid)?;
    // SAFETY: the call takes no pointers, and makes a descriptor.
    unsafe { own(libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), fd, 0)) }
}

/// The `SO_RCVLOWAT` of a socket.
pub fn low_water_mark(socket: &File) -> io::Result<u64> {
    let (mut bytes, mut len) = (0u32, size_of::<u32>() as libc::socklen_t);
    let (fd, value) = (socket.as_raw_fd(), (&raw mut bytes).cast());
    // SAFETY: `value` and `len` describe `bytes`.
    check(unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, &mut len) })?;
    Ok(bytes.into())
}

/// The settings of a terminal.
pub fn terminal_settings(terminal: &File) -> io::Result<libc::termios> {
    // SAFETY: it has only integers.
    let mut settings: libc::termios = unsafe { std::mem::zeroed() };
    // SAFETY: `settings` is a valid place for the result.
    check(unsafe { libc::tcgetattr(terminal.as_raw_fd(), &mut settings) }).map(|_| settings)
}

/// # Safety
/// `result` must be that of a call that makes a descriptor, so that nothing else owns it.
unsafe fn own(result: libc::c_long) -> io::Result<File> {
    // SAFETY: the caller vouches for it.
    check(result).map(|fd| unsafe { File::from_raw_fd(fd as i32) })
}

/// A short extended attribute of the file at `path`.
pub fn attribute(path: &str, name: &std::ffi::CStr) -> Option<String> {
    let (path, mut value) = (std::ffi::CString::new(path).ok()?, [0u8; 64]);
    // SAFETY: both names end in a NUL, and the pointer and the length describe `value`.
    let len = unsafe {
        libc::getxattr(path.as_ptr(), name.as_ptr(), value.as_mut_ptr().cast(), value.len())
    };
    Some(String::from_utf8_lossy(value.get(..usize::try_from(len).ok()?)?).into_owned())
}

/// The size of a page of memory.
pub fn page_size() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// The length of the tick that /proc counts CPU time in.
pub fn clock_tick() -> Duration {
    // SAFETY: the call takes no pointers.
    let per_second = unsafe { libc::sysconf(libc::_SC_CLK_TCK) };
    Duration::from_secs(1) / u32::try_from(per_second).unwrap_or(100).max(1)
}

/// Asks [`poll`] to watch `fd` for input.
pub fn readable(fd: BorrowedFd<'_>) -> libc::pollfd {
    libc::pollfd { fd: fd.as_raw_fd(), events: libc::POLLIN, revents: 0 }
}

/// Waits until one of `fds` is ready, a signal comes or `timeout` passes. Says if one is ready.
pub fn poll(fds: &mut [libc::pollfd], timeout: Duration) -> bool {
    let timeout =
        libc::timespec { tv_sec: timeout.as_secs() as _, tv_nsec: timeout.subsec_nanos().into() };
    // SAFETY: the pointer and the length describe `fds`, and `timeout` outlives the call.
    unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, &timeout, std::ptr::null()) > 0 }
}

/// Sends `signal` to one process.
pub fn kill(pid: u32, signal: i32) -> io::Result<()> {
    // Zero and negative numbers would name whole groups of processes.
    let pid = i32::try_from(pid).ok().filter(|&pid| pid > 0).ok_or(io::ErrorKind::InvalidInput)?;
    // SAFETY: the call takes no pointers.
    check(unsafe { libc::kill(pid, signal) }).map(drop)
}

/// Waits for a child of ours to exit.
pub fn reap(pid: u32) {
    // SAFETY: the status may be null.
    let wait = || check(unsafe { libc::waitpid(pid as i32, std::ptr::null_mut(), 0) });
    while wait().is_err_and(|error| error.kind() == io::ErrorKind::Interrupted) {}
}

/// Confines the thread `tid` to `cores`.
pub fn pin(tid: u32, cores: &[u32]) -> io::Result<()> {
    let words = cores.iter().max().map_or(0, |&core| core as usize / 64 + 1);
    let mut mask = vec![0u64; words];
    for &core in cores {
        mask[core as usize / 64] |= 1 << (core % 64);
    }
    // SAFETY: the kernel reads only the given number of bytes, which `mask` holds.
    check(unsafe { libc::sched_setaffinity(tid as i32, words * 8, mask.as_ptr().cast()) }).map(drop)
}

/// The soft limit on open files before [`raise_open_file_limit`] first changed it.
static INHERITED_FILE_LIMIT: OnceLock<libc::rlim_t> = OnceLock::new();

fn file_limits() -> libc::rlimit {
    let mut limits = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limits` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) };
    limits
}

fn set_open_file_limit(rlim_cur: libc::rlim_t) {
    // SAFETY: the structure outlives the call.
    unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &libc::rlimit { rlim_cur, ..file_limits() }) };
}

/// How many files this process may have open.
pub fn open_file_limit() -> u64 {
    file_limits().rlim_cur as _
}

/// Allows as many open files as the system will: each event needs one for each thread and core.
pub fn raise_open_file_limit() {
    let limits = file_limits();
    INHERITED_FILE_LIMIT.get_or_init(|| limits.rlim_cur);
    set_open_file_limit(limits.rlim_max);
}

/// Undoes [`raise_open_file_limit`] in a child, which should run as it would alone. It is
/// async-signal-safe.
pub fn restore_open_file_limit() {
    if let Some(&inherited) = INHERITED_FILE_LIMIT.get() {
        set_open_file_limit(inherited);
    }
}

/// Whether we may execute the file at `path`.
pub fn may_execute(path: &std::ffi::CStr) -> bool {
    // SAFETY: `path` ends in a NUL.
    unsafe { libc::access(path.as_ptr(), libc::X_OK) == 0 }
}

/// The major and minor numbers of a file's device.
pub fn device_numbers(device: u64) -> (u32, u32) {
    (libc::major(device), libc::minor(device))
}

/// What tells a file from the earlier ones that had its inode, where the file system keeps that.
pub fn inode_generation(file: &File) -> Option<u32> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the request writes at most a `long`, to a place that outlives the call.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut generation) };
    check(result).ok().map(|_| generation as u32)
}

/// Whether we may write to the file or folder at `path`.
pub fn may_write(path: &std::ffi::CStr) -> bool {
    // SAFETY: `path` ends in a null, and outlives the call.
    unsafe { libc::access(path.as_ptr(), libc::W_OK) == 0 }
}

/// Makes a write past `ulimit -f` fail instead of killing us. An exec undoes this.
pub fn survive_file_limit() {
    extern "C" fn nothing(_: i32) {}
    let handler = nothing as extern "C" fn(i32) as libc::sighandler_t;
    // SAFETY: the handler does nothing.
    keep_ignored(libc::SIGXFSZ, || unsafe { libc::signal(libc::SIGXFSZ, handler) });
}
