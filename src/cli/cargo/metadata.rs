//! What `cargo metadata` says of the workspace.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use cargo_metadata::{CargoOpt, DependencyKind, Metadata, MetadataCommand, PackageId};
use serde_json::Value;

use super::{CargoArgs, plain_script};
use crate::cli::args::CargoOptions;
use crate::manifest::{MISTAKEN_TABLE_NAMES, TABLE_NAME};
use crate::plan::feature_key;
use crate::support::error::{Error, Result};
use crate::support::{files, text};

pub struct Workspace {
    pub root: PathBuf,
    pub target_dir: PathBuf,
    pub members: Vec<Package>,
    /// Whether the root manifest has `[workspace.metadata.gpu]`.
    pub has_table: bool,
}

pub struct Package {
    pub id: PackageId,
    pub name: String,
    pub version: String,
    pub manifest_path: PathBuf,
    pub features: BTreeMap<String, Vec<String>>,
    pub script: Script,
    pub targets: Vec<cargo_metadata::Target>,
    pub is_publishable: bool,
    script_path: Option<PathBuf>,
    is_default_member: bool,
    uses_gpu_prebuilt: bool,
    has_table: bool,
}

/// A package's build script.
#[derive(Clone, Copy, PartialEq)]
pub enum Script {
    None,
    /// The script depends on `cargo-gpu-build`, and so may call it.
    Ours,
    Other,
}

impl Workspace {
    /// Whether there is a manifest for cargo to find.
    pub fn exists(options: &CargoOptions) -> bool {
        let here = std::env::current_dir().unwrap_or_default();
        options.manifest.manifest_path.is_some()
            || here
                .ancestors()
                .any(|folder| folder.join("Cargo.toml").is_file())
    }

    pub fn load(options: &CargoOptions) -> Result<Self> {
        let metadata = ask(MetadataCommand::new().no_deps(), options)?;
        let members = metadata.workspace_packages().into_iter();
        Ok(Self {
            members: members
                .map(|package| Package::new(package, &metadata))
                .collect(),
            has_table: has_table(&metadata.workspace_metadata),
            root: metadata.workspace_root.into(),
            target_dir: metadata.target_directory.into(),
        })
    }

    /// The members that cargo's options select.
    pub fn selected(&self, options: &CargoOptions) -> Vec<&Package> {
        let options = &options.packages;
        let is_selected = |member: &&Package| {
            if options.workspace {
                !options.exclude.iter().any(|spec| member.matches(spec))
            } else if options.package.is_empty() {
                member.is_default_member
            } else {
                options.package.iter().any(|spec| member.matches(spec))
            }
        };
        self.members.iter().filter(is_selected).collect()
    }
}

fn ask(command: &mut MetadataCommand, options: &CargoOptions) -> Result<Metadata> {
    let args = CargoArgs::for_any_command(options).0;
    command.other_options(text::strings(args.iter().map(|arg| arg.display())));
    if let Some(path) = &options.manifest.manifest_path {
        command.manifest_path(path);
    }
    command.exec().map_err(|error| match error {
        cargo_metadata::Error::CargoMetadata { stderr } => {
            Error::input(stderr.trim().trim_start_matches("error: "))
        }
        error => Error::io(format!("cannot ask cargo about the workspace: {error}")),
    })
}

/// The manifests of the dependencies that have our table.
pub fn dependency_manifests(options: &CargoOptions) -> Result<Vec<PathBuf>> {
    let mut command = MetadataCommand::new();
    command.features(CargoOpt::SomeFeatures(text::strings(requested_features(
        &options.features,
    ))));
    if options.features.all_features {
        command.features(CargoOpt::AllFeatures);
    }
    let metadata = ask(&mut command, options)?;
    let mut packages = metadata.packages;
    packages.retain(|package| {
        has_table(&package.metadata) && !metadata.workspace_members.contains(&package.id)
    });
    Ok(packages
        .into_iter()
        .map(|package| package.manifest_path.into())
        .collect())
}

/// A misspelt table counts, so that reading the manifest can point it out.
fn has_table(metadata: &Value) -> bool {
    let mut names = [TABLE_NAME].iter().chain(MISTAKEN_TABLE_NAMES);
    names.any(|name| metadata.get(name).is_some())
}

