//! Works out which image each GPU would run from a list, a plan or a file, and whether that meets
//! `require`.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gpu_bundle::internal::{AMD, AmdId, Chip, Kind, NVIDIA, Suffix};
use gpu_bundle::{Backend, Gpu, Target, Verdict, Version};
use serde::{Serialize, Serializer};

use super::{Plan, Row};
use crate::image::agreement::Mismatch;
use crate::image::inspect::GpuCode;
use crate::image::{min_runtime, nvidia};
use crate::manifest::FeatureTest;
use crate::support::error::{Error, Result};
use crate::support::text;

#[derive(Default)]
pub struct Coverage {
    listed: Vec<Target>,
    parts: Vec<CodePart>,
    switched_off: BTreeMap<Backend, FeatureTest>,
    mismatches: Vec<Mismatch>,
}

/// A module, a source of a library, or a container in a file that another tool built.
#[derive(Default)]
struct CodePart {
    /// `None` if only a list of targets is known.
    name: Option<String>,
    /// Each target, with the oldest runtime that loads its image.
    images: BTreeMap<Target, Option<Version>>,
    /// The targets for which other bundles of a `dist --split` release have this module.
    elsewhere: Vec<Target>,
    /// Whether another tool built this part. If so, it matters only to GPUs of its own backend.
    is_foreign: bool,
    /// Whether this is a module of a stub bundle, which has no images.
    is_stub: bool,
}

/// How one GPU runs one part of the code.
pub struct Served<'a> {
    pub name: Option<&'a str>,
    pub verdict: Verdict,
    pub image: Option<Target>,
    pub min_runtime: Option<Version>,
    pub is_foreign: bool,
    /// Whether the GPU needs this part but cannot run it.
    pub is_missing: bool,
}

/// The verdict on a whole package, binary or archive. A better one compares as greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    No,
    /// Some of the code runs on the GPU, and some is missing.
    Partial,
    /// All of the code runs. This is the worst verdict of any part.
    Whole(Verdict),
}

/// One GPU's verdict for each part that it runs or needs. A missing part has `No`.
#[derive(Default)]
pub struct Verdicts(Vec<Verdict>);

/// How one GPU runs a whole binary.
pub struct BinarySummary {
    pub verdict: Grade,
    /// The most common image among the parts that have this verdict.
    pub image: Option<Target>,
    pub min_runtime: Option<Version>,
    pub serving: usize,
    pub parts: usize,
}

impl Coverage {
    pub fn of_list(targets: Vec<Target>) -> Self {
        let images = targets
            .iter()
            .map(|&target| (target, min_runtime(target, None, None)));
        let part = CodePart {
            images: images.collect(),
            ..CodePart::default()
        };
        Self {
            listed: targets,
            parts: vec![part],
            ..Self::default()
        }
    }

    /// The oldest runtime depends on the compiler and its flags. So it is taken from `built` where
    /// that has the image, and is estimated otherwise.
    pub fn of_plan(plan: &Plan, built: &GpuCode) -> Self {
        if plan.only_lists_targets {
            return Self {
                switched_off: plan.switched_off.clone(),
                ..Self::of_list(plan.targets.clone())
            };
        }
        let by_module: BTreeMap<(&str, Target), Option<Version>> = built
            .images()
            .map(|(module, image)| ((module, image.target), image.min_runtime))
            .collect();
        let by_target = built.min_runtimes();
        let part = |name: String, row: &Row| {
            let runtime = |target: Target| {
                let known = by_module.get(&(name.as_str(), target)).copied().flatten();
                known
                    .or(by_target.get(&target).copied())
                    .or_else(|| min_runtime(target, None, None))
            };
            let images = row
                .units
                .iter()
                .map(|unit| (unit.target, runtime(unit.target)))
                .collect();
            CodePart {
                name: Some(name),
                images,
                ..CodePart::default()
            }
        };
        let mut parts = Vec::new();
        for module in &plan.modules {
            parts.push(part(module.name.clone(), &module.row));
        }
        for source in plan
            .libraries
            .iter()
            .flat_map(|library| library.built_sources())
        {
            parts.push(part(source.path.display().to_string(), &source.row));
        }
        Self {
            listed: plan.targets.clone(),
            parts,
            switched_off: plan.switched_off.clone(),
            mismatches: built.mismatches.clone(),
        }
    }

