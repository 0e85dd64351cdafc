#include "portable.h"

// One sum for each wave. The host must size `sums` by the image's wave size: 64 on Instinct, 32 elsewhere.
extern "C" __global__ void wave_sums(float *sums, const float *values, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = i < count ? values[i] : 0.0f;
    for (unsigned offset = warpSize / 2; offset > 0; offset /= 2) {
        sum += from_lane_above(sum, offset);
    }
    if (i % warpSize == 0 && i < count) {
        sums[i / warpSize] = sum;
    }
}
