//! `dist`: complete, checkable, the same every time, and careful with its folder.

use gpu_bundle::Bundle;
use serde_json::Value;

use crate::oracles::comgr_finds;
use crate::support::{files_in, kernel, project, simple, tools};

#[test]
fn a_release_holds_everything_and_the_vendors_tools_read_it() {
    let p = project("archs = 'gfx90a gfx1100 gfx12-generic sm_80 sm_90a sm_100f compute_80'\nrule = [{ sources = 'kernels/sort.hip', generic = false }]")
        .file("kernels/attn/fwd.cu", &kernel("1"))
        .file("kernels/sort.hip", &kernel("2"));
    p.gpu("dist --out out --split").ok();
    p.at("crate/out")
        .exec("sha256sum", &["--check", "--strict", "SHA256SUMS"])
        .ok();
    assert_eq!(files_in(&p.root.join("out")).len(), 13);

    let fatbin = p.exec(
        tools::cuda("cuobjdump"),
        &["-lelf", "-lptx", "out/modules/attn/fwd.fatbin"],
    );
    fatbin
        .ok()
        .says("sm_80.cubin")
        .says("sm_90a.cubin")
        .says("sm_100.cubin")
        .says("sm_80.ptx");
    let listing = p.exec(tools::cuda("cuobjdump"), &["out/modules/attn/fwd.fatbin"]);
    let kinds: Vec<_> = listing
        .stdout
        .lines()
        .filter(|line| line.starts_with("Fatbin "))
        .collect();
    assert!(kinds.is_sorted(), "cubins come before PTX: {kinds:?}");
    assert_eq!(kinds.len(), 4);
    p.gpu("inspect out/modules/attn/fwd.fatbin")
        .says("sm_100f cubin");
    p.exec(
        tools::llvm("clang-offload-bundler"),
        &["--list", "--type=o", "--input=out/modules/attn/fwd.hipfb"],
    )
    .ok()
    .says("amdhsa--gfx12-generic");
    assert_eq!(
        comgr_finds(&p, "out/modules/attn/fwd.hipfb"),
        [true, true, true, false, false, true, false]
    );

    let open = |target: &str| {
        Bundle::open(p.root.join(format!("out/split/{}-{target}.gpub", p.name))).unwrap()
    };
    assert_eq!(open("sm_80").images().unwrap().len(), 1);
    for module in ["attn/fwd", "sort"] {
        assert!(
            open("gfx12-generic")
                .select(module, &"gfx1201".parse().unwrap())
                .unwrap()
                .bytes()
                .unwrap()
                .starts_with(b"\x7fELF")
        );
    }
    let manifest: Value = serde_json::from_str(&p.read("out/manifest.json")).unwrap();
    assert_eq!(
        [
            &manifest["min_runtimes"]["gfx12-generic"],
            &manifest["compilers"][1]["name"]
        ],
        ["6.4", &format!("nvcc {}", tools::nvcc_release())]
    );
    assert_eq!(manifest["images"].as_array().unwrap().len(), 11);
    assert!(
        manifest["coverage"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["gpu"] == "sm_120" && row["verdict"] == "jit")
    );
}

#[test]
fn two_folders_at_two_times_give_the_same_bytes() {
    let source = "namespace { __global__ void hidden(int *x) { *x = __FILE__[*x]; } }\nstatic void go() { hidden<<<1, 1>>>(0); }\nstatic int once = (go(), 0);";
    let p = project(
        "archs = 'gfx90a sm_80 sm_90'\nhip.force-include = 'hip/hip_runtime.h'\n\
         library.amd = { sources = 'host/*.cu', backend = 'hip' }\nlibrary.nvidia = { sources = 'host/*.cu', backend = 'cuda' }",
    );
    let p = p.file("kernels/k.cu", source).file("host/l.cu", source);
    let other = p
        .copy_to("a much/deeper folder")
        .with_cache("other-cache")
        .env("TMPDIR", p.at("other-tmp").root);
    p.gpu("dist --out out --split").ok();
    other.gpu("dist --out out --split -j1").ok();
    let first = files_in(&p.root.join("out"));
    let second = files_in(&other.root.join("out"));
    assert!(first.contains_key("lib/libamd.a") && first.contains_key("lib/libnvidia.a"));
    assert_eq!(
        first
            .keys()
            .filter(|name| first.get(*name) != second.get(*name))
            .collect::<Vec<_>>(),
        [""; 0]
    );
}

