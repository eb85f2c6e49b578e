//! The threads of another process.

use std::ffi::c_void;
use std::ptr::{null, null_mut};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use windows_sys::Win32::Foundation::{HANDLE, LocalFree, NTSTATUS};
use windows_sys::Win32::System::Diagnostics::Debug::{CONTEXT, GetThreadContext};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::Threading::{
    GetThreadDescription, GetThreadId, ResumeThread, SuspendThread, THREAD_GET_CONTEXT,
    THREAD_QUERY_INFORMATION, THREAD_SET_INFORMATION, THREAD_SUSPEND_RESUME, THREAD_SYNCHRONIZE,
};
use windows_sys::Win32::System::WindowsProgramming::{
    QueryThreadCycleTime, SYSTEM_THREAD_INFORMATION,
};
use windows_sys::core::{s, w};
use wperf_profile::unwind::Registers;

use super::handle::{Handle, check, from_wide};
use super::stack;
use crate::windows::{Probe, Thread};

#[link(name = "ntdll", kind = "raw-dylib")]
unsafe extern "system" {
    /// Walks the threads of one process, where a Toolhelp snapshot copies the whole system's.
    fn NtGetNextThread(
        process: HANDLE,
        previous: HANDLE,
        access: u32,
        attributes: u32,
        flags: u32,
        next: *mut HANDLE,
    ) -> NTSTATUS;

    fn NtQueryInformationThread(
        thread: HANDLE,
        class: i32,
        information: *mut c_void,
        length: u32,
        returned: *mut u32,
    ) -> NTSTATUS;
}

/// A thread of another process.
pub struct NativeThread {
    id: u32,
    handle: Handle,
    process: Arc<Handle>,
}

impl NativeThread {
    /// Opens each living thread of `process`.
    pub fn list(process: &Arc<Handle>) -> Vec<Self> {
        const ACCESS: u32 = THREAD_GET_CONTEXT
            | THREAD_QUERY_INFORMATION
            | THREAD_SET_INFORMATION
            | THREAD_SUSPEND_RESUME
            | THREAD_SYNCHRONIZE;
        let mut threads: Vec<Self> = Vec::new();
        loop {
            let previous = threads.last().map_or(null_mut(), |thread| thread.handle.raw());
            let mut next = null_mut();
            // SAFETY: both handles are open, and `next` stays null or gets a new handle.
            let opened = unsafe {
                NtGetNextThread(process.raw(), previous, ACCESS, 0, 0, &mut next);
                Handle::own(next)
            };
            let Ok(handle) = opened else { break };
            // SAFETY: the handle is open.
            let id = unsafe { GetThreadId(handle.raw()) };
            threads.push(Self { id, handle, process: process.clone() });
        }
        threads.retain(|thread| !thread.handle.ends_within(Duration::ZERO));
        threads
    }

    /// Whether it is running, where the system tells. Windows 10 does, and Wine does not.
    fn has_core(&self) -> bool {
        const THREAD_SYSTEM_THREAD_INFORMATION: i32 = 40;
        const RUNNING: u32 = 2;
        let mut found = SYSTEM_THREAD_INFORMATION::default();
        let (class, length) = (THREAD_SYSTEM_THREAD_INFORMATION, size_of_val(&found) as u32);
        // SAFETY: the handle is open, and the pointer and the length describe `found`.
        let status = unsafe {
            let place = (&raw mut found).cast();
            NtQueryInformationThread(self.handle.raw(), class, place, length, null_mut())
        };
        status >= 0 && found.ThreadState == RUNNING
    }

    /// Reads the registers. The kernel stops the thread for this and restarts it, all by itself.
    fn context(&self) -> Option<Probe> {
        const REQUEST_KERNEL_STATE: u32 = 0x4000_0000;
        const IN_SYSTEM_CALL: u32 = 0x8000_0000 | 0x1000_0000;
        #[repr(align(16))]
        struct Aligned(CONTEXT);
        // On Arm64, asking for the control registers alone can zero the frame and link registers.
        let flags = arch::CONTROL_AND_INTEGER | REQUEST_KERNEL_STATE;
        let Aligned(context) = &mut Aligned(CONTEXT { ContextFlags: flags, ..CONTEXT::default() });
        // SAFETY: the handle is open, and the context is aligned as the call demands.
        check(unsafe { GetThreadContext(self.handle.raw(), context) }).ok()?;
        let in_system_call = context.ContextFlags & IN_SYSTEM_CALL == IN_SYSTEM_CALL;
        Some(Probe { registers: arch::registers(context), in_system_call, ..Probe::default() })
    }
}

impl Thread for NativeThread {
    fn id(&self) -> u32 {
        self.id
    }

    fn name(&self) -> String {
        let mut text = null_mut();
        // SAFETY: on success `text` is a NUL-terminated string that is ours to free.
        unsafe {
            if GetThreadDescription(self.handle.raw(), &mut text) < 0 || text.is_null() {
                return String::new();
            }
            let length = (0..).take_while(|&index| *text.add(index) != 0).count();
            let name = from_wide(std::slice::from_raw_parts(text, length));
            LocalFree(text.cast());
            name.to_string_lossy().into_owned()
        }
    }

    fn cycles(&self) -> Option<u64> {
        cycles_of(self.handle.raw())
    }

