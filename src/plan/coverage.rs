//! What each GPU gets from a list, a plan or a file, and whether that meets `require`.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::internal::{AMD, AmdId, Chip, Kind, NVIDIA, Suffix};
use gpu_bundle::{Backend, Gpu, Target, Verdict, Version};

use super::{Plan, Row};
use crate::image::inspect::Contents;
use crate::image::{min_runtime, nvidia};
use crate::manifest::FeatureTest;
use crate::support::error::{Error, Result};
use crate::support::text;

pub struct Coverage {
    /// Lists that must each serve a GPU. A module that falls short of its list was left out by a
    /// rule, which is no failure.
    lists: Vec<Vec<Target>>,
    components: Vec<Component>,
    switched_off: BTreeMap<Backend, FeatureTest>,
    /// Whether it follows from a list that the user can change.
    has_own_list: bool,
}

/// A module, a source of a library, or a container in a file that another tool built.
struct Component {
    /// It is `None` for a bare list.
    name: Option<String>,
    /// Each target, with the oldest runtime that loads its image.
    images: BTreeMap<Target, Option<Version>>,
    /// A foreign container concerns only the GPUs of its own backend.
    is_foreign: bool,
    /// Whether a GPU that it concerns and does not serve is not served at all.
    is_needed: bool,
}

/// What one GPU gets of one component.
pub struct Served<'a> {
    pub name: Option<&'a str>,
    pub verdict: Verdict,
    pub image: Option<Target>,
    pub min_runtime: Option<Version>,
    pub is_foreign: bool,
    is_needed: bool,
}

/// What one GPU gets of a whole binary.
pub struct Summary {
    pub verdict: Verdict,
    /// What most of the components with that verdict give it.
    pub image: Option<Target>,
    pub min_runtime: Option<Version>,
    pub serving: usize,
    pub components: usize,
}

impl Coverage {
    pub fn of_list(targets: Vec<Target>) -> Self {
        let images = targets
            .iter()
            .map(|&target| (target, min_runtime(target, None, None)));
        let component = Component {
            name: None,
            images: images.collect(),
            is_foreign: false,
            is_needed: false,
        };
        Self {
            lists: vec![targets],
            components: vec![component],
            switched_off: BTreeMap::new(),
            has_own_list: true,
        }
    }

    /// What has been `built` tells the oldest runtimes exactly, since they depend on the compiler and its flags.
    pub fn of_plan(plan: &Plan, built: &Contents) -> Self {
        let by_module: BTreeMap<(&str, Target), Option<Version>> = built
            .images()
            .map(|(module, image)| ((module, image.target), image.min_runtime))
            .collect();
        let by_target = built.min_runtimes();
        let component = |name: String, row: &Row| {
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
            Component {
                name: Some(name),
                images,
                is_foreign: false,
                is_needed: false,
            }
        };
        let mut components = Vec::new();
        for module in &plan.modules {
            components.push(component(module.name.clone(), &module.row));
        }
        for source in plan
            .libraries
            .iter()
            .flat_map(|library| library.built_sources())
        {
            components.push(component(source.path.display().to_string(), &source.row));
        }
        Self {
            lists: vec![plan.targets.clone()],
            components,
            switched_off: plan.switched_off.clone(),
            has_own_list: true,
        }
    }

    /// Returns `None` if the file holds no GPU code.
    pub fn of_file(contents: Contents) -> Option<Self> {
        if contents.containers.is_empty() {
            return None;
        }
        let used_lists: BTreeSet<usize> = contents
            .containers
            .iter()
            .filter_map(|container| container.list)
            .collect();
        let components = contents.containers.into_iter().map(|container| Component {
            name: Some(container.name),
            images: container
                .images
                .iter()
                .map(|image| (image.target, image.min_runtime))
                .collect(),
            is_foreign: container.list.is_none(),
            is_needed: container.list.is_none(),
        });
        let mut components: Vec<Component> = components.collect();
        for &backend in Backend::ALL {
            excuse_specialised(&mut components, backend);
        }
        Some(Self {
            lists: used_lists
                .into_iter()
                .map(|list| contents.lists[list].clone())
                .collect(),
            components,
            switched_off: BTreeMap::new(),
            has_own_list: false,
        })
    }

    pub fn listed(&self) -> Vec<Target> {
        self.lists.concat()
    }

    /// The targets that are listed or have an image.
    pub fn targets(&self) -> BTreeSet<Target> {
        let built = self
            .components
            .iter()
            .flat_map(|component| component.images.keys());
        built.copied().chain(self.listed()).collect()
    }

