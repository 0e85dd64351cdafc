//! The program that the user has put in front of the compilers.

use std::path::PathBuf;

pub struct Wrapper {
    pub program: PathBuf,
}

impl Wrapper {
    /// sccache knows nvcc's own tools. It runs compilers from its server or on other machines, and
    /// limits them itself.
    pub fn is_sccache(&self) -> bool {
        self.program
            .file_stem()
            .is_some_and(|name| name == "sccache")
    }
}
