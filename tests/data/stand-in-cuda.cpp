// One pretend GeForce RTX 3090 behind the real header's types. With STAND_IN_SM=90 it has clusters.
#include <cuda.h>

#include "stand-in-gpu.h"

static const CUdevice DEVICE = 40;
static const int SM = gpu::setting("STAND_IN_SM", 86), MAX_SHARED_BYTES = 99 << 10;
static thread_local CUcontext current;

// The body of a function that needs a context.
#define RETURN(...) return current ? (CUresult)gpu::call([&]() -> int { return __VA_ARGS__; }) : CUDA_ERROR_INVALID_CONTEXT

static gpu::Stream *of(CUstream stream) { return gpu::stream_of(stream, 0); }
static gpu::Event *of(CUevent event) { return gpu::event_of(event, 0); }
static gpu::Kernel &of(CUfunction kernel) { return *(gpu::Kernel *)kernel; }

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int *version) { return *version = gpu::setting("STAND_IN_VERSION", CUDA_VERSION), CUDA_SUCCESS; }
CUresult cuDeviceGetCount(int *count) { return *count = 1, CUDA_SUCCESS; }
CUresult cuDeviceGet(CUdevice *device, int index) { return *device = DEVICE + index, CUDA_SUCCESS; }
CUresult cuDeviceGetName(char *name, int size, CUdevice) { return snprintf(name, size, "RTX"), CUDA_SUCCESS; }

static int attribute_of(CUdevice_attribute attribute) {
    switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return SM / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return SM % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return gpu::MULTIPROCESSORS;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return gpu::THREADS_PER_MULTIPROCESSOR;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return 0x7fffffff;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return MAX_SHARED_BYTES;
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH: return 1;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return SM >= 90;
    default: return 0;
    }
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    return *value = attribute_of(attribute), device == DEVICE ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
    switch (error) {
    case CUDA_ERROR_OUT_OF_MEMORY: return *name = "CUDA_ERROR_OUT_OF_MEMORY", CUDA_SUCCESS;
    case CUDA_ERROR_INVALID_IMAGE: return *name = "CUDA_ERROR_INVALID_IMAGE", CUDA_SUCCESS;
    case CUDA_ERROR_ILLEGAL_ADDRESS: return *name = "CUDA_ERROR_ILLEGAL_ADDRESS", CUDA_SUCCESS;
    case CUDA_ERROR_INVALID_CLUSTER_SIZE: return *name = "CUDA_ERROR_INVALID_CLUSTER_SIZE", CUDA_SUCCESS;
    default: return *name = nullptr, CUDA_ERROR_INVALID_VALUE;
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = (CUcontext)&DEVICE;
    return device == DEVICE ? (CUresult)gpu::call([] { return gpu::held++, 0; }) : CUDA_ERROR_INVALID_DEVICE;
}
CUresult cuDevicePrimaryCtxRelease(CUdevice) { return (CUresult)gpu::call([] { return gpu::held--, 0; }); }
CUresult cuCtxGetCurrent(CUcontext *context) { return *context = current, CUDA_SUCCESS; }
CUresult cuCtxSetCurrent(CUcontext context) { return current = context, CUDA_SUCCESS; }
CUresult cuCtxSynchronize() { RETURN(gpu::synchronize(0)); }

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { RETURN(gpu::create_stream((void **)stream, 0, flags != CU_STREAM_NON_BLOCKING)); }
CUresult cuStreamQuery(CUstream stream) { RETURN(gpu::poll(of(stream)->last)); }
CUresult cuStreamSynchronize(CUstream stream) { RETURN(gpu::synchronize(of(stream))); }
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned) { RETURN(gpu::wait_for(of(stream), of(event))); }
CUresult cuStreamDestroy(CUstream stream) { RETURN(gpu::destroy_stream(of(stream))); }

// No graph is made. The work runs as usual, and only an event is refused.
CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode) { RETURN(of(stream)->is_capturing = true, 0); }
CUresult cuStreamEndCapture(CUstream stream, CUgraph *) { RETURN(of(stream)->is_capturing = false, 0); }
CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    RETURN(*status = of(stream)->is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE, 0);
}

CUresult cuEventCreate(CUevent *event, unsigned flags) { RETURN(gpu::create_event((void **)event, 0, !(flags & CU_EVENT_DISABLE_TIMING))); }
CUresult cuEventRecord(CUevent event, CUstream stream) { RETURN(gpu::record(of(event), of(stream))); }
CUresult cuEventQuery(CUevent event) { RETURN(gpu::poll(of(event)->operation)); }
CUresult cuEventSynchronize(CUevent event) { RETURN(gpu::wait(of(event)->operation)); }
CUresult cuEventDestroy(CUevent event) { RETURN(gpu::destroy_event(of(event))); }
// Every driver has this first version. The header leads to one that only CUDA 12.8 and later have.
#undef cuEventElapsedTime
extern "C" CUresult cuEventElapsedTime(float *ms, CUevent start, CUevent end) { RETURN(gpu::elapsed(ms, of(start), of(end))); }