    fn probe(&self, stack_size: usize, while_held: &mut dyn FnMut(&Probe)) -> Option<Probe> {
        // Reading its registers takes its core away.
        let had_core = self.has_core();
        let context = || Some(Probe { had_core, ..self.context()? });
        if stack_size == 0 {
            return context();
        }
        let _suspension = Suspension::of(&self.handle)?;
        let mut probe = context()?;
        (probe.stack, probe.stack_end) =
            stack::read(self.process.raw(), probe.registers.sp as usize, stack_size);
        while_held(&probe);
        Some(probe)
    }
}

/// The cycles that a thread has run for, if the system counts them.
pub fn cycles_of(thread: HANDLE) -> Option<u64> {
    let mut cycles = 0;
    // SAFETY: the call checks the handle, and writes only `cycles`.
    check(unsafe { QueryThreadCycleTime(thread, &mut cycles) }).ok().map(|()| cycles)
}

/// Keeps a thread suspended until it is dropped.
enum Suspension<'a> {
    /// The kernel resumes the thread when the handle closes, even if this process is killed.
    StateChange(#[expect(dead_code, reason = "it is only ever closed")] Handle),
    /// Before Windows 11 there is only the thread's suspend count.
    SuspendCount(&'a Handle),
}

impl<'a> Suspension<'a> {
    fn of(thread: &'a Handle) -> Option<Self> {
        if let Some(change) = STATE_CHANGES.as_ref().and_then(|calls| calls.suspend(thread)) {
            return Some(Self::StateChange(change));
        }
        // SAFETY: the handle is open.
        (unsafe { SuspendThread(thread.raw()) } != u32::MAX).then(|| Self::SuspendCount(thread))
    }
}

impl Drop for Suspension<'_> {
    fn drop(&mut self) {
        if let Self::SuspendCount(thread) = self {
            // SAFETY: the handle is open, and this undoes our own suspension.
            unsafe { ResumeThread(thread.raw()) };
        }
    }
}

type Create = unsafe extern "system" fn(*mut HANDLE, u32, *const c_void, HANDLE, u64) -> NTSTATUS;
type Change = unsafe extern "system" fn(HANDLE, HANDLE, i32, *const c_void, usize, u64) -> NTSTATUS;

/// The calls behind [`Suspension::StateChange`].
struct StateChangeCalls {
    create: Create,
    change: Change,
}

static STATE_CHANGES: LazyLock<Option<StateChangeCalls>> = LazyLock::new(|| {
    type Found = unsafe extern "system" fn() -> isize;
    // SAFETY: ntdll is never unloaded, and these are the signatures of the two functions.
    unsafe {
        let ntdll = GetModuleHandleW(w!("ntdll.dll"));
        let create = GetProcAddress(ntdll, s!("NtCreateThreadStateChange"))?;
        let change = GetProcAddress(ntdll, s!("NtChangeThreadState"))?;
        Some(StateChangeCalls {
            create: std::mem::transmute::<Found, Create>(create),
            change: std::mem::transmute::<Found, Change>(change),
        })
    }
});

impl StateChangeCalls {
    fn suspend(&self, thread: &Handle) -> Option<Handle> {
        const CHANGE_STATE_ACCESS: u32 = 1;
        const SUSPEND: i32 = 0;
        let mut raw = null_mut();
        // SAFETY: the thread's handle is open, and `raw` stays null or gets a new handle.
        unsafe {
            (self.create)(&mut raw, CHANGE_STATE_ACCESS, null(), thread.raw(), 0);
            let change = Handle::own(raw).ok()?;
            ((self.change)(change.raw(), thread.raw(), SUSPEND, null(), 0, 0) >= 0)
                .then_some(change)
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod arch {
    use windows_sys::Win32::System::Diagnostics::Debug::{
        CONTEXT_CONTROL_AMD64, CONTEXT_INTEGER_AMD64,
    };

    use super::{CONTEXT, Registers};

    pub const CONTROL_AND_INTEGER: u32 = CONTEXT_CONTROL_AMD64 | CONTEXT_INTEGER_AMD64;

    pub fn registers(context: &CONTEXT) -> Registers {
        let &CONTEXT { Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, .. } = context;
        let &CONTEXT { R8, R9, R10, R11, R12, R13, R14, R15, .. } = context;
        let general =
            [Rax, Rdx, Rcx, Rbx, Rsi, Rdi, Rbp, Rsp, R8, R9, R10, R11, R12, R13, R14, R15];
        Registers::with_general(context.Rip, Rsp, general)
    }
}

#[cfg(target_arch = "aarch64")]
mod arch {
    use windows_sys::Win32::System::Diagnostics::Debug::{
        CONTEXT_CONTROL_ARM64, CONTEXT_INTEGER_ARM64,
    };

    use super::{CONTEXT, Registers};

    pub const CONTROL_AND_INTEGER: u32 = CONTEXT_CONTROL_ARM64 | CONTEXT_INTEGER_ARM64;

    pub fn registers(context: &CONTEXT) -> Registers {
        // SAFETY: both members of the union are the same 31 integers.
        let general = unsafe { context.Anonymous.X };
        Registers::with_general(context.Pc, context.Sp, general)
    }
}
