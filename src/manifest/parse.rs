//! Turns the manifest's tables into a [`Manifest`], and refuses whatever it does not understand.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;

use gpu_bundle::Backend;

use super::features::DeclaredFeatures;
use super::lock::{Component, Lock};
use super::toml::{Document, Table, TomlField};
use super::{
    BackendTable, FeatureTest, Fetch, Library, ListKey, Lists, Located, MISTAKEN_TABLE_NAMES,
    Manifest, Pattern, ProgramSet, Rule, SettingsLayer, TABLE_NAME, VersionTest, copy, limits,
    toolchain, values, workspace,
};
use crate::support::error::{Error, Result};
use crate::support::text;
use crate::targets::{self, Selector};

const LIST_KEYS: &[&str] = &["archs", "arch", "sets", "require", "detect-fallback"];
const SETTINGS_KEYS: &[&str] = &["flags", "defines", "include", "force-include"];
const PACKAGE_KEYS: &[&str] = &[
    "sources",
    "backends",
    "max-size",
    "prebuilt",
    "bindings",
    "archs-from",
    "rule",
    "library",
    "fetch",
    "programs",
    "toolchain",
];
const CONDITION_KEYS: &[&str] = &["sources", "targets", "feature", "platform", "toolkit"];
const EFFECT_KEYS: &[&str] = &[
    "archs", "only", "skip", "generic", "ptx", "cfg", "fallback", "link",
];
const LIBRARY_KEYS: &[&str] = &[
    "sources",
    "host-sources",
    "rdc",
    "lto",
    "export",
    "backend",
    "feature",
    "runtime",
    "link",
    "host-flags",
];

impl Manifest {
    /// Reads a package's `Cargo.toml`, given by its absolute path, and its workspace's defaults.
    #[cfg(any(feature = "cli", test))]
    pub fn load(path: &Path) -> Result<Self> {
        Self::load_with_default(path, None)
    }

    /// `default_table` is the TOML that stands in for a missing `[package.metadata.gpu]`.
    pub fn load_with_default(path: &Path, default_table: Option<&str>) -> Result<Self> {
        let document = Document::read(path)?;
        let Some(name) = document.find(&["package", "name"]) else {
            return Err(Error::input(format!(
                "{} describes no package",
                path.display()
            )));
        };
        let mut manifest = Self {
            package: name.string()?.to_owned(),
            root: path.parent().unwrap_or(path).to_owned(),
            files: vec![path.to_owned()],
            ..Self::default()
        };
        let features = DeclaredFeatures::of(&document);
        if let Some(table) = gpu_table(&document, "package")? {
            manifest.read_package(&table, &features)?;
        } else if let Some(text) = default_table {
            let default = Document::parse(Path::new("Build::default_table"), text)?;
            manifest.read_package(&default.root(), &features)?;
        }
        manifest.is_packaged = copy::is_packaged(&document);
        let mut workspace_root = manifest.root.clone();
        // A packaged copy belongs to no workspace, even if it is unpacked inside one, as under
        // `target` or `vendor`.
        if !manifest.is_packaged
            && let Some(root) = workspace::root_of(document)
        {
            manifest.files.push(root.path().to_owned());
            manifest.files.dedup();
            workspace_root = root.path().with_file_name("");
            if let Some(table) = gpu_table(&root, "workspace")? {
                table.allow_only(&[LIST_KEYS, &["toolchain"]], "[workspace.metadata.gpu]")?;
                manifest.inherit(lists(&table)?);
                for (backend, pin) in toolchain::pins(&table)? {
                    manifest.toolchains.entry(backend).or_insert(pin);
                }
            }
        }
        if manifest.is_packaged || copy::is_git_dependency(&manifest.root) {
            manifest.toolchains.clear();
        }
        manifest.read_lock(&workspace_root.join(Lock::FILE_NAME))?;
        Ok(manifest)
    }

