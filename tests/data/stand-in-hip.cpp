// Two pretend GPUs behind the real header's types. They run the example's kernels on the CPU.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <stdlib.h>
#include <string.h>

static const char *const ARCHS[] = {FIRST, SECOND};
static int current;

hipError_t hipGetDeviceCount(int *count) { return *count = 2, hipSuccess; }
hipError_t hipSetDevice(int index) { return current = index, hipSuccess; }

// The header decides which symbol this is, and where its fields lie.
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int index) {
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->name, index ? "Second" : "First");
    strcpy(properties->gcnArchName, ARCHS[index]);
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t *, const void *image) {
    return memcmp(image, "\177ELF", 4) ? hipErrorInvalidImage : hipSuccess;
}
hipError_t hipModuleGetFunction(hipFunction_t *kernel, hipModule_t, const char *name) {
    return *kernel = (hipFunction_t)strdup(name), hipSuccess;
}
hipError_t hipMalloc(void **buffer, size_t bytes) { return *buffer = malloc(bytes), hipSuccess; }
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t bytes) { return memcpy(to, from, bytes), hipSuccess; }
// Releases differ in whether the source is const.
extern "C" int copy_in(void *to, void *from, size_t bytes) __asm__("hipMemcpyHtoD");
int copy_in(void *to, void *from, size_t bytes) { return memcpy(to, from, bytes), 0; }

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned grid_x, unsigned grid_y, unsigned, unsigned block_x,
                                 unsigned block_y, unsigned, unsigned, hipStream_t, void **args, void **) {
    float *out = *(float **)args[0], *in = *(float **)args[1];
    auto number = [&](int at) { return *(unsigned *)args[at]; };
    unsigned wave = strncmp(ARCHS[current], "gfx9", 4) ? 32 : 64;
    for (unsigned y = 0; y < grid_y * block_y; y++) {
        for (unsigned x = 0; x < grid_x * block_x; x++) {
            if (!strcmp((char *)kernel, "saxpy") && x < number(3)) out[x] += *(float *)args[2] * in[x];
            if (!strcmp((char *)kernel, "wave_sums") && x < number(2)) out[x / wave] += in[x];
            if (strcmp((char *)kernel, "matmul") || y >= number(3) || x >= number(4)) continue;
            _Float16 *a = (_Float16 *)in, *b = *(_Float16 **)args[2];
            for (unsigned k = 0; k < number(5); k++) out[y * number(4) + x] += (float)a[y * number(5) + k] * (float)b[k * number(4) + x];
        }
    }
    return hipSuccess;
}
