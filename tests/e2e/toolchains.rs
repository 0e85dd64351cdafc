//! `toolchain`, pins and the lock, with the real pip and uv, and a local index.

use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

use crate::support::{Project, Run, TOOL, compilers, files_in, simple, tools, workspace};

const PINNED: &str = "archs = 'gfx90a'\ntoolchain.hip = '7.14'";

fn published(gpu: &str) -> Project {
    let p = simple(gpu).with_amds_index();
    p.publish_small_rocm("7.14.0", "");
    p
}

fn installed(gpu: &str) -> Project {
    let p = published(gpu);
    p.gpu("toolchain install").ok();
    p
}

#[test]
fn a_build_names_the_command_and_installs_nothing() {
    let p = published(PINNED);
    p.build("")
        .fails(2, "the pinned toolchain hip@7.14 is not installed")
        .says("cargo gpu-build toolchain install");
    assert!(!p.home.join("downloads").exists());
}

#[test]
fn with_no_pin_and_no_compiler_a_build_and_doctor_name_the_command() {
    let p = published("archs = 'gfx90a sm_80'");
    p.build("--backend hip").fails(2, "toolchain install hip");
    p.gpu("doctor")
        .exits(2)
        .says("toolchain install hip")
        .says("toolchain install cuda");
}

#[test]
fn an_install_locks_its_files_and_a_build_uses_it() {
    let p = published(PINNED).without_uv();
    p.gpu("toolchain install")
        .ok()
        .says("Installed hip@7.14.0 (")
        .says("Licences");
    assert_locks_this_machines_wheel(&p);
    p.build("-v").ok().says("(pinned by `toolchain`)");
    assert_eq!(p.images(), ["k gfx90a"]);
}

fn assert_locks_this_machines_wheel(p: &Project) {
    let wheel = "../index/rocm-sdk-core/rocm_sdk_core-7.14.0-py3-none-linux_x86_64.whl";
    let hash = p.exec("sha256sum", &[wheel]).ok().stdout;
    assert!(p.read("gpu-build.lock").contains(&hash[..64]));
}

#[test]
fn each_uv_alone_locks_the_right_wheel_whether_or_not_the_index_has_hashes() {
    let mut p = published(PINNED).with_only_uv("uv-old/0.6.14/bin/uv");
    p.gpu("toolchain install --from amd")
        .says("Installed hip@7.14.0");
    for uv in ["uv-old/0.6.14", "uv-old/0.8.22", "uv-old/0.10.0", "uv"] {
        p = p.with_only_uv(&format!("{uv}/bin/uv"));
        // Another hash would name another toolchain, which would not be fresh.
        for user in [&p, &p.with_hashes_in_index()] {
            user.gpu("toolchain install --update --from amd")
                .says("Fresh hip@7.14.0");
        }
    }
    assert_locks_this_machines_wheel(&p);
}

#[test]
fn pip_does_what_uv_cannot_and_both_are_quoted_if_neither_can() {
    let p = published(PINNED).without_uv();
    p.script("bin/uv", "echo 'no Python was found' >&2; exit 2");
    p.gpu("toolchain install")
        .says("pip3 was used, because uv failed: no Python was found")
        .says("Installed hip@7.14.0");
    assert_locks_this_machines_wheel(&p);
    p.script("bin/pip3", "echo 'no route' >&2; exit 1");
    p.gpu("toolchain install --update --from amd")
        .fails(2, "no Python was found")
        .says("no route");
}

#[test]
fn the_next_conda_client_is_asked_when_one_fails() {
    let p = Project::new("nothing").with_amds_index();
    for name in ["micromamba", "mamba", "conda"] {
        p.script(
            &format!("bin/{name}"),
            &format!("echo '{name} is broken' >&2; exit 1"),
        );
    }
    p.gpu("toolchain install cuda --from conda-forge")
        .fails(2, "micromamba is broken")
        .says("conda is broken");
}

#[test]
fn a_later_install_gets_the_locked_files_until_they_are_updated() {
    let p = installed(PINNED).without_uv();
    let lock = p.read("gpu-build.lock");
    p.publish_small_rocm("7.14.1", "");
    p.gpu("toolchain remove hip").ok();
    p.gpu("toolchain install").ok().says("Installed hip@7.14.0");
    assert_eq!(p.read("gpu-build.lock"), lock);
    p.gpu("toolchain install --update")
        .ok()
        .says("Installed hip@7.14.1");
    assert!(!p.read("gpu-build.lock").contains("7.14.0"));
}

