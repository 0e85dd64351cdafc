//! Finds the inline variables that belong to one copy of a kernel, by following relocations.
//!
//! The others stay one for the whole library, as a singleton must.

use std::collections::{BTreeMap, BTreeSet};

use gpu_prebuilt::internal::{Linkage, Object, Symbol, is_standard_state};

use crate::image::agreement::Kernels;
use crate::image::demangle;
use crate::support::error::{Error, Result};
use crate::support::text;

/// What a kernel's stub calls. nvcc registers a `static` kernel by another name than its stub has.
const LAUNCHES: [&str; 3] = ["cudaLaunchKernel", "__cudaLaunchKernel", "hipLaunchKernel"];
const GUARD: &str = "_ZGV";

/// What a library's objects do with their inline variables.
#[derive(Default)]
pub struct Statics(BTreeMap<String, Uses>);

/// To reach a kernel is to refer to it, directly or through inline and `static` code and data.
#[derive(Default)]
struct Uses {
    reaches_kernel: bool,
    has_user_that_reaches: bool,
    has_other_user: bool,
}

/// A function or a variable, or what lies between two.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Piece {
    Group(usize),
    Part { section: usize, start: usize },
}

struct Pieces<'a> {
    object: &'a Object<'a>,
    /// The section and offset at which each symbol starts and ends.
    bounds: BTreeSet<(usize, usize)>,
}

impl Statics {
    pub fn add(&mut self, object: &Object<'_>, kernels: &Kernels) -> Result<()> {
        let pieces = Pieces::new(object);
        let users = pieces
            .users()
            .ok_or_else(|| Error::compiler("the relocations of an object cannot be read"))?;
        let users_of = |piece: Piece| users.get(&piece).into_iter().flatten();
        let roots = object.symbols.iter().filter(|it| match it.linkage {
            Linkage::Undefined => text::starts_with_any(it.name, &LAUNCHES),
            _ => kernels.contains_key(it.name),
        });
        let mut pending: Vec<Piece> = roots.map(|it| pieces.of(it)).collect();
        let mut reaching = BTreeSet::new();
        while let Some(piece) = pending.pop() {
            if reaching.insert(piece) {
                pending.extend(users_of(piece));
            }
        }

        // GCC moves the rare paths of a function into a symbol of their own.
        let cold = object.symbols.iter().filter(|it| it.name.contains(".cold"));
        let cold = cold.filter(|it| object.group_of(it.section).is_none());
        let cold: BTreeSet<Piece> = cold.map(|it| pieces.of(it)).collect();
        for symbol in &object.symbols {
            let is_variable = symbol.linkage == Linkage::Inline && !symbol.is_function;
            if !is_variable || is_standard_state(symbol.name) {
                continue;
            }
            let piece = pieces.of(symbol);
            let uses = self.0.entry(symbol.name.to_owned()).or_default();
            uses.reaches_kernel |= reaching.contains(&piece);
            for user in users_of(piece).filter(|it| **it != piece && !cold.contains(it)) {
                uses.has_user_that_reaches |= reaching.contains(user);
                uses.has_other_user |= !reaching.contains(user);
            }
        }
        Ok(())
    }

    /// The variables that go with their source's copy of the code, and their guards and initialisers.
    pub fn followers(&self) -> BTreeSet<String> {
        let followers = self.0.iter().filter(|(name, uses)| uses.follows(name));
        let with_helpers = |name: &String| {
            let helper = |start: &str| format!("{start}{}", encoding(name));
            [name.clone(), helper(GUARD), helper("_ZTH")]
        };
        followers.flat_map(|(name, _)| with_helpers(name)).collect()
    }

    /// The variables that stay shared, though code that reaches a kernel initialises them before
    /// `main`. GCC has one function for all that a source initialises, so which of them gets the
    /// kernel's address cannot be told.
    pub fn undecided(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|(name, uses)| {
            let guard = self.0.get(&format!("{GUARD}{}", encoding(name)))?;
            let is_undecided =
                guard.has_user_that_reaches && !is_in_function(name) && !uses.follows(name);
            is_undecided.then_some(name.as_str())
        })
    }
}

impl Uses {
    /// A function that was inlined leaves no symbol, so its variables are judged by their users.
    fn follows(&self, name: &str) -> bool {
        let has_owner =
            || is_in_function(name) || demangle(name, &Default::default()).contains('<');
        let is_special = text::starts_with_any(name, &[GUARD, "_ZT"]);
        self.reaches_kernel
            || (self.has_user_that_reaches && !self.has_other_user && !is_special && has_owner())
    }
}

fn is_in_function(variable: &str) -> bool {
    variable.starts_with("_ZZ")
}

/// How a variable's name is written within that of its guard.
fn encoding(variable: &str) -> String {
    match variable.strip_prefix("_Z") {
        Some(encoding) => encoding.to_owned(),
        None => format!("{}{variable}", variable.len()),
    }
}

impl<'a> Pieces<'a> {
    fn new(object: &'a Object<'a>) -> Self {
        let sized = object.symbols.iter().filter(|it| it.size > 0);
        let bounds = sized.flat_map(|it| {
            [it.offset, it.offset.saturating_add(it.size)].map(|offset| (it.section, offset))
        });
        Self {
            object,
            bounds: bounds.collect(),
        }
    }

    fn at(&self, section: usize, offset: usize) -> Piece {
        if let Some(group) = self.object.group_of(section) {
            return Piece::Group(group);
        }
        let bound = self
            .bounds
            .range((section, 0)..=(section, offset))
            .next_back();
        let start = bound.map_or(0, |(_, start)| *start);
        Piece::Part { section, start }
    }

    fn of(&self, symbol: &Symbol<'_>) -> Piece {
        self.at(symbol.section, symbol.offset)
    }

    /// The pieces that refer to each piece. An ordinary public symbol is left out, since it has one
    /// copy whoever uses it. Of the undefined symbols only [`LAUNCHES`] count, as one piece.
    fn users(&self) -> Option<BTreeMap<Piece, BTreeSet<Piece>>> {
        let mut users: BTreeMap<Piece, BTreeSet<Piece>> = BTreeMap::new();
        for reference in self.object.references()? {
            let symbol = self.object.symbols.get(reference.symbol)?;
            let used = match symbol.linkage {
                Linkage::Local if symbol.size == 0 => reference.addends.map(|addend| {
                    self.at(symbol.section, symbol.offset.saturating_add_signed(addend))
                }),
                Linkage::Local | Linkage::Inline => [self.of(symbol); 2],
                Linkage::Undefined if text::starts_with_any(symbol.name, &LAUNCHES) => {
                    [self.of(symbol); 2]
                }
                Linkage::Undefined | Linkage::Strong | Linkage::Weak => continue,
            };
            let user = self.at(reference.section, reference.offset);
            for piece in used {
                users.entry(piece).or_default().insert(user);
            }
        }
        Some(users)
    }
}
