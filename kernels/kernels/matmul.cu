#include "portable.h"

// c = a * b, for a of `rows` by `depth` and b of `depth` by `columns`, in blocks of TILE by TILE threads.
extern "C" __global__ void matmul(float *c, const __half *a, const __half *b, unsigned rows, unsigned columns,
                                  unsigned depth) {
    __shared__ float a_tile[TILE][TILE];
    __shared__ float b_tile[TILE][TILE];
    unsigned x = threadIdx.x, y = threadIdx.y;
    unsigned row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

    float sum = 0.0f;
    for (unsigned start = 0; start < depth; start += TILE) {
        a_tile[y][x] = row < rows && start + x < depth ? __half2float(a[row * depth + start + x]) : 0.0f;
        b_tile[y][x] = column < columns && start + y < depth ? __half2float(b[(start + y) * columns + column]) : 0.0f;
        __syncthreads();
        for (unsigned k = 0; k < TILE; k++) {
            sum += a_tile[y][k] * b_tile[k][x];
        }
        __syncthreads();
    }
    if (row < rows && column < columns) {
        c[row * columns + column] = sum;
    }
}
