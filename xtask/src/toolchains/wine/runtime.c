// Stands in for HIP's runtime, with one GPU whose name is ARCH. With NEIGHBOUR, that name comes from
// another library, as the real runtime needs amd_comgr.dll.
#include <string.h>

#ifdef NEIGHBOUR
__declspec(dllimport) const char *arch(void);
#else
__declspec(dllexport) const char *arch(void) { return ARCH; }
#endif

__declspec(dllexport) int hipGetDeviceCount(int *count) {
    *count = 1;
    return 0;
}

__declspec(dllexport) int hipGetDevicePropertiesR0600(char *properties, int device) {
    strcpy(properties + 1160, arch());
    return 0;
}
