// The little that differs between HIP and CUDA.
#pragma once

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#include <hip/hip_fp16.h>
#else
#include <cuda_fp16.h>
#endif

// The value of the lane that is `offset` above this one in the wave.
__device__ inline float from_lane_above(float value, unsigned offset) {
#ifdef __HIPCC__
    return __shfl_down(value, offset);
#else
    return __shfl_down_sync(0xffffffffu, value, offset);
#endif
}
