//! Each kind of input makes a prebuilt file stale for both build scripts and for `--check`.

use std::os::unix::fs::symlink;

use crate::support::launcher::library;
use crate::support::scripts::Script;
use crate::support::server::serve;
use crate::support::{Project, kernel, project, tools};

/// A crate whose kernel stores `VALUE`, after these lines.
fn package(gpu: &str, lines: &str) -> Project {
    project(&format!("archs = 'compute_80'\n{gpu}"))
        .file("kernels/k.cu", &format!("{lines}\n{}", kernel("VALUE")))
}

fn prebuilt_with(p: Project, args: &str) -> Project {
    let p = p.with_program("");
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml")
            .replacen("edition", "publish = false\nedition", 1),
    );
    p.gpu("init --prebuilt").ok();
    p.gpu(&format!("prebuild {args}")).ok();
    p.without("HIPCC NVCC")
}

fn prebuilt(p: Project) -> Project {
    let p = prebuilt_with(p, "");
    assert_fresh(&p);
    p
}

#[track_caller]
fn assert_fresh(p: &Project) {
    p.gpu("prebuild --check").ok();
    for script in Script::BOTH {
        script.run(p, &[]).passes();
    }
}

#[track_caller]
fn assert_stale(p: &Project, why: &str) {
    p.gpu("prebuild --check").fails(1, why);
    for script in Script::BOTH {
        script.run(p, &[]).fails(why);
    }
}

#[test]
fn a_variable_that_chooses_a_header() {
    for (gpu, lines) in [
        ("include = 'tuning/${TUNING:-a}'", "#include <t.h>"),
        ("force-include = 'tuning/${TUNING:-a}/t.h'", ""),
    ] {
        let p = package(gpu, lines)
            .file("tuning/a/t.h", "#define VALUE 1")
            .file("tuning/b/t.h", "#define VALUE 2");
        let p = prebuilt(p);
        assert_fresh(&p.with("TUNING", "a"));
        assert_stale(&p.with("TUNING", "b"), "TUNING is \"b\"");
    }
}

#[test]
fn flags_from_the_environment_in_either_direction() {
    let p = prebuilt(package("", "").env("NVCC_APPEND_FLAGS", "-DVALUE=2"));
    assert_stale(
        &p.with("NVCC_APPEND_FLAGS", "-DVALUE=3"),
        "NVCC_APPEND_FLAGS has another value",
    );
    assert_stale(
        &p.with("NVCC_PREPEND_FLAGS", "-DA"),
        "NVCC_PREPEND_FLAGS is set",
    );
    assert_stale(
        &p.without("NVCC_APPEND_FLAGS"),
        "NVCC_APPEND_FLAGS is not set",
    );
}

#[test]
fn host_flags_for_a_library() {
    let p = prebuilt(library("compute_80", "runtime = 'none'"));
    assert_stale(
        &p.with("CXXFLAGS", "-DA"),
        "CXXFLAGS for x86_64-unknown-linux-gnu is set",
    );
    Script::Light
        .run(&p.with("GPU_BUILD_BACKEND", "hip"), &[])
        .fails("GPU_BUILD_BACKEND is hip");
}

#[test]
fn a_header_outside_the_crate_wherever_it_lies() {
    let p = package(
        "",
        "#include <a.h>\n#include <b.h>\n#include <c.h>\n#include <d.h>",
    );
    let at = |folder: &str| p.home.join(folder);
    let gpu = format!(
        "archs = 'compute_80'\ndefines.VALUE = 1\ninclude = ['../a', '${{B}}', {:?}]",
        at("c")
    );
    let p = p
        .clone()
        .manifest(&gpu)
        .env("B", at("b"))
        .env("CPATH", at("d"));
    for name in ["a", "b", "c", "d"] {
        p.write(&format!("../{name}/{name}.h"), format!("// {name}"));
    }
    let p = prebuilt(p);
    for name in ["a", "b", "c", "d"] {
        let path = format!("../{name}/{name}.h");
        p.write(&path, "// edited");
        assert_stale(&p, &format!("{name}.h changed"));
        p.write(&path, format!("// {name}"));
    }
    assert_fresh(&p.with("B", p.home.join("no-sdk-here")));
}

#[test]
fn a_header_of_the_compilers_that_cpath_replaces() {
    let p = prebuilt(package(
        "",
        "#include <iso646.h>\n#include <cuda_runtime.h>\n#define VALUE 1",
    ));
    assert_fresh(&p.with("CPATH", tools::installed("cuda13/nvidia/cu13/include")));
    p.write("../path/iso646.h", "");
    assert_stale(
        &p.with("CPATH", p.home.join("path")),
        "iso646.h in a folder of CPATH is new",
    );
}

#[test]
fn line_ends_in_embedded_text() {
    let source = "__device__ const char t[] = {\n#embed \"t.txt\"\n};\n#define VALUE sizeof t";
    let p = package("", source)
        .manifest("archs = 'gfx90a'\nflags = '-w'")
        .file("kernels/t.txt", "a\r\nb");
    assert_stale(
        &prebuilt(p).file("kernels/t.txt", "a\nb"),
        "kernels/t.txt changed",
    );
}