impl Package {
    fn new(package: &cargo_metadata::Package, metadata: &Metadata) -> Self {
        Self {
            id: package.id.clone(),
            name: package.name.to_string(),
            version: package.version.to_string(),
            manifest_path: package.manifest_path.clone().into(),
            features: package.features.clone(),
            script: Script::of(package),
            targets: package.targets.clone(),
            script_path: package
                .targets
                .iter()
                .find(|target| target.is_custom_build())
                .map(|script| script.src_path.clone().into()),
            is_publishable: package
                .publish
                .as_ref()
                .is_none_or(|registries| !registries.is_empty()),
            is_default_member: metadata.workspace_default_members.contains(&package.id),
            has_table: has_table(&package.metadata),
            uses_gpu_prebuilt: package
                .dependencies
                .iter()
                .any(|each| each.name == "gpu-prebuilt"),
        }
    }

    pub fn root(&self) -> &Path {
        self.manifest_path.parent().unwrap_or(&self.manifest_path)
    }

    /// Whether a value of `--package` or `--exclude` means this package.
    pub fn matches(&self, spec: &str) -> bool {
        let name = spec.split_once('@').map_or(spec, |(name, _version)| name);
        glob::Pattern::new(name).is_ok_and(|pattern| pattern.matches(&self.name))
    }

    /// Whether the build script does more than call `build_script()`. If so, it could call
    /// `Build::var` or write files.
    pub fn has_own_script_code(&self) -> bool {
        let script = self.script_path.as_deref();
        script.is_some_and(|path| !plain_script::is_plain(path))
    }

    /// For a package that uses `gpu-prebuilt`, the feature that turns on its optional
    /// `cargo-gpu-build` dependency.
    pub fn feature_for_source(&self) -> Option<&str> {
        let this_crate = concat!("dep:", env!("CARGO_PKG_NAME"));
        let mut features = self.features.iter().filter(|_| self.uses_gpu_prebuilt);
        let (name, _) =
            features.find(|(_, implied)| implied.iter().any(|each| each == this_crate))?;
        Some(name)
    }

    pub fn has_opted_in(&self) -> bool {
        self.has_table || self.script == Script::Ours
    }

    pub fn has_kernel_files(&self) -> bool {
        files::entries(&self.root().join("kernels"))
            .iter()
            .any(|entry| {
                entry
                    .path()
                    .extension()
                    .is_some_and(|extension| extension == "cu" || extension == "hip")
            })
    }

    /// The features that the command line turns on, and those that they turn on.
    pub fn enabled_features(&self, options: &clap_cargo::Features) -> BTreeSet<String> {
        let own_prefix = format!("{}/", self.name);
        let mut pending: Vec<&str> = requested_features(options)
            .map(|name| name.strip_prefix(&own_prefix).unwrap_or(name))
            .collect();
        if options.all_features {
            pending.extend(self.features.keys().map(String::as_str));
        } else if !options.no_default_features {
            pending.push("default");
        }
        let mut enabled = BTreeSet::new();
        while let Some(name) = pending.pop() {
            // `dependency/feature` also turns on the feature of an optional dependency's name.
            let name = name
                .split_once('/')
                .map_or(name, |(dependency, _)| dependency);
            if let Some(implied) = self.features.get(name)
                && enabled.insert(feature_key(name))
            {
                pending.extend(implied.iter().map(String::as_str));
            }
        }
        enabled
    }
}

impl Script {
    fn of(package: &cargo_metadata::Package) -> Self {
        if !package
            .targets
            .iter()
            .any(cargo_metadata::Target::is_custom_build)
        {
            return Self::None;
        }
        let depends_on_us = package.dependencies.iter().any(|dependency| {
            dependency.kind == DependencyKind::Build && dependency.name == env!("CARGO_PKG_NAME")
        });
        if depends_on_us {
            Self::Ours
        } else {
            Self::Other
        }
    }
}

pub fn requested_features(options: &clap_cargo::Features) -> impl Iterator<Item = &str> {
    options
        .features
        .iter()
        .flat_map(|list| list.split([',', ' ']))
        .filter(|name| !name.is_empty())
}
