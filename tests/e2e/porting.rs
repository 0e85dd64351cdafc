//! What crates that switch over need beside their kernels' compilation.

use crate::support::{Project, kernel, project, simple, tools};

#[test]
fn a_target_that_a_variable_gives_other_crates_is_left_out() {
    let p = simple("archs = 'sm_86'");
    let with = |flags: &str| p.with("NVCC_APPEND_FLAGS", flags).build("").ok();
    with("-arch=sm_86").lacks("warning");
    with("-gencode arch=compute_86,code=sm_86")
        .compiles(&[])
        .lacks("warning");
    with("-arch=sm_90").says("`-arch=sm_90` from NVCC_APPEND_FLAGS is left out");
    assert_eq!(p.images(), ["k sm_86"]);
}

#[test]
fn the_list_is_printed_in_the_dialect_of_a_crates_own_variable() {
    simple("archs = 'sm_80 compute_80 sm_90'\narchs-from = 'MINE as CUDAARCHS'")
        .gpu("targets --as MINE")
        .prints("80;90-real\n");
}

#[test]
fn a_library_of_plain_cpp_needs_no_toolkit() {
    let table = "archs = 'detect'\ncuda.feature = 'cuda'\nbackends = 'cuda'\nbindings = 'src/k.rs'\n\
                 flags = ['--default-stream', 'per-thread', '-std=c++20']\n\
                 library.cpu = { host-sources = 'cpu/*', host-flags = '${MORE}' }\n\
                 rule = [{ sources = 'cpu/arm.c', platform = 'cfg(unix)', skip = true }]\n\
                 [features]\ncuda = []";
    let p = project(table)
        .file(
            "cpu/a.cpp",
            "consteval int f() { return A; }\nextern \"C\" int sum() { return f() + B; }",
        )
        .file("cpu/arm.c", "#error")
        .file("main.c", "int sum(void); int main() { return sum(); }")
        .without("NVCC HIPCC")
        .env("MORE", "-DA=40 -DB=2");
    p.gpu("bindings").ok();
    assert!(p.read("src/k.rs").contains("pub fn sum("));
    p.build("")
        .compiles(&["cpu/a.cpp [host]"])
        .says("libcpu.a (host,");
    p.run("gcc", &format!("main.c {}", p.result("libcpu.a")))
        .ok();
    p.exec(p.root.join("a.out"), &[]).exits(42);
}

#[test]
fn a_kernel_that_only_the_newer_target_has_is_launched_or_reported() {
    let source = "#if ARCH >= 900\n__global__ void cluster() {}\n#endif\n__global__ void plain() {}\n\
                  extern \"C\" void run() {\n#if ARCH >= 900\ncluster<<<1, 1>>>();\n#endif\n\
                  plain<<<1, 1>>>(); }";
    let table =
        "archs = 'sm_80 sm_90'\ndefines.ARCH = '${GPU_TARGET_NUMBER}0'\nlibrary.l.sources = 'l.cu'";
    let p = project(table).file("l.cu", source);
    p.build("")
        .fails(2, "disagree on `ARCH`")
        .says("add a [[package.metadata.gpu.rule]]");
    let coverage = |rule: &str| {
        let p = p
            .clone()
            .manifest(&format!("{table}\nrule = [{{ {rule} }}]"));
        p.build("").ok();
        p.gpu(&format!("coverage {}", p.result("libl.a")))
    };
    coverage("host = false").lacks("cluster");
    coverage("targets = '>=sm_90', host = false").lacks("cluster");
    coverage("targets = '>=sm_90', host = true").says("cluster");
}

#[test]
fn ptx_is_a_constant_and_a_crate_may_have_its_own_switch_for_a_stub() {
    let script = r#"fn main() {
        println!("cargo::rerun-if-env-changed=NO_CUDA");
        let build = cargo_gpu_build::Build::new().stub(std::env::var("NO_CUDA").is_ok());
        let output = build.ptx_files().run();
        let has_ptx = output.targets().iter().any(|it| it.is_ptx());
        assert_eq!(output.ptx_file("ops/k").is_some_and(|it| it.is_file()), has_ptx);
    }"#;
    let program = r#"const PTX: &str = gpu_bundle::include_ptx!("ops/k");
        assert_eq!(PTX, gpu::BUNDLE.ptx("ops/k").unwrap_or(""));
        unsafe extern "C" { safe fn on_cpu() -> i32; }
        println!("{:?} {}", PTX.lines().find(|line| line.starts_with(".target")), on_cpu());"#;
    let p = project("archs = 'compute_80 compute_90a'\nlibrary.cpu.host-sources = 'cpu.c'")
        .file("cpu.c", "int on_cpu(void) { return 7; }")
        .file("kernels/ops/k.cu", &kernel("1"))
        .with_program(program)
        .file("build.rs", script);
    p.cargo("run").prints("Some(\".target sm_80\") 7\n");
    (p.with("GPU_ARCHS", "sm_80").cargo("build"))
        .exits(101)
        .says("has no PTX for `include_ptx!`");
    p.without("NVCC")
        .env("NO_CUDA", "1")
        .cargo("run")
        .prints("None 7\n")
        .lacks("warning");
}

