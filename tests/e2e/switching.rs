//! What real crates' build scripts do beside compiling, and how the manifest says it.

use crate::support::{Project, REPOSITORY, contains, kernel, project, simple, tools};

const DISPATCH: &str = r#"
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif
template <class T> __global__ void k(T *out) { *out = TILE; }
extern "C" void launch(int wide) {
    if (!wide) k<float><<<1, 1>>>(nullptr);
#ifndef NO_WIDE
    else k<double><<<1, 1>>>(nullptr);
#endif
}
"#;

fn dispatching(archs: &str, rule: &str) -> Project {
    let table = format!(
        "archs = '{archs}'\ndefines.TILE = 1\nlibrary.l.sources = 'l.cu'\nrule = [{{ {rule} }}]"
    );
    project(&table).file("l.cu", DISPATCH)
}

#[test]
fn host_true_gives_the_host_a_rules_flags_too() {
    let p = dispatching(
        "sm_75 sm_80",
        "targets = 'sm_75', flags = '-DNO_WIDE', host = true",
    );
    p.gpu("--dry-run -v").ok().says(
        "l.cu [sm_75]: -DTILE=1 -DNO_WIDE\n l.cu [sm_80]: -DTILE=1\n l.cu [host]: -DTILE=1 -DNO_WIDE",
    );
}

#[test]
fn a_program_can_ask_what_a_library_has_for_a_gpu() {
    let p = project(
        "archs = 'sm_75 sm_80 sm_89'\nlibrary.l.sources = '*.cu'\nrule = [\
         { sources = 'fp8.cu', only = '>=sm_89', cfg = 'has_fp8' },\
         { targets = '>=sm_80', cfg = 'has_bf16' }]",
    );
    let p = p
        .file("any.cu", "__global__ void any() {}")
        .file("fp8.cu", &kernel("1"));
    p.build("").ok();
    let library = p.bundle().library("l").unwrap();
    for (name, expected) in [
        ("sm_75", [true, false, false]),
        ("sm_86", [true, true, false]),
        ("sm_89", [true, true, true]),
        ("sm_90", [false, false, false]),
    ] {
        let gpu = name.parse().unwrap();
        assert_eq!(
            [
                library.serves(&gpu),
                library.has("has_bf16", &gpu),
                library.has("has_fp8", &gpu)
            ],
            expected,
            "{name}"
        );
        assert_eq!(
            p.gpu(&format!("coverage --gpu {name}")).status == Some(0),
            expected[0]
        );
    }
    let error = p.bundle().library("m").unwrap_err().to_string();
    assert_eq!(error, "no library named `m` was built: there is l");
}

#[test]
fn a_rule_builds_ptx_in_place_of_cubins_and_the_most_portable_is_text() {
    let p = simple("archs = 'sm_80 sm_90a'\nrule = [{ sources = 'kernels/k.cu', ptx = true }]")
        .file("kernels/cubin.cu", &kernel("1"));
    p.build("").ok().lacks("warning");
    assert_eq!(
        p.images(),
        [
            "cubin sm_80",
            "cubin sm_90a",
            "k compute_80",
            "k compute_90a"
        ]
    );
    let bundle = p.bundle();
    assert_eq!(
        bundle.ptx("k").unwrap(),
        p.read(&p.result("compute_80/k.ptx"))
    );
    assert!(
        bundle
            .ptx("cubin")
            .unwrap_err()
            .to_string()
            .contains("`ptx = true`")
    );
}

#[test]
fn plain_c_and_cpp_files_get_the_hosts_compiler_and_the_librarys_macros() {
    let c = "#include <value.h>\nint from_c(void) { int class = VALUE + BY_FLAG + BY_CFLAGS; return class; }";
    let cpp = "#if defined(__CUDACC__) || defined(__HIP__) || __cplusplus != 202002\n#error\n#endif\n\
               #include RUNTIME\nextern \"C\" int from_cpp() { return 1; }";
    for (archs, runtime) in [
        ("sm_80", "cuda_runtime.h"),
        ("gfx90a", "hip/hip_runtime_api.h"),
    ] {
        let p = project(&format!(
            "archs = '{archs}'\ninclude = 'include'\nflags = ['-std=c++20', '-DBY_FLAG=20']\n\
             defines.RUNTIME = '<{runtime}>'\n\
             library.l = {{ sources = 'host/*.{{cu,c}}', host-sources = 'host/*.cpp' }}"
        ))
        .file("host/k.cu", "__device__ int unused();")
        .file("host/c.c", c)
        .file("host/cpp.cpp", cpp)
        .file("include/value.h", "#define VALUE 1")
        .file(
            "main.c",
            "int from_c(), from_cpp(); int main() { return from_c() + from_cpp(); }",
        )
        .env("CFLAGS", "-DBY_CFLAGS=100");
        p.build("").ok().says("Compiled host/c.c [host]");
        p.write("include/value.h", "#define VALUE 2");
        p.build("").compiles(&["host/c.c [host]"]);
        let runtime = format!("{REPOSITORY}/tests/data/stand-in-registration.c");
        p.exec("gcc", &["main.c", &runtime, &p.result("libl.a")])
            .ok();
        p.exec(p.root.join("a.out"), &[]).exits(123);
    }
}

