//! The one list of what can change a job's output, and the keys that are made from it.
//!
//! A job has a key, under which the cache keeps [records](super::lookup::Record) of earlier runs.
//! Each of its steps has a key too, which is known only after the scan.
//!
//! | input | job key | record | step key |
//! |---|---|---|---|
//! | the variables that can change what a compiler does (`Environment::keyed`) | yes | | yes |
//! | the compiler's identity: its programs, device libraries and configuration, by contents | yes | | yes |
//! | a wrapper other than sccache and ccache, by contents | yes | | yes |
//! | files that flags name, by contents | yes | | yes |
//! | the recipe's `salt` | yes | | yes |
//! | commands, with paths relative to their roots, and the names of the files that steps read and write | all scans and steps, those of each possible leader too | | the step's own. With a digest, without `-D`, `-U`, `-I`, `-isystem` and `-include` |
//! | files that the recipe writes into the job's folder, such as a response file | yes | | all but those that only a scan reads |
//! | files of other jobs and of earlier steps, by contents | other jobs' | | those that the step reads |
//! | sources and headers by contents, and the places where a new header would be found first | | the job's and each possible leader's | as [`SourceKey`] says, if the step reads the sources |
//!
//! - A step with [`SourceUse::Types`] has a shorter key: [`Setup`], its command without the target, a
//!   digest of the types, and the toolchain's headers.
//! - [`JobKey::of_records`] adds the package's name to the job key.
//! - An [`Action::Call`] enters a key by its name at most. So a change to what such an action writes
//!   needs a new `FORMAT` in `cache/location.rs`.
//! - A PCH and a prelude are in no key of the jobs that use them, since they change no byte. Nor are
//!   a command's own variables, which follow from the compiler's identity. Whether a project's header
//!   may be precompiled is in the salt.
//!
//! Two keys are made elsewhere: that of a bundle's compressed group in `pipeline/bundle.rs`, and the
//! freshness of a prebuilt file in `pipeline/prebuilt/freshness.rs`.

use std::collections::BTreeMap;
use std::{fmt, slice};

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::job::{Action, ArgKey, KeyScope, Recipe, Roots, Scan, SourceUse, Step};
use crate::support::hash::Hash;

/// Files by their names in a job's folder.
pub type JobFiles = BTreeMap<String, Hash>;

/// The variables, the compiler and its wrapper, the files that flags name, and the salt. Every key starts from them.
struct Setup(Vec<(KeyPart, Hash)>);

/// All that a job's result depends on, except for its sources and headers. One list feeds
/// both the hash and `--explain`, so the two cannot drift apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobKey(Vec<(KeyPart, Hash)>);

/// The name of one input. `Display` gives the words of `--explain`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum KeyPart {
    Compiler,
    Environment,
    Wrapper,
    NamedFile(String),
    Salt,
    CommandLine,
    Leaders,
    Input(String),
}

/// What stands for a job's sources in the keys of its steps.
#[derive(Clone, Copy, Serialize)]
pub enum SourceKey {
    /// A digest of the preprocessed text, which covers the preprocessor's arguments too.
    Digest(Hash),
    /// A hash of every file that was read, and of the job's key. It is used where the output can
    /// depend on more than the preprocessed text shows, such as columns or an unknown flag.
    Files(Hash),
}

#[derive(Clone, Copy)]
pub struct SourceKeys {
    /// For a step with [`SourceUse::All`].
    pub whole: SourceKey,
    /// For a step with [`SourceUse::Layout`], as in [`SourceKey::Files`].
    pub files: Hash,
    /// For a step with [`SourceUse::Types`].
    pub types: Option<Hash>,
}

#[derive(Serialize)]
struct StepKey<'a> {
    actions: Vec<ActionKey<'a>>,
    reads: &'a [String],
    writes: Vec<&'a str>,
}

