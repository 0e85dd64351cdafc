//! What a build script adds to the user's Rust: cfgs, and the constants that name the modules.

pub mod cfgs;
pub mod codegen;
