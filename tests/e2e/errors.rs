//! Each mistake gets one clear message and the right exit status, and leaves earlier output whole.

use crate::support::{files_in, kernel, project, simple};

#[test]
fn mistakes_leave_earlier_output_whole() {
    let p = simple("archs = ['gfx90a']");
    p.build("").ok();
    let before = files_in(&p.root.join("target"));
    p.build("--arch gfx90")
        .fails(2, "`gfx90` is not a target")
        .says("gfx90a")
        .says("from --arch");
    p.build("--arch gfx1999").fails(2, "cannot build gfx1999");
    p.build("--target gfx90a").fails(2, "--arch gfx90a");
    p.clone()
        .without("HIPCC")
        .build("")
        .fails(2, "no HIP compiler was found");
    p.with("HIPCC", "/no/hipcc")
        .build("")
        .fails(2, "HIPCC is `/no/hipcc`");
    p.write("kernels/k.cu", kernel("nonsense"));
    p.build("")
        .fails(101, "could not compile kernels/k.cu for gfx90a")
        .says("kernels/k.cu:1:");
    std::fs::remove_file(p.root.join("kernels/k.cu")).unwrap();
    p.build("").fails(2, "has no kernel sources");
    assert!(files_in(&p.root.join("target")) == before);
}

#[test]
fn there_is_no_default_target() {
    let p = simple("");
    p.build("")
        .fails(2, "no GPU targets are listed")
        .says("--detect");
    p.build("--detect").fails(2, "no GPU was detected");
    p.build("--arch gfx1151")
        .compiles(&["kernels/k.cu [gfx1151]"]);
}

#[test]
fn manifest_errors_point_at_the_line_and_offer_the_near_miss() {
    simple("archz = ['gfx90a']").gpu("targets").fails(
        2,
        "error: unknown key `archz` in [package.metadata.gpu]\n --> Cargo.toml:6:1\n |\n6 | archz = ['gfx90a']\n | ^^^^^\n",
    ).says("did you mean `archs`");
}

#[test]
fn flags_cannot_choose_a_target_behind_our_back() {
    simple("archs = 'sm_80'\nflags = ['-arch=sm_90']")
        .build("")
        .fails(2, "list targets in `archs`");
    simple("archs = 'gfx90a'\nflags = ['-fgpu-rdc']")
        .build("")
        .fails(2, "relocatable");
}

#[test]
fn limits_are_refused_at_once() {
    let sets: String = (0..40)
        .map(|n| format!("sets.s{n} = '@s{0} @s{0}'\n", n + 1))
        .collect();
    simple(&format!("archs = '@s0'\n{sets}sets.s40 = 'sm_80'"))
        .gpu("targets")
        .fails(2, "more than 16 levels of sets");
    let many: Vec<String> = (100..400).map(|n| format!("sm_{n}")).collect();
    simple("")
        .gpu(&format!("targets --arch {}", many.join(",")))
        .fails(2, "more than 256 targets");
    simple(&format!(
        "archs = 'sm_80'\nsources = '{}'",
        "{a,b}".repeat(40)
    ))
    .gpu("targets")
    .fails(2, "more than 1024 alternatives");
    let p = project("archs = 'sm_80'");
    for n in 0..10_001 {
        p.write(&format!("kernels/{n}.cu"), "");
    }
    p.build("").fails(2, "more than 10000 sources");
}

#[test]
fn links_that_loop_or_dangle_and_files_that_cannot_be_read_are_named() {
    let link = |target: &str, name: &str| {
        let p = simple("archs = 'gfx90a'");
        std::os::unix::fs::symlink(target, p.root.join(name)).unwrap();
        p
    };
    link(".", "kernels/again")
        .build("")
        .fails(2, "again is a symbolic link loop");
    link("self.cu", "kernels/self.cu")
        .build("")
        .fails(2, "kernels/self.cu");
    link("gone", "kernels/dangling.cu")
        .build("")
        .fails(2, "kernels/dangling.cu");
    link("/dev/zero", "kernels/endless.cu")
        .build("")
        .fails(2, "not a regular file");
    let p = link("loop.h", "kernels/loop.h").file("kernels/k.cu", "#include \"loop.h\"");
    p.build("").fails(101, "loop.h");
}

#[test]
fn a_variable_in_defines_gets_advice_that_works() {
    let p = simple("archs = 'sm_80'\ndefines.TILE = '${TILE:-4}'")
        .file("kernels/k.cu", &kernel("TILE"));
    p.build("")
        .fails(101, "move the macro to `flags`, as \"-DTILE=${TILE:-4}\"");
    p.manifest("archs = 'sm_80'\nflags = '-DTILE=${TILE:-4}'")
        .build("")
        .ok();
}
