//! Fetched sources, from repositories in the test's own folder and from a server on loopback.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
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
    commit_all(&repository, "true")
}

/// Runs `script` in a repository, commits all that it then holds, and returns the two keys.
fn commit_all(repository: &Project, script: &str) -> String {
    let script = format!(
        "git init -q && {script} && git add . && \
         git -c user.name=t -c user.email=t@localhost commit -qm t && git rev-parse HEAD"
    );
    let rev = repository.exec("sh", &["-c", &script]).ok().stdout;
    format!(
        "git = 'file://{}', rev = '{}'",
        repository.root.display(),
        rev.trim()
    )
}

/// The command that adds the repository beside this one as a submodule.
fn add_submodule(name: &str) -> String {
    format!("git -c protocol.file.allow=always submodule add -q ../{name} {name}")
}

#[track_caller]
fn fetched_folder(p: &Project) -> PathBuf {
    let printed = p.gpu("fetch").ok().stdout;
    printed.trim().strip_prefix("LIB=").unwrap().into()
}

/// Does what root could, whoever runs the test.
fn overwrite(p: &Project, file: PathBuf, text: &str) {
    std::fs::set_permissions(&file, PermissionsExt::from_mode(0o644)).unwrap();
    p.write_backdated(file.to_str().unwrap(), text);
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
    assert_eq!(files_in(&p.home.join("downloads")).len(), 4);

    let p = fetching(&p, &second);
    p.gpu("fetch").ok().says("1 source");
    p.run("rm", "-rf ../repository").ok();
    p.build("--offline").ok().lacks("Fetching");
    assert_eq!(p.entry_points("k", "sm_80"), ["second"]);
}

#[test]
fn an_added_or_edited_file_stops_the_build_and_is_kept() {
    let p = project("");
    let p = fetching(&p, &commit(&p, "first"));
    let folder = fetched_folder(&p);
    let header = folder.join("include/value.h");
    assert!(header.metadata().unwrap().permissions().readonly());
    p.build("").ok();

    overwrite(&p, header.clone(), "#define NAME other\n");
    for command in ["--kernels-only", "dist --out dist", "fetch"] {
        p.gpu(command)
            .fails(2, "the fetched source LIB differs from its pin")
            .says("include/value.h was edited");
    }
    assert_eq!(std::fs::read(&header).unwrap(), b"#define NAME other\n");
    overwrite(&p, header, "#define NAME first\n");
    p.build("--offline").compiles(&[]);

    std::fs::write(folder.join("include/cstdint"), "").unwrap();
    p.build("").fails(2, "include/cstdint was added");
    p.run("rm", "-r ../downloads").ok();
    p.build("").compiles(&[]).says("Fetching");
}

#[test]
fn a_folder_that_lacks_a_file_or_its_record_is_fetched_again() {
    let p = project("");
    let p = fetching(&p, &commit(&p, "first"));
    let folder = fetched_folder(&p);
    let pinned = files_in(&folder);
    for lost in [
        folder.join("src/fetched.cu"),
        folder.with_extension("record"),
    ] {
        std::fs::remove_file(lost).unwrap();
        p.build("--offline")
            .fails(2, "no record that it holds all of the pinned files");
        p.gpu("fetch").ok().says("Fetching");
        assert_eq!(files_in(&folder), pinned);
    }
    p.run("cp", "-r ../downloads ../copy").ok();
    p.with("GPU_BUILD_HOME", p.home.join("copy"))
        .gpu("fetch --offline")
        .ok();

    std::fs::remove_file(folder.with_extension("record")).unwrap();
    overwrite(&p, folder.join("src/fetched.cu"), "mine");
    p.gpu("fetch").fails(2, "src/fetched.cu was edited");
    assert_eq!(files_in(&folder)["src/fetched.cu"], b"mine");
}

