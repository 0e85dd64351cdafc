#include "portable.h"

// One sum for each wave. The host must size `sums` by the image's wave size: 64 on Instinct, 32 elsewhere.
extern "C" __global__ void wave_sums(float *sums, const float *values, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    float sum = i < count ? values[i] : 0.0f;
    for (unsigned offset = GPU_WAVE_SIZE / 2; offset > 0; offset /= 2) {
        sum += gpu::shuffle_down(sum, offset);
    }
    if (i % GPU_WAVE_SIZE == 0 && i < count) {
        sums[i / GPU_WAVE_SIZE] = sum;
    }
}
