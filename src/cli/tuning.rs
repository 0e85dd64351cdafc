//! Checks `-D`, `--module` and `--line-info`, which hold for the workspace's own packages.

use std::collections::BTreeSet;

use super::args::CliCommand;
use super::cargo::Package;
use super::invocation::Invocation;
use crate::manifest::Manifest;
use crate::plan::{Configuration, Platform, Sources, Tuning, UnsetVariables};
use crate::support::error::{Error, Result};
use crate::support::text;

/// What a command asks for.
pub fn of(command: &CliCommand) -> Result<Tuning> {
    let Some(options) = command.tuning() else {
        return Ok(Tuning::default());
    };
    let defines = options.defines.iter().cloned();
    let tuning = Tuning {
        defines: defines
            .map(|(name, it)| (name, it.unwrap_or("1".to_owned())))
            .collect(),
        modules: options.modules.iter().cloned().collect(),
        has_line_info: options.line_info,
        ..Tuning::default()
    };
    if let CliCommand::Clippy(_) = command
        && let Some((name, _)) = options.defines.iter().find(|(_, value)| value.is_none())
    {
        let error = Error::input(format!("`-D {name}` would define a macro for the kernels"));
        return Err(error.help(format!(
            "write `-- -D {name}` for a lint, or `-D {name}=1` for the macro"
        )));
    }
    Ok(tuning)
}

impl Invocation<'_> {
    /// The variable for each member's build script. A program is often built from one member, and its
    /// kernels from another.
    pub fn tuning_variables(&self) -> Result<Vec<(String, String)>> {
        let members = self
            .workspace()?
            .members
            .iter()
            .filter(|_| !self.tuning.is_empty());
        let variable = |it: &Package| (Tuning::variable(it.root()), self.tuning.words().join("\n"));
        Ok(members.map(variable).collect())
    }

    pub fn check_module_names(&self) -> Result<()> {
        if self.tuning.modules.is_empty() {
            return Ok(());
        }
        let members = self.workspace()?.members.iter();
        let mut known = BTreeSet::new();
        for package in members.filter(|it| it.has_opted_in() || it.has_kernel_files()) {
            match self.module_names(package) {
                Some(names) => known.extend(names),
                None => return Ok(()),
            }
        }
        match self.tuning.modules.difference(&known).next() {
            Some(name) => Err(
                Error::input(format!("no module or library is named `{name}`"))
                    .note(format!("there is {}", text::short_list(&known)))
                    .suggest(name, &known),
            ),
            None => Ok(()),
        }
    }

    /// Returns `None` if only a build can tell, as with sources that are generated or fetched.
    fn module_names(&self, package: &Package) -> Option<Vec<String>> {
        let manifest = Manifest::load(&package.manifest_path).ok()?;
        let features = package.enabled_features(&self.options.cargo.features);
        let mut config = Configuration::new(self.env(), features, Platform::default());
        config.unset_variables = UnsetVariables::AreLeftAsWritten;
        let sources = Sources::find(&manifest, &config).ok()?;
        let libraries = manifest.libraries.into_iter().map(|it| it.name);
        let is_complete = sources.variables.are_all_available();
        is_complete.then(|| sources.modules.into_keys().chain(libraries).collect())
    }
}