    /// Returns `None` if the file holds no GPU code.
    pub fn of_file(contents: GpuCode) -> Option<Self> {
        if contents.containers.is_empty() {
            return None;
        }
        let used_lists: BTreeSet<usize> = contents
            .containers
            .iter()
            .filter_map(|container| container.list)
            .collect();
        let lists = contents.lists;
        let parts = contents.containers.into_iter().map(|container| CodePart {
            name: Some(container.name),
            images: container
                .images
                .iter()
                .map(|image| (image.target, image.min_runtime))
                .collect(),
            elsewhere: container.elsewhere,
            is_foreign: container.list.is_none(),
            is_stub: container.list.is_some_and(|list| lists[list].is_empty()),
        });
        Some(Self {
            parts: parts.collect(),
            mismatches: contents.mismatches,
            listed: used_lists
                .into_iter()
                .flat_map(|list| lists[list].clone())
                .collect(),
            switched_off: BTreeMap::new(),
        })
    }

    pub fn listed(&self) -> &[Target] {
        &self.listed
    }

    /// The targets that are listed or have an image.
    pub fn targets(&self) -> BTreeSet<Target> {
        let built = self.parts.iter().flat_map(|part| part.images.keys());
        built.chain(&self.listed).copied().collect()
    }

    pub fn served(&self, gpu: Gpu) -> Vec<Served<'_>> {
        let mut concerned: Vec<&CodePart> = self
            .parts
            .iter()
            .filter(|each| each.concerns(gpu))
            .collect();
        if concerned.is_empty() {
            concerned = self.parts.iter().collect();
        }
        concerned.into_iter().map(|part| part.serve(gpu)).collect()
    }

    pub fn verdicts(&self, gpu: Gpu) -> Verdicts {
        let served = self.served(gpu).into_iter();
        let counted = served.filter(|served| served.image.is_some() || served.is_missing);
        Verdicts(counted.map(|served| served.verdict).collect())
    }

    pub fn grade(&self, gpu: Gpu) -> Grade {
        self.verdicts(gpu).grade()
    }

    /// The names of the parts that `gpu` needs but cannot run.
    pub fn missing(&self, gpu: Gpu) -> Vec<&str> {
        let missing = self.served(gpu).into_iter().filter(|each| each.is_missing);
        missing.filter_map(|each| each.name).collect()
    }

    /// The kernels that a library's host code has, and cannot launch from the images that `gpu`
    /// gets.
    pub fn mismatches(&self, gpu: Gpu) -> BTreeSet<&Mismatch> {
        if self.mismatches.is_empty() {
            return BTreeSet::new();
        }
        let images: BTreeSet<Target> = self.served(gpu).iter().filter_map(|it| it.image).collect();
        let all = self.mismatches.iter();
        all.filter(|it| images.contains(&it.target)).collect()
    }

    pub fn summary(&self, gpu: Gpu) -> BinarySummary {
        let served = self.served(gpu);
        let verdict = self.grade(gpu);
        let mut counts: BTreeMap<Target, usize> = BTreeMap::new();
        let typical = served
            .iter()
            .filter(|served| verdict == Grade::Partial || verdict == served.verdict.into());
        for image in typical.filter_map(|served| served.image) {
            *counts.entry(image).or_default() += 1;
        }
        BinarySummary {
            verdict,
            image: counts
                .iter()
                .max_by_key(|(_, count)| **count)
                .map(|(image, _)| *image),
            min_runtime: served.iter().filter_map(|served| served.min_runtime).max(),
            serving: served
                .iter()
                .filter(|served| served.image.is_some())
                .count(),
            parts: served.len(),
        }
    }

    pub fn has_backend(&self, backend: Backend) -> bool {
        self.targets()
            .iter()
            .any(|target| target.backend() == backend)
    }

    /// Fails unless each of `required` has machine code for at least one source. Other sources may
    /// be missing, since only the manifest's own rules can have left them out.
    pub fn check(&self, required: &[Gpu]) -> Result<()> {
        let mut unserved = variants(required, &self.targets());
        unserved.retain(|gpu| self.verdicts(*gpu).with_machine_code() == 0);
        if unserved.is_empty() {
            return Ok(());
        }
        let mut error = Error::check(format!(
            "there is no machine code for {}",
            text::list(&unserved)
        ));
        for gpu in unserved {
            if self.grade(gpu) != Grade::No {
                error = error.note(format!(
                    "{gpu} gets only PTX, which its driver must compile"
                ));
            }
            error = error.help(self.how_to_serve(gpu));
        }
        Err(error)
    }

    fn how_to_serve(&self, gpu: Gpu) -> String {
        if let Some(feature) = self.switched_off.get(&gpu.backend()) {
            let state = if feature.must_be_on { "on" } else { "off" };
            return format!("turn the feature `{}` {state} for {gpu}", feature.name);
        }
        let listed = gpu.best(self.listed.iter().copied());
        if let Some((target, _)) = listed.filter(|(_, verdict)| *verdict >= Verdict::Compatible) {
            return format!(
                "{target} is listed, but nothing is built for it; `cargo gpu-build --dry-run` \
                 shows why"
            );
        }
        let advice = format!("add \"{}\" to `archs`", gpu.target());
        match toolkit_for(gpu) {
            Some(toolkit) => format!("{advice}; that takes {toolkit}"),
            None => advice,
        }
    }
}

