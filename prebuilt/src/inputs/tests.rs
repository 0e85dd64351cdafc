#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use gpu_bundle::Backend;

use super::*;

fn current_build<'a>(root: &'a Path, variables: &'a [(&str, &str)]) -> CurrentBuild<'a> {
    let value = |name: &str| {
        let (_, value) = variables.iter().find(|(each, _)| *each == name)?;
        Some((*value).to_owned())
    };
    CurrentBuild {
        root,
        is_packaged: false,
        backends: [Backend::Cuda].into(),
        triple: "a-b-c",
        is_cross: false,
        environment: Box::new(value),
        setting: Box::new(move |name| value(name).map_or(Setting::Unset, Setting::Given)),
        blake3: None,
    }
}

fn inputs(properties: &[(&str, &str)]) -> PrebuiltInputs {
    let owned = properties
        .iter()
        .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()));
    PrebuiltInputs::from_properties(&BTreeMap::from_iter(owned)).unwrap()
}

#[test]
fn the_spelling_of_each_input_is_frozen() {
    let properties = [
        ("input:file .//../a b.h", "text 0123456789abcdef"),
        ("input:file $SDK//", "bytes 0123456789abcdef"),
        ("input:file /opt/x//y/z.h", "absent"),
        ("input:listing .//", "sources cu hip\na.cu\nb/c.hip"),
        ("input:listing $SDK//include", "headers"),
        ("input:variable LEVEL", "0123456789abcdef:-3"),
        ("input:variable SDK", "folder"),
        ("input:flags CXXFLAGS for a-b-c", "0123456789abcdef"),
        ("input:header tuned.h", "absent"),
    ];
    let parsed = inputs(&properties);
    let places = Vec::from_iter(parsed.files.keys().map(InputPath::to_string));
    assert_eq!(places, ["../a b.h", "${SDK}", "/opt/x/y/z.h"]);
    assert_eq!(
        parsed.to_properties(),
        properties.map(|(key, value)| (key.to_owned(), value.to_owned()))
    );
}

#[test]
fn an_input_of_an_unknown_kind_is_an_error() {
    let properties = BTreeMap::from([("input:moon phase".to_owned(), "full".to_owned())]);
    assert!(PrebuiltInputs::from_properties(&properties).is_err());
}

#[test]
fn line_ends_count_only_in_data() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    let changes = |before: &[u8], after: &[u8], is_embedded: bool| {
        fs::write(&path, before).unwrap();
        let recorded = Contents::of(&path, is_embedded);
        assert_eq!(recorded.change(&path, None), None);
        fs::write(&path, after).unwrap();
        recorded.change(&path, None).is_some()
    };
    assert!(!changes(b"a\n", "\u{feff}a\r\n".as_bytes(), false));
    assert!(changes(b"a\n", b"a\r\n", true));
    assert!(changes(b"\x01\r\n\x02", b"\x01\n\x02", false));
    // An earlier release gave both of those the hash of the second.
    assert!(
        Contents::Text(hash(b"\x01\n\x02"))
            .change(&path, None)
            .is_some()
    );
}

#[test]
fn a_header_may_be_missing_only_with_its_whole_folder_or_from_a_package() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let sdk = inputs(&[("input:file $SDK//a.h", "text 0")]);
    assert!(sdk.changes(&current_build(root, &[])).is_empty());
    assert!(
        sdk.changes(&current_build(root, &[("SDK", "missing")]))
            .is_empty()
    );
    assert_eq!(
        sdk.changes(&current_build(root, &[("SDK", ".")])),
        ["${SDK}/a.h is gone"]
    );
    assert_eq!(
        sdk.changes(&current_build(root, &[("SDK", "")])),
        ["${SDK}/a.h is gone"]
    );

    let beside = inputs(&[
        ("input:file .//a.h", "text 0"),
        ("input:file .//k/../../b.h", "text 0"),
    ]);
    assert_eq!(beside.changes(&current_build(root, &[])).len(), 2);
    let packaged = CurrentBuild {
        is_packaged: true,
        ..current_build(root, &[])
    };
    assert_eq!(beside.changes(&packaged), ["a.h is gone"]);
}

#[test]
fn a_variable_that_is_set_to_its_default_is_no_change() {
    let recorded = format!("{}:-3", hash(b"3"));
    let level = inputs(&[("input:variable LEVEL", &recorded)]);
    let changes = |variables| {
        level
            .changes(&current_build(Path::new("."), variables))
            .len()
    };
    assert_eq!(
        [
            &[][..],
            &[("LEVEL", "")],
            &[("LEVEL", "3")],
            &[("LEVEL", "4")]
        ]
        .map(changes),
        [0, 0, 0, 1]
    );
}

#[test]
fn flags_count_unless_they_choose_the_compiler_or_are_for_another_backend() {
    let is_fresh = |variables: &[(&str, &str)]| {
        PrebuiltInputs::default()
            .changes(&current_build(Path::new("."), variables))
            .is_empty()
    };
    assert!(is_fresh(&[(
        NVCC_PREPEND,
        " -ccbin /opt/g++ --threads=4 -allow-unsupported-compiler"
    )]));
    assert!(is_fresh(&[
        (HIPCC_APPEND, "-DA"),
        ("CXXFLAGS", "-DA"),
        (PASS_VARIABLE, "SITE")
    ]));
    assert!(!is_fresh(&[(NVCC_PREPEND, "-ccbin=/opt/g++ -DA")]));
    assert!(!is_fresh(&[(PASS_VARIABLE, "SITE"), ("SITE", "-DA")]));
    for name in ["CXXFLAGS", "HOST_CFLAGS", "CXXFLAGS_a_b_c"] {
        let variables = [(name, "-DA")];
        assert_eq!(
            PrebuiltInputs::default()
                .library_changes(&current_build(Path::new("."), &variables))
                .len(),
            1
        );
    }
}
