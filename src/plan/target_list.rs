//! Decides which list applies to each backend, and expands that list to targets.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use gpu_bundle::internal::{Chip, Kind, NVIDIA, Sm, Suffix};
use gpu_bundle::{Backend, Gpu, Target, Verdict, Version};

use super::expand_sets;
use crate::manifest::{ListKey, Located, Manifest, ToolchainPins};
use crate::support::env::Env;
use crate::support::error::{Error, Result};
use crate::support::{limits, text};
use crate::targets::{self, Detection, Item, Meaning};

/// The variables that carry the command line's choices to every build script, those of
/// dependencies included.
pub mod overrides {
    pub const ARCH: &str = gpu_prebuilt::internal::ARCH_VARIABLE;
    pub const ARCH_FROM: &str = gpu_prebuilt::internal::ARCH_FROM_VARIABLE;
    pub const DETECT_FALLBACK: &str = "__GPU_BUILD_DETECT_FALLBACK";
    pub const BACKEND: &str = gpu_prebuilt::internal::BACKEND_VARIABLE;
}

/// What a list may need to know about this machine. These methods are called only for items such as
/// `detect` and `all-major`.
pub trait Machine {
    fn detect(&self) -> Result<&Detection>;
    fn toolkit(&self, backend: Backend, pins: &ToolchainPins) -> Result<Version>;
}

/// The targets that a package is built for.
#[derive(Clone, Debug, Default)]
pub struct TargetList {
    pub targets: BTreeSet<Target>,
    /// Where each backend's part came from.
    pub origins: BTreeMap<Backend, Origin>,
    /// Whether any list asked for detection.
    pub used_detection: bool,
    /// The targets that only detection asked for.
    pub detected: BTreeSet<Target>,
    /// The targets that a list names and the package cannot build.
    pub narrowed: Vec<Target>,
    pub warnings: Vec<String>,
}

/// Where a list came from. `Display` gives the option, variable or table that the user wrote.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    ArchOption,
    DetectOption,
    DetectFallbackOption,
    Variable(String),
    Package,
    Workspace,
    DetectFallback,
    /// The prebuilt file serves the list that was asked for with other targets.
    PrebuiltFile,
}

