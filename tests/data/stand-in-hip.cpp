// Two pretend GPUs behind the real header's types. Only the first has cooperative launches.
// STAND_IN_ARCH makes both of them another processor.
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>

#include "stand-in-gpu.h"

static const char *const BOTH = getenv("STAND_IN_ARCH");
static const char *const ARCHS[] = {BOTH ? BOTH : FIRST, BOTH ? BOTH : SECOND};
static const int MAX_SHARED_BYTES = 64 << 10;
static thread_local int current;

// After a fault, HIP returns that error from every function, even from hipGetDevice.
#define RETURN(...) return (hipError_t)gpu::call([&]() -> int { return __VA_ARGS__; })

static gpu::Stream *of(hipStream_t stream) { return gpu::stream_of(stream, current); }
static gpu::Event *of(hipEvent_t event) { return gpu::event_of(event, current); }
static gpu::Kernel &of(hipFunction_t kernel) { return *(gpu::Kernel *)kernel; }
static int wave_size(int index) { return strncmp(ARCHS[index], "gfx9", 4) ? 32 : 64; }

hipError_t hipGetDeviceCount(int *count) { return *count = 2, hipSuccess; }
hipError_t hipGetDevice(int *index) { RETURN(*index = current, 0); }
hipError_t hipSetDevice(int index) { RETURN(current = index, 0); }
hipError_t hipRuntimeGetVersion(int *version) { return *version = gpu::setting("STAND_IN_VERSION", HIP_VERSION), hipSuccess; }

const char *hipGetErrorName(hipError_t error) {
    switch (error) {
    case hipErrorOutOfMemory: return "hipErrorOutOfMemory";
    case hipErrorInvalidImage: return "hipErrorInvalidImage";
    case hipErrorIllegalAddress: return "hipErrorIllegalAddress";
    default: return "hipErrorUnknown";
    }
}

// The header decides which symbol this is, and where its fields lie.
hipError_t hipGetDeviceProperties(hipDeviceProp_t *properties, int index) {
    memset(properties, 'x', sizeof *properties);
    strcpy(properties->name, index ? "Second" : "First");
    strcpy(properties->gcnArchName, ARCHS[index]);
    return hipSuccess;
}

static int attribute_of(int index, hipDeviceAttribute_t attribute) {
    switch (attribute) {
    case hipDeviceAttributeMultiprocessorCount: return gpu::MULTIPROCESSORS;
    case hipDeviceAttributeMaxThreadsPerMultiProcessor: return gpu::THREADS_PER_MULTIPROCESSOR;
    case hipDeviceAttributeWarpSize: return wave_size(index);
    case hipDeviceAttributeMaxThreadsPerBlock:
    case hipDeviceAttributeMaxBlockDimX:
    case hipDeviceAttributeMaxBlockDimY:
    case hipDeviceAttributeMaxBlockDimZ: return 1024;
    case hipDeviceAttributeMaxGridDimX: return 0x7fffffff;
    case hipDeviceAttributeMaxGridDimY:
    case hipDeviceAttributeMaxGridDimZ: return 65536;
    case hipDeviceAttributeMaxSharedMemoryPerBlock: return MAX_SHARED_BYTES;
    case hipDeviceAttributeCooperativeLaunch: return index == 0;
    default: return 0;
    }
}

hipError_t hipDeviceGetAttribute(int *value, hipDeviceAttribute_t attribute, int index) { RETURN(*value = attribute_of(index, attribute), 0); }
hipError_t hipDeviceSynchronize() { RETURN(gpu::synchronize(current)); }

hipError_t hipStreamCreateWithFlags(hipStream_t *stream, unsigned flags) { RETURN(gpu::create_stream((void **)stream, current, flags != hipStreamNonBlocking)); }
hipError_t hipStreamQuery(hipStream_t stream) { RETURN(gpu::poll(of(stream)->last)); }
hipError_t hipStreamSynchronize(hipStream_t stream) { RETURN(gpu::synchronize(of(stream))); }
hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) { RETURN(gpu::wait_for(of(stream), of(event))); }
hipError_t hipStreamIsCapturing(hipStream_t, hipStreamCaptureStatus *status) { RETURN(*status = hipStreamCaptureStatusNone, 0); }
// As in ROCm's sources, destroying a stream waits for it.
hipError_t hipStreamDestroy(hipStream_t stream) { RETURN(gpu::wait(of(stream)->last), gpu::destroy_stream(of(stream))); }

hipError_t hipEventCreateWithFlags(hipEvent_t *event, unsigned flags) { RETURN(gpu::create_event((void **)event, current, !(flags & hipEventDisableTiming))); }
hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { RETURN(gpu::record(of(event), of(stream))); }
hipError_t hipEventQuery(hipEvent_t event) { RETURN(gpu::poll(of(event)->operation)); }
hipError_t hipEventSynchronize(hipEvent_t event) { RETURN(gpu::wait(of(event)->operation)); }
hipError_t hipEventElapsedTime(float *ms, hipEvent_t start, hipEvent_t end) { RETURN(gpu::elapsed(ms, of(start), of(end))); }
hipError_t hipEventDestroy(hipEvent_t event) { RETURN(gpu::destroy_event(of(event))); }

// As in ROCm's sources, freeing waits for the whole device.
static int release(void *buffer, bool is_pinned) {
    if (!std::all_of(gpu::pending.begin(), gpu::pending.end(), gpu::is_complete)) gpu::synchronize(current);
    return gpu::release(buffer, is_pinned);
}

