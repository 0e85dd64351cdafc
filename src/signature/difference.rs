//! Compares two signatures whose types are keyed by their names in C++.
//!
//! One side may know less. nvcc gives an enum with a stated base as that integer, and does not
//! define a struct that is never read.

use std::collections::BTreeSet;

use super::{
    Definition, Enumerators, Enums, HOLDING, Member, Obstacle, Place, Scalar, Signature, Type,
    Types,
};
use crate::support::text;

#[derive(Clone, Copy)]
pub struct Side<'a> {
    pub signature: &'a Signature,
    pub types: &'a Types,
}

/// The first place in which two signatures differ, and what each has there.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// The start of a clause, such as "`tile.rows` is".
    pub subject: String,
    pub known: String,
    pub seen: String,
}

/// A type that has the same structure on both sides, and another name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Renamed {
    pub known: String,
    pub seen: String,
}

/// Fails if `seen` contradicts `known`. `hidden_enums` are those that an integer of `seen` may be.
pub fn compare<'a>(
    known: Side<'a>,
    seen: Side<'a>,
    hidden_enums: &'a Enums,
) -> Result<BTreeSet<Renamed>, Difference> {
    let names = |side: Side<'_>| {
        let parameters = side.signature.parameters.iter();
        format!("({})", text::list(parameters.map(|each| &each.name)))
    };
    same("its parameters are", names(known), names(seen))?;
    let pairs = known.signature.parameters.iter();
    let pairs = pairs.zip(&seen.signature.parameters).rev();
    let mut comparison = Comparison {
        known: known.types,
        seen: seen.types,
        hidden_enums,
        pending: pairs
            .map(|(a, b)| (a.name.clone(), a.ty.clone(), b.ty.clone()))
            .collect(),
        visited: BTreeSet::new(),
        renamed: BTreeSet::new(),
    };
    comparison.run()?;
    Ok(comparison.renamed)
}

struct Comparison<'a> {
    known: &'a Types,
    seen: &'a Types,
    hidden_enums: &'a Enums,
    /// Each is a place, such as `tile.rows`, and both sides' types there.
    pending: Vec<(String, Type, Type)>,
    /// The pairs of named types that have been met, since a struct may point to itself.
    visited: BTreeSet<(String, String)>,
    renamed: BTreeSet<Renamed>,
}

