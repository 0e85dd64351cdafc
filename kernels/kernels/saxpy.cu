#include "portable.h"

// y = a * x + y
extern "C" __global__ void saxpy(float *y, const float *x, float a, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        y[i] = a * x[i] + y[i];
    }
}
