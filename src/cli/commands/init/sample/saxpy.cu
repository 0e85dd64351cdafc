// This header lets one source build for both vendors.
#include "portable.h"

// y = a * x + y. `extern "C"` keeps the name that the host looks the kernel up by.
extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        y[i] = a * x[i] + y[i];
    }
}
