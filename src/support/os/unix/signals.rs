//! Handles Ctrl-C, Ctrl-Z and the other signals that stop or pause a build.

use std::sync::atomic::Ordering;
use std::{mem, ptr};

use super::watchdog;
use crate::support::os::{INTERRUPTED, interrupt, interrupted};

/// How long the build may take to clean up after Ctrl-C. The process then exits, even if some work
/// never checks [`interrupted`].
const GRACE_SECONDS: libc::c_uint = 5;

/// While this guard exists, Ctrl-C, SIGTERM and SIGHUP make [`interrupted`] true, so that the build
/// can clean up. Ctrl-Z pauses the compilers too.
pub struct SignalGuard {
    previous: Vec<(libc::c_int, libc::sigaction)>,
}

impl SignalGuard {
    pub fn install() -> Self {
        INTERRUPTED.store(false, Ordering::Relaxed);
        let mut previous = vec![(libc::SIGTSTP, handle(libc::SIGTSTP, on_suspend))];
        for signal in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            previous.push((signal, handle(signal, on_interrupt)));
        }
        previous.push((libc::SIGALRM, handle(libc::SIGALRM, on_alarm)));
        Self { previous }
    }
}

extern "C" fn on_interrupt(_signal: libc::c_int) {
    if !interrupted() {
        interrupt();
        // SAFETY: this function is async-signal-safe.
        unsafe { libc::alarm(GRACE_SECONDS) };
    }
}

extern "C" fn on_alarm(_signal: libc::c_int) {
    if interrupted() {
        // SAFETY: this function is async-signal-safe.
        unsafe { libc::_exit(130) };
    }
}

extern "C" fn on_suspend(_signal: libc::c_int) {
    watchdog::send(b"STOP\n");
    // SAFETY: `raise` is async-signal-safe. It returns once the process is continued.
    unsafe { libc::raise(libc::SIGSTOP) };
    watchdog::send(b"CONT\n");
}

/// Installs an async-signal-safe handler, and returns the action that it replaces.
fn handle(signal: libc::c_int, handler: extern "C" fn(libc::c_int)) -> libc::sigaction {
    // SAFETY: all zeroes is a valid sigaction, and the pointers outlive the calls.
    unsafe {
        let mut previous: libc::sigaction = mem::zeroed();
        libc::sigaction(signal, ptr::null(), &mut previous);
        // What `nohup` ignores stays ignored.
        if previous.sa_sigaction != libc::SIG_IGN {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler as usize;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
        previous
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        if interrupted() {
            // SAFETY: it takes a plain number.
            unsafe { libc::alarm(0) };
        }
        for (signal, previous) in &self.previous {
            // SAFETY: this puts back what sigaction gave us.
            unsafe { libc::sigaction(*signal, previous, ptr::null_mut()) };
        }
    }
}
