# Builds the GPU kernels of {package} on runners with no GPU, and attaches them to each release.
# It runs on the main branch too, since a tag can use only that branch's caches.
name: gpu-release

on:
  push:
    branches: [main, master]
    tags: ["v*"]

permissions:
  contents: read

env:
  GPU_BUILD_HOME: /tmp/gpu-tools/home
  GPU_BUILD_CACHE: /tmp/gpu-cache

jobs:
  check:
{setup}
      - run: cargo gpu-build coverage {selection}
{checks}
  shard:
    needs: check
    strategy:
      matrix:
        shard: [1, 2, 3, 4]
{setup}
      - uses: actions/cache@v4
        with:
          path: ${{ env.GPU_BUILD_CACHE }}
          key: gpu-kernels-${{ matrix.shard }}-${{ github.sha }}
          restore-keys: gpu-kernels-${{ matrix.shard }}-
      - run: cargo gpu-build {selection} --shard ${{ matrix.shard }}/4
      - uses: actions/upload-artifact@v4
        with:
          name: cache-${{ matrix.shard }}
          path: ${{ env.GPU_BUILD_CACHE }}
          retention-days: 1

  dist:
    needs: shard
{setup}
      - uses: actions/download-artifact@v4
        with:
          pattern: cache-*
          merge-multiple: true
          path: ${{ env.GPU_BUILD_CACHE }}
      - run: cargo gpu-build dist {selection} --out /tmp/gpu-dist --split
      - run: tar --create --gzip --file {package}-kernels.tar.gz --directory /tmp/gpu-dist .
      - uses: actions/upload-artifact@v4
        with:
          name: kernels
          path: {package}-kernels.tar.gz

  attach:
    needs: dist
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    env:
      GH_TOKEN: ${{ github.token }}
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: kernels
      - run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --draft --verify-tag
          gh release upload "$GITHUB_REF_NAME" {package}-kernels.tar.gz --clobber
