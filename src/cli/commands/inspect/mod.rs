//! `inspect`: the images in a file, their kernels, and the GPU libraries that it links.

mod against;
mod tables;

use std::collections::BTreeSet;

use gpu_bundle::Target;

use crate::cli::args::Inspect;
use crate::cli::invocation::Invocation;
use crate::cli::output::Terminal;
use crate::cli::output::json::{self, Message};
use crate::cli::project::{Project, list_without_package};
use crate::cli::{Stop, binaries};
use crate::image::inspect::{Depth, GpuCode, Image};
use crate::image::kernels::Kernel;
use crate::image::occupancy::{Assumed, Occupancy};
use crate::pipeline::goals;
use crate::pipeline::measure::Measured;
use crate::support::error::{Error, Result};
use crate::support::event::Reporter;
use crate::support::text;

/// Libraries that the HIP runtime loads by itself. A binary that links them gains nothing, and may
/// fail to start where their versions differ.
const NEEDLESS_LIBRARIES: &[&str] = &["libamd_comgr", "librocm_smi", "libhsa-runtime", "libhsakmt"];
const GPU_LIBRARIES: &[&str] = &[
    "libamdhip",
    "libhip",
    "libroc",
    "librccl",
    "libMIOpen",
    "libcuda",
    "libcublas",
    "libcufft",
    "libcurand",
    "libcusolver",
    "libcusparse",
    "libcudnn",
    "libnccl",
    "libnv",
    "libnpp",
];

/// A file that exceeds any of these limits is shown as a summary.
const MOST_IMAGES: usize = 100;
const MOST_BYTES: u64 = 16 << 20;
const MOST_KERNELS: usize = 300;

struct Inspection<'a> {
    options: &'a Inspect,
    /// The targets that `--arch` selects, if it was given.
    targets: Option<BTreeSet<Target>>,
    images: usize,
    modules: usize,
    has_summarised: bool,
}

pub fn run(
    invocation: &Invocation<'_>,
    options: &Inspect,
    terminal: &mut Terminal,
) -> Result<(), Stop> {
    let mut targets = None;
    if !options.files.is_empty() && invocation.is_list_typed() {
        targets = Some(list_without_package(invocation)?.targets);
    }
    // A mistake in the old side's path must show before anything is compiled.
    let old = options.against.as_slice();
    let old = against::read(old, targets.as_ref(), &options.kernel, terminal)?;
    let mut packages = Vec::new();
    let mut within_limits = Ok(());
    if options.files.is_empty() {
        for package in invocation.packages_to_plan()? {
            let project = Project::load_to_build(invocation, package, terminal)?;
            let mut measured = match invocation.is_stub() {
                true => of_stub(&project)?,
                false => project.run(goals::measure, terminal)?,
            };
            let outcome = measured.check_limits(&project.planned, terminal);
            // Everything is shown before the last failure is returned.
            if outcome.is_err()
                && let Err(earlier) = std::mem::replace(&mut within_limits, outcome)
            {
                terminal.error(&earlier);
            }
            measured.code.containers.retain(|it| !it.images.is_empty());
            keep_kernels(&mut measured.code, &options.kernel);
            packages.push(measured.code);
        }
    }
    if options.against.is_some() {
        packages.extend(against::read(
            &options.files,
            targets.as_ref(),
            &options.kernel,
            terminal,
        )?);
        against::show(&old, &packages, options, terminal)?;
    } else {
        list(packages, targets, options, terminal)?;
    }
    Ok(within_limits?)
}

fn of_stub(project: &Project<'_>) -> Result<Measured> {
    if project.manifest().has_limits() {
        let error = Error::input("a stub has no kernels to compare with the manifest's limits");
        return Err(error.help("unset GPU_BUILD_STUB and DOCS_RS"));
    }
    Ok(Measured::default())
}

fn assumed(options: &Inspect) -> Assumed {
    Assumed {
        block_size: options.block_size,
        dynamic_shared: options.dynamic_shared.unwrap_or(0),
    }
}

/// Lists the packages' kernels, and then those of the named files.
fn list(
    packages: Vec<GpuCode>,
    targets: Option<BTreeSet<Target>>,
    options: &Inspect,
    terminal: &mut Terminal,
) -> Result<()> {
    let mut inspection = Inspection {
        options,
        targets,
        images: 0,
        modules: 0,
        has_summarised: false,
    };
    for contents in packages {
        inspection.show(contents, None, false, terminal);
    }
    for input in &options.files {
        binaries::for_each(input, terminal, |found, terminal| {
            inspection.add(found, terminal)
        })?;
    }
    if inspection.images == 0 {
        terminal.show(if options.kernel.is_empty() {
            "There are no GPU images."
        } else {
            "No GPU image has such a kernel."
        });
    }
    if inspection.has_summarised {
        terminal
            .note("this is a summary; to list the kernels, add `--arch`, `--kernel` or `--full`");
    }
    let modules = text::count(inspection.modules, "module");
    terminal.status(
        "Inspected",
        format!("{} in {modules}", text::count(inspection.images, "image")),
    );
    Ok(())
}