#[test]
fn a_failed_run_leaves_the_folder_whole_and_no_run_deletes_what_it_did_not_write() {
    let p = simple("archs = 'gfx90a gfx942'")
        .file("out/notes.txt", "mine")
        .file("out/split/mine.gpub", "mine");
    p.gpu("dist --out out --split").ok();
    let out = p.root.join("out");
    let split = |target: &str| format!("out/split/{}-{target}.gpub", p.name);
    let before = files_in(&out);
    p.write("kernels/new.cu", "#error");
    p.gpu("dist --out out").exits(101);
    p.write("kernels/new.cu", kernel("2"));
    p.write("out/modules/new.hipfb", "mine");
    p.gpu("dist --out out").fails(2, "new.hipfb is in the way");
    std::fs::remove_file(out.join("modules/new.hipfb")).unwrap();
    assert!(files_in(&out) == before);

    p.write(&split("gfx942"), "edited");
    p.gpu("dist --out out").ok();
    assert!(!p.root.join(split("gfx90a")).exists());
    assert_eq!(
        [
            p.read(&split("gfx942")),
            p.read("out/notes.txt"),
            p.read("out/split/mine.gpub")
        ],
        ["edited", "mine", "mine"]
    );
}

#[test]
fn another_packages_release_is_not_replaced() {
    let p = simple("archs = 'compute_80'");
    p.gpu("dist --out out").ok();
    let before = files_in(&p.root.join("out"));
    p.write("Cargo.toml", p.read("Cargo.toml").replace(&p.name, "other"));
    p.gpu("dist --out out")
        .fails(2, &format!("out holds the release of `{}`", p.name));
    assert!(files_in(&p.root.join("out")) == before);
    p.gpu("dist --out out/other").ok();
}

#[test]
fn max_size_stops_a_release_and_not_an_ordinary_build() {
    let p = simple("archs = 'gfx90a gfx942'\nmax-size = '500 B'");
    p.gpu("coverage").ok().says("is checked once");
    p.build("--release").ok();
    p.gpu("coverage").fails(1, "`max-size` is 500 B");
    p.gpu("dist --out out")
        .fails(1, "module gfx90a gfx942 total\nk ");
    assert!(!p.root.join("out").exists());
    p.gpu("dist --out out --detect")
        .fails(2, "`dist` does not take `--detect`");
}

#[test]
fn identical_images_are_stored_once() {
    let p = simple("archs = 'gfx90a sm_80'").file("kernels/twin.cu", &kernel("1"));
    p.build("").ok();
    let bundle = p.bundle();
    assert_eq!(
        (
            bundle.images().unwrap().len(),
            bundle.index().unwrap().groups.len()
        ),
        (4, 2)
    );
}

#[test]
fn a_targets_oldest_runtime_is_one_that_loads_all_of_its_images() {
    let rule = "rule = [{ sources = 'kernels/a.cu', flags = '-mcode-object-version=6' }]";
    let p = simple(&format!("archs = 'gfx90a'\n{rule}")).file("kernels/a.cu", &kernel("2"));
    p.gpu("dist --out out").ok();
    let manifest: Value = serde_json::from_str(&p.read("out/manifest.json")).unwrap();
    let [first, last] = [0, 1].map(|position| &manifest["images"][position]["min_runtime"]);
    assert!(first.as_str() > last.as_str());
    assert_eq!(&manifest["min_runtimes"]["gfx90a"], first);
}

#[test]
fn a_split_bundle_that_lacks_a_module_is_partial_wherever_it_lies() {
    let p =
        simple("archs = 'sm_80 sm_90'\nrule = [{ sources = 'kernels/new.cu', only = 'sm_90' }]")
            .file("kernels/new.cu", "__global__ void k() {}");
    p.gpu("dist --out out --split").ok();
    p.write("folder/thin.a", "!<thin>\n");
    p.run("ln", "-s ../out/split folder/linked").ok();
    p.gpu("coverage folder --gpu sm_90")
        .ok()
        .says("thin.a is left out");
    p.gpu("coverage folder --gpu sm_80")
        .exits(1)
        .says("partial");

    let edited = p
        .read("out/manifest.json")
        .replacen('{', r#"{"mine": 1,"#, 1);
    p.write("out/manifest.json", &edited);
    p.gpu("dist --out out").exits(2).says("manifest.json");
    assert_eq!(p.read("out/manifest.json"), edited);
}
