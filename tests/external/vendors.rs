//! What others made: a real library from each vendor, and GitHub's rules for workflows.

use crate::support::{Project, tools};

#[test]
fn curand_has_the_images_that_cuobjdump_lists() {
    let p = Project::new("work");
    let library = tools::installed("vendor-libraries/nvidia/cu13/lib/libcurand.so.10");
    let listed = p
        .exec(
            tools::cuda("cuobjdump"),
            &["-lelf", "-lptx", library.to_str().unwrap()],
        )
        .ok()
        .stdout
        .lines()
        .count();
    assert!(listed > 50);
    assert_eq!(
        p.gpu(&format!(
            "inspect {} --message-format json",
            library.display()
        ))
        .ok()
        .json("gpu-inspect")
        .len(),
        listed
    );
    p.gpu(&format!(
        "coverage {} --gpu sm_75,sm_120",
        library.display()
    ))
    .ok();
    p.gpu(&format!("coverage {} --gpu sm_70", library.display()))
        .exits(1);
}

#[test]
fn rocrand_is_read() {
    let p = Project::new("work");
    let library = tools::installed("vendor-libraries/usr/lib/x86_64-linux-gnu/librocrand.so.1");
    p.gpu(&format!("inspect --full {}", library.display()))
        .ok()
        .says("gfx90a")
        .says("rocrand")
        .says("links libamdhip64.so");
    p.gpu(&format!(
        "coverage {} --gpu gfx1030,gfx90a",
        library.display()
    ))
    .ok();
    p.gpu(&format!("coverage {} --gpu sm_80", library.display()))
        .exits(1);
}
