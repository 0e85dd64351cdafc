//! Finds where a build script has the `cmake` crate build a project.

use std::collections::BTreeSet;
use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, ExprCall, ExprMethodCall, Local, Pat};

use super::Code;

impl Code {
    /// Has `Build::cmake` build the project. Returns `None` unless the code builds exactly one.
    pub fn with_our_cmake_build(&self) -> Option<String> {
        let mut builds = Builds {
            text: &self.text,
            configs: BTreeSet::new(),
            found: Vec::new(),
        };
        builds.visit_file(&self.syntax);
        let [(call, config)] = &builds.found[..] else {
            return None;
        };
        let mut text = self.text.clone();
        let ours = format!("cargo_gpu_build::Build::new().cmake({config})");
        text.replace_range(call.clone(), &ours);
        Some(text)
    }

    pub fn calls_method(&self, name: &str) -> bool {
        struct Search<'a>(&'a str, bool);
        impl Visit<'_> for Search<'_> {
            fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
                self.1 |= call.method == self.0;
                visit::visit_expr_method_call(self, call);
            }
        }
        let mut search = Search(name, false);
        search.visit_file(&self.syntax);
        search.1
    }
}

struct Builds<'a> {
    text: &'a str,
    /// The variables that hold a `cmake::Config`.
    configs: BTreeSet<String>,
    /// Each call that builds, with an expression for its `&mut Config`.
    found: Vec<(Range<usize>, String)>,
}

impl Builds<'_> {
    fn is_config(&self, expression: &Expr) -> bool {
        match expression {
            Expr::MethodCall(call) => call.method != "build" && self.is_config(&call.receiver),
            Expr::Call(call) => calls(call, ["Config", "new"]),
            Expr::Path(name) => {
                (name.path.get_ident()).is_some_and(|it| self.configs.contains(&it.to_string()))
            }
            _ => false,
        }
    }
}

impl Visit<'_> for Builds<'_> {
    fn visit_local(&mut self, local: &Local) {
        visit::visit_local(self, local);
        let pattern = match &local.pat {
            Pat::Type(typed) => &typed.pat,
            pattern => pattern,
        };
        if let (Pat::Ident(name), Some(value)) = (pattern, &local.init)
            && self.is_config(&value.expr)
        {
            self.configs.insert(name.ident.to_string());
        }
    }

    fn visit_expr_method_call(&mut self, call: &ExprMethodCall) {
        if call.method == "build" && call.args.is_empty() && self.is_config(&call.receiver) {
            // This takes along any comment before the call.
            let start = call.receiver.span().byte_range().start;
            let config = &self.text[start..call.dot_token.span.byte_range().start];
            let receiver = &self.text[call.receiver.span().byte_range()];
            let config = if config.trim_end() == receiver {
                receiver
            } else {
                config
            };
            // The methods of `Config` return a reference already.
            let borrow = if matches!(*call.receiver, Expr::MethodCall(_)) {
                ""
            } else {
                "&mut "
            };
            (self.found).push((call.span().byte_range(), format!("{borrow}{config}")));
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_expr_call(&mut self, call: &ExprCall) {
        if calls(call, ["cmake", "build"]) {
            let arguments = &self.text[call.paren_token.span.join().byte_range()];
            let config = format!("&mut cmake::Config::new{arguments}");
            self.found.push((call.span().byte_range(), config));
        }
        visit::visit_expr_call(self, call);
    }
}

/// Whether the path of the called function ends in `end`.
fn calls(call: &ExprCall, end: [&str; 2]) -> bool {
    let Expr::Path(function) = &*call.func else {
        return false;
    };
    let names = function.path.segments.iter().map(|it| it.ident.to_string());
    Vec::from_iter(names).ends_with(&end.map(String::from))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(body: &str) -> Option<String> {
        let code = Code::parse("build.rs".as_ref(), &format!("fn main() {{ {body} }}")).unwrap();
        let text = code.with_our_cmake_build()?;
        Some(
            text.replace("cargo_gpu_build::Build::new()", "B")[12..]
                .trim_end_matches(" }")
                .into(),
        )
    }

    #[test]
    fn the_one_build_of_a_script_becomes_ours() {
        for (before, after) in [
            (
                "let mut c = Config::new(p); other.build(); c.build()",
                "let mut c = Config::new(p); other.build(); B.cmake(&mut c)",
            ),
            (
                "cmake::Config::new(p).pic(true).build().join(l)",
                "B.cmake(cmake::Config::new(p).pic(true)).join(l)",
            ),
            (
                "Config::new(p).pic(true) // Mine.\n.build()",
                "B.cmake(Config::new(p).pic(true) // Mine.\n)",
            ),
            ("cmake::build(p)", "B.cmake(&mut cmake::Config::new(p))"),
        ] {
            assert_eq!(rewritten(before).as_deref(), Some(after));
        }
        assert_eq!(rewritten("cmake::build(a); cmake::build(b)"), None);
        assert_eq!(rewritten("helper().build()"), None);
    }
}
