//! Spells a signature as C++ declares it, with its typedefs looked through.

use crate::signature::{Function, Parameter, Signature, Type};
use crate::support::text;

pub fn of_kernel(name: &str, signature: &Signature) -> String {
    let parameters = text::list(signature.parameters.iter().map(of_parameter));
    format!("__global__ void {name}({parameters})")
}

pub fn of_function(name: &str, function: &Function) -> String {
    let parameters = function.parameters.iter().map(of_parameter);
    call(function, format!(" {name}"), parameters)
}

pub fn of_variable(name: &str, ty: &Type) -> String {
    declaration(ty, false, format!(" {name}"))
}

fn of_parameter(parameter: &Parameter) -> String {
    of_variable(&parameter.name, &parameter.ty)
}

fn call(function: &Function, callee: String, parameters: impl Iterator<Item = String>) -> String {
    let ellipsis = function.is_variadic.then(|| "...".to_owned());
    let list = text::list(parameters.chain(ellipsis));
    declaration(&function.result, false, format!("{callee}({list})"))
}

/// `declarator` is all that stands to the right of the type.
fn declaration(ty: &Type, is_const: bool, declarator: String) -> String {
    let [before, after] = if is_const {
        ["const ", " const"]
    } else {
        ["", ""]
    };
    match ty {
        Type::Void => format!("{before}void{declarator}"),
        Type::Scalar { spelling: name, .. } | Type::Named(name) => {
            format!("{before}{name}{declarator}")
        }
        Type::Pointer { is_const, to } => {
            declaration(to, *is_const, format!("*{after}{declarator}"))
        }
        Type::Function(function) => {
            let types = function.parameters.iter();
            let types = types.map(|each| declaration(&each.ty, false, String::new()));
            call(function, format!(" (*{})", declarator.trim_start()), types)
        }
        Type::Array { of, length } if declarator.starts_with('*') => {
            declaration(of, is_const, format!(" ({declarator})[{length}]"))
        }
        Type::Array { of, length } => declaration(of, is_const, format!("{declarator}[{length}]")),
    }
}