/// A place where the user may give a list.
enum ListSource<'a> {
    ArchOption,
    ArchFromOption,
    GpuArchs,
    ArchsFromKey(&'a str),
    Rule(&'a [Located<Item>]),
    ArchsKey,
}

struct List {
    origin: Origin,
    items: Vec<Located<Item>>,
    /// The backends whose targets this list decides.
    backends: Vec<Backend>,
    /// `None` unless the list is another tool's variable.
    meaning: Option<Meaning>,
}

/// Finds the targets of a package whose sources can be built for the backends in `buildable`.
/// `list_of_rules` replaces the package's `archs`.
pub fn resolve(
    manifest: &Manifest,
    list_of_rules: Option<&[Located<Item>]>,
    buildable: &[Backend],
    env: &Env,
    machine: &dyn Machine,
) -> Result<TargetList> {
    let mut resolver = ListResolver {
        manifest,
        own_items: list_of_rules.or(manifest.lists.archs.as_deref()),
        buildable,
        env,
        machine,
        result: TargetList::default(),
    };
    let mut undecided = match env.get(overrides::BACKEND) {
        Some(only) => vec![only.parse()?],
        None => Backend::ALL.to_vec(),
    };
    let mut sources = vec![
        ListSource::ArchOption,
        ListSource::ArchFromOption,
        ListSource::GpuArchs,
    ];
    sources.extend(
        manifest
            .archs_from
            .iter()
            .map(|variable| ListSource::ArchsFromKey(&variable.name)),
    );
    sources.push(list_of_rules.map_or(ListSource::ArchsKey, ListSource::Rule));
    // A list is read only if it can still matter, so a bad one that is overridden does no harm.
    for source in sources {
        if undecided.is_empty() {
            break;
        }
        let Some(mut list) = source.read(manifest, env)? else {
            continue;
        };
        list.backends.retain(|backend| undecided.contains(backend));
        undecided.retain(|backend| !list.backends.contains(backend));
        if !list.backends.is_empty() {
            resolver
                .add(&list)
                .map_err(|error| list.origin.blame(error))?;
        }
    }

    let mut result = resolver.result;
    if result.origins.is_empty() {
        return Err(no_list(manifest));
    }
    limits::check(result.targets.len(), limits::TARGETS, "targets")?;
    let (kept, narrowed): (Vec<Target>, _) = result
        .targets
        .iter()
        .partition(|target| buildable.contains(&target.backend()));
    result.targets = kept.into_iter().collect();
    result.narrowed = narrowed;
    Ok(result)
}

fn no_list(manifest: &Manifest) -> Error {
    let whose = match manifest.package.as_str() {
        "" => String::new(),
        package => format!(" for `{package}`"),
    };
    Error::input(format!(
        "no GPU targets are listed{whose}, and there is no default"
    ))
    .help(r#"add `archs = ["gfx90a", "sm_80"]` under [package.metadata.gpu]"#)
    .help("or pass `--arch LIST` or `--detect` to `cargo gpu-build`, or set GPU_ARCHS")
}

impl ListSource<'_> {
    fn read(&self, manifest: &Manifest, env: &Env) -> Result<Option<List>> {
        let list = match *self {
            Self::ArchOption => env
                .get_even_empty(overrides::ARCH)
                .map(|text| List::parse(text, Origin::ArchOption)),
            Self::ArchFromOption => env
                .get(overrides::ARCH_FROM)
                .map(|name| match env.get(name) {
                    Some(text) => List::parse_foreign(name, text, manifest),
                    None => Err(Error::input(format!(
                        "--arch-from names `{name}`, which is not set"
                    ))),
                }),
            Self::GpuArchs => {
                let origin = Origin::Variable("GPU_ARCHS".to_owned());
                env.get_even_empty("GPU_ARCHS")
                    .map(|text| List::parse(text, origin))
            }
            Self::ArchsFromKey(name) => env
                .get(name)
                .map(|text| List::parse_foreign(name, text, manifest)),
            Self::Rule(items) => Some(Ok(List::new(items.to_vec(), Origin::Package))),
            Self::ArchsKey => List::of_manifest(manifest).map(Ok),
        };
        list.transpose()
    }
}

impl List {
    fn new(items: Vec<Located<Item>>, origin: Origin) -> Self {
        Self {
            origin,
            items,
            backends: Backend::ALL.to_vec(),
            meaning: None,
        }
    }

    fn parse(text: &str, mut origin: Origin) -> Result<Self> {
        let items = targets::parse_list(text).map_err(|error| origin.blame(error))?;
        if items.is_empty() {
            return Err(Error::input(format!("the list in {origin} is empty"))
                .help("name a target, or leave it unset"));
        }
        if origin == Origin::ArchOption && items == [Item::Detect] {
            origin = Origin::DetectOption;
        }
        let items = items.into_iter().map(Located::nowhere);
        Ok(Self::new(items.collect(), origin))
    }

    fn parse_foreign(variable: &str, text: &str, manifest: &Manifest) -> Result<Self> {
        let origin = Origin::Variable(variable.to_owned());
        let declared = manifest.archs_from.iter().find(|it| it.name == variable);
        let dialect = declared.and_then(|it| it.dialect.as_deref());
        let list = targets::parse_variable(dialect.unwrap_or(variable), text)
            .map_err(|error| origin.blame(error))?;
        Ok(Self {
            origin,
            items: list.items.into_iter().map(Located::nowhere).collect(),
            backends: list.backends,
            meaning: Some(list.meaning),
        })
    }

    fn of_manifest(manifest: &Manifest) -> Option<Self> {
        let origin = if manifest.inherited.contains(&ListKey::Archs) {
            Origin::Workspace
        } else {
            Origin::Package
        };
        Some(Self::new(manifest.lists.archs.clone()?, origin))
    }
}

struct ListResolver<'a> {
    manifest: &'a Manifest,
    /// The list that applies if nothing overrides it.
    own_items: Option<&'a [Located<Item>]>,
    buildable: &'a [Backend],
    env: &'a Env,
    machine: &'a dyn Machine,
    result: TargetList,
}

