//! Salts a package and a home folder with a user's files and links, runs commands at random, and
//! checks that nothing of the user's has changed. The salt takes the names that the tool uses, which
//! are learnt from a run with no salt.
//!
//! `USERS_FILES_CASES=300 cargo xtask test users_files` runs more cases, and `USERS_FILES_FIRST` sets
//! the seed of the first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use fastrand::Rng;

use crate::support::{Project, compilers, kernel, project, simple};

/// The folders of the test's home that each case starts afresh.
const FOLDERS: [&str; 4] = ["crate", "user", "tmp", "elsewhere"];

/// Between them, they make every kind of file that the tool keeps.
const WRITERS: &[&str] = &[
    "toolchain install hip --from amd",
    "fetch",
    "bindings",
    "prebuild",
    "dist --out dist --split",
    "compile-commands",
];
/// With one source for the tool's crates, `--ci` has no text to replace, and only adds.
const INITS: &[&str] = &[
    "init --arch compute_80 --git TOOL",
    "init --arch compute_80 --git TOOL --prebuilt",
    "init --arch compute_80 --git TOOL --ci",
];
const OTHERS: &[&str] = &[
    "--kernels-only --timings",
    "--shard 1/1",
    "--dry-run",
    "check --kernels-only",
    "bindings --check",
    "prebuild --check",
    "dist --out dist",
    "dist --out .",
    "targets",
    "coverage",
    "inspect",
    "doctor",
    "toolchain list",
    "toolchain env",
    "toolchain remove hip",
    "toolchain remove cuda",
    "cache info",
    "cache clean",
    "completions bash",
];
/// These run only until `init` has added the engine, which takes too long to compile in every case.
const WITH_CARGO: &[&str] = &["build", "run", "test", "bench", "check", "clippy", "doc"];

/// Names that the tool uses only for a while, and names like its own.
const MORE_NAMES: &[&str] = &[
    "crate/kernels/saxpy.cu",
    "crate/kernels/portable.h",
    "crate/manifest.json",
    "crate/SHA256SUMS",
    "crate/modules/k.fatbin",
    "tmp/gpu-build-scratch-1-a-0",
    "tmp/gpu-build-scratch-1-a-0/lock",
    "user/.cache/cargo-gpu-build/gpu-build-1.0/CACHEDIR.TAG",
    "user/.local/share/cargo-gpu-build/toolchains/cuda-12.4-20240315",
    "user/.local/share/cargo-gpu-build/toolchains/downloads.partial",
    "user/.local/share/cargo-gpu-build/toolchains/downloads-1-a-0",
];

/// What a user's file holds. Most could be mistaken for one of the tool's.
const TEXTS: &[&str] = &[
    "// Mine, for now. Try `cargo gpu-build bindings`.\n",
    "# Mine, not from `cargo gpu-build prebuild`.\nformat = 1\n",
    "format = \"1\"\nmine = true\n",
    "{\"generator\": \"mine\", \"package\": \"mine\", \"files\": []}",
    "[\"mine\"]",
    "0123  mine.tar.gz\n",
    "Signature: 8a477f597d28d172789f06886806bc55\n",
];

/// The user's files to which `init` is asked to add.
const EXTENDED: &[&str] = &["crate/Cargo.toml", "crate/src/main.rs"];

/// What must stay as it is at a path.
#[derive(Debug, PartialEq)]
enum Kept {
    File {
        mode: u32,
        bytes: Vec<u8>,
    },
    Link(PathBuf),
    /// The user has changed only the mode of a file that the tool may replace or remove.
    Mode(u32),
}

impl Kept {
    fn at(path: &Path) -> Option<Self> {
        if let Ok(target) = path.read_link() {
            return Some(Self::Link(target));
        }
        let mode = path.metadata().ok()?.permissions().mode();
        Some(Self::File {
            mode,
            bytes: fs::read(path).ok()?,
        })
    }

    fn holds(&self, path: &Path, may_grow: bool) -> bool {
        match (self, Self::at(path)) {
            (Self::Mode(old), Some(Self::File { mode, .. })) => *old == mode,
            (Self::Mode(_), None) => true,
            (
                Self::File {
                    mode: old_mode,
                    bytes: old,
                },
                Some(Self::File { mode, bytes }),
            ) if may_grow => {
                let mut new = bytes.iter();
                *old_mode == mode && old.iter().all(|byte| new.any(|each| each == byte))
            }
            (_, found) => found.as_ref() == Some(self),
        }
    }
}

