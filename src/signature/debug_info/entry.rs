//! Debug information in one form, whether it comes from LLVM's IR or from an object's DWARF.

/// Identifies an entry within one description.
pub type Id = usize;

pub trait DebugEntries {
    fn get(&self, id: Id) -> Option<DebugEntry>;
}

/// A type, or a part of one. A field that does not apply to the tag has its default.
#[derive(Default)]
pub struct DebugEntry {
    pub id: Id,
    pub tag: Tag,
    pub name: Option<String>,
    /// The mangled or qualified name of a struct, a union or an enum.
    pub unique_name: Option<String>,
    /// Whether the type is declared within a namespace, a class or a function.
    pub is_nested: bool,
    /// The type that it is made of. `None` is `void`.
    pub base: Option<Id>,
    /// The size of a type, or the width of a bit-field. A struct that is only declared has none.
    pub bits: Option<u64>,
    pub offset_in_bits: u64,
    /// The alignment in bytes, if the source states one.
    pub align: Option<u64>,
    /// An enumerator's value, or the length of one of an array's dimensions.
    pub value: Option<i128>,
    /// The members, enumerators, dimensions or parameters.
    pub children: Vec<Id>,
    pub is_bit_field: bool,
    /// Whether a member is a virtual base, or the pointer to a virtual table.
    pub is_virtual: bool,
    /// Whether a number, or the numbers of a struct, have their highest byte first.
    pub is_big_endian: bool,
    pub copying: Copying,
    pub convention: Convention,
}

/// How the host's C++ copies a class. Only a trivial class is passed as C passes a struct.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Copying {
    #[default]
    Trivial,
    /// The class declares nothing that affects copying, but a field or a base is not trivial.
    ByMembers,
    Own,
}

/// How a function of the host gets its arguments.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Convention {
    #[default]
    C,
    /// A function of C with no prototype, whose callers widen each `float` and small integer.
    OldStyle,
    /// A convention such as `ms_abi`.
    Other,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Tag {
    Number(NumberKind),
    Const,
    /// `volatile`, `restrict` or `_Atomic`.
    Qualifier,
    Typedef,
    /// A pointer or a reference.
    Pointer,
    /// The type of `nullptr`.
    NullPointer,
    MemberPointer,
    Array,
    /// A type with the attribute `vector_size` or `ext_vector_type`.
    Vector,
    Enum,
    Struct,
    Union,
    /// A member that is not static.
    Member,
    BaseClass,
    Function,
    Parameter,
    /// The `...` of a variadic function.
    Ellipsis,
    #[default]
    Other,
}

#[derive(Clone, Copy, PartialEq)]
pub enum NumberKind {
    Bool,
    Signed,
    Unsigned,
    Float,
    Complex,
}

impl DebugEntry {
    /// Whether the entry only gives its `base` a name or a qualifier.
    pub fn is_alias(&self) -> bool {
        matches!(self.tag, Tag::Const | Tag::Qualifier | Tag::Typedef)
    }

    pub fn size(&self) -> Option<u64> {
        Some(self.bits? / 8)
    }

    pub fn offset(&self) -> u64 {
        self.offset_in_bits / 8
    }
}
