//! Runs processes and schedules tasks. It knows nothing of GPUs.

mod memory;
pub mod process;
mod scheduler;
mod scratch;

pub use memory::Memory;
pub use scheduler::{Outcome, Scheduler, Task};
pub use scratch::{Folder, Scratch};
