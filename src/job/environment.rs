//! The variables that compilers run with.

use std::path::Path;
use std::process;

use crate::support::hash::Hash;

type Assignments = Vec<(String, String)>;

pub struct Environment {
    /// The variables that can change what a compiler reads. Cache keys cover them.
    pub keyed: Assignments,
    /// The variables that only find programs, whose contents the compiler's identity covers.
    pub unkeyed: Assignments,
    /// The variables for a wrapper such as sccache. It gets nearly all, since we cannot know which
    /// ones configure it.
    pub for_wrapper: Assignments,
}

impl Environment {
    pub fn key(&self) -> Hash {
        Hash::of(&self.keyed)
    }

    /// A process with only the allowed variables, since many others change a compiler's output.
    pub fn process(&self, program: &Path) -> process::Command {
        let mut process = process::Command::new(program);
        process
            .env_clear()
            .envs(self.unkeyed.iter().chain(&self.keyed).cloned());
        process
    }

    /// A process that runs `program` through a wrapper. A wrapper's cache tracks fewer inputs than
    /// ours. For example, sccache ignores the device libraries. So sccache and ccache are told to
    /// add `step_key` to their own keys.
    pub fn wrapped_process(
        &self,
        wrapper: &Path,
        program: &Path,
        step_key: Hash,
    ) -> process::Command {
        const FOR_SCCACHE: &str = "SCCACHE_C_CUSTOM_CACHE_BUSTER";
        let users_own = self
            .for_wrapper
            .iter()
            .find(|(name, _)| name == FOR_SCCACHE);
        let key = Hash::of(&(step_key, users_own));
        let mut process = process::Command::new(wrapper);
        process
            .arg(program)
            .env_clear()
            .envs(self.for_wrapper.iter().cloned())
            .env(FOR_SCCACHE, key.to_string())
            .env("CCACHE_COMPILERCHECK", format!("string:{key}"));
        process
    }
}
