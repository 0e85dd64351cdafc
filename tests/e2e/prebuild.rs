//! `prebuild`: a crate whose users need no GPU toolkit.

use crate::support::{Project, REPOSITORY, kernel, project};

const GPU: &str = "archs = ['gfx90a', 'sm_80']\nprebuilt = 'kernels/prebuilt.gpub'\ninclude = ['include']\ndefines = { Z = 1, A = 2 }";

fn prebuilt() -> Project {
    project(GPU)
        .file(
            "kernels/k.cu",
            &format!("#include \"v.h\"\n{}", kernel("VALUE")),
        )
        .file("include/v.h", "#define VALUE 1\n")
}

#[test]
fn a_packaged_crate_builds_with_no_compiler_until_its_kernels_change() {
    let p = prebuilt()
        .with_program("")
        .file("src/lib.rs", "gpu_bundle::include_bundle!();");
    p.gpu("prebuild")
        .ok()
        .says("Wrote kernels/prebuilt.gpub")
        .lacks("warning");
    p.cargo("package --no-verify --exclude-lockfile").ok();
    let package = p
        .target_dir()
        .join(format!("package/{}-0.1.0.crate", p.name));
    p.at("registry")
        .exec("tar", &["xf", package.to_str().unwrap(), "--touch"])
        .ok();

    let unpacked = p.at(&format!("registry/{}-0.1.0", p.name));
    let manifest = format!(
        "[package]\nname = 'prebuilt-user'\nedition = '2024'\n[dependencies]\ninner = {{ package = '{}', path = {:?} }}\n\
         [patch.crates-io]\ncargo-gpu-build.path = '{REPOSITORY}'\ngpu-bundle.path = '{REPOSITORY}/bundle'",
        p.name, unpacked.root
    );
    let main = r#"fn main() { println!("{}", inner::BUNDLE.select("k", &"sm_86".parse().unwrap()).unwrap().target()); }"#;
    let user = p
        .at("user-crate")
        .file("Cargo.toml", &manifest)
        .file("src/main.rs", main)
        .with_cargo()
        .without("HIPCC NVCC")
        .env("GPU_BUILD_CACHE", "off");
    user.cargo("run").prints("sm_80\n");
    user.gpu("run --arch sm_80")
        .prints("sm_80\n")
        .says("Prebuilt");
    user.gpu("run --arch sm_86")
        .prints("sm_80\n")
        .says("warning: there is no compiler for sm_86, so the prebuilt sm_80");
    user.gpu("--arch sm_90")
        .fails(2, "no CUDA compiler")
        .says("no image of `k` for sm_90");

    user.cargo("build").ok();
    unpacked.write("include/v.h", "#define VALUE 2\n");
    user.cargo("build")
        .exits(101)
        .says("the prebuilt bundle cannot be used: include/v.h changed");
    p.at("user-crate")
        .with_cargo()
        .gpu("")
        .compiles(&["kernels/k.cu [gfx90a]", "kernels/k.cu [sm_80]"]);
}

#[test]
fn check_needs_no_compiler_ignores_line_ends_and_names_what_changed() {
    let p = prebuilt();
    p.gpu("prebuild --check").fails(1, "not up to date");
    p.gpu("prebuild").ok();
    let copy = |name: &str| p.copy_to(name).without("HIPCC NVCC");
    let check = |p: Project| p.gpu("prebuild --check");

    let with_crlf = copy("crlf");
    for file in ["Cargo.toml", "kernels/k.cu", "include/v.h"] {
        with_crlf.write(file, p.read(file).replace('\n', "\r\n"));
    }
    check(with_crlf).ok();
    check(copy("edited").file("include/v.h", "#define VALUE 2\n")).fails(1, "include/v.h changed");
    check(copy("shadowed").file("kernels/v.h", "")).fails(1, "kernels/v.h is new");
    check(copy("added").file("kernels/new.cu", "")).fails(1, "no image of `new`");
    check(copy("defined").manifest(&GPU.replace("A = 2", "A = 3")))
        .fails(1, "the settings of `k` for gfx90a changed");
    check(copy("limited").manifest(&format!("{GPU}\nrule = [{{ only = 'hip' }}]")))
        .fails(1, "no longer built for sm_80");
    check(copy("damaged").file("kernels/prebuilt.gpub", "junk")).fails(1, "not a .gpub");
    let excluding = p
        .read("Cargo.toml")
        .replace("edition", "exclude = ['*.gpub']\nedition");
    check(copy("excluded").file("Cargo.toml", &excluding))
        .ok()
        .says("warning: `cargo package` would leave out kernels/prebuilt.gpub");
}

#[test]
fn the_real_crate_is_measured_against_the_registrys_limit() {
    let p = prebuilt().manifest("archs = 'gfx90a'\nprebuilt = 'p.gpub'\ninclude = 'include'");
    p.exec("sh", &["-c", "head -c 11M /dev/urandom >noise"])
        .ok();
    p.gpu("prebuild")
        .ok()
        .says("the packaged crate is 11.0 MiB, over the registry's limit")
        .says("PREBUILT = { url = \"ADDRESS\", sha256 = ");
}

#[test]
fn what_cannot_be_published_is_said() {
    let p = prebuilt().manifest(
        "prebuilt = 'p.gpub'\ninclude = 'include'\n[workspace.metadata.gpu]\narchs = 'gfx90a'",
    );
    p.gpu("prebuild")
        .ok()
        .says("takes `archs` from the workspace");
    p.manifest("archs = 'gfx90a'")
        .gpu("prebuild")
        .fails(2, "add `prebuilt");
}

#[test]
fn a_generated_header_that_changes_makes_the_bundle_stale() {
    let script = |value: u32| {
        format!(
            r##"fn main() {{
            let header = std::env::var("OUT_DIR").unwrap() + "/made.h";
            std::fs::write(header, "#define MADE {value}").unwrap();
            cargo_gpu_build::build_script();
        }}"##
        )
    };
    let p = project("archs = 'gfx90a'\nprebuilt = 'p.gpub'\ninclude = '${OUT_DIR}'")
        .file(
            "kernels/k.cu",
            &format!("#include <made.h>\n{}", kernel("MADE")),
        )
        .with_listing()
        .file("build.rs", &script(1));
    p.gpu("prebuild").ok();
    let bare = p.clone().without("HIPCC");
    bare.cargo("check").ok();
    p.write("build.rs", script(2));
    bare.cargo("check")
        .exits(101)
        .says("${OUT_DIR}/made.h changed");
    bare.gpu("prebuild --check")
        .fails(1, "${OUT_DIR}/made.h changed");
}
