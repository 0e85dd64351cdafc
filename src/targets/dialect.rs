//! Reads other tools' variables that list targets, each with that tool's own meaning. For example,
//! `80` means a cubin and PTX to CMake, and is an error to PyTorch.

use gpu_bundle::Backend;
use gpu_bundle::internal::{Arch, Kind};

use super::list::{Item, parse_list, parse_word, words};
use crate::support::error::{Error, Result};

#[derive(Clone, Copy)]
pub(super) enum Dialect {
    Amd,
    PyTorch,
    CMake,
    TensorFlow,
    ComputeCap,
}

pub(super) const VARIABLES: &[(&str, Dialect)] = &[
    ("PYTORCH_ROCM_ARCH", Dialect::Amd),
    ("TF_ROCM_AMDGPU_TARGETS", Dialect::Amd),
    ("GPU_TARGETS", Dialect::Amd),
    ("AMDGPU_TARGETS", Dialect::Amd),
    ("CMAKE_HIP_ARCHITECTURES", Dialect::Amd),
    ("HCC_AMDGPU_TARGET", Dialect::Amd),
    ("AMDGPU_FAMILIES", Dialect::Amd),
    ("THEROCK_AMDGPU_FAMILIES", Dialect::Amd),
    ("THEROCK_AMDGPU_TARGETS", Dialect::Amd),
    ("TORCH_CUDA_ARCH_LIST", Dialect::PyTorch),
    ("CUDAARCHS", Dialect::CMake),
    ("CMAKE_CUDA_ARCHITECTURES", Dialect::CMake),
    ("TF_CUDA_COMPUTE_CAPABILITIES", Dialect::TensorFlow),
    ("HERMETIC_CUDA_COMPUTE_CAPABILITIES", Dialect::TensorFlow),
    ("CUDA_COMPUTE_CAP", Dialect::ComputeCap),
];

/// PyTorch's names for NVIDIA's families.
const TORCH_FAMILIES: &[(&str, &str)] = &[
    ("maxwell", "5.0 5.2+PTX"),
    ("maxwell+tegra", "5.3"),
    ("pascal", "6.0 6.1+PTX"),
    ("volta", "7.0+PTX"),
    ("volta+tegra", "7.2"),
    ("turing", "7.5+PTX"),
    ("ampere", "8.0 8.6+PTX"),
    ("ampere+tegra", "8.7"),
    ("ada", "8.9+PTX"),
    ("hopper", "9.0+PTX"),
    ("blackwell", "10.0 10.3 12.0 12.1+PTX"),
    ("blackwell+tegra", "11.0"),
    ("rubin", "10.7+PTX"),
];

/// The processors that ROCm's TheRock build knows, by kind. Its families, such as `gfx110X-dgpu`,
/// are drawn from them.
const THEROCK_KINDS: &[(&str, &str)] = &[
    ("dcgpu", "gfx908 gfx90a gfx942 gfx950 gfx1250"),
    (
        "dgpu",
        "gfx900 gfx906 gfx1010 gfx1011 gfx1012 gfx1030 gfx1031 \
         gfx1032 gfx1034 gfx1100 gfx1101 gfx1102 gfx1200 gfx1201",
    ),
    (
        "igpu",
        "gfx90c gfx1033 gfx1035 gfx1036 gfx1103 gfx1150 gfx1151 gfx1152 gfx1153",
    ),
];

/// What another tool's variable asks for.
pub struct ForeignList {
    pub items: Vec<Item>,
    /// The backends whose targets the variable replaces. If there are none, the variable has no
    /// effect.
    pub backends: Vec<Backend>,
    pub meaning: Meaning,
}

/// What a variable means by a number such as `90`.
#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Targets,
    /// A GPU, for which the package may have a variant such as `sm_90a`.
    Gpu,
    /// The variable is in no table, so its own tool may mean more than our grammar does.
    Unknown,
}

/// The variable that has our own grammar.
const OWN_VARIABLE: &str = "GPU_ARCHS";

/// Refuses the name of a variable whose dialect is not known.
pub fn check_dialect(name: &str) -> Result<()> {
    let known = || VARIABLES.iter().map(|(it, _)| *it).chain([OWN_VARIABLE]);
    if known().any(|it| it == name) {
        return Ok(());
    }
    let message = format!(
        "cannot tell how the variable `{}` spells its targets",
        name.escape_debug()
    );
    Err(Error::input(message).suggest(name, known()).help(
        r#"name a known variable that spells them the same way, as in "MY_ARCHS as CUDAARCHS""#,
    ))
}

pub fn parse_variable(name: &str, value: &str) -> Result<ForeignList> {
    let value = value.to_ascii_lowercase();
    match VARIABLES.iter().find(|(known, _)| *known == name) {
        Some((_, dialect)) => dialect.parse(&value),
        None if name == OWN_VARIABLE => parse_own_grammar(&value, Meaning::Targets),
        None => parse_own_grammar(&value, Meaning::Unknown),
    }
}

/// The list replaces the targets of each backend that it names.
fn parse_own_grammar(value: &str, meaning: Meaning) -> Result<ForeignList> {
    let items = parse_list(value)?;
    let mut backends = Backend::ALL.to_vec();
    backends.retain(|backend| {
        let concerns = |item: &Item| {
            item.target()
                .is_none_or(|target| target.backend() == *backend)
        };
        items.iter().any(concerns)
    });
    Ok(ForeignList {
        items,
        backends,
        meaning,
    })
}