#[test]
fn a_build_uses_the_locked_files_and_not_newer_ones() {
    let p = installed(PINNED);
    p.publish_small_rocm("7.14.1", "");
    p.at("elsewhere")
        .gpu("toolchain install hip@7.14 --update")
        .ok();
    p.build("-v").ok().says("hip-7.14.0-");
}

#[test]
fn a_changed_file_is_refused_and_leaves_nothing() {
    let p = installed(PINNED);
    let lock = p.read("gpu-build.lock");
    p.gpu("toolchain remove hip@7.14").ok();
    p.publish_small_rocm("7.14.0", "# changed");
    let refuses = |p: &Project| {
        p.with("UV_NO_CACHE", "1")
            .gpu("toolchain install")
            .fails(2, "a download does not have the sha256 that is expected")
            .says("--update")
            .lacks("pip has run");
        assert!(p.toolchain_folders().is_empty());
        assert_eq!(p.read("gpu-build.lock"), lock);
    };
    let pip = p.read("../bin/pip3");
    let p = p.with_only_uv("uv/bin/uv");
    refuses(&p);
    let p = p.with_only_uv("uv-old/0.6.14/bin/uv");
    refuses(&p);
    // pip checks the hash too when it takes over from uv.
    let p = p.without_uv();
    p.script("bin/uv", "exit 2");
    p.script("bin/pip3", &pip);
    refuses(&p);
}

#[test]
fn locked_forbids_a_new_entry() {
    let p = published(PINNED);
    p.gpu("toolchain install --locked")
        .fails(2, "`--locked` forbids that");
    assert!(!p.root.join("gpu-build.lock").exists());
}

#[test]
fn the_entries_of_other_hosts_stay_and_those_of_old_pins_go() {
    let p = installed(PINNED);
    p.write(
        "gpu-build.lock",
        p.read("gpu-build.lock")
            .replace("x86_64-linux", "x86_64-windows"),
    );
    p.gpu("toolchain install").ok();
    assert_eq!(p.read("gpu-build.lock").matches("[[toolchain]]").count(), 2);
    p.publish_small_rocm("7.15.0", "");
    let p = p.manifest("archs = 'gfx90a'\ntoolchain.hip = '7.15'");
    p.gpu("toolchain install").ok();
    assert!(!p.read("gpu-build.lock").contains("7.14"));
}

#[test]
fn a_damaged_lock_is_an_error_that_points_at_it() {
    let p = simple(PINNED).file("gpu-build.lock", "format = 1\n<<<<<<< HEAD\n");
    p.build("").fails(2, "gpu-build.lock:2");
}

#[test]
fn an_unknown_version_lists_the_known_ones() {
    let p = published(PINNED);
    p.publish_small_rocm("7.15.0", "");
    let refuses = |p: &Project| {
        p.gpu("toolchain install hip@7.99")
            .fails(2, "AMD's index has only 7.14, 7.15")
    };
    refuses(&p);
    refuses(&p.without_uv());
}

#[test]
fn a_missing_client_is_named_with_a_way_to_get_it() {
    let p = published(PINNED);
    p.at("elsewhere")
        .with("PATH", "/nowhere")
        .gpu("toolchain install cuda")
        .fails(2, "neither uv nor pip was found")
        .says("apt install python3-pip")
        .says("micromamba is one file");
}

#[test]
fn offline_an_install_succeeds_only_if_all_is_there() {
    let p = published(PINNED);
    p.gpu("toolchain install --offline")
        .fails(2, "this run is offline");
    p.gpu("toolchain install").ok();
    p.gpu("toolchain install --frozen")
        .ok()
        .says("Fresh hip@7.14.0");
}

#[test]
fn a_toolchain_that_cannot_compile_never_becomes_visible() {
    let p = published(PINNED);
    p.publish_small_rocm("7.14.0", "exit 1");
    p.gpu("toolchain install")
        .fails(2, "cannot install hip@7.14");
    assert!(p.toolchain_folders().is_empty());
    assert!(!p.root.join("gpu-build.lock").exists());
}

