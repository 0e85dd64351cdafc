//! Which of a workspace's packages are built, and where their results go.

use crate::support::{BUILD_SCRIPT, dependencies, files_in, kernel, project, workspace};

#[test]
fn a_member_that_has_not_opted_in_keeps_its_kernels() {
    let p = workspace(&["ours", "scripted", "bare"]).file("ours/kernels/k.cu", &kernel("1"));
    p.member("ours", "archs = 'gfx90a'");
    for name in ["scripted", "bare"] {
        let manifest = format!("[package]\nname = 'unopted-{name}'\nedition = '2024'");
        p.write(&format!("{name}/Cargo.toml"), manifest);
        p.write(&format!("{name}/src/lib.rs"), "");
        p.write(
            &format!("{name}/kernels/theirs.cu"),
            "#error another tool builds this",
        );
    }
    p.write("scripted/build.rs", "fn main() {}");
    p.gpu("--workspace").compiles(&["kernels/k.cu [gfx90a]"]);
    p.gpu("--workspace --arch gfx942")
        .compiles(&["kernels/k.cu [gfx942]"]);
    p.build("--workspace --arch gfx942").compiles(&[]);
}

#[test]
fn two_versions_of_a_dependency_each_keep_their_images() {
    let p = workspace(&["app"]).file("app/src/lib.rs", "");
    let mut manifest =
        "[package]\nname = 'uses-twins'\nedition = '2024'\n[dependencies]\n".to_owned();
    for (version, target) in [(1, "gfx90a"), (2, "gfx942")] {
        let twin = format!(
            "[package]\nname = 'twin'\nversion = '{version}.0.0'\nedition = '2024'\n\
             metadata.gpu.archs = '{target}'\n{}",
            dependencies()
        );
        p.at(&format!("twin{version}"))
            .file("Cargo.toml", &twin)
            .file("build.rs", BUILD_SCRIPT)
            .file("src/lib.rs", "")
            .file("kernels/k.cu", &kernel("1"));
        manifest += &format!("v{version} = {{ package = 'twin', path = '../../twin{version}' }}\n");
    }
    p.write("app/Cargo.toml", manifest);
    p.gpu("").ok();
    let results = |folder: &str| {
        Vec::from_iter(files_in(&p.target_dir().join("gpu/debug").join(folder)).into_keys())
    };
    assert_eq!(results("twin@1.0.0"), ["gfx90a/k.hsaco", "twin.gpub"]);
    assert_eq!(results("twin@2.0.0"), ["gfx942/k.hsaco", "twin.gpub"]);
}

#[test]
fn a_workspace_gives_defaults_and_packages_are_selected_as_cargo_does() {
    let member = |name: &str, gpu: &str| {
        format!("[package]\nname = '{name}'\nedition = '2024'\n[package.metadata.gpu]\n{gpu}")
    };
    let mut p = project("").file(
        "Cargo.toml",
        "[workspace]\nmembers = ['a', 'b']\nresolver = '3'\nmetadata.gpu.archs = ['gfx90a']",
    );
    for (name, gpu) in [("a", ""), ("b", "arch = 'sm_80'")] {
        p = p
            .file(&format!("{name}/Cargo.toml"), &member(name, gpu))
            .file(&format!("{name}/src/lib.rs"), "");
        p.write(&format!("{name}/kernels/{name}.cu"), kernel("1"));
    }
    p.build("-p a")
        .compiles(&["kernels/a.cu [gfx90a]"])
        .says("from [workspace.metadata.gpu]");
    p.build("--workspace").compiles(&["kernels/b.cu [sm_80]"]);
    p.gpu("targets --manifest-path b/Cargo.toml")
        .prints("sm_80\n");
    p.build("-p c").fails(2, "no package `c`");
    // `b` names only CUDA targets, so an override is narrowed for it.
    p.build("--workspace --arch gfx90a")
        .ok()
        .says("warning: `b` is not written for hip");
    p.build("-p b --arch gfx90a,sm_80").ok().says("Narrowed");
    p.build("-p b --arch gfx90a").fails(2, "nothing to build");
    p.write("a/Cargo.toml.orig", "");
    p.gpu("targets -p a").fails(2, "no GPU targets are listed");
}

#[test]
fn all_members_jobs_run_in_one_pool() {
    // Each compiler waits for the other to have started.
    let p = workspace(&["a", "b"]).faulty_clang("touch $home/started-$$; until [ $(ls $home | grep -c started-) = 2 ]; do sleep 0.1; done; real \"$@\"").env("GPU_BUILD_TIMEOUT", "60");
    for name in ["a", "b"] {
        p.member(name, "archs = 'gfx90a'");
        p.write(&format!("{name}/kernels/{name}.cu"), kernel("1"));
    }
    p.build("--workspace -j2")
        .compiles(&["kernels/a.cu [gfx90a]", "kernels/b.cu [gfx90a]"]);
}
