//! Fetched sources, from repositories in the test's own folder and from a server on loopback.

use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::server::serve;
use crate::support::{Project, TOOL, files_in, kernel, project};

const USES_HEADER: &str = "#include <value.h>\nextern \"C\" __global__ void NAME() {}\n";

fn online(p: Project) -> Project {
    let home = p.home.join("downloads");
    p.without("CARGO_NET_OFFLINE").env("GPU_BUILD_HOME", home)
}

fn fetching(p: &Project, source: &str) -> Project {
    let table =
        format!("archs = 'sm_80'\ninclude = '${{LIB}}/include'\nfetch.LIB = {{ {source} }}");
    online(p.clone().manifest(&table)).file("kernels/k.cu", USES_HEADER)
}

/// Commits a header that names the kernel, and returns the `git` and `rev` keys.
fn commit(p: &Project, name: &str) -> String {
    let repository = p.at("repository");
    repository.write("include/value.h", format!("#define NAME {name}\n"));
    repository.write("src/fetched.cu", kernel("1"));
    let script = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm t && git rev-parse HEAD";
    let rev = repository.exec("sh", &["-c", script]).ok().stdout;
    format!(
        "git = 'file://{}', rev = '{}'",
        repository.root.display(),
        rev.trim()
    )
}

/// Runs a script that writes the file `archive` from the folder `lib-1`. Returns it and its hash.
fn pack(p: &Project, script: &str) -> (Vec<u8>, String) {
    let work = p.at("packing");
    work.write("lib-1/include/value.h", "#define NAME from_archive\n");
    let listing = work
        .exec("sh", &["-c", &format!("{script} && sha256sum archive")])
        .ok()
        .stdout;
    (work.bytes("archive"), listing[..64].to_owned())
}

fn serving(script: &str) -> (Project, Arc<AtomicUsize>) {
    let p = project("");
    let (archive, hash) = pack(&p, script);
    let (url, requests) = serve(archive, 0);
    (
        fetching(&p, &format!("url = '{url}', sha256 = '{hash}'")),
        requests,
    )
}

#[track_caller]
fn assert_nothing_is_left(p: &Project) {
    let fetched = p.home.join("downloads/fetched");
    let mut entries = fetched.read_dir().into_iter().flatten().flatten();
    assert!(entries.all(|entry| {
        entry
            .path()
            .extension()
            .is_some_and(|extension| extension == "lock")
    }));
}

#[test]
fn the_pinned_commit_is_fetched_once_and_then_needs_no_repository() {
    let p = project("");
    let first = commit(&p, "first");
    let second = commit(&p, "second");
    let p = fetching(&p, &first);
    p.build("").ok().says("Fetching LIB");
    assert_eq!(p.entry_points("k", "sm_80"), ["first"]);
    assert_eq!(files_in(&p.home.join("downloads")).len(), 3);

    let p = fetching(&p, &second);
    p.gpu("fetch").ok().says("1 source");
    p.run("rm", "-rf ../repository").ok();
    p.build("--offline").ok().lacks("Fetching");
    assert_eq!(p.entry_points("k", "sm_80"), ["second"]);
}

#[test]
fn a_pattern_may_lead_into_a_fetched_source() {
    let p = project("");
    let source = commit(&p, "unused");
    let table =
        format!("archs = 'sm_80'\nsources = '${{LIB}}/src/*.cu'\nfetch.LIB = {{ {source} }}");
    online(p.manifest(&table))
        .gpu("--dry-run")
        .ok()
        .says("fetched build");
}

#[test]
fn nothing_is_fetched_for_a_variable_a_stub_or_a_backend_that_is_not_built() {
    let source = format!("git = '/nowhere', rev = '{}'", "a".repeat(40));
    let p = fetching(&project(""), &source).file("own/include/value.h", "#define NAME own\n");
    p.with("GPU_BUILD_STUB", "1").build("").ok();
    p.with("LIB", p.root.join("own")).build("").ok();
    assert_eq!(p.entry_points("k", "sm_80"), ["own"]);
    let table = format!("archs = 'sm_80'\nhip.include = '${{LIB}}'\nfetch.LIB = {{ {source} }}");
    p.manifest(&table)
        .file("kernels/k.cu", &kernel("1"))
        .build("")
        .ok();
}

#[test]
fn what_is_not_pinned_is_refused() {
    for (source, message) in [
        ("git = 'r', rev = 'main'", "`main` is not a full commit"),
        ("git = 'r', rev = '7d49e6c'", "is not a full commit"),
        ("git = 'r', branch = 'main'", "a branch can move"),
        ("git = 'r'", "there is no `rev`"),
        ("url = 'u'", "needs its `sha256`"),
        ("url = 'u', sha256 = 'abc'", "64 hexadecimal digits"),
    ] {
        fetching(&project(""), source).build("").fails(2, message);
    }
}

