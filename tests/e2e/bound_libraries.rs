//! The declarations of libraries' functions in the file of bindings.

use crate::bindings::{FILE, assert_is_clean, refused, refused_by_rustc, rustc};
use crate::support::scripts::Script;
use crate::support::{Project, project};

fn library(archs: &str, more: &str) -> Project {
    project(&format!(
        "archs = '{archs}'\nbindings = '{FILE}'\n\
         library.api = {{ sources = 'host/*.{{c,cu,hip}}', runtime = 'none' }}\n{more}"
    ))
}

const LAUNCHER: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime_api.h>
#define GPU(name) hip##name
#else
#define GPU(name) cuda##name
#endif
struct Tile { int rows; float scale; };
extern "C" __global__ void kernel(float *to) { *to = 1; }
template <int N> static __global__ void instance(Tile tile) {}
namespace { __global__ void hidden() {} }
extern "C" __device__ int on_device(int n) { return n; }
extern "C" GPU(Error_t) scale(float *to, long long n, Tile tile, GPU(Stream_t) stream, GPU(Event_t) *done) {
  kernel<<<1, 1, 0, stream>>>(to);
  instance<2><<<1, 1>>>(tile);
  hidden<<<1, 1>>>();
  return GPU(Success);
}
"#;

#[test]
fn rust_passes_every_kind_of_argument_to_either_compilers_code() {
    let p = project(&format!(
        "archs = 'gfx90a sm_80'\nbindings = '{FILE}'\n\
         library.api = {{ sources = 'plain.c', host-sources = 'classes.cpp', runtime = 'none' }}"
    ))
    .file("plain.c", include_str!("../data/functions/plain.c"))
    .file("classes.cpp", include_str!("../data/functions/classes.cpp"))
    .file("src/main.rs", include_str!("../data/functions/main.rs"));
    let mut run = p.gpu("bindings --backend cuda").ok();
    for (name, why) in [
        ("floats_in_a_union", "it passes `Real` by value, for which"),
        ("vector_in_a_struct", "it passes `Vector` by value, for"),
        ("with_empty", "it passes `Empty` by value, for which Rust"),
        (
            "extended",
            "it passes `long double` by value, for which Rust",
        ),
        ("with_destructor", "it passes `Engine` by value, which only"),
        (
            "with_copy_constructor",
            "it passes `Copies` by value, which",
        ),
        ("with_virtual", ""),
        ("with_move_assignment", "it passes `Assigns` by value"),
        ("with_such_a_base", "it passes `Derived` by value"),
        ("with_no_move", "it passes `Stuck` by value"),
        ("with_rvalue_reference", "it passes `Refers` by value"),
        ("with_late_default", "it passes `Late` by value"),
        ("with_half2", "it passes `half2` by value, which only"),
        ("gives_half2", "it passes `half2` by value, which only"),
        ("holds_half2", "it passes `Halves` by value, which only"),
        ("self", "Rust cannot spell its name"),
    ] {
        run = run.says(&format!("in `api`, `{name}` is not bound: {why}"));
    }
    assert_is_clean(&p);
    let code = p.read(FILE);
    assert!(code.contains("/// - `level: u32` at bits 1..4\n"), "{code}");
    for word in ["private_helper", "only_inline", "mangled", "Owner"] {
        assert!(!code.contains(word), "{word}\n{code}");
    }
    for backend in ["cuda", "hip"] {
        let run = p.gpu(&format!("bindings --check --backend {backend}")).ok();
        if backend == "hip" && cfg!(target_arch = "x86_64") {
            run.says("`other_convention` is not bound: its calling convention is not that of C");
        }
        p.build(&format!("--backend {backend}"))
            .ok()
            .lacks("the bindings");
        let archive = p.result("libapi.a");
        rustc(&p, &format!("-o main -Clink-args='{archive} -lstdc++ -lc'")).ok();
        p.exec(p.root.join("main"), &[]).ok();
    }
}

