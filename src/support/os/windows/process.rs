//! Job objects, so that a compiler and all of its children can be stopped together.

use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};
use std::{io, ptr, thread};

use windows_sys::Win32::Foundation::{HANDLE, NTSTATUS};
use windows_sys::Win32::System::JobObjects::{
    AssignProcessToJobObject, CreateJobObjectW, JOB_OBJECT_LIMIT, JOB_OBJECT_LIMIT_BREAKAWAY_OK,
    JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation, SetInformationJobObject,
};
use windows_sys::Win32::System::Threading::CREATE_SUSPENDED;

// The standard library does not give a child's main thread, which `ResumeThread` would need.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

/// A process and its descendants. Killing only a compiler's driver would leave its children running.
pub struct ProcessGroup {
    leader: Child,
    /// `None` if the system allows no job here, as in some sandboxes.
    job: Option<Job>,
}

/// Windows kills a job's processes when its last handle closes, so they end however this tool does.
struct Job(OwnedHandle);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // The leader must be in the job before it can start a child.
        let mut leader = command.creation_flags(CREATE_SUSPENDED).spawn()?;
        let job = Job::of(&leader);
        // SAFETY: the handle is open.
        if unsafe { NtResumeProcess(leader.as_raw_handle()) } < 0 {
            leader.kill()?;
            return Err(io::Error::other("the new process cannot be resumed"));
        }
        Ok(Self { leader, job })
    }

    /// Whether the leader exits within `time`.
    pub fn exits_within(&mut self, time: Duration) -> bool {
        let start = Instant::now();
        while matches!(self.leader.try_wait(), Ok(None)) {
            if start.elapsed() >= time {
                return false;
            }
            thread::sleep(Duration::from_millis(5));
        }
        true
    }

    /// Kills the group, unless its leader has exited by itself. A process that remains then is a
    /// server that other compilers use, such as sccache's or Visual Studio's mspdbsrv.
    pub fn finish(mut self) -> io::Result<(ExitStatus, u64)> {
        if self.exits_within(Duration::ZERO)
            && let Some(job) = &self.job
        {
            job.set_limits(0);
        }
        self.leader.kill().ok();
        drop(self.job);
        Ok((self.leader.wait()?, 0))
    }
}

impl Job {
    fn of(process: &Child) -> Option<Self> {
        // SAFETY: both arguments may be null, and the result is null or a handle that we own.
        let handle =
            unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = Self(handle.try_into().ok()?);
        let is_ready = job.set_limits(JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE)
            // SAFETY: both handles are open.
            && unsafe { AssignProcessToJobObject(job.0.as_raw_handle(), process.as_raw_handle()) != 0 };
        is_ready.then_some(job)
    }

    /// Returns whether that has worked. A process may always leave the job on purpose, as one may
    /// leave a process group on Unix.
    fn set_limits(&self, flags: JOB_OBJECT_LIMIT) -> bool {
        let mut limits = JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
        limits.BasicLimitInformation.LimitFlags = flags | JOB_OBJECT_LIMIT_BREAKAWAY_OK;
        // SAFETY: the handle is open, and the buffer is of the type and size that the class asks for.
        unsafe {
            SetInformationJobObject(
                self.0.as_raw_handle(),
                JobObjectExtendedLimitInformation,
                (&raw const limits).cast(),
                size_of_val(&limits) as u32,
            ) != 0
        }
    }
}
