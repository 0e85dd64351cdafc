//! In each case, the text between `«` and `»` is what the edit must add.

use super::*;

fn code(text: &str) -> Code {
    Code::parse(Path::new("test.rs"), text).unwrap()
}

#[track_caller]
fn check(case: &str, edit: impl Fn(&Code) -> String) {
    let before: String = case.split(['«', '»']).step_by(2).collect();
    assert_eq!(edit(&code(&before)), case.replace(['«', '»'], ""));
}

#[test]
fn a_statement_starts_every_main_and_nothing_else() {
    for case in [
        "fn main() {«\n    call();\n»}",
        "fn main() { // Größe {\n«\tcall();\n»\tmine();\n}\n",
        "fn main() { /* a */ /* b\n */ }"
            .replace("() {", "() {«\n    call();\n»")
            .as_str(),
        "const S: &str = r#\"\nfn main() {\n}\n\"#;\nfn main() {\n«    call();\n»}\n",
        "/*\nfn main() {}\n*/\nmod a { fn main() {} }\npub(crate) fn main()\n-> R<{ 1 }>\n{\n«    call();\n»}",
        "#[cfg(a)]\nfn main() {«\n    call();\n»}\n#[cfg(not(a))]\nfn main() {\n«    call();\n»}\n",
        "fn main() {\n    #![allow(x)]\n«    call();\n»    #[cfg(a)]\n    mine();\n}\n",
        "fn main() {«\n    call();\n» /// Doc.\n fn f() {} }",
        "#!/usr/bin/env run 'it\nfn main() {\n«    call();\n»}\n",
    ] {
        check(case, |code| code.with_first_statement("call();").unwrap());
    }
}

#[test]
fn a_main_that_cannot_be_seen_is_refused() {
    for text in [
        "include!(\"main.rs\");",
        "#[cfg(a)] use other::main;\n#[cfg(not(a))] fn main() {}",
        "#[cfg(a)] fn main() {}\nunless_a! { fn main() {} }",
    ] {
        assert_eq!(code(text).with_first_statement("call();"), None, "{text}");
    }
}

#[test]
fn an_item_comes_before_the_tests_and_takes_nothing_of_theirs() {
    for case in [
        "«mod new;\n»",
        "// No line end«\n\nmod new;\n»",
        "fn a() {} // why\n«\nmod new;\n»\n// Slow.\n/// Doc.\n#[cfg(slow)]\n#[cfg(test)]\nmod tests {\n}\n",
        "//! Doc.\n«\nmod new;\n»#[cfg(test)] mod a;\n#[cfg(test)] mod b;\n",
        "// Licence.\n«mod new;\n\n»#[cfg(test)]\nmod tests {}\n",
        "fn a() {}«\n\nmod new;\n» #[cfg(test)] mod tests {}",
        "const S: &str = \"\n#[cfg(test)]\nmod tests {\";\n«\nmod new;\n»",
        "mod a {\n#[cfg(test)]\nmod tests {\n}\n}\n«\nmod new;\n»",
    ] {
        check(case, |code| code.with_item("mod new;\n"));
    }
}

#[test]
fn only_plain_calls_are_replaced() {
    let replaced =
        |text: &str| code(text).with_calls_replaced(["a", "f"], &["x;".into(), "y;".into()]);
    assert_eq!(
        replaced("// a::f();\nfn main() {\n  \"a::f();\";\n  a :: f()\n}").unwrap(),
        "// a::f();\nfn main() {\n  \"a::f();\";\n  x;\n  y;\n}"
    );
    for text in [
        "fn main() { #[cfg(x)] a::f(); }",
        "fn main() { match x { _ => a::f() } }",
        "fn main() { a::f(); a::g(); }",
        "use a::f; fn main() { f(); }",
    ] {
        assert_eq!(replaced(text), None, "{text}");
    }
}

#[test]
fn comments_and_strings_use_no_name() {
    assert!(!code("/// gpu\nconst A: &str = \"gpu\"; /* gpu */").uses("gpu"));
    assert!(code("items! { mod r#gpu; }").uses("gpu"));
}
