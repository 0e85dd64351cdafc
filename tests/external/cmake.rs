//! `Build::cmake`, with the real CMake, Make and Ninja. The build script runs as cargo would run it.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::examples;
use crate::support::scripts::HOST;
use crate::support::{Project, Run, project, tools};

/// The program of `tests/data/cmake/build.rs`.
static SCRIPT: LazyLock<PathBuf> = LazyLock::new(|| examples::build("cmake_script"));

fn cmake_project(archs: &str, generator: &str, lists: &str) -> Project {
    let p = project(&format!("archs = '{archs}'\nsources = []"));
    for tool in ["cmake", "ninja"] {
        let program = tools::installed(&format!("bench-tools/bin/{tool}"));
        std::os::unix::fs::symlink(program, p.home.join("bin").join(tool)).unwrap();
    }
    let lists = format!("cmake_minimum_required(VERSION 3.24)\n{lists}");
    p.file("native/CMakeLists.txt", &lists)
        .env("CMAKE_GENERATOR", generator)
}

/// A kernel and its launcher, both named for `name`.
fn source(name: &str, value: &str) -> String {
    format!(
        "#ifdef __HIP__\n#include <hip/hip_runtime_api.h>\n#endif\n#include <value.h>\n\
         __global__ void {name}_kernel(int *out) {{ *out = {value}; }}\n\
         extern \"C\" void {name}(int *out) {{ {name}_kernel<<<1, 1>>>(out); }}\n"
    )
}

/// Runs the script with two jobs, and checks that it gives back every token that it has taken.
fn build(p: &Project) -> Run {
    let mut command = p.command(&*SCRIPT, &[]);
    command
        .env("CARGO_MANIFEST_DIR", &p.root)
        .env("OUT_DIR", out_dir(p))
        .envs([("TARGET", HOST), ("HOST", HOST), ("NUM_JOBS", "2")])
        .envs([
            ("PROFILE", "release"),
            ("OPT_LEVEL", "3"),
            ("DEBUG", "false"),
        ]);
    let jobserver = jobserver::Client::new(1).unwrap();
    jobserver.configure(&mut command);
    let mut run = Run::of(&mut command);
    // `Build::cmake` and the `cmake` crate report a failure by a panic. Any other panic is a bug.
    let is_failure =
        |line: &str| line.contains("src/script/cmake.rs:") || line.contains("/cmake-0.");
    let lines = run
        .stderr
        .split_inclusive('\n')
        .filter(|it| !is_failure(it));
    run.stderr = lines.collect();
    assert_eq!(jobserver.available().unwrap(), 1, "{}", run.stderr);
    run
}

fn out_dir(p: &Project) -> PathBuf {
    p.at("crate/target/out").root
}

/// Succeeds, having compiled exactly these jobs.
#[track_caller]
fn compiles(p: &Project, expected: &[&str]) -> Run {
    let run = build(p).ok();
    let prefix = format!("    Compiled {}/native/", p.root.display());
    let mut jobs = Vec::from_iter(run.stderr.lines().filter_map(|it| it.strip_prefix(&prefix)));
    jobs.sort();
    assert_eq!(jobs, expected, "{}", run.stderr);
    run
}

/// The target and format of each image in an installed archive.
fn images(p: &Project, library: &str) -> Vec<String> {
    let run = p.gpu(&format!(
        "inspect --message-format json target/out/lib/lib{library}.a"
    ));
    let text = |image: &serde_json::Value| image["target"].as_str().unwrap().to_owned();
    run.ok().json("gpu-inspect").iter().map(text).collect()
}

fn watches(run: &Run, path: &Path) -> bool {
    let line = format!("cargo::rerun-if-changed={}", path.display());
    run.stdout.lines().any(|each| each == line)
}