impl ListResolver<'_> {
    fn add(&mut self, list: &List) -> Result<()> {
        let items = expand_sets(self.manifest, &list.items)?;
        let mut targets: BTreeSet<Target> = items.iter().filter_map(Item::target).collect();
        match list.meaning {
            Some(Meaning::Gpu) => {
                let variants = targets.iter().flat_map(|it| self.variants_of(*it));
                targets = variants.collect();
            }
            Some(meaning) => self.warn_of_losses(list, meaning, &targets),
            None => {}
        }
        for item in &items {
            if let Item::WholeToolkit { major_only } = item {
                targets.extend(whole_toolkit(
                    self.machine
                        .toolkit(Backend::Cuda, &self.manifest.toolchains)?,
                    *major_only,
                ));
            }
        }
        let mut origin = list.origin.clone();
        if items.iter().any(Item::detects) && self.has_room_for_detection(list) {
            let with_ptx = items.contains(&Item::DetectWithPtx);
            origin = self.add_detected(list, with_ptx, &mut targets)?;
        }
        targets.retain(|target| list.backends.contains(&target.backend()));
        self.result.targets.extend(targets);
        for &backend in &list.backends {
            self.result.origins.insert(backend, origin.clone());
        }
        Ok(())
    }

    /// Whether detection can still add anything. It cannot if earlier lists have decided every
    /// backend that the package can build.
    fn has_room_for_detection(&self, list: &List) -> bool {
        let is_buildable = |backend: &Backend| self.buildable.contains(backend);
        self.result.targets.is_empty() || list.backends.iter().any(is_buildable)
    }

    /// Adds the machine's GPUs or else the fallback to `targets`, and returns where they came from.
    fn add_detected(
        &mut self,
        list: &List,
        with_ptx: bool,
        targets: &mut BTreeSet<Target>,
    ) -> Result<Origin> {
        self.result.used_detection = true;
        let detection = self.machine.detect()?;
        let gpus: Vec<Gpu> = detection
            .gpus()
            .filter(|gpu| list.backends.contains(&gpu.backend()))
            .collect();
        let has_usable_gpu = gpus
            .iter()
            .any(|gpu| self.buildable.contains(&gpu.backend()));
        // An earlier list has already given the targets to build.
        if !has_usable_gpu && !self.result.targets.is_empty() {
            return Ok(list.origin.clone());
        }
        if !has_usable_gpu {
            detection.check_drivers()?;
        }
        if let Some(fallback) = self.fallback()?
            && !has_usable_gpu
        {
            let names = text::list(&fallback);
            self.result.warnings.push(format!(
                "no suitable GPU was detected, so the fallback is built: {names}"
            ));
            targets.extend(fallback);
            return Ok(Origin::DetectFallback);
        }
        if gpus.is_empty() {
            return Err(detection.nothing_found());
        }
        for gpu in gpus {
            let mut wanted = self.targets_for(gpu);
            if with_ptx {
                wanted.extend(wanted.clone().into_iter().filter_map(targets::ptx_of));
            }
            for target in wanted {
                if targets.insert(target) {
                    self.result.detected.insert(target);
                }
            }
        }
        Ok(list.origin.clone())
    }

    /// The manifest's own variants of a chip, such as `sm_90a`, or else its plain target.
    fn targets_for(&self, gpu: Gpu) -> Vec<Target> {
        let mut variants = self.targets_in(self.own_items.unwrap_or_default());
        variants.retain(|target| is_variant_of(*target, gpu));
        // A list that says only `detect` has no place for a variant, so the other lists count too.
        // AMD's variants are left alone, since they would not run with the feature's other setting.
        if variants.is_empty() && gpu.backend() == Backend::Cuda {
            let lists = &self.manifest.lists;
            let others = lists.detect_fallback.iter().chain(lists.sets.values());
            variants.extend(others.flat_map(|items| self.targets_in(items)));
            variants.retain(|target| is_variant_of(*target, gpu));
        }
        if variants.is_empty() {
            variants.push(gpu.target());
        }
        variants
    }

    /// The same for the chip of a plain `sm_` target. Any other target stands for itself.
    fn variants_of(&self, target: Target) -> Vec<Target> {
        match target.kind() {
            Kind::Cubin(arch) if arch.suffix == Suffix::Plain => {
                self.targets_for(Chip::Nvidia(arch.sm).into())
            }
            _ => vec![target],
        }
    }

    fn targets_in(&self, items: &[Located<Item>]) -> Vec<Target> {
        let items = expand_sets(self.manifest, items).unwrap_or_default();
        items.iter().filter_map(Item::target).collect()
    }

    /// Warns where another tool's variable gives less than its user probably expects.
    fn warn_of_losses(&mut self, list: &List, meaning: Meaning, targets: &BTreeSet<Target>) {
        let (variable, package) = (&list.origin, &self.manifest.package);
        let own = self.targets_in(self.own_items.unwrap_or_default());
        for &target in targets.iter().filter(|it| !own.contains(it)) {
            let mut lost = self.variants_of(target);
            lost.retain(|it| own.contains(it));
            if !lost.is_empty() && lost.iter().all(|it| !targets.contains(it)) {
                let lost = text::list(lost);
                self.result.warnings.push(format!(
                    "{variable} names {target}, which lacks instructions of the {lost} that \
                     `{package}` lists; name {lost} there to keep them"
                ));
            }
        }
        let is_cubin = |target: &Target| targets::ptx_of(*target).is_some();
        if meaning == Meaning::Unknown
            && own.iter().any(|it| it.is_ptx())
            && targets.iter().any(is_cubin)
            && !targets.iter().any(|it| it.is_ptx())
        {
            self.result.warnings.push(format!(
                "{variable} names no PTX, though the list of `{package}` does; in `archs-from`, \
                 write \"{variable} as CUDAARCHS\" if a number such as 80 should give PTX too, or \
                 \"{variable} as GPU_ARCHS\" if it should not"
            ));
        }
    }

    fn fallback(&self) -> Result<Option<Vec<Target>>> {
        let items = match (
            self.env.get(overrides::DETECT_FALLBACK),
            &self.manifest.lists.detect_fallback,
        ) {
            (Some(text), _) => List::parse(text, Origin::DetectFallbackOption)?.items,
            (None, Some(items)) => items.clone(),
            (None, None) => return Ok(None),
        };
        match expand_sets(self.manifest, &items)?
            .iter()
            .map(Item::target)
            .collect()
        {
            Some(targets) => Ok(Some(targets)),
            None => Err(Error::input(
                "the fallback for detection cannot itself say `detect`",
            )),
        }
    }
}

