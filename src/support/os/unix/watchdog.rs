//! A shell that kills our compilers when this process dies, for whatever reason.
//!
//! Each compiler has its own process group, so a signal to our group does not reach it. We cannot
//! forward SIGKILL either. But when this process dies, the pipe that the shell reads is closed, and
//! the shell then kills the groups.

use std::collections::BTreeSet;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{ChildStdin, Command, Stdio};
use std::sync::{Mutex, OnceLock};

use crate::support::lock;

/// Each line lists all the groups, or names a signal for them.
const SCRIPT: &str = r#"while read -r word rest; do
    if [ "$word" = groups ]; then groups=$rest; else kill -s "$word" -- $groups; fi
done; kill -s KILL -- $groups"#;

static PIPE: OnceLock<Option<ChildStdin>> = OnceLock::new();
static GROUPS: Mutex<BTreeSet<libc::pid_t>> = Mutex::new(BTreeSet::new());

/// On a system with no shell, the build goes on without a watchdog.
pub fn start() {
    PIPE.get_or_init(|| {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT])
            .env_clear()
            .current_dir("/")
            .process_group(0);
        shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        shell.spawn().ok()?.stdin
    });
}

pub fn add(group: libc::pid_t) {
    let mut groups = lock(&GROUPS);
    groups.insert(group);
    send_list(&groups);
}

/// Call this before the leader is reaped, after which its ID may be another process's.
pub fn remove(group: libc::pid_t) {
    let mut groups = lock(&GROUPS);
    groups.remove(&group);
    send_list(&groups);
}

fn send_list(groups: &BTreeSet<libc::pid_t>) {
    let list: String = groups.iter().map(|group| format!(" -{group}")).collect();
    send(format!("groups{list}\n").as_bytes());
}

/// This function is async-signal-safe.
pub fn send(line: &[u8]) {
    if let Some(Some(pipe)) = PIPE.get() {
        // SAFETY: the pipe stays open, and the pointer comes with its slice's length.
        unsafe { libc::write(pipe.as_raw_fd(), line.as_ptr().cast(), line.len()) };
    }
}
