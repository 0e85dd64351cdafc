//! The cache keys of jobs and of their steps.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Engine;
use crate::job::{Action, ArgKey, KeyScope, Recipe, Roots, SourceUse, Step};
use crate::support::hash::Hash;

/// Files by their names in a job's folder.
pub type JobFiles = BTreeMap<String, Hash>;

/// All that a job's result depends on, but for the files that its sources lead to. One list feeds
/// both the hash and `--explain`, so the two cannot drift apart.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct JobKey(Vec<(KeyPart, Hash)>);

/// It displays as `--explain` names it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum KeyPart {
    Compiler,
    Environment,
    CommandLine,
    NamedFile(String),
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
    /// It stands only for the types that they declare.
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
        let mut parts = vec![
            // A variable may change the compiler's identity too, and is the more telling cause.
            (KeyPart::Environment, engine.environment.key()),
            (KeyPart::Compiler, recipe.compiler.identity),
        ];
        // So it is with a response file and the command line.
        parts.extend(named_files(recipe, engine));
        parts.push((
            KeyPart::CommandLine,
            Hash::of(&(scans, steps, &recipe.files, &recipe.salt)),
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

/// The key of one step. `files` are those that the job's folder would hold before it.
pub fn of_step(
    step: &Step,
    recipe: &Recipe,
    files: &JobFiles,
    sources: SourceKeys,
    engine: &Engine<'_>,
) -> Hash {
    if let (SourceUse::Types(command), Some(types)) = (step.sources, sources.types) {
        let named_files = named_files(recipe, engine);
        return Hash::of(&(recipe.compiler.identity, command, named_files, types));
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
    let sources = (step.sources != SourceUse::None).then_some(whole);
    with_inputs(work, step, recipe, files, sources, engine)
}

/// The key of `work` that is done on all that `step` is given.
pub fn with_inputs(
    work: impl Serialize,
    step: &Step,
    recipe: &Recipe,
    files: &JobFiles,
    sources: Option<SourceKey>,
    engine: &Engine<'_>,
) -> Hash {
    let read: Vec<Option<&Hash>> = step.reads.iter().map(|name| files.get(name)).collect();
    Hash::of(&(
        recipe.compiler.identity,
        work,
        &recipe.salt,
        named_files(recipe, engine),
        read,
        sources,
    ))
}

fn named_files(recipe: &Recipe, engine: &Engine<'_>) -> Vec<(KeyPart, Hash)> {
    let mut parts = Vec::new();
    for path in &recipe.named_files {
        let hash = engine.cache.hashes.get(&engine.root.join(path));
        parts.push((
            KeyPart::NamedFile(path.display().to_string()),
            hash.unwrap_or_default(),
        ));
    }
    parts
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
            Self::CommandLine => f.write_str("the command line"),
            Self::NamedFile(path) => f.write_str(path),
            Self::Input(name) => write!(f, "its input {name}"),
        }
    }
}