fn is_cargos(path: &Path) -> bool {
    path.ends_with("target") || path.ends_with("Cargo.lock")
}

/// Every path below `folder` but cargo's own. Links are not followed.
fn paths_below(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().unwrap().map(Result::unwrap) {
        if !is_cargos(&entry.path()) {
            paths.push(entry.path());
            if entry.file_type().unwrap().is_dir() {
                paths.extend(paths_below(&entry.path()));
            }
        }
    }
    paths
}

/// One home that all cases use in turn, so that the cache's hashes of the compilers stay valid.
struct World {
    p: Project,
    /// What `TOOL` stands for in a command.
    tool_url: String,
    /// The user's own files before any salt.
    originals: BTreeSet<PathBuf>,
    /// The tool's names, grouped by area so that the cache's many do not crowd the others out.
    names: Vec<Vec<PathBuf>>,
}

impl World {
    /// Saves the home at four stages of its life.
    fn new() -> Self {
        let p = project("").with_amds_index();
        p.publish_small_rocm("7.14.0", "");
        let upstream = p.at("upstream").file("v.h", "");
        let script = "git init -q && git add . && git -c user.name=t -c user.email=t@localhost commit -qm t && git rev-parse HEAD";
        let commit = upstream.exec("sh", &["-c", script]).ok().stdout;
        let p = p
            .without("GPU_BUILD_CACHE GPU_BUILD_HOME")
            .env("NVCC", compilers::nvcc())
            .env("PIP_NO_CACHE_DIR", "1")
            .file("src/main.rs", "// Mine.\r\nfn main() {}");
        p.at("elsewhere");
        let package = "[package]\nname = 'mine'\nedition = '2024'\npublish = false\n";
        p.write("Cargo.toml", package);
        let mut world = Self {
            p: p.clone(),
            tool_url: p.repository_of_the_tool().0,
            originals: BTreeSet::new(),
            names: Vec::new(),
        };
        world.save("bare");

        p.write("kernels/k.cu", kernel("1"));
        p.write("Cargo.toml", format!(
            "{package}[package.metadata.gpu]\narchs = 'compute_80'\nbindings = 'src/kernels.rs'\n\
             prebuilt = 'kernels/prebuilt.gpub'\ntoolchain = {{ hip = '7.14' }}\n\
             fetch.UP = {{ git = 'file://{}', rev = '{}' }}\n",
            upstream.root.display(), commit.trim()
        ));
        world.originals = world.paths();
        world.save("new");
        for command in WRITERS {
            p.gpu(command).ok();
        }
        // With the edited kernel in the cache too, few cases have to compile.
        p.write("kernels/k.cu", kernel("2"));
        p.build("").ok();
        p.write("kernels/k.cu", kernel("1"));
        world.save("used");
        let pinned = p.read("Cargo.toml").replace("{ hip", "{ cuda = '13', hip");
        p.write("Cargo.toml", pinned);
        for command in &INITS[1..] {
            p.gpu(&command.replace("TOOL", &world.tool_url)).ok();
        }
        p.gpu("prebuild").ok();
        world.save("published");

        let mut names = world.paths();
        names.extend(MORE_NAMES.iter().map(|name| p.home.join(name)));
        let mut areas: BTreeMap<_, Vec<PathBuf>> = BTreeMap::new();
        for name in names {
            let area = [
                ".github",
                "dist",
                "toolchains",
                "fetched",
                ".cache",
                "user",
                "tmp",
            ]
            .into_iter()
            .find(|area| {
                name.strip_prefix(&p.home)
                    .unwrap()
                    .iter()
                    .any(|part| part == *area)
            });
            areas.entry(area).or_default().push(name);
        }
        world.names = areas.into_values().collect();
        world
    }

    fn paths(&self) -> BTreeSet<PathBuf> {
        FOLDERS
            .iter()
            .flat_map(|folder| paths_below(&self.p.home.join(folder)))
            .collect()
    }

    fn shell(&self, script: &str) {
        self.p.at(".").exec("sh", &["-ec", script]).ok();
    }

