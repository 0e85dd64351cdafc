//! Writes a list as the value of another tool's variable. [`super::dialect`] reads such values.

use std::collections::{BTreeMap, BTreeSet};

use gpu_bundle::Target;
use gpu_bundle::internal::{Arch, Kind};

use super::dialect::{Dialect, VARIABLES};
use crate::support::error::{Error, Result};
use crate::support::text;

const OWN_VARIABLE: &str = "GPU_ARCHS";
/// AMD's other variables are lists of CMake's, which has semicolons.
const AMD_VARIABLES_WITH_COMMAS: &[&str] = &["TF_ROCM_AMDGPU_TARGETS", "HCC_AMDGPU_TARGET"];

/// What a list has of one of NVIDIA's architectures.
#[derive(Clone, Copy)]
enum Code {
    Cubin,
    Ptx,
    Both,
}

/// The value with which the variable's own tool builds exactly the `targets` of its backend.
pub fn spell_variable(name: &str, targets: &BTreeSet<Target>) -> Result<String> {
    if name == OWN_VARIABLE {
        return Ok(text::strings(targets).join(";"));
    }
    let Some(&(_, dialect)) = VARIABLES.iter().find(|(known, _)| *known == name) else {
        let known = || {
            VARIABLES
                .iter()
                .map(|(name, _)| *name)
                .chain([OWN_VARIABLE])
        };
        let message = format!(
            "cannot tell how the variable `{}` spells its targets",
            name.escape_debug()
        );
        return Err(Error::input(message)
            .suggest(name, known())
            .help(format!("name one of {}", text::list(known()))));
    };
    let backend = dialect.backend();
    let own = Vec::from_iter(targets.iter().filter(|it| it.backend() == backend));
    if own.is_empty() {
        let message = format!("{name} is for {backend}, and the list has no such target");
        return Err(Error::input(message).help("add one to `archs`, or pass `--arch`"));
    }
    let separator = match dialect {
        Dialect::TensorFlow => ",",
        _ if AMD_VARIABLES_WITH_COMMAS.contains(&name) => ",",
        _ => ";",
    };
    if matches!(dialect, Dialect::Amd) {
        return Ok(text::strings(own).join(separator));
    }
    if matches!(dialect, Dialect::ComputeCap) && (own.len() > 1 || own[0].is_ptx()) {
        let message = format!(
            "{name} takes one `sm_` target, and the list has {}",
            text::list(own)
        );
        return Err(Error::input(message).help("pass one with `--arch`"));
    }
    let words = by_arch(targets).into_iter().map(|(arch, code)| {
        word(dialect, arch, code).ok_or_else(|| {
            Error::input(format!(
                "{name} cannot ask for compute_{arch} without sm_{arch}"
            ))
            .help(format!("add sm_{arch} to the list"))
        })
    });
    Ok(words.collect::<Result<Vec<_>>>()?.join(separator))
}

fn by_arch(targets: &BTreeSet<Target>) -> BTreeMap<Arch, Code> {
    let mut archs = BTreeMap::new();
    for target in targets {
        let (arch, code) = match target.kind() {
            Kind::Cubin(arch) => (arch, Code::Cubin),
            Kind::Ptx(arch) => (arch, Code::Ptx),
            Kind::Amd(_) | Kind::Spirv => continue,
        };
        let entry = archs.entry(arch);
        entry.and_modify(|it| *it = Code::Both).or_insert(code);
    }
    archs
}

fn word(dialect: Dialect, arch: Arch, code: Code) -> Option<String> {
    let mut dotted = arch.to_string();
    dotted.insert(arch.sm.major().to_string().len(), '.');
    Some(match (dialect, code) {
        (Dialect::CMake, Code::Cubin) => format!("{arch}-real"),
        (Dialect::CMake, Code::Ptx) => format!("{arch}-virtual"),
        (Dialect::CMake, Code::Both) | (Dialect::ComputeCap, Code::Cubin) => arch.to_string(),
        (Dialect::PyTorch, Code::Cubin) => dotted,
        (Dialect::PyTorch, Code::Both) => format!("{dotted}+PTX"),
        (Dialect::TensorFlow, Code::Cubin) => format!("sm_{arch}"),
        (Dialect::TensorFlow, Code::Both) => format!("compute_{arch}"),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::targets::{Item, parse_list, parse_variable};

    fn targets(list: &str) -> BTreeSet<Target> {
        let items = parse_list(list).unwrap();
        items.iter().filter_map(Item::target).collect()
    }

    #[test]
    fn each_dialect_has_its_own_words() {
        let list = targets("sm_80 compute_80 sm_90a sm_100f gfx90a:xnack+ gfx11-generic");
        for (name, value) in [
            ("CUDAARCHS", "80;90a-real;100f-real"),
            ("TORCH_CUDA_ARCH_LIST", "8.0+PTX;9.0a;10.0f"),
            ("TF_CUDA_COMPUTE_CAPABILITIES", "compute_80,sm_90a,sm_100f"),
            ("GPU_TARGETS", "gfx90a:xnack+;gfx11-generic"),
            ("HCC_AMDGPU_TARGET", "gfx90a:xnack+,gfx11-generic"),
        ] {
            assert_eq!(spell_variable(name, &list).unwrap(), value);
        }
    }

    #[test]
    fn a_value_reads_back_as_the_list_or_is_refused() {
        let mut refused = 0;
        for list in [
            "sm_86 gfx90a",
            "sm_75 compute_80 gfx1100",
            "sm_80 sm_120 compute_120",
        ] {
            for (name, dialect) in VARIABLES {
                let mut list = targets(list);
                let Ok(value) = spell_variable(name, &list) else {
                    refused += 1;
                    continue;
                };
                list.retain(|target| target.backend() == dialect.backend());
                let items = parse_variable(name, &value).unwrap().items;
                assert_eq!(
                    BTreeSet::from_iter(items.iter().filter_map(Item::target)),
                    list
                );
            }
        }
        assert!(refused > 0);
        let error = spell_variable("TORCH_CUDA_ARCH_LIST", &targets("compute_80")).unwrap_err();
        assert!(error.message().contains("without sm_80"));
        assert!(spell_variable("CUDAARCHS", &targets("gfx90a")).is_err());
    }
}
