//! Prebuilds a random crate, and changes it at random: headers anywhere, variables, features, flags,
//! links and new files. Whenever a clean build then gives other images, both build scripts and
//! `prebuild --check` must call the file stale, and cargo must have cause to run the scripts.
//!
//! `PREBUILT_CASES=300 cargo xtask test prebuilt_judge` runs more cases, and `PREBUILT_FIRST` sets the
//! seed of the first.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::time::Duration;

use fastrand::Rng;
use gpu_bundle::Bundle;

use crate::support::scripts::Script;
use crate::support::{Project, kernel, project};

/// Each is below the test's home. The compiler searches them in about this order, if at all.
const FOLDERS: &[&str] = &[
    "crate/kernels",
    "crate/first",
    "crate/tuning/a",
    "crate/tuning/b",
    "crate/one",
    "crate/two",
    "beside",
    "sdk",
    "other-sdk",
    "fixed",
    "crate/system",
    "path",
];
/// Each header defines the macro of its position. All but the probed ones have a default.
const HEADERS: &[&str] = &[
    "quoted.h",
    "angled.h",
    "sub/deep.h",
    "computed.h",
    "probed.h",
    "hidden.h",
];
const USES: &[&str] = &[
    "#include \"quoted.h\"",
    "#include <angled.h>",
    "#include \"sub/deep.h\"",
    "#define COMPUTED \"computed.h\"\n#include COMPUTED",
    "#if __has_include(<probed.h>)\n#include <probed.h>\n#endif",
    "#define HIDDEN \"hidden.h\"\n#if __has_include(HIDDEN)\n#define V5 7\n#endif",
];

type Images = BTreeSet<(String, Vec<u8>)>;

struct Case {
    p: Project,
    rng: Rng,
    features: BTreeSet<&'static str>,
    log: Vec<String>,
}

#[test]
fn whatever_gives_other_images_makes_the_file_stale() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("PREBUILT_FIRST", 0);
    let base = project("");
    let (mut differing, mut accepted) = (0, 0);
    for seed in first..first + number("PREBUILT_CASES", 6) {
        let (differs, is_accepted) = Case::new(&base, seed).judge();
        differing += u32::from(differs);
        accepted += u32::from(is_accepted);
    }
    eprintln!("{differing} cases gave other images, and {accepted} left the file fresh");
    assert!(differing > 0);
}

impl Case {
    fn new(base: &Project, seed: u64) -> Self {
        for folder in FOLDERS.iter().chain(&["crate", "more"]) {
            fs::remove_dir_all(base.home.join(folder)).ok();
        }
        for folder in FOLDERS {
            base.at(folder);
        }
        let mut case = Self {
            p: base.with("SDK", base.home.join("sdk")),
            rng: Rng::with_seed(seed),
            features: BTreeSet::new(),
            log: vec![format!("seed {seed}")],
        };
        case.write_crate();
        for _ in 0..12 {
            case.write_header();
        }
        for _ in 0..case.rng.u32(0..3) {
            case.set_variable();
        }
        if case.rng.bool() {
            case.features.insert("extra");
        }
        case.p.gpu("init --prebuilt").ok();
        case.gpu(&case.p, "prebuild").ok();
        case.log.push("prebuild".to_owned());
        case
    }