#[test]
fn a_launcher_has_one_declaration_for_both_vendors_and_its_archive_does_not_change() {
    let p = library("gfx90a compute_80", "").file("host/l.cu", LAUNCHER);
    p.gpu("bindings -v").ok().lacks("cicc").lacks("warning");
    let code = p.read(FILE);
    let expected = "
    unsafe extern \"C\" {
        /// `int32_t scale(float* to, long long n, Tile tile, void* stream, void** done)`
        pub fn scale(
            to: *mut f32,
            n: i64,
            tile: Tile,
            stream: *mut c_void,
            done: *mut *mut c_void,
        ) -> i32;
    }\n";
    assert!(code.contains(expected), "{code}");
    let plain = p.with("GPU_BUILD_PLAIN", "1");
    plain.gpu("bindings --check --backend cuda").ok();

    let manifest = p.read("Cargo.toml");
    for options in ["--backend hip", "--backend cuda"] {
        let archives = [&*manifest, &manifest.replace("bindings =", "#")].map(|manifest| {
            p.write("Cargo.toml", manifest);
            p.build(options).ok().lacks("the bindings");
            p.bytes(&p.result("libapi.a"))
        });
        assert!(archives[0] == archives[1]);
    }
}

#[test]
fn every_build_checks_a_launcher_of_relocatable_code_too() {
    let p = library("gfx90a sm_80", "").file("host/l.cu", LAUNCHER);
    let manifest = p.read("Cargo.toml");
    p.write(
        "Cargo.toml",
        manifest.replace("runtime", "rdc = true, runtime"),
    );
    p.gpu("bindings").ok();
    p.write("host/l.cu", LAUNCHER.replace("long long n", "int n"));
    for backend in ["hip", "cuda"] {
        refused(
            p.build(&format!("--backend {backend}")),
            "the function `scale`: `n` is `i64` in the bindings, but now `i32` in host/l.cu",
        );
    }
}

