//! Descriptions of jobs. Toolchains make them, and the engine runs them.
//!
//! A job's recipe has scans, which run a preprocessor to learn what a source reads, and steps,
//! which make files. Each job has a temporary folder of its own, where those files lie.

mod command;
pub mod depfile;
pub mod digest;
mod environment;
pub mod includes;
mod pch;
pub mod preprocessed;
mod recipe;
mod roots;
mod wrapper;

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;
use std::path::{Path, PathBuf};

use gpu_bundle::{Backend, Target, Version};
use serde::{Deserialize, Serialize};

pub use self::command::{Arg, ArgKey, Command, KeyScope};
pub use self::environment::Environment;
pub use self::pch::{
    FirstHeaders, Header, HeaderKind, PCH, PchBuilder, PchCondition, Prelude, ProjectHeader,
};
pub use self::recipe::{
    Action, DEPFILE, Expected, Leader, Note, Recipe, Scan, Sharing, SourceUse, Step, StepOutput,
    Summarise,
};
pub use self::roots::{PortablePath, Roots};
pub use self::wrapper::{Driver, WorkerCommand, Wrapper, Wrapping};
use crate::support::hash::Hash;
use crate::support::text;

/// A graph in which each job comes after those whose files it needs.
#[derive(Default)]
pub struct Jobs(Vec<Job>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct JobId(usize);

/// The unit of scheduling and of caching.
pub struct Job {
    /// The source, or for an archive or a container, what it gathers.
    pub source: String,
    pub parts: Vec<Part>,
    pub recipe: Recipe,
}

/// What a job makes of its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Device(Target),
    /// Nothing: the job only runs the front end for this target.
    Check(Target),
    /// The text from which the emulator runs this target's code.
    Emulated(Target),
    Host,
    /// The object that holds a source's device code for all targets.
    Embed,
    /// A library's device code for one target, linked from machine code.
    Link(Target),
    /// Like `Link`, but from bitcode, so machine code is generated only in this job.
    LinkAndCompile(Target),
    /// The object that holds a library's linked device code for all targets.
    Merge,
    /// A digest of a source's preprocessed text for the host. A text that the preprocessor rejects
    /// has none, which does not fail the build.
    HostText,
    /// The list of the kernels that a source's host code registers.
    HostKernels,
    /// The signatures of the C functions that a library's source defines.
    Functions,
    Archive,
    /// The objects of an archive that was built elsewhere.
    Members,
    /// A vendor's container of a module's images, with this extension.
    Container(&'static str),
}

/// A file that a job makes.
#[derive(Clone, Debug)]
pub struct Artifact {
    pub job: JobId,
    pub name: String,
}

/// What is known of any vendor's compiler.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compiler {
    pub backend: Backend,
    /// The program that jobs run.
    pub program: PathBuf,
    /// A name for people, such as `nvcc 13.0.88`.
    pub name: String,
    /// The version of HIP or of CUDA.
    pub version: Version,
    /// The number of the vendor's release, which a pin names. ROCm 10.1 has HIP 7.16.
    pub release: Version,
    pub targets: Vec<Target>,
    /// The installation's folders. Cache keys name files relative to them.
    pub roots: Vec<PathBuf>,
    /// Where its runtime and libraries lie.
    pub library_folders: Vec<PathBuf>,
    /// A hash of the contents of all its programs and device libraries, and of its configuration.
    pub identity: Hash,
}

impl Jobs {
    pub fn add(&mut self, source: &Path, parts: Vec<Part>, recipe: Recipe) -> JobId {
        let source = source.display().to_string();
        self.0.push(Job {
            source,
            parts,
            recipe,
        });
        JobId(self.0.len() - 1)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (JobId, &Job)> {
        self.0
            .iter()
            .enumerate()
            .map(|(position, job)| (JobId(position), job))
    }

    /// Groups the jobs that compile so that no group needs another's files or shares its PTX. Each
    /// group is in ascending order.
    pub fn independent_groups(&self) -> Vec<Vec<JobId>> {
        // The jobs of one source or one link all lead to its last job, which stands for their
        // group.
        let mut last_job_of: BTreeMap<JobId, JobId> = BTreeMap::new();
        for (id, job) in self.iter().rev().filter(|(_, job)| !job.gathers()) {
            let last = *last_job_of.entry(id).or_insert(id);
            let inputs = job.recipe.inputs.iter().map(|(_, input)| input.job);
            let leaders = job.recipe.leaders().iter().map(|leader| leader.job);
            last_job_of.extend(inputs.chain(leaders).map(|earlier| (earlier, last)));
        }
        let mut groups: BTreeMap<JobId, Vec<JobId>> = BTreeMap::new();
        for (id, last) in last_job_of {
            groups.entry(last).or_default().push(id);
        }
        groups.into_values().collect()
    }
}

impl Index<JobId> for Jobs {
    type Output = Job;

    fn index(&self, id: JobId) -> &Job {
        &self.0[id.0]
    }
}

impl JobId {
    pub fn file(self, name: &str) -> Artifact {
        Artifact {
            job: self,
            name: name.to_owned(),
        }
    }
}

impl Job {
    pub fn label(&self) -> String {
        format!("{} [{}]", self.source, text::list(&self.parts))
    }

    pub fn targets(&self) -> impl Iterator<Item = Target> {
        self.parts.iter().filter_map(|part| match part {
            Part::Device(target) => Some(*target),
            _ => None,
        })
    }

    /// Whether the job compiles nothing, and only packs what other jobs have compiled.
    pub fn only_packs(&self) -> bool {
        self.gathers() || self.parts == [Part::Embed]
    }

    /// Whether the job only puts the results of many sources or targets together.
    fn gathers(&self) -> bool {
        matches!(
            self.parts[..],
            [Part::Link(_) | Part::Merge | Part::Archive | Part::Members | Part::Container(_)]
        )
    }

    pub fn may_fail(&self) -> bool {
        self.parts == [Part::HostText]
    }

    /// The verb of the job's status line, in cargo's style.
    pub fn verb(&self) -> Option<&'static str> {
        match self.parts[..] {
            [Part::HostText | Part::HostKernels | Part::Functions | Part::Members] => None,
            [Part::Check(_)] => Some("Checked"),
            [Part::Link(_) | Part::LinkAndCompile(_)] => Some("Linked"),
            _ if self.only_packs() => Some("Packed"),
            _ => Some("Compiled"),
        }
    }
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Device(target) => target.fmt(f),
            Self::Check(target) => write!(f, "check {target}"),
            Self::Emulated(target) => write!(f, "emulated {target}"),
            Self::Host => f.write_str("host"),
            Self::Embed => f.write_str("embed"),
            Self::Link(target) | Self::LinkAndCompile(target) => target.fmt(f),
            Self::Merge => f.write_str("merge"),
            Self::Members => f.write_str("members"),
            Self::HostText => f.write_str("host text"),
            Self::HostKernels => f.write_str("host check"),
            Self::Functions => f.write_str("functions"),
            Self::Archive => f.write_str("archive"),
            Self::Container(extension) => f.write_str(extension),
        }
    }
}
