//! The tool, installed outside its checkout, does its main job. So does a user's own xtask.

use crate::support::{Project, REPOSITORY};

/// These tests run no kernel, so they need not wait for an optimised emulator.
const INSTALL: &str = "install --debug --config profile.dev.package.gpu-emulator.opt-level=0";

/// A copy of the repository's files as they are now, with git's own network code off.
fn copy_of_repository() -> Project {
    let p = Project::new("tool");
    p.exec(
        "sh",
        &["-c", &format!("tar -C '{REPOSITORY}' --exclude=./target --exclude=./.git --exclude=./fuzz -c . | tar -x")],
    )
    .ok();
    p.with_cargo().with_all_headers()
}

fn does_its_main_job(p: &Project, name: &str, expected_dependency: &str) {
    p.at("new").cargo(&format!("new --vcs none {name}")).ok();
    let p = p.at(&format!("new/{name}")).with_cargo();
    p.cargo("gpu-build init --arch gfx90a,sm_80").ok();
    assert!(
        p.read("Cargo.toml").contains(expected_dependency),
        "{}",
        p.read("Cargo.toml")
    );
    p.cargo("gpu-build").ok().says("Bundled 2 images");
}

#[test]
fn from_git() {
    let p = copy_of_repository().without("CARGO_NET_OFFLINE");
    p.exec(
        "sh",
        &["-c", "git init -q && git add -A && git -c user.name=test -c user.email=test@example.com commit -qm all"],
    )
    .ok();
    p.cargo(&format!(
        "{INSTALL} --locked --root {} --git file://{} cargo-gpu-build",
        p.home.display(),
        p.root.display()
    ))
    .ok();
    does_its_main_job(&p, "from-git", "git = \"file://");
}

#[test]
fn from_its_packages() {
    let p = copy_of_repository().without("CARGO_NET_OFFLINE");
    p.cargo("package --workspace --no-verify").ok();
    let unpacked = p.at("unpacked");
    for name in [
        "cargo-gpu-build",
        "gpu-bundle",
        "gpu-emulator",
        "gpu-prebuilt",
    ] {
        unpacked
            .exec(
                "tar",
                &[
                    "xf",
                    &format!("{}/package/{name}-0.1.0.crate", p.target_dir().display()),
                ],
            )
            .ok();
        assert!(
            ["LICENSE-MIT", "LICENSE-APACHE", "README.md"]
                .iter()
                .all(|file| unpacked.root.join(format!("{name}-0.1.0/{file}")).exists())
        );
    }
    let patch = |name: &str| {
        format!(
            "--config patch.crates-io.{name}.path='{}/{name}-0.1.0'",
            unpacked.root.display()
        )
    };
    let patches = ["gpu-bundle", "gpu-emulator", "gpu-prebuilt"]
        .map(patch)
        .join(" ");
    unpacked
        .cargo(&format!(
            "{INSTALL} --root {} --path cargo-gpu-build-0.1.0 {patches}",
            p.home.display()
        ))
        .ok();
    does_its_main_job(&p, "from-packages", "[patch.crates-io]");
}

#[test]
fn in_a_users_xtask_as_the_manual_shows_it() {
    let manual = std::fs::read_to_string(format!("{REPOSITORY}/docs/command-line.md")).unwrap();
    let main = manual
        .split("```rust\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap();
    assert!(include_str!("../data/users_xtask.rs").ends_with(main));
    let xtask = crate::examples::build("users_xtask");
    let p = crate::support::simple("archs = 'gfx90a'");
    p.run(&xtask, "gpu-build --kernels-only")
        .compiles(&["kernels/k.cu [gfx90a]"]);
    p.run(&xtask, "gpu-build coverage --gpu sm_80").exits(1);
}