    fn write_crate(&mut self) {
        let fixed = self.p.home.join("fixed");
        let gpu = format!(
            "archs = 'compute_80'\n\
             include = ['first', 'tuning/${{TUNING:-a}}', 'link', '../beside', '${{SDK}}', {fixed:?}]\n\
             flags = ['-DV6=${{LEVEL:-1}}', '-isystem', 'system', '-isystem', 'defaults']\n\
             defines.V7 = 1\n\
             rule = [{{ feature = 'fast', defines.V8 = 2 }}, {{ feature = '!extra', sources = 'kernels/extra.cu', skip = true }}]\n\
             [features]\nfast = []\nextra = []"
        );
        self.p = self.p.clone().manifest(&gpu).with_program("");
        let manifest = self.p.read("Cargo.toml");
        self.p.write(
            "Cargo.toml",
            manifest.replacen("edition", "publish = false\nedition", 1),
        );
        symlink("one", self.p.root.join("link")).unwrap();
        for (position, name) in HEADERS[..4].iter().enumerate() {
            self.p.write(
                &format!("defaults/{name}"),
                format!("#define V{position} 0\n"),
            );
        }
        let uses = USES.iter().filter(|_| self.rng.u32(0..4) > 0);
        let mut source = String::from_iter(uses.map(|text| format!("{text}\n")));
        for position in 0..10 {
            source += &format!("#ifndef V{position}\n#define V{position} 0\n#endif\n");
        }
        let sum =
            Vec::from_iter((0..10).map(|position| format!("V{position} * {}", 31 << position)));
        self.p
            .write("kernels/k.cu", source + &kernel(&sum.join(" + ")));
        self.p.write("kernels/extra.cu", kernel("1"));
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.rng.usize(..items.len())]
    }

    fn write_header(&mut self) {
        let position = self.rng.usize(..HEADERS.len());
        let path = format!("../{}/{}", self.pick(FOLDERS), HEADERS[position]);
        self.p.write(
            &path,
            format!("#define V{position} {}\n", self.rng.u32(1..1000)),
        );
        self.log.push(format!("write {path}"));
    }

    fn set_variable(&mut self) {
        let at = |folder: &str| self.p.home.join(folder).display().to_string();
        let choices = [
            ("TUNING", "a".to_owned()),
            ("TUNING", "b".to_owned()),
            ("LEVEL", "2".to_owned()),
            ("SDK", at("other-sdk")),
            ("SDK", at("crate/two")),
            ("SDK", "two".to_owned()),
            ("SDK", String::new()),
            ("CPATH", at("path")),
            ("CPATH", at("other-sdk")),
            ("NVCC_APPEND_FLAGS", "-DV9=3".to_owned()),
            ("NVCC_PREPEND_FLAGS", "-Itwo".to_owned()),
        ];
        let (name, value) = &choices[self.rng.usize(..choices.len())];
        self.p = self.p.with(name, value);
        self.log.push(format!("{name}={value}"));
    }

    /// Returns whether cargo itself would run the scripts again, as it does for other features.
    fn change(&mut self) -> bool {
        let root = self.p.root.clone();
        let kind = self.rng.u32(0..16);
        self.log.push(format!("change {kind}"));
        match kind {
            0..5 => self.write_header(),
            5..8 => self.set_variable(),
            8..11 => self.remove_or_link_a_header(kind == 8),
            11 => {
                fs::remove_file(root.join("link")).unwrap();
                symlink("two", root.join("link")).unwrap();
            }
            12 => {
                let path = self.pick(&["kernels/new.cu", "kernels/a/b/new.cu", "../more/new.cu"]);
                self.p.write(path, kernel("5"));
                symlink(self.p.at("more").root, root.join("kernels/more")).ok();
            }
            13 => {
                let edits = [
                    ("V7 = 1", "V7 = 2"),
                    ("'first', ", ""),
                    ("LEVEL:-1", "LEVEL:-3"),
                ];
                let (from, to) = self.pick(&edits);
                self.p
                    .write("Cargo.toml", self.p.read("Cargo.toml").replace(from, to));
            }
            14 => {
                self.p = self
                    .p
                    .clone()
                    .without("TUNING LEVEL CPATH NVCC_APPEND_FLAGS NVCC_PREPEND_FLAGS")
            }
            _ => {
                let feature = self.pick(&["fast", "extra"]);
                self.features = &self.features ^ &[feature].into();
                return true;
            }
        }
        false
    }

    fn remove_or_link_a_header(&mut self, as_link: bool) {
        let all = FOLDERS
            .iter()
            .flat_map(|folder| HEADERS.iter().map(move |name| format!("{folder}/{name}")));
        let headers: Vec<_> = all
            .map(|path| self.p.home.join(path))
            .filter(|path| path.exists())
            .collect();
        let header = &headers[self.rng.usize(..headers.len())];
        fs::remove_file(header).unwrap();
        let mut namesakes = headers
            .iter()
            .filter(|other| other.file_name() == header.file_name() && other.exists());
        if let Some(other) = namesakes.next().filter(|_| as_link) {
            symlink(other, header).unwrap();
        }
        self.log.push(format!("remove {}", header.display()));
    }

    fn gpu(&self, p: &Project, args: &str) -> crate::support::Run {
        let features = Vec::from_iter(self.features.iter().copied()).join(",");
        p.gpu(&format!("{args} --features={features}"))
    }

    fn run_scripts(&self) -> [crate::support::scripts::ScriptRun; 2] {
        let features = Vec::from_iter(self.features.iter().map(|name| name.to_uppercase()));
        let features = Vec::from_iter(features.iter().map(String::as_str));
        Script::BOTH.map(|script| script.run(&self.p.clone().without("NVCC"), &features))
    }

    /// Returns whether a clean build gives other images, and whether all three accept the file.
    fn judge(mut self) -> (bool, bool) {
        let prebuilt = images(&Bundle::open(self.p.root.join("kernels/prebuilt.gpub")).unwrap());
        let before = self.run_scripts();
        for script in &before {
            assert!(
                script.bundle().is_some(),
                "{:?}\n{}",
                self.log,
                script.run.stdout
            );
        }
        assert_eq!(
            self.gpu(&self.p, "prebuild --check").status,
            Some(0),
            "{:?}",
            self.log
        );
        // File times advance in ticks.
        std::thread::sleep(Duration::from_millis(20));
        let mut has_new_features = false;
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            has_new_features |= self.change();
        }

        let without_compiler = self.p.clone().without("NVCC");
        let are_due = before.map(|script| has_new_features || script.is_due(&without_compiler));
        let clean = self
            .p
            .with_cache("clean-cache")
            .env("GPU_BUILD_PLAIN", "1")
            .env("CARGO_TARGET_DIR", self.p.home.join("clean"));
        self.gpu(&clean, "--kernels-only").ok();
        let expected = images(&clean.bundle());
        let differs = expected != prebuilt;
        assert!(
            !differs || are_due == [true; 2],
            "{are_due:?} {:?}",
            self.log
        );

        let mut is_accepted = self.gpu(&without_compiler, "prebuild --check").status == Some(0);
        assert!(
            !is_accepted || expected.is_subset(&prebuilt),
            "--check {:?}",
            self.log
        );
        for (script, run) in Script::BOTH.iter().zip(self.run_scripts()) {
            let embedded = run.bundle().as_ref().map(images);
            is_accepted &= embedded.is_some();
            assert!(
                embedded.is_none_or(|each| each == expected),
                "{script:?} {:?}",
                self.log
            );
        }
        (differs, is_accepted)
    }
}

fn images(bundle: &Bundle) -> Images {
    let all = bundle.images().unwrap();
    all.map(|image| (image.module().to_owned(), image.hash().to_vec()))
        .collect()
}
