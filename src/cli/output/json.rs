//! The messages of `--message-format json`. Scripts rely on them, so a field is never renamed or
//! removed.

use std::collections::BTreeSet;
use std::path::Path;

use gpu_bundle::{Backend, Gpu, Target, Verdict, Version};
use serde::{Serialize, Serializer};

use super::finding::{Access, Place};
use crate::image::kernels::Kernel;
use crate::image::occupancy::Occupancy;
use crate::plan::coverage::Grade;

#[derive(Serialize)]
#[serde(tag = "reason")]
pub enum Message<'a> {
    #[serde(rename = "gpu-image")]
    Image {
        package: &'a str,
        module: &'a str,
        target: Target,
        path: LossyPath<'a>,
        fresh: bool,
    },
    #[serde(rename = "gpu-bundle")]
    Bundle {
        package: &'a str,
        path: LossyPath<'a>,
    },
    #[serde(rename = "gpu-bindings")]
    Bindings {
        package: &'a str,
        path: LossyPath<'a>,
    },
    #[serde(rename = "gpu-library")]
    Library {
        package: &'a str,
        name: &'a str,
        backend: Option<Backend>,
        path: LossyPath<'a>,
    },
    #[serde(rename = "gpu-plan-library")]
    PlannedLibrary {
        package: &'a str,
        name: &'a str,
        backend: Option<Backend>,
        rdc: bool,
        lto: bool,
        runtime: &'a str,
        link: Vec<String>,
        export: Vec<String>,
    },
    #[serde(rename = "gpu-plan-host")]
    PlannedHostCode {
        package: &'a str,
        library: &'a str,
        source: LossyPath<'a>,
        settings: &'a [String],
    },
    #[serde(rename = "gpu-plan")]
    Plan {
        package: &'a str,
        module: &'a str,
        target: Target,
        source: Option<LossyPath<'a>>,
        gap: Option<&'a str>,
        action: Option<&'a str>,
        settings: Option<Vec<String>>,
    },
    #[serde(rename = "gpu-target")]
    Target { target: Target },
    #[serde(rename = "gpu-variable")]
    Variable { name: &'a str, value: &'a str },
    #[serde(rename = "gpu-coverage")]
    Coverage {
        gpu: Gpu,
        module: Option<&'a str>,
        verdict: Verdict,
        image: Option<Target>,
        min_runtime: Option<Version>,
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<&'a str>,
    },
    #[serde(rename = "gpu-unusable-kernel")]
    UnusableKernel {
        gpu: Gpu,
        kernel: &'a str,
        image: Target,
        cause: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<&'a str>,
    },
    #[serde(rename = "gpu-binary")]
    Binary {
        input: LossyPath<'a>,
        file: &'a str,
        gpu: Gpu,
        verdict: Grade,
        image: Option<Target>,
        min_runtime: Option<Version>,
        serving: usize,
        containers: usize,
        missing: Vec<&'a str>,
    },
    #[serde(rename = "gpu-verdict")]
    Verdict {
        input: &'a str,
        gpu: Gpu,
        verdict: Grade,
        missing: Vec<String>,
    },
    #[serde(rename = "gpu-regression")]
    Regression {
        gpu: Gpu,
        part: Option<&'a str>,
        before: Grade,
        now: Grade,
    },
    #[serde(rename = "gpu-overlap")]
    Overlap {
        target: Target,
        generic: Target,
        bytes: Option<u64>,
        stored_bytes: Option<u64>,
    },
    #[serde(rename = "gpu-inspect")]
    Inspect {
        module: &'a str,
        target: Target,
        format: String,
        bytes: u64,
        wave_size: Option<u32>,
        compiler: Option<&'a str>,
        min_runtime: Option<Version>,
        kernels: Vec<InspectedKernel<'a>>,
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<&'a str>,
    },
    #[serde(rename = "gpu-change")]
    Change {
        module: &'a str,
        target: Target,
        before: Option<Box<InspectedKernel<'a>>>,
        now: Option<Box<InspectedKernel<'a>>>,
    },
    #[serde(rename = "gpu-asm")]
    Assembly {
        kernel: &'a str,
        demangled: String,
        source: &'a str,
        target: Target,
        instructions: Vec<ShownInstruction<'a>>,
    },
    #[serde(rename = "gpu-candidate")]
    Candidate {
        kernel: &'a str,
        demangled: String,
        source: &'a str,
        target: Target,
    },
    #[serde(rename = "gpu-linked")]
    Linked {
        library: &'a str,
        needless: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        file: Option<&'a str>,
    },
    #[serde(rename = "gpu-compiler")]
    Compiler {
        backend: Backend,
        path: LossyPath<'a>,
        why: &'a str,
        chosen: bool,
        name: Option<&'a str>,
        targets: &'a [Target],
    },
    #[serde(rename = "gpu-toolchain")]
    Toolchain {
        name: String,
        version: &'a str,
        source: String,
        libraries: Vec<&'a String>,
        path: LossyPath<'a>,
        compiler: LossyPath<'a>,
        bytes: u64,
        pinned: bool,
    },
    #[serde(rename = "gpu-device")]
    Device {
        gpu: Gpu,
        name: &'a str,
        source: &'a str,
    },
    #[serde(rename = "gpu-finding")]
    Finding {
        kind: gpu_emulator::Kind,
        severity: gpu_emulator::Severity,
        kernel: &'a str,
        message: &'a str,
        object: Option<&'a str>,
        #[serde(flatten)]
        access: Access<'a>,
        related: Option<Access<'a>>,
        gpus: &'a BTreeSet<Gpu>,
        rendered: String,
    },
    #[serde(rename = "gpu-refusal")]
    Refusal {
        kernel: Option<&'a str>,
        message: &'a str,
        #[serde(flatten)]
        place: Place<'a>,
        gpus: &'a BTreeSet<Gpu>,
        rendered: String,
    },
    #[serde(rename = "gpu-emulated")]
    Emulated { gpu: Gpu, launches: usize },
    #[serde(rename = "gpu-cache")]
    Cache {
        path: LossyPath<'a>,
        bytes: u64,
        files: usize,
        limit: u64,
    },
}