impl Dialect {
    pub(super) fn backend(self) -> Backend {
        match self {
            Self::Amd => Backend::Hip,
            Self::PyTorch | Self::CMake | Self::TensorFlow | Self::ComputeCap => Backend::Cuda,
        }
    }

    fn parse(self, value: &str) -> Result<ForeignList> {
        let mut items = Vec::new();
        for word in words(value) {
            items.extend(match self {
                Self::Amd => amd(word)?,
                Self::PyTorch => pytorch(word)?,
                Self::CMake => cmake(word)?,
                Self::TensorFlow => tensorflow(word, value)?,
                Self::ComputeCap => parse_word(word)?,
            });
        }
        let backend = self.backend();
        let mut targets = items.iter().filter_map(Item::target);
        if let Some(target) = targets.find(|target| target.backend() != backend) {
            return Err(Error::input(format!(
                "`{target}` is not a {backend} target"
            )));
        }
        let backends = if items.is_empty() {
            Vec::new()
        } else {
            vec![backend]
        };
        let meaning = match self {
            Self::ComputeCap => Meaning::Gpu,
            _ => Meaning::Targets,
        };
        Ok(ForeignList {
            items,
            backends,
            meaning,
        })
    }
}

/// The members of a family, by its name in lower case.
pub(super) fn family(name: &str) -> Option<Vec<Item>> {
    torch_family(name).or_else(|| therock_family(name))
}

fn torch_family(name: &str) -> Option<Vec<Item>> {
    parse_list(TORCH_FAMILIES.iter().find(|(family, _)| *family == name)?.1).ok()
}

/// A family is `GROUP-KIND`. The group is a kind, a processor, or a processor with `x` for its last
/// digit.
fn therock_family(name: &str) -> Option<Vec<Item>> {
    let (group, wanted_kind) = name.rsplit_once('-')?;
    let mut members = Vec::new();
    for &(kind, processors) in THEROCK_KINDS {
        if wanted_kind != "all" && wanted_kind != kind {
            continue;
        }
        for processor in words(processors) {
            let series = &processor[..processor.len() - 1];
            if group == kind || group == processor || group.strip_suffix('x') == Some(series) {
                members.push(Item::Target(processor.parse().ok()?));
            }
        }
    }
    (!members.is_empty()).then_some(members)
}

fn amd(word: &str) -> Result<Vec<Item>> {
    match word {
        // ROCm's libraries take `all` as "the project's own list".
        "off" | "all" => Ok(vec![]),
        _ => therock_family(word).map_or_else(|| parse_word(word), Ok),
    }
}

fn pytorch(word: &str) -> Result<Vec<Item>> {
    match torch_family(word) {
        Some(members) => Ok(members),
        None if word == "native" || word == "auto" => Ok(vec![Item::Detect]),
        None if word == "all" => Ok(vec![Item::WholeToolkit { major_only: false }]),
        None if word.contains('.') => parse_word(word),
        None => Err(refused(word, "PyTorch", "8.0, 9.0a, 8.6+PTX or Ampere")),
    }
}

fn cmake(word: &str) -> Result<Vec<Item>> {
    match word {
        "off" => return Ok(vec![]),
        "native" => return Ok(vec![Item::Detect]),
        "all" => return Ok(vec![Item::WholeToolkit { major_only: false }]),
        "all-major" => return Ok(vec![Item::WholeToolkit { major_only: true }]),
        _ => {}
    }
    let (number, suffix) = word.split_at(word.find('-').unwrap_or(word.len()));
    match (Arch::parse(number), number.contains('.'), suffix) {
        (Some(arch), false, "") => Ok(vec![Item::cubin(arch), Item::ptx(arch)]),
        (Some(arch), false, "-real") => Ok(vec![Item::cubin(arch)]),
        (Some(arch), false, "-virtual") => Ok(vec![Item::ptx(arch)]),
        _ => Err(refused(word, "CMake", "80, 90a, 80-real or 80-virtual")),
    }
}

/// To TensorFlow, `compute_80` means a cubin as well as PTX, and so does `8.0`. The exception is a
/// list in which every item is written like `8.0`. There, only the item that sorts last as text
/// gets PTX.
fn tensorflow(word: &str, list: &str) -> Result<Vec<Item>> {
    if let Some(arch) = Arch::parse(word)
        && word.contains('.')
    {
        let is_all_dotted = words(list).all(|word| word.contains('.'));
        if is_all_dotted && words(list).max() != Some(word) {
            return Ok(vec![Item::cubin(arch)]);
        }
        return Ok(vec![Item::cubin(arch), Item::ptx(arch)]);
    }
    match word.parse().map(gpu_bundle::Target::kind) {
        Ok(Kind::Ptx(arch)) => Ok(vec![Item::cubin(arch), Item::ptx(arch)]),
        Ok(Kind::Cubin(arch)) => Ok(vec![Item::cubin(arch)]),
        _ => Err(refused(word, "TensorFlow", "8.0, sm_80 or compute_80")),
    }
}

fn refused(word: &str, tool: &str, examples: &str) -> Error {
    Error::input(format!(
        "`{}` is not how {tool} spells a target",
        word.escape_debug()
    ))
    .help(format!("write {examples}"))
}