impl Comparison<'_> {
    fn run(&mut self) -> Result<(), Difference> {
        while let Some((place, known, seen)) = self.pending.pop() {
            if !self.compare(&place, &known, &seen)? {
                return Err(Difference {
                    subject: format!("`{place}` is"),
                    known: describe(&known, self.known),
                    seen: describe(&seen, self.seen),
                });
            }
        }
        Ok(())
    }

    /// Returns whether the types agree. An error is a difference that has its own words.
    fn compare(&mut self, place: &str, known: &Type, seen: &Type) -> Result<bool, Difference> {
        use Definition::{Enum, Incomplete, Opaque, Struct};
        let size = |types: &Types, ty: &Type| types.layout_of(ty).map(|layout| layout.size);
        let have_one_size = size(self.known, known) == size(self.seen, seen);
        let names = (known.to_string(), seen.to_string());
        let have_one_name = may_be_one_name(&names.0, &names.1);
        let (ours, theirs) = match (self.known.get(known), self.seen.get(seen)) {
            (_, Some(Opaque(_, Obstacle::Undescribed, members))) if members.is_empty() => {
                return Ok(have_one_size);
            }
            (Some(Enum(_, ours)), None) if have_one_size && is_integer(seen) => {
                return self.compare_with_hidden_enum(place, &names.0, ours);
            }
            (Some(ours), Some(theirs)) => (ours, theirs),
            _ => return self.compare_unnamed(place, known, seen),
        };
        let agree = match (ours, theirs) {
            (Incomplete(_), _) | (_, Incomplete(_)) => have_one_name,
            (Struct(..), Struct(..) | Opaque(_, Obstacle::Undescribed, _))
            | (Opaque(..), Opaque(..)) => have_one_size,
            (Opaque(_, obstacle, _), Struct(..)) => have_one_size && obstacle.may_hide_a_struct(),
            // Equal values have equal bytes, whichever sign each compiler gives their base.
            (Enum(_, ours), Enum(_, theirs)) => {
                same_values(place, ours, theirs)?;
                have_one_size
            }
            _ => false,
        };
        let are_structs = matches!((ours, theirs), (Struct(..), Struct(..)));
        if (agree || are_structs)
            && self.visited.insert(names.clone())
            && let (Some(ours), Some(theirs)) = (ours.members(), theirs.members())
        {
            let split = |members: Vec<Member>| -> (Vec<_>, Vec<_>) {
                members
                    .into_iter()
                    .partition(|each| each.virtual_base.is_none())
            };
            let [ours, theirs] = [ours, theirs].map(split);
            self.add_members(place, ours.0, theirs.0)?;
            self.add_members(place, ours.1, theirs.1)?;
        }
        // A type that nvcc could not describe is named after a typedef, or not at all.
        if !have_one_name && !matches!(ours, Opaque(_, Obstacle::Undescribed, _)) {
            let (known, seen) = names;
            self.renamed.insert(Renamed { known, seen });
        }
        Ok(agree)
    }

    fn compare_with_hidden_enum(
        &self,
        place: &str,
        name: &str,
        values: &Enumerators,
    ) -> Result<bool, Difference> {
        let hidden = self.hidden_enums;
        if let Some(theirs) = hidden.get(name) {
            return same_values(place, values, theirs).map(|()| true);
        }
        // nvcc defines no enum that has no values. One in a template has none until a value is used.
        let may_be_undefined = values.is_empty() || name.contains('<');
        Ok(may_be_undefined || hidden.values().any(|theirs| theirs == values))
    }

    fn compare_unnamed(
        &mut self,
        place: &str,
        known: &Type,
        seen: &Type,
    ) -> Result<bool, Difference> {
        use Type::{Array, Pointer, Void};
        match (known, seen) {
            (Void, Void) => Ok(true),
            (Type::Scalar { scalar: a, .. }, Type::Scalar { scalar: b, .. }) => {
                Ok(a.underlying() == b.underlying())
            }
            (
                Pointer { is_const, to: a },
                Pointer {
                    is_const: other,
                    to: b,
                },
            ) => Ok(is_const == other && self.compare(place, a, b)?),
            (
                Array { length, of: a },
                Array {
                    length: other,
                    of: b,
                },
            ) => Ok(length == other && self.compare(place, a, b)?),
            _ => Ok(false),
        }
    }

    /// A base that has taken another's place is a difference. Any other may only have a new name.
    fn compare_bases(
        &mut self,
        place: &str,
        known: &[Member],
        seen: &[Member],
    ) -> Result<(), Difference> {
        let known_classes: BTreeSet<_> = known.iter().flat_map(Member::classes).collect();
        for (ours, theirs) in known.iter().zip(seen) {
            for (known, seen) in ours.classes().into_iter().zip(theirs.classes()) {
                if known != seen && known_classes.contains(seen) {
                    return Err(Difference {
                        subject: format!("`{place}.{}` belongs to", ours.name),
                        known: format!("`{known}`"),
                        seen: format!("`{seen}`"),
                    });
                }
                if !may_be_one_name(known, seen) {
                    let (known, seen) = (known.clone(), seen.clone());
                    self.renamed.insert(Renamed { known, seen });
                }
            }
        }
        Ok(())
    }

    fn add_members(
        &mut self,
        place: &str,
        mut known: Vec<Member>,
        mut seen: Vec<Member>,
    ) -> Result<(), Difference> {
        // Where places are not known, the order stands for them. Where they are, it means nothing.
        let are_placed = known.iter().chain(&seen).all(|each| each.place.is_some());
        let list = |members: &mut [Member]| {
            // The order of virtual bases decides where each starts.
            if are_placed && members.iter().all(|each| each.virtual_base.is_none()) {
                members.sort_by_key(|each| (each.place.map(Place::first_bit), each.name.clone()));
            }
            let spell = |member: &Member| match member.place.filter(|_| are_placed) {
                Some(place) => format!("{} at {place}", member.name),
                None => member.name.clone(),
            };
            format!("({})", text::list(members.iter().map(spell)))
        };
        let subject = format!("the fields of `{place}` are");
        same(&subject, list(&mut known), list(&mut seen))?;
        self.compare_bases(place, &known, &seen)?;
        for (ours, theirs) in known.into_iter().zip(seen).rev() {
            // nvcc gives a bit-field of `bool` as one of `unsigned char`.
            let is_bit_field = matches!(ours.place.or(theirs.place), Some(Place::Bits { .. }));
            let as_nvcc = |ty: Type| match ty {
                Type::Scalar {
                    scalar: Scalar::Bool,
                    ..
                } if is_bit_field => Scalar::U8.into(),
                other => other,
            };
            if let (Some(known), Some(seen)) = (ours.ty.map(as_nvcc), theirs.ty.map(as_nvcc)) {
                self.pending
                    .push((format!("{place}.{}", ours.name), known, seen));
            }
        }
        Ok(())
    }
}

