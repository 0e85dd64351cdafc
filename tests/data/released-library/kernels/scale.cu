#include <tile.h>

struct Factor {
    float factor;
    int count;
};

extern "C" __global__ void scale(float *values, Factor by) {
    int i = blockIdx.x * TILE + threadIdx.x;
    if (i < by.count) values[i] *= by.factor;
}
