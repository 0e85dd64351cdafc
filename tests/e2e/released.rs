//! What a release has written stays valid. The literal hashes follow from `docs/bundle-format.md`:
//! never update them.

use gpu_bundle::Bundle;

use crate::support::scripts::Script;
use crate::support::{Project, REPOSITORY, tools};

const PREBUILT: &str = "kernels/prebuilt.gpub";

fn released_crate() -> Project {
    let p = Project::new("released");
    let fixture = format!("{REPOSITORY}/tests/data/released-crate/.");
    p.exec("cp", &["-r", &fixture, "."]).ok();
    let headers = p.at("headers").root;
    p.env("LEVEL", "3").env("EXTRA_HEADERS", headers)
}

/// A crate with `prebuilt.lock` in format 1, bindings, and a library on the shared runtime.
fn released_library() -> Project {
    let mut p = Project::new("released").without("HIPCC NVCC");
    p.name = "released-library".to_owned();
    let fixture = format!("{REPOSITORY}/tests/data/released-library/.");
    p.exec("cp", &["-r", &fixture, "."]).ok();
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml").replace("../../..", REPOSITORY),
    );
    p
}

#[test]
fn a_released_lock_with_bindings_and_a_library_builds_and_runs_with_no_compiler() {
    let runtime = tools::installed("cuda13/nvidia/cu13/lib");
    let p = released_library()
        .with_cargo()
        .env("LD_LIBRARY_PATH", runtime);
    p.gpu("prebuild --check").ok();
    p.cargo("run").prints("sm_80 8 32\n");
    p.cargo("run --features from-source").prints("sm_80 8 32\n");
}

#[test]
fn a_released_file_is_stale_for_inputs_that_it_did_not_record() {
    let p = released_library();
    Script::Engine.run(&p.with("TUNING", "a"), &[]).passes();
    for (name, value) in [
        ("TUNING", "b"),
        ("NVCC_APPEND_FLAGS", "-DA"),
        ("CXXFLAGS", "-DA"),
    ] {
        let p = p.with(name, value);
        p.gpu("prebuild --check").fails(1, name);
        for script in Script::BOTH {
            script.run(&p, &[]).fails(name);
        }
    }
}

fn unit_properties(p: &Project) -> Vec<(String, String)> {
    let bundle = Bundle::open(p.root.join(PREBUILT)).unwrap();
    let mut properties = bundle.index().unwrap().properties.clone();
    properties.retain(|(key, _)| key.starts_with("unit:"));
    properties
}

#[test]
fn a_released_prebuilt_bundle_is_embedded_with_no_compiler() {
    let p = released_crate().without("HIPCC NVCC").with_cargo();
    let dependencies = format!(
        "[dependencies]\ngpu-bundle.path = '{REPOSITORY}/bundle'\n\
         [build-dependencies]\ncargo-gpu-build = {{ path = '{REPOSITORY}', default-features = false }}\n"
    );
    p.write("Cargo.toml", p.read("Cargo.toml") + &dependencies);
    p.cargo("run").prints(
        "attn/fwd gfx90a 4488\nattn/fwd sm_80 3112\nattn/fwd compute_80 522\n\
         fill gfx90a 4496\nfill sm_80 3112\nfill compute_80 518\n",
    );
}

#[test]
fn a_released_prebuilt_bundle_is_fresh_until_a_setting_changes() {
    let p = released_crate().without("HIPCC NVCC");
    p.gpu("prebuild --check").ok().says("Fresh");
    p.with("LEVEL", "4")
        .gpu("prebuild --check")
        .fails(1, "the settings of `fill` for gfx90a changed");
}

#[test]
fn a_new_prebuilt_bundle_records_the_released_fingerprints() {
    let p = released_crate().with_all_headers();
    let released = unit_properties(&p);
    assert!(released.contains(&("unit:fill gfx90a".into(), "ce4532ce5a8c6c1d".into())));
    std::fs::remove_file(p.root.join(PREBUILT)).unwrap();
    p.gpu("prebuild").ok();
    assert_eq!(unit_properties(&p), released);
}
