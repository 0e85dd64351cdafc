//! Decides whether C++ passes a class by a hidden pointer.
//!
//! The Itanium ABI does so if a copy constructor, a move constructor or the destructor is not
//! trivial, or if all copy and move constructors are deleted. Clang states the answer. gcc lists
//! only the members that the source declares, so the implicit ones are worked out here. A class that
//! is in doubt counts as passed by pointer.

use gimli::{AttributeValue, DwTag};

use super::{Dwarf, has_flag, number};
use crate::signature::DEEPEST_TYPE;
use crate::signature::debug_info::entry::{Copying, Id};

/// A special member function that the source declares.
struct SpecialMember {
    kind: SpecialKind,
    is_deleted: bool,
    /// Whether `= default` stands within the class. Anywhere else, it counts as the user's own code.
    is_defaulted: bool,
    /// Whether a class that holds this one, or derives from it, can call the function.
    is_callable: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum SpecialKind {
    CopyConstructor,
    MoveConstructor,
    CopyAssignment,
    MoveAssignment,
    Destructor,
}

/// What a class can do with one of its fields or bases.
#[derive(Clone, Copy)]
struct Abilities {
    can_copy: bool,
    can_move: bool,
}

impl Dwarf<'_> {
    pub(super) fn copying(&self, class: Id) -> Copying {
        if !self.is_passed_by_pointer(class) {
            return Copying::Trivial;
        }
        let mut held = self.parts(class).filter_map(|part| self.class_of(part));
        if self.special_members(class, false).is_empty()
            && held.any(|inner| self.is_passed_by_pointer(inner))
        {
            return Copying::ByMembers;
        }
        Copying::Own
    }

    fn is_passed_by_pointer(&self, class: Id) -> bool {
        let die = self.die(class);
        match die.and_then(|die| die.attr_value(gimli::DW_AT_calling_convention)) {
            Some(AttributeValue::CallingConvention(it)) => it != gimli::DW_CC_pass_by_value,
            _ => self.abilities(class, false, DEEPEST_TYPE).is_none(),
        }
    }

    /// Returns `None` if the class is passed by pointer.
    fn abilities(&self, class: Id, is_base: bool, depth_left: usize) -> Option<Abilities> {
        use SpecialKind::{CopyConstructor, Destructor, MoveAssignment, MoveConstructor};
        let declared = self.special_members(class, is_base);
        let of = |kind: SpecialKind| declared.iter().filter(move |it| it.kind == kind);
        let has = |kind: SpecialKind| of(kind).next().is_some();
        let is_default = |it: &SpecialMember| it.is_defaulted && !it.is_deleted;
        let mut constructors = of(CopyConstructor).chain(of(MoveConstructor));
        if constructors.any(|it| !it.is_defaulted && !it.is_deleted)
            || !of(Destructor).all(is_default)
        {
            return None;
        }
        let mut copies = of(CopyConstructor).any(is_default)
            || !(has(CopyConstructor) || has(MoveConstructor) || has(MoveAssignment));
        let mut moves = of(MoveConstructor).any(is_default) || declared.is_empty();
        for part in self.parts(class) {
            let part = self.abilities_of_part(part, depth_left.checked_sub(1)?)?;
            copies &= part.can_copy;
            moves &= part.can_move;
        }
        let is_open = |kind: SpecialKind| of(kind).all(|it| it.is_callable && !it.is_deleted);
        let can_copy = copies && is_open(CopyConstructor) && is_open(Destructor);
        let can_move = (moves || can_copy) && is_open(MoveConstructor) && is_open(Destructor);
        (copies || moves).then_some(Abilities { can_copy, can_move })
    }

