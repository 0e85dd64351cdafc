//! The cfgs that a plan sets, as the keys and values of cargo's directives.

use std::collections::BTreeSet;
use std::fmt::Display;

use gpu_bundle::Backend;

use crate::manifest::Manifest;
use crate::plan::Plan;
use crate::support::text;

#[derive(Default)]
struct Cfgs(Vec<(&'static str, String)>);

pub fn of(plan: &Plan, manifest: &Manifest) -> Vec<(&'static str, String)> {
    let mut cfgs = Cfgs::default();
    cfgs.add_all(plan, manifest);
    cfgs.0
}

impl Cfgs {
    fn add_all(&mut self, plan: &Plan, manifest: &Manifest) {
        let targets = plan.all_targets();
        let backends: BTreeSet<Backend> = targets.iter().map(|target| target.backend()).collect();
        self.add_values("gpu_backend", &quoted(Backend::ALL), backends);
        self.add_values("gpu_target", "any()", targets);

        let all_modules = plan.modules.iter().map(|module| &module.name);
        let modules = plan
            .modules
            .iter()
            .filter(|module| !module.row.units.is_empty());
        self.add_values(
            "gpu_module",
            &quoted(all_modules),
            modules.map(|module| &module.name),
        );

        let all_libraries = manifest.libraries.iter().map(|library| &library.name);
        let libraries = plan.libraries.iter().map(|library| &library.name);
        self.add_values("gpu_library", &quoted(all_libraries), libraries);

        for (name, &is_set) in &plan.cfgs {
            self.add("rustc-check-cfg", format!("cfg({name})"));
            if is_set {
                self.add("rustc-cfg", name.clone());
            }
        }
    }

    fn add_values(
        &mut self,
        name: &str,
        possible: &str,
        values: impl IntoIterator<Item = impl Display>,
    ) {
        self.add(
            "rustc-check-cfg",
            format!("cfg({name}, values({possible}))"),
        );
        for value in text::strings(values) {
            // Cargo's own reader of these lines knows no escapes.
            if !value.contains(['"', '\\']) {
                self.add("rustc-cfg", format!("{name}=\"{value}\""));
            }
        }
    }

    fn add(&mut self, key: &'static str, value: String) {
        self.0.push((key, value));
    }
}

/// The values that a cfg can have, as rustc reads them.
fn quoted(values: impl IntoIterator<Item = impl Display>) -> String {
    text::list(
        text::strings(values)
            .iter()
            .map(|value| format!("{value:?}")),
    )
}
