# It builds and tests the GPU kernels on runners with no GPU, and attaches them to each tag's release.
name: gpu-release

on:
  pull_request:
  push:
    # Tags and pull requests start from the caches of the default branch.
    branches: [main, master]
    tags: ["v*"]

permissions:
  contents: read

concurrency:
  group: gpu-release-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  WORKSPACE: @@workspace@@
  GPU_BUILD_HOME: /tmp/gpu-compilers
  GPU_BUILD_CACHE: /tmp/gpu-cache

jobs:
  # Fills the caches of the tool and the compilers, and checks all that needs no kernel compiled.
  check:
@@setup@@
      # A lock from another kind of machine gains entries here. The other jobs install exactly those.
      - name: Install the pinned compilers
        run: |
          committed=$(cat gpu-build.lock || true)
          cargo gpu-build toolchain install @@selection@@
          if [ "$committed" != "$(cat gpu-build.lock)" ]; then
            echo "::warning::gpu-build.lock does not lock this runner's compilers. Commit the copy in this run's artifacts."
          fi
          install -D --mode=644 gpu-build.lock /tmp/gpu-lock/gpu-build.lock
      - uses: actions/upload-artifact@v7
        with:
          name: gpu-build.lock
          path: /tmp/gpu-lock
          overwrite: true
      - name: Check that the required GPUs are served
        run: |
          cargo gpu-build coverage @@selection@@
      - name: Check the prebuilt files #if prebuilt
        run: | #if prebuilt
          cargo gpu-build prebuild @@selection@@ --check #if prebuilt

  # Each shard compiles its share of the kernels into a cache. For more shards, lengthen the list.
  shard:
    needs: check
    strategy:
      matrix:
        shard: [1, 2, 3, 4]
@@setup@@
@@compilers@@
      - uses: actions/cache@v6
        with:
          path: ${{ env.GPU_BUILD_CACHE }}
          key: gpu-shard-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: gpu-shard-${{ matrix.shard }}-
      - name: Compile a share of the kernels
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
        run: |
          cargo gpu-build @@selection@@ --shard "$SHARD"
      - uses: actions/upload-artifact@v7
        with:
          name: cache-${{ matrix.shard }}
          path: ${{ env.GPU_BUILD_CACHE }}
          include-hidden-files: true
          overwrite: true
          retention-days: 1

  # All that remains is one job with one cache, so that no kernel is compiled twice.
  build:
    needs: shard
@@setup@@
@@compilers@@
      - uses: actions/cache@v6
        with:
          path: ${{ env.GPU_BUILD_CACHE }}
          key: gpu-build-${{ github.sha }}
          restore-keys: gpu-build-
      - uses: actions/download-artifact@v8
        with:
          pattern: cache-*
          merge-multiple: true
          path: ${{ env.GPU_BUILD_CACHE }}
      - name: Check the bindings #if bindings
        run: | #if bindings
          cargo gpu-build bindings @@selection@@ --check #if bindings
      - name: Bundle the kernels
        id: kernels
        run: |
          cargo gpu-build dist @@selection@@ --kernels-only --split --out '/tmp/gpu-kernels/{package}'
      - name: Compile the Rust, and run its tests on emulated GPUs
        run: |
          cargo gpu-build test @@selection@@ --emulate

      - name: Build the programs, and pack the release
        if: github.event_name == 'push'
        run: |
          cargo gpu-build dist @@selection@@ --out '/tmp/gpu-programs/{package}'
          mkdir /tmp/gpu-release
          cd /tmp/gpu-release
          pack() { tar --create --gzip --sort=name --mtime=@0 --owner=0 --group=0 --file "$1.tar.gz" --directory "$2" .; }
          shopt -s nullglob
          for kernels in /tmp/gpu-kernels/*; do
            package=${kernels##*/}
            pack "$package-kernels" "$kernels"
            for programs in "/tmp/gpu-programs/$package/programs"/*; do
              pack "$package-for-${programs##*/}" "$programs"
            done
          done
          sha256sum -- *.tar.gz > SHA256SUMS
      - uses: actions/upload-artifact@v7
        if: github.event_name == 'push'
        with:
          name: release
          path: /tmp/gpu-release
          overwrite: true

      # The base takes the same folder, so that its unchanged kernels all come from the cache.
      - uses: actions/checkout@v7
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.kernels.outcome == 'success' }}
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          persist-credentials: false
          submodules: recursive #if submodules
          lfs: true #if lfs
      - name: Summarise what has changed since the base branch
        if: ${{ !cancelled() && github.event_name == 'pull_request' && steps.kernels.outcome == 'success' }}
        working-directory: .
        run: |
          (
            cd "$WORKSPACE" &&
              cargo gpu-build toolchain install @@selection@@ &&
              cargo gpu-build dist @@selection@@ --kernels-only --out '/tmp/gpu-base/{package}'
          ) || echo "::notice::The kernels of the base branch could not all be built."
          # A report holds its own errors. Only the manifest's demands fail a pull request.
          report() { cargo gpu-build "$@" --message-format markdown || true; }
          for kernels in /tmp/gpu-kernels/*; do
            package=${kernels##*/}
            printf '\n## %s\n\n' "$package"
            if [ -d "/tmp/gpu-base/$package" ]; then
              report coverage "$kernels" --against "/tmp/gpu-base/$package"
              report inspect "$kernels" --against "/tmp/gpu-base/$package"
            else
              echo "The base branch has no kernels of this package to compare with."
            fi
          done >> "$GITHUB_STEP_SUMMARY"

  # Only this job may write to the repository, and it runs none of the repository's code.
  attach:
    needs: build
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: release
          path: /tmp/gpu-release
      - name: Attach the files to the tag's release, or to a new draft
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --draft --verify-tag
          gh release upload "$GITHUB_REF_NAME" /tmp/gpu-release/* --clobber || {
            echo "::error::The upload has failed. If releases are immutable here, push the tag first, and then publish the draft."
            exit 1
          }
