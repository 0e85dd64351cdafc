use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn is_ours(contents: &[u8]) -> bool {
    has_header(contents, "ours")
}

#[test]
fn a_write_goes_through_links_and_keeps_the_mode() {
    let root = tempfile::tempdir().unwrap();
    let [first, second, file] = ["first", "second", "file"].map(|name| root.path().join(name));
    symlink("second", &first).unwrap();
    symlink(&file, &second).unwrap();
    assert!(write(&first, b"ours 1", is_ours).unwrap());
    fs::set_permissions(&file, PermissionsExt::from_mode(0o640)).unwrap();
    assert!(write(&first, b"ours 2", is_ours).unwrap());
    assert!(!write(&first, b"ours 2", |_| false).unwrap());
    assert!(!remove(&first, is_ours).unwrap());
    assert!(first.is_symlink() && second.is_symlink());
    assert_eq!(fs::read(&file).unwrap(), b"ours 2");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[test]
fn whatever_is_in_the_way_is_named() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join(name);
    fs::write(at("file"), "mine").unwrap();
    fs::create_dir(at("folder")).unwrap();
    symlink("loop", at("loop")).unwrap();
    symlink("nowhere", at("broken")).unwrap();
    for (path, obstacle) in [
        ("file", "file"),
        ("file/a/b", "file"),
        ("folder", "folder"),
        ("loop", "loop"),
        ("broken/a", "broken"),
    ] {
        let error = write(&at(path), b"ours", is_ours).unwrap_err();
        assert_eq!(error.message(), in_the_way(&at(obstacle)).message());
    }
    assert!(!remove(&at("file"), is_ours).unwrap());
    assert_eq!(fs::read(at("file")).unwrap(), b"mine");
}

#[test]
fn a_folder_is_ours_only_under_the_name_that_we_gave_it() {
    let root = tempfile::tempdir().unwrap();
    let [ours, renamed, link] = ["ours", "renamed", "link"].map(|name| root.path().join(name));
    OwnedFolder::create(&ours).unwrap();
    fs::write(ours.join("half"), "").unwrap();
    OwnedFolder::create(&ours).unwrap();
    assert!(!ours.join("half").exists());
    symlink(&ours, &link).unwrap();
    assert!(OwnedFolder::open(&link).is_none());
    fs::rename(&ours, &renamed).unwrap();
    assert!(OwnedFolder::create(&renamed).is_err());
}

#[test]
fn a_sealed_folder_keeps_what_the_user_has_added_or_changed() {
    let root = tempfile::tempdir().unwrap();
    let at = |name: &str| root.path().join("ours").join(name);
    let folder = OwnedFolder::create(&root.path().join("ours")).unwrap();
    for name in ["bin/nvcc", "bin/profile", "lib/a"] {
        fs::create_dir_all(at(name).parent().unwrap()).unwrap();
        fs::write(at(name), "ours").unwrap();
    }
    folder.seal().unwrap();
    fs::write(at("bin/profile"), "ours, edited").unwrap();
    symlink("..", at("up")).unwrap();
    let mut kept = folder.remove().unwrap();
    kept.sort();
    assert_eq!(kept, [at("bin/profile"), at("up")]);
    assert!(kept.iter().all(|path| path.exists()));
    assert!(!at("bin/nvcc").exists() && !at("lib").exists());
}
