//! What differs between operating systems. All of the driver's `unsafe` code is here, but for finding the jobserver.

#[cfg(not(unix))]
mod portable;
#[cfg(unix)]
mod unix;

#[cfg(not(unix))]
pub use portable::*;
#[cfg(unix)]
pub use unix::*;
