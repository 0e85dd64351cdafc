//! Makes the bundle. A module's images for one backend are compressed together, as a group, and the
//! cache keeps each group.

use std::sync::OnceLock;
use std::time::Duration;

use gpu_bundle::Target;
use gpu_bundle::internal::Index;
use serde::{Deserialize, Serialize};

use super::compile::Finished;
use super::handover::Compressor;
use super::jobs::ModuleImage;
use super::{entry_points, wants_quick};
use crate::cache::{Section, Store};
use crate::engine::Results;
use crate::exec::{Outcome, Scheduler, Task, Tasks};
use crate::image::gpub::{
    self, BundleFile, BundleWriter, CompressedImages, GroupLayout, GroupRequest, ImageFile, Level,
    NewImage,
};
use crate::image::{self, ImageFacts};
use crate::plan::Plan;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::hash::Hash;

/// What compressing a group takes beside the images themselves.
const ENCODER_MEMORY: u64 = 64 << 20;

struct Packer<'a> {
    plan: &'a Plan,
    results: &'a Results,
    store: &'a Store,
    level: Level,
    compressor: Option<&'a Compressor>,
}

/// The targets and hashes of a group's images.
type GroupMembers = Vec<(Target, Hash)>;

/// A group as the cache keeps it, so that an unchanged module's images are not even read.
#[derive(Serialize, Deserialize)]
struct GroupEntry {
    frame: Hash,
    layout: GroupLayout,
    facts: Vec<ImageFacts>,
}

struct CompressedGroup {
    entry: GroupEntry,
    frame: Vec<u8>,
}

/// The bundle of a package's images.
pub fn pack(finished: &Finished<'_>, reporter: &mut dyn Reporter) -> Result<BundleFile> {
    let package = &finished.resolved.package;
    let packer = Packer {
        plan: &package.plan,
        results: &finished.results,
        store: &finished.session.cache.store,
        level: finished.compression,
        compressor: finished.compressor,
    };
    let mut bundle = packer.pack(&finished.jobs.images, finished.scheduler, reporter)?;
    if wants_quick(package.config.env) {
        bundle = bundle.marked(gpub::QUICK_PROPERTY, "1".to_owned())?;
    }
    if !package.config.tuning.is_empty() {
        bundle = bundle.marked(gpub::TUNING_PROPERTY, package.config.tuning.to_string())?;
    }
    Ok(bundle)
}

/// A bundle that has the plan's modules and no image.
pub fn stub(plan: &Plan) -> Result<BundleFile> {
    BundleWriter::new(Index {
        stub: true,
        ..empty_index(plan)
    })
    .finish()
}

/// Adds what a program may ask of the plan's libraries.
pub fn with_libraries(bundle: BundleFile, plan: &Plan) -> Result<BundleFile> {
    if plan.libraries.is_empty() {
        return Ok(bundle);
    }
    let mut properties = bundle.index.properties.clone();
    for library in &plan.libraries {
        properties.extend(library.record.to_properties(&library.name));
    }
    bundle.with_properties(properties)
}

fn empty_index(plan: &Plan) -> Index {
    Index {
        package: plan.package.clone(),
        targets: plan.targets.clone(),
        modules: plan
            .modules
            .iter()
            .map(|module| module.name.clone())
            .collect(),
        ..Index::default()
    }
}

impl Packer<'_> {
    /// `images` must be sorted by module, and then by target.
    fn pack(
        &self,
        images: &[ModuleImage],
        scheduler: &Scheduler,
        reporter: &mut dyn Reporter,
    ) -> Result<BundleFile> {
        let groups: Vec<&[ModuleImage]> = images
            .chunk_by(|a, b| a.module == b.module && a.target.backend() == b.target.backend())
            .collect();
        let slots: Vec<OnceLock<Result<CompressedGroup>>> =
            groups.iter().map(|_| OnceLock::new()).collect();
        let mut tasks = Tasks::default();
        for (group, slot) in groups.iter().zip(&slots) {
            let members = self.members(group)?;
            match cached(&members, self.level, self.store) {
                Some(compressed) => {
                    slot.get_or_init(|| Ok(compressed));
                }
                None => {
                    tasks.add(self.task(&group[0], members, slot)?);
                }
            }
        }
        scheduler.run(tasks, reporter)?;

        let mut writer = BundleWriter::new(empty_index(self.plan));
        for (group, slot) in groups.into_iter().zip(slots) {
            let CompressedGroup { entry, frame } =
                slot.into_inner().ok_or_else(Error::interrupted)??;
            entry_points::check(
                &self.plan.modules[group[0].module].name,
                &entry.facts,
                reporter,
            );
            let images = group
                .iter()
                .zip(entry.facts)
                .map(|(image, facts)| self.new_image(image, facts));
            writer.add_group(&frame, entry.layout, images.collect());
        }
        writer.finish()
    }

    fn members(&self, group: &[ModuleImage]) -> Result<GroupMembers> {
        group
            .iter()
            .map(|image| Ok((image.target, self.results.hash(&image.file)?)))
            .collect()
    }

    fn task<'t>(
        &'t self,
        first: &ModuleImage,
        members: GroupMembers,
        slot: &'t OnceLock<Result<CompressedGroup>>,
    ) -> Result<Task<'t>> {
        let Self {
            store,
            level,
            compressor,
            ..
        } = *self;
        let mut images = Vec::new();
        for &(_, hash) in &members {
            let (path, size) = store.known_blob_file(hash)?;
            images.push(ImageFile { path, hash, size });
        }
        let request = GroupRequest { level, images };
        let size = request.size();
        Ok(Task {
            label: format!(
                "compress {} [{}]",
                self.plan.modules[first.module].name,
                first.target.backend()
            ),
            is_counted: level == Level::Best,
            needs: Vec::new(),
            family: None,
            expected_time: Duration::from_micros(size),
            expected_memory: Some(size + ENCODER_MEMORY),
            run: Box::new(move || {
                slot.get_or_init(|| compress(&members, &request, compressor, store));
                Outcome::default()
            }),
        })
    }

    fn new_image(&self, image: &ModuleImage, facts: ImageFacts) -> NewImage<'_> {
        let compiler = &self.results.jobs[image.file.job].recipe.compiler;
        NewImage {
            module: image.module,
            min_runtime: facts.min_runtime(Some(compiler.version)),
            facts,
            compiler: &compiler.name,
        }
    }
}

/// A group depends only on its images, in their order, and on the level of compression.
fn key(members: &GroupMembers, level: Level) -> Hash {
    Hash::of(&("bundle group", members, level))
}

fn cached(members: &GroupMembers, level: Level, store: &Store) -> Option<CompressedGroup> {
    let entry: GroupEntry = store.get(Section::Steps, key(members, level))?;
    Some(CompressedGroup {
        frame: store.blob(entry.frame)?,
        entry,
    })
}

fn compress(
    members: &GroupMembers,
    request: &GroupRequest,
    compressor: Option<&Compressor>,
    store: &Store,
) -> Result<CompressedGroup> {
    let mut facts = Vec::new();
    for &(target, hash) in members {
        facts.push(image::read_for(target, &store.known_blob(hash)?)?);
    }
    let answer = compressor.and_then(|compressor| compressor.compress(request));
    let CompressedImages { frame, layout } = answer.map_or_else(|| request.compress(), Ok)?;
    let entry = GroupEntry {
        frame: store.put_blob(&frame)?.0,
        layout,
        facts,
    };
    store.put(Section::Steps, key(members, request.level), &entry)?;
    Ok(CompressedGroup { entry, frame })
}