impl CodePart {
    fn concerns(&self, gpu: Gpu) -> bool {
        !self.is_foreign
            || self
                .images
                .keys()
                .any(|target| target.backend() == gpu.backend())
    }

    fn serve(&self, gpu: Gpu) -> Served<'_> {
        let best = gpu.best(self.images.keys().copied());
        let image = best.map(|(target, _)| target);
        Served {
            name: self.name.as_deref(),
            verdict: best.map_or(Verdict::No, |(_, verdict)| verdict),
            image,
            // The runtime must also be new enough to support the GPU itself.
            min_runtime: image
                .and_then(|target| self.images[&target])
                .and_then(|needed| Some(needed.max(first_runtime(gpu)?))),
            is_foreign: self.is_foreign,
            is_missing: best.is_none() && self.is_needed_by(gpu),
        }
    }

    /// Code for another vendor is not needed. Code that exists only for `a` or `f` targets is not
    /// needed either, since a program must check its GPU before it uses such code.
    fn is_needed_by(&self, gpu: Gpu) -> bool {
        let is_general = |target: &Target| match target.kind() {
            Kind::Cubin(arch) | Kind::Ptx(arch) => arch.suffix == Suffix::Plain,
            Kind::Amd(_) | Kind::Spirv => true,
        };
        let mut targets = self.images.keys().chain(&self.elsewhere);
        self.is_stub || targets.any(|each| each.backend() == gpu.backend() && is_general(each))
    }
}

impl Verdicts {
    pub fn grade(&self) -> Grade {
        match (self.0.iter().min(), self.0.iter().max()) {
            (None, _) | (_, Some(Verdict::No)) => Grade::No,
            (Some(Verdict::No), _) => Grade::Partial,
            (Some(&worst), _) => Grade::Whole(worst),
        }
    }

    pub fn with_machine_code(&self) -> usize {
        let verdicts = self.0.iter();
        verdicts
            .filter(|each| **each >= Verdict::Compatible)
            .count()
    }

    pub fn without_machine_code(&self) -> usize {
        self.0.len() - self.with_machine_code()
    }

    /// Adds the verdicts for another binary.
    pub fn add(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn add_missing(&mut self) {
        self.0.push(Verdict::No);
    }
}

impl From<Verdict> for Grade {
    fn from(verdict: Verdict) -> Self {
        match verdict {
            Verdict::No => Self::No,
            _ => Self::Whole(verdict),
        }
    }
}

impl fmt::Display for Grade {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::No => Verdict::No.fmt(f),
            Self::Partial => f.pad("partial"),
            Self::Whole(verdict) => verdict.fmt(f),
        }
    }
}

