#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif

__constant__ float rope[4];
__device__ unsigned counter = 7;
__device__ float *kept;

extern "C" __global__ void mixed() {}

extern "C" __global__ void rotate(float *y) {
    for (int i = 0; i < 4; i++) y[i] += rope[i];
    counter++;
}

extern "C" __global__ void keep_in_variable(float *y) { kept = y; }
extern "C" __global__ void follow_variable() { ++*kept; }
