//! `coverage`: knowing where an artifact runs before it ships.

use serde_json::json;

use crate::support::{Project, kernel, project, simple};

#[test]
fn the_runtime_that_is_needed_has_rocms_number_and_is_not_guessed() {
    let p = Project::new("nothing");
    for (gpu, target, needed) in [
        ("gfx1250", "gfx1250", json!("7.14")),
        ("gfx1250", "gfx12-5-generic", json!("10.1")),
        ("gfx1154", "gfx11-generic", json!(null)),
    ] {
        let args = format!("coverage --message-format json --arch {target} --gpu {gpu}");
        let rows = p.gpu(&args).ok().json("gpu-coverage");
        let row = rows.iter().find(|row| row["gpu"] == gpu).unwrap();
        assert_eq!(row["min_runtime"], needed);
    }
}

#[test]
fn specific_and_generic_targets_together() {
    let p = project(
        r#"archs = "gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1200 gfx1201 gfx9-4-generic gfx10-3-generic gfx11-generic gfx12-generic"
        rule = [{ sources = "kernels/sort.hip", generic = false }]"#,
    )
    .file("kernels/add.hip", &kernel("1"))
    .file("kernels/sort.hip", &format!("#ifdef __gfx11_generic__\n#error faulty\n#endif\n{}", kernel("2")));
    p.gpu("coverage")
        .ok()
        .says("gfx1101 gfx11-generic not built")
        .says("gfx950 gfx9-4-generic")
        .lacks("gfx90a gfx9");
    p.gpu("--dry-run")
        .says("has `generic = false`: built for gfx1200, gfx1201");

    let overlaps = |args: &str| {
        let run = p.gpu(&format!("coverage --message-format json {args}"));
        run.ok().json("gpu-overlap")
    };
    assert_eq!(overlaps("").len(), 7);

    let fewer = "--arch gfx1100,gfx11-generic";
    p.build(fewer).ok();
    let bundle = p.bundle();
    assert_eq!(
        overlaps(fewer)[0]["bytes"],
        bundle
            .get("add", "gfx1100".parse().unwrap())
            .unwrap()
            .bytes()
            .unwrap()
            .len()
    );
    let chosen = |module: &str, gpu: &str| {
        bundle
            .select(module, &gpu.parse().unwrap())
            .unwrap()
            .target()
            .to_string()
    };
    assert_eq!(
        [
            chosen("add", "gfx1100"),
            chosen("add", "gfx1151"),
            chosen("sort", "gfx1151")
        ],
        ["gfx1100", "gfx11-generic", "gfx1151"]
    );
    assert!(
        !p.images()
            .iter()
            .any(|image| image.starts_with("sort") && image.ends_with("generic"))
    );
}

#[test]
fn blackwell_gets_only_ptx() {
    let rule = "rule = [{ sources = 'kernels/hopper.cu', only = 'sm_90a' }]";
    let p = simple(&format!("archs = '7.5 8.0+PTX 9.0a'\n{rule}"))
        .file("kernels/hopper.cu", &kernel("2"))
        .without("NVCC");
    p.gpu("coverage")
        .ok()
        .says("sm_120 Blackwell: RTX 50xx, RTX PRO 6000 jit compute_80 -\n no - - hopper")
        .says("No image runs on sm_50");
    let rows = p
        .gpu("coverage --gpu sm_100 --message-format json")
        .exits(1)
        .json("gpu-coverage");
    let brief: Vec<_> = rows
        .iter()
        .map(|row| json!([row["gpu"], row["module"], row["verdict"], row["image"]]))
        .collect();
    assert_eq!(
        brief,
        [
            json!(["sm_100", "hopper", "no", null]),
            json!(["sm_100", "k", "jit", "compute_80"])
        ]
    );

    let p = p.manifest(&format!(
        "archs = '7.5 8.0+PTX 9.0a'\nrequire = ['sm_120', 'sm_86']\n{rule}"
    ));
    p.gpu("coverage")
        .fails(1, "no machine code for sm_120\n")
        .says("add \"sm_120\" to `archs`; that takes CUDA 12.8 or later");
    p.gpu("dist --out out")
        .fails(1, "no machine code for sm_120");
    // A module that a rule leaves out is reported, and is no failure.
    p.gpu("coverage --arch 80,120").ok().says("hopper");
}