#[test]
fn a_dry_run_shows_how_each_library_is_linked_and_equal_settings_once() {
    let table = "archs = 'sm_80 sm_90'\n[package.metadata.gpu.library.l]\nsources = 'l/*.cu'\n\
                 host-sources = 'h.cpp'\nlto = true\nruntime = 'shared'\nlink = 'gomp'\nexport = 't*'\n\
                 flags = '${MORE}'\nhost-flags = '-fopenmp'\n\
                 [[package.metadata.gpu.rule]]\nsources = 'l/0.cu'\ndefines.ODD = 1";
    let p = project(table)
        .file("h.cpp", "")
        .env("MORE", "--use_fast_math -std=c++20");
    (0..6).for_each(|number| drop(p.write(&format!("l/{number}.cu"), "")));
    let run = p.gpu("--dry-run -v").ok();
    let (_, settings) = run.stdout.split_once("library l: ").unwrap();
    assert_eq!(
        settings,
        "cuda, rdc, lto, runtime shared, link gomp, export t*
  l/0.cu [sm_80, sm_90]: -DODD=1 --use_fast_math -std=c++20
  l/0.cu [host]: -DODD=1 --use_fast_math -std=c++20 -fopenmp
  h.cpp [host]: -std=c++20 -fopenmp
  the other 5 sources [sm_80, sm_90]: --use_fast_math -std=c++20
  the same [host]: --use_fast_math -std=c++20 -fopenmp
"
    );
    let json = p.gpu("--dry-run --message-format json").ok();
    assert_eq!(json.json("gpu-plan-library")[0]["lto"], true);
    let of_hosts = json.json("gpu-plan-host");
    assert_eq!(of_hosts[6]["source"], "h.cpp");
    assert_eq!(
        of_hosts[6]["settings"],
        serde_json::json!(["-std=c++20", "-fopenmp"])
    );
}

#[test]
fn bindings_of_a_library_are_not_written_for_windows() {
    project("archs = 'sm_80'\nbindings = 'src/k.rs'\nlibrary.l.sources = 'l.cu'")
        .file("l.cu", "")
        .gpu("bindings --target x86_64-pc-windows-msvc")
        .fails(2, "the library `l` cannot have bindings on Windows");
}

#[test]
fn the_hip_runtime_of_an_installed_toolchain_is_found() {
    let p = simple("").with_amd_gpus(&tools::installed("rocm/usr/include"), ["gfx90a", "gfx1100"]);
    let p = p
        .with("GPU_BUILD_HOME", p.home.join("store"))
        .without("LD_LIBRARY_PATH");
    let toolchain = p.at("store/toolchains/hip-7.1.0-0123abcd");
    toolchain.write(
        "_rocm_sdk_core/lib/libamdhip64.so.7",
        p.bytes("../lib/libamdhip64.so.7"),
    );
    toolchain.write("gpu-build-receipt.toml", "");
    p.gpu("targets --detect").prints("gfx90a\ngfx1100\n");

    // Only a toolchain from Debian has this folder, and its runtime needs another C library.
    toolchain.write("usr/bin/hipcc", "");
    p.gpu("targets --detect").fails(2, "no GPU");
}

/// What `--dry-run` names after `init`.
fn adopted(p: &Project, features: &str) -> Vec<String> {
    let plan = p
        .gpu(&format!("--dry-run --message-format json {features}"))
        .ok();
    let mut names = Vec::from_iter(
        plan.json("gpu-plan")
            .iter()
            .map(|it| it["module"].as_str().unwrap().to_owned()),
    );
    names.dedup();
    names
}

