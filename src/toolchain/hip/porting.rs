//! Suggests how to port a source that was written for CUDA alone, from clang's errors.

use crate::toolchain::messages;

const RUNTIME: &str = "nvcc includes its runtime's header by itself, and HIP's compiler does not; add \
    `force-include = [\"hip/hip_runtime.h\"]` under [package.metadata.gpu.hip]";
const PORTABLE: &str = "`cargo gpu-build init --portable` writes kernels/portable.h; include that in \
    place of CUDA's headers, and use its `gpu::f16`, `gpu::bf16` and `gpu::shuffle_xor`";
const NVIDIA_ONLY: &str = "guard the code for NVIDIA with `#ifndef __HIPCC__`, or add a \
    [[package.metadata.gpu.rule]] for this source with only = [\"cuda\"]";

/// What precedes a quoted name that clang does not know.
const UNKNOWN_NAME: &[&str] = &["use of undeclared identifier '", "unknown type name '"];

/// One help for each kind of CUDA feature that the errors in `log` name.
pub fn helps(log: &str) -> Vec<&'static str> {
    let errors = messages::split(log)
        .into_iter()
        .filter(|message| !message.is_warning());
    let found: Vec<&str> = errors
        .filter_map(|error| error.0.lines().find_map(help))
        .collect();
    // The portable header includes the runtime's too.
    let is_needed =
        |help: &&str| found.contains(help) && !(*help == RUNTIME && found.contains(&PORTABLE));
    [RUNTIME, PORTABLE, NVIDIA_ONLY]
        .into_iter()
        .filter(is_needed)
        .collect()
}

fn help(line: &str) -> Option<&'static str> {
    let (_, error) = line.split_once("error: ")?;
    let quoted = |prefix: &&str| error.strip_prefix(prefix)?.split_once('\'');
    if let Some((name, _)) = UNKNOWN_NAME.iter().find_map(quoted) {
        return help_for_name(name);
    }
    if let Some((header, " file not found")) = quoted(&"'") {
        return help_for_header(header);
    }
    // HIP 7 has the `_sync` functions, with masks of 64 bits.
    if error.contains("The mask must be a 64-bit integer") {
        return Some(PORTABLE);
    }
    // Inline PTX has constraints and instructions of its own.
    let is_ptx = error.ends_with(" in asm") || error.starts_with("invalid instruction");
    is_ptx.then_some(NVIDIA_ONLY)
}

fn help_for_name(name: &str) -> Option<&'static str> {
    let starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
    match name {
        "threadIdx" | "blockIdx" | "blockDim" | "gridDim" | "warpSize" | "dim3"
        | "__syncthreads" | "__launch_bounds__" | "__forceinline__" | "atomicAdd" | "float2"
        | "float4" => Some(RUNTIME),
        "__ballot_sync" | "__grid_constant__" | "half" | "half2" => Some(PORTABLE),
        _ if starts_with(&["__shfl", "__half", "__nv_bfloat16", "nv_bfloat16"]) => Some(PORTABLE),
        "__syncwarp" | "nvcuda" => Some(NVIDIA_ONLY),
        _ if starts_with(&["cuda", "__nv_"]) => Some(NVIDIA_ONLY),
        _ => None,
    }
}

fn help_for_header(header: &str) -> Option<&'static str> {
    const NVIDIAS: &[&str] = &[
        "cuda_",
        "cuda/",
        "cub/",
        "cublas",
        "curand",
        "cooperative_groups",
        "mma.h",
    ];
    match header {
        "cuda.h"
        | "cuda_runtime.h"
        | "cuda_fp16.h"
        | "cuda_bf16.h"
        | "device_launch_parameters.h" => Some(PORTABLE),
        _ => NVIDIAS
            .iter()
            .any(|prefix| header.starts_with(prefix))
            .then_some(NVIDIA_ONLY),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_cuda_feature_gets_its_help_and_other_errors_get_none() {
        let check = |errors: &[&str], expected: &[&str]| {
            let log: String = errors
                .iter()
                .map(|error| format!("k.cu:1:2: {error}\n"))
                .collect();
            assert_eq!(helps(&log), expected, "{log}");
        };
        let index = "error: use of undeclared identifier 'threadIdx'";
        check(&[index, index], &[RUNTIME]);
        check(
            &[
                index,
                "error: use of undeclared identifier '__shfl_xor_sync'; did you mean '__shfl_xor'?",
            ],
            &[PORTABLE],
        );
        check(&["fatal error: 'cuda_fp16.h' file not found"], &[PORTABLE]);
        check(
            &["fatal error: 'cub/cub.cuh' file not found"],
            &[NVIDIA_ONLY],
        );
        check(
            &["error: invalid output constraint '=f' in asm", index],
            &[RUNTIME, NVIDIA_ONLY],
        );
        check(
            &[
                "error: use of undeclared identifier 'thread'",
                "fatal error: 'mine.h' file not found",
            ],
            &[],
        );
    }
}
