//! Mistakes in a manifest, and the words that name them.

use super::case;

#[test]
fn each_mistake_is_named_and_the_near_miss_offered() {
    for (gpu, expected) in [
        ("archz = []", "did you mean `archs`"),
        ("archs = ['gfx90a',\n'sm80']", "Cargo.toml:6:1"),
        ("archs = ['sm80']", "did you mean `sm_80`"),
        ("archs = [80]", "put the value in quotes"),
        ("rule = [{ cfg = 'test' }]", "`test` has a meaning already"),
        ("archs = []", "at least one target"),
        (
            "archs = ['Ampere']",
            "today they are sm_80, sm_86, compute_86",
        ),
        ("archs = ['gfx1100:xnack+']", "no xnack setting"),
        ("archs = 'sm_80'\narch = 'sm_80'", "give only one"),
        (
            "archs = '@a'\nsets = { a = '@b', b = '@a' }",
            "@a -> @b -> @a",
        ),
        (
            "archs = '@instinc'\nsets.instinct = 'gfx90a'",
            "did you mean `instinct`",
        ),
        (
            "[package.metadata.gpu-build]\narchs = ['sm_80']",
            "did you mean `[package.metadata.gpu]`",
        ),
        (
            "archs = 'sm_80'\nsources = ['src/*.cu']",
            "`src/*.cu` matches no file",
        ),
        (
            "archs = 'sm_80'\nsources = ['kernels/*.cu', 'twin/*.cu']",
            "would both be named `k`",
        ),
        ("archs = 'sm_80'\ncuda.flag = []", "did you mean `flags`"),
        (
            "archs = 'sm_80'\ncuda.feature = 'cuda'",
            "no feature `cuda`",
        ),
        (
            "archs = 'sm_80'\ndefines = { 'A B' = 1 }",
            "not the name of a macro",
        ),
        (
            "archs = 'sm_80'\ndefines = { A = \"1\\n2\" }",
            "control character",
        ),
        ("archs = 'sm_80'\nmax-size = 'big'", "must be a size"),
        (
            "archs = 'sm_80'\nprebuilt = '../x.gpub'",
            "inside the package",
        ),
        ("archs = 'sm_80'\nrequire = ['sm_90a']", "not a GPU"),
        (
            "archs = 'sm_80'\nrule = [{ targets = 'sm_80' }]",
            "no effect",
        ),
        (
            "archs = 'sm_80'\nrule = [{ only = '>=gfx90a' }]",
            "no order",
        ),
        (
            "archs = 'sm_80'\nrule = [{ platform = 'windows', skip = true }]",
            "not a platform",
        ),
        (
            "archs = 'sm_80'\n[package.metadata.gpu.rule]\nskip = true",
            "double brackets",
        ),
        (
            "archs = 'sm_80'\nlibrary.'../x'.sources = 'twin/*.cu'",
            "cannot name a library",
        ),
        (
            "archs = 'sm_80'\n[workspace.metadata.gpu]\nflags = []",
            "unknown key `flags` in [workspace.metadata.gpu]",
        ),
    ] {
        case(gpu, "kernels/k.cu twin/k.cu").fails(expected);
    }
}
