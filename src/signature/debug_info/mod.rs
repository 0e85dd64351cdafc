//! Reads debug information: of kernels from clang's IR, and of a library's functions from DWARF.

mod dwarf;
mod entry;
mod ir;
mod metadata;
mod object;
mod passing;
mod resolve;

pub use self::ir::read_kernels;
pub use self::object::read_functions;