#[test]
fn a_full_disk_ends_the_install_and_leaves_nothing() {
    let p = published(PINNED).without_uv();
    p.script(
        "bin/pip3",
        "echo half > \"$TMPDIR/wheel\"; echo 'OSError: No space left on device' >&2; exit 1",
    );
    p.gpu("toolchain install")
        .fails(2, "No space left on device")
        .lacks("Debian");
    assert!(p.toolchain_folders().is_empty());
}

#[test]
fn a_killed_install_is_not_used_and_the_next_one_succeeds() {
    let p = published(PINNED);
    let root = p.root.display();
    p.publish_small_rocm(
        "7.14.0",
        &format!("[ -e {root}/pid ] || {{ echo $$ > {root}/pid; sleep 600; }}"),
    );
    let mut install = p
        .command(TOOL, &["toolchain", "install"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    p.wait_for_line("pid");
    install.kill().unwrap();
    install.wait().unwrap();
    p.build("").fails(2, "is not installed");
    p.gpu("toolchain install").ok();
    assert_eq!(p.toolchain_folders().len(), 1);
}

#[test]
fn of_two_installs_at_once_one_does_the_work() {
    let p = published(PINNED);
    let runs: Vec<Run> = std::thread::scope(|scope| {
        let both = [(); 2].map(|()| scope.spawn(|| p.gpu("toolchain install").ok()));
        both.map(|thread| thread.join().unwrap()).into()
    });
    assert_eq!(
        runs.iter()
            .map(|run| run.count("Installed hip@"))
            .sum::<usize>(),
        1
    );
    p.build("").ok();
}

#[test]
fn the_users_own_folders_among_the_toolchains_are_kept() {
    let p = Project::new("nothing");
    let own = [
        "cuda-12.4",
        "cuda-12.4-20240315",
        "gcc-13.2-20231001",
        "downloads.partial",
    ]
    .map(|name| p.write(&format!("opt/toolchains/{name}/bin/mine"), ""));
    p.with("GPU_BUILD_HOME", "opt")
        .gpu("toolchain remove cuda")
        .fails(2, "cuda is not installed");
    assert!(own.iter().all(|file| file.exists()));
}

#[test]
fn a_toolchain_with_only_a_receipt_is_removed_but_for_what_came_after_it() {
    let p = Project::new("nothing");
    let folder = p.root.join("opt/toolchains/cuda-13.0.88-0123abcd");
    let write = |name: &str, text: &str, seconds: u64| {
        let path = p.write(folder.join(name).to_str().unwrap(), text);
        let file = std::fs::File::open(&path).unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds))
            .unwrap();
        path
    };
    let compiler = write("bin/nvcc", "", 1);
    let receipt = format!(
        "name = 'cuda'\nversion = '13.0.88'\nsource = 'pypi'\nlicences = ''\nfolder = {folder:?}\ncompiler = {compiler:?}"
    );
    write("gpu-build-receipt.toml", &receipt, 2);
    write("include/cudnn.h", "", 3);
    p.with("GPU_BUILD_HOME", "opt")
        .gpu("toolchain remove cuda")
        .ok()
        .says("include/cudnn.h");
    assert!(files_in(&folder).into_keys().eq(["include/cudnn.h"]));
}

#[test]
fn a_toolchain_that_has_lost_a_file_is_not_fresh_and_the_advice_mends_it() {
    let p = installed("archs = 'gfx90a'");
    let name = p
        .toolchain_folders()
        .into_iter()
        .find(|it| it.starts_with("hip-"))
        .unwrap();
    let lose = format!("find ../downloads/toolchains/{name} -name METADATA -delete");
    p.exec("sh", &["-c", &lose]).ok();
    let cure = format!("toolchain remove {name}");
    p.gpu("toolchain install").fails(2, "METADATA").says(&cure);
    p.gpu(&cure).ok();
    p.gpu("toolchain install").says("Installed hip@7.14.0");
}

#[test]
fn an_unpinned_toolchain_comes_last_and_writes_no_lock() {
    let p = installed("archs = 'gfx90a'");
    assert!(!p.root.join("gpu-build.lock").exists());
    p.build("-v").ok().says("(from `toolchain install`)");
    p.script(
        "bin/hipcc",
        &format!("exec {:?} \"$@\"", compilers::clang()),
    );
    p.build("-v").ok().says("(on PATH)");
}

