//! Detects AMD's GPUs through the kernel's topology, the HIP runtime or `rocm_agent_enumerator`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use gpu_bundle::internal::{AmdId, Chip, Processor};
use gpu_bundle::{Backend, Gpu};

use super::{Detector, DetectorError, Devices, ask_runtime, run_tool};
use crate::exec::Scratch;
use crate::manifest::ToolchainPins;
use crate::support::env::{Env, program_in};
use crate::support::{files, os};
use crate::targets::Device;
use crate::toolchain;

const OVERRIDE: &str = "HSA_OVERRIDE_GFX_VERSION";
const SRAMECC_ENABLED: u64 = 1 << 26;

pub fn detectors<'a>(env: &'a Env, scratch: &'a Scratch) -> Vec<Detector<'a>> {
    let mut detectors = vec![
        Detector::new("the KFD topology", || read_topology(env)),
        Detector::new("the HIP runtime", || ask_runtime(Backend::Hip)),
    ];
    for program in enumerators(env) {
        let name = program.display().to_string();
        detectors.push(Detector::new(name, move || {
            ask_enumerator(&program, env, scratch)
        }));
    }
    detectors
}

fn read_topology(env: &Env) -> Devices {
    let folder = env.system_path("/sys/class/kfd/kfd/topology/nodes");
    if folder.read_dir().is_err() {
        let why = format!("{} is absent", folder.display());
        return Err(DetectorError::Unavailable(why));
    }
    let nodes: BTreeSet<u32> = files::entries(&folder)
        .iter()
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .collect();
    let mut devices = Vec::new();
    // A container may list nodes that it cannot read. The runtime skips those when it numbers the
    // nodes, so we do too.
    let readable = nodes
        .iter()
        .filter_map(|node| fs_err::read_to_string(folder.join(format!("{node}/properties"))).ok());
    for (node, properties) in readable.enumerate() {
        let Some(chip) = parse_node(&properties) else {
            continue;
        };
        let claimed = env.get(&format!("{OVERRIDE}_{node}")).or(env.get(OVERRIDE));
        devices.push(match claimed.and_then(parse_override) {
            Some(claimed) if claimed != chip.processor => Device {
                physical: Some(gpu(chip)),
                ..Device::unnamed(gpu(claimed.into()))
            },
            _ => Device::unnamed(gpu(chip)),
        });
    }
    Ok(devices)
}

/// Returns `None` for a node that is a CPU.
fn parse_node(properties: &str) -> Option<AmdId> {
    let property = |key: &str| -> Option<u64> {
        let mut pairs = properties.lines().filter_map(|line| line.split_once(' '));
        pairs.find(|(name, _)| *name == key)?.1.trim().parse().ok()
    };
    let version = property("gfx_target_version")?;
    let mut id = AmdId::from(processor(
        version / 10_000,
        version / 100 % 100,
        version % 100,
    )?);
    if id.processor.row().is_some_and(|row| row.sramecc) {
        id.sramecc = property("capability").map(|bits| bits & SRAMECC_ENABLED != 0);
    }
    Some(id)
}

/// The enumerator on `PATH`, and then those beside the compilers.
fn enumerators(env: &Env) -> Vec<PathBuf> {
    const NAME: &str = "rocm_agent_enumerator";
    const MOST_TRIED: usize = 3;
    let mut programs = Vec::from_iter(env.find_program(NAME));
    for compiler in
        toolchain::candidates(Backend::Hip, &ToolchainPins::new(), env).unwrap_or_default()
    {
        programs.extend(program_in(&compiler.program.with_file_name(""), NAME));
    }
    let mut seen = BTreeSet::new();
    programs.retain(|path| seen.insert(os::real_path(path).ok()));
    programs.truncate(MOST_TRIED);
    programs
}

/// Ignores the lines that name no GPU: the CPU's `gfx000`, generic targets, and error messages.
fn ask_enumerator(program: &Path, env: &Env, scratch: &Scratch) -> Devices {
    let output = run_tool(program, &[], env, scratch)?;
    let gpus = output.lines().filter_map(|line| line.parse::<Gpu>().ok());
    Ok(gpus
        .filter(|gpu| gpu.backend() == Backend::Hip)
        .map(Device::unnamed)
        .collect())
}

pub fn override_warnings(env: &Env) -> Vec<String> {
    let overrides = env
        .all()
        .filter(|(name, value)| name.starts_with(OVERRIDE) && !value.is_empty());
    let warning = |(name, value): (&str, &str)| match parse_override(value) {
        Some(claimed) => {
            format!("{name}={value} makes GPUs claim to be {claimed}, so that is what is built")
        }
        None => {
            format!("{name}={value} is not three numbers such as 10.3.0, and ROCm will refuse it")
        }
    };
    overrides.map(warning).collect()
}

fn parse_override(value: &str) -> Option<Processor> {
    let numbers: Option<Vec<u64>> = value
        .split('.')
        .map(|number| number.trim().parse().ok())
        .collect();
    match numbers?[..] {
        [major, minor, stepping] => processor(major, minor, stepping),
        _ => None,
    }
}

fn processor(major: u64, minor: u64, stepping: u64) -> Option<Processor> {
    if minor > 0xf || stepping > 0xf {
        return None;
    }
    Processor::parse(&format!("gfx{major}{minor:x}{stepping:x}"))
}

fn gpu(id: AmdId) -> Gpu {
    Chip::Amd(id).into()
}
