//! One run of cicc for several targets.

use crate::support::{Project, kernel, project, tools};

const ALL: &str = "archs = 'sm_80 sm_86 sm_89 sm_90 sm_100 sm_120 compute_120'";

/// Builds, holds the result to the plain commands, and checks how often the front end has run.
fn runs_front_end(p: Project, when_sharing: usize, otherwise: usize) {
    let is_proven = tools::nvcc_release() == "13.0.88";
    let runs = p.build("-v").ok().count(" -ptx ");
    assert_eq!(runs, if is_proven { when_sharing } else { otherwise });
    p.assert_equals_clean_build();
}

#[test]
fn targets_of_a_group_with_the_same_text_share_the_front_end() {
    runs_front_end(
        project(ALL).file("kernels/k.cu", &kernel("threadIdx.x")),
        3,
        6,
    );
}

#[test]
fn a_job_that_gives_way_to_another_is_not_scanned_again() {
    let p = project("archs = 'sm_80 sm_86 sm_89'").file("kernels/k.cu", &kernel("1"));
    assert_eq!(p.build("-v -j3").ok().count(" -E "), 3);
}

#[test]
fn a_source_that_tests_the_target_is_not_shared() {
    runs_front_end(
        project(ALL).file("kernels/k.cu", &kernel("__CUDA_ARCH__")),
        6,
        6,
    );
}

#[test]
#[ignore = "slow: `--all` runs it"]
fn a_function_that_asks_for_the_target_ends_the_sharing() {
    for call in ["sinpif(*x)", "tgamma(*x)", "__vabsdiffu2(*x, x[1])"] {
        let source = format!("#include <cmath>\n__global__ void k(float *x) {{ *x = {call}; }}");
        runs_front_end(
            project("archs = 'sm_80 sm_86 sm_89'").file("kernels/k.cu", &source),
            3,
            3,
        );
    }
}

#[test]
fn an_a_target_and_other_flags_are_not_shared() {
    let p = project(
        "archs = 'sm_100a sm_120a sm_80 sm_86'\nrule = [{ targets = 'sm_86', flags = '--use_fast_math' }]",
    );
    runs_front_end(p.file("kernels/k.cu", &kernel("1")), 4, 4);
}

#[test]
fn an_image_is_the_same_whichever_target_was_built_first() {
    let p = project("archs = 'sm_86'").file("kernels/k.cu", &kernel("sqrtf(*out)"));
    p.build("--arch sm_80").ok();
    p.build("").compiles(&["kernels/k.cu [sm_86]"]);
    p.assert_equals_clean_build();
}

#[test]
#[ignore = "slow: `--all` runs it"]
fn a_library_shares_too_and_its_archive_is_the_plain_commands() {
    let is_proven = tools::nvcc_release() == "13.0.88";
    for (value, when_sharing) in [("threadIdx.x", 2), ("sinpif(*out)", 5)] {
        let source = format!(
            "__global__ void k(int *out) {{ *out = {value}; }}\nvoid launch() {{ k<<<1, 1>>>(0); }}"
        );
        let p = project(
            "archs = 'sm_80 sm_86 sm_89 sm_100 sm_120'\nlibrary.host.sources = 'host/*.cu'",
        )
        .file("host/k.cu", &source);
        let runs = p.build("-v").ok().count("--gen_device_file_name");
        assert_eq!(runs, if is_proven { when_sharing } else { 5 });
        let plain = p.copy_to("plain").env("GPU_BUILD_PLAIN", "1");
        plain.build("").ok();
        let archive = |p: &Project| p.bytes(&p.result("libhost.a"));
        assert!(archive(&p) == archive(&plain));
    }
}
