//! `max-spills`, `max-registers`, `max-stack` and `max-shared`.

use super::hungry;
use crate::support::{Project, project, simple};

const RULE: &str = "[[package.metadata.gpu.rule]]";

#[test]
fn a_kernel_over_a_limit_fails_inspect_and_releases_and_no_build() {
    let base = "archs = 'gfx90a sm_80'\nprebuilt = 'p.gpub'";
    let with = |p: &Project, keys: &str| p.clone().manifest(&format!("{base}\n{keys}"));
    let p = simple(base).file("kernels/big.cu", &hungry("big", "70"));
    p.gpu("prebuild").ok();
    let file = p.bytes("p.gpub");

    with(&p, "max-spills = 0").build("").compiles(&[]);
    for command in ["inspect", "dist --out out", "prebuild", "prebuild --check"] {
        let run = p.gpu(command).fails(1, "the kernel `big` of `big` spills");
        run.says("on gfx90a, and `max-spills` is 0")
            .says("on sm_80, and `max-spills` is 0")
            .lacks("the kernel `k`");
    }
    assert!(!p.root.join("out").exists());

    let lifted = format!("max-spills = 0\n{RULE}\nsources = 'kernels/big.cu'\nmax-spills = false");
    with(&p, &lifted).gpu("prebuild").compiles(&[]);
    assert!(p.bytes("p.gpub") == file);
    with(&p, &format!("{lifted}\ntargets = 'gfx90a'"))
        .gpu("inspect")
        .fails(1, "on sm_80, and")
        .lacks("on gfx90a, and");
    with(
        &p,
        &format!("{RULE}\ntoolkit = '>=12'\ntargets = 'cuda'\nmax-registers = 31"),
    )
    .gpu("inspect")
    .fails(1, "`big` of `big` uses 32 registers on sm_80");
    with(&p, "max-registers = 64\nmax-shared = 0")
        .gpu("inspect")
        .ok();
    with(&p, "max-stack = 8")
        .gpu("inspect")
        .fails(1, "bytes of stack on");
    with(&p, "max-registers = '1 KiB'")
        .gpu("inspect")
        .fails(2, "must be a number, or false");
}

#[test]
fn a_stack_of_no_fixed_size_is_over_any_limit() {
    let source = r#"#include <alloca.h>
__device__ __noinline__ int f(int n, int *p) { return n < 2 ? *p : f(n - 1, p) * f(n - 2, p + 1) + 1; }
extern "C" __global__ void recurses(int *p) { *p = f(*p, p); }
extern "C" __global__ void allocates(int *p) { volatile int *q = (int *)alloca(*p); q[p[1]] = 1; *p = q[p[2]]; }
__device__ __noinline__ int g(int *p) { alignas(32) volatile int q[8]; q[p[1]] = 1; return q[p[2]]; }
extern "C" __global__ void fixed(int *p) { *p = g(p); }
"#;
    let p = project("archs = 'sm_90 sm_120'\nmax-stack = 64").file("kernels/k.cu", source);
    let mut run = p.gpu("inspect").exits(1).lacks("the kernel `fixed`");
    for target in ["sm_90", "sm_120"] {
        for kernel in ["recurses", "allocates"] {
            run = run.says(&format!(
                "`{kernel}` of `k` has a stack of no fixed size on {target}"
            ));
        }
    }
}

#[test]
fn the_spills_of_a_function_that_is_not_inlined_do_not_pass() {
    let source = r#"#ifdef __HIPCC__
#define APART __attribute__((device, noinline))
#else
#define APART __device__ __noinline__
#endif
APART void heavy(volatile float *x) {
    float kept[260];
#pragma unroll
    for (int i = 0; i < 260; i++) kept[i] = x[i];
#pragma unroll
    for (int i = 0; i < 260; i++) x[i] = kept[259 - i];
}
APART float light(float *x) { return x[0] * x[1]; }
extern "C" __global__ void spills(float *x) { heavy(x); }
extern "C" __global__ void calls(float *x) { *x = light(x); }
extern "C" __global__ void indexes(int *x) { volatile int q[8]; q[x[1]] = 1; *x = q[x[2]]; }
"#;
    let p =
        project("archs = 'gfx90a gfx1030 gfx1100'\nmax-spills = 0").file("kernels/k.cu", source);
    let mut run = p.gpu("inspect").exits(1).says(" 0+ ");
    for target in ["gfx90a", "gfx1030", "gfx1100"] {
        run = run.says(&format!(
            "`spills` of `k` may spill in a function that is not inlined on {target}"
        ));
    }
    run.lacks("`calls`").lacks("`indexes`");

    let through_a_pointer = "__device__ void (*chosen)(volatile float *) = heavy;\n\
                             extern \"C\" __global__ void points(float *x) { chosen(x); }";
    p.manifest(
        "archs = 'sm_90'\nmax-spills = 0\nsources = []\n\
         library.l = { sources = 'kernels/k.cu', rdc = true }",
    )
    .file("kernels/k.cu", &format!("{source}{through_a_pointer}"))
    .gpu("inspect")
    .fails(1, "`spills` of `l` spills")
    .says("`points` of `l` spills")
    .lacks("`calls`")
    .lacks("`indexes`");
}

#[test]
fn ptx_is_said_to_be_unchecked() {
    simple("archs = 'compute_80'\nmax-spills = 0")
        .gpu("inspect")
        .says("warning: `max-spills` cannot be checked for compute_80");
}

#[test]
fn a_rule_finds_its_sources_kernels_in_a_library() {
    let source = |name: &str, bytes: u32| {
        format!(
            "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#endif\n\
             __global__ void {name}(int *x) {{ __shared__ volatile char s[{bytes}]; s[*x] = 1; }}"
        )
    };
    for (target, rdc, container) in [("gfx90a", false, "l:a.cu"), ("sm_90", true, "l")] {
        project(&format!(
            "archs = '{target}'\nmax-shared = 100\nlibrary.l = {{ sources = 'host/*.cu', rdc = {rdc} }}\n\
             {RULE}\nsources = 'host/b.cu'\nmax-shared = 512"
        ))
        .file("host/a.cu", &source("a", 256))
        .file("host/b.cu", &source("b", 512))
        .gpu("inspect")
        .fails(1, &format!("`a(int*)` of `{container}` uses 256 bytes of shared memory on {target}"))
        .lacks("the kernel `b");
    }
}
