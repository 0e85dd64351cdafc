//! Utilities for every other module: errors, events, files and the environment. Nothing here knows
//! about GPUs.

pub mod env;
pub mod error;
pub mod event;
pub mod files;
pub mod hash;
pub mod limits;
pub mod os;
pub mod owned;
pub mod stamp;
pub mod text;
pub mod wait;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Locks a mutex, and ignores poisoning. The panic that poisoned it ends the build anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The time since the Unix epoch.
pub fn now() -> Duration {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
}
