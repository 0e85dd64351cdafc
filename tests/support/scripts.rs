//! The two build scripts, compiled once and run as cargo would run them. That spares a test cargo's
//! lock on the shared target folder, and the compiling of a crate.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::SystemTime;

use gpu_bundle::Bundle;

use super::{Project, Run, simple};

pub const HOST: &str = "x86_64-unknown-linux-gnu";

#[derive(Clone, Copy, Debug)]
pub enum Script {
    Engine,
    /// That of `gpu-prebuilt`.
    Light,
}

/// What a script has told cargo.
pub struct ScriptRun {
    pub run: Run,
    out_dir: PathBuf,
    start: SystemTime,
    env: BTreeMap<String, String>,
}

impl Script {
    pub const BOTH: [Self; 2] = [Self::Engine, Self::Light];

    fn program(self) -> &'static Path {
        static ENGINE: LazyLock<PathBuf> =
            LazyLock::new(|| compile("engine", "--features=from-source"));
        static LIGHT: LazyLock<PathBuf> = LazyLock::new(|| compile("light", "--features="));
        match self {
            Self::Engine => &ENGINE,
            Self::Light => &LIGHT,
        }
    }

    /// `features` are in capitals, as cargo's variables have them.
    pub fn run(self, p: &Project, features: &[&str]) -> ScriptRun {
        let out_dir = p.at(&format!("out-{self:?}")).root;
        let mut command = p.command(self.program(), &[]);
        command
            .env("CARGO_MANIFEST_DIR", &p.root)
            .env("OUT_DIR", &out_dir)
            .env("CARGO_PKG_NAME", &p.name)
            .envs([("TARGET", HOST), ("HOST", HOST), ("NUM_JOBS", "1")])
            .envs(
                features
                    .iter()
                    .map(|name| (format!("CARGO_FEATURE_{name}"), "1")),
            );
        // Like cargo, this takes the time from the file system, whose clock lags.
        let start = p
            .write("../started", "")
            .metadata()
            .unwrap()
            .modified()
            .unwrap();
        ScriptRun {
            run: Run::of(&mut command).ok(),
            out_dir,
            start,
            env: p.env.clone(),
        }
    }
}

fn compile(name: &str, features: &str) -> PathBuf {
    let mut p = simple("archs = 'compute_80'");
    p.name = format!("{name}_script");
    let p = p.with_program("").env("GPU_BUILD_STUB", "1");
    p.gpu("init --prebuilt").ok();
    // Only the compiled script is wanted. The light one fails, since nothing is prebuilt.
    let messages = p.cargo(&format!("build --message-format=json {features}"));
    let artifacts = messages.json("compiler-artifact").into_iter();
    let mut own = artifacts.filter(|each| each["package_id"].as_str().unwrap().contains(&p.name));
    let script = own.next().unwrap_or_else(|| panic!("{}", messages.stderr));
    script["filenames"][0].as_str().unwrap().into()
}

impl ScriptRun {
    pub fn directives(&self, key: &str) -> Vec<&str> {
        let prefix = format!("cargo::{key}=");
        self.run
            .stdout
            .lines()
            .filter_map(|line| line.strip_prefix(&prefix))
            .collect()
    }

    /// The bundle that the program would embed, unless the script has failed.
    pub fn bundle(&self) -> Option<Bundle> {
        let has_passed = self.directives("error").is_empty();
        has_passed.then(|| Bundle::open(self.out_dir.join("gpu/bundle.gpub")).unwrap())
    }

    #[track_caller]
    pub fn passes(self) -> Self {
        assert_eq!(self.directives("error"), [""; 0]);
        self
    }

    #[track_caller]
    pub fn fails(self, text: &str) -> Self {
        let error = self.directives("error").join("\n");
        assert!(error.contains(text), "expected {text:?} in {error:?}");
        self
    }

    /// Whether cargo would run the script again for `p`.
    pub fn is_due(&self, p: &Project) -> bool {
        let mut variables = self.directives("rerun-if-env-changed").into_iter();
        let mut paths = self
            .directives("rerun-if-changed")
            .into_iter()
            .map(Path::new);
        variables.any(|name| self.env.get(name) != p.env.get(name))
            || paths.any(|path| !path.exists() || self.is_newer(path))
    }

    /// Cargo follows links, passes over a dangling one, and also takes a link's own time.
    fn is_newer(&self, path: &Path) -> bool {
        let times = [path.metadata(), path.symlink_metadata()];
        let mut entries = fs::read_dir(path).into_iter().flatten();
        path.exists()
            && (times
                .iter()
                .flatten()
                .any(|each| each.modified().unwrap() > self.start)
                || entries.any(|entry| self.is_newer(&entry.unwrap().path())))
    }
}
