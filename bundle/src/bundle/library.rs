//! What a bundle records of the libraries that were linked beside it.

use std::collections::{BTreeMap, BTreeSet};

use super::Bundle;
use crate::{Error, Gpu, Target};

const LIBRARY_PREFIX: &str = "library:";
const CFG_PREFIX: &str = "library-cfg:";

/// A static library of the crate. A `cfg` is set once for all of the library's targets, so it cannot
/// tell what one device gets. Ask here before you launch on a device.
#[derive(Clone, Debug, Default)]
pub struct Library {
    targets: BTreeSet<Target>,
    /// The `cfg` of each rule that has one, with the rule's choices. The rule holds for a GPU if it
    /// holds for the GPU's best target in every choice.
    rules: Vec<(String, BTreeSet<Choice>)>,
}

/// Some targets, of which a GPU runs only the best, and whether a rule holds for each of them.
pub type Choice = BTreeMap<Target, bool>;

impl Bundle {
    /// The library of this name in the manifest. It is an error if this build does not have it.
    pub fn library(&self, name: &str) -> Result<Library, Error> {
        let index = self.index()?;
        if index.stub {
            return Err(Error::Stub);
        }
        let mut names = Vec::new();
        let mut library = Library::default();
        for (key, value) in &index.properties {
            if let Some(owner) = key.strip_prefix(LIBRARY_PREFIX) {
                names.push(owner.to_owned());
                if owner == name {
                    library.targets = parse_choice(value)?.into_keys().collect();
                }
            } else if let Some(rest) = key.strip_prefix(CFG_PREFIX)
                && let Some((owner, cfg)) = rest.split_once(' ')
                && owner == name
            {
                let choices: Result<_, _> = value.split(';').map(parse_choice).collect();
                library.add_rule(cfg, choices?);
            }
        }
        if !names.iter().any(|known| known == name) {
            return Err(Error::NoLibrary {
                library: name.to_owned(),
                libraries: names,
            });
        }
        Ok(library)
    }

    /// The targets of all libraries together.
    #[cfg(feature = "launch")]
    pub(crate) fn library_targets(&self) -> Result<BTreeSet<Target>, Error> {
        let mut targets = BTreeSet::new();
        for (key, value) in &self.index()?.properties {
            if key.starts_with(LIBRARY_PREFIX) {
                targets.extend(parse_choice(value)?.into_keys());
            }
        }
        Ok(targets)
    }
}

impl Library {
    /// Whether the library has code that runs on `gpu`, as [`Gpu::best`] decides. A rule may still
    /// leave out some sources for that GPU; ask [`Library::has`].
    pub fn serves(&self, gpu: &Gpu) -> bool {
        gpu.best(self.targets.iter().copied()).is_some()
    }

    /// Whether a rule with this `cfg` holds for the code that `gpu` gets. That code may be for an
    /// older target than the GPU's own.
    pub fn has(&self, cfg: &str, gpu: &Gpu) -> bool {
        let holds = |choice: &Choice| {
            let best = gpu.best(choice.keys().copied());
            best.is_some_and(|(target, _)| choice[&target])
        };
        let mut rules = self.rules.iter();
        rules.any(|(name, choices)| name == cfg && choices.iter().all(holds))
    }

    #[doc(hidden)]
    pub fn new(targets: BTreeSet<Target>) -> Self {
        let rules = Vec::new();
        Self { targets, rules }
    }

    #[doc(hidden)]
    pub fn add_rule(&mut self, cfg: &str, choices: BTreeSet<Choice>) {
        self.rules.push((cfg.to_owned(), choices));
    }

    /// The properties from which [`Bundle::library`] reads this back.
    #[doc(hidden)]
    pub fn to_properties(&self, name: &str) -> Vec<(String, String)> {
        let all = self.targets.iter().map(|target| (*target, true)).collect();
        let mut properties = vec![(format!("{LIBRARY_PREFIX}{name}"), spell_choice(&all))];
        for (cfg, choices) in &self.rules {
            let choices: Vec<String> = choices.iter().map(spell_choice).collect();
            properties.push((format!("{CFG_PREFIX}{name} {cfg}"), choices.join(";")));
        }
        properties
    }
}

fn spell_choice(choice: &Choice) -> String {
    let spell = |(target, holds): (&Target, &bool)| match holds {
        true => target.to_string(),
        false => format!("!{target}"),
    };
    choice.iter().map(spell).collect::<Vec<_>>().join(" ")
}

fn parse_choice(text: &str) -> Result<Choice, Error> {
    let mut choice = Choice::new();
    for word in text.split_whitespace() {
        let target = word
            .trim_start_matches('!')
            .parse()
            .or(Err(Error::Damaged {
                what: "a library names no target",
            }))?;
        choice.insert(target, !word.starts_with('!'));
    }
    Ok(choice)
}