    fn read_lock(&mut self, path: &Path) -> Result<()> {
        if self.toolchains.is_empty() || !path.exists() {
            return Ok(());
        }
        let lock = Lock::read(path)?;
        for (&backend, pin) in &mut self.toolchains {
            let set = lock.find(Component::Gpu(backend), Some(pin.release));
            pin.locked = set.map(|set| set.folder_name());
        }
        self.files.push(path.to_owned());
        Ok(())
    }

    fn read_package(&mut self, table: &Table<'_>, features: &DeclaredFeatures) -> Result<()> {
        let backend_keys: Vec<&str> = Backend::ALL.iter().map(|backend| backend.name()).collect();
        table.allow_only(
            &[
                LIST_KEYS,
                SETTINGS_KEYS,
                PACKAGE_KEYS,
                limits::KEYS,
                &backend_keys,
            ],
            "[package.metadata.gpu]",
        )?;
        self.lists = lists(table)?;
        self.settings = settings(table)?;
        self.toolchains = toolchain::pins(table)?;
        self.sources = table.read("sources", patterns)?;
        self.backends = table.read("backends", |field| field.values(|name| Ok(name.parse()?)))?;
        self.max_size = table.read("max-size", values::size)?;
        self.limits = limits::read(table)?;
        self.prebuilt = table.read("prebuilt", |field| values::path_in_package(field, "gpub"))?;
        self.bindings = table.read("bindings", |field| values::path_in_package(field, "rs"))?;
        self.archs_from = table
            .read("archs-from", |field| field.values(values::list_variable))?
            .unwrap_or_default();
        for &backend in Backend::ALL {
            if let Some(table) = table.read(backend.name(), TomlField::table)? {
                self.per_backend
                    .insert(backend, backend_table(&table, backend, features)?);
            }
        }
        for table in table.read("rule", TomlField::tables)?.unwrap_or_default() {
            let limits = limits::read(&table)?;
            if limits.is_empty() || affects_builds(&table) {
                self.rules.push(rule(&table, features)?);
            }
            if !limits.is_empty() {
                self.limit_rules.push((rule(&table, features)?, limits));
            }
        }
        for field in table.fields_of("programs")? {
            self.programs.push(ProgramSet::parse(&field)?);
        }
        let lists = self.lists.archs.iter().chain(self.lists.sets.values());
        let lists = lists.chain(self.programs.iter().map(|set| &set.archs));
        let items = lists.chain(self.rules.iter().flat_map(|rule| &rule.archs));
        self.named_backends = items
            .flatten()
            .filter_map(|item| Some(item.value.target()?.backend()))
            .collect();
        for field in table.fields_of("library")? {
            self.libraries.push(library(&field, features)?);
        }
        for field in table.fields_of("fetch")? {
            self.fetches.push(Fetch::parse(&field)?);
        }
        // Cargo sorts tables when it packages a crate. Sort here too, so that the checkout and the
        // package build the same way.
        self.libraries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(())
    }

    fn inherit(&mut self, defaults: Lists) {
        let own = &mut self.lists;
        if own.archs.is_none() && defaults.archs.is_some() {
            own.archs = defaults.archs;
            self.inherited.insert(ListKey::Archs);
        }
        for (name, members) in defaults.sets {
            if let Entry::Vacant(entry) = own.sets.entry(name) {
                entry.insert(members);
                self.inherited.insert(ListKey::Sets);
            }
        }
        if own.require.is_none() && defaults.require.is_some() {
            own.require = defaults.require;
            self.inherited.insert(ListKey::Require);
        }
        if own.detect_fallback.is_none() && defaults.detect_fallback.is_some() {
            own.detect_fallback = defaults.detect_fallback;
            self.inherited.insert(ListKey::DetectFallback);
        }
    }
}

