// Uses all of the header that `init` writes.
#include "portable.h"

struct Params { float scale; char tag; };

// The array's size shows the constant in the image.
extern "C" __global__ void waves(unsigned long long *bits, gpu::f16 *halves, gpu::bf16 *brains, double *wide, const __grid_constant__ Params params) {
    __shared__ volatile int lanes[GPU_WAVE_SIZE];
    unsigned i = threadIdx.x;
    lanes[i % GPU_WAVE_SIZE] = i;
    bits[i] = gpu::ballot(lanes[0] == 0);
    halves[i] = __float2half(__half2float(gpu::shuffle_up(halves[i], 1)) * gpu::shuffle(params, 0).scale);
    brains[i] = __float2bfloat16(__bfloat162float(gpu::shuffle_down(brains[i], 2, 16)) + 1);
    wide[i] += gpu::shuffle_xor(wide[i], 1);
}
