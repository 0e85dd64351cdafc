//! The one list of what can change a job's output, and the keys that are made from it.
//!
//! [`Setup::of`] lists the inputs that are known before a scan. The scan adds the files, as a
//! [`Record`](super::lookup::Record). The table in `docs/architecture.md` shows which key has what.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::job::{Action, ArgKey, KeyScope, Recipe, Roots, SourceUse, Step};
use crate::support::hash::Hash;

/// Files by their names in a job's folder.
pub type JobFiles = BTreeMap<String, Hash>;

/// The inputs that every command of a job has. Each key starts from them.
struct Setup(Vec<(KeyPart, Hash)>);

/// All that a job's result depends on, but for the files that its sources lead to. One list feeds
/// both the hash and `--explain`, so the two cannot drift apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobKey(Vec<(KeyPart, Hash)>);

/// The name of one input. It displays as `--explain` says it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum KeyPart {
    Compiler,
    Environment,
    NamedFile(String),
    Salt,
    CommandLine,
    Input(String),
}

/// What stands for a job's sources in the keys of its steps.
#[derive(Clone, Copy, Serialize)]
pub enum SourceKey {
    /// A digest of the preprocessed text, which covers the preprocessor's arguments too.
    Digest(Hash),
    /// A hash of every file that was read, and of the job's key.
    Files(Hash),
}

#[derive(Clone, Copy)]
pub struct SourceKeys {
    pub whole: SourceKey,
    /// A hash of the very files that were read.
    pub files: Hash,
    /// A hash of only the types that the sources declare.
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
        let scope = KeyScope::Everything;
        let scans: Vec<_> = recipe
            .scans
            .iter()
            .map(|scan| scan.command.key(&recipe.roots, scope))
            .collect();
        let steps: Vec<_> = recipe
            .steps
            .iter()
            .map(|step| StepKey::new(step, &recipe.roots, scope))
            .collect();
        let Setup(mut parts) = Setup::of(recipe, engine);
        parts.push((
            KeyPart::CommandLine,
            Hash::of(&(scans, steps, &recipe.files)),
        ));
        for (name, hash) in given {
            parts.push((KeyPart::Input(name.clone()), *hash));
        }
        Self(parts)
    }

    /// Where its records lie. The packages of a workspace often have sources of one name, and would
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

/// The recipe's own files, but for those that only its scans read, which show in the sources' key.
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
            Self::Salt | Self::CommandLine => f.write_str("the command line"),
            Self::NamedFile(path) => f.write_str(path),
            Self::Input(name) => write!(f, "its input {name}"),
        }
    }
}