// The header says only that freeing "may" wait for the device, so here it does not.
CUresult cuMemGetInfo(size_t *free, size_t *total) { RETURN(gpu::memory(free, total)); }
CUresult cuMemAlloc(CUdeviceptr *buffer, size_t bytes) { RETURN(bytes ? gpu::allocate((void **)buffer, bytes) : gpu::INVALID_VALUE); }
CUresult cuMemFree(CUdeviceptr buffer) { RETURN(gpu::release((void *)buffer)); }
CUresult cuMemHostAlloc(void **buffer, size_t bytes, unsigned) { RETURN(gpu::allocate(buffer, bytes, true)); }
CUresult cuMemFreeHost(void *buffer) { RETURN(gpu::release(buffer, true)); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) { RETURN(gpu::fill((void *)to, value, bytes, of(stream))); }
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) { RETURN(gpu::upload((void *)to, from, bytes, of(stream))); }
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) { RETURN(gpu::download(to, (void *)from, bytes, of(stream))); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) { RETURN(gpu::copy((void *)to, (void *)from, bytes, of(stream))); }

// A kernel's `.nv.info` section has one record for each argument, with its position, offset and size.
static void read_info(gpu::Kernel &kernel, const std::string &info) {
    const char ARGUMENT = 0x17, CLUSTER = 0x3d, HAS_DATA = 4;
    for (size_t at = 0; at < info.size(); at += 4) {
        auto words = (const unsigned short *)&info[at];
        if (info[at + 1] == ARGUMENT) {
            kernel.arguments.resize(std::max<size_t>(kernel.arguments.size(), words[4] + 1));
            kernel.arguments[words[4]] = {words[5], unsigned(words[7] >> 2)};
        }
        if (info[at + 1] == CLUSTER) memcpy(kernel.cluster, words + 2, sizeof kernel.cluster);
        if (info[at] == HAS_DATA) at += words[1];
    }
}

static int load(CUmodule *handle, const gpu::Image &image) {
    auto module = new gpu::Module{};
    for (auto section = image.sections; section < image.end; section++) {
        auto kernel_of = [&](const std::string &prefix) -> gpu::Kernel * {
            auto name = image.name(*section);
            if (name.find(prefix) != 0) return nullptr;
            auto &kernel = module->kernels[name.substr(prefix.size())];
            return kernel.name = name.substr(prefix.size()), &kernel;
        };
        if (auto kernel = kernel_of(".nv.info.")) read_info(*kernel, image.data(*section));
        if (auto kernel = kernel_of(".nv.shared.")) kernel->static_shared = section->sh_size;
    }
    return gpu::load((void **)handle, module, image);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) { RETURN(gpu::is_loadable(image) ? load(module, {(const char *)image}) : gpu::INVALID_IMAGE); }
CUresult cuModuleUnload(CUmodule module) { RETURN(gpu::unload((gpu::Module *)module)); }
CUresult cuModuleGetFunction(CUfunction *kernel, CUmodule module, const char *name) { RETURN(gpu::find_kernel((void **)kernel, (gpu::Module *)module, name)); }
CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
    RETURN(gpu::find_variable((void **)address, bytes, (gpu::Module *)module, name));
}

static int attribute_of(const gpu::Kernel &kernel, CUfunction_attribute attribute) {
    switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return gpu::max_threads(kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared;
    case CU_FUNC_ATTRIBUTE_NUM_REGS: return 24;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return 16;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH: return kernel.cluster[0];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT: return kernel.cluster[1];
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH: return kernel.cluster[2];
    default: return 0;
    }
}

static int set_attribute(gpu::Kernel &kernel, CUfunction_attribute attribute, int value) {
    if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) return kernel.allows_large_clusters = value, gpu::OK;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES || value > MAX_SHARED_BYTES - kernel.static_shared) return gpu::INVALID_VALUE;
    return kernel.allowed_shared = value, gpu::OK;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction kernel) { RETURN(*value = attribute_of(of(kernel), attribute), 0); }
CUresult cuFuncSetAttribute(CUfunction kernel, CUfunction_attribute attribute, int value) { RETURN(set_attribute(of(kernel), attribute, value)); }
CUresult cuOccupancyMaxActiveBlocksPerMultiprocessor(int *count, CUfunction, int threads, size_t) { RETURN(gpu::occupancy(count, threads)); }

static int launch(CUfunction kernel, gpu::Shape shape, CUstream stream, void **params) {
    return (int)shape.shared > of(kernel).allowed_shared ? gpu::INVALID_VALUE : gpu::launch(of(kernel), shape, of(stream), params, 32);
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y, unsigned block_z,
                        unsigned shared, CUstream stream, void **params, void **) {
    RETURN(launch(kernel, {{x, y, z}, {block_x, block_y, block_z}, shared, ""}, stream, params));
}

CUresult cuLaunchCooperativeKernel(CUfunction kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                                   unsigned block_z, unsigned shared, CUstream stream, void **params) {
    RETURN(launch(kernel, {{x, y, z}, {block_x, block_y, block_z}, shared, "cooperative "}, stream, params));
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction kernel, void **params, void **) {
    std::string kind;
    for (auto each = config->attrs; each < config->attrs + config->numAttrs; each++) {
        if (each->id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE && each->value.cooperative) kind += "cooperative ";
        if (each->id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
        auto [x, y, z] = each->value.clusterDim;
        if (x * y * z > (of(kernel).allows_large_clusters ? 16 : 8)) return CUDA_ERROR_INVALID_CLUSTER_SIZE;
        kind += "cluster " + std::to_string(x) + "x" + std::to_string(y) + "x" + std::to_string(z) + " ";
    }
    gpu::Shape shape{{config->gridDimX, config->gridDimY, config->gridDimZ}, {config->blockDimX, config->blockDimY, config->blockDimZ},
                     config->sharedMemBytes, kind.c_str()};
    RETURN(launch(kernel, shape, config->hStream, params));
}