#[test]
fn an_offline_build_and_an_unknown_commit_say_so_and_leave_nothing() {
    let p = project("");
    let source = commit(&p, "k");
    let p = fetching(&p, &source);
    p.build("--offline")
        .fails(2, "this build is offline")
        .says("cargo gpu-build fetch");
    p.with("CARGO_NET_OFFLINE", "true")
        .build("")
        .fails(2, "this build is offline");
    let (repository, _) = source.split_once("rev").unwrap();
    let p = fetching(&p, &format!("{repository}rev = '{}'", "a".repeat(40)));
    p.build("")
        .fails(2, "cannot fetch LIB")
        .says("`git fetch` failed");
    assert_nothing_is_left(&p);
}

#[test]
fn concurrent_builds_download_an_archive_once() {
    let (p, requests) = serving("tar -czf archive lib-1");
    let mut children: Vec<_> = (0..4)
        .map(|_| {
            p.command(TOOL, &["fetch", "-q"])
                .stdout(std::process::Stdio::null())
                .spawn()
                .unwrap()
        })
        .collect();
    assert!(
        children
            .iter_mut()
            .all(|child| child.wait().unwrap().success())
    );
    p.build("").ok();
    assert_eq!(p.entry_points("k", "sm_80"), ["from_archive"]);
    assert_eq!(requests.load(Ordering::SeqCst), 1);
}

#[test]
fn every_kind_of_archive_gives_the_same_files() {
    for script in [
        "tar -cf archive lib-1",
        "python3 -m zipfile -c archive lib-1",
        "touch lib-1/README && tar -czf archive -C lib-1 .",
    ] {
        let (p, _) = serving(script);
        let printed = p.gpu("fetch").ok().stdout;
        let folder = printed.trim().strip_prefix("LIB=").unwrap();
        assert_eq!(
            p.read(&format!("{folder}/include/value.h")),
            "#define NAME from_archive\n"
        );
    }
}

#[test]
fn a_bad_download_is_named_and_leaves_nothing() {
    let p = project("");
    let (archive, hash) = pack(&p, "tar -czf archive lib-1");
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    for (url, pinned, message) in [
        (
            serve(archive.clone(), 0).0,
            "0".repeat(64),
            format!("its sha256 is {hash}"),
        ),
        (
            serve(archive, 20).0,
            hash.clone(),
            "the download was cut short".to_owned(),
        ),
        (format!("http://{closed}/lib"), hash, "refused".to_owned()),
    ] {
        let p = fetching(&p, &format!("url = '{url}', sha256 = '{pinned}'"));
        p.build("").fails(2, "cannot fetch LIB").says(&message);
        assert_nothing_is_left(&p);
    }
}

#[test]
fn an_archive_that_reaches_outside_its_folder_is_refused() {
    let zip = "import zipfile; zipfile.ZipFile('archive', 'w').writestr('../out.h', '')";
    for script in [
        "tar -cPf archive lib-1 ../crate/Cargo.toml",
        "tar -cPf archive $PWD/lib-1",
        "ln -s ../.. lib-1/up && tar -cf archive lib-1",
        &format!("python3 -c \"{zip}\""),
    ] {
        let (p, _) = serving(script);
        p.gpu("fetch").fails(2, "reaches outside");
        assert_nothing_is_left(&p);
    }
}

#[test]
#[ignore = "slow: `--all` runs it"]
fn a_build_script_fetches_from_git_and_names_the_feature_for_an_archive() {
    let p = project("");
    let source = commit(&p, "first");
    fetching(&p, &source)
        .with_listing()
        .cargo("run --offline")
        .ok()
        .says("k sm_80");

    let (archive, hash) = pack(&p, "tar -czf archive lib-1");
    let p = fetching(
        &p,
        &format!("url = '{}', sha256 = '{hash}'", serve(archive, 0).0),
    )
    .with_listing();
    p.cargo("build --offline")
        .exits(101)
        .says("`features = [\"http\"]`");
    p.gpu("fetch").ok();
    p.gpu("run --offline").ok().says("k sm_80");
}

#[test]
fn a_prebuilt_bundle_is_fresh_for_its_pin_on_any_machine_and_for_no_other() {
    let p = project("").file("kernels/k.cu", USES_HEADER);
    let pinned_to = |source: &str| {
        let table = "archs = 'sm_80'\nprebuilt = 'k.gpub'\nflags = '-I${LIB}/include'";
        online(
            p.clone()
                .manifest(&format!("{table}\nfetch.LIB = {{ {source} }}")),
        )
    };
    let first = pinned_to(&commit(&p, "first"));
    first.gpu("prebuild").ok();
    first
        .with("GPU_BUILD_HOME", p.home.join("other"))
        .gpu("prebuild --check")
        .ok()
        .lacks("Fetching");
    pinned_to(&commit(&p, "second"))
        .gpu("prebuild --check")
        .fails(1, "the pin of LIB changed");
}
