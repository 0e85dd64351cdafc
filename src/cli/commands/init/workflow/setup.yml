    runs-on: ubuntu-24.04
    # Every source of compilers works on Debian, and its older C library suits more users.
    container: rust:bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /tmp/gpu-tools
          key: gpu-tools-${{ hashFiles('**/gpu-build.lock', '.github/workflows/gpu-release.yml') }}
{conda}      - name: Install the tool and the pinned compilers
        run: |
          command -v pip3 || { apt-get update && apt-get install --yes --no-install-recommends python3-pip; }
          cargo install --locked --root /tmp/gpu-tools {tool}
          echo /tmp/gpu-tools/bin >> "$GITHUB_PATH"
          PATH="/tmp/gpu-tools/bin:$PATH" cargo gpu-build toolchain install {selection} --locked