#[test]
fn submodules_are_fetched_at_any_depth_or_named() {
    let p = project("");
    commit_all(&p.at("inner"), "echo '#define NAME pinned' > name.h");
    commit_all(
        &p.at("include"),
        &format!(
            "echo '#include \"inner/name.h\"' > value.h && {}",
            add_submodule("inner")
        ),
    );
    let p = fetching(&p, &commit_all(&p.at("outer"), &add_submodule("include")));
    commit_all(&p.at("inner"), "echo '#define NAME later' > name.h");
    p.run("mv", "../inner ../away").ok();
    p.gpu("fetch")
        .fails(2, "its submodule `inner` cannot be fetched");
    assert_nothing_is_left(&p);
    p.run("mv", "../away ../inner").ok();
    p.build("").ok();
    assert_eq!(p.entry_points("k", "sm_80"), ["pinned"]);
}

#[test]
fn an_include_folder_in_an_empty_submodule_names_it() {
    let p = project("");
    commit_all(&p.at("cutlass"), "touch README");
    commit_all(&p, &add_submodule("cutlass"));
    p.run("git", "clone -q . ../clone").ok();
    for key in [
        "include = 'cutlass/include'",
        "include = 'cutlass'",
        "flags = '-Icutlass/include'",
    ] {
        let clone = p.at("clone").manifest(&format!("archs = 'sm_80'\n{key}"));
        clone
            .file("kernels/k.cu", &kernel("1"))
            .build("")
            .fails(2, "the submodule cutlass is empty")
            .says("git submodule update");
    }
    p.at("clone")
        .manifest("archs = 'sm_80'\nsources = 'cutlass/src/*.cu'")
        .build("")
        .fails(2, "cutlass is empty")
        .says("git submodule update");
}

#[test]
fn a_missing_include_folder_is_an_error() {
    let p = project("")
        .file("kernels/k.cu", &kernel("1"))
        .file("Tuned/config.h", "");
    for keys in [
        "include = ['tuned', 'kernels']",
        "flags = ['-isystem', 'tuned']",
        "cuda.include = '${UNSET:-tuned}'",
        "library.l = { sources = 'kernels/k.cu', include = 'tuned' }",
        "library.l = { sources = 'kernels/k.cu', host-flags = '-Ituned' }",
    ] {
        let p = p.clone().manifest(&format!("archs = 'sm_80'\n{keys}"));
        p.build("")
            .fails(2, "has tuned, which is not a folder")
            .says("did you mean `Tuned`?");
    }
    p.write("empty/file", "");
    p.run("rm", "empty/file").ok();
    let unused = "hip.include = 'tuned'\nrule = [{ targets = 'sm_90', include = 'tuned' }]";
    p.manifest(&format!(
        "archs = 'sm_80'\ninclude = ['${{UNSET:-}}', 'empty']\n{unused}"
    ))
    .gpu("--dry-run")
    .ok();
}

#[test]
fn no_setting_of_git_changes_a_fetched_file() {
    let p = project("");
    let script =
        "printf '$Id$\\n' > a.h && ln -s a.h link.h && echo 'a.h ident filter=up' > .gitattributes";
    let p = fetching(&p, &commit_all(&p.at("repository"), script));
    let attributes = p.write(
        "../attributes",
        "* text eol=crlf working-tree-encoding=UTF-16\n",
    );
    let settings = format!(
        "[core]\nautocrlf = true\nsymlinks = false\nattributesFile = {}\n\
         [filter \"up\"]\nsmudge = tr a-z A-Z\n",
        attributes.display()
    );
    p.write("../user/.gitconfig", settings);
    let files = files_in(&fetched_folder(&p));
    assert_eq!([&files["a.h"], &files["link.h"]], [b"$Id$\n"; 2]);
}

#[test]
fn a_link_that_leaves_a_commit_is_refused() {
    for target in ["../../a.h", "$HOME/a.h"] {
        let p = project("");
        let source = commit_all(&p.at("repository"), &format!("ln -s {target} a.h"));
        fetching(&p, &source)
            .gpu("fetch")
            .fails(2, "\"a.h\" reaches outside");
        assert_nothing_is_left(&p);
    }
}

