//! `init --ci`. `cargo xtask matrix workflow` runs the workflow that it writes.

use crate::support::{Project, kernel, simple, tools, workspace};

const WORKFLOW: &str = ".github/workflows/gpu-release.yml";

fn new_commit_of_the_tool(p: &Project) -> String {
    let commit =
        "-C ../tool -c user.name=t -c user.email=t@example.org commit -q --allow-empty -m more";
    p.run("git", commit).ok();
    p.run("git", "-C ../tool rev-parse HEAD")
        .ok()
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn the_compilers_in_use_are_pinned_so_a_release_still_builds() {
    let p = simple("archs = 'gfx90a'\nprograms.nvidia = 'sm_80'");
    let (url, _) = p.repository_of_the_tool();
    let cuda = tools::nvcc_release();
    let cuda = cuda.rsplit_once('.').unwrap().0;
    p.gpu(&format!("init --ci --git {url}"))
        .says(&format!("cuda@{cuda}, and the tool to commit"))
        .says("runners may not be able to fetch");
    p.gpu("dist --out out --kernels-only").ok();

    let p = p.manifest("archs = 'gfx90a sm_80'").without("HIPCC NVCC");
    p.gpu(&format!("init --ci --git {url}"))
        .says("Pinned hip@10, cuda@13,");
}

#[test]
fn a_later_run_updates_the_workflow_unless_it_has_been_edited() {
    let p = workspace(&["a"]);
    let first = p.member("a", "archs = 'compute_80'");
    p.write("a/kernels/k.cu", kernel("1"));
    p.run("git", "init -q").ok();
    let (url, commit) = p.repository_of_the_tool();
    let init = |more: &str| p.gpu(&format!("init --ci -p {first} {more}"));
    init(&format!("--git {url}")).ok();
    let plain = p.read(WORKFLOW);
    assert!(!plain.contains("lfs") && !plain.contains("submodules") && !plain.contains("prebuild"));
    init("").says("was set up already");

    // A second crate takes the first one's pins, though the tool's repository has moved on.
    let newer = new_commit_of_the_tool(&p);
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml").replace("\"a\"", "'a', 'b'"),
    );
    p.member("b", "archs = 'compute_80'\nprebuilt = 'k.gpub'");
    p.write("b/kernels/k.cu", kernel("2"));
    p.write("b/.gitattributes", "*.gpub filter=lfs\n");
    p.write(".gitmodules", "");
    init("").says(&commit);
    let second = p.read("b/Cargo.toml");
    assert!(!second.contains("path =") && second.matches(&commit).count() == 2);
    assert!(second.contains("toolchain = { cuda = "));
    for part in [
        "lfs: true",
        "submodules: recursive",
        "prebuild --workspace --check",
    ] {
        assert!(p.read(WORKFLOW).contains(part), "{part}");
    }

    let generated = p.read(WORKFLOW);
    let edited = generated.replace("master", "trunk");
    p.write(WORKFLOW, &edited);
    init(&format!("--git {url}")).says("is kept").says(&commit);
    assert_eq!([p.read(WORKFLOW), p.read("b/Cargo.toml")], [edited, second]);

    // Line ends are a checkout's doing, and no edit.
    p.write(WORKFLOW, generated.replace('\n', "\r\n"));
    init(&format!("--git {url}")).lacks("is kept");
    for file in [WORKFLOW, "a/Cargo.toml", "b/Cargo.toml"] {
        assert!(p.read(file).contains(&newer) && !p.read(file).contains(&commit));
    }
}

#[test]
fn the_workflow_gets_the_features_that_the_kernels_need() {
    let p = simple("archs = 'compute_80'\ncuda.feature = 'cuda'\n[features]\ncuda = []");
    let (url, _) = p.repository_of_the_tool();
    p.gpu(&format!("init --ci --git {url}"))
        .fails(2, "with `--features`");
    p.gpu(&format!("init --ci --git {url} --features cuda"))
        .ok();
    let test = format!("test --workspace --features={}/cuda --emulate", p.name);
    assert!(p.read(WORKFLOW).contains(&test));
    p.gpu("init --ci --features nope")
        .fails(2, "has the feature `nope`");
}

#[test]
fn a_later_run_keeps_the_features_the_workspace_and_the_commit() {
    let p = simple("archs = 'compute_80'\ntoolchain.cuda = '13'\n[features]\nfast = []");
    p.run("git", "init -q ..").ok();
    let (url, commit) = p.repository_of_the_tool();
    p.gpu(&format!("init --ci --git {url} --features fast"))
        .ok();
    let workflow = || p.read(&format!("../{WORKFLOW}"));
    let first = workflow();
    p.gpu("init --ci").says("was set up already");

    p.gpu("init --prebuilt").ok();
    assert_eq!(p.read("Cargo.toml").matches(&commit).count(), 3);

    p.run("cp", "-r . ../other").ok();
    p.gpu("init --ci --manifest-path ../other/Cargo.toml")
        .says("is for another workspace");
    assert_eq!(workflow(), first);
}

#[test]
fn a_checkout_within_the_repository_is_named_by_relative_paths() {
    let p = simple("archs = 'compute_80'\ntoolchain.cuda = '13'");
    for folder in ["", "/bundle", "/prebuilt"] {
        p.write(&format!("../tool{folder}/Cargo.toml"), "");
    }
    p.run("git", "init -q").ok();
    p.gpu("init --ci --path ../tool")
        .fails(2, "not a checkout within the repository");

    std::fs::rename(p.root.join(".git"), p.root.join("../.git")).unwrap();
    p.gpu("init --ci --path ../tool").ok();
    assert!(p.read("Cargo.toml").contains(r#"path = "../tool/bundle""#));
    let workflow = p.read(&format!("../{WORKFLOW}"));
    assert!(workflow.contains("--path=./tool") && workflow.contains("WORKSPACE: './crate'"));
}