    pub fn served(&self, gpu: Gpu) -> Vec<Served<'_>> {
        let mut concerned: Vec<&Component> = self
            .components
            .iter()
            .filter(|each| each.concerns(gpu))
            .collect();
        if concerned.is_empty() {
            concerned = self.components.iter().collect();
        }
        concerned
            .into_iter()
            .map(|component| component.serve(gpu))
            .collect()
    }

    /// The verdict that a requirement is held against.
    pub fn verdict(&self, gpu: Gpu) -> Verdict {
        let of_lists = self
            .lists
            .iter()
            .map(|list| verdict_of(gpu.best(list.iter().copied())));
        let served = self.served(gpu);
        let foreign = served.iter().filter(|served| served.is_needed);
        // Rules may leave some modules out for a GPU, but not all.
        let best = served.iter().map(|served| served.verdict).max();
        let verdicts = of_lists.chain(foreign.map(|served| served.verdict));
        verdicts.fold(best.unwrap_or(Verdict::No), Verdict::min)
    }

    pub fn summary(&self, gpu: Gpu) -> Summary {
        let served = self.served(gpu);
        let verdict = self.verdict(gpu);
        let mut counts: BTreeMap<Target, usize> = BTreeMap::new();
        let typical = served.iter().filter(|served| served.verdict == verdict);
        for image in typical.filter_map(|served| served.image) {
            *counts.entry(image).or_default() += 1;
        }
        Summary {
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
            components: served.len(),
        }
    }

    pub fn has_backend(&self, backend: Backend) -> bool {
        self.targets()
            .iter()
            .any(|target| target.backend() == backend)
    }

    /// Every product of the backends in use, any processor that a target names, and `also`.
    pub fn notable_gpus(&self, also: &[Gpu]) -> Vec<Gpu> {
        let targets = self.targets();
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
        self.variants(&gpus)
    }

    /// A real AMD GPU has each feature on or off. Where a target depends on a feature that a GPU's
    /// name leaves out, that GPU stands for both settings.
    pub fn variants(&self, gpus: &[Gpu]) -> Vec<Gpu> {
        let targets = self.targets();
        let mut variants = BTreeSet::new();
        for gpu in gpus {
            match gpu.chip() {
                Chip::Amd(device) => variants.extend(amd_variants(device, &targets)),
                Chip::Nvidia(_) => variants.extend([*gpu]),
            }
        }
        variants.into_iter().collect()
    }

    /// Fails unless each of `required` gets machine code.
    pub fn check(&self, required: &[Gpu]) -> Result<()> {
        let mut unserved = self.variants(required);
        unserved.retain(|gpu| self.verdict(*gpu) < Verdict::Compatible);
        if unserved.is_empty() {
            return Ok(());
        }
        let mut error = Error::check(format!(
            "there is no machine code for {}",
            text::list(&unserved)
        ));
        for gpu in unserved {
            if self.verdict(gpu) == Verdict::Jit {
                error = error.note(format!(
                    "{gpu} gets only PTX, which its driver must compile"
                ));
            }
            if self.has_own_list {
                error = error.help(self.how_to_serve(gpu));
            }
        }
        Err(error)
    }

    fn how_to_serve(&self, gpu: Gpu) -> String {
        if let Some(feature) = self.switched_off.get(&gpu.backend()) {
            return format!("turn {feature} for {gpu}");
        }
        let listed = gpu.best(self.listed());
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

impl Component {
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
            verdict: verdict_of(best),
            image,
            // No older runtime knows the GPU itself.
            min_runtime: image
                .and_then(|target| self.images[&target])
                .map(|needed| needed.max(first_runtime(gpu).unwrap_or_default())),
            is_foreign: self.is_foreign,
            is_needed: self.is_needed,
        }
    }

    fn processors(&self) -> BTreeSet<Target> {
        let processor = |target: &Target| match target.kind() {
            Kind::Amd(id) => Kind::Amd(id.processor.into()).into(),
            Kind::Cubin(arch) | Kind::Ptx(arch) => Kind::Cubin(arch.sm.into()).into(),
            Kind::Spirv => *target,
        };
        self.images.keys().map(processor).collect()
    }
}

/// A library such as cuBLAS has containers for single GPUs beside those for all, and chooses at run
/// time. That shows in narrow containers that differ from one another, or that need one very chip.
/// Where all narrow ones are alike, a part of the program was built for too short a list.
fn excuse_specialised(components: &mut [Component], backend: Backend) {
    let mut own: Vec<&mut Component> = components
        .iter_mut()
        .filter(|each| {
            each.is_foreign && each.images.keys().any(|target| target.backend() == backend)
        })
        .collect();
    let widest = own.iter().map(|each| each.processors().len()).max();
    own.retain(|each| Some(each.processors().len()) < widest);
    let kinds: BTreeSet<BTreeSet<Target>> = own.iter().map(|each| each.processors()).collect();
    let is_for_one_chip = |target: &Target| matches!(target.kind(), Kind::Cubin(arch) | Kind::Ptx(arch) if arch.suffix != Suffix::Plain);
    for narrow in own {
        narrow.is_needed = kinds.len() == 1 && !narrow.images.keys().all(is_for_one_chip);
    }
}

fn first_runtime(gpu: Gpu) -> Option<Version> {
    match gpu.chip() {
        Chip::Amd(id) => id.processor.row()?.first_rocm,
        Chip::Nvidia(sm) => sm.row()?.first_cuda,
    }
}

fn verdict_of(best: Option<(Target, Verdict)>) -> Verdict {
    best.map_or(Verdict::No, |(_, verdict)| verdict)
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
