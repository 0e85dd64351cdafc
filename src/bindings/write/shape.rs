//! Finds what the types of several instances of a template have in common.
//!
//! Neither compiler describes a template, only its instances. So a field's type counts as a
//! parameter of the template wherever it equals that argument in every instance.

use crate::signature::Scalar;
use crate::support::text;

/// A Rust type as a tree, or a constant or a lifetime among a type's arguments.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shape {
    /// A path, with its arguments if it has any.
    Type(String, Vec<Shape>),
    /// The element and the length.
    Array(Vec<Shape>),
    Size(u64),
    Flag(bool),
    Lifetime,
    /// A position among the generic struct's parameters.
    Parameter(usize),
}

/// The parameters of a generic struct. Each has its argument for every instance.
pub struct Parameters(pub Vec<Vec<Shape>>);

impl Shape {
    pub fn named(path: impl Into<String>) -> Self {
        Self::Type(path.into(), Vec::new())
    }

    /// `parameters` are the names of the generic struct's parameters.
    pub fn spell(&self, parameters: &[String]) -> String {
        let all = |parts: &[Self]| text::strings(parts.iter().map(|it| it.spell(parameters)));
        match self {
            Self::Type(path, arguments) if arguments.is_empty() => path.clone(),
            Self::Type(path, arguments) => format!("{path}<{}>", all(arguments).join(", ")),
            Self::Array(parts) => format!("[{}]", all(parts).join("; ")),
            Self::Size(size) => size.to_string(),
            Self::Flag(flag) => flag.to_string(),
            Self::Lifetime => "'a".to_owned(),
            Self::Parameter(position) => parameters[*position].clone(),
        }
    }

    /// The type of a `const` parameter that takes this argument.
    pub fn constant_type(&self) -> Option<&'static str> {
        match self {
            Self::Size(_) => Some("usize"),
            Self::Flag(_) => Some("bool"),
            _ => None,
        }
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Type(path, _) if Scalar::from_rust(path).is_some())
    }

    pub fn contains(&self, part: &Self) -> bool {
        self == part || self.parts().iter().any(|it| it.contains(part))
    }

    /// The type that remains when every pointer and array is taken away.
    pub fn innermost_mut(&mut self) -> &mut Self {
        let position = match self {
            Self::Array(_) => 0,
            Self::Type(path, _) if path == "In" || path == "Out" => 1,
            _ => return self,
        };
        match self {
            Self::Array(parts) | Self::Type(_, parts) => parts[position].innermost_mut(),
            other => other,
        }
    }

    fn parts(&self) -> &[Self] {
        match self {
            Self::Type(_, parts) | Self::Array(parts) => parts,
            _ => &[],
        }
    }

    fn with_parts(&self, parts: Vec<Self>) -> Self {
        match self {
            Self::Type(path, _) => Self::Type(path.clone(), parts),
            Self::Array(_) => Self::Array(parts),
            other => other.clone(),
        }
    }
}

impl Parameters {
    /// The type of a field that has `shapes` in the instances. Where no parameter explains how
    /// those differ, as with `typename Accumulator<T>::type`, one is added.
    pub fn generalise_field(&mut self, shapes: &[Shape]) -> Shape {
        // `float scale` stays a float, even if `T` is one in every instance.
        if shapes[0].is_number() && shapes.iter().all(|shape| *shape == shapes[0]) {
            return shapes[0].clone();
        }
        self.generalise(shapes)
    }

    fn generalise(&mut self, shapes: &[Shape]) -> Shape {
        if let Some(position) = self.0.iter().position(|arguments| arguments == shapes) {
            return Shape::Parameter(position);
        }
        let outline = |shape: &Shape| (shape.with_parts(Vec::new()), shape.parts().len());
        if shapes.iter().any(|it| outline(it) != outline(&shapes[0])) {
            self.0.push(shapes.to_vec());
            return Shape::Parameter(self.0.len() - 1);
        }
        let part = |position: usize| {
            let parts = shapes.iter().map(|shape| shape.parts()[position].clone());
            self.generalise(&parts.collect::<Vec<_>>())
        };
        shapes[0].with_parts((0..shapes[0].parts().len()).map(part).collect())
    }
}
