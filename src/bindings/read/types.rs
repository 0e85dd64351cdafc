//! Reads the types of a file of bindings, as [`Type::in_rust`] spells them.

use super::between;
use crate::bindings::names::split_list;
use crate::signature::{C_INTEGERS, DEEPEST_TYPE, Function, Member, Parameter, Scalar, Type};

pub fn parse_type(text: &str) -> Option<Type> {
    let text = text.replace("'static", "'a").replace("'_", "'a");
    type_within(&text, DEEPEST_TYPE)
}

/// Reads a declaration from its bracket on, as in `(to: *mut f32, ...) -> i32`.
pub fn parse_function(text: &str) -> Option<Function> {
    function_within(text, DEEPEST_TYPE)
}

/// Reads the rest of a line such as ``/// - `rows: i32` at 4, from `Shape` ``.
pub fn parse_member(text: &str) -> Option<Member> {
    let (declaration, rest) = text.split_once('`')?;
    let (name, ty) = match declaration.split_once(": ") {
        Some((name, ty)) => (name, Some(parse_type(ty)?)),
        None => (declaration, None),
    };
    let class = |text: &str| text.trim_end_matches('`').to_owned();
    let mut parts = rest.split(", from `");
    let rest = parts.next()?;
    let (rest, virtual_base) = match rest.split_once(" of the virtual base `") {
        Some((rest, base)) => (rest, Some(class(base))),
        None => (rest, None),
    };
    let bases = parts.map(class).collect();
    let place = rest.strip_prefix(" at ").map(str::parse).transpose().ok()?;
    let name = name.to_owned();
    Some(Member {
        name,
        ty,
        place,
        virtual_base,
        bases,
    })
}

fn type_within(text: &str, depth_left: usize) -> Option<Type> {
    let depth_left = depth_left.checked_sub(1)?;
    let inner = |text: &str| type_within(text, depth_left);
    let c_integer = C_INTEGERS.iter().find(|(_, rust, _)| *rust == text);
    Some(
        if let Some(to) = between(text, "In<'a, ", ">").or(text.strip_prefix("*const ")) {
            Type::pointer(true, inner(to)?)
        } else if let Some(to) = between(text, "Out<'a, ", ">").or(text.strip_prefix("*mut ")) {
            Type::pointer(false, inner(to)?)
        } else if let Some(array) = between(text, "[", "]") {
            let (of, length) = array.rsplit_once("; ")?;
            Type::array(inner(of)?, length.parse().ok()?)
        } else if let Some(rest) = between(text, "Option<unsafe extern \"C\" fn", ">") {
            Type::Function(Box::new(function_within(rest, depth_left)?))
        } else if let Some(&(spelling, _, scalar)) = c_integer {
            let spelling = spelling.to_owned();
            Type::Scalar { scalar, spelling }
        } else if let Some(scalar) = Scalar::from_rust(text) {
            scalar.into()
        } else if text == "c_void" {
            Type::Void
        } else {
            Type::Named(text.trim_end_matches("<'a>").to_owned())
        },
    )
}

/// The parameters of a pointer to a function have no names.
fn function_within(text: &str, depth_left: usize) -> Option<Function> {
    let (mut list, rest) = split_list(text)?;
    let is_variadic = list.pop_if(|last| *last == "...").is_some();
    let parameter = |item: &str| {
        let (name, ty) = item.split_once(": ").unwrap_or(("", item));
        Some(Parameter {
            name: name.to_owned(),
            ty: type_within(ty, depth_left)?,
        })
    };
    Some(Function {
        parameters: list.into_iter().map(parameter).collect::<Option<_>>()?,
        result: match rest {
            "" => Type::Void,
            _ => type_within(rest.strip_prefix(" -> ")?, depth_left)?,
        },
        is_variadic,
    })
}