#[test]
fn make_builds_cuda_from_wheels_and_nothing_goes_stale() {
    let lists = "project(demo CUDA)
        find_package(CUDAToolkit REQUIRED)
        include_directories(first ../include)
        add_library(plain STATIC a.cu b.cu)
        target_link_libraries(plain CUDA::cudart CUDA::cuda_driver)
        add_library(linked STATIC c.cu)
        set_target_properties(linked PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_RESOLVE_DEVICE_SYMBOLS ON)
        if(OWN_LIST)
            set_target_properties(linked PROPERTIES CUDA_ARCHITECTURES ${OWN_LIST})
        endif()
        install(TARGETS plain linked)";
    let p = cmake_project("sm_80 compute_80", "Unix Makefiles", lists)
        .file("include/value.h", "#define VALUE 1")
        .file("native/first/other.h", "")
        .file("native/a.cu", &source("a", "VALUE"))
        .file("native/b.cu", &source("b", "2"))
        .file("native/c.cu", &source("c", "3"));
    let header = p.root.join("native/../include/value.h");
    let is_watched =
        |run: &Run| watches(run, &header) || watches(run, &p.root.join("include/value.h"));
    let cold = compiles(
        &p,
        &[
            "a.cu [host]",
            "a.cu [sm_80, compute_80]",
            "b.cu [host]",
            "b.cu [sm_80, compute_80]",
            "c.cu [host]",
            "c.cu [sm_80, compute_80]",
        ],
    );
    let cold = cold
        .says("Building 6 of 6 kernel jobs")
        .lacks("cargo::warning");
    assert!(is_watched(&cold) && watches(&cold, &p.root.join("native")));
    let archive = p.bytes("target/out/lib/libplain.a");

    // The search path that the script prints is all that a linker needs.
    let folders = cold
        .stdout
        .lines()
        .filter_map(|it| it.strip_prefix("cargo::rustc-link-search=native="));
    let folders: String = folders.map(|folder| format!(" -L{folder}")).collect();
    p.write(
        "main.c",
        "void a(int *), c(int *); int cuInit(int); int main() { a(0); c(0); return cuInit(0); }",
    );
    p.run(
        "gcc",
        &format!("main.c -Ltarget/out/lib -lplain -llinked{folders} -lcudart -lcuda -lstdc++"),
    )
    .ok();

    // Make asks for nothing, and cargo must still watch the headers.
    assert!(is_watched(&compiles(&p, &[]).lacks("Building CUDA object")));

    fs::remove_dir_all(out_dir(&p)).unwrap();
    compiles(&p, &[]).says("Building CUDA object");
    assert!(p.bytes("target/out/lib/libplain.a") == archive);
    let depfile = p.read("target/out/build/CMakeFiles/plain.dir/a.cu.o.d");
    assert!(
        depfile.starts_with("CMakeFiles/plain.dir/a.cu.o:") && depfile.contains("include/value.h")
    );

    // Make sees neither an edit that keeps the time, nor a header that shadows another.
    let of_a = ["a.cu [host]", "a.cu [sm_80, compute_80]"];
    p.write_backdated("include/value.h", "#define VALUE 4");
    compiles(&p, &of_a);
    assert!(p.bytes("target/out/lib/libplain.a") != archive);
    p.write("native/first/value.h", "#define VALUE 1");
    build(&p).ok();
    assert!(p.bytes("target/out/lib/libplain.a") == archive);

    let p = p
        .env("GPU_ARCHS", "sm_90")
        .env("DEFINE_CMAKE_CUDA_ARCHITECTURES", "75");
    build(&p).says("CMAKE_CUDA_ARCHITECTURES=75 is replaced by the list");
    assert_eq!(images(&p, "plain"), ["sm_90"; 2]);
    assert_eq!(images(&p, "linked"), ["sm_90"]);

    let p = p.env("DEFINE_OWN_LIST", "80");
    build(&p)
        .exits(101)
        .says("does not serve the listed sm_90")
        .says("no machine code for sm_90 in CMakeFiles/linked.dir/cmake_device_link.o");
    build(&p.env("ALLOW_PARTIAL", "1"))
        .says("was given sm_90, and has built sm_80, sm_90, compute_80");
}

