//! Finds this machine's GPUs. It runs only when a list says `detect`, or for `doctor`.

mod amd;
mod nvidia;

use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;

use gpu_bundle::Backend;

use crate::exec::{Scratch, process};
use crate::support::env::Env;
use crate::support::error::Error;
use crate::targets::{Detection, Device};

/// A sick driver can hang whatever asks it.
const TIME_LIMIT: Duration = Duration::from_secs(5);

const VISIBILITY_VARIABLES: &[&str] = &[
    "ROCR_VISIBLE_DEVICES",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
];

/// The devices that a source reports, or why it could not be asked.
type Answer = Result<Vec<Device>, Failure>;

enum Failure {
    /// The source is not there, or is a tool that has failed. The text says which.
    Unavailable(String),
    /// The driver is installed and does not work. The text is a sentence that names it.
    Broken(String),
}

/// A way to learn of one vendor's devices.
struct Source<'a> {
    name: String,
    ask: Box<dyn Fn() -> Answer + 'a>,
}

pub fn run(env: &Env, scratch: &Scratch) -> Detection {
    let mut detection = Detection::default();
    ask_until_found(amd::sources(env, scratch), &mut detection);
    ask_until_found(nvidia::sources(env, scratch), &mut detection);
    detection.warnings = amd::override_warnings(env);
    for name in VISIBILITY_VARIABLES {
        if let Some(value) = env.get_even_empty(name) {
            detection.filters.push(format!("{name}={value}"));
        }
    }
    detection
}

/// What is wrong with each driver, also one that [`run`] has no need to ask.
pub fn broken_drivers() -> Vec<String> {
    let fault = |backend: &Backend| match ask_runtime(*backend) {
        Err(Failure::Broken(fault)) => Some(fault),
        _ => None,
    };
    Backend::ALL.iter().filter_map(fault).collect()
}

fn ask_until_found(sources: Vec<Source<'_>>, detection: &mut Detection) {
    for Source { name, ask } in sources {
        match ask() {
            Ok(devices) if devices.is_empty() => detection.tried.push(format!("{name}: no device")),
            Ok(devices) => {
                detection
                    .devices
                    .extend(devices.into_iter().map(|device| (device, name.clone())));
                return;
            }
            Err(Failure::Unavailable(why)) => detection.tried.push(format!("{name}: {why}")),
            Err(Failure::Broken(fault)) => detection.broken.push(fault),
        }
    }
}

impl<'a> Source<'a> {
    fn new(name: impl Into<String>, ask: impl Fn() -> Answer + 'a) -> Self {
        Self {
            name: name.into(),
            ask: Box::new(ask),
        }
    }
}

/// A call into a library cannot be stopped, so one that hangs is left behind on its own thread.
fn ask_runtime(backend: Backend) -> Answer {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(gpu_bundle::driver::devices_of(backend)).ok());
    let devices = match receiver.recv_timeout(TIME_LIMIT) {
        Ok(Ok(devices)) => devices,
        Ok(Err(error)) if error.is_absent() => return Err(Failure::Unavailable(error.to_string())),
        Ok(Err(error)) => return Err(Failure::Broken(error.to_string())),
        Err(_) => {
            let vendor = backend.runtime_name();
            let seconds = TIME_LIMIT.as_secs();
            let fault = format!("the {vendor} driver gives no answer within {seconds} s");
            return Err(Failure::Broken(fault));
        }
    };
    Ok(devices
        .into_iter()
        .map(|device| Device::named(device.gpu, device.name))
        .collect())
}

/// Returns what a vendor's tool prints, if it succeeds.
fn run_tool(
    program: &Path,
    args: &[&str],
    env: &Env,
    scratch: &Scratch,
) -> Result<String, Failure> {
    let describe = |error: Error| Failure::Unavailable(error.message().to_owned());
    let folder = scratch.folder().map_err(describe)?;
    let mut command = Command::new(program);
    command.args(args).envs(env.all());
    let exit = process::run(&mut command, &folder.join("log"), TIME_LIMIT).map_err(describe)?;
    if exit.succeeded() {
        Ok(exit.output)
    } else {
        Err(Failure::Unavailable(exit.ending.to_string()))
    }
}
