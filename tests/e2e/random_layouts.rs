//! Behind a pointer, no image tells a struct's layout, and for nvcc we work it out. So random
//! structs are compared with nvcc's own `sizeof` and `offsetof`.

use std::collections::BTreeMap;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::bindings::rustc;
use crate::support::project;

const PRELUDE: &str = "#ifdef __HIPCC__\n#include <hip/hip_runtime.h>\n#include <hip/hip_fp16.h>\n#else\n#include <cuda_fp16.h>\n#endif
struct Empty {};
enum Plain { P }; enum __attribute__((packed)) Small { S = -200 }; enum Large { L = 1ll << 40 };
typedef short Aligned __attribute__((aligned(8)));
";

const INTEGERS: [&str; 5] = ["char", "bool", "short", "unsigned", "long long"];
const OTHERS: [&str; 10] = [
    "float",
    "double",
    "Empty",
    "Plain",
    "Small",
    "Large",
    "float2",
    "__half",
    "uchar3",
    "const int *",
];

fn member(name: &str, earlier: usize, rng: &mut TestRng) -> String {
    let integer = INTEGERS[rng.random_range(0..INTEGERS.len())];
    let other = OTHERS[rng.random_range(0..OTHERS.len())];
    match rng.random_range(0..24) {
        0 => format!(
            "{integer} {name} : {};",
            if integer == "bool" {
                1
            } else {
                rng.random_range(1..8)
            }
        ),
        1 if rng.random() => format!("unsigned : {};", rng.random_range(0..3) * 15),
        2 => format!("union {{ {integer} {name}; float {name}_too[3]; }};"),
        3 => format!("alignas(16) {integer} {name};"),
        4 => format!("Aligned {name};"),
        5..=7 => format!("{other} {name}[{}];", rng.random_range(1..4)),
        8..=10 if earlier > 0 => format!("S{} {name};", rng.random_range(0..earlier)),
        11..=15 => format!("{other} {name};"),
        _ => format!("{integer} {name};"),
    }
}

/// Each struct has a kernel that reads it, and variables that hold its size and offsets plus 1.
fn source(count: usize, rng: &mut TestRng) -> String {
    let mut code = PRELUDE.to_owned();
    for number in 0..count {
        let base = match rng.random_range(0..8) {
            0 => ": Empty".to_owned(),
            1 | 2 if number > 0 => format!(": S{}", rng.random_range(0..number)),
            _ => String::new(),
        };
        let mut members = String::new();
        let mut facts = format!("S{number}_size = 1 + sizeof(S{number})");
        for position in 0..rng.random_range(1..5) {
            let name = format!("m{number}_{position}");
            let member = member(&name, number, rng);
            if !member.contains(':') {
                facts += &format!(", S{number}_{name} = 1 + offsetof(S{number}, {name})");
            }
            members += &member;
        }
        if rng.random_ratio(1, 4) {
            members += &format!("__device__ S{number}();");
        }
        let pack = ["1", "2", "4"].get(rng.random_range(0..12)).unwrap_or(&"");
        let attribute = ["alignas(32)", "__attribute__((packed))"]
            .get(rng.random_range(0..20))
            .unwrap_or(&"");
        code += &format!(
            "#pragma pack({pack})\nstruct {attribute} S{number} {base} {{ {members} }};\n#pragma pack()\n\
             __global__ void k{number}(S{number} *from, S{number} **to) {{ *to = from + 1; }}\n\
             __device__ unsigned {facts};\n"
        );
    }
    code
}

/// A fact's name and value, from a line of the bindings that states a size or an offset.
fn claim(line: &str) -> Option<(String, u64)> {
    let words: Vec<&str> = line
        .split(|c: char| !c.is_alphanumeric() && c != '_')
        .filter(|word| !["", "_"].contains(word))
        .collect();
    match words[..] {
        ["assert", "size_of", name, size] | ["pub", "struct", name, "pub", "u8", size] => {
            Some((format!("{name}_size"), size.parse().ok()?))
        }
        ["assert", "offset_of", name, field, offset] => {
            Some((format!("{name}_{field}"), offset.parse().ok()?))
        }
        _ => None,
    }
}

#[test]
fn each_size_and_offset_is_nvccs_own_and_rustc_confirms_those_of_both_compilers() {
    let mut rng = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let count = std::env::var("LAYOUT_CASES").map_or(300, |count| count.parse().unwrap());
    let source = source(count, &mut rng);
    let p = project("archs = 'gfx90a compute_80'\nbindings = 'src/kernels.rs'\nflags = '-w'")
        .with_all_headers()
        .file("kernels/k.cu", &source)
        .file("src/main.rs", "mod kernels;\nfn main() {}\n");
    for backend in ["hip", "cuda"] {
        p.gpu(&format!("bindings --backend {backend}")).ok();
        p.build(&format!("--backend {backend}")).ok();
        rustc(&p, "--emit metadata -D warnings").ok();
    }

    let ptx = p.read(&p.result("compute_80/k.ptx"));
    let facts = ptx.lines().filter_map(|line| {
        line.split_once(".u32 ")?
            .1
            .strip_suffix(';')?
            .split_once(" = ")
    });
    let facts: BTreeMap<&str, u64> = facts
        .map(|(name, value)| (name, value.parse::<u64>().unwrap() - 1))
        .collect();
    let mut confirmed = 0;
    let mut wrong = Vec::new();
    for (name, value) in p.read("src/kernels.rs").lines().filter_map(claim) {
        match facts.get(name.as_str()) {
            Some(truth) if *truth == value => confirmed += 1,
            Some(truth) => wrong.push(format!("{name} is {truth}, and not {value}")),
            None => {}
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}\n{source}");
    assert!(confirmed > 2 * count, "{confirmed}");
}
