    runs-on: ubuntu-24.04
    # Every source of compilers works on Debian, and its older C library suits more users.
    container: rust:bookworm
    defaults:
      run:
        shell: bash
        working-directory: ${{ env.WORKSPACE }}
    steps:
      - uses: mamba-org/setup-micromamba@v3
      - name: Install Git LFS #if lfs
        working-directory: . #if lfs
        run: | #if lfs
          micromamba create --quiet --yes --channel conda-forge --prefix /tmp/git-lfs git-lfs #if lfs
          echo /tmp/git-lfs/bin >> "$GITHUB_PATH" #if lfs
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          submodules: recursive #if submodules
          lfs: true #if lfs
      - uses: actions/cache@v6
        with:
          path: /tmp/gpu-tool
          key: gpu-tool-${{ hashFiles('.github/workflows/gpu-release.yml') }}
      - uses: actions/cache@v6
        with:
          path: ${{ env.GPU_BUILD_HOME }}
          key: gpu-compilers-${{ hashFiles('**/gpu-build.lock') }}
      - name: Install cargo gpu-build, and uv to download the compilers
        working-directory: .
        run: |
          test -x /tmp/gpu-tool/bin/uv || micromamba create --quiet --yes --channel conda-forge --prefix /tmp/gpu-tool uv
          cargo install --locked --root /tmp/gpu-tool @@tool@@
          echo /tmp/gpu-tool/bin >> "$GITHUB_PATH"
