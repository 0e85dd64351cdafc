//! Replaces each `@set` in a list by its members.

use std::collections::BTreeSet;

use crate::manifest::{Located, Manifest};
use crate::support::error::{Error, Result};
use crate::support::limits;
use crate::targets::Item;

pub fn expand_sets(manifest: &Manifest, items: &[Located<Item>]) -> Result<Vec<Item>> {
    let mut expansion = Expansion {
        manifest,
        open: Vec::new(),
        done: BTreeSet::new(),
        items: Vec::new(),
    };
    expansion.add(items)?;
    Ok(expansion.items)
}

struct Expansion<'a> {
    manifest: &'a Manifest,
    /// The sets that are being expanded, with the outermost first.
    open: Vec<&'a str>,
    /// Each set is expanded only once. Otherwise sets that repeat one another could take
    /// exponential time.
    done: BTreeSet<&'a str>,
    items: Vec<Item>,
}

impl<'a> Expansion<'a> {
    fn add(&mut self, items: &'a [Located<Item>]) -> Result<()> {
        for item in items {
            match &item.value {
                Item::Set(name) => self.add_set(name).map_err(|error| item.blame(error))?,
                other => self.items.push(other.clone()),
            }
        }
        Ok(())
    }

    fn add_set(&mut self, name: &'a str) -> Result<()> {
        if self.open.contains(&name) {
            let path = self.open.join(" -> @");
            return Err(Error::input(format!(
                "the set `@{name}` contains itself: @{path} -> @{name}"
            )));
        }
        let sets = &self.manifest.lists.sets;
        let Some(members) = sets.get(name) else {
            let message = format!("there is no set `@{}`", name.escape_debug());
            return Err(Error::input(message).suggest(name, sets.keys()));
        };
        if self.done.insert(name) {
            self.open.push(name);
            limits::check(self.open.len(), limits::SET_NESTING, "levels of sets")?;
            self.add(members)?;
            self.open.pop();
        }
        Ok(())
    }
}