fn is_variant_of(target: Target, mut gpu: Gpu) -> bool {
    // Detection cannot always tell a feature's setting, since each process chooses its own xnack.
    if let (Kind::Amd(image), Chip::Amd(mut device)) = (target.kind(), gpu.chip()) {
        device.xnack = device.xnack.or(image.xnack);
        device.sramecc = device.sramecc.or(image.sramecc);
        gpu = Chip::Amd(device).into();
    }
    gpu.verdict(target) == Verdict::Native
}

/// What nvcc means by `all` and `all-major`: machine code, and PTX for the newest major version.
fn whole_toolkit(release: Version, major_only: bool) -> Vec<Target> {
    let chips: Vec<Sm> = NVIDIA
        .iter()
        .filter(|row| {
            row.first_cuda <= Some(release) && row.last_cuda.is_none_or(|last| release <= last)
        })
        .map(|row| row.sm)
        .collect();
    let is_major = |sm: &&Sm| sm.0.is_multiple_of(10);
    let cubins = chips
        .iter()
        .filter(|sm| !major_only || is_major(sm) || chips.first() == Some(sm));
    let ptx = chips
        .iter()
        .rfind(is_major)
        .map(|sm| Kind::Ptx((*sm).into()));
    cubins
        .map(|sm| Kind::Cubin((*sm).into()))
        .chain(ptx)
        .map(Target::from)
        .collect()
}

impl Origin {
    /// Says where the list came from, unless the error points into the manifest already.
    pub fn blame(&self, error: Error) -> Error {
        match error.details().location {
            Some(_) => error,
            None => error.note(format!("the list came from {self}")),
        }
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::ArchOption => "--arch",
            Self::DetectOption => "--detect",
            Self::DetectFallbackOption => "--detect-fallback",
            Self::Variable(name) => name,
            Self::Package => "[package.metadata.gpu]",
            Self::Workspace => "[workspace.metadata.gpu]",
            Self::DetectFallback => "detect-fallback",
            Self::PrebuiltFile => "its prebuilt file",
        })
    }
}