#[test]
fn a_file_in_git_lfs_is_named_and_no_kernel_may_read_it() {
    let p = project("");
    let repository = p
        .at("repository")
        .file(".gitattributes", "*.bin filter=lfs\n");
    let pointer = format!(
        "version https://git-lfs.github.com/spec/v1\noid sha256:{}\nsize 9\n",
        "a".repeat(64)
    );
    repository.write("include/table.bin", pointer);
    let source = commit(&p, "k");
    // This stands in for git-lfs, which fails in a repository that has no remote.
    p.write(
        "../user/.gitconfig",
        "[filter \"lfs\"]\nsmudge = false\nrequired = true\n",
    );
    let p = fetching(&p, &source);
    p.write(
        "Cargo.toml",
        p.read("Cargo.toml").replace("sm_80", "gfx90a"),
    );
    p.build("").ok().says(
        "Git LFS, which are not downloaded, so no kernel may include them: include/table.bin",
    );
    let table = fetched_folder(&p).join("include/table.bin");
    let table = format!("constexpr char table[] = {{\n#embed {table:?}\n}};\n");
    p.write("kernels/k.cu", format!("{table}{}", kernel("table[0]")));
    for _ in ["compiled", "cached"] {
        p.build("")
            .exits(2)
            .says("table.bin, which is only a pointer into Git LFS");
    }
}

#[test]
fn a_release_refuses_a_variable_that_replaces_a_pinned_source() {
    let p = project("");
    let source = commit(&p, "first");
    let p = fetching(&p, &source).file("own/include/value.h", "#define NAME own\n");
    p.write("Cargo.toml", p.read("Cargo.toml") + "prebuilt = 'k.gpub'");
    for command in ["dist --out dist", "prebuild"] {
        p.with("LIB", p.root.join("own"))
            .gpu(command)
            .fails(2, "a release must be built from the pinned LIB")
            .says("unset LIB");
    }
    let folder = fetched_folder(&p);
    let p = p.env("LIB", &folder);
    p.gpu("dist --out dist").ok();
    overwrite(&p, folder.join("include/value.h"), "#define NAME other\n");
    p.gpu("dist --out dist").fails(2, "differs from its pin");
}

#[test]
fn no_password_is_printed_or_stored() {
    let p = project("");
    let (archive, hash) = pack(&p, "tar -czf archive lib-1");
    let secret = |url: String| url.replace("//", "//ci:made-up-word@") + "?token=made-up-word";
    let url = secret(serve(archive, 0).0);
    let closed = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let closed = secret(format!("http://{closed}/lib"));
    let rev = "a".repeat(40);
    for (source, status) in [
        (format!("url = '{url}', sha256 = '{rev}{}'", &rev[..24]), 2),
        (format!("url = '{url}', sha256 = 'short'"), 2),
        (format!("url = '{url}' sha256 = '{hash}'"), 2),
        (format!("url = '{closed}', sha256 = '{hash}'"), 2),
        (format!("git = '{closed}', rev = '{rev}'"), 2),
        (format!("url = '{url}', sha256 = '{hash}'"), 0),
    ] {
        fetching(&p, &source)
            .env("GIT_TRACE", "1")
            .build("-v --message-format json")
            .exits(status)
            .says("***@127.0.0.1")
            .lacks("made-up");
    }
    for (name, bytes) in files_in(&p.home) {
        assert!(
            name == "crate/Cargo.toml" || !crate::support::contains(&bytes, "made-up"),
            "{name}"
        );
    }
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
        "tar --mode=a-w -cf archive lib-1",
        "python3 -m zipfile -c archive lib-1",
        "touch lib-1/README && tar -czf archive -C lib-1 .",
    ] {
        let (p, _) = serving(script);
        let header = fetched_folder(&p).join("include/value.h");
        assert_eq!(
            p.read(header.to_str().unwrap()),
            "#define NAME from_archive\n"
        );
        let is_read_only =
            |path: &std::path::Path| path.metadata().unwrap().permissions().readonly();
        assert!(is_read_only(&header) && !is_read_only(header.parent().unwrap()));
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
