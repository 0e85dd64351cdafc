//! Inputs that must reach every key, and flags that must not reach a compiler unnoticed.

use crate::support::{compilers, kernel, project, simple};

#[test]
fn a_passed_variable_is_an_input_of_every_step() {
    let source = "extern \"C\" __global__ void k(float *x) { x[0] = x[1] * x[2] + x[3]; }";
    let p = project("archs = 'sm_80'").file("kernels/k.cu", source);
    let nvcc = format!("exec '{}' $SITE \"$@\"", compilers::nvcc().display());
    let p = p
        .with("NVCC", p.script("site/nvcc", &nvcc))
        .env("GPU_BUILD_PASS_ENV", "SITE");
    p.build("").ok();
    let p = p.env("SITE", "--fmad=false");
    p.build("")
        .compiles(&["kernels/k.cu [sm_80]"])
        .says("the environment changed");
    p.assert_equals_clean_build();
}

#[test]
fn a_wrapper_is_given_a_key_that_follows_the_inputs_and_not_the_checkout() {
    let p = simple("archs = 'gfx90a'").env("GPU_BUILD_CACHE", "off");
    let wrapper = "echo $SCCACHE_C_CUSTOM_CACHE_BUSTER $CCACHE_COMPILERCHECK >key; exec \"$@\"";
    let p = p.with("GPU_BUILD_WRAPPER", p.script("wrapper", wrapper));
    let key = |p: crate::support::Project| {
        p.build("").ok();
        p.read("key")
    };
    let first = key(p.clone());
    assert!(first.contains(" string:"));
    assert_eq!(key(p.copy_to("second")), first);
    assert_ne!(key(p.with("SPACK_CFLAGS", "-O1")), first);
}

#[test]
fn what_an_unknown_wrapper_has_made_does_not_outlive_it() {
    let p = simple("archs = 'gfx90a'");
    let wrapper = p.script("wrapper", "exec \"$@\" -O0");
    p.with("GPU_BUILD_WRAPPER", wrapper).build("").ok();
    p.build("").compiles(&["kernels/k.cu [gfx90a]"]);
}

#[test]
fn a_header_beside_a_computed_include_shadows_with_no_scan_in_between() {
    let source = format!("#define NAME \"a/v.h\"\n#include NAME\n{}", kernel("VALUE"));
    let p = project("archs = 'compute_80'\ninclude = 'inc'")
        .file("kernels/k.cu", &source)
        .file("inc/a/v.h", "#define VALUE 1");
    p.build("").ok();
    p.build("").ok().lacks("Building");
    p.write("kernels/a/v.h", "#define VALUE 2");
    p.build("")
        .compiles(&["kernels/k.cu [compute_80]"])
        .says("kernels/a appeared");
}

#[test]
fn a_flag_that_compresses_offload_bundles_draws_no_warning_from_a_module() {
    simple("archs = 'gfx90a'\nflags = ['--offload-compress', '-Werror']")
        .build("")
        .ok();
}

#[test]
fn ptx_that_no_driver_accepts_is_an_error_that_names_the_flag() {
    let p = project("flags = ['-lineinfo', '--source-in-ptx']").file(
        "kernels/k.cu",
        "__global__ void k(int *out) {\n *out = 1; // 5 µs\n}",
    );
    for target in ["compute_80", "sm_80"] {
        let run = p.build(&format!("--arch {target}"));
        run.exits(101)
            .says("`--source-in-ptx` copies the source's comments");
    }
}

#[test]
fn a_release_has_the_values_that_cargo_and_the_script_give() {
    let script = "fn build() -> cargo_gpu_build::Build { cargo_gpu_build::Build::new().var(\"N\", \"200\") }";
    let p = project(
        "archs = 'compute_80'\nflags = ['-DN=${N:-100}', '-DV=${CARGO_PKG_VERSION_MINOR:-7}']",
    )
    .file("kernels/k.cu", &kernel("N + V"))
    .with_program("")
    .file("settings.rs", script)
    .file(
        "build.rs",
        "include!(\"settings.rs\");\nfn main() { build().run(); }",
    );
    p.with("N", "300").gpu("dist --out dist").ok();
    let bundle = gpu_bundle::Bundle::open(p.root.join(format!("dist/{}.gpub", p.name))).unwrap();
    assert!(bundle.ptx("k").unwrap().contains(", 201;"));
}

#[test]
fn a_release_runs_a_script_that_writes_a_header_and_refuses_one_that_sets_flags() {
    let script = |more: &str| {
        format!(
            "fn main() {{ std::fs::write(\"v.h\", \"#define V 202\").unwrap(); {more} cargo_gpu_build::build_script(); }}"
        )
    };
    let p = project("archs = 'compute_80'\nforce-include = 'v.h'")
        .file("kernels/k.cu", &kernel("V"))
        .file("v.h", "#define V 101")
        .with_program("")
        .file("build.rs", &script(""));
    p.gpu("dist --out dist").ok();
    let bundle = gpu_bundle::Bundle::open(p.root.join(format!("dist/{}.gpub", p.name))).unwrap();
    assert!(bundle.ptx("k").unwrap().contains(", 202;"));
    p.write(
        "build.rs",
        script(r#"unsafe { std::env::set_var("NVCC_APPEND_FLAGS", "-DA") };"#),
    );
    p.gpu("dist --out dist").fails(2, "sets NVCC_APPEND_FLAGS");
}

#[test]
fn a_platform_may_not_ask_about_the_profile() {
    let p = simple(
        "archs = 'sm_80'\nrule = [{ platform = 'cfg(not(debug_assertions))', skip = true }]",
    );
    p.gpu("--dry-run").fails(2, "do not describe a platform");
}

#[test]
fn a_script_that_fails_only_in_cargos_second_run_shows_its_error() {
    let p = simple("archs = 'gfx90a'").with_listing();
    let cargo = format!(
        "[ $1 = run ] && echo '#error saved in between' >>kernels/k.cu\nexec '{}' \"$@\"",
        env!("CARGO")
    );
    let run = p.with("CARGO", p.script("cargo", &cargo)).gpu("run");
    run.exits(101).says("saved in between");
}