    fn save(&self, stage: &str) {
        self.shell(&format!(
            "mkdir {stage}; cp -a {} {stage}",
            FOLDERS.join(" ")
        ));
    }

    fn restore(&self, stage: &str) {
        let folders = FOLDERS.join(" ");
        self.shell(&format!("rm -rf {folders}; cp -a {stage}/. ."));
    }
}

struct Case<'a> {
    world: &'a World,
    random: Rng,
    kept: BTreeMap<PathBuf, Kept>,
    /// The paths that have been salted.
    salted: Vec<PathBuf>,
}

impl Case<'_> {
    fn keep(&mut self, path: &Path) {
        self.kept
            .extend(Kept::at(path).map(|kept| (path.to_owned(), kept)));
    }

    fn users_file(&mut self, path: &Path) -> std::io::Result<()> {
        fs::create_dir_all(path.parent().unwrap())?;
        fs::write(path, self.random.choice(TEXTS).unwrap())?;
        fs::File::open(path)?.set_modified(UNIX_EPOCH)?;
        self.keep(path);
        Ok(())
    }

    /// A new name for the parameter makes the bindings stale, and so stops any other build.
    fn edit_kernel(&mut self, renames: bool) {
        let path = self.world.p.root.join("kernels/k.cu");
        let old = fs::read_to_string(&path).unwrap();
        let (from, to) = if renames {
            ("*out", "*to")
        } else {
            ("= 1", "= 2")
        };
        fs::write(&path, old.replace(from, to)).unwrap();
        self.keep(&path);
        self.keep(&path.canonicalize().unwrap());
    }

    fn pick_name(&mut self) -> PathBuf {
        let area = self.random.choice(&self.world.names).unwrap();
        let name = self.random.choice(area).unwrap();
        // An entry of the cache is named by a hash. Whatever has that name counts as a damaged entry.
        let is_entry = name.iter().any(|part| part.len() == 62);
        match self.random.usize(usize::from(is_entry) * 6..10) {
            0..6 => name.clone(),
            6 => name.with_extension("partial"),
            7 => name.with_extension("tmp"),
            8 => name.with_extension("lock"),
            _ => name.with_file_name("notes.txt"),
        }
    }

    /// Puts something of the user's at one name. It fails where the user could not do so either.
    fn salt(&mut self) -> std::io::Result<()> {
        let path = self.pick_name();
        let overlaps = |each: &PathBuf| each.starts_with(&path) || path.starts_with(each);
        if self.salted.iter().any(overlaps) || is_cargos(&path) {
            return Ok(());
        }
        self.salted.push(path.clone());
        let away = self
            .world
            .p
            .home
            .join(format!("elsewhere/{}", self.salted.len()));
        fs::create_dir_all(path.parent().unwrap())?;
        if path.exists() {
            if self.world.originals.contains(&path) || self.random.bool() {
                return self.link_or_change_mode(&path, &away);
            }
            if path.is_dir() {
                return self.users_file(&path.join("mine.txt"));
            }
            fs::remove_file(&path)?;
        }
        match self.random.usize(..7) {
            0..2 => return self.users_file(&path),
            2 => return self.users_file(&path.join("mine.txt")),
            3 => self
                .users_file(&away)
                .and_then(|()| fs::hard_link(&away, &path))?,
            4 => self
                .users_file(&away)
                .and_then(|()| symlink(&away, &path))?,
            5 => self
                .users_file(&away.join("mine.txt"))
                .and_then(|()| symlink(&away, &path))?,
            _ => symlink(&away, &path)?,
        }
        self.keep(&path);
        Ok(())
    }

    /// Changes how a file or folder is stored, and not what it holds.
    fn link_or_change_mode(&mut self, path: &Path, away: &Path) -> std::io::Result<()> {
        let is_original = self.world.originals.contains(path);
        if path.is_file() && self.random.bool() {
            let mode = path.metadata()?.permissions().mode() & !0o007;
            fs::set_permissions(path, PermissionsExt::from_mode(mode))?;
            self.kept.insert(path.to_owned(), Kept::Mode(mode));
            if is_original {
                self.keep(path);
            }
            return Ok(());
        }
        fs::rename(path, away)?;
        symlink(away, path)?;
        self.keep(path);
        if is_original {
            self.keep(away);
        }
        Ok(())
    }
}