#[derive(Serialize)]
pub struct InspectedKernel<'a> {
    pub name: &'a str,
    pub demangled: String,
    pub arguments: Vec<u64>,
    pub registers: Option<u64>,
    pub scalar_registers: Option<u64>,
    /// In registers of four bytes.
    pub spills: Option<u64>,
    pub spill_bytes: Option<u64>,
    pub unrecorded_spills: bool,
    pub stack_bytes: Option<u64>,
    pub dynamic_stack: bool,
    pub shared_bytes: Option<u64>,
    pub code_bytes: Option<u64>,
    pub occupancy: Option<Occupancy>,
}

impl<'a> InspectedKernel<'a> {
    pub fn new(kernel: &'a Kernel, occupancy: Option<Occupancy>) -> Self {
        Self {
            name: &kernel.name,
            demangled: kernel.demangled(),
            arguments: kernel.argument_sizes(),
            registers: kernel.registers,
            scalar_registers: kernel.scalar_registers,
            spills: kernel.spill_bytes.map(|bytes| bytes.div_ceil(4)),
            spill_bytes: kernel.spill_bytes,
            unrecorded_spills: kernel.details.has_unrecorded_spills,
            stack_bytes: kernel.stack_bytes,
            dynamic_stack: kernel.details.has_dynamic_stack,
            shared_bytes: kernel.shared_bytes,
            code_bytes: kernel.details.code_bytes,
            occupancy,
        }
    }
}

#[derive(Serialize)]
pub struct ShownInstruction<'a> {
    pub labels: &'a [String],
    pub offset: Option<u64>,
    pub text: &'a str,
    pub file: Option<LossyPath<'a>>,
    pub line: Option<usize>,
}

/// A path that is written even if it is not UTF-8, which serde would refuse.
pub struct LossyPath<'a>(pub &'a Path);

impl Serialize for LossyPath<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0.display())
    }
}

/// The contents of a JSON file that people may read too.
pub fn to_file_contents(value: &impl Serialize) -> std::io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec_pretty(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}
