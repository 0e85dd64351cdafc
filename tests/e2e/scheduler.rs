//! The order of jobs, and how many run at once.

use serde_json::Value;

use crate::support::{Project, kernel, project, simple};

/// The compile jobs of the last build with `--timings`, in the order in which they started.
fn trace(p: &Project) -> Vec<Value> {
    let trace: Value = serde_json::from_str(&p.read("target/gpu/timings.json")).unwrap();
    trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["name"].as_str().unwrap().starts_with("kernels/"))
        .cloned()
        .collect()
}

fn most_at_once(trace: &[Value]) -> usize {
    let span = |event: &Value| {
        event["ts"].as_u64().unwrap()
            ..event["ts"].as_u64().unwrap() + event["dur"].as_u64().unwrap()
    };
    trace
        .iter()
        .map(|event| {
            trace
                .iter()
                .filter(|other| span(other).contains(&span(event).start))
                .count()
        })
        .max()
        .unwrap()
}

#[test]
fn the_longest_job_starts_first_by_size_and_then_from_memory() {
    // Once, the slow job sleeps for longer than the test has run, and so than the other job took.
    let slow = "case \"$*\" in *slow*) [ -e $home/start ] &&
        sleep $(($(date +%s) - $(stat -c %Y $home/start) + 1)) && rm $home/start;; esac; real \"$@\"";
    let p = project("archs = 'gfx90a'")
        .faulty_clang(slow)
        .file("../start", "");
    let write = |n: u32| {
        p.write("kernels/slow.cu", kernel(&n.to_string()));
        p.write(
            "kernels/wordy.cu",
            format!("// {}\n{}", "words ".repeat(1000), kernel(&format!("-{n}"))),
        );
    };
    for (round, first) in [
        (1, "kernels/wordy.cu [gfx90a]"),
        (2, "kernels/slow.cu [gfx90a]"),
    ] {
        write(round);
        p.build("-j1 --timings").ok();
        assert_eq!(
            (trace(&p)[0]["name"].as_str(), trace(&p)[0]["ph"].as_str()),
            (Some(first), Some("X"))
        );
    }
}

#[test]
fn jobs_are_admitted_by_the_cgroups_memory() {
    let p = simple("archs = 'sm_75 sm_80 sm_86 sm_89'")
        .file(
            "../system/proc/meminfo",
            "MemTotal: 999999999 kB\nMemAvailable: 999999999 kB\n",
        )
        .file("../system/proc/self/cgroup", "0::/jobs/mine\n")
        .file("../system/sys/fs/cgroup/jobs/mine/memory.max", "max\n")
        .file(
            "../system/sys/fs/cgroup/jobs/memory.current",
            "4294967296\n",
        );
    let mut round = 0;
    let mut at_once = |free_mib: u64, jobs: u32| {
        round += 1;
        p.write(
            "../system/sys/fs/cgroup/jobs/memory.max",
            format!("{}\n", (4096 + free_mib) << 20),
        );
        p.write("kernels/k.cu", kernel(&round.to_string()));
        p.build(&format!("-j{jobs} --timings")).ok();
        most_at_once(&trace(&p))
    };
    // The first build has only a guess at what a job needs. Later ones know its peak.
    assert_eq!(
        [
            at_once(100, 64),
            at_once(1500, 64),
            at_once(100, 64),
            at_once(1500, 2)
        ],
        [1, 4, 1, 2]
    );
}

#[test]
fn jobs_behind_sccache_are_not_held_back_by_this_machines_memory() {
    for (wrapper, at_once) in [("sccache", 4), ("other", 1)] {
        let p = simple("archs = 'gfx90a gfx942 gfx1100 gfx1201'")
            .file("../system/proc/meminfo", "MemAvailable: 200000 kB\n");
        let wrapper = p.script(&format!("bin/{wrapper}"), "exec \"$@\"");
        p.with("GPU_BUILD_WRAPPER", wrapper)
            .build("-j64 --timings")
            .ok();
        assert_eq!(most_at_once(&trace(&p)), at_once);
    }
}

#[test]
fn a_killed_job_runs_once_more_alone() {
    let dies_once = "case \"$*\" in *gfx90a*) [ -e $home/died ] || { touch $home/died; kill -9 $$; };; esac; real \"$@\"";
    let p = simple("archs = 'gfx90a gfx942 gfx1100 gfx1201'").faulty_clang(dies_once);
    p.build("-j2 --timings")
        .ok()
        .says_once("probably for lack of memory");
    let trace = trace(&p);
    let retry = trace
        .iter()
        .rfind(|event| event["name"] == "kernels/k.cu [gfx90a]")
        .unwrap();
    assert!(
        trace.len() == 5
            && trace
                .iter()
                .filter(|other| other != &retry)
                .all(|other| most_at_once(&[retry.clone(), other.clone()]) == 1)
    );

    simple("archs = 'gfx90a'")
        .faulty_clang("kill -9 $$")
        .build("")
        .fails(101, "killed even when it ran alone");
}

#[test]
fn a_failure_stops_other_sources_unless_asked_to_keep_going() {
    let p = project("archs = 'sm_80 sm_90'")
        .file(
            "kernels/a.cu",
            &format!("#error no\n// {}", "x".repeat(500)),
        )
        .file("kernels/b.cu", &kernel("1"));
    p.build("-j1")
        .fails(101, "kernels/a.cu for sm_80, sm_90")
        .says_once("error: #error no")
        .lacks("Compiled");
    assert_eq!(p.build("-j1 --keep-going").exits(101).compiled().len(), 2);
}
