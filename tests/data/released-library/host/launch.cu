#include <tile.h>

template <int N> __global__ void fill(int *out) { *out = N; }

// With no GPU the launch fails, which is all that the test needs of it.
extern "C" int launch() {
    fill<TILE><<<1, TILE>>>(nullptr);
    return cudaGetLastError() == cudaSuccess ? 0 : TILE;
}
