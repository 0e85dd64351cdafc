//! Detects NVIDIA's GPUs through the driver library or `nvidia-smi`.

use gpu_bundle::Backend;
use gpu_bundle::internal::{Chip, Sm};

use super::{Detector, DetectorError, Devices, ask_runtime, run_tool};
use crate::exec::Scratch;
use crate::support::env::{Env, program_in};
use crate::targets::Device;

pub fn detectors<'a>(env: &'a Env, scratch: &'a Scratch) -> Vec<Detector<'a>> {
    vec![
        Detector::new("the CUDA driver", || ask_runtime(Backend::Cuda)),
        Detector::new("nvidia-smi", || ask_smi(env, scratch)),
    ]
}

fn ask_smi(env: &Env, scratch: &Scratch) -> Devices {
    let program = env
        .find_program("nvidia-smi")
        .or_else(|| program_in(&env.system_path("/usr/lib/wsl/lib"), "nvidia-smi"))
        .ok_or_else(|| DetectorError::Unavailable("it is not on PATH".to_owned()))?;
    let query = [
        "--query-gpu=index,name,compute_cap,driver_version",
        "--format=csv,noheader",
    ];
    let output = run_tool(&program, &query, env, scratch)?;
    Ok(output.lines().filter_map(parse_row).collect())
}

/// Errors are printed among the rows, a field can read `[N/A]`, and a name can hold a comma.
fn parse_row(line: &str) -> Option<Device> {
    let (index, rest) = line.split_once(',')?;
    let (rest, _driver) = rest.rsplit_once(',')?;
    let (name, capability) = rest.rsplit_once(',')?;
    if index.trim().parse::<u32>().is_err() || !capability.contains('.') {
        return None;
    }
    let gpu = Chip::Nvidia(Sm::parse(capability.trim())?).into();
    Some(Device::named(gpu, name.trim().to_owned()))
}
