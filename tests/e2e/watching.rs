//! Which changes make cargo run the build script again, and which do not.

use crate::support::scripts::Script;
use crate::support::{Project, compilers, kernel, project, simple, tools, workspace};

fn including() -> Project {
    project("archs = 'gfx90a'\ninclude = ['first', 'second']")
        .file(
            "kernels/k.cu",
            &format!("#include <value.h>\n{}", kernel("VALUE")),
        )
        .file("first/other.h", "")
        .file("second/value.h", "#define VALUE 1")
        .with_listing()
}

#[track_caller]
fn assert_cargo_sees(p: &Project, file: &str, text: &str) {
    let before = p.cargo("run").ok().stdout;
    p.write(file, text);
    assert_ne!(p.cargo("run").ok().stdout, before, "{file}");
}

#[test]
fn cargo_sees_headers_shadows_new_sources_and_the_manifest() {
    let p = including();
    assert_cargo_sees(&p, "second/value.h", "#define VALUE 2");
    assert_cargo_sees(&p, "first/value.h", "#define VALUE 3");
    assert_cargo_sees(&p, "kernels/deep/new.cu", &kernel("1"));
    assert_cargo_sees(
        &p,
        "Cargo.toml",
        &p.read("Cargo.toml").replace("gfx90a", "gfx942"),
    );
}

#[test]
fn a_longer_path_does_not_run_the_script_again() {
    let p = including();
    p.gpu("").ok();
    let longer = p.with(
        "PATH",
        format!("{}:/nowhere", tools::path_without_gpu_tools()),
    );
    longer
        .gpu("-v")
        .ok()
        .says(&format!("Fresh {}", p.name))
        .lacks("Dirty");
}

#[test]
fn the_subcommand_sees_an_edit_that_keeps_the_time() {
    let p = including();
    let before = p.cargo("run").ok().stdout;
    p.write_backdated("second/value.h", "#define VALUE 2");
    assert_ne!(p.gpu("run").ok().says("Dirty").stdout, before);
}

#[test]
fn a_stub_gets_a_constant_for_a_new_source() {
    let p = simple("archs = 'sm_80'")
        .with_program("")
        .env("GPU_BUILD_STUB", "1");
    p.cargo("check").ok();
    p.write("kernels/new.cu", "");
    p.write(
        "src/main.rs",
        p.read("src/main.rs") + "const _: &str = gpu::modules::NEW;\n",
    );
    p.cargo("check").ok();
}

#[test]
fn the_first_module_of_a_crate_with_only_a_library_is_seen() {
    let p = project("archs = 'sm_80'\nlibrary.l.sources = 'host/*.cu'")
        .file("host/l.cu", "int f() { return 1; }")
        .with_listing();
    assert_cargo_sees(&p, "kernels/k.cu", &kernel("1"));
}

#[test]
fn a_new_file_that_only_braces_name_is_seen() {
    let p = project("archs = 'gfx90a'\nsources = 'gpu/{a,b}.cu'")
        .file("gpu/a.cu", &kernel("1"))
        .with_listing();
    assert_cargo_sees(&p, "gpu/b.cu", &kernel("2"));
}

#[test]
fn a_forced_header_does_not_make_cargo_watch_the_whole_package() {
    let p = workspace(&["a"]).file("a/kernels/k.cu", &kernel("hipSuccess"));
    let name = p.member("a", "archs = 'gfx90a'\nforce-include = 'hip/hip_runtime.h'");
    p.cargo("check").ok();
    p.write("a/README.md", "# News");
    p.cargo("check -v").ok().says(&format!("Fresh {name}"));

    p.write("a/hip/hip_runtime.h", "#error shadowed");
    p.cargo("check").exits(101).says("shadowed");
}

#[test]
fn cargo_is_told_to_watch_the_toolchains_headers() {
    let p = project("archs = 'compute_80'").file("kernels/k.cu", &kernel("1"));
    let script = Script::Engine.run(&p, &[]).passes();
    let header = tools::installed("cuda13/nvidia/cu13/include/cuda_runtime.h");
    let mut watched = script.directives("rerun-if-changed").into_iter();
    assert!(watched.any(|path| std::fs::canonicalize(path).unwrap() == header));
}

#[test]
fn the_subcommand_sees_another_llvm_on_the_loaders_path() {
    let p = including().file("../lib/libLLVM.so.1", "");
    p.gpu("").ok();
    p.gpu("").ok().lacks("Dirty");
    p.with("LD_LIBRARY_PATH", p.home.join("lib"))
        .gpu("")
        .ok()
        .says("the LLVM on LD_LIBRARY_PATH changed");
}

#[test]
fn the_subcommand_sees_another_compiler_on_path() {
    let p = project("archs = 'sm_80'")
        .file("kernels/k.cu", &kernel("VALUE"))
        .with_listing()
        .without("NVCC");
    let listing = |value: u32| {
        let nvcc = format!("exec {:?} -DVALUE={value} \"$@\"", compilers::nvcc());
        let folder = p
            .script(&format!("cuda{value}/nvcc"), &nvcc)
            .with_file_name("");
        let path = format!("{}:{}", folder.display(), tools::path_without_gpu_tools());
        p.with("PATH", path).gpu("run").ok()
    };
    let before = listing(1).stdout;
    assert_ne!(listing(2).says("the CUDA compiler changed").stdout, before);
}
