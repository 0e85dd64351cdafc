# What the tag's release holds, as someone who downloads it would check it.
cd run/release-v0.1.0
test "$(echo *)" = "SHA256SUMS app-for-amd.tar.gz app-for-nvidia.tar.gz app-kernels.tar.gz extra-kernels.tar.gz"
sha256sum --check --strict SHA256SUMS
for archive in *.tar.gz; do
  mkdir "${archive%.tar.gz}"
  tar --extract --file "$archive" --directory "${archive%.tar.gz}"
done
(cd app-kernels && sha256sum --check --strict SHA256SUMS)
(cd extra-kernels && sha256sum --check --strict SHA256SUMS && test -s lib/*.a)

targets() { cargo gpu-build inspect "$1" --message-format json | grep -o '"target":"[^"]*"' | cut -d'"' -f4; }
test "$(targets app-for-amd/app)" = gfx90a
test "$(targets app-for-nvidia/app)" = sm_80
test -x app-for-amd/app
