//! Takes a step's result from the job of another target, where the toolchain says that this gives
//! the same bytes.

use serde::{Deserialize, Serialize};

use super::key::{self, JobFiles, SourceKey, SourceKeys};
use super::run::{Run, StepResult};
use crate::cache::Section;
use crate::image;
use crate::job::{Expected, Sharing, Step};
use crate::support::error::Result;
use crate::support::hash::Hash;

/// Where a result that could serve one step lies in the cache.
pub struct SharedStep<'a> {
    step: &'a Step,
    sharing: &'a Sharing,
    pub key: Hash,
}

/// Outputs may be named for their target, so these are in the order of the step's own.
#[derive(Serialize, Deserialize)]
struct SharedResult {
    outputs: Vec<Hash>,
    log: String,
}

impl<'a> SharedStep<'a> {
    /// Only a digest of the preprocessed text shows that two targets compile the same code.
    pub fn of(
        step: &'a Step,
        files: &JobFiles,
        sources: SourceKeys,
        run: &Run<'_>,
    ) -> Option<Self> {
        let (Some(sharing), SourceKey::Digest(_)) = (&step.sharing, sources.whole) else {
            return None;
        };
        let work = ("shared", sharing.class);
        let key = key::with_inputs(
            work,
            step,
            run.recipe,
            files,
            Some(sources.whole),
            run.engine,
        );
        Some(Self { step, sharing, key })
    }

    pub fn take(&self, run: &Run<'_>) -> Option<StepResult> {
        let store = &run.engine.cache.store;
        let shared: SharedResult = store.get(Section::Steps, self.key)?;
        let mut outputs = JobFiles::new();
        for (position, output) in self.step.writes.iter().enumerate() {
            let mut contents = store.blob(*shared.outputs.get(position)?)?;
            if let Expected::Image(target) = output.expected {
                contents = (self.sharing.retarget)(&contents, target)?;
                image::read_for(target, &contents).ok()?;
            }
            outputs.insert(output.name.clone(), store.put_blob(&contents).ok()?.0);
        }
        Some(StepResult {
            outputs,
            log: shared.log,
        })
    }

    /// Call this while the job's folder still holds what the step wrote.
    pub fn offer(&self, result: &StepResult, run: &Run<'_>) -> Result<()> {
        let evidence = fs_err::read_to_string(run.folder.join(&self.sharing.evidence));
        if evidence.is_ok_and(|text| (self.sharing.may_serve)(&text)) {
            let written = self.step.writes.iter();
            let shared = SharedResult {
                outputs: written.map(|output| result.outputs[&output.name]).collect(),
                log: result.log.clone(),
            };
            let store = &run.engine.cache.store;
            store.put(Section::Steps, self.key, &shared)?;
        }
        Ok(())
    }
}
