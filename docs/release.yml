# Builds a release on four runners that have no GPU, and joins their work on a fifth.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  GPU_BUILD_CACHE: /tmp/gpu-cache

jobs:
  shard:
    runs-on: ubuntu-24.04
    # An image of yours with Rust, cargo-gpu-build and the compilers. Every job must have the same toolchain.
    container: ${{ vars.GPU_BUILD_IMAGE }}
    strategy:
      matrix:
        shard: [1, 2, 3, 4]
    steps:
      - uses: actions/checkout@v4
      - run: cargo gpu-build coverage
      - run: cargo gpu-build --shard ${{ matrix.shard }}/4
      - uses: actions/upload-artifact@v4
        with:
          name: cache-${{ matrix.shard }}
          path: ${{ env.GPU_BUILD_CACHE }}
          retention-days: 1

  dist:
    needs: shard
    runs-on: ubuntu-24.04
    container: ${{ vars.GPU_BUILD_IMAGE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
        with:
          pattern: cache-*
          merge-multiple: true
          path: ${{ env.GPU_BUILD_CACHE }}
      - run: cargo gpu-build dist --out dist --split
      - uses: actions/upload-artifact@v4
        with:
          name: kernels
          path: dist