impl Inspection<'_> {
    fn add(&mut self, found: binaries::FoundBinary<'_>, terminal: &mut Terminal) -> Result<()> {
        let options = self.options;
        let may_summarise = !terminal.is_json
            && !options.full
            && options.kernel.is_empty()
            && self.targets.is_none();
        let bytes = found
            .contents
            .images()
            .map(|(_, image)| image.bytes)
            .fold(0, u64::saturating_add);
        let is_large = found.contents.images().count() > MOST_IMAGES || bytes > MOST_BYTES;
        let file = found.file.clone();
        let has_heading = found.is_member || options.files.len() > 1;

        let mut is_summary = may_summarise && (is_large || found.is_member);
        let mut contents = match &self.targets {
            _ if is_summary => found.contents,
            Some(targets) => found.read(Depth::KernelsOf(targets))?,
            None => found.read(Depth::Kernels)?,
        };
        is_summary |= may_summarise
            && contents
                .images()
                .map(|(_, image)| image.kernels.len())
                .sum::<usize>()
                > MOST_KERNELS;
        keep_kernels(&mut contents, &options.kernel);
        if has_heading {
            if contents.images().next().is_none() {
                return Ok(());
            }
            let gap = if self.images == 0 { "" } else { "\n" };
            terminal.show(&format!("{gap}{}", file.escape_debug()));
        }
        self.show(contents, Some(&file), is_summary, terminal);
        Ok(())
    }

    fn show(
        &mut self,
        contents: GpuCode,
        file: Option<&str>,
        is_summary: bool,
        terminal: &mut Terminal,
    ) {
        let count = contents.images().count();
        if terminal.is_json {
            for (module, image) in contents.images() {
                terminal.json(message(module, image, file, assumed(self.options)));
            }
        } else if count > 0 && is_summary {
            tables::show_summary(&contents, terminal);
        } else if count > 0 {
            tables::show_kernels(&contents, assumed(self.options), terminal);
        }
        for library in &contents.needed {
            show_linked(library, file, terminal);
        }
        self.images += count;
        self.modules += contents.containers.len();
        self.has_summarised |= is_summary;
    }
}

/// Keeps the kernels whose names, mangled or not, contain one of `parts`, and the images that have
/// any.
fn keep_kernels(contents: &mut GpuCode, parts: &[String]) {
    if parts.is_empty() {
        return;
    }
    let is_wanted = |kernel: &Kernel| {
        let demangled = kernel.demangled();
        parts
            .iter()
            .any(|part| kernel.name.contains(part) || demangled.contains(part))
    };
    for container in &mut contents.containers {
        for image in &mut container.images {
            image.kernels.retain(is_wanted);
        }
        container.images.retain(|image| !image.kernels.is_empty());
    }
    contents
        .containers
        .retain(|container| !container.images.is_empty());
}

fn show_linked(library: &str, file: Option<&str>, terminal: &mut Terminal) {
    // On Windows the names have no prefix.
    let prefixed = format!("lib{}", library.trim_start_matches("lib"));
    let needless = text::starts_with_any(&prefixed, NEEDLESS_LIBRARIES);
    let name = library.escape_debug();
    if needless || text::starts_with_any(&prefixed, GPU_LIBRARIES) {
        terminal.json(Message::Linked {
            library,
            needless,
            file,
        });
        terminal.show(&format!("links {name}"));
    }
    if needless {
        terminal.warn(format!(
            "linking {name} is needless: the HIP runtime loads what it needs by itself"
        ));
    }
}

fn message<'a>(
    module: &'a str,
    image: &'a Image,
    file: Option<&'a str>,
    assumed: Assumed,
) -> Message<'a> {
    let kernels = (image.kernels.iter())
        .map(|it| json::InspectedKernel::new(it, Occupancy::of(it, image.target, assumed)));
    Message::Inspect {
        module,
        target: image.target,
        format: image.format(),
        bytes: image.bytes,
        wave_size: image.wave_size,
        compiler: image.compiler.as_deref(),
        min_runtime: image.min_runtime,
        kernels: kernels.collect(),
        file,
    }
}
