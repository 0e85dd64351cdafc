//! What real crates' old build scripts did, said in the manifest.

use super::*;
use crate::manifest::Runtime;

fn targets(manifest: &'static str, env: &'static [(&str, &str)]) -> (String, Vec<String>) {
    let case = Case {
        env,
        ..case(manifest, "kernels/k.cu")
    };
    let (plan, _, list) = case.try_plan_with_list().unwrap();
    (text::list(plan.targets), list.warnings)
}

#[test]
fn a_compute_capability_keeps_the_variant_that_the_manifest_lists() {
    let cap = &[("CUDA_COMPUTE_CAP", "90")];
    for (manifest, expected) in [
        (
            "archs-from = 'CUDA_COMPUTE_CAP'\narchs = 'sm_80 sm_90a'",
            "sm_90a",
        ),
        (
            "archs-from = 'CUDA_COMPUTE_CAP'\narchs = 'sm_90 sm_90a'",
            "sm_90, sm_90a",
        ),
        (
            "archs-from = 'CUDA_COMPUTE_CAP'\narchs = 'sm_80 sm_100a'",
            "sm_90",
        ),
        (
            "archs-from = 'CUDA_COMPUTE_CAP'\narchs = 'detect'\nsets.best = 'sm_90a'",
            "sm_90a",
        ),
    ] {
        assert_eq!(targets(manifest, cap), (expected.into(), vec![]));
    }
}

#[test]
fn a_variable_that_can_spell_the_variant_is_obeyed_with_a_warning() {
    let manifest = "archs-from = 'CUDAARCHS'\narchs = 'sm_90a'";
    let (list, warnings) = targets(manifest, &[("CUDAARCHS", "90-real")]);
    assert_eq!(list, "sm_90");
    assert!(warnings[0].contains("name sm_90a there"), "{warnings:?}");
    assert_eq!(targets(manifest, &[("CUDAARCHS", "90a")]).1, [""; 0]);
}

#[test]
fn a_variable_may_have_anothers_dialect() {
    let env = &[("MINE", "80,90")];
    let cmake = targets("archs = '80+PTX'\narchs-from = 'MINE as CUDAARCHS'", env);
    assert_eq!(
        cmake,
        ("sm_80, sm_90, compute_80, compute_90".into(), vec![])
    );
    let ours = targets("archs = '80+PTX'\narchs-from = 'MINE as GPU_ARCHS'", env);
    assert_eq!(ours, ("sm_80, sm_90".into(), vec![]));
    let (_, warnings) = targets("archs = '80+PTX'\narchs-from = 'MINE'", env);
    assert!(warnings[0].contains("MINE names no PTX"), "{warnings:?}");
    case("archs-from = 'MINE as CUDAARCH'", "").fails("how the variable `CUDAARCH` spells");
}

#[test]
fn a_feature_may_choose_the_list_and_an_override_still_wins() {
    let manifest = "archs = 'detect'\nrule = [{ feature = 'all', archs = 'sm_75 sm_80' }]\n\
                    [features]\nall = []";
    let with = |features, env| Case {
        features,
        env,
        gpus: "sm_86",
        ..case(manifest, "kernels/k.cu")
    };
    assert_eq!(with("", &[]).units(), ["kernels/k.cu: sm_86"]);
    assert_eq!(with("all", &[]).units(), ["kernels/k.cu: sm_75, sm_80"]);
    assert_eq!(
        with("all", &[("GPU_ARCHS", "sm_90")]).units(),
        ["kernels/k.cu: sm_90"]
    );
    case("rule = [{ targets = 'sm_80', archs = 'sm_90' }]", "").fails("cannot have `targets`");
}

#[test]
fn a_target_that_the_toolkit_rules_out_leaves_the_list_without_a_warning() {
    let manifest = "archs = 'sm_70 sm_80'\n\
                    rule = [{ targets = '<sm_75', toolkit = '>=13', skip = true }]";
    let plan = case(manifest, "kernels/k.cu").plan();
    assert_eq!(
        (text::list(plan.targets), plan.warnings),
        ("sm_80".into(), vec![])
    );
}