impl Serialize for Grade {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The GPUs to report on: every known product of the targets' vendors, any processor that a target
/// names, and `also`.
pub fn notable_gpus(also: &[Gpu], targets: &BTreeSet<Target>) -> Vec<Gpu> {
    let mut gpus: Vec<Gpu> = products().collect();
    gpus.retain(|gpu| {
        targets
            .iter()
            .any(|target| target.backend() == gpu.backend())
    });
    for target in targets {
        match target.kind() {
            Kind::Amd(id) if !target.is_generic() => {
                gpus.push(Chip::Amd(id.processor.into()).into())
            }
            Kind::Cubin(arch) => gpus.push(Chip::Nvidia(arch.sm).into()),
            Kind::Amd(_) | Kind::Spirv | Kind::Ptx(_) => {}
        }
    }
    gpus.extend(also);
    variants(&gpus, targets)
}

/// Expands each AMD GPU into its feature settings. A real GPU has `xnack` and `sramecc` either on
/// or off. If a target depends on a feature that the GPU's name leaves open, both settings are
/// listed.
pub fn variants(gpus: &[Gpu], targets: &BTreeSet<Target>) -> Vec<Gpu> {
    let mut variants = BTreeSet::new();
    for gpu in gpus {
        match gpu.chip() {
            Chip::Amd(device) => variants.extend(amd_variants(device, targets)),
            Chip::Nvidia(_) => variants.extend([*gpu]),
        }
    }
    variants.into_iter().collect()
}

/// `None` for an AMD GPU that no known ROCm supports. An NVIDIA GPU that is not in the catalog adds no
/// requirement, since it comes with a driver of its own.
fn first_runtime(gpu: Gpu) -> Option<Version> {
    match gpu.chip() {
        Chip::Amd(id) => id.processor.row()?.first_rocm,
        Chip::Nvidia(sm) => Some(sm.row().and_then(|row| row.first_cuda).unwrap_or_default()),
    }
}

/// The processors that have been sold in some product.
fn products() -> impl Iterator<Item = Gpu> {
    let amd = AMD.iter().filter(|row| !row.products.is_empty());
    let nvidia = NVIDIA.iter().filter(|row| !row.products.is_empty());
    amd.filter_map(|row| row.name.parse().ok())
        .chain(nvidia.map(|row| Chip::Nvidia(row.sm).into()))
}

fn amd_variants(device: AmdId, targets: &BTreeSet<Target>) -> Vec<Gpu> {
    let mut related = Vec::new();
    for target in targets {
        if let Kind::Amd(id) = target.kind()
            && (id.processor == device.processor
                || Some(id.processor) == device.processor.generic())
        {
            related.push(id);
        }
    }
    let settings = |feature: fn(&AmdId) -> Option<bool>| match feature(&device) {
        None if related.iter().any(|id| feature(id).is_some()) => vec![Some(false), Some(true)],
        given => vec![given],
    };
    let mut variants = Vec::new();
    for sramecc in settings(|id| id.sramecc) {
        for xnack in settings(|id| id.xnack) {
            variants.push(
                Chip::Amd(AmdId {
                    sramecc,
                    xnack,
                    ..device
                })
                .into(),
            );
        }
    }
    variants
}

/// The releases that can build for a GPU.
fn toolkit_for(gpu: Gpu) -> Option<String> {
    Some(match gpu.chip() {
        Chip::Amd(id) => {
            let row = id.processor.row()?;
            match row.first_rocm {
                Some(rocm) => format!("ROCm {rocm} or later"),
                None => format!("LLVM {} or later", row.first_llvm?),
            }
        }
        Chip::Nvidia(sm) => {
            let first = nvidia::first_toolkit(sm.into())?;
            match sm.row()?.last_cuda {
                Some(last) => format!("CUDA {first} to {last}"),
                None => format!("CUDA {first} or later"),
            }
        }
    })
}