#[test]
fn a_pin_beats_the_variables_of_another_installation() {
    let p = installed(PINNED)
        .env("ROCM_PATH", "/nowhere")
        .env("HIP_DEVICE_LIB_PATH", "/nowhere");
    p.build("-v").ok().says("(pinned by `toolchain`)");
}

#[test]
fn a_named_compiler_wins_but_a_release_refuses_another_version() {
    let p = simple("archs = 'sm_80'\ntoolchain.cuda = '12.8'\nprebuilt = 'k.gpub'");
    p.build("").ok();
    for command in ["dist --out dist", "prebuild"] {
        p.gpu(command)
            .fails(2, "a release must be built with cuda@12.8")
            .says("unset NVCC");
    }
    p.manifest("archs = 'sm_80'\ntoolchain.cuda = '13'")
        .gpu("dist --out dist")
        .ok();
}

#[test]
fn a_pin_of_hip_names_rocms_release_and_not_the_hip_inside_it() {
    let p = simple("archs = 'gfx90a'\ntoolchain.hip = '10.1'");
    // As AMD's packages do, this has the files in a versioned folder, and links above it.
    let rocm = p.at("rocm");
    rocm.write("core-10.1/.info/version", "10.1.0\n");
    rocm.write("core-10.1/include/hip/hip_runtime.h", "");
    rocm.write(
        "core-10.1/include/hip/hip_version.h",
        "#define HIP_VERSION_MAJOR 7\n#define HIP_VERSION_MINOR 16\n",
    );
    rocm.run("ln", "-s core-10.1/include include").ok();
    let clang = format!(
        "exec {:?} --rocm-path={:?} -isystem {:?} -nogpuinc \"$@\"",
        compilers::clang(),
        rocm.root,
        rocm.root.join("include")
    );
    let p = p
        .with("HIPCC", p.script("rocm/bin/clang++", &clang))
        .file("kernels/k.cu", "__attribute__((global)) void k() {}");
    p.gpu("dist --out dist -v")
        .says("ROCm 10.1 (HIP 7.16, clang");
    p.manifest("archs = 'gfx90a'\ntoolchain.hip = '7'")
        .gpu("dist --out dist")
        .fails(
            2,
            "a release must be built with hip@7, and this is ROCm 10.1",
        );
}

#[test]
fn a_workspaces_pin_holds_for_its_members() {
    let p = workspace(&["a"]).with_amds_index();
    p.member("a", "archs = 'gfx90a'");
    p.write("a/kernels/k.cu", "");
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml") + "[workspace.metadata.gpu]\ntoolchain = { hip = '7' }\n",
    );
    p.publish_small_rocm("7.14.0", "");
    p.at("workspace/a").gpu("toolchain install").ok();
    assert!(p.read("gpu-build.lock").contains("7.14.0"));
    p.build("-v").ok().says("(pinned by `toolchain`)");
}

#[test]
fn a_pin_does_not_bind_the_users_of_a_crate() {
    let p = simple(PINNED)
        .without("HIPCC")
        .env("ROCM_PATH", tools::installed("rocm/usr"));
    for stray in ["Cargo.toml.orig", ".cargo-checksum.json", ".cargo-ok"] {
        p.write(stray, "");
    }
    p.build("").fails(2, "is not installed");
    p.copy_to("cargo/git/checkouts/crate-1/abc").build("").ok();

    p.run("rm", "Cargo.toml.orig").ok();
    p.cargo("package --offline --no-verify --quiet").ok();
    let unpack = "tar xf target/package/*.crate -C ../unpacked --strip-components=1";
    let unpacked = p.at("unpacked");
    p.exec("sh", &["-c", unpack]).ok();
    unpacked.build("").ok();
    unpacked.write("Cargo.toml", unpacked.read("Cargo.toml") + "[workspace]");
    unpacked.build("").fails(2, "is not installed");
}

#[test]
fn a_release_refuses_another_compiler_than_the_locked_one() {
    let lock = format!(
        "format = 1\n[[toolchain]]\nname = 'cuda'\nhost = '{}-linux'\nversion = '13.0.1'\n\
         source = 'pypi'\nfiles = []",
        std::env::consts::ARCH
    );
    let p = simple("archs = 'sm_80'\ntoolchain.cuda = '13'").file("gpu-build.lock", &lock);
    p.gpu("dist --out dist")
        .fails(2, "a release must be built with cuda-13.0.1-")
        .says("unset NVCC");
}

