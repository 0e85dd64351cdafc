# A pull request with all that a plain checkout or a plain workflow would miss.
git init --quiet run/headers
echo '#define FACTOR 3' > run/headers/factor.h
git -C run/headers add --all
git -C run/headers commit --quiet --message=First

cd run/app
git switch --quiet --create more

# The first crate gets a kernel, a target, a test and programs.
echo 'extern "C" __global__ void clear(float *y) { *y = 0; }' >> kernels/saxpy.cu
sed -i 's/^archs = .*/archs = ["gfx90a", "sm_80", "compute_80"]\nprograms = { amd = "gfx90a", nvidia = "sm_80" }/' Cargo.toml
printf '\n#[test]\nfn computes() {\n    main().unwrap();\n}\n' >> src/main.rs
cargo gpu-build bindings

# The second crate has a module and a library. One header is in a submodule, and one in Git LFS.
printf '\n[workspace]\n' >> Cargo.toml
cargo new --lib extra
mkdir extra/kernels
git submodule --quiet add file:///srv/run/headers extra/kernels/headers
git lfs install --local
echo '*.inc filter=lfs diff=lfs merge=lfs -text' > extra/.gitattributes
echo '#define OFFSET 4' > extra/kernels/offset.inc
cat > extra/kernels/scale.cu <<'END'
#include "headers/factor.h"
#include "offset.inc"
extern "C" __global__ void scale(int *x) { *x = *x * FACTOR + OFFSET; }
END
cat > extra/kernels/launch.cu <<'END'
static __global__ void fill(int *x) { *x = 1; }
extern "C" void launch(int *x) { fill<<<1, 1>>>(x); }
END
cargo gpu-build init --package extra --arch sm_80
cargo gpu-build init --ci

# CUDA was locked on another kind of host.
sed -i '/^name = "cuda"/{n;s/x86_64/aarch64/}' gpu-build.lock
grep --quiet aarch64-linux gpu-build.lock
