//! Finds the compilers on this machine, selects one for each backend, and probes it.

pub mod discovery;
pub mod environment;
pub mod installed;
pub mod probe;
pub mod select;
