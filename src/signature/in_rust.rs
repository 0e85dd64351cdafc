//! How Rust spells a type, and how it lays a struct out.

use std::cmp::Ordering;

use super::{Definition, Field, Function, Layout, Obstacle, Scalar, Type, Types};
use crate::support::text;

/// Who gets a value, which decides how its pointers and C's own integers are spelled.
#[derive(Clone, Copy, PartialEq)]
pub enum Style {
    /// A kernel gets `In<'a, T>` and `Out<'a, T>`.
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    Kernel,
    /// Messages about kernels leave the lifetimes out.
    KernelMessage,
    /// A library's function gets raw pointers, and types such as `c_long` that follow the platform.
    Library,
}

/// The integers of C whose size or sign depends on the platform, with what they are where
/// bindings are checked.
pub const C_INTEGERS: [(&str, &str, Scalar); 3] = [
    ("char", "c_char", Scalar::I8),
    ("long", "c_long", Scalar::I64),
    ("unsigned long", "c_ulong", Scalar::U64),
];

/// How `#[repr(C)]` must be adjusted to give a struct the alignment that it has in C++.
#[derive(PartialEq)]
pub enum Repr {
    Plain,
    Aligned,
    Packed,
}

impl Type {
    /// `named` spells a key of [`Types`].
    pub fn in_rust(&self, style: Style, named: &dyn Fn(&str) -> String) -> String {
        match self {
            Self::Void => "c_void".to_owned(),
            Self::Scalar { scalar, spelling } => {
                let own = C_INTEGERS.iter().find(|(cpp, ..)| cpp == spelling);
                let own = own.filter(|_| style == Style::Library);
                own.map_or(scalar.in_rust(), |(_, rust, _)| rust).to_owned()
            }
            Self::Pointer { is_const, to } => {
                let to = to.in_rust(style, named);
                let wrapper = if *is_const { "In" } else { "Out" };
                match style {
                    Style::Kernel => format!("{wrapper}<'a, {to}>"),
                    Style::KernelMessage => format!("{wrapper}<{to}>"),
                    Style::Library if *is_const => format!("*const {to}"),
                    Style::Library => format!("*mut {to}"),
                }
            }
            Self::Array { of, length } => format!("[{}; {length}]", of.in_rust(style, named)),
            Self::Named(key) => named(key),
            Self::Function(function) => {
                let types = function.parameters.iter();
                let mut list: Vec<_> = types.map(|it| it.ty.in_rust(style, named)).collect();
                list.extend(function.is_variadic.then(|| "...".to_owned()));
                let result = function.result_in_rust(named);
                format!(
                    "Option<unsafe extern \"C\" fn({}){result}>",
                    text::list(list)
                )
            }
        }
    }
}

impl Function {
    /// The end of a declaration, such as ` -> i32`. It is empty for `void`.
    pub fn result_in_rust(&self, named: &dyn Fn(&str) -> String) -> String {
        match &self.result {
            Type::Void => String::new(),
            result => format!(" -> {}", result.in_rust(Style::Library, named)),
        }
    }
}

impl Types {
    pub fn hide_what_rust_cannot_lay_out(&mut self) {
        let mut hidden = Vec::new();
        for (key, definition) in &self.0 {
            if let Definition::Struct(layout, fields) = definition
                && !self.can_lay_out(*layout, fields)
            {
                let members = definition.members().unwrap_or_default();
                let opaque = Definition::Opaque(*layout, Obstacle::OddLayout, members);
                hidden.push((key.clone(), opaque));
            }
        }
        if !hidden.is_empty() {
            self.0.extend(hidden);
            self.hide_what_rust_cannot_lay_out();
        }
    }

    /// Rust cannot pack what is explicitly aligned, nor misalign a single field.
    pub(super) fn can_lay_out(&self, layout: Layout, fields: &[Field]) -> bool {
        let is_aligned = |ty: &Type| match self.get(ty) {
            Some(Definition::Struct(layout, fields)) => self.repr(*layout, fields) == Repr::Aligned,
            Some(Definition::Opaque(layout, ..)) => layout.align > 1,
            _ => false,
        };
        let is_packed = self.repr(layout, fields) == Repr::Packed;
        fields.iter().all(|field| {
            let align = self.align_of(&field.ty).min(layout.align);
            field.offset.is_multiple_of(align) && !(is_packed && self.holds(&field.ty, &is_aligned))
        })
    }

    pub fn repr(&self, layout: Layout, fields: &[Field]) -> Repr {
        let natural = fields.iter().map(|field| self.align_of(&field.ty)).max();
        match layout.align.cmp(&natural.unwrap_or(1)) {
            Ordering::Equal => Repr::Plain,
            Ordering::Greater => Repr::Aligned,
            Ordering::Less => Repr::Packed,
        }
    }

    /// A struct's fields, and one of bytes wherever Rust would pad less than C++ does.
    pub fn with_padding(&self, layout: Layout, fields: &[Field]) -> Vec<Field> {
        let padding = |end: u64, align: u64, next: u64| {
            (end.next_multiple_of(align.min(layout.align)) < next).then(|| Field {
                name: format!("_padding_at_{end}"),
                offset: end,
                ty: Type::array(Scalar::U8.into(), next - end),
            })
        };
        let mut padded = Vec::new();
        let mut end = 0;
        for field in fields {
            padded.extend(padding(end, self.align_of(&field.ty), field.offset));
            padded.push(field.clone());
            end = field.offset + self.layout_of(&field.ty).map_or(0, |own| own.size);
        }
        padded.extend(padding(end, layout.align, layout.size));
        padded
    }

    /// Whether a type, or any part that lies within it, passes a test.
    pub fn holds(&self, ty: &Type, test: &dyn Fn(&Type) -> bool) -> bool {
        match (ty, self.get(ty)) {
            _ if test(ty) => true,
            (Type::Array { of, .. }, _) => self.holds(of, test),
            (_, Some(Definition::Struct(_, fields))) => {
                fields.iter().any(|field| self.holds(&field.ty, test))
            }
            _ => false,
        }
    }

    pub fn is_only_for_cpp(&self, ty: &Type) -> bool {
        let is_such = |part: &Type| {
            matches!(
                self.get(part),
                Some(Definition::Opaque(_, Obstacle::OnlyForCpp, _))
            )
        };
        self.holds(ty, &is_such)
    }

    fn align_of(&self, ty: &Type) -> u64 {
        self.layout_of(ty).map_or(1, |layout| layout.align)
    }
}