#[test]
fn a_toolkits_version_chooses_flags_and_a_prebuilt_bundle_remembers_it() {
    let p = project(
        "archs = 'sm_80'\nprebuilt = 'k.gpub'\nrule = [\
         { toolkit = '>=12.8', defines.NAME = 'recent' }, { toolkit = '<12.8', flags = '--no-such' }]",
    )
    .file("kernels/k.cu", "extern \"C\" __global__ void NAME() {}");
    p.build("").ok();
    assert_eq!(p.entry_points("k", "sm_80"), ["recent"]);
    let bare = p.clone().without("NVCC");
    bare.gpu("--dry-run")
        .ok()
        .says("the rules that test its `toolkit` version are left out");
    p.gpu("prebuild").ok();
    bare.gpu("prebuild --check").ok();
}

#[test]
fn an_optional_backend_is_left_out_without_its_compiler_but_not_from_a_release() {
    let p = simple("archs = 'gfx90a sm_80'").without("HIPCC");
    p.build("")
        .fails(2, "pass `--backend cuda`")
        .says("`optional = true`");
    let p = p.manifest("archs = 'gfx90a sm_80'\nhip.optional = true");
    p.build("").ok().says("warning: no HIP compiler was found");
    assert_eq!(p.images(), ["k sm_80"]);
    p.gpu("dist --out out").fails(2, "not in a release");
    p.with("HIPCC", "/bin/false").build("").exits(2);
}

#[test]
fn a_library_takes_the_first_backend_that_has_a_compiler() {
    let p = dispatching("gfx90a sm_80", "cfg = 'any'");
    let table = "backends = ['cuda', 'hip']\ncuda.optional = true\nhip.optional = true\n";
    p.write("Cargo.toml", p.read("Cargo.toml") + table);
    p.build("")
        .ok()
        .says("Compiled l.cu [sm_80]")
        .lacks("gfx90a");
    p.without("NVCC")
        .build("")
        .ok()
        .says("Compiled l.cu [gfx90a]");
}

#[test]
fn a_dry_run_refuses_what_a_build_would_with_no_compiler() {
    let p = simple("archs = 'sm_80'\nflags = '-arch=sm_90'\ninclude = 'typo'").without("NVCC");
    p.gpu("--dry-run").fails(2, "`-arch=sm_90` cannot be used");
    p.manifest("archs = 'sm_80'\ninclude = 'typo'")
        .gpu("--dry-run")
        .fails(2, "`include` has typo, which is not a folder");
}

#[test]
fn a_profile_must_be_defined() {
    let p = simple("archs = 'sm_80'");
    p.gpu("--dry-run --profile debug").ok();
    p.gpu("--dry-run --profile nope")
        .fails(2, "the profile `nope` is not defined");
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml") + "[profile.nope]\ninherits = 'dev'",
    );
    p.gpu("--dry-run --profile nope").ok();
}

#[test]
fn quotes_that_nvccs_shell_would_remove_are_taken() {
    let p = simple("archs = 'sm_80'").env("NVCC_APPEND_FLAGS", "-Xcompiler='-Wall'");
    p.build("-v").ok().says("-Xcompiler -Wall");
}

#[test]
fn pytorchs_all_is_the_whole_toolkit() {
    let p = simple("archs-from = 'TORCH_CUDA_ARCH_LIST'").env("TORCH_CUDA_ARCH_LIST", "All");
    p.gpu("targets").ok().says("sm_80\nsm_86");
}

