//! Recognises a build script that only calls `build_script()`, and so gives no variable a value.

use std::path::Path;

use syn::{Expr, Item, Stmt};

/// Any other item, even a `use`, could lead to code that sets a variable, so the file must hold
/// only `main`.
pub fn is_plain(script: &Path) -> bool {
    let text = fs_err::read_to_string(script).unwrap_or_default();
    let items = syn::parse_file(&text).map(|file| file.items);
    matches!(items.as_deref(), Ok([Item::Fn(main)]) if main.attrs.is_empty() && main.block.stmts.iter().all(is_plain_call))
}

fn is_plain_call(statement: &Stmt) -> bool {
    let Stmt::Expr(Expr::Call(call), _) = statement else {
        return false;
    };
    let Expr::Path(function) = &*call.func else {
        return false;
    };
    let names = Vec::from_iter(
        function
            .path
            .segments
            .iter()
            .map(|each| each.ident.to_string()),
    );
    names == ["cargo_gpu_build", "build_script"] || names == ["gpu_prebuilt", "build_script"]
}
