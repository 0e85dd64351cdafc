// The pretend GPUs know these kernels by name, so most need no body.
#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif

enum class Mode : unsigned char { Fast = 1, Slow = 200 };
struct Tile { short rows; bool on; Mode mode; float scale; };
extern "C" __global__ void __launch_bounds__(64) mixed(char c, double d, Tile tile, const int *from, size_t n, float4 v) {}
__global__ void vectors(float2 v) {}

// y[i] += a * x[i]
extern "C" __global__ void saxpy(unsigned count, float a, const float *x, float *y) {}
// *ys[i] += *xs[i]
extern "C" __global__ void batched(const float *const *xs, float **ys, unsigned count) {}
// `keep` stores y in the scratch memory, and `follow` adds 1 to the float that is stored there.
extern "C" __global__ void keep(unsigned char *scratch, float *y) {}
extern "C" __global__ void follow(const unsigned char *scratch) {}
extern "C" __global__ void heavy() {}
extern "C" __global__ void crash() {}

extern "C" __global__ void tiled(float *y) {
    __shared__ volatile float tile[256];
    tile[threadIdx.x] = 1;
    *y = tile[0];
}

#ifdef __CUDA_ARCH__
extern "C" __global__ void only_nvidia() {}
#endif
#if __CUDA_ARCH__ >= 900
extern "C" __global__ void __cluster_dims__(2, 1, 1) pairs() {}
#endif
