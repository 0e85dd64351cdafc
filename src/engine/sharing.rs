//! Takes a step's result from the job of another target, where the toolchain says that this gives
//! the same bytes.

use super::key::{SourceKey, SourceKeys};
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

impl<'a> SharedStep<'a> {
    /// Only a digest of the preprocessed text shows that two targets compile the same code.
    pub fn of(step: &'a Step, sources: SourceKeys, run: &Run<'_>) -> Option<Self> {
        let (Some(sharing), SourceKey::Digest(text)) = (&step.sharing, sources.whole) else {
            return None;
        };
        let recipe = run.recipe;
        let named_files = super::key::named_files(recipe, run.engine);
        let key = Hash::of(&(
            "shared",
            recipe.compiler.identity,
            &recipe.salt,
            named_files,
            sharing.class,
            text,
        ));
        Some(Self { step, sharing, key })
    }

    pub fn take(&self, run: &Run<'_>) -> Option<StepResult> {
        let store = &run.engine.cache.store;
        let mut result = run.cached(self.key)?;
        for output in &self.step.writes {
            if let Expected::Image(target) = output.expected {
                let hash = result.outputs.get_mut(&output.name)?;
                let image = (self.sharing.retarget)(&store.blob(*hash)?, target)?;
                image::read_for(target, &image).ok()?;
                *hash = store.put_blob(&image).ok()?.0;
            }
        }
        Some(result)
    }

    /// Call this while the job's folder still holds what the step wrote.
    pub fn offer(&self, result: &StepResult, run: &Run<'_>) -> Result<()> {
        if (self.sharing.may_serve)(&run.folder) {
            run.engine
                .cache
                .store
                .put(Section::Steps, self.key, result)?;
        }
        Ok(())
    }
}
