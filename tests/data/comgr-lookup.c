// lookup BUNDLE GPU...: prints the size of the code object that comgr picks for each GPU, or 0.
// Like the HIP runtime, it shows comgr only the bundle's first page.
#include <assert.h>
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

struct wanted { const char *isa; size_t size; uint64_t offset; };
enum { KIND_FATBIN = 0x10 };

int main(int count, char **words) {
    void *comgr = dlopen("libamd_comgr.so.3", RTLD_NOW);
    FILE *bundle = fopen(words[1], "rb");
    char page[4096];
    assert(comgr && bundle && fread(page, sizeof page, 1, bundle) == 1);

    uint64_t data;
    assert(!((int (*)(int, uint64_t *))dlsym(comgr, "amd_comgr_create_data"))(KIND_FATBIN, &data));
    assert(!((int (*)(uint64_t, size_t, char *))dlsym(comgr, "amd_comgr_set_data"))(data, sizeof page, page));
    for (char **gpu = words + 2; *gpu; gpu++) {
        char isa[128];
        snprintf(isa, sizeof isa, "amdgcn-amd-amdhsa--%s", *gpu);
        struct wanted wanted = {.isa = isa};
        assert(!((int (*)(uint64_t, struct wanted *, size_t))dlsym(comgr, "amd_comgr_lookup_code_object"))(data, &wanted, 1));
        printf("%zu\n", wanted.size);
    }
}