#[derive(Serialize)]
enum ActionKey<'a> {
    Run(Vec<ArgKey<'a>>),
    Call(&'a str),
}

impl Setup {
    /// `--explain` names the first input that differs, so a cause comes before its effects: a
    /// variable may change the compiler's identity, and a response file the command line.
    fn of(recipe: &Recipe, engine: &Engine<'_>) -> Self {
        let mut parts = vec![
            (KeyPart::Environment, engine.environment.key()),
            (KeyPart::Compiler, recipe.compiler.identity),
        ];
        if let Some(wrapper) = engine.wrapper.filter(|it| !it.is_only_a_cache()) {
            let hash = engine.cache.hashes.get(&wrapper.program);
            parts.push((KeyPart::Wrapper, hash.unwrap_or_default()));
        }
        for path in &recipe.named_files {
            let hash = engine.cache.hashes.get(&engine.root.join(path));
            parts.push((
                KeyPart::NamedFile(path.display().to_string()),
                hash.unwrap_or_default(),
            ));
        }
        parts.push((KeyPart::Salt, Hash::of(&recipe.salt)));
        Self(parts)
    }
}

impl JobKey {
    /// `given` holds the files that the recipe takes from other jobs.
    pub fn new(recipe: &Recipe, given: &JobFiles, engine: &Engine<'_>) -> Self {
        let commands = |scans: &[Scan], steps: &[Step]| {
            let (roots, scope) = (&recipe.roots, KeyScope::Everything);
            let scans = scans.iter().map(|scan| scan.command.key(roots, scope));
            let steps = steps.iter().map(|step| StepKey::new(step, roots, scope));
            Hash::of(&(Vec::from_iter(scans), Vec::from_iter(steps)))
        };
        let own = commands(&recipe.scans, &recipe.steps);
        let of_leaders = recipe.leaders().iter();
        let of_leaders = of_leaders.map(|it| commands(slice::from_ref(&it.scan), &it.steps));
        let Setup(mut parts) = Setup::of(recipe, engine);
        parts.push((KeyPart::CommandLine, Hash::of(&(own, &recipe.files))));
        parts.push((KeyPart::Leaders, Hash::of(&Vec::from_iter(of_leaders))));
        for (name, hash) in given {
            parts.push((KeyPart::Input(name.clone()), *hash));
        }
        Self(parts)
    }

    /// The hash under which the cache keeps the job's records. The packages of a workspace often have sources of one name, and would
    /// push each other's records out.
    pub fn of_records(&self, engine: &Engine<'_>) -> Hash {
        Hash::of(&(engine.package, self))
    }

    pub fn first_difference(&self, earlier: &Self) -> Option<&KeyPart> {
        let (part, _) = self.0.iter().find(|part| !earlier.0.contains(part))?;
        Some(part)
    }
}

/// The key of one step, which a wrapper's cache is given too. `files` are those that the job's
/// folder would hold before the step.
pub fn of_step(
    step: &Step,
    recipe: &Recipe,
    files: &JobFiles,
    sources: SourceKeys,
    engine: &Engine<'_>,
) -> Hash {
    let Setup(setup) = Setup::of(recipe, engine);
    if let (SourceUse::Types(command), Some(types)) = (step.sources, sources.types) {
        return Hash::of(&(setup, command, types));
    }
    let whole = match step.sources {
        SourceUse::Layout => SourceKey::Files(sources.files),
        _ => sources.whole,
    };
    let scope = match whole {
        SourceKey::Digest(_) => KeyScope::AfterPreprocessing,
        SourceKey::Files(_) => KeyScope::Everything,
    };
    let work = StepKey::new(step, &recipe.roots, scope);
    let read: Vec<Option<&Hash>> = step.reads.iter().map(|name| files.get(name)).collect();
    let sources = (step.sources != SourceUse::None).then_some(whole);
    Hash::of(&(setup, work, own_files(step, recipe), read, sources))
}

/// The recipe's own files, without those that only a scan reads. The sources' key covers those.
fn own_files<'r>(step: &Step, recipe: &'r Recipe) -> Vec<&'r (String, String)> {
    let is_only_scanned = |name: &str| {
        let is_named_by_step = step.actions.iter().any(|action| match action {
            Action::Run(command) => command.names_job_file(name),
            Action::Call { .. } => false,
        });
        let mut scans = recipe.scans.iter();
        !is_named_by_step && scans.any(|scan| scan.command.names_job_file(name))
    };
    let files = recipe.files.iter();
    files.filter(|(name, _)| !is_only_scanned(name)).collect()
}

impl<'a> StepKey<'a> {
    fn new(step: &'a Step, roots: &Roots, scope: KeyScope) -> Self {
        let actions = step.actions.iter().map(|action| match action {
            Action::Run(command) => ActionKey::Run(command.key(roots, scope)),
            Action::Call { name, .. } => ActionKey::Call(name),
        });
        Self {
            actions: actions.collect(),
            reads: &step.reads,
            writes: step
                .writes
                .iter()
                .map(|output| output.name.as_str())
                .collect(),
        }
    }
}

impl fmt::Display for KeyPart {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Compiler => f.write_str("the compiler"),
            Self::Environment => f.write_str("the environment"),
            Self::Wrapper => f.write_str("the wrapper"),
            Self::Salt | Self::CommandLine => f.write_str("the command line"),
            Self::Leaders => f.write_str("the list of targets whose PTX it may share"),
            Self::NamedFile(path) => f.write_str(path),
            Self::Input(name) => write!(f, "its input {name}"),
        }
    }
}
