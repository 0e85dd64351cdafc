//! How one job's files are made.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpu_bundle::Target;

use super::{Artifact, Command, Compiler, JobId, PchBuilder, Roots, Wrapping};
use crate::image::archive;
use crate::support::error::Result;
use crate::support::hash::Hash;

/// The file in a job's folder in which a scan lists what it read.
pub const DEPFILE: &str = "inputs.d";

pub struct Recipe {
    pub compiler: Arc<Compiler>,
    pub roots: Roots,
    /// Other jobs' files, each with its name in this job's folder.
    pub inputs: Vec<(String, Artifact)>,
    /// Files to write into the job's folder first, by name and contents.
    pub files: Vec<(String, String)>,
    /// The files that flags name, which no depfile lists.
    pub named_files: Vec<PathBuf>,
    /// Anything else that the output depends on, such as a folder that debug information records.
    pub salt: String,
    pub scans: Vec<Scan>,
    pub steps: Vec<Step>,
    /// Present if the source's other jobs may have one of this job's steps too.
    pub sharing: Option<Sharing>,
    /// Present if the steps that read the sources may use a precompiled header.
    pub pch: Option<Box<dyn PchBuilder>>,
    /// Whether the commands read files that nothing lists, so that no result may be reused.
    pub is_untracked: bool,
    /// Which option keeps the job from a shortcut, as a clause for `--explain`.
    pub obstacle: Option<String>,
    pub notes: Vec<Note>,
}

/// A step that several jobs of one source may have in common. Only their scans can tell.
pub struct Sharing {
    /// The step's position among the job's steps. The step reads no file of an earlier one.
    pub step: usize,
    /// Hashes the part of a scan's text on which the jobs must agree.
    pub digest: fn(&[u8], &Roots) -> Hash,
    /// Whether the steps read the scan's output, and not the sources again.
    pub compiles_scanned_text: bool,
    /// The job follows the first of these whose digest equals its own.
    pub leaders: Vec<Leader>,
}

/// An earlier job whose shared step a job takes in place of its own, if both have the same text.
pub struct Leader {
    pub job: JobId,
    /// The leader's scan. With it, a follower gets the same result whether or not the leader runs.
    pub scan: Scan,
    /// The follower's steps. They replace those of its recipe, and have the leader's shared step.
    pub steps: Vec<Step>,
    /// What `--explain` says of the follower, as a clause.
    pub explanation: String,
}

/// Something to say about how a recipe's commands were chosen.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    Warning(String),
    /// Shown only with `-v`.
    Verbose(String),
}

/// A run of the preprocessor, which writes [`DEPFILE`] and prints its search path.
pub struct Scan {
    pub command: Command,
    /// The file in the job's folder that gets the preprocessed text.
    pub output: String,
    /// The headers that the command includes before the source.
    pub forced_includes: Vec<String>,
    /// Without this, any change to any file that was read is a reason to compile.
    pub summarise: Option<Summarise>,
}

/// Gives a digest of preprocessed text. Texts with equal digests compile to equal bytes. `None` means
/// that the output also depends on something that preprocessing loses, such as columns.
pub type Summarise = fn(&[u8], &Roots) -> Option<Hash>;

/// Actions whose result is cached by what they read.
#[derive(Default)]
pub struct Step {
    pub actions: Vec<Action>,
    pub sources: SourceUse,
    /// Which files of other jobs and of earlier steps the step reads.
    pub reads: Vec<String>,
    pub writes: Vec<StepOutput>,
}

/// What a step reads of the sources, or of a scan's output.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum SourceUse {
    #[default]
    None,
    All,
    /// The sources including their layout, since the step's messages name lines and columns.
    Layout,
    /// Only the types that the sources declare, as [`Sharing::digest`] hashes them. The field is a
    /// hash of the step's command without its target, so all targets that agree get the same key.
    Types(Hash),
}

pub struct StepOutput {
    pub name: String,
    pub expected: Expected,
}

/// What an output is read back as, before it is stored.
pub enum Expected {
    Anything,
    Image(Target),
    /// A host's object, which may hold images.
    Object,
    Archive(archive::ExpectedArchive),
}

pub enum Action {
    Run(Command),
    /// Rust code that runs in the job's folder. Only its name enters the cache key, so any change
    /// to what it writes needs a new cache format.
    Call {
        name: &'static str,
        work: Box<Callback>,
    },
}

type Callback = dyn Fn(&Path) -> Result<()> + Send + Sync;

impl Recipe {
    pub fn new(compiler: &Arc<Compiler>, roots: Roots) -> Self {
        Self {
            compiler: compiler.clone(),
            roots,
            inputs: Vec::new(),
            files: Vec::new(),
            named_files: Vec::new(),
            salt: String::new(),
            scans: Vec::new(),
            steps: Vec::new(),
            sharing: None,
            pch: None,
            is_untracked: false,
            obstacle: None,
            notes: Vec::new(),
        }
    }

    pub fn leaders(&self) -> &[Leader] {
        self.sharing.as_ref().map_or(&[], |it| &it.leaders)
    }

    pub fn compiles_scanned_text(&self) -> bool {
        (self.sharing.as_ref()).is_some_and(|sharing| sharing.compiles_scanned_text)
    }

    pub fn input_names(&self) -> Vec<String> {
        self.inputs.iter().map(|(name, _)| name.clone()).collect()
    }
}

impl Step {
    /// One command that compiles the sources to one file.
    pub fn compile(command: Command, output: StepOutput) -> Self {
        Self {
            sources: SourceUse::All,
            ..Self::convert(command, Vec::new(), output)
        }
    }

    /// One command that reads the sources, and is run only for what it prints.
    pub fn check(command: Command) -> Self {
        Self {
            actions: vec![Action::Run(command)],
            sources: SourceUse::Layout,
            ..Self::default()
        }
    }

    /// One command that makes one file from others in the job's folder.
    pub fn convert(command: Command, reads: Vec<String>, output: StepOutput) -> Self {
        Self {
            actions: vec![Action::Run(command)],
            sources: SourceUse::None,
            reads,
            writes: vec![output],
        }
    }

    /// How each of the step's commands goes through a wrapper.
    pub fn wrappings(&self) -> impl Iterator<Item = &Wrapping> {
        self.actions.iter().filter_map(|action| match action {
            Action::Run(command) => Some(&command.wrapping),
            Action::Call { .. } => None,
        })
    }

    pub fn is_wrappable(&self) -> bool {
        self.wrappings().any(|it| !matches!(it, Wrapping::Never))
    }
}

impl StepOutput {
    pub fn file(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            expected: Expected::Anything,
        }
    }

    pub fn image(name: &str, target: Target) -> Self {
        Self {
            name: name.to_owned(),
            expected: Expected::Image(target),
        }
    }

    pub fn object(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            expected: Expected::Object,
        }
    }
}

impl Action {
    pub fn call(
        name: &'static str,
        work: impl Fn(&Path) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::Call {
            name,
            work: Box::new(work),
        }
    }
}
