//! Reads the commands that hipcc or clang prints for `-###`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::exec::process::Exit;
use crate::job::{Arg, Roots};
use crate::support::hash::Hash;
use crate::support::text;

pub const PROBE_SOURCE: &str = "empty.hip";
/// The arguments of the probe: a dry run of an ordinary compilation, for a processor that every
/// release supports.
pub const PROBE_ARGS: &[&str] = &[
    "-###",
    "--offload-arch=gfx90a",
    "--cuda-device-only",
    "-c",
    "-x",
    "hip",
    PROBE_SOURCE,
];

/// What the compiler prints for [`PROBE_ARGS`].
pub struct ClangDryRun {
    /// The clang that hipcc runs, or the program itself if it is no hipcc.
    pub clang: PathBuf,
    /// The flags that hipcc adds to those that it is given.
    pub added_flags: Vec<String>,
    /// Clang's version, such as `21.1.8`.
    pub release: String,
    pub configuration_files: Vec<PathBuf>,
    commands: Vec<Vec<String>>,
    /// The command that compiles device code.
    front_end: Vec<String>,
}

impl ClangDryRun {
    /// Returns `None` if the program would not compile device code.
    pub fn parse(program: &Path, exit: &Exit) -> Option<Self> {
        let output = &exit.output;
        // Some releases exit with 0 after such an error.
        if !exit.succeeded() || output.contains("error: cannot find") {
            return None;
        }
        let commands = printed_commands(output);
        let front_end = commands
            .iter()
            .find(|command| command.iter().any(|word| word == "-fcuda-is-device"))?;
        let (clang, added_flags) =
            hipcc_command(output).unwrap_or((program.to_owned(), Vec::new()));
        let release = output
            .split("clang version ")
            .nth(1)
            .and_then(|rest| rest.split_whitespace().next());
        let configuration_files = output
            .lines()
            .filter_map(|line| line.strip_prefix("Configuration file: "));
        Some(Self {
            clang,
            added_flags,
            release: release.unwrap_or("0").to_owned(),
            configuration_files: configuration_files.map(PathBuf::from).collect(),
            front_end: front_end.clone(),
            commands,
        })
    }

    pub fn tools(&self) -> impl Iterator<Item = PathBuf> {
        self.commands
            .iter()
            .filter_map(|command| command.first())
            .map(PathBuf::from)
    }

    pub fn search_path(&self) -> Vec<PathBuf> {
        [
            self.values_of(&["-I", "-isystem"]),
            self.values_of(&["-idirafter"]),
            self.values_of(&["-internal-isystem", "-internal-externc-isystem"]),
        ]
        .concat()
    }

    pub fn sysroot(&self) -> Option<PathBuf> {
        self.values_of(&["-isysroot"]).pop()
    }

    pub fn device_library_folder(&self) -> Option<PathBuf> {
        let libraries = self.values_of(&["-mlink-builtin-bitcode"]);
        Some(
            libraries
                .iter()
                .find(|file| file.ends_with("ocml.bc"))?
                .parent()?
                .to_owned(),
        )
    }

    /// The flags that can be inferred from the front end's command. A wrapper script may have added
    /// them, so they need not appear anywhere else.
    pub fn inferred_flags(&self) -> Vec<String> {
        let mut flags = Vec::new();
        for word in &self.front_end {
            if word.starts_with("-debug-info-kind=") {
                flags.push("-g".to_owned());
            } else if word == "-O0" {
                flags.push(word.clone());
            }
        }
        flags
    }

    /// A hash of the compiler's configuration. Configuration files contain this machine's paths, so
    /// this hashes the commands that they lead to, and not their text.
    pub fn effect(&self, roots: &Roots) -> Hash {
        let args = Vec::from_iter(self.stable_words().map(Arg::path));
        Hash::of(&args.iter().map(|arg| arg.key(roots)).collect::<Vec<_>>())
    }

    /// Whether both runs give the front end and the linker the same words, in any order.
    pub fn acts_as(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(|run| BTreeSet::from_iter(run.stable_words()));
        ours == theirs
    }

    /// The words of the front end and the linker, without those that differ from run to run.
    fn stable_words(&self) -> impl Iterator<Item = &String> {
        let words = self.commands.iter().take(2).flatten();
        words.filter(|word| !text::contains_any(word, &["-cuid=", "-compilation-dir=", "empty"]))
    }

    fn values_of(&self, flags: &[&str]) -> Vec<PathBuf> {
        let pairs = self
            .front_end
            .windows(2)
            .filter(|pair| flags.contains(&pair[0].as_str()));
        pairs.map(|pair| PathBuf::from(&pair[1])).collect()
    }
}

pub fn printed_commands(output: &str) -> Vec<Vec<String>> {
    let lines = output.lines().filter(|line| line.starts_with(" \""));
    lines.filter_map(shlex::split).collect()
}

/// The clang in hipcc's verbose output, and the flags that hipcc added to ours.
fn hipcc_command(output: &str) -> Option<(PathBuf, Vec<String>)> {
    let line = output
        .lines()
        .find_map(|line| line.strip_prefix("hipcc-cmd: "))?;
    let mut words = shlex::split(&line.replace(" -###", " "))?.into_iter();
    let clang = PathBuf::from(words.next()?);
    let is_ours = |word: &String| {
        PROBE_ARGS.contains(&word.as_str()) || word == "-O3" || word.starts_with("--offload-arch")
    };
    Some((clang, words.filter(|word| !is_ours(word)).collect()))
}
