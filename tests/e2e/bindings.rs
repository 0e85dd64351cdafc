//! The file of bindings: writing it, and comparing each build with it.

use std::collections::BTreeSet;

use crate::support::scripts::Script;
use crate::support::{Project, Run, files_in, project};

pub const FILE: &str = "src/kernels.rs";

const OPS: &str = r#"
#if defined(__HIPCC__) && !defined(__launch_bounds__)
#define __launch_bounds__(n) __attribute__((amdgpu_flat_work_group_size(1, n)))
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
pub fn refused(run: Run, difference: &str) -> Run {
    run.fails(1, "src/kernels.rs does not match the kernels")
        .says(difference)
        .says("run `cargo gpu-build bindings`")
}

pub fn rustc(p: &Project, args: &str) -> Run {
    with_gpu_bundle(p, "rustc", &format!("--edition 2024 src/main.rs {args}"))
}

/// Asserts that the file draws no lint in the oldest edition, and that rustfmt leaves it alone.
#[track_caller]
pub fn assert_is_clean(p: &Project) {
    p.write("src/lints.rs", "//! Lints.\npub mod kernels;\n");
    let args = "--edition 2021 --crate-type lib --emit metadata src/lints.rs";
    let lints = "-D warnings -D clippy::pedantic --check-cfg 'cfg()'";
    with_gpu_bundle(p, "clippy-driver", &format!("{args} {lints}")).ok();
    for config in ["max_width=100", "max_width=60,hard_tabs=true"] {
        let args = format!("--edition 2024 --check --config {config} {FILE}");
        p.run("rustfmt", &args).ok();
    }
}

/// Runs a compiler of Rust with the `gpu-bundle` that these tests were built with.
fn with_gpu_bundle(p: &Project, compiler: &str, args: &str) -> Run {
    let test = std::env::current_exe().unwrap();
    let folder = test.parent().unwrap().to_str().unwrap();
    let pattern = format!("{}/libgpu_bundle-*.rlib", glob::Pattern::escape(folder));
    let libraries = glob::glob(&pattern).unwrap().map(Result::unwrap);
    let newest = libraries.max_by_key(|path| path.metadata().unwrap().modified().unwrap());
    let crates = format!("-L {folder:?} --extern gpu_bundle={:?}", newest.unwrap());
    p.run(compiler, &format!("{crates} {args}"))
}

/// Each of `lines` is a statement, behind the code of the error that it must give, if any.
#[track_caller]
pub fn refused_by_rustc(p: &Project, start: &str, lines: &[(&str, &str)]) {
    let body: String = lines.iter().map(|(_, line)| format!("{line}\n")).collect();
    let program = format!("mod kernels; fn main() {{ {start}\n{body}}}");
    p.write("src/main.rs", program);
    let run = rustc(p, "--emit metadata --error-format short -A warnings").exits(1);
    let expected = (2..).zip(lines).filter(|(_, (code, _))| !code.is_empty());
    let expected: BTreeSet<_> = expected.map(|(line, (code, _))| (line, *code)).collect();
    let errors = run.stderr.lines().filter_map(|text| {
        let (line, rest) = text.split_once(".rs:")?.1.split_once(':')?;
        Some((line.parse::<usize>().ok()?, rest.split(['[', ']']).nth(1)?))
    });
    assert_eq!(errors.collect::<BTreeSet<_>>(), expected, "{}", run.stderr);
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
            .says("warning: the bindings will lack any kernel or function");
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
fn a_build_refuses_each_change_to_a_kernels_interface() {
    let changes = [
        (
            "const float *from",
            "const int *from",
            "`from` is `In<f32>` in the bindings, but now `In<i32>`",
        ),
        (
            "const float *from",
            "float *from",
            "`from` is `In<f32>` in the bindings, but now `Out<f32>`",
        ),
        (
            "Tile tile, Mode mode",
            "Mode mode, Tile tile",
            "its parameters are (from, to, tile, mode) in the bindings, but now (from, to, mode, tile)",
        ),
        (
            "float scale;",
            "int scale;",
            "`tile.scale` is `f32` in the bindings, but now `i32`",
        ),
        (
            "int rows; float scale;",
            "float scale; int rows;",
            "the fields of `tile` are (rows at 0, scale at 4) in the bindings, but now (scale at 0, rows at 4)",
        ),
        (
            "Add,",
            "Add = 5,",
            "the enum of `mode` has (Add = 0, Multiply = 1) in the bindings, but now (Add = 5, Multiply = 6)",
        ),
        (
            "(128)",
            "(64)",
            "its launch bound is 128 in the bindings, but now 64",
        ),
        (
            "(128)",
            "(256)",
            "its launch bound is 128 in the bindings, but now 256",
        ),
        (" scale(", " grow(", ""),
    ];
    // Each change is made to a copy of the kernel, so that one build shows all.
    let copy = |number: usize, code: &str| {
        let code = code.replace(" scale(", &format!(" scale{number}("));
        format!("namespace copy{number} {{{code}}}\n")
    };
    let old: String = (0..changes.len()).map(|number| copy(number, OPS)).collect();
    let p = unbound("gfx90a sm_80", "").file("kernels/ops.cu", &old);
    p.gpu("bindings").ok();
    let before = files_in(&p.root.join("src"));
    let changed = changes.iter().enumerate();
    let changed = changed.map(|(number, (old, new, _))| copy(number, &OPS.replace(old, new)));
    p.write("kernels/ops.cu", changed.collect::<String>());
    let mut run = refused(p.build(""), "the kernel `scale8` (`Scale8`) is gone")
        .says("the bindings lack the kernel `grow` of the module `ops` for gfx90a, sm_80");
    for (number, (.., difference)) in changes[..8].iter().enumerate() {
        // A raised bound is a finding about all targets together.
        let targets = if number == 7 {
            ""
        } else {
            " for gfx90a, sm_80"
        };
        let title = format!("the kernel `scale{number}` (`Scale{number}`)");
        run = run.says(&format!("{title}: {difference}{targets}\n"));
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
        "`TILE` is 16_u32 in the bindings, but now 8_u32 for sm_80",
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
    let p = unbound("gfx90a gfx942 gfx1100", "").with_all_headers();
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
    p.with_all_headers()
        .gpu("bindings")
        .fails(1, "differs between targets");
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
        .says("warning: the bindings lack the kernel `_Z5newerv`");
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
    refused(p.build("-F more"), "the bindings lack the kernel `more`");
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
fn the_build_script_runs_again_and_sees_an_edit_to_the_file() {
    let p = bound("sm_80", "");
    let first = Script::Engine.run(&p, &[]).passes();
    assert!(!first.is_due(&p));
    p.write(FILE, p.read(FILE).replace("In<'a, f32>", "In<'a, f64>"));
    assert!(first.is_due(&p));
    Script::Engine
        .run(&p, &[])
        .fails("`from` is `In<f64>` in the bindings");
    Script::Engine
        .run(&p.with("GPU_BUILD_STUB", "1"), &[])
        .passes();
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
        .fails(2, "is not a file of bindings, and would be overwritten");
    std::fs::remove_file(p.root.join(FILE)).unwrap();
    refused(p.build(""), "No such file");
    let p = p.manifest("archs = 'sm_80'");
    p.gpu("bindings")
        .fails(2, "does not say where the bindings go");
    p.manifest("bindings = '../k.rs'")
        .gpu("bindings")
        .fails(2, "the path of a .rs file inside the package");
}