hipError_t hipMemGetInfo(size_t *free, size_t *total) { RETURN(gpu::memory(free, total)); }
hipError_t hipMalloc(void **buffer, size_t bytes) { RETURN(gpu::allocate(buffer, bytes)); }
hipError_t hipFree(void *buffer) { RETURN(release(buffer, false)); }
hipError_t hipHostMalloc(void **buffer, size_t bytes, unsigned) { RETURN(gpu::allocate(buffer, bytes, true)); }
hipError_t hipHostFree(void *buffer) { RETURN(release(buffer, true)); }
hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char value, size_t bytes, hipStream_t stream) { RETURN(gpu::fill(to, value, bytes, of(stream))); }
hipError_t hipMemcpyDtoDAsync(hipDeviceptr_t to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { RETURN(gpu::copy(to, from, bytes, of(stream))); }
hipError_t hipMemcpyDtoHAsync(void *to, hipDeviceptr_t from, size_t bytes, hipStream_t stream) { RETURN(gpu::download(to, from, bytes, of(stream))); }
hipError_t hipMemcpyDtoH(void *to, hipDeviceptr_t from, size_t bytes) { return hipMemcpyDtoHAsync(to, from, bytes, nullptr); }

// Releases differ in whether the source of an upload is const.
extern "C" hipError_t upload_async(void *to, void *from, size_t bytes, hipStream_t stream) __asm__("hipMemcpyHtoDAsync");
extern "C" hipError_t upload(void *to, void *from, size_t bytes) __asm__("hipMemcpyHtoD");
hipError_t upload_async(void *to, void *from, size_t bytes, hipStream_t stream) { RETURN(gpu::upload(to, from, bytes, of(stream))); }
hipError_t upload(void *to, void *from, size_t bytes) { return upload_async(to, from, bytes, nullptr); }

// The metadata is MessagePack with sorted keys, so a kernel's arguments and sizes come before its name.
static void read_metadata(gpu::Module &module, const std::string &note) {
    gpu::Kernel kernel{};
    gpu::Argument argument;
    for (size_t at = 0; at < note.size(); at++) {
        auto after = [&](std::string key) {
            bool is_key = note.compare(at, key.size() + 1, char(0xa0 + key.size()) + key) == 0;
            return is_key ? (const unsigned char *)&note[at + key.size() + 1] : nullptr;
        };
        auto number = [](const unsigned char *value) { return value[0] < 0x80 ? value[0] : value[0] == 0xcc ? value[1] : value[1] << 8 | value[2]; };
        auto text = [](const unsigned char *value) {
            return value[0] == 0xd9 ? std::string((char *)value + 2, value[1]) : std::string((char *)value + 1, value[0] & 0x1f);
        };
        if (auto value = after(".offset")) argument.offset = number(value);
        if (auto value = after(".size")) argument.size = number(value);
        if (auto value = after(".value_kind"); value && text(value).find("hidden_") != 0) kernel.arguments.push_back(argument);
        if (auto value = after(".group_segment_fixed_size")) kernel.static_shared = number(value);
        if (auto value = after(".name")) kernel.name = text(value), module.kernels[text(value)] = kernel, kernel = {};
    }
}

static int load(hipModule_t *handle, const gpu::Image &image) {
    auto module = new gpu::Module{};
    for (auto section = image.sections; section < image.end; section++) {
        if (section->sh_type == SHT_NOTE) read_metadata(*module, image.data(*section));
    }
    return gpu::load((void **)handle, module, image);
}

hipError_t hipModuleLoadData(hipModule_t *module, const void *image) { RETURN(gpu::is_loadable(image) ? load(module, {(const char *)image}) : gpu::INVALID_IMAGE); }
hipError_t hipModuleUnload(hipModule_t module) { RETURN(gpu::unload((gpu::Module *)module)); }
hipError_t hipModuleGetFunction(hipFunction_t *kernel, hipModule_t module, const char *name) { RETURN(gpu::find_kernel((void **)kernel, (gpu::Module *)module, name)); }
hipError_t hipModuleGetGlobal(hipDeviceptr_t *address, size_t *bytes, hipModule_t module, const char *name) {
    RETURN(gpu::find_variable(address, bytes, (gpu::Module *)module, name));
}

static int attribute_of(const gpu::Kernel &kernel, hipFunction_attribute attribute) {
    switch (attribute) {
    case HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK: return gpu::max_threads(kernel);
    case HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES: return kernel.static_shared;
    case HIP_FUNC_ATTRIBUTE_NUM_REGS: return 24;
    case HIP_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES: return 16;
    default: return 0;
    }
}

hipError_t hipFuncGetAttribute(int *value, hipFunction_attribute attribute, hipFunction_t kernel) { RETURN(*value = attribute_of(of(kernel), attribute), 0); }
hipError_t hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(int *count, hipFunction_t, int threads, size_t) { RETURN(gpu::occupancy(count, threads)); }

hipError_t hipModuleLaunchKernel(hipFunction_t kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                                 unsigned block_z, unsigned shared, hipStream_t stream, void **params, void **) {
    RETURN(gpu::launch(of(kernel), {{x, y, z}, {block_x, block_y, block_z}, shared, ""}, of(stream), params, wave_size(current)));
}

// The oldest headers do not declare this function.
extern "C" hipError_t hipModuleLaunchCooperativeKernel(hipFunction_t kernel, unsigned x, unsigned y, unsigned z, unsigned block_x,
                                                       unsigned block_y, unsigned block_z, unsigned shared, hipStream_t stream, void **params) {
    RETURN(gpu::launch(of(kernel), {{x, y, z}, {block_x, block_y, block_z}, shared, "cooperative "}, of(stream), params, wave_size(current)));
}