/// Finds `[SECTION.metadata.gpu]`. A misspelling of that name is an error, since cargo would
/// silently ignore the table.
fn gpu_table<'a>(document: &'a Document, section: &str) -> Result<Option<Table<'a>>> {
    let Some(metadata) = document.find_table(&[section, "metadata"]) else {
        return Ok(None);
    };
    if let Some(field) = MISTAKEN_TABLE_NAMES
        .iter()
        .find_map(|name| metadata.get(name))
    {
        let message = format!("unknown table `[{section}.metadata.{}]`", field.key);
        return Err(Error::input(message)
            .at(&field.key_location())
            .help(format!("did you mean `[{section}.metadata.gpu]`?")));
    }
    metadata.read(TABLE_NAME, TomlField::table)
}

fn lists(table: &Table<'_>) -> Result<Lists> {
    if let (Some(_), Some(alias)) = (table.get("archs"), table.get("arch")) {
        return Err(
            Error::input("`arch` is another name for `archs`: give only one")
                .at(&alias.key_location()),
        );
    }
    let mut sets = BTreeMap::new();
    for field in table.fields_of("sets")? {
        sets.insert(field.key.to_ascii_lowercase(), values::target_list(&field)?);
    }
    Ok(Lists {
        archs: table
            .read("archs", values::target_list)?
            .or(table.read("arch", values::target_list)?),
        sets,
        require: table.read("require", |field| {
            Ok(field.values(targets::parse_gpus)?.concat())
        })?,
        detect_fallback: table.read("detect-fallback", values::target_list)?,
    })
}

fn settings(table: &Table<'_>) -> Result<SettingsLayer> {
    let defines = table.fields_of("defines")?;
    Ok(SettingsLayer {
        defines: defines.iter().map(values::define).collect::<Result<_>>()?,
        flags: arguments(table, "flags")?,
        include: arguments(table, "include")?,
        force_include: arguments(table, "force-include")?,
    })
}

fn backend_table(
    table: &Table<'_>,
    backend: Backend,
    features: &DeclaredFeatures,
) -> Result<BackendTable> {
    let own_keys: &[&str] = match backend {
        Backend::Cuda => &["share-ptx"],
        _ => &["precompile"],
    };
    table.allow_only(
        &[&["feature", "optional"], own_keys, SETTINGS_KEYS],
        &format!("[package.metadata.gpu.{backend}]"),
    )?;
    Ok(BackendTable {
        feature: feature(table, features)?,
        is_optional: table.read("optional", TomlField::boolean)?.unwrap_or(false),
        shares_ptx: table
            .read("share-ptx", TomlField::boolean)?
            .unwrap_or(false),
        precompile: arguments(table, "precompile")?,
        settings: settings(table)?,
    })
}

fn affects_builds(rule: &Table<'_>) -> bool {
    let mut keys = SETTINGS_KEYS.iter().chain(EFFECT_KEYS).chain(&["host"]);
    keys.any(|key| rule.get(key).is_some())
}

fn rule(table: &Table<'_>, features: &DeclaredFeatures) -> Result<Rule> {
    let effects = [SETTINGS_KEYS, EFFECT_KEYS, &["host"], limits::KEYS].concat();
    table.allow_only(&[CONDITION_KEYS, &effects], "a rule")?;
    if effects.iter().all(|key| table.get(key).is_none()) {
        return Err(Error::input("this rule has no effect")
            .at(&table.location)
            .help(format!("add one of {}", text::list(effects))));
    }
    let mut narrowing = ["sources", "targets", "toolkit"].into_iter();
    if table.get("archs").is_some()
        && let Some(field) = narrowing.find_map(|key| table.get(key))
    {
        let message = format!("a rule with `archs` cannot have `{}`", field.key);
        return Err(Error::input(message)
            .at(&field.key_location())
            .note(
                "such a rule replaces the list of the whole package, so its conditions can only be \
                 `feature` and `platform`",
            )
            .help("to leave listed targets out, use `only` or `skip = true`"));
    }
    Ok(Rule {
        archs: table.read("archs", values::target_list)?,
        location: table.location.clone(),
        sources: table.read("sources", patterns)?,
        targets: table.read("targets", selectors)?,
        feature: feature(table, features)?,
        platform: table.read("platform", |field| values::platform(field.string()?))?,
        settings: settings(table)?,
        only: table.read("only", selectors)?,
        skip: table.read("skip", TomlField::boolean)?.unwrap_or(false),
        generic: table.read("generic", TomlField::boolean)?,
        toolkit: table
            .read("toolkit", |field| field.values(VersionTest::parse_list))?
            .unwrap_or_default()
            .concat(),
        ptx: table.read("ptx", TomlField::boolean)?,
        host: table.read("host", TomlField::boolean)?,
        link: link(table)?,
        cfg: table.read("cfg", |field| values::cfg_name(field.string()?))?,
        fallback: table.read("fallback", patterns)?.unwrap_or_default(),
    })
}