#[test]
fn init_asks_each_compiler_about_host_code_that_the_text_does_not_show() {
    let header = "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#endif\n\
                  template <class T> __global__ void k(T *) {}\n\
                  template <class T> void start(T *p) { k<<<1, 1>>>(p); }\n";
    for missing in ["HIPCC", "NVCC"] {
        let p = project("archs = 'gfx90a sm_80'\n[features]\ncuda = []")
            .file("include/start.h", header)
            .file(
                "host/t.cu",
                "#include \"start.h\"\ntemplate void start(int *);",
            )
            .file("host/plain.cu", "int version() { return 1; }")
            .file(
                "a/t.cu",
                &format!(
                    "/* k<<<1, 1>>>() */ __device__ int f() {{ return 1; }}\n{}",
                    kernel("f()")
                ),
            )
            .file(
                "b/deep/t.cu",
                "#include \"start.h\"\ntemplate __global__ void k(int *);",
            )
            .without(missing);
        p.gpu("init")
            .says("Adopted 4 sources")
            .lacks("guess")
            .lacks("`cc`");
        assert_eq!(
            adopted(&p, "-F cuda"),
            [
                "a/t",
                "b/deep/t",
                "launchers: host/plain.cu",
                "launchers: host/t.cu"
            ]
        );
        let manifest = p.read("Cargo.toml");
        assert!(
            manifest.contains("feature = \"cuda\"") && manifest.contains("include = [\"include\"]")
        );
    }
}

#[test]
fn init_drops_no_host_code_and_links_the_device_code_that_is_shared() {
    let p = project("archs = 'sm_80'")
        .file("k/before_main.cu", "void enrol();\nstatic int x = (enrol(), 1);\n__global__ void a() {}")
        .file("k/table.cu", "int table[2] = {1, 2};\n__global__ void b() {}")
        .file("k/instance.cu", "template <class T> T twice(T x) { return x + x; }\ntemplate int twice(int);")
        .file("k/user.cu", "__device__ int f();\n__global__ void c(int *p) { *p = f(); }\nvoid run() { c<<<1, 1>>>(0); }")
        .file("k/used.cu", "__device__ int f() { return 1; }")
        .file("k/example.cu", "int main() {}")
        .file(
            "k/module.cu",
            "#include <iostream>\n__constant__ int weights[2];\n__global__ void d() {}\n\
             #ifdef TEST\nint main() { d<<<1, 1>>>(); }\n#endif",
        );
    p.gpu("init")
        .fails(2, "k/module.cu may have host code under an `#if`");
    p.gpu("init --treat-as module")
        .says("each has a `main`: k/example.cu\n");
    let library = ["before_main", "instance", "table", "used", "user"];
    assert_eq!(adopted(&p, "")[0], "module");
    assert_eq!(
        adopted(&p, "")[1..],
        library.map(|it| format!("launchers: k/{it}.cu"))
    );
    p.gpu("--dry-run -v").says("library launchers: cuda, rdc,");
}

#[test]
fn with_no_compiler_init_warns_of_a_module_unless_it_is_told_the_kind() {
    let fresh = || simple("archs = 'sm_80'").without("NVCC HIPCC");
    let p = fresh();
    p.gpu("init")
        .says("no compiler here can compile kernels/k.cu");
    assert_eq!(adopted(&p, ""), ["k"]);
    p.gpu("init").says("was set up already").lacks("guesses");

    let p = fresh();
    p.gpu("init --treat-as library").lacks("guesses");
    assert_eq!(adopted(&p, ""), ["launchers: kernels/k.cu"]);
}

#[test]
fn init_keeps_a_crates_cmake_project_and_links_what_cc_did() {
    let with_script = |body: &str| {
        project("archs = 'sm_80'")
            .file("native/CMakeLists.txt", "")
            .file("native/a.cu", &kernel("1"))
            .file("native/b.cu", &kernel("2"))
            .file("build.rs", &format!("fn main() {{\n    {body}\n}}\n"))
    };
    let p = with_script("let out = cmake::Config::new(\"native\").build();");
    p.gpu("init").ok().says("Adopted native/CMakeLists.txt");
    let script = p.read("build.rs");
    assert!(script.contains("Build::new().cmake(&mut cmake::Config::new(\"native\"));"));
    assert!(!script.contains("build_script") && p.read("Cargo.toml").contains("[\"cmake\"]"));
    p.gpu("targets").prints("sm_80\n");

    let p = with_script("cc::Build::new().cuda(true).compile(\"k\");");
    p.gpu("init").ok().says("`cc` links device code");
    assert_eq!(
        adopted(&p, ""),
        ["launchers: native/a.cu", "launchers: native/b.cu"]
    );
}
