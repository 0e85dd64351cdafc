//! Rules: their conditions, their effects, and the plan that shows them.

use crate::support::{kernel, project, simple};

#[test]
fn a_declared_minimum_leaves_a_pair_out_and_an_undeclared_one_is_fatal() {
    let p = project("archs = ['sm_75', 'sm_80']").file("kernels/plain.cu", &kernel("1"));
    p.write(
        "kernels/bf16.cu",
        format!(
            "#if __CUDA_ARCH__ < 800\n#error too old\n#endif\n{}",
            kernel("1")
        ),
    );
    p.build("")
        .fails(101, "could not compile kernels/bf16.cu for sm_75")
        .says("only = [\"sm_80\"]");

    let p = p.manifest(
        "archs = ['sm_75', 'sm_80']\n[[package.metadata.gpu.rule]]\nsources = ['kernels/bf16.cu']\nonly = ['>=sm_80']",
    );
    p.gpu("--dry-run").says(
        "bf16 - [1] build\nplain build build\n[1] the rule at Cargo.toml:7 allows only >=sm_80",
    );
    p.build("").ok();
    let advice = |gpu: &str| match p.bundle().select("bf16", &gpu.parse().unwrap()) {
        Err(error @ gpu_bundle::Error::NoImage { .. }) => error.to_string(),
        _ => panic!("{gpu} has an image"),
    };
    assert!(advice("sm_75").contains("sm_75: that target is listed, but a rule"));
    assert!(advice("sm_61").contains("add \"sm_61\" to `archs`"));
}

#[test]
fn conditions_must_all_hold_and_a_dry_run_needs_no_compiler() {
    let p = project(
        r#"archs = ["gfx90a", "gfx1100", "sm_80"]
        rule = [
            { sources = "kernels/a.cu", targets = "gfx11*", skip = true },
            { sources = "kernels/b.cu", feature = "!extra", skip = true },
            { sources = "kernels/c.cu", platform = 'cfg(target_arch = "aarch64")', only = "cuda" },
        ]
        [features]
        extra = []"#,
    );
    for name in ["a.cu", "b.cu", "c.cu", "d.hip"] {
        p.write(&format!("kernels/{name}"), "#error");
    }
    let p = p.without("HIPCC NVCC");
    p.gpu("--dry-run")
        .ok()
        .says("a build - [1] build\nb - [2] - [2] - [2]\nc build build build\nd build build - [3]")
        .says("[3] a .hip file");
    p.gpu("--dry-run -F extra --target aarch64-unknown-linux-gnu")
        .says("b build build build\nc - [2] - [2] build");
    assert_eq!(
        p.gpu("--dry-run --message-format json")
            .json("gpu-plan")
            .len(),
        12
    );
    assert!(!p.root.join("target").exists());
}

#[test]
fn a_rules_settings_reach_only_what_it_matches() {
    let p = project(
        "archs = ['gfx90a', 'gfx942', 'sm_80', 'compute_80']\ndefines.NAME = 'usual'\nrule = [{ targets = 'gfx942, compute_*', defines.NAME = 'special' }]",
    );
    p.write("kernels/k.cu", "extern \"C\" __global__ void NAME() {}");
    p.build("").ok();
    assert_eq!(
        ["gfx90a", "gfx942", "sm_80", "compute_80"]
            .map(|target| p.entry_points("k", target).remove(0)),
        ["usual", "special", "usual", "special"]
    );
}

#[test]
fn a_kernel_that_some_targets_lack_is_reported_at_build_time() {
    let p = project("archs = ['sm_75', 'sm_80']")
        .file(
            "kernels/some.cu",
            &format!(
                "{}#if __CUDA_ARCH__ >= 800\nextern \"C\" __global__ void bf16() {{}}\n#endif",
                kernel("1")
            ),
        )
        .file(
            "kernels/none.cu",
            &format!("#if __CUDA_ARCH__ >= 800\n{}#endif", kernel("1")),
        );
    for _ in 0..2 {
        p.build("")
            .ok()
            .says("warning: `some` lacks `bf16` for sm_75")
            .says("warning: `none` has no kernel for sm_75");
    }
}

#[test]
fn a_library_that_the_list_has_no_target_for_is_named() {
    let p = simple(
        "archs = 'gfx90a sm_80'\nlibrary.launchers = { sources = 'host/*.cu', backend = 'cuda' }",
    )
    .file("host/launch.cu", "");
    p.gpu("--dry-run")
        .ok()
        .says("[1] the library is built for cuda")
        .lacks("Skipping");
    p.gpu("--dry-run --arch gfx90a")
        .ok()
        .says("Skipping the library `launchers`")
        .says("no cuda target");
}

#[test]
fn newer_hardware_is_suggested_only_where_older_targets_fail() {
    let failing = |archs: &str, condition: &str| {
        let source = format!("#if {condition}\n#error\n#endif\n{}", kernel("1"));
        project(&format!("archs = '{archs}'"))
            .file("kernels/k.cu", &source)
            .build("")
            .exits(101)
    };
    failing("sm_80 sm_90", "__CUDA_ARCH__ >= 900").lacks("newer hardware");
    failing("gfx90a sm_80", "defined(__NVCC__)").lacks("newer hardware");
}

#[test]
fn a_processor_that_a_later_llvm_adds_to_a_family_does_not_stand_in_for_it() {
    let p = simple("archs = 'gfx11-generic gfx11-7-generic'\nrule = [{ generic = false }]");
    p.gpu("--dry-run")
        .ok()
        .says("gfx1152, gfx1153\n")
        .says("gfx1170, gfx1171, gfx1172\n")
        .lacks("warning");
}
