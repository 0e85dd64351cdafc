//! The file of bindings: writing it, and holding each build against it.

use crate::support::{Project, Run, files_in, project};

const FILE: &str = "src/kernels.rs";

const OPS: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
enum Mode { Add, Multiply };
struct Tile { int rows; float scale; };
extern "C" __global__ void __launch_bounds__(128) scale(const float *from, float *to, Tile tile, Mode mode) { *to = *from * TILE; }
"#;

fn unbound(archs: &str, more: &str) -> Project {
    project(&format!(
        "archs = '{archs}'\nbindings = '{FILE}'\ndefines.TILE = 16\n{more}"
    ))
    .file("kernels/ops.cu", OPS)
}

fn bound(archs: &str, more: &str) -> Project {
    let p = unbound(archs, more);
    p.gpu("bindings").ok().says("Wrote src/kernels.rs");
    p
}

#[track_caller]
fn refused(run: Run, difference: &str) -> Run {
    run.fails(1, "src/kernels.rs does not match the kernels")
        .says(difference)
        .says("run `cargo gpu-build bindings`")
}

#[test]
fn either_vendor_in_any_folder_and_with_no_shortcut_writes_the_same_bytes() {
    let p = bound("gfx90a sm_80", "");
    let expected = p.read(FILE);
    assert!(expected.contains("pub const TILE: u32 = 16;") && expected.contains("= Some(128);"));
    assert!(expected.contains(r#"/// `extern "C" __global__ void scale(const float* from, float* to, Tile tile, Mode mode)`"#));
    let copy = p
        .copy_to("elsewhere")
        .env("GPU_BUILD_CACHE", "off")
        .env("GPU_BUILD_PLAIN", "1");
    for list in ["gfx1100", "compute_90"] {
        std::fs::remove_file(copy.root.join(FILE)).unwrap();
        copy.gpu(&format!("bindings --arch {list}"))
            .ok()
            .says("warning: the bindings will lack any kernel");
        assert_eq!(copy.read(FILE), expected);
    }
}

#[test]
fn no_image_changes_by_a_byte() {
    let p = bound("gfx90a sm_90 compute_90", "");
    p.build("").compiles(&[]);
    let with = p.bytes(&p.bundle_path());
    let p = p.manifest("archs = 'gfx90a sm_90 compute_90'\ndefines.TILE = 16");
    p.with("GPU_BUILD_CACHE", "off")
        .build("-v")
        .ok()
        .lacks("emit-llvm")
        .lacks("gen_device_file_name");
    assert!(p.bytes(&p.bundle_path()) == with);
}

#[test]
#[ignore = "slow: `--all` runs it"]
fn a_build_refuses_each_change_to_a_kernels_interface() {
    let p = bound("gfx90a sm_80", "");
    let before = files_in(&p.root.join("src"));
    for (old, new, difference) in [
        (
            "const float *from",
            "const int *from",
            "the kernel `scale` (`Scale`): `from` is `In<f32>` in the file, and `In<i32>` for gfx90a, sm_80",
        ),
        (
            "const float *from",
            "float *from",
            "`from` is `In<f32>` in the file, and `Out<f32>`",
        ),
        (
            "Tile tile, Mode mode",
            "Mode mode, Tile tile",
            "(from, to, tile, mode) in the file, and (from, to, mode, tile)",
        ),
        (
            "float scale;",
            "int scale;",
            "`tile.scale` is `f32` in the file, and `i32`",
        ),
        (
            "int rows; float scale;",
            "float scale; int rows;",
            "(rows at 0, scale at 4) in the file, and (scale at 0, rows at 4)",
        ),
        (
            "Add,",
            "Add = 5,",
            "has (Add = 0, Multiply = 1) in the file, and (Add = 5, Multiply = 6)",
        ),
        (
            "(128)",
            "(64)",
            "its launch bound is 128 in the file, and 64",
        ),
        (
            "(128)",
            "(256)",
            "its launch bound is 128 in the file, and 256",
        ),
        (
            " scale(",
            " grow(",
            "the bindings lack `grow`, which `ops` has for gfx90a, sm_80\nnote: the kernel `scale` (`Scale`) is gone",
        ),
    ] {
        p.write("kernels/ops.cu", OPS.replace(old, new));
        refused(p.build(""), difference);
    }
    assert!(files_in(&p.root.join("src")) == before);
    p.gpu("bindings --check")
        .fails(1, "src/kernels.rs is not up to date")
        .says("should be:");
    p.gpu("bindings").ok();
    p.build("").compiles(&[]);
    p.gpu("bindings --check").ok().says("Fresh");
}

#[test]
fn a_constant_has_the_value_that_the_compiler_gets_and_no_rule_may_change() {
    let more = "defines.WAVE = 32\ndefines.TYPE = 'float'\nrule = [{ targets = 'gfx9*', defines.WAVE = 64 }, { sources = 'kernels/b.cu', defines.OWN = '1.5f' }]";
    let p = unbound("sm_80", more).file("kernels/b.cu", "__global__ void b() {}");
    p.gpu("bindings").ok();
    let constants: Vec<String> = p
        .read(FILE)
        .lines()
        .filter(|line| line.contains("pub const") && !line.contains("Self"))
        .map(str::to_owned)
        .collect();
    assert_eq!(
        constants,
        ["pub const TILE: u32 = 16;", "    pub const OWN: f32 = 1.5;"]
    );
    refused(
        p.with("NVCC_APPEND_FLAGS", "-DTILE=8").build(""),
        "`TILE` is 16_u32 in the file, and 8_u32 for sm_80",
    );
}

#[test]
fn a_signature_that_differs_between_targets_is_an_error_that_shows_both() {
    let p = unbound("gfx90a gfx1100", "").file(
        "kernels/ops.cu",
        "#ifdef __gfx90a__\ntypedef float T;\n#else\ntypedef int T;\n#endif\nextern \"C\" __global__ void k(T x) {}",
    );
    p.gpu("bindings")
        .fails(1, "the kernel `k` differs between targets")
        .says("for gfx90a it is `__global__ void k(float x)`")
        .says("for gfx1100 it is `__global__ void k(int x)`");
    assert!(!p.root.join(FILE).exists());
}

#[test]
fn hip_targets_that_declare_the_same_types_share_one_run_for_them() {
    let p = unbound("gfx90a gfx942 gfx1100", "");
    p.gpu("bindings -v").ok().says_once("-emit-llvm");
    p.write("kernels/ops.cu", format!("// A comment.\n{OPS}"));
    p.build("").compiles(&[]);
}

#[test]
fn a_type_that_follows_the_wave_size_is_seen_behind_a_pointer() {
    let source = "#include <hip/hip_runtime.h>
        #if HIP_VERSION_MAJOR >= 7\n#define warpSize __AMDGCN_WAVEFRONT_SIZE__\n#endif
        struct Lanes { int each[warpSize]; };\n__global__ void k(Lanes *lanes) {}";
    let p = unbound("gfx90a gfx1100", "").file("kernels/ops.cu", source);
    p.gpu("bindings").fails(1, "differs between targets");
}

#[test]
fn a_build_with_fewer_or_other_targets_passes() {
    let more = "#if __CUDA_ARCH__ >= 900\n__global__ void hopper() {}\n#endif\n#if __CUDA_ARCH__ >= 1200\n__global__ void newer() {}\n#endif\n";
    let p = unbound("gfx90a sm_80 sm_90", "").file("kernels/ops.cu", &(OPS.to_owned() + more));
    p.gpu("bindings").ok();
    assert!(
        p.read(FILE)
            .contains("/// Only some targets have it.\n    pub struct Hopper {}")
    );
    for options in ["", "--arch sm_80", "--backend hip"] {
        p.build(options).ok().lacks("the bindings");
    }
    p.build("--arch sm_120")
        .ok()
        .says("warning: the bindings lack `_Z5newerv`");
}

#[test]
fn a_kernel_behind_a_feature_may_be_missing_and_must_be_bound() {
    let p = unbound(
        "sm_80",
        "rule = [{ feature = 'more', defines.MORE = 1 }]\n[features]\nmore = []",
    )
    .file(
        "kernels/ops.cu",
        &(OPS.to_owned() + "#if MORE\nextern \"C\" __global__ void more() {}\n#endif\n"),
    );
    p.gpu("bindings").ok();
    refused(p.build("-F more"), "the bindings lack `more`");
    p.gpu("bindings -F more").ok();
    p.build("").ok();
}

#[test]
fn the_user_of_a_published_crate_is_stopped_only_by_a_wrong_signature() {
    let p = bound("sm_80", "");
    let header = "# THIS FILE IS AUTOMATICALLY GENERATED BY CARGO\n";
    p.write("Cargo.toml", header.to_owned() + &p.read("Cargo.toml"));
    p.write("kernels/ops.cu", OPS.replace(" scale(", " other("));
    p.build("").ok();
    p.write("kernels/ops.cu", OPS.replace("int rows", "float rows"));
    refused(p.build(""), "`tile.rows`");
}

#[test]
#[ignore = "slow: `--all` runs it"]
fn plain_cargo_sees_an_edit_to_the_file() {
    let p = bound("sm_80", "").with_program("");
    p.cargo("build").ok();
    p.write(FILE, p.read(FILE).replace("In<'a, f32>", "In<'a, f64>"));
    p.cargo("build")
        .exits(101)
        .says("`from` is `In<f64>` in the file");
    p.with("GPU_BUILD_STUB", "1").cargo("build").ok();
}

#[test]
fn a_prebuilt_bundle_is_stale_once_the_bindings_have_changed() {
    let p = bound("sm_80", "prebuilt = 'k.gpub'");
    p.gpu("prebuild").ok();
    p.write(FILE, p.read(FILE).replace("f32", "i32"));
    p.gpu("prebuild --check").fails(1, "src/kernels.rs changed");
}

#[test]
fn a_checkouts_line_ends_do_not_matter_and_another_file_is_never_overwritten() {
    let p = bound("sm_80", "");
    p.write(
        FILE,
        format!("\u{feff}{}", p.read(FILE).replace('\n', "\r\n")),
    );
    p.build("").ok();
    p.gpu("bindings --check").ok();

    p.write(FILE, "fn mine() {}\n");
    p.gpu("bindings")
        .fails(2, "is not a file of bindings, and would be lost");
    std::fs::remove_file(p.root.join(FILE)).unwrap();
    refused(p.build(""), "No such file");
    let p = p.manifest("archs = 'sm_80'");
    p.gpu("bindings")
        .fails(2, "does not say where the bindings go");
    p.manifest("bindings = '../k.rs'")
        .gpu("bindings")
        .fails(2, "the path of a .rs file inside the package");
}
