//! The parts of cargo's configuration that a plan made without cargo must respect: `[env]`, the
//! names of profiles, and a few other keys.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use toml_edit::{DocumentMut, Item};

use crate::fetch::OFFLINE_VARIABLE;
use crate::support::env::Env;
use crate::support::text;

/// A table, one of its keys, and the variable that means the same.
const KEYS: &[(&str, &str, &str)] = &[
    ("build", "target", "CARGO_BUILD_TARGET"),
    ("build", "jobs", "CARGO_BUILD_JOBS"),
    ("net", "offline", OFFLINE_VARIABLE),
    ("term.progress", "when", "CARGO_TERM_PROGRESS_WHEN"),
];

/// A file of configuration, or one value of `--config`.
struct ConfigLayer {
    document: DocumentMut,
    /// The folder that relative paths in this layer start from.
    base: PathBuf,
}

/// Adds to `env` what cargo would add for a build script. `overrides` are the values of `--config`.
pub fn apply(env: &mut Env, overrides: &[String]) {
    let mut decided = BTreeSet::new();
    for layer in layers(env, overrides) {
        layer.apply_env_table(env, &mut decided);
        layer.apply_keys(env);
    }
}

/// Whether the workspace in the folder `root`, or cargo's configuration, defines a profile.
pub fn has_profile(name: &str, root: &Path, env: &Env, overrides: &[String]) -> bool {
    let variable = format!(
        "CARGO_PROFILE_{}_INHERITS",
        name.to_uppercase().replace('-', "_")
    );
    let manifest = fs_err::read_to_string(root.join("Cargo.toml")).unwrap_or_default();
    let mut layers = layers(env, overrides);
    layers.extend(ConfigLayer::parse(&manifest, root.to_owned()));
    let defines_it = |layer: &ConfigLayer| {
        layer
            .document
            .get("profile")
            .is_some_and(|all| all.get(name).is_some())
    };
    // `debug` is built in from cargo 1.99. An older cargo refuses that name itself.
    ["dev", "debug", "release", "test", "bench"].contains(&name)
        || env.get_unwatched(&variable).is_some()
        || layers.iter().any(defines_it)
}

/// All layers, with the highest precedence first. An unreadable one is skipped, since cargo reports
/// it.
fn layers(env: &Env, overrides: &[String]) -> Vec<ConfigLayer> {
    let mut layers = Vec::new();
    for value in overrides.iter().rev() {
        let path = env.absolute(value);
        if path.is_file() {
            add_file(&path, &mut layers);
        } else if let Some(layer) = ConfigLayer::parse(value, env.absolute(".")) {
            add_layer(layer, &env.absolute("."), &mut layers);
        }
    }
    let here = std::env::current_dir().unwrap_or_default();
    let folders = here.ancestors().map(|folder| folder.join(".cargo"));
    for folder in folders.chain(cargo_home(env)) {
        add_file(&folder.join("config"), &mut layers);
        add_file(&folder.join("config.toml"), &mut layers);
    }
    layers
}

fn add_file(path: &Path, layers: &mut Vec<ConfigLayer>) {
    if let Some(layer) = ConfigLayer::read(path) {
        add_layer(layer, &path.with_file_name(""), layers);
    }
}

/// Adds a layer and the files that it includes. The layer overrides those files, and a later file
/// overrides an earlier one.
fn add_layer(layer: ConfigLayer, folder: &Path, layers: &mut Vec<ConfigLayer>) {
    // This limit ends a cycle of includes, which cargo reports.
    const MOST_LAYERS: usize = 200;
    let included = layer.included();
    layers.push(layer);
    for name in included.iter().rev() {
        if layers.len() < MOST_LAYERS {
            add_file(&folder.join(name), layers);
        }
    }
}

fn cargo_home(env: &Env) -> Option<PathBuf> {
    match env.get_unwatched("CARGO_HOME") {
        Some(home) => Some(home.into()),
        None => Some(Path::new(env.get_unwatched("HOME")?).join(".cargo")),
    }
}

impl ConfigLayer {
    fn read(path: &Path) -> Option<Self> {
        let base = path.parent()?.parent()?;
        Self::parse(&fs_err::read_to_string(path).ok()?, base.to_owned())
    }

    fn parse(text: &str, base: PathBuf) -> Option<Self> {
        Some(Self {
            document: text.parse().ok()?,
            base,
        })
    }

    /// Each item of `include` is a path, or a table that has one.
    fn included(&self) -> Vec<String> {
        let Some(include) = self.document.get("include") else {
            return Vec::new();
        };
        let items = (0..).map_while(|position: usize| include.get(position));
        text::strings(items.filter_map(|item| item.get("path").unwrap_or(item).as_str()))
    }

    /// `decided` are the variables that a layer of higher precedence has set.
    fn apply_env_table(&self, env: &mut Env, decided: &mut BTreeSet<String>) {
        let Some(table) = self.document.get("env").and_then(Item::as_table_like) else {
            return;
        };
        for (name, entry) in table.iter() {
            let is_set = |key: &str| entry.get(key).and_then(Item::as_bool) == Some(true);
            let Some(value) = entry.get("value").unwrap_or(entry).as_str() else {
                continue;
            };
            let is_first = decided.insert(name.to_owned());
            if !is_first || (env.get_even_empty(name).is_some() && !is_set("force")) {
                continue;
            }
            if is_set("relative") {
                env.set(name, self.base.join(value).display().to_string());
            } else {
                env.set(name, value);
            }
        }
    }

    fn apply_keys(&self, env: &mut Env) {
        for (table, key, name) in KEYS {
            let mut path = table.split('.').chain([*key]);
            let Some(entry) = path.try_fold(self.document.as_item(), |item, it| item.get(it))
            else {
                continue;
            };
            let number = entry.as_integer().map(|number| number.to_string());
            let other = number.or(entry.as_bool().map(|is_on| is_on.to_string()));
            if let Some(value) = entry.as_str().or(other.as_deref())
                && env.get_unwatched(name).is_none()
            {
                env.set(name, value);
            }
        }
    }
}