#[test]
fn a_bare_list_needs_no_package() {
    let p = Project::new("nothing").without("HIPCC NVCC");
    p.gpu("coverage --arch sm_80 --gpu 8.7")
        .exits(1)
        .says("Jetson Orin no")
        .says("a Jetson might not run")
        .says("sm_87 or PTX");
    let row = p
        .gpu("coverage --arch compute_52 --gpu 8.6 --message-format json")
        .exits(1)
        .json("gpu-coverage")
        .remove(0);
    assert_eq!(
        json!([row["module"], row["verdict"], row["image"]]),
        json!([null, "jit", "compute_52"])
    );
    p.gpu("coverage --arch gfx90a:xnack+ --gpu gfx90a")
        .fails(1, "no machine code for gfx90a:xnack-\n");
    p.gpu("coverage --arch gfx90a:xnack+,gfx90a:xnack- --gpu gfx90a")
        .ok();
}

#[test]
fn a_bundle_says_which_driver_each_image_needs() {
    let p = simple("archs = ['sm_86', 'compute_86']\nrequire = 'sm_120'");
    p.build("").ok();
    let file = p.bundle_path();
    p.at("elsewhere")
        .gpu(&format!("coverage {file}"))
        .ok()
        .says("L40 compatible sm_86 driver 580")
        .says("jit compute_86 driver 580");
    p.gpu(&format!("coverage {file} --gpu sm_80"))
        .fails(1, "sm_80");
}

#[test]
fn a_backend_that_a_feature_switches_off_is_never_passed_over_in_silence() {
    let gpu =
        "archs = 'gfx90a sm_80'\nrequire = 'sm_86'\nhip.feature = 'hip'\ncuda.feature = 'cuda'";
    let p = simple(&format!("{gpu}\n[features]\nhip = []\ncuda = []"));
    for command in ["coverage", "dist --out dist", "--kernels-only"] {
        p.gpu(command)
            .fails(2, "nothing to build")
            .says("the feature `cuda` is off");
    }
    p.gpu("coverage -F hip")
        .ok()
        .says("`require` is not checked for sm_86");
    p.gpu("coverage -F hip --gpu sm_80")
        .fails(1, "turn the feature `cuda` on for sm_80")
        .lacks("to `archs`");
    p.gpu("coverage -F hip,cuda")
        .ok()
        .lacks("warning")
        .lacks("Skipping");
    p.gpu("coverage --gpu compute_80")
        .exits(2)
        .lacks("did you mean `compute_80`");
}

#[test]
fn a_package_without_kernels_points_to_the_member_that_has_them() {
    let p = simple("archs = 'sm_80'\n[workspace]\nmembers = ['app']")
        .file(
            "app/Cargo.toml",
            "[package]\nname = 'app'\nedition = '2024'",
        )
        .file("app/src/lib.rs", "");
    p.gpu("coverage -p app")
        .fails(2, &format!("as with `-p {}`", p.name));
    p.gpu("targets -p app --arch sm_90").prints("sm_90\n");
}

#[test]
fn a_listed_target_with_no_image_is_a_warning_and_fails_a_requirement() {
    let p = project("archs = 'gfx90a sm_80'").file("kernels/k.hip", &kernel("1"));
    p.build("").ok().says_once("has no image for sm_80");
    p.gpu(&format!("coverage {} --gpu sm_80", p.bundle_path()))
        .fails(1, "no machine code for sm_80");
    p.gpu("coverage --gpu sm_86")
        .fails(1, "sm_80 is listed, but nothing is built for it");
    let p = p.manifest("archs = 'gfx90a sm_80'\nrequire = 'sm_80'");
    p.gpu("dist --out out")
        .fails(1, "no machine code for sm_80");
}

#[test]
fn dynamic_shared_memory_needs_the_runtime_that_knows_its_hidden_argument() {
    let body = kernel("tile[*out] + __builtin_amdgcn_workgroup_size_x()");
    let source = format!("extern __shared__ int tile[];\n{body}");
    let p = project("archs = 'gfx90a'").file("kernels/k.hip", &source);
    p.build("").ok();
    for file in [p.bundle_path(), p.result("gfx90a/k.hsaco")] {
        p.gpu(&format!("coverage {file} --gpu gfx90a"))
            .says("ROCm 6.1");
    }
}