/// `PICK` gives the first text for the file, and the second after the edit.
const CHANGES: &str = "
struct Tile { int rows; PICK(float, int) scale; };
struct PICK(, __attribute__((aligned(16)))) Quad { float lanes[4]; };
struct Meters { float v; }; struct Feet { float v; }; enum Mode { ADD = PICK(0, 1) };
union Real { PICK(long, float) a; double b; };
void width(PICK(long, int) n) {}
void order(int PICK(rows, columns), int PICK(columns, rows)) {}
void count(int a PICK(, COMMA int b)) {}
PICK(int, double) result(void) { return 0; }
void writes(PICK(const, ) float *x) {}
void field(struct Tile *tile) {}
void aligned(struct Quad *quad) {}
void unit(struct PICK(Meters, Feet) length) {}
void mode(enum Mode mode) {}
void variadic(int n PICK(, COMMA ...)) {}
void callback(void (*done)(PICK(int, float))) {}
void registers(union Real real) {}
struct PICK(, __attribute__((scalar_storage_order(\"big-endian\")))) Header { int n; };
void bytes(struct Header *header) {}
void promoted PICK((float x), (x) float x;) {}
void PICK(old, new)(void) {}
";

#[test]
fn a_build_refuses_each_change_to_a_functions_interface() {
    let source = |side: &str| format!("#define COMMA ,\n#define PICK(a, b) {side}\n{CHANGES}");
    let p = library("sm_80", "").file("host/a.c", &source("a"));
    p.gpu("bindings").ok();
    p.write("host/a.c", source("b"));
    let mut run = refused(p.build(""), "the function `old` is gone");
    for difference in [
        "`width`: `n` is `c_long` in the bindings, but now `i32` in host/a.c",
        "`order`: its parameters are (rows, columns) in the bindings, but now (columns, rows)",
        "`count`: its parameters are (a) in the bindings, but now (a, b)",
        "`result`: its result is `i32` in the bindings, but now `f64`",
        "`writes`: `x` is `*const f32` in the bindings, but now `*mut f32`",
        "`field`: `tile.scale` is `f32` in the bindings, but now `i32`",
        "`aligned`: the alignment of `quad` is 4 in the bindings, but now 16",
        "`unit`: it takes `Meters` in the bindings, but now `Feet`",
        "`mode`: the enum of `mode` has (ADD = 0) in the bindings, but now (ADD = 1)",
        "`variadic`: it is not variadic in the bindings, but now variadic",
        "`callback`: `done` is `Option<unsafe extern \"C\" fn(i32)>` in the bindings",
        "`bytes`: `header` is `*mut Header` with a `Header` of 4 bytes in the bindings",
        "of 4 opaque bytes (its numbers are big-endian)",
        "`promoted`: `x` is `f32` in the bindings, but now `f64`",
        "`registers` of host/a.c can no longer be bound",
        "the bindings lack `new`, which host/a.c defines",
    ] {
        run = run.says(difference);
    }
}

#[test]
fn rustc_refuses_a_wrong_width_order_count_or_pointer() {
    let source = "enum Mode { ADD }; struct Engine;
        int scale(float *to, long long n, double eps, float a) { return 0; }
        void run(struct Engine *engine, enum Mode mode) {}";
    let p = library("sm_80", "").file("host/a.c", source);
    p.gpu("bindings").ok();
    refused_by_rustc(
        &p,
        "use kernels::api::*; let to: *mut f32 = std::ptr::null_mut();",
        &[
            ("", "unsafe { scale(to, 1_i64, 1_f64, 1_f32) };"),
            ("E0308", "unsafe { scale(to, 1_i32, 1_f64, 1_f32) };"),
            ("E0308", "unsafe { scale(to, 1_i64, 1_f32, 1_f64) };"),
            ("E0061", "unsafe { scale(to, 1_i64, 1_f64) };"),
            ("E0308", "unsafe { scale(to.cast_const(), 1, 1.0, 1.0) };"),
            ("E0308", "unsafe { scale(to.cast::<f64>(), 1, 1.0, 1.0) };"),
            ("E0308", "let _: i64 = unsafe { scale(to, 1, 1.0, 1.0) };"),
            ("E0308", "unsafe { run(to, Mode::ADD) };"),
            ("E0308", "unsafe { run(to.cast(), 0) };"),
            ("E0425", "unsafe { scael(to, 1, 1.0, 1.0) };"),
        ],
    );
}

#[test]
fn a_fallback_must_have_the_signatures_of_the_sources_that_it_replaces() {
    let rule = "rule = [{ sources = 'host/new.c', only = '>=sm_90', fallback = 'host/old.c' }]";
    let fallback = |code: &str| format!("void scale({code}) {{}}\nvoid more(void) {{}}\n");
    let p = library("sm_90", rule)
        .file("host/new.c", &fallback("float *to, int rows, int columns"))
        .file("host/old.c", &fallback("void *to, int unused, int ignored"));
    p.gpu("bindings").ok();
    p.build("--arch sm_80").ok().lacks("the bindings");
    for (parameters, difference) in [
        (
            "float *to, int rows",
            "its parameters are (to, rows, columns) in host/new.c, and (to, rows) in the fallback",
        ),
        (
            "float *to, int columns, int rows",
            "and (to, columns, rows) in the fallback",
        ),
        (
            "double *to, int rows, int columns",
            "`to` is `*mut f32` in host/new.c, and `*mut f64` in the fallback",
        ),
    ] {
        p.write("host/old.c", fallback(parameters));
        p.build("")
            .fails(1, "the fallback host/old.c does not match the sources")
            .says(difference);
    }
    refused(p.build("--arch sm_80"), "but now `*mut f64` in host/old.c");

    p.write("host/old.c", "void more(void) {}");
    p.gpu("bindings")
        .fails(1, "it lacks `scale`, which host/new.c defines");
    let manifest = p.read("Cargo.toml");
    p.write("Cargo.toml", manifest.replace("only", "cfg = 'new', only"));
    p.build("").ok();
}

#[test]
fn a_function_may_be_missing_for_a_feature_a_backend_or_a_platform() {
    let rules = "rule = [{ sources = 'host/more.c', feature = '!more', skip = true },
        { sources = 'host/less.c', feature = 'more', skip = true },
        { sources = 'host/amd.c', only = 'hip' },
        { sources = 'host/other.c', platform = 'cfg(unix)', skip = true }]\n[features]\nmore = []";
    let p = library("gfx90a sm_80", &rules.replace("\n  ", ""));
    for name in ["all", "more", "less", "amd", "other"] {
        p.write(&format!("host/{name}.c"), format!("void {name}() {{}}"));
    }
    p.gpu("bindings").ok();
    refused(p.build("-F more"), "the bindings lack `more`");
    p.gpu("bindings -F more").ok();
    let only_for_hip = "/// Only a library for HIP has it.\n        pub fn amd();";
    assert!(p.read(FILE).contains(only_for_hip));
    p.build("--backend cuda")
        .ok()
        .says("warning: the bindings lack `less`")
        .lacks("gone");

    p.write("host/all.c", "#include <stddef.h>\nvoid all(WIDTH n) {}");
    let manifest = p.read("Cargo.toml");
    let widths = "hip.defines.WIDTH = 'int'\ncuda.defines.WIDTH = 'size_t'\nrule =";
    p.write("Cargo.toml", manifest.replace("rule =", widths));
    p.gpu("bindings")
        .fails(1, "the function `all` has two signatures")
        .says("for hip, host/all.c has `void all(int n)`")
        .says("for cuda, host/all.c has `void all(size_t n)`");
}

#[test]
fn a_file_with_no_declarations_still_builds_and_a_module_keeps_its_name() {
    let source = "struct Tile { int n; };\n";
    let p = library("compute_80", "")
        .file(
            "host/a.c",
            &format!("{source}void f(struct Tile tile) {{}}"),
        )
        .file(
            "kernels/api.cu",
            &format!("{source}__global__ void k(Tile tile) {{}}"),
        );
    p.gpu("bindings").ok();
    let code = p.read(FILE);
    let (modules, library) = code.split_once("\n/// The functions of").unwrap();
    assert!(
        library.contains("pub mod api_library {") && library.contains("pub use super::api::Tile;")
    );
    p.write(FILE, modules);
    p.build("")
        .ok()
        .says("warning: the bindings lack the library `api`");
}

#[test]
fn under_a_stub_a_call_links_and_stops_with_its_cause() {
    let p = library("sm_80", "")
        .with_program("")
        .file("host/a.c", "int sum(int count, ...) { return 0; }")
        .file(
            "src/main.rs",
            "mod kernels;\nfn main() { unsafe { kernels::api::sum(1, 2) }; }",
        );
    let program = p.read("src/main.rs");
    p.gpu("bindings").ok();
    p.gpu("init --prebuilt").ok();
    p.gpu("prebuild").ok();
    let cfg = "gpu_stub=\"api\"";
    for script in Script::BOTH {
        let has_cfg = |p: &Project| {
            let run = script.run(p, &[]).passes();
            run.directives("rustc-cfg").contains(&cfg)
        };
        assert!(has_cfg(&p.with("GPU_BUILD_STUB", "1")) && !has_cfg(&p));
    }
    p.write("src/main.rs", program);
    rustc(&p, &format!("-o main --cfg '{cfg}'")).ok();
    p.exec(p.root.join("main"), &[])
        .exits(101)
        .says("`sum` was called, but this build of its crate is a stub")
        .says("unset GPU_BUILD_STUB");

    p.write(FILE, p.read(FILE).replace("count: i32", "count: i64"));
    p.gpu("prebuild --check").fails(1, "src/kernels.rs changed");
    Script::Light.run(&p, &[]).fails("src/kernels.rs changed");
    Script::Engine
        .run(&p, &[])
        .fails("`count` is `i64` in the bindings");
}