#[test]
fn a_macro_may_have_the_targets_number() {
    let values = |manifest| {
        let plan = case(manifest, "l.cu").plan();
        let source = &plan.libraries[0].sources[0];
        let of_units = source.row.units.iter().map(|unit| &*unit.settings);
        let all = of_units.chain([&source.host_settings]);
        (
            text::list(all.map(|it| &it.defines["N"])),
            source.host_alternatives.len(),
        )
    };
    macro_rules! with_macro {
        ($more:literal) => {
            concat!(
                "defines.N = '${GPU_TARGET_NUMBER}0'\nlibrary.l.sources = 'l.cu'\n",
                $more
            )
        };
    }
    assert_eq!(
        values(with_macro!("archs = '86+PTX'")),
        ("860, 860, 860".into(), 0)
    );
    assert_eq!(
        values(with_macro!("archs = 'sm_90a compute_80'")),
        ("900, 800, 800".into(), 1)
    );
    assert_eq!(
        values(with_macro!(
            "archs = 'sm_80 sm_90'\nrule = [{ targets = '>=sm_90', host = true }]"
        )),
        ("800, 900, 900".into(), 0)
    );
    assert_eq!(
        values(with_macro!("archs = 'gfx90a:xnack+ gfx10-3-generic'")).0,
        "90a0, 1030, 90a0"
    );
}

#[test]
fn the_targets_number_reaches_only_code_that_has_a_target() {
    let manifest = "archs = 'sm_80'\ndefines = { N = '${GPU_TARGET_NUMBER}', M = 1 }\n\
                    library.l.host-sources = 'l.c'";
    let plan = case(manifest, "l.c").plan();
    let defines = &plan.libraries[0].plain_sources[0].host_settings.defines;
    assert_eq!(text::list(defines.keys()), "M");
    case(
        "archs = 'sm_80'\nflags = '-DN=${GPU_TARGET_NUMBER}'",
        "kernels/k.cu",
    )
    .fails("only `defines` can have");
}

#[test]
fn the_runtime_and_linked_archives_may_come_from_variables() {
    let manifest = "archs = 'sm_80'\n[package.metadata.gpu.library.l]\nsources = 'l.cu'\n\
                    runtime = '${HOW:-static}'\nlink = ['${DIR:-vendor}/libv.a', '${MORE:-}']";
    let with = |env| Case {
        env,
        ..case(manifest, "l.cu")
    };
    let plan = with(&[("HOW", "shared"), ("MORE", "gomp")]).plan();
    let library = &plan.libraries[0];
    assert_eq!(library.runtime, Some(Runtime::Shared));
    assert_eq!(
        Vec::from_iter(library.link.iter().map(|it| it.library.clone())),
        [
            LinkedLibrary::Archive(plan.root.join("vendor/libv.a")),
            LinkedLibrary::Named("gomp".into())
        ]
    );
    assert_eq!(with(&[]).plan().libraries[0].link.len(), 1);
    with(&[("HOW", "dynamic")]).fails("it is `dynamic`");
}

#[test]
fn keys_that_contradict_each_other_are_refused() {
    case(
        "library.l = { sources = 'l.cu', lto = true, rdc = false }",
        "",
    )
    .fails("remove `rdc");
    case("library.l = { host-sources = 'l.c', rdc = true }", "").fails("is plain C and C++");
    case(
        "library.l = { host-sources = 'l.c', flags = '-fopenmp' }",
        "",
    )
    .fails("write `host-flags`");
}

#[test]
fn two_backends_with_features_are_told_to_turn_one_off() {
    let manifest = "archs = 'gfx90a sm_80'\nlibrary.l.sources = 'l.cu'\nhip.feature = 'rocm'\n\
                    cuda.feature = 'cuda'\n[features]\nrocm = []\ncuda = []";
    let both = Case {
        features: "rocm cuda",
        ..case(manifest, "l.cu")
    };
    both.fails("turn on only one of the features `cuda`, `rocm`");
}
