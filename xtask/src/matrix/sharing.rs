//! The evidence for sharing cicc between targets: with it, the CUDA corpora and every function of the
//! math library give the bytes that nvcc gives alone.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use duct::cmd;

use crate::corpus::{CUDA_LIBRARY, CUDA_MODULES, Checkout, Corpus, work_folder};
use crate::run::{quietly, run_all};
use crate::toolchains::Toolchain;
use crate::write;

const HEADERS: &[&str] = &[
    "crt/math_functions.h",
    "crt/device_functions.h",
    "crt/device_double_functions.h",
];
/// The sweep's first file calls all of these. Any other function gets a file of its own.
const PROVEN_FUNCTIONS: &str = include_str!("../../../src/toolchain/cuda/proven_functions.txt");
/// Language features whose code could depend on the target.
const OTHER_KERNELS: &str = r#"
#include <cassert>
#include <cstdio>
#include <cstring>
__global__ void bytes(char *b, int n) { memcpy(b, b + 64, n); memcpy(b + 16, b + 96, 16); memset(b, 1, n); assert(n); }
__global__ void limits(float *f, double *d) { *f = __fmaf_ieee_rn(f[1], f[2], __builtin_huge_valf()); *d = __builtin_huge_val(); }
__global__ void zeros(int *i, long long *l) { *i = __clz(*i) + __clzll(*l); }
__global__ void counters(unsigned *u, unsigned short *s, unsigned long long *l) { atomicAdd(u, 1); atomicCAS(s, s[1], s[2]); atomicAdd(l, 1); atomicCAS(u, 0, atomicOr(u, 1)); }
__global__ void shuffles(int *i) { __syncwarp(); *i = __shfl_sync(~0u, *i, 0) + __shfl_down_sync(~0u, *i, 1) + __shfl_up_sync(~0u, *i, 1) + __ballot_sync(~0u, *i); __threadfence(); }
__global__ void __launch_bounds__(1024, 2) bounded(float *x) { x[threadIdx.x] *= 2; }
__global__ void atomics(double *d, float *f, int *i) { atomicAdd(d, 1); atomicAdd(f, 1); atomicCAS(i, 0, atomicMax(i, 2)); }
__global__ void warps(int *i) { *i = __reduce_add_sync(~0u, __shfl_xor_sync(~0u, *i, 1)) + __match_any_sync(~0u, *i); }
struct __align__(32) Wide { float x[8]; };
__global__ void wide(Wide *to, const Wide *__restrict__ from) { to[threadIdx.x] = from[threadIdx.x]; }
__global__ void pairs(float2 *v) { v->x = fmaxf(fmaxf(v->x * v->y + 1, v[1].x), v[1].y); v->y = v->y * v->x + 1; }
__global__ void integers(__int128 *w, long *l) { *w = *w * w[1] / w[2]; *l = *l % l[1] + min(min(l[2], l[3]), l[4]); }
__global__ void memory(int *i) { __shared__ int s[64]; s[*i] = 1; __syncthreads(); printf("%d", s[i[1]]); free(malloc(*i)); }
void launch() { memory<<<1, 1>>>(nullptr); }
"#;

pub fn run(tool: &Path, toolchain: Toolchain, targets: &'static [&'static str]) -> Result<String> {
    let check_out = |corpus: &'static Corpus, name: &str| -> Result<Checkout> {
        let root = work_folder().join("matrix/sharing").join(name);
        Ok(Checkout {
            toolchain,
            ..corpus.check_out(&root, targets, false)?
        })
    };
    let mut sweep = check_out(&CUDA_MODULES, "sweep")?;
    let functions = write_sweep(&mut sweep)?;
    check_that_all_are_called(&sweep)?;
    let mut images = compare(&sweep, &[], tool)?;
    // Only the first file shares.
    sweep.sources.truncate(1);
    images += compare(&sweep, &["--use_fast_math"], tool)?;
    images += compare_library(&sweep, tool)?;

    images += compare(&check_out(&CUDA_MODULES, "modules")?, &[], tool)?;
    images += compare_library(&check_out(&CUDA_LIBRARY, "library")?, tool)?;
    Ok(format!(
        "{images} cubins, of two corpora and {functions} functions of the math library, equal nvcc's own"
    ))
}

fn check_that_all_are_called(sweep: &Checkout) -> Result<()> {
    let keep = "-fatbin -arch=sm_80 --keep kernels/all.cu".split(' ');
    quietly(&cmd(sweep.toolchain.compiler()?, keep).dir(&sweep.root))?;
    let lowered = fs_err::read_to_string(sweep.root.join("all.cudafe1.gpu"))?;
    for name in PROVEN_FUNCTIONS.split_whitespace() {
        ensure!(
            lowered.contains(&format!("{name}(")),
            "the sweep does not call {name}"
        );
    }
    Ok(())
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

/// Holds the archive against that of one `nvcc -c` for each source.
fn compare_library(checkout: &Checkout, tool: &Path) -> Result<usize> {
    checkout.write_manifest(true, "")?;
    let root = &checkout.root;
    let build = |folder: &str| {
        let args = ["--kernels-only", "--verbose", "--target-dir", folder];
        checkout.gpu_build(tool, Path::new("off"), &args)
    };
    let archive =
        |folder: &str| fs_err::read(root.join(folder).join("gpu/debug/corpus/libcorpus.a"));
    let front_ends = quietly(&build("shared")?)?
        .matches("--gen_device_file_name")
        .count();
    let images = checkout.pairs().count();
    ensure!(
        front_ends < images,
        "nothing was shared in {}",
        root.display()
    );
    quietly(&build("unshared")?.env("GPU_BUILD_PLAIN", "1"))?;
    ensure!(
        archive("shared")? == archive("unshared")?,
        "sharing changes the library of {}",
        root.display()
    );
    Ok(images)
}

/// Returns how many functions it calls.
fn write_sweep(checkout: &mut Checkout) -> Result<usize> {
    let include = checkout.toolchain.compiler()?.with_file_name("../include");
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
            if !PROVEN_FUNCTIONS.split_whitespace().any(|each| each == name) {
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
    // The headers also declare the insides of other systems' C libraries.
    let is_foreign = name.starts_with('_') && !name.starts_with("__")
        || name.starts_with("__is")
        || name.starts_with("__signbit");
    if is_foreign
        || !line.contains("__DEVICE_FUNCTIONS_DECL__")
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