#[test]
fn an_indexs_password_is_not_printed() {
    let index = "http://ci:made-up-word@127.0.0.1/simple";
    let p = simple(PINNED)
        .with_amds_index()
        .without_uv()
        .env("GPU_BUILD_ROCM_INDEX", index);
    p.script(
        "bin/pip3",
        "echo \"cannot reach $PIP_INDEX_URL\" >&2; exit 1",
    );
    p.gpu("toolchain install --from amd -v")
        .exits(2)
        .says("cannot reach http://***@127.0.0.1/simple")
        .lacks("made-up");
}

#[test]
fn a_bad_pin_is_pointed_at() {
    simple("archs = 'sm_80'\ntoolchain.cuda = '>=13'")
        .build("")
        .fails(2, "`>=13` is not a release")
        .says("Cargo.toml:");
    simple("archs = 'sm_80'\ntoolchain.cuda = 13.0")
        .build("")
        .fails(2, "must be a string");
}

#[test]
fn plain_cargo_follows_a_change_of_the_lock() {
    let p = published(PINNED).with_listing();
    p.gpu("toolchain install").ok();
    p.cargo("build --offline").ok();
    let lock = p.read("gpu-build.lock");
    p.write("gpu-build.lock", lock.replace("7.14.0", "7.14.2"));
    p.cargo("build --offline")
        .exits(101)
        .says("asks for hip-7.14.2-");
}

#[test]
fn list_shows_what_is_installed_and_pinned() {
    let p = installed(PINNED);
    let listed = p
        .gpu("toolchain list --message-format json")
        .ok()
        .json("gpu-toolchain");
    assert_eq!(listed.len(), 1);
    assert_eq!(listed[0]["version"], "7.14.0");
    assert_eq!(listed[0]["pinned"], true);
    p.at("elsewhere")
        .gpu("toolchain list")
        .ok()
        .says("hip@7.14.0 amd")
        .lacks("pinned");
}

#[test]
fn env_prints_lines_that_a_shell_takes() {
    let p = published(PINNED);
    let p = p.with("GPU_BUILD_HOME", p.home.join("it's $here"));
    p.gpu("toolchain install").ok();
    let script = format!("eval \"$({TOOL} toolchain env)\" && test -x \"$HIPCC\"");
    p.exec("sh", &["-c", &script]).ok();
}

#[test]
fn remove_checks_every_name_first() {
    let p = installed(PINNED);
    p.gpu("toolchain remove hip@7.14 hip@7.1")
        .fails(2, "hip@7.1 is not installed");
    assert_eq!(p.toolchain_folders().len(), 1);
}

#[test]
fn init_ci_pins_what_is_installed_and_keeps_an_existing_workflow() {
    let p = installed("archs = 'gfx90a'").manifest("archs = 'gfx90a sm_70'\nprebuilt = 'k.gpub'");
    let path = ".github/workflows/gpu-release.yml";
    let before = p.read("Cargo.toml");
    p.gpu("init --ci").fails(2, "init --ci --git URL");
    p.gpu("init --ci --git https://token@localhost/tool")
        .fails(2, "has a user or a password");
    assert!(!p.root.join(path).exists() && p.read("Cargo.toml") == before);

    let (url, commit) = p.repository_of_the_tool();
    p.gpu(&format!("init --ci --git {url}"))
        .says("Pinned hip@7.14")
        .says(&commit);
    let manifest = p.read("Cargo.toml");
    assert!(!manifest.contains("path =") && manifest.matches(&commit).count() == 2);
    assert!(
        p.read("Cargo.toml")
            .contains(r#"toolchain = { hip = "7.14", cuda = "12.9" }"#)
    );
    let workflow = p.read(path);
    for part in [
        &format!("--git={url} --rev={commit}"),
        "setup-micromamba",
        "cargo gpu-build prebuild",
    ] {
        assert!(workflow.contains(part), "{part}");
    }
    p.write(path, "mine");
    p.gpu("init --ci").ok().says("is kept");
    assert_eq!(p.read(path), "mine");
}
