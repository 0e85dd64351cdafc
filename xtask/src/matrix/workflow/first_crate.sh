# The README's commands, and then those of docs/releasing.md.
(cd kept/tool && cargo install --locked --path .)
cd run
cargo new app && cd app
cargo gpu-build init --arch gfx90a,sm_80
cargo gpu-build toolchain install
cargo gpu-build run --emulate

cargo gpu-build init --ci --git file:///srv/kept/tool
cargo gpu-build toolchain install
git remote add origin file:///srv/run/app.git
