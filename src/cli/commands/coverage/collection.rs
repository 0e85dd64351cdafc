//! All the binaries of a file, an archive or a folder, and what a GPU gets of them together.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use gpu_bundle::{Gpu, Target};

use crate::cli::binaries::{self, FoundBinary, Unread};
use crate::cli::commands::dist::PROGRAMS_FOLDER;
use crate::cli::output::Terminal;
use crate::plan::coverage::{Coverage, Grade, Verdicts};
use crate::support::error::{Error, Result};
use crate::support::text;

#[derive(Default)]
pub struct Collection {
    pub binaries: Vec<Binary>,
    /// GPU code that could not be read. It counts as missing, since it cannot be shown to run on
    /// any GPU.
    unread: Vec<Unread>,
}

pub struct Binary {
    /// The path within its archive or folder.
    pub member: Option<String>,
    pub coverage: Coverage,
    variant_of: Option<Variants>,
}

/// The same code built for different targets, of which a machine uses only one.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Variants {
    /// The `.gpub` files of this package, as from `dist --split`.
    Bundle(String),
    /// A release's programs of this name.
    Program(String),
}

impl Variants {
    fn of(found: &FoundBinary<'_>) -> Option<Self> {
        let parts = Vec::from_iter(found.file.rsplit(['/', '\\']).take(3));
        match (&found.contents.bundle_of, &parts[..]) {
            (Some(package), _) => Some(Self::Bundle(package.clone())),
            (None, &[name, _set, PROGRAMS_FOLDER]) => Some(Self::Program(name.to_owned())),
            _ => None,
        }
    }
}

impl Collection {
    /// The collection of one package or list.
    pub fn of(coverage: Coverage) -> Self {
        Self {
            binaries: vec![Binary {
                member: None,
                coverage,
                variant_of: None,
            }],
            unread: Vec::new(),
        }
    }

    /// The result has at least one binary.
    pub fn read(input: &Path, terminal: &mut Terminal) -> Result<Self> {
        let mut binaries = Vec::new();
        let unread = binaries::for_each(input, terminal, |found, _| {
            let variant_of = Variants::of(&found);
            if let Some(coverage) = Coverage::of_file(found.contents) {
                binaries.push(Binary {
                    member: Some(found.file).filter(|_| found.is_member),
                    coverage,
                    variant_of,
                });
            }
            Ok(())
        })?;
        if binaries.is_empty() {
            return Err(Error::input(format!(
                "{} holds no GPU code",
                input.display()
            )));
        }
        Ok(Self { binaries, unread })
    }

    pub fn add(&mut self, other: Self) {
        self.binaries.extend(other.binaries);
        self.unread.extend(other.unread);
    }

    pub fn targets(&self) -> BTreeSet<Target> {
        let binaries = self.binaries.iter();
        binaries.flat_map(|each| each.coverage.targets()).collect()
    }

    pub fn verdicts(&self, gpu: Gpu) -> Verdicts {
        let mut verdicts = Verdicts::default();
        for binary in self.loaded_by(gpu) {
            verdicts.add(binary.coverage.verdicts(gpu));
        }
        self.unread_for(gpu).for_each(|_| verdicts.add_missing());
        verdicts
    }

    /// Names each binary that has no code for `gpu`. For a binary that has some, also names its
    /// missing containers.
    pub fn missing(&self, gpu: Gpu) -> Vec<String> {
        let mut names = Vec::new();
        for Binary {
            member, coverage, ..
        } in self.loaded_by(gpu)
        {
            let missing = coverage.missing(gpu);
            match member {
                None => names.extend(text::strings(missing)),
                Some(_) if missing.is_empty() => {}
                Some(member) if coverage.grade(gpu) == Grade::No => names.push(member.clone()),
                Some(member) => names.push(format!("{member} ({})", text::short_list(missing))),
            }
        }
        names.extend(self.unread_for(gpu).map(|unread| unread.file.clone()));
        names
    }

    /// The binaries that count for `gpu`. Of several variants, only the best counts.
    fn loaded_by(&self, gpu: Gpu) -> Vec<&Binary> {
        let mut loaded = Vec::new();
        let mut chosen: BTreeMap<&Variants, &Binary> = BTreeMap::new();
        let rank = |binary: &Binary| {
            let verdicts = binary.coverage.verdicts(gpu);
            (verdicts.with_machine_code(), verdicts.grade())
        };
        for binary in &self.binaries {
            let Some(variants) = &binary.variant_of else {
                loaded.push(binary);
                continue;
            };
            let best = chosen.entry(variants).or_insert(binary);
            if rank(binary) > rank(best) {
                *best = binary;
            }
        }
        loaded.extend(chosen.into_values());
        loaded
    }

    fn unread_for(&self, gpu: Gpu) -> impl Iterator<Item = &Unread> {
        let all = self.unread.iter();
        all.filter(move |unread| unread.backend.is_none_or(|only| only == gpu.backend()))
    }
}

impl Binary {
    pub fn name(&self, input: &Path) -> String {
        self.member
            .clone()
            .unwrap_or_else(|| input.display().to_string())
    }
}
