//! `--quick`.

use crate::support::launcher::launching;
use crate::support::simple;

#[test]
fn it_lowers_each_vendors_optimisation_and_the_bundle_says_so() {
    let p = simple("archs = 'gfx90a sm_80'");
    p.build("--quick -v").ok().says("-O1").says("-Ofc=max");
    p.gpu(&format!("inspect {}", p.bundle_path()))
        .ok()
        .says("was built with `--quick`");
    p.build("")
        .compiles(&["kernels/k.cu [gfx90a]", "kernels/k.cu [sm_80]"]);
    p.gpu(&format!("inspect {}", p.bundle_path()))
        .ok()
        .lacks("`--quick`");
}

#[test]
fn it_reaches_a_library_through_cargo_and_does_not_stay() {
    let p = launching("sm_80", "");
    p.gpu("run --quick -v").ok().says("--Ofast-compile=max");
    p.gpu("run")
        .prints("35\n")
        .says("Compiled host/l.cu [sm_80]");
}

#[test]
fn releases_refuse_it() {
    let p = simple("archs = 'sm_80'\nprebuilt = 'p.gpub'");
    for command in ["dist --out dist", "prebuild"] {
        p.gpu(&format!("{command} --quick"))
            .fails(2, "does not take `--quick`");
    }
    p.gpu("--shard 1/2 --quick")
        .fails(2, "a release cannot be built with `--quick`");
    p.gpu("--release --quick").exits(2);
}
