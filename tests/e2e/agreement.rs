//! A library's host code and its device code must agree on the kernels.

use crate::support::{Project, REPOSITORY, project, tools};

/// `WAVE` is 64 on the device and 32 on the host.
const PRELUDE: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
#if defined(__GFX9__) || defined(__CUDA_ARCH__)
#define WAVE 64
#else
#define WAVE 32
#endif
"#;

const DISPATCH: &str = r#"
template <class T> __global__ void k(T *out) { *out = 1; }
extern "C" void launch(int wide) {
    if (!wide) k<float><<<1, 1>>>(nullptr);
#ifndef NO_WIDE
    else k<double><<<1, 1>>>(nullptr);
#endif
}
"#;

fn library(archs: &str, more: &str, source: &str) -> Project {
    project(&format!(
        "archs = '{archs}'\nlibrary.l.sources = 'l.cu'\n{more}"
    ))
    .file("l.cu", &format!("{PRELUDE}{source}"))
}

#[test]
fn a_kernel_that_the_image_lacks_or_has_with_other_sizes_is_an_error() {
    let source = "template <int N> __global__ void k(int *out) { *out = N; }\n\
                  struct Lanes { int each[WAVE]; };\n\
                  static __global__ void sum(int *out, Lanes lanes) { *out = lanes.each[1]; }\n\
                  void launch() { k<WAVE><<<1, 1>>>(nullptr); sum<<<1, 1>>>(nullptr, {}); }";
    for target in ["gfx90a", "sm_80"] {
        let p = library(target, "", source);
        let with_rdc = library(target, "library.l.rdc = true", source);
        for p in [p.with("GPU_BUILD_PLAIN", "1"), with_rdc, p] {
            p.build("")
                .fails(
                    101,
                    &format!("the image for {target} lacks the kernel `void k<32>(int*)`"),
                )
                .says(&format!(
                    "take [8, 128] bytes on the host, and [8, 256] on {target}"
                ));
        }
    }
}

#[test]
fn lambdas_references_and_empty_parameters_agree() {
    let source = "struct Empty {};\n\
                  template <class F> __global__ void each(F f, Empty, bool, int &n) { f(n); }\n\
                  namespace { __global__ void none() {} }\n\
                  void launch(int *out, float x) {\n\
                  each<<<1, 1>>>([=] __device__(int i) { out[i] = x; }, {}, true, *out);\n\
                  each<<<1, 1>>>([=] __host__ __device__(int i) { out[i] = x; }, {}, true, *out);\n\
                  none<<<1, 1>>>(); }";
    for archs in ["gfx90a", "sm_80 compute_80"] {
        library(archs, "cuda.flags = '--extended-lambda'", source)
            .env("NVCC", tools::cuda("nvcc"))
            .build("")
            .ok();
    }
}

#[test]
fn the_comparison_works_in_the_oldest_language_standard() {
    let source = "struct S { int each[WAVE]; };\n__global__ void k(S) {}";
    library("sm_80", "flags = '-std=c++03'", source)
        .build("")
        .fails(101, "take [128] bytes on the host");
}

#[test]
fn a_macro_that_changes_the_hosts_text_needs_a_host_key_and_coverage_then_names_the_kernel() {
    // nvcc would take its stubs from sm_90.
    for [full, reduced] in [["sm_80", "sm_90"], ["gfx90a", "gfx1100"]] {
        let rule = format!("rule = [{{ targets = '{reduced}', defines.NO_WIDE = true }}]");
        let p = library(&format!("{full} {reduced}"), &rule, DISPATCH);
        for command in ["--kernels-only", "dist --out dist"] {
            p.gpu(command)
                .fails(2, "the targets of l.cu disagree on `NO_WIDE`")
                .says("`host = false`");
        }
        let decided = p
            .read("Cargo.toml")
            .replace("true }", "true, host = false }");
        p.write("Cargo.toml", decided);
        p.build("").ok().lacks("warning");

        p.write("main.c", "void launch(int); int main() { launch(1); }");
        let runtime = format!("{REPOSITORY}/tests/data/stand-in-registration.c");
        let link = format!(
            "main.c {runtime} {} -lstdc++ -s -Wl,--gc-sections",
            p.result("libl.a")
        );
        p.run("gcc", &link).ok();
        p.exec(p.root.join("a.out"), &[])
            .prints("launch _Z1kIdEvPT_ in 0\n");
        for file in ["", "a.out"] {
            p.gpu(&format!("coverage {file} --gpu {reduced}"))
                .ok()
                .says(&format!(
                    "the image for {reduced} lacks the kernel `void k<double>(double*)`"
                ));
            p.gpu(&format!("coverage {file} --gpu {full}"))
                .ok()
                .lacks("k<double>");
        }
        let run = p.gpu(&format!("coverage --gpu {reduced} --message-format json"));
        assert_eq!(run.json("gpu-unusable-kernel")[0]["kernel"], "_Z1kIdEvPT_");
    }
}

#[test]
fn a_host_key_excuses_only_its_own_targets() {
    let source = "#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 900\n\
                  __global__ void old() {}\nvoid launch() { old<<<1, 1>>>(); }\n#endif";
    let p = library("sm_80 sm_90", "", source);
    p.build("").fails(
        101,
        "the image for sm_80 has the kernel `old()` (_Z3oldv), but the host cannot launch it",
    );
    let manifest = p.read("Cargo.toml");
    let rule =
        |target: &str| format!("{manifest}rule = [{{ targets = '{target}', host = false }}]");
    p.write("Cargo.toml", rule("sm_90"));
    p.build("").ok();
    p.write("l.cu", source.replace("< 900", ">= 900"));
    p.build("")
        .fails(101, "the image for sm_80 lacks the kernel `old()`");
}

#[test]
fn a_macro_is_disputed_however_it_reaches_the_host() {
    let lambda = "template <class F> __global__ void each(F f) { f(); }\n\
         void launch(float *x, float a, float b) { each<<<1, 1>>>([=] __device__() {\n\
         #if BIG\n*x *= a;\n#endif\n*x += b; }); }";
    let sources = [
        "#ifndef BIG\n#define BIG 0\n#endif\n\
         __device__ constexpr int tile() { return BIG ? 128 : 64; }\nconstexpr int TILE = tile();\n\
         __global__ void k(int *out) { *out = TILE; }\nvoid launch() { k<<<1, TILE>>>(nullptr); }",
        "#if BIG\n#pragma pack(1)\n#endif\nstruct S { char c; int n; };\n\
         __global__ void k(S) {}\nvoid launch() { k<<<1, 1>>>({}); }",
    ];
    let gpu = "archs = 'sm_80 sm_90'\nlibrary.l.sources = '*.cu'\n\
               rule = [{ targets = 'sm_90', defines.BIG = 1 }]";
    project(&format!("{gpu}\nflags = '--extended-lambda'"))
        .file("0.cu", lambda)
        .with_all_headers()
        .build("")
        .fails(2, "the targets of 0.cu disagree on `BIG`");

    let p = project(gpu);
    for (number, source) in (1..).zip(sources) {
        p.write(
            &format!("{number}.cu"),
            source.replace("launch", &format!("launch{number}")),
        );
    }
    p.write(
        "3.cu",
        "#if BIG && defined(__CUDA_ARCH__)\nusing OnlyOnTheDevice = int;\n#endif",
    );
    p.build("")
        .fails(2, "the targets of 1.cu, 2.cu disagree on `BIG`");
}
