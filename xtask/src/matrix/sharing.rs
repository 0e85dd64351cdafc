//! The evidence for sharing cicc between targets: with it, the CUDA corpora and every function of the
//! math library give the bytes that nvcc gives alone.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};

use crate::corpus::{CUDA_LIBRARY, CUDA_MODULES, Checkout, work_folder};
use crate::run::{quietly, run_all};
use crate::toolchains::Toolchain;
use crate::write;

const TARGETS: &[&str] = &["sm_80", "sm_86", "sm_89", "sm_100", "sm_120"];
const HEADERS: &[&str] = &[
    "crt/math_functions.h",
    "crt/device_functions.h",
    "crt/device_double_functions.h",
];
/// A function with one of these in its name gets a file of its own, since it may end the sharing.
const SUSPECTS: &[&str] = &["sinpi", "cospi", "gamma"];
/// Language features whose code could depend on the target.
const OTHER_KERNELS: &str = r#"
#include <cstdio>
__global__ void __launch_bounds__(1024, 2) bounded(float *x) { x[threadIdx.x] *= 2; }
__global__ void atomics(double *d, float *f, int *i) { atomicAdd(d, 1); atomicAdd(f, 1); atomicCAS(i, 0, atomicMax(i, 2)); }
__global__ void warps(int *i) { *i = __reduce_add_sync(~0u, __shfl_xor_sync(~0u, *i, 1)) + __match_any_sync(~0u, *i); }
struct __align__(32) Wide { float x[8]; };
__global__ void wide(Wide *to, const Wide *__restrict__ from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void pairs(float2 *v) { v->x = fmaxf(fmaxf(v->x * v->y + 1, v[1].x), v[1].y); v->y = v->y * v->x + 1; }
__global__ void integers(__int128 *w, long *l) { *w = *w * w[1] / w[2]; *l = *l % l[1] + min(min(l[2], l[3]), l[4]); }
__global__ void memory(int *i) { __shared__ int s[64]; s[*i] = 1; __syncthreads(); printf("%d", s[i[1]]); free(malloc(*i)); }
"#;

pub fn run(tool: &Path) -> Result<String> {
    let root = work_folder().join("matrix/sharing");
    let mut sweep = CUDA_MODULES.check_out(&root.join("sweep"), TARGETS, true)?;
    let functions = write_sweep(&mut sweep)?;
    let mut images = 0;
    for flags in [&[][..], &["--use_fast_math"]] {
        images += compare(&sweep, flags, tool)?;
    }
    for corpus in [&CUDA_MODULES, &CUDA_LIBRARY] {
        images += compare(
            &corpus.check_out(&root.join(corpus.name), TARGETS, false)?,
            &[],
            tool,
        )?;
    }
    Ok(format!(
        "{images} cubins, with {functions} functions of the math library, equal nvcc's own"
    ))
}

/// Returns how many images were compared.
fn compare(checkout: &Checkout, flags: &[&str], tool: &Path) -> Result<usize> {
    checkout.write_manifest(false, &format!("cuda.flags = {flags:?}\n"))?;
    let log = quietly(&checkout.gpu_build(
        tool,
        &checkout.root.join("cache"),
        &["--kernels-only", "--verbose"],
    )?)?;
    let images = checkout.pairs().count();
    let front_ends = log.matches(" -ptx ").count();
    ensure!(
        front_ends < images,
        "nothing was shared in {}",
        checkout.root.display()
    );
    run_all(checkout.plain_expressions(flags)?)?;
    checkout.compare_with_plain()?;
    Ok(images)
}

/// Returns how many functions it calls.
fn write_sweep(checkout: &mut Checkout) -> Result<usize> {
    let include = Toolchain::Cuda13.install()?.join("nvidia/cu13/include");
    let mut seen = BTreeSet::new();
    let mut files = vec![("all".to_owned(), OTHER_KERNELS.to_owned())];
    for header in HEADERS {
        for line in fs_err::read_to_string(include.join(header))?.lines() {
            let Some((name, kernel)) = kernel_calling(line) else {
                continue;
            };
            if !seen.insert(name.clone()) {
                continue;
            }
            if SUSPECTS.iter().any(|part| name.contains(part)) {
                files.push((name, kernel));
            } else {
                files[0].1 += &kernel;
            }
        }
    }
    checkout.sources.clear();
    for (name, code) in files {
        let source = format!("kernels/{name}.cu");
        write(&checkout.root.join(&source), &code)?;
        checkout.sources.push(source);
    }
    Ok(seen.len())
}

/// For a line that declares one of the compiler's functions: its name, and a kernel that calls it.
fn kernel_calling(line: &str) -> Option<(String, String)> {
    let (_, declaration) = line.rsplit_once("__device_builtin__")?;
    let (head, rest) = declaration.split_once('(')?;
    let (parameters, _) = rest.split_once(')')?;
    let name = head.split_whitespace().last()?;
    let is_numeric = |parameter: &str| {
        ["float", "double", "int", "unsigned"]
            .iter()
            .any(|kind| parameter.contains(kind))
    };
    if !line.contains("__DEVICE_FUNCTIONS_DECL__")
        || !parameters.split(',').all(is_numeric)
        || name.contains("sync")
    {
        return None;
    }
    let mut declared = String::new();
    let mut arguments = Vec::new();
    for (position, parameter) in parameters.split(',').enumerate() {
        let kind = parameter.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        let kind = if is_numeric(kind) { kind } else { parameter };
        declared += &format!(", {kind} a{position}");
        arguments.push(format!("a{position}"));
    }
    let store = if head.contains("void") { "" } else { "*out = " };
    let kernel = format!(
        "__global__ void call_{name}(double *out{declared}) {{ {store}{name}({}); }}\n",
        arguments.join(", ")
    );
    Some((name.to_owned(), kernel))
}
