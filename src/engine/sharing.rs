//! Takes a step's result from the job of another target, where the toolchain says that this gives
//! the same bytes.

use super::key::{SourceKey, SourceKeys};
use super::run::{Run, StepResult};
use crate::cache::Section;
use crate::image;
use crate::job::{Expected, Sharing, Step};
use crate::support::error::Result;
use crate::support::hash::Hash;

/// Where the results that could serve one step lie in the cache.
pub struct SharedStep<'a> {
    step: &'a Step,
    sharing: &'a Sharing,
    /// The jobs that may share take turns by this one.
    pub wide_key: Hash,
    narrow_key: Hash,
}

impl<'a> SharedStep<'a> {
    /// Only a digest of the preprocessed text shows that two targets compile the same code.
    pub fn of(step: &'a Step, sources: SourceKeys, run: &Run<'_>) -> Option<Self> {
        let (Some(sharing), SourceKey::Digest(text)) = (&step.sharing, sources.whole) else {
            return None;
        };
        let recipe = run.recipe;
        let named_files = super::key::named_files(recipe, run.engine);
        let key = |class: Hash| {
            Hash::of(&(
                "shared",
                recipe.compiler.identity,
                &recipe.salt,
                &named_files,
                class,
                text,
            ))
        };
        Some(Self {
            step,
            sharing,
            wide_key: key(sharing.wide_class),
            narrow_key: key(sharing.narrow_class),
        })
    }

    pub fn take(&self, run: &Run<'_>) -> Option<StepResult> {
        let store = &run.engine.cache.store;
        let mut result = run
            .cached(self.narrow_key)
            .or_else(|| run.cached(self.wide_key))?;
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
        let store = &run.engine.cache.store;
        if (self.sharing.suits_wide_class)(&run.folder) {
            store.put(Section::Steps, self.wide_key, result)?;
        }
        store.put(Section::Steps, self.narrow_key, result)
    }
}
