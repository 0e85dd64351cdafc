//! The key `programs`: the sets of targets for which a release builds the crate's binaries.

use super::toml::TomlField;
use super::{Located, values};
use crate::support::error::{Error, Location, Result};
use crate::support::text;
use crate::targets::Item;

/// One build of the binaries, for one list of targets.
#[derive(Debug)]
#[cfg_attr(not(feature = "cli"), expect(dead_code))]
pub struct ProgramSet {
    pub name: String,
    pub location: Location,
    pub archs: Vec<Located<Item>>,
    pub features: Vec<String>,
    pub default_features: bool,
    /// Binaries of any member of the workspace. If there are none, the package's own are meant.
    pub bins: Vec<Located<String>>,
}

impl ProgramSet {
    /// The value is a list of targets, or a table that has one.
    pub(super) fn parse(field: &TomlField<'_>) -> Result<Self> {
        let location = field.key_location();
        // The name becomes that of a folder, and part of an archive's.
        if !text::is_identifier(&format!("_{}", field.key.replace('-', "_")))
            || !field.key.starts_with(|first: char| first != '-')
        {
            let name = field.key.escape_debug();
            let message = format!(
                "`{name}` cannot name a set of programs: use ASCII letters, digits, `_` and `-`, and do not start with `-`"
            );
            return Err(Error::input(message).at(&location));
        }
        let mut set = Self {
            name: field.key.to_owned(),
            location,
            archs: Vec::new(),
            features: Vec::new(),
            default_features: true,
            bins: Vec::new(),
        };
        let Ok(table) = field.table() else {
            set.archs = values::target_list(field)?;
            return Ok(set);
        };
        let keys = ["archs", "features", "default-features", "bins"];
        table.allow_only(&[&keys], "a set of programs")?;
        set.archs = table.require("archs", values::target_list)?;
        set.features =
            (table.read("features", |field| field.values(values::argument))?).unwrap_or_default();
        set.default_features = table.read("default-features", TomlField::boolean)? != Some(false);
        set.bins =
            (table.read("bins", |field| field.located(values::argument))?).unwrap_or_default();
        Ok(set)
    }
}
