//! What runs on what: the table of known verdicts, the order of preference, and properties of both.

use gpu_bundle::internal::{AMD, NVIDIA};
use gpu_bundle::{Gpu, Target, Verdict};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

/// Rows marked `disputed` or `unverified` pin the verdict that we chose.
#[test]
fn every_row_of_the_table() {
    let rows: Vec<Vec<&str>> = include_str!("data/compat.tsv")
        .lines()
        .skip(1)
        .map(|l| l.split('\t').collect())
        .collect();
    assert!(rows.len() > 140);
    for row in rows {
        let gpu: Gpu = row[1].parse().unwrap();
        assert_eq!(
            gpu.verdict(row[0].parse().unwrap()).to_string(),
            row[2],
            "{row:?}"
        );
    }
}

#[test]
fn preference() {
    for (gpu, held, expected) in [
        ("gfx1100", "gfx11-generic gfx1100", "gfx1100 native"),
        (
            "gfx1103",
            "gfx11-generic gfx1100",
            "gfx11-generic compatible",
        ),
        (
            "gfx90a:sramecc+:xnack-",
            "gfx90a gfx90a:xnack- gfx90a:xnack+",
            "gfx90a:xnack- native",
        ),
        ("gfx90a", "gfx90a:xnack- gfx90a:xnack+", "none"),
        ("gfx1250", "gfx12-5-generic", "gfx12-5-generic compatible"),
        ("gfx1250-strict", "gfx1250 gfx12-5-generic", "none"),
        ("sm_89", "sm_80 sm_86 compute_89", "sm_86 compatible"),
        ("sm_90", "sm_90 sm_90a compute_90a", "sm_90a native"),
        ("sm_103", "sm_100 sm_100f sm_100a", "sm_100f compatible"),
        (
            "sm_120",
            "compute_75 compute_90 compute_90a sm_100",
            "compute_90 jit",
        ),
        ("sm_101", "sm_110a sm_101", "sm_101 native"),
        ("sm_110", "sm_101 sm_100", "sm_101 native"),
        ("8.6", "compute_52", "compute_52 jit"),
        ("sm_87", "sm_80", "none"),
        ("gfx1999", "gfx1999 gfx12-generic", "gfx1999 native"),
        ("sm_990", "sm_990a compute_80", "sm_990a native"),
    ] {
        let best = gpu
            .parse::<Gpu>()
            .unwrap()
            .best(held.split(' ').map(|name| name.parse().unwrap()));
        assert_eq!(
            best.map_or("none".into(), |(target, verdict)| format!(
                "{target} {verdict}"
            )),
            expected,
            "{gpu}"
        );
    }
}

#[test]
fn malformed_names_are_refused() {
    for name in [
        "",
        "gfx90",
        "gfx110",
        "gfx000",
        "gfx1100:xnack+",
        "gfx90a:xnack",
        "gfx90a:xnack+:xnack-",
        "sm80",
    ] {
        assert!(name.parse::<Target>().is_err(), "{name}");
    }
    for name in [
        "sm_90a",
        "compute_80",
        "gfx11-generic",
        "8.60",
        "sm_8",
        "[N/A]",
    ] {
        assert!(name.parse::<Gpu>().is_err(), "{name}");
    }
}

#[test]
fn every_catalog_row_is_well_formed() {
    for row in AMD {
        assert_eq!(row.name.parse::<Target>().unwrap().to_string(), row.name);
        assert!(
            row.generic
                .is_none_or(|generic| AMD.iter().any(|other| other.name == generic)),
            "{}",
            row.name
        );
        assert_eq!(
            AMD.iter()
                .filter(|other| other.machine == row.machine)
                .count(),
            1,
            "{}",
            row.name
        );
    }
    assert!(NVIDIA.is_sorted_by_key(|row| row.sm));
}

fn names() -> Vec<String> {
    let features = ["", ":xnack+", ":xnack-", ":sramecc+", ":sramecc+:xnack-"];
    let amd = AMD
        .iter()
        .flat_map(|row| features.map(|feature| format!("{}{feature}", row.name)));
    let forms = [
        ("sm", ""),
        ("sm", "a"),
        ("sm", "f"),
        ("compute", ""),
        ("compute", "a"),
        ("compute", "f"),
    ];
    amd.chain(
        NVIDIA
            .iter()
            .flat_map(|row| forms.map(|(kind, suffix)| format!("{kind}_{}{suffix}", row.sm.0))),
    )
    .collect()
}

fn any_of<T: std::str::FromStr + Clone + std::fmt::Debug + 'static>() -> impl Strategy<Value = T> {
    select(
        names()
            .iter()
            .filter_map(|name| name.parse().ok())
            .collect::<Vec<T>>(),
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn parsing_never_panics_and_prints_back(text in "(gfx|sm_|compute_|)[0-9a-fA-F.é+-]{0,5}(-generic|-strict|:xnack[+-]|:sramecc[+-]|\\PC){0,2}") {
        if let Ok(target) = text.parse::<Target>() {
            prop_assert_eq!(target.to_string().parse::<Target>(), Ok(target));
        }
        if let Ok(gpu) = text.parse::<Gpu>() {
            prop_assert_eq!(gpu.to_string().parse::<Gpu>(), Ok(gpu));
        }
    }

    #[test]
    fn selection_is_runnable_best_and_independent_of_order(
        gpu in any_of::<Gpu>(),
        (held, shuffled) in prop::collection::vec(any_of::<Target>(), 0..60)
            .prop_flat_map(|held| (Just(held.clone()), Just(held).prop_shuffle())),
    ) {
        let best = gpu.best(held.iter().copied());
        prop_assert_eq!(best, gpu.best(shuffled));
        let top = held.iter().map(|target| gpu.verdict(*target)).max().filter(|verdict| *verdict != Verdict::No);
        prop_assert_eq!(best.map(|(target, _)| gpu.verdict(target)), top);
    }
}