#[test]
fn a_header_that_only_a_macro_names_and_cargo_is_told_of_it() {
    let lines = "#define TUNED <a/tuned.h>\n#if __has_include(TUNED)\n#define VALUE 2\n#else\n#define VALUE 1\n#endif";
    let p = package("include = 'inc'", lines)
        .file("inc/a/other.h", "")
        .with_program("");
    let compiled = Script::Engine.run(&p.at("crate"), &[]).passes();
    let p = prebuilt(p);
    let light = Script::Light.run(&p, &[]).passes();
    assert!(!light.is_due(&p));
    assert!(
        compiled
            .directives("rerun-if-changed")
            .contains(&p.root.join("inc").to_str().unwrap())
    );
    assert_stale(&p.with("CPATH", &p.home), "CPATH is set");
    p.write("inc/a/tuned.h", "");
    assert_stale(&p, "inc/a/tuned.h is new");
    assert!(light.is_due(&p));
    std::fs::remove_file(p.root.join("inc/a/tuned.h")).unwrap();
    assert_stale(&p.file("kernels/tuned.h", ""), "kernels/tuned.h is new");
}

#[test]
fn a_new_source_behind_a_link_or_of_another_extension() {
    let p = prebuilt(package(
        "sources = 'kernels/**/*.{cu,gpu}'",
        "#define VALUE 1",
    ));
    p.write("kernels/new.gpu", "");
    assert_stale(&p, "new");
    std::fs::remove_file(p.root.join("kernels/new.gpu")).unwrap();
    p.write("../more/new.cu", "");
    symlink(p.home.join("more"), p.root.join("kernels/more")).unwrap();
    assert_stale(&p, "more/new");
}

#[test]
fn a_cfg_of_the_platform() {
    let rule = "rule = [{ platform = 'cfg(target_feature = \"avx2\")', defines.WIDE = true }]";
    let p = prebuilt(package(rule, "#define VALUE 1")).env("CARGO_CFG_TARGET_FEATURE", "sse2,avx2");
    Script::Engine.run(&p, &[]).fails("the settings of `k`");
    Script::Light.run(&p, &[]).fails("!target_feature=avx2");
}

#[test]
fn a_build_with_fewer_features_gets_the_file_without_what_they_add() {
    let gpu =
        "rule = [{ feature = '!x', sources = 'kernels/x.cu', skip = true }]\n[features]\nx = []";
    let p = prebuilt_with(
        package(gpu, "#define VALUE 1").file("kernels/x.cu", &kernel("2")),
        "--features x",
    );
    assert_fresh(&p);
    for script in Script::BOTH {
        let count = |features| {
            script
                .run(&p, features)
                .bundle()
                .unwrap()
                .images()
                .unwrap()
                .count()
        };
        assert_eq!([count(&["X"]), count(&[])], [2, 1]);
    }
}

#[test]
fn a_job_whose_inputs_are_not_known_cannot_be_prebuilt() {
    let p = package(
        "prebuilt = 'p.gpub'\nflags = '-Xcompiler=-Bnowhere'",
        "#define VALUE 1",
    );
    p.gpu("prebuild")
        .fails(2, "kernels/k.cu cannot be prebuilt");
}

/// Moves the prebuilt file into a folder of the home, and pins it at a server.
fn pinned(p: Project) -> Project {
    let bytes = p.bytes("kernels/prebuilt.gpub");
    let hash = gpu_prebuilt::internal::sha256(&bytes);
    p.write("../copy/prebuilt.gpub", &bytes);
    std::fs::remove_file(p.root.join("kernels/prebuilt.gpub")).unwrap();
    let (url, _) = serve(bytes, 0);
    let pin = format!(
        "\n[package.metadata.gpu.fetch]\nPREBUILT = {{ url = '{url}', sha256 = '{hash}' }}\n"
    );
    p.write("Cargo.toml", p.read("Cargo.toml") + &pin);
    p
}

#[test]
fn of_the_folders_in_the_variable_only_that_with_the_pinned_file_counts() {
    let gpu = "rule = [{ toolkit = '>=12', defines.VALUE = 1 }]";
    let p = pinned(prebuilt_with(package(gpu, ""), ""));
    p.write("../other/prebuilt.gpub", "another crate's");
    let folders = format!("1:{0}/other:{0}/copy", p.home.display());
    // The toolkit's version, which the rule needs, comes from that file too.
    Script::Engine
        .run(&p.with("PREBUILT", folders), &[])
        .passes();
    p.with("PREBUILT", p.home.join("other"))
        .gpu("prebuild --check")
        .fails(2, "offline");
    p.env("PREBUILT", "1")
        .without("CARGO_NET_OFFLINE")
        .gpu("prebuild --check")
        .ok();
}

#[test]
fn a_pinned_file_that_may_have_other_hosts_libraries_is_not_replaced_unread() {
    let with_compiler = library("compute_80", "runtime = 'none'");
    let p = pinned(prebuilt_with(with_compiler.clone(), ""));
    with_compiler
        .gpu("prebuild")
        .fails(2, "libraries for other hosts");
    assert!(!p.root.join("kernels/prebuilt.gpub").exists());
}

#[test]
fn docs_rs_makes_a_stub_only_when_it_is_on_and_never_in_silence() {
    let p = prebuilt_with(package("", "#define VALUE 1"), "");
    for script in Script::BOTH {
        for value in ["", "0"] {
            let bundle = script.run(&p.with("DOCS_RS", value), &[]).bundle().unwrap();
            assert_eq!(bundle.images().unwrap().count(), 1);
        }
        let docs = p.with("DOCS_RS", "1");
        let stub = script.run(&docs, &[]).passes();
        assert!(
            stub.directives("warning")
                .join("")
                .contains("DOCS_RS is set")
        );
        script
            .run(&docs.env("PROFILE", "release"), &[])
            .fails("this release would have no GPU kernels");
    }
}