    fn abilities_of_part(&self, part: Id, depth_left: usize) -> Option<Abilities> {
        let die = self.die(part)?;
        // A virtual base, or the pointer to a virtual table, makes every constructor non-trivial.
        if die.has_attr(gimli::DW_AT_virtuality) || has_flag(&die, gimli::DW_AT_artificial) {
            return None;
        }
        let Some(class) = self.class_of(part) else {
            return Some(Abilities {
                can_copy: !self.has_layer(part, gimli::DW_TAG_rvalue_reference_type),
                can_move: true,
            });
        };
        let is_base = die.tag() == gimli::DW_TAG_inheritance;
        let mut abilities = self.abilities(class, is_base, depth_left)?;
        if self.has_layer(part, gimli::DW_TAG_const_type) {
            abilities.can_move = abilities.can_copy;
        }
        // No trivial constructor takes a volatile object.
        (!self.has_layer(part, gimli::DW_TAG_volatile_type)).then_some(abilities)
    }

    fn special_members(&self, class: Id, is_base: bool) -> Vec<SpecialMember> {
        let members = self.tree[class].children.iter().copied();
        members
            .filter(|id| self.tree[*id].tag == gimli::DW_TAG_subprogram)
            .filter_map(|method| self.special_member(method, class, is_base))
            .collect()
    }

    fn special_member(&self, method: Id, class: Id, is_base: bool) -> Option<SpecialMember> {
        let die = self.die(method);
        let die = die.filter(|die| !has_flag(die, gimli::DW_AT_artificial))?;
        let name = self.text(&die, gimli::DW_AT_name)?;
        let (kind, takes_const) = if name.starts_with('~') {
            (SpecialKind::Destructor, true)
        } else {
            self.copy_or_move(method, &name, class)?
        };
        let is_accessible = match die.attr_value(gimli::DW_AT_accessibility) {
            Some(AttributeValue::Accessibility(gimli::DW_ACCESS_protected)) => is_base,
            Some(AttributeValue::Accessibility(access)) => access == gimli::DW_ACCESS_public,
            _ => self.tree[class].tag != gimli::DW_TAG_class_type,
        };
        let in_class = gimli::DW_DEFAULTED_in_class.0.into();
        Some(SpecialMember {
            kind,
            is_deleted: has_flag(&die, gimli::DW_AT_deleted),
            is_defaulted: number(&die, gimli::DW_AT_defaulted) == Some(in_class),
            is_callable: is_accessible && (takes_const || kind != SpecialKind::CopyConstructor),
        })
    }

    /// The kind of a constructor or assignment that takes its own class, and whether it takes that
    /// as `const`. DWARF shows no default arguments, so any further parameter may have one.
    fn copy_or_move(&self, method: Id, name: &str, class: Id) -> Option<(SpecialKind, bool)> {
        let class_name = self.text(&self.die(class)?, gimli::DW_AT_name);
        let is_constructor = class_name.is_some_and(|it| it.split('<').next() == Some(name));
        if !is_constructor && name != "operator=" {
            return None;
        }
        let is_stated = |id: &Id| {
            self.die(*id).is_some_and(|die| {
                die.tag() == gimli::DW_TAG_formal_parameter
                    && !has_flag(&die, gimli::DW_AT_artificial)
            })
        };
        let parameter = self.tree[method].children.iter().copied().find(is_stated)?;
        let outer = self.layers(parameter).last()?;
        let is_move = self.tree[outer].tag == gimli::DW_TAG_rvalue_reference_type;
        let is_reference = is_move || self.tree[outer].tag == gimli::DW_TAG_reference_type;
        let source = if is_reference { outer } else { parameter };
        let kind = match (is_constructor, is_move) {
            (true, false) => SpecialKind::CopyConstructor,
            (true, true) => SpecialKind::MoveConstructor,
            (false, false) => SpecialKind::CopyAssignment,
            (false, true) => SpecialKind::MoveAssignment,
        };
        let takes_const = self.has_layer(source, gimli::DW_TAG_const_type);
        (self.class_of(source)? == class).then_some((kind, takes_const))
    }

    fn has_layer(&self, owner: Id, tag: DwTag) -> bool {
        self.layers(owner).any(|id| self.tree[id].tag == tag)
    }

    /// The class that a field, a base or a parameter is, or is an array of.
    fn class_of(&self, owner: Id) -> Option<Id> {
        self.layers(owner).last().filter(|id| {
            matches!(
                self.tree[*id].tag,
                gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
            )
        })
    }
}