#[test]
fn init_adopts_the_sources_that_a_crate_has() {
    let p = project("archs = 'sm_80'")
        .file("src/a.cu", &kernel("1"))
        .file("src/by_macro.cu", "KERNEL(f32)")
        .file("src/api.cu", "extern \"C\" int version() { return 1; }")
        .file(
            "cuda/launch.cu",
            "#include \"part.cu\"\nvoid run() { k<<<1, 1>>>(); }",
        )
        .file("cuda/part.cu", "__global__ void k() {}")
        .file("cuda/tables.cu", "__constant__ int table[4];");
    p.gpu("init").ok().says("Adopted 5 sources");
    assert!(!p.root.join("kernels").exists());
    let plan = p
        .gpu("--dry-run --message-format json")
        .ok()
        .json("gpu-plan");
    let modules: Vec<&str> = plan
        .iter()
        .map(|line| line["module"].as_str().unwrap())
        .collect();
    assert_eq!(
        modules,
        [
            "a",
            "by_macro",
            "launchers: cuda/launch.cu",
            "launchers: cuda/tables.cu",
            "launchers: src/api.cu"
        ]
    );
}

#[test]
fn every_command_learns_the_variables_that_only_the_script_has() {
    let script = r##"fn main() {
        let out = std::env::var("OUT_DIR").unwrap();
        std::fs::write(out + "/made.cu", "extern \"C\" __global__ void NAME() {}").unwrap();
        cargo_gpu_build::Build::new().var("NAME", "named").run();
    }"##;
    let p =
        project("archs = 'sm_80'\nsources = '${OUT_DIR}/*.cu'\nflags = '-DNAME=${NAME:-other}'")
            .with_program("does not compile")
            .file("build.rs", script);
    p.gpu("--dry-run -v")
        .ok()
        .says("made build")
        .says("-DNAME=named")
        .lacks("warning");
    p.gpu("coverage --gpu sm_86").ok().says("compatible");
    p.gpu("--shard 1/1").ok().says("made.cu [sm_80]");
    p.build("").compiles(&[]);
    assert_eq!(p.entry_points("made", "sm_80"), ["named"]);
}

#[test]
fn a_script_with_no_table_gets_a_fatbins_path_and_a_misspelt_module_is_named() {
    let script = r#"fn main() {
        let build = cargo_gpu_build::Build::new().default_table("archs = 'sm_80 sm_90'");
        let output = build.containers().run();
        let path = output.container("k", cargo_gpu_build::Backend::Cuda).unwrap();
        println!("cargo::rustc-env=FATBIN={}", path.display());
    }"#;
    let body = r#"std::fs::write("k.fatbin", include_bytes!(env!("FATBIN"))).unwrap(); let _ = cfg!(gpu_module = "kk");"#;
    let p = simple("").with_program(body).file("build.rs", script);
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml").replace("[package.metadata.gpu]", ""),
    );
    p.cargo("run")
        .ok()
        .says("unexpected `cfg` condition value: `kk`");
    p.exec(tools::cuda("cuobjdump"), &["-lelf", "k.fatbin"])
        .says("sm_80.cubin")
        .says("sm_90.cubin");
    p.with("GPU_BUILD_STUB", "1").cargo("run").ok();
    assert!(!contains(&p.bytes("k.fatbin"), "ELF"));
}

#[test]
fn a_library_of_nothing_but_plain_sources_is_built_and_its_disputed_macros_are_named() {
    let p = project(
        "archs = 'sm_75 sm_80'\nlibrary.l = { sources = 'l.cu', host-sources = 'h.cpp' }\nrule = [\
         { sources = 'l.cu', only = '>=sm_90', fallback = 'stub.c' },\
         { targets = 'sm_75', defines.NO_WIDE = true }]",
    )
    .file("l.cu", DISPATCH)
    .file("stub.c", "void launch(int wide) {}")
    .file("h.cpp", "#ifndef NO_WIDE\nint wide() { return 1; }\n#endif");
    p.build("")
        .fails(2, "the targets of h.cpp disagree on `NO_WIDE`");
    let decided = p
        .read("Cargo.toml")
        .replace("true }", "true, host = false }");
    p.write("Cargo.toml", decided);
    p.build("").ok();
    p.run("nm", &p.result("libl.a")).says("launch").says("wide");
}

#[test]
fn init_makes_no_module_of_a_file_that_another_includes() {
    let p = project("archs = 'sm_80'")
        .file("kernels/k.cu", "#include \"part.cu\"")
        .file("kernels/part.cu", &kernel("1"));
    p.gpu("init").ok();
    p.gpu("--dry-run").ok().says("k build").lacks("part build");
}