/// Whether two compilers, or two releases of a library, may give one type these two names.
fn may_be_one_name(known: &str, seen: &str) -> bool {
    let [known, seen] = [known, seen].map(without_versions);
    // Clang tells no namespace of a type that has no linkage.
    let ends_with = |long: &str, short: &str| long.ends_with(&format!("::{short}"));
    let is_unnamed = |name: &str| name.starts_with("unnamed") || name.contains("{unnamed");
    known == seen
        || ends_with(&known, &seen)
        || ends_with(&seen, &known)
        || (is_unnamed(&known) && is_unnamed(&seen))
        // A file need not say what a nameless type holds.
        || seen.split_once(HOLDING).is_some_and(|(name, _)| name == known)
}

/// Leaves out inline namespaces, such as `__4` and `THRUST_200802_SM_800_NS`.
fn without_versions(name: &str) -> String {
    let is_version = |part: &&str| {
        let word = part
            .strip_suffix("::")
            .filter(|word| text::is_identifier(word));
        word.is_some_and(|word| text::starts_with_any(word, &["_", "THRUST_", "CUB_"]))
    };
    let parts = name.split_inclusive("::");
    parts.filter(|part| !is_version(part)).collect()
}

fn same_values(place: &str, known: &Enumerators, seen: &Enumerators) -> Result<(), Difference> {
    let subject = format!("the enum of `{place}` has");
    same(&subject, only_in(known, seen), only_in(seen, known))
}

fn same(subject: &str, known: String, seen: String) -> Result<(), Difference> {
    if known == seen {
        return Ok(());
    }
    Err(Difference {
        subject: subject.to_owned(),
        known,
        seen,
    })
}

fn only_in(values: &[(String, i128)], others: &[(String, i128)]) -> String {
    let own = values.iter().filter(|value| !others.contains(value));
    let own = own.map(|(name, value)| format!("{name} = {value}"));
    format!("({})", text::short_list(own))
}

fn is_integer(ty: &Type) -> bool {
    matches!(ty, Type::Scalar { scalar, .. }
        if *scalar == Scalar::Bool
            || Scalar::integer(scalar.size(), scalar.is_signed()) == Some(scalar.underlying()))
}

fn describe(ty: &Type, types: &Types) -> String {
    let inner = ty.innermost();
    match (types.get(inner), types.layout_of(inner)) {
        (Some(Definition::Opaque(_, obstacle, _)), Some(layout)) => {
            format!("`{ty}` of {} opaque bytes ({obstacle})", layout.size)
        }
        (Some(_), Some(layout)) => format!("`{ty}` of {} bytes", layout.size),
        _ => format!("`{ty}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_differ_only_as_compilers_and_releases_spell_it() {
        for (known, seen, expected) in [
            (
                "cuda::std::__4::array<int, 2>",
                "cuda::std::__5::array<int, 2>",
                true,
            ),
            ("thrust::THRUST_2_SM_800_NS::pair", "thrust::pair", true),
            ("Local", "ops::Local", true),
            ("opaque_16_align_16", "opaque_16_align_16 of f32", true),
            (
                "opaque_16_align_16 of i32",
                "opaque_16_align_16 of f32",
                false,
            ),
            ("left::Tile", "right::Tile", false),
            ("Length<Meters>", "Length<Feet>", false),
            ("Tile", "BigTile", false),
        ] {
            assert_eq!(may_be_one_name(known, seen), expected, "{known}");
        }
    }
}