/// Runs one case, and counts each command's runs and successes.
fn run_case(world: &World, seed: u64, tally: &mut BTreeMap<&str, [u32; 2]>) {
    let mut case = Case {
        world,
        random: Rng::with_seed(seed),
        kept: BTreeMap::new(),
        salted: Vec::new(),
    };
    let stage = case
        .random
        .choice(["bare", "new", "used", "used", "used", "published"])
        .unwrap();
    world.restore(stage);
    for path in &world.originals {
        case.keep(path);
    }
    for _ in 0..case.random.usize(4..16) {
        case.salt().ok();
    }
    // A small cache is trimmed by every build that adds to it.
    let p = world.p.with(
        "GPU_BUILD_CACHE_SIZE",
        case.random.choice(["1GB", "1GB", "1GB", "1B"]).unwrap(),
    );
    let extended: Vec<PathBuf> = EXTENDED
        .iter()
        .map(|name| p.home.join(name).canonicalize().unwrap())
        .collect();

    let mut has_engine = stage == "published";
    let mut history = Vec::new();
    for step in 0..4 {
        let groups = match (stage, step) {
            ("bare", 0) => &[INITS][..],
            _ => &[
                WRITERS, WRITERS, WRITERS, OTHERS, OTHERS, OTHERS, INITS, WITH_CARGO,
            ][..8 - usize::from(has_engine)],
        };
        let group = *case.random.choice(groups).unwrap();
        let command = *case.random.choice(group).unwrap();
        has_engine |= group == INITS;
        // The next files must differ from the last, or the tool would have nothing to replace.
        if stage != "bare" && case.random.bool() {
            case.edit_kernel(command == "bindings");
        }
        let run = p.gpu(&command.replace("TOOL", &world.tool_url));
        history.push(command);
        let context = || format!("seed {seed}, {stage}, after {history:?}:\n{}", run.stderr);
        assert!(!run.stderr.contains("panicked"), "{}", context());
        for (path, kept) in &case.kept {
            let may_grow = has_engine
                && path
                    .canonicalize()
                    .is_ok_and(|real| extended.contains(&real));
            assert!(
                kept.holds(path, may_grow),
                "{} has changed: {}",
                path.display(),
                context()
            );
        }
        // A file that was removed takes its mode with it.
        case.kept.retain(|path, _| path.symlink_metadata().is_ok());
        let [runs, successes] = tally.entry(command).or_default();
        *runs += 1;
        *successes += u32::from(run.status == Some(0));
    }
}

#[test]
fn no_command_changes_what_is_the_users() {
    let number = |name: &str| Some(std::env::var(name).ok()?.parse::<u64>().unwrap());
    let first = number("USERS_FILES_FIRST").unwrap_or(0);
    let cases = number("USERS_FILES_CASES").unwrap_or(4);
    let world = World::new();
    let mut tally = BTreeMap::new();
    for seed in first..first + cases {
        run_case(&world, seed, &mut tally);
    }
    for (command, [runs, successes]) in &tally {
        println!("{successes:4} of {runs:4} succeeded: {command}");
    }
    let [runs, successes] = [0, 1].map(|column| tally.values().map(|row| row[column]).sum::<u32>());
    assert!(
        cases < 4 || 3 * successes > runs,
        "too few commands get past the salt"
    );
}

#[test]
fn a_generated_file_is_not_written_over_one_that_only_resembles_it() {
    let p = simple(
        "archs = 'compute_80'\nbindings = 'src/kernels.rs'\nprebuilt = 'k.gpub'\ndefines.N = 1",
    );
    for (command, path) in [("bindings", "src/kernels.rs"), ("prebuild", "k.gpub")] {
        let mine = format!("pub fn launch() {{}}\n// TODO: try `cargo gpu-build {command}`.\n");
        p.write(path, &mine);
        p.gpu(command).fails(2, path);
        assert_eq!(p.read(path), mine);
        p.write(path, "");
        p.gpu(command).ok();
    }
    let generated = p.read("src/kernels.rs");
    p.write(
        "src/kernels.rs",
        format!("{generated}pub fn launch() {{}}\n"),
    );
    p.gpu("bindings")
        .fails(2, "has code of your own")
        .says("pub fn launch");
    p.write("src/kernels.rs", generated.replace("= 1;", "= 2;"));
    p.gpu("bindings").ok().says("Wrote");
}
