//! Our own grammar for lists of targets.

use gpu_bundle::internal::{AMD, Arch, Kind, NVIDIA, Sm};
use gpu_bundle::{Gpu, Target};

use super::dialect;
use crate::support::error::{Error, Result};
use crate::support::text;

/// One thing that a list asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item {
    Target(Target),
    /// A set of the manifest, written as `@name`.
    Set(String),
    Detect,
    /// `detect+PTX`: the detected targets, and the PTX of each of NVIDIA's.
    DetectWithPtx,
    /// CMake's `all` and `all-major`: whatever the installed nvcc supports.
    WholeToolkit {
        major_only: bool,
    },
}

impl Item {
    pub fn target(&self) -> Option<Target> {
        match self {
            Self::Target(target) => Some(*target),
            _ => None,
        }
    }

    pub fn detects(&self) -> bool {
        matches!(self, Self::Detect | Self::DetectWithPtx)
    }

    pub(super) fn cubin(arch: Arch) -> Self {
        Self::Target(Kind::Cubin(arch).into())
    }

    pub(super) fn ptx(arch: Arch) -> Self {
        Self::Target(Kind::Ptx(arch).into())
    }
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c == ';' || c.is_whitespace())
        .filter(|word| !word.is_empty())
}

pub fn parse_list(text: &str) -> Result<Vec<Item>> {
    Ok(words(text)
        .map(parse_word)
        .collect::<Result<Vec<_>>>()?
        .concat())
}

pub fn parse_gpus(text: &str) -> Result<Vec<Gpu>> {
    words(text)
        .map(|word| {
            word.parse()
                .map_err(|error| with_near_miss(Error::from(error), word))
        })
        .collect()
}

pub(super) fn parse_word(word: &str) -> Result<Vec<Item>> {
    let name = word.to_ascii_lowercase();
    if let Some(set) = name.strip_prefix('@') {
        return Ok(vec![Item::Set(set.to_owned())]);
    }
    if name == "detect" || name == "native" {
        return Ok(vec![Item::Detect]);
    }
    if name == "detect+ptx" || name == "native+ptx" {
        return Ok(vec![Item::DetectWithPtx]);
    }
    let number = |suffix: &str| Arch::parse(name.strip_suffix(suffix)?.trim_start_matches("sm_"));
    if let Some(arch) = number("+ptx") {
        return Ok(vec![Item::cubin(arch), Item::ptx(arch)]);
    }
    if let Some(arch) = number("-virtual") {
        return Ok(vec![Item::ptx(arch)]);
    }
    if let Some(arch) = number("-real").or(Arch::parse(&name)) {
        return Ok(vec![Item::cubin(arch)]);
    }
    match word.parse::<Target>() {
        Ok(target) if target.kind() == Kind::Spirv => {
            Err(Error::input("`amdgcnspirv` cannot be built")
                .help("generic targets such as gfx11-generic cover a family"))
        }
        Ok(target) => Ok(vec![Item::Target(target)]),
        Err(error) => {
            Err(refuse_family_name(word, &name)
                .unwrap_or_else(|| with_near_miss(error.into(), word)))
        }
    }
}

/// The error for a family's name such as `Ampere`, or `None` for any other word. Such names are
/// refused, because a build must not change when the family gains a member.
fn refuse_family_name(word: &str, name: &str) -> Option<Error> {
    let members: Vec<String> = match name {
        "all" | "all-major" => {
            let current = NVIDIA
                .iter()
                .filter(|row| row.last_cuda.is_none() && !row.tegra);
            // Most machines' compilers know none of the processors that came with ROCm 10.
            let amd = AMD.iter().filter(|row| {
                row.generic.is_none() && row.first_rocm.is_some_and(|rocm| rocm.major < 10)
            });
            amd.map(|row| row.name.to_owned())
                .chain(current.map(|row| cubin_name(row.sm)))
                .collect()
        }
        _ => dialect::family(name)?
            .iter()
            .filter_map(|item| Some(item.target()?.to_string()))
            .collect(),
    };
    let error = Error::input(format!(
        "`{word}` means different targets from one year to the next"
    ));
    Some(error.help(format!("list them; today they are {}", text::list(members))))
}

pub(super) fn with_near_miss(error: Error, word: &str) -> Error {
    let mut known: Vec<String> = AMD.iter().map(|row| row.name.to_owned()).collect();
    for row in NVIDIA {
        known.extend([
            cubin_name(row.sm),
            Target::from(Kind::Ptx(row.sm.into())).to_string(),
        ]);
    }
    let longer: Vec<&String> = known
        .iter()
        .filter(|name| name.strip_prefix(word).is_some_and(|rest| rest.len() == 1))
        .collect();
    match longer.len() {
        0 | 1 => error.suggest(word, &known),
        _ => error.help(format!("did you mean one of {}?", text::list(longer))),
    }
}

fn cubin_name(sm: Sm) -> String {
    Target::from(Kind::Cubin(sm.into())).to_string()
}