#[test]
fn ninja_builds_debians_hip_and_runs_other_commands_unchanged() {
    let lists = "project(demo HIP)
        set(CMAKE_HIP_COMPILER_LAUNCHER false)
        set_property(GLOBAL PROPERTY RULE_LAUNCH_COMPILE false)
        include_directories(.)
        add_custom_command(OUTPUT late.h DEPENDS late.in
            COMMAND sleep 0.3 COMMAND cp ${CMAKE_SOURCE_DIR}/late.in late.h)
        add_library(plain STATIC a.hip b.hip)
        target_compile_definitions(plain PRIVATE LATE=\"${CMAKE_BINARY_DIR}/late.h\")
        set_source_files_properties(b.hip PROPERTIES OBJECT_DEPENDS ${CMAKE_BINARY_DIR}/late.h)
        add_library(odd STATIC c.hip)
        target_compile_options(odd PRIVATE --save-temps)
        add_library(linked STATIC c.hip)
        target_compile_options(linked PRIVATE -fgpu-rdc)
        install(TARGETS plain odd linked)";
    let p = cmake_project("gfx90a", "Ninja", lists)
        .file("native/value.h", "#define VALUE 1")
        .file("native/late.in", "")
        .file("native/a.hip", &source("a", "VALUE"))
        .file("native/b.hip", &(source("b", "2") + "#include LATE"))
        .file("native/c.hip", &source("c", "3"));
    let cold = [
        "a.hip [gfx90a]",
        "a.hip [host]",
        "b.hip [gfx90a]",
        "b.hip [host]",
        "c.hip [gfx90a, host]",
    ];
    compiles(&p, &cold)
        .says("Unchanged the command for")
        .says("--save-temps");
    assert!(
        out_dir(&p)
            .join("build/c-hip-amdgcn-amd-amdhsa-gfx90a.s")
            .exists()
    );
    let dependencies = p.run(
        "ninja",
        "-C target/out/build -t deps CMakeFiles/plain.dir/a.hip.o",
    );
    dependencies.says("native/value.h").says("(VALID)");
    let symbols = p.run("nm", "--undefined-only target/out/lib/libplain.a");
    symbols.says("__hipRegisterFatBinary").lacks("__hip_fatbin");
    let formats = |library: &str| {
        let run = p.gpu(&format!(
            "inspect --message-format json target/out/lib/lib{library}.a"
        ));
        run.ok().json("gpu-inspect")[0]["format"].clone()
    };
    assert_eq!(formats("plain"), formats("odd"));

    // Another OUT_DIR knows nothing of this build folder, and only CMake can tell where it is.
    fs::remove_dir_all(out_dir(&p).join("gpu")).unwrap();
    let runtime = tools::installed("hip-runtime/lib/libamdhip64.so");
    std::os::unix::fs::symlink(&runtime, p.root.join("libamdhip64.so")).unwrap();
    let folder = p.root.display().to_string();
    let p = (p.env("GPU_ARCHS", "gfx90a gfx1100")).env("LIBRARY_PATH", &folder);
    compiles(
        &p,
        &[
            "a.hip [gfx1100]",
            "b.hip [gfx1100]",
            "c.hip [gfx90a, gfx1100, host]",
        ],
    );
    // The subcommand learns from the report where a program finds the runtime.
    let report = p.bytes("target/out/gpu/report");
    assert!(String::from_utf8_lossy(&report).contains("hip-runtime/lib"));
    for library in ["odd", "linked"] {
        let mut targets = images(&p, library);
        targets.sort();
        assert_eq!(targets, ["gfx1100", "gfx90a"]);
    }

    // b.hip is compiled ahead from the cache, and its header is generated while a.hip is compiled.
    let object = "target/out/build/CMakeFiles/plain.dir/b.hip.o";
    fs::remove_file(p.root.join(object)).unwrap();
    p.write("native/late.in", "int generated_late;");
    p.write("native/a.hip", source("a", "VALUE + 1"));
    build(&p).ok();
    p.run("nm", object).says("generated_late");

    p.write("native/value.h", "#define VALUE nonsense");
    build(&p)
        .exits(101)
        .says_once("use of undeclared identifier 'nonsense'")
        .says("cargo::error=could not compile");

    // With no build script listening, the launcher runs the compiler.
    p.write("native/value.h", "#define VALUE 2");
    p.run("ninja", "-C target/out/build plain").ok();
}

#[test]
fn a_project_with_no_gpu_code_fails_unless_the_features_ask_for_none() {
    let lists = "project(demo NONE)\ninstall(FILES CMakeLists.txt DESTINATION lib)";
    let p = cmake_project("sm_80", "Ninja", lists);
    build(&p)
        .exits(101)
        .says("has built no code for the listed sm_80");
    build(
        &p.with("DOCS_RS", "1")
            .env("GPU_BUILD_STUB", "1")
            .env("NVCC", "/none"),
    )
    .says("is not built for a stub")
    .lacks("Configuring");

    let manifest = p.read("Cargo.toml") + "cuda.feature = 'cuda'\n[features]\ncuda = []\n";
    let p = p.file("Cargo.toml", &manifest).env("NVCC", "/none");
    let run = build(&p).says("installed in");
    assert!(watches(&run, &p.root.join("native")));
}

#[test]
fn a_used_build_folder_gives_what_an_empty_one_would() {
    let lists = |default: &str| {
        format!(
            r#"project(demo NONE)
            set(NAME {default} CACHE STRING "")
            set(FLAGS "$ENV{{CUDAFLAGS}}" CACHE STRING "")
            install(FILES CMakeLists.txt DESTINATION lib RENAME ${{NAME}}${{FLAGS}})"#
        )
    };
    let p = cmake_project("sm_80", "Ninja", &lists("first"));
    let manifest = p.read("Cargo.toml") + "cuda.feature = 'cuda'\n[features]\ncuda = []\n";
    let p = p.file("Cargo.toml", &manifest);
    let installs = |p: &Project, expected: &[&str]| {
        let run = build(p).ok();
        let entries = fs::read_dir(out_dir(p).join("lib")).unwrap();
        let mut names = Vec::from_iter(entries.map(|it| it.unwrap().file_name()));
        names.sort();
        assert_eq!(names, expected, "{}", run.stderr);
        run
    };
    installs(&p.with("DEFINE_NAME", "given"), &["given"]);
    installs(&p, &["first"]);

    // With no change, the cache stays.
    let cache = "target/out/build/CMakeCache.txt";
    p.write(cache, &(p.read(cache) + "KEPT:STRING=\n"));
    installs(&p, &["first"]).says("rerun-if-env-changed=CUDAFLAGS");
    assert!(p.read(cache).contains("KEPT"));

    installs(&p.with("CUDAFLAGS", "-g"), &["first-g"]);
    installs(&p, &["first"]);
    let head = "cmake_minimum_required(VERSION 3.24)\n";
    p.write(
        "native/CMakeLists.txt",
        &(head.to_owned() + &lists("second")),
    );
    installs(&p, &["second"]);

    // A file that someone else has written is not CMake's to remove.
    p.write("target/out/lib/second", "mine");
    let p = p.env("DEFINE_NAME", "third");
    installs(&p, &["second", "third"]);
    installs(
        &p.with("CMAKE_GENERATOR", "Unix Makefiles"),
        &["second", "third"],
    );
}

#[test]
fn a_project_inside_another_follows_edits_and_the_list() {
    let lists = r#"project(outer NONE)
        include(ExternalProject)
        ExternalProject_Add(inner SOURCE_DIR ${CMAKE_SOURCE_DIR}/inner
            CMAKE_ARGS -DCMAKE_INSTALL_PREFIX=${CMAKE_INSTALL_PREFIX} -DCMAKE_CUDA_COMPILER_FORCED=ON)
        install(CODE "")"#;
    let inner = "cmake_minimum_required(VERSION 3.24)
        project(inner CUDA)
        add_library(inner STATIC a.cu)
        install(TARGETS inner)";
    let kernel = |name: &str| format!("__global__ void {name}() {{}}");
    let p = cmake_project("sm_80", "Unix Makefiles", lists)
        .file("native/inner/CMakeLists.txt", inner)
        .file("native/inner/a.cu", &kernel("before"));
    build(&p).ok();

    p.write("native/inner/a.cu", kernel("after"));
    build(&p).ok();
    p.run("nm", "target/out/lib/libinner.a").says("after");

    let p = p.env("GPU_ARCHS", "sm_86");
    build(&p).lacks("cargo::warning");
    assert_eq!(images(&p, "inner"), ["sm_86"]);
}

#[test]
fn output_names_compilers_that_another_build_system_can_run() {
    let p = project("archs = 'gfx90a sm_80 compute_90'\nsources = []")
        .file("k.cu", &source("k", "1"))
        .file("value.h", "");
    let run = build(&p.with("PRINT_OUTPUT_AS", "CUDAARCHS")).says("list: 80-real;90-virtual");
    let all = |key: &'static str| {
        run.stdout
            .lines()
            .filter_map(move |it| it.strip_prefix(key))
    };
    let vendors = [
        ("-x hip --offload-arch=gfx90a", "hip/hip_runtime.h"),
        ("", "cuda_runtime.h"),
    ];
    let found = Vec::from_iter(all("compiler: ").zip(all("include: ")));
    assert_eq!(found.len(), 2);
    for ((compiler, include), (flags, header)) in found.into_iter().zip(vendors) {
        p.exec("sh", &["-c", &format!("{compiler} {flags} -I. -c k.cu")])
            .ok();
        assert!(Path::new(include).join(header).exists());
        assert!(!Path::new(include).join("stdio.h").exists());
    }
}
