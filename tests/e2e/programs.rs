//! `dist` with `programs`, and with several packages.

use serde_json::Value;

use crate::support::{Project, kernel, simple, workspace};

/// The release profile would compile the engine again.
const DIST: &str = "dist --out out --profile dev";
const USES_KERNELS: &str =
    r#"for image in gpu::BUNDLE.images().unwrap() { println!("{}", image.target()); }"#;

fn targets_in(p: &Project, file: &str) -> Vec<String> {
    let run = p.gpu(&format!("inspect {file} --message-format json")).ok();
    let images = run.json("gpu-inspect").into_iter();
    images
        .map(|image| image["target"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn each_program_holds_its_own_sets_images_and_libraries() {
    // The prebuilt file could serve the first set, and would bring both targets with it.
    let p = simple(
        "archs = 'gfx90a sm_80'\nprebuilt = 'k.gpub'\nsets.instinct = 'gfx90a'\n\
         library.l = { sources = 'host/l.cu', backend = 'cuda', feature = 'launchers' }\n\
         programs = { amd = '@instinct', nvidia = { archs = 'sm_80', features = 'launchers' } }\n\
         [features]\nlaunchers = []",
    )
    .file(
        "host/l.cu",
        "static __global__ void l() {}\nextern \"C\" void go() { l<<<1, 1>>>(); }",
    )
    .with_program(USES_KERNELS);
    p.gpu("prebuild").says("cannot be published until");
    p.gpu(DIST)
        .lacks("Compiled kernels/k.cu")
        .says_once("Compiled host/l.cu [sm_80]");
    let program = |set: &str| format!("out/programs/{set}/{}", p.name);
    p.exec(p.root.join(program("amd")), &[]).prints("gfx90a\n");
    assert_eq!(targets_in(&p, &program("amd")), ["gfx90a"]);
    assert_eq!(targets_in(&p, &program("nvidia")), ["sm_80", "sm_80"]);
    let sums = p
        .at("crate/out")
        .run("sha256sum", "--check --strict SHA256SUMS");
    sums.says(&format!("programs/nvidia/{}: OK", p.name));
    let manifest: Value = serde_json::from_str(&p.read("out/manifest.json")).unwrap();
    assert_eq!(manifest["programs"][1]["targets"][0], "sm_80");
    assert_eq!(manifest["programs"][1]["files"][0], program("nvidia")[4..]);
    p.gpu("coverage out --gpu gfx90a,sm_80").ok();

    p.write("src/main.rs", "fn main() {}");
    p.gpu(DIST).fails(2, "does not hold the bundle");
    p.gpu("dist --out out --kernels-only").ok();
    assert!(!p.root.join("out/programs").exists());
}

#[test]
fn a_workspace_is_released_with_the_binary_of_another_member() {
    let p = workspace(&["a", "b", "app"]);
    let app = format!("{}_app", p.name);
    let set = |keys: &str| {
        p.member(
            "a",
            &format!("archs = 'gfx90a'\nprograms.all = {{ {keys} }}"),
        )
    };
    let a = set("archs = 'gfx90a'");
    let b = p.member("b", "archs = 'gfx90a gfx942'\nprebuilt = 'k.gpub'");
    p.write("a/kernels/k.cu", kernel("1"));
    p.write("b/kernels/k.cu", kernel("1"));
    let dependencies = format!("{a}.path = '../a'\n{b}.path = '../b'");
    let manifest =
        format!("[package]\nname = '{app}'\nedition = '2024'\n[dependencies]\n{dependencies}");
    p.write("app/Cargo.toml", manifest);
    p.write(
        "app/src/main.rs",
        format!(
            "fn main() {{ {{ use {a} as gpu; {USES_KERNELS} }} use {b} as gpu; {USES_KERNELS} }}"
        ),
    );
    p.gpu(&format!("prebuild -p {b}")).ok();

    p.gpu("dist --workspace --out out")
        .fails(2, "--out 'out/{package}'");
    let dist = || p.gpu("dist --workspace --out out/{package} --profile dev");
    dist().fails(2, &format!("bins = [\"{app}\"]"));
    set("archs = 'gfx90a', bins = 'nothing'");
    dist().fails(2, "has no binary `nothing`");
    set(&format!("archs = 'detect', bins = '{app}'"));
    dist().fails(2, "detected list");
    set(&format!("archs = 'gfx90a', bins = '{app}'"));
    dist().ok();
    // The dependency's prebuilt file would have brought gfx942 too.
    p.exec(p.root.join(format!("out/{a}/programs/all/{app}")), &[])
        .prints("gfx90a\ngfx90a\n");
    assert!(p.root.join(format!("out/{b}/{b}.gpub")).exists());

    // The second package fails, so the first keeps its earlier release too.
    let kernels = || p.gpu("dist --workspace --kernels-only --out of-{package}");
    kernels().ok();
    let sums = p.read(&format!("of-{a}/SHA256SUMS"));
    p.write("a/kernels/k.cu", kernel("2"));
    p.write("b/kernels/k.cu", kernel("nonsense"));
    kernels().exits(101);
    assert_eq!(p.read(&format!("of-{a}/SHA256SUMS")), sums);
}

#[test]
fn a_summary_of_coverage_has_only_the_gpus_that_have_changed() {
    let p = simple("archs = 'gfx90a'");
    p.gpu("dist --out old").ok();
    p.gpu("dist --out new --arch gfx942").ok();
    let summary = p
        .gpu("coverage new --against old --message-format markdown")
        .exits(1)
        .stdout;
    let table = "\n| GPU | before | now |\n|---|---|---|\n| gfx90a | native | no |\n| gfx942 | no | native |\n";
    assert!(summary.starts_with(table), "{summary}");
}