fn library(field: &TomlField<'_>, features: &DeclaredFeatures) -> Result<Library> {
    let table = field.table()?;
    table.allow_only(&[LIBRARY_KEYS, SETTINGS_KEYS], "a library")?;
    let name = values::library_name(field.key).map_err(|error| error.at(&table.location))?;
    let sources = table.read("sources", patterns)?.unwrap_or_default();
    let host_sources = table.read("host-sources", patterns)?.unwrap_or_default();
    if sources.is_empty() && host_sources.is_empty() {
        let message = format!("the library `{name}` has no `sources`, and no `host-sources`");
        return Err(Error::input(message).at(&table.location));
    }
    let rdc = table.read("rdc", TomlField::boolean)?;
    let lto = table.read("lto", TomlField::boolean)?.unwrap_or(false);
    if lto && rdc == Some(false) {
        return Err(Error::input("`lto = true` needs relocatable device code")
            .at(&table.location)
            .help("remove `rdc = false`"));
    }
    let export = table.read("export", |field| field.values(values::symbol_pattern))?;
    let library = Library {
        name,
        location: table.location.clone(),
        sources,
        backend: table.read("backend", |field| Ok(field.string()?.parse()?))?,
        feature: feature(&table, features)?,
        runtime: table.read("runtime", values::runtime)?,
        link: link(&table)?,
        host_sources,
        rdc: rdc.unwrap_or(lto),
        lto,
        export: export.unwrap_or_default(),
        host_flags: arguments(&table, "host-flags")?,
        settings: settings(&table)?,
    };
    if let Some(field) = table.get("flags").filter(|_| library.is_plain()) {
        let name = &library.name;
        let message = format!(
            "the library `{name}` is plain C and C++, and `flags` is for the GPU's compiler"
        );
        return Err(Error::input(message)
            .at(&field.key_location())
            .help("write `host-flags`"));
    }
    let mut for_gpus = ["rdc", "lto", "export", "runtime"].into_iter();
    match for_gpus.find_map(|key| table.get(key)) {
        Some(field) if library.is_plain() => Err(Error::input(format!(
            "the library `{}` is plain C and C++, so `{}` has no meaning",
            library.name, field.key
        ))
        .at(&field.key_location())
        .help("remove it, or name the `backend` whose runtime the sources call")),
        _ => Ok(library),
    }
}

fn feature(table: &Table<'_>, features: &DeclaredFeatures) -> Result<Option<FeatureTest>> {
    table.read("feature", |field| features.parse_test(field.string()?))
}

fn link(table: &Table<'_>) -> Result<Vec<Located<String>>> {
    let names = table.read("link", |field| field.located(values::link_item))?;
    Ok(names.unwrap_or_default())
}

fn arguments(table: &Table<'_>, key: &str) -> Result<Vec<Located<String>>> {
    let arguments = table.read(key, |field| field.located(values::argument))?;
    Ok(arguments.unwrap_or_default())
}

fn patterns(field: &TomlField<'_>) -> Result<Vec<Located<Pattern>>> {
    field.located(Pattern::parse)
}

fn selectors(field: &TomlField<'_>) -> Result<Vec<Selector>> {
    Ok(field.values(Selector::parse_list)?.concat())
}
