static __global__ void scale_kernel(float *values, float factor, unsigned count) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count) {
        values[i] *= factor;
    }
}

// Scales `values` on the GPU. Returns null, or the name of the runtime's error.
extern "C" const char *scale(float *values, float factor, unsigned count) {
    float *on_device = nullptr;
    size_t bytes = count * sizeof(float);
    cudaError_t error = cudaMalloc(&on_device, bytes);
    if (error == cudaSuccess) error = cudaMemcpy(on_device, values, bytes, cudaMemcpyHostToDevice);
    if (error == cudaSuccess) {
        scale_kernel<<<(count + 255) / 256, 256>>>(on_device, factor, count);
        error = cudaGetLastError();
    }
    if (error == cudaSuccess) error = cudaMemcpy(values, on_device, bytes, cudaMemcpyDeviceToHost);
    cudaFree(on_device);
    return error == cudaSuccess ? nullptr : cudaGetErrorName(error);
}
