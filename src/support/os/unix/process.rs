//! Process groups, so that a compiler and all of its children can be stopped together.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{io, mem, thread};

use super::watchdog;

/// A process and its descendants. Signalling only a compiler's driver would leave its children
/// running.
pub struct ProcessGroup {
    leader: libc::pid_t,
    /// A channel that disconnects when the leader exits.
    exited: Receiver<()>,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        watchdog::start();
        let id = command.process_group(0).spawn()?.id();
        watchdog::add(id as libc::pid_t);
        let (sender, exited) = mpsc::channel();
        thread::spawn(move || {
            // The leader is not reaped, so its ID cannot be reused before `finish` kills the group.
            let options = libc::WEXITED | libc::WNOWAIT;
            // SAFETY: all zeroes is a valid siginfo_t, and it outlives the call.
            retry(|| unsafe {
                libc::waitid(libc::P_PID, id as libc::id_t, &mut mem::zeroed(), options)
            });
            drop(sender);
        });
        Ok(Self {
            leader: id as libc::pid_t,
            exited,
        })
    }

    /// Whether the leader exits within `time`.
    pub fn exits_within(&mut self, time: Duration) -> bool {
        self.exited.recv_timeout(time) != Err(RecvTimeoutError::Timeout)
    }

    /// Kills the group's remaining processes. Returns the leader's status, and the peak memory of
    /// the largest process.
    pub fn finish(self) -> io::Result<(ExitStatus, u64)> {
        let mut status = 0;
        // SAFETY: all zeroes is a valid rusage.
        let mut usage: libc::rusage = unsafe { mem::zeroed() };
        // SAFETY: the group is ours until its leader is reaped.
        unsafe { libc::killpg(self.leader, libc::SIGKILL) };
        watchdog::remove(self.leader);
        // SAFETY: the pointers outlive the call.
        let reaped = retry(|| unsafe { libc::wait4(self.leader, &mut status, 0, &mut usage) });
        if reaped < 0 {
            return Err(io::Error::last_os_error());
        }
        let unit = if cfg!(target_os = "macos") { 1 } else { 1024 };
        Ok((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * unit))
    }
}

/// Repeats a system call for as long as signals interrupt it.
fn retry(mut call: impl FnMut() -> libc::c_int) -> libc::c_int {
    loop {
        let result = call();
        if result >= 0 || io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return result;
        }
    }
}

/// Whether a process died of SIGKILL, as it does when memory runs out. A shell reports that as
/// status 137.
pub fn was_killed(status: ExitStatus) -> bool {
    status.signal() == Some(libc::SIGKILL) || status.code() == Some(128 + libc::SIGKILL)
}

/// Sends SIGTERM to a child. The child must not have been reaped, or its ID may belong to another
/// process by now.
#[cfg(feature = "cli")]
pub fn terminate(child: u32) {
    if let Ok(child @ 2..) = libc::pid_t::try_from(child) {
        // SAFETY: it takes plain numbers.
        unsafe { libc::kill(child, libc::SIGTERM) };
    }
}
