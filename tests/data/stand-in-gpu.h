// What the pretend GPUs of both vendors share. They take each launch's arguments by the offsets and
// sizes in the image itself, and run the tests' and the manual's kernels on the CPU.
//
// They are as asynchronous as the vendors' documents allow: work runs only when the host waits for
// it, or for something that is ordered behind it. These end the process with a message:
// - work that touches memory which has been freed, or that was never allocated;
// - two uses of the same bytes, one of them a write, that no stream, event or wait has ordered;
// - a handle that has been destroyed, or that is of another device;
// - anything that was never freed.
//
// With STAND_IN_SEED, some work also runs early, at random.
#include <elf.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

namespace gpu {

// Both vendors give these errors the same numbers.
enum { OK = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_IMAGE = 200, NOT_FOUND = 500, NOT_READY = 600, ILLEGAL_ADDRESS = 700 };

constexpr size_t MEMORY_BYTES = 1 << 28;
constexpr int MULTIPROCESSORS = 4, THREADS_PER_MULTIPROCESSOR = 2048;

struct Argument { unsigned offset, size; };
struct Module;
struct Kernel {
    std::string name;
    std::vector<Argument> arguments;
    Module *module;
    int static_shared, allowed_shared = 48 << 10, cluster[3];
    bool allows_large_clusters;
};
struct Module {
    std::map<std::string, Kernel> kernels;
    std::map<std::string, char *> variables;
    bool is_unloaded;
};

// For each stream, how many of its operations are known to come earlier.
using Clock = std::vector<unsigned>;

struct Operation {
    std::string name;
    unsigned stream, number;
    Clock clock;
    std::vector<Operation *> earlier;
    std::function<void()> work;
    float end_ms;
    bool is_done;
    int polls;
};
struct Stream { unsigned id; int device; bool is_blocking, is_destroyed, is_capturing; Operation *last; };
struct Event { int device; bool is_timed, is_destroyed; Operation *operation; };
struct Touch { const Operation *by; const char *start, *end; bool writes; };
struct Block { size_t bytes; bool is_pinned, is_freed; std::vector<Touch> touches; };

// The first two streams are the default streams of two devices.
static std::vector<Stream *> streams = {new Stream{0, 0}, new Stream{1, 1}};
static std::map<const char *, Block> blocks;
static std::vector<Operation *> pending;
static const Operation *running;
static Clock host_clock;
static size_t used_bytes;
static int held, fault;
static std::mutex mutex;

[[noreturn]] static void fail(const std::string &what) {
    fprintf(stderr, "stand-in GPU: %s\n", what.c_str());
    _Exit(9);
}

static struct Leaks {
    ~Leaks() { if (held && !fault) fail("something was never freed"); }
} leaks;

static int setting(const char *name, int otherwise) { return getenv(name) ? atoi(getenv(name)) : otherwise; }

static void log(const char *what) { if (getenv("STAND_IN_LOG")) fprintf(stderr, "%s\n", what); }

// Order

static void merge(Clock &into, const Clock &from) {
    if (into.size() < from.size()) into.resize(from.size());
    for (size_t at = 0; at < from.size(); at++) into[at] = std::max(into[at], from[at]);
}

static void run(Operation *operation) {
    if (!operation || operation->is_done) return;
    for (auto earlier : operation->earlier) run(earlier);
    operation->is_done = true;
    running = operation;
    if (!fault && operation->work) operation->work();
    pending.erase(std::find(pending.begin(), pending.end(), operation));
}

static int wait(Operation *operation) {
    run(operation);
    if (operation) merge(host_clock, operation->clock);
    return fault;
}

// An event or a wait takes no time of its own.
static bool is_complete(Operation *operation) {
    if (!operation || operation->is_done) return true;
    return !operation->work && std::all_of(operation->earlier.begin(), operation->earlier.end(), is_complete);
}

// A program may poll until work is complete, so polling does get it done in the end.
static int poll(Operation *operation) { return is_complete(operation) || ++operation->polls > 1000 ? wait(operation) : NOT_READY; }

static int synchronize(int device) {
    log("waits for the device");
    for (auto stream : streams) if (stream->device == device) wait(stream->last);
    return fault;
}

static Stream *stream_of(void *handle, int device) {
    auto stream = handle ? (Stream *)handle : streams[device];
    if (stream->is_destroyed || stream->device != device) fail("a stream is destroyed, or of another device");
    return stream;
}

// A default stream is ordered with each blocking stream of its device, in both directions.
static Operation *enqueue(Stream *stream, const std::string &name, float ms, std::function<void()> work, Operation *after = nullptr) {
    auto operation = new Operation{name, stream->id, stream->last ? stream->last->number + 1 : 1, host_clock, {stream->last, after}, work};
    Stream *own_default = streams[stream->device];
    if (stream->is_blocking) operation->earlier.push_back(own_default->last);
    if (stream == own_default) {
        for (auto other : streams) if (other->is_blocking && other->device == stream->device) operation->earlier.push_back(other->last);
    }
    for (auto earlier : operation->earlier) {
        if (earlier) merge(operation->clock, earlier->clock), operation->end_ms = std::max(operation->end_ms, earlier->end_ms);
    }
    operation->end_ms += ms;
    operation->clock.resize(streams.size());
    operation->clock[stream->id] = operation->number;
    pending.push_back(operation);
    return stream->last = operation;
}

// Every function of a driver runs inside this.
template <class Body> static int call(Body body) {
    std::lock_guard<std::mutex> lock(mutex);
    static unsigned seed = setting("STAND_IN_SEED", 0);
    if (seed && !pending.empty() && rand_r(&seed) % 16 == 0) run(pending[rand_r(&seed) % pending.size()]);
    return fault ? fault : body();
}

// Memory

static std::pair<const char *const, Block> *block_of(const void *address) {
    auto after = blocks.upper_bound((const char *)address);
    if (after == blocks.begin()) return nullptr;
    auto &found = *--after;
    return address < found.first + found.second.bytes ? &found : nullptr;
}

// Records that the running operation uses some values, and returns them.
template <class T> static T *touch(T *values, size_t count) {
    constexpr bool writes = !std::is_const<T>::value;
    if (!count) return values;
    auto start = (const char *)values, end = (const char *)(values + count);
    auto block = block_of(start);
    if (!block || end > block->first + block->second.bytes) fail(running->name + " leaves its memory");
    if (block->second.is_freed) fail(running->name + " uses memory that has been freed");
    for (auto &old : block->second.touches) {
        bool is_earlier = old.by->stream < running->clock.size() && old.by->number <= running->clock[old.by->stream];
        if (!is_earlier && (writes || old.writes) && start < old.end && old.start < end) fail(running->name + " races with " + old.by->name);
    }
    block->second.touches.push_back({running, start, end, writes});
    return values;
}

// No address is handed out twice, so a stale one is always noticed.
static int allocate(void **address, size_t bytes, bool is_pinned = false) {
    if (bytes > MEMORY_BYTES - used_bytes) return OUT_OF_MEMORY;
    *address = memset(aligned_alloc(256, (bytes / 256 + 1) * 256), 0xcd, bytes);
    blocks[(char *)*address] = {bytes, is_pinned};
    log("allocates");
    return used_bytes += bytes, held++, OK;
}

static int release(void *address, bool is_pinned = false) {
    auto block = block_of(address);
    if (!block || block->first != address || block->second.is_freed || block->second.is_pinned != is_pinned) fail("a bad address is freed");
    block->second.is_freed = true;
    return used_bytes -= block->second.bytes, held--, OK;
}

static int memory(size_t *free, size_t *total) { return *free = MEMORY_BYTES - used_bytes, *total = MEMORY_BYTES, OK; }

static int fill(void *to, unsigned char value, size_t bytes, Stream *stream) {
    return enqueue(stream, "a fill", 1, [=] { memset(touch((char *)to, bytes), value, bytes); }), OK;
}

static int copy(void *to, const void *from, size_t bytes, Stream *stream) {
    return enqueue(stream, "a copy", 1, [=] { memmove(touch((char *)to, bytes), touch((const char *)from, bytes), bytes); }), OK;
}

// Memory that is not pinned is read before the call returns, but the copy may arrive later.
static int upload(void *to, const void *from, size_t bytes, Stream *stream) {
    if (block_of(from)) return copy(to, from, bytes, stream);
    std::string staged((const char *)from, bytes);
    return enqueue(stream, "an upload", 1, [=] { memcpy(touch((char *)to, bytes), staged.data(), bytes); }), OK;
}

// A copy to memory that is not pinned is complete when the call returns.
static int download(void *to, const void *from, size_t bytes, Stream *stream) {
    if (block_of(to)) return copy(to, from, bytes, stream);
    return wait(enqueue(stream, "a download", 1, [=] { memcpy(to, touch((const char *)from, bytes), bytes); }));
}

// Streams and events

static int create_stream(void **handle, int device, bool is_blocking) {
    streams.push_back(new Stream{(unsigned)streams.size(), device, is_blocking});
    return *handle = streams.back(), held++, OK;
}

static int destroy_stream(Stream *stream) { return stream->is_destroyed = true, held--, OK; }

static int synchronize(Stream *stream) { return wait(enqueue(stream, "a wait", 0, nullptr)); }

static int create_event(void **handle, int device, bool is_timed) { return *handle = new Event{device, is_timed}, held++, OK; }

static Event *event_of(void *handle, int device) {
    auto event = (Event *)handle;
    if (event->is_destroyed || event->device != device) fail("an event is destroyed, or of another device");
    return event;
}

static int record(Event *event, Stream *stream) {
    if (stream->is_capturing) fail("an event is recorded into a graph");
    return event->operation = enqueue(stream, "an event", 0, nullptr), OK;
}

static int wait_for(Stream *stream, Event *event) { return enqueue(stream, "a wait", 0, nullptr, event->operation), OK; }

static int destroy_event(Event *event) { return event->is_destroyed = true, held--, OK; }

// Each copy takes one millisecond, and each kernel two.
static int elapsed(float *ms, Event *start, Event *end) {
    if (!start->is_timed || !end->is_timed) return INVALID_VALUE;
    if (!start->operation->is_done || !end->operation->is_done) return NOT_READY;
    return *ms = end->operation->end_ms - start->operation->end_ms, OK;
}

// Modules

struct Image {
    const char *start;
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)start;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(start + header->e_shoff), *end = sections + header->e_shnum;

    std::string name(const Elf64_Shdr &section) const { return start + sections[header->e_shstrndx].sh_offset + section.sh_name; }
    std::string data(const Elf64_Shdr &section) const { return {start + section.sh_offset, section.sh_size}; }
};

static bool is_loadable(const void *image) { return !memcmp(image, ELFMAG, SELFMAG) && !getenv("STAND_IN_VERSION"); }

// Gives each symbol in a section of data its own memory.
static int load(void **handle, Module *module, const Image &image) {
    for (auto table = image.sections; table < image.end; table++) {
        if (table->sh_type != SHT_SYMTAB) continue;
        auto symbols = (const Elf64_Sym *)(image.start + table->sh_offset);
        for (auto symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++) {
            if (!symbol->st_size || !symbol->st_shndx || symbol->st_shndx >= image.header->e_shnum) continue;
            auto &section = image.sections[symbol->st_shndx];
            auto home = image.name(section);
            bool is_zero = home == ".bss" || home == ".nv.global";
            if (!is_zero && home != ".data" && home != ".rodata" && home != ".nv.global.init" && home != ".nv.constant3") continue;
            char *&value = module->variables[image.start + image.sections[table->sh_link].sh_offset + symbol->st_name];
            if (allocate((void **)&value, symbol->st_size)) return OUT_OF_MEMORY;
            if (is_zero) memset(value, 0, symbol->st_size);
            else memcpy(value, image.start + section.sh_offset + symbol->st_value - section.sh_addr, symbol->st_size);
        }
    }
    for (auto &kernel : module->kernels) kernel.second.module = module;
    return *handle = module, held++, OK;
}

static int unload(Module *module) {
    for (auto &variable : module->variables) release(variable.second);
    return module->is_unloaded = true, held--, OK;
}

static int find_kernel(void **handle, Module *module, const char *name) {
    auto found = module->kernels.find(name);
    return found == module->kernels.end() ? NOT_FOUND : (*handle = &found->second, OK);
}

static int find_variable(void **address, size_t *bytes, Module *module, const char *name) {
    auto found = module->variables.find(name);
    return found == module->variables.end() ? NOT_FOUND : (*address = found->second, *bytes = blocks[found->second].bytes, OK);
}

// The kernel `heavy` stands for one with so many registers that a block must be smaller.
static int max_threads(const Kernel &kernel) { return kernel.name == "heavy" ? 256 : 1024; }

static int occupancy(int *count, int threads) { return *count = THREADS_PER_MULTIPROCESSOR / threads, OK; }

// Kernels

struct Launch {
    const Kernel *kernel;
    std::vector<std::string> values;
    unsigned width, height, wave;

    template <class T> T get(int at) const { return *(const T *)values[at].data(); }
    template <class T> T *variable(const char *name) const { return (T *)kernel->module->variables.at(name); }
    unsigned count(int at) const { return std::min(get<unsigned>(at), width); }
};

static void execute(const Launch &launch) {
    const std::string &name = launch.kernel->name;
    if (launch.kernel->module->is_unloaded) fail(name + " runs in a module that has been unloaded");
    if (name == "saxpy") {
        unsigned count = launch.count(0);
        auto x = touch(launch.get<const float *>(2), count);
        auto y = touch(launch.get<float *>(3), count);
        for (unsigned i = 0; i < count; i++) y[i] += launch.get<float>(1) * x[i];
    } else if (name == "square") {
        unsigned count = launch.count(2);
        auto from = touch(launch.get<const int *>(0), count);
        auto to = touch(launch.get<int *>(1), count);
        for (unsigned i = 0; i < count; i++) to[i] = from[i] * from[i];
    } else if (name == "wave_sums") {
        unsigned count = launch.count(2);
        auto sums = touch(launch.get<float *>(0), (count + launch.wave - 1) / launch.wave);
        auto values = touch(launch.get<const float *>(1), count);
        for (unsigned i = 0; i < count; i++) sums[i / launch.wave] = (i % launch.wave ? sums[i / launch.wave] : 0) + values[i];
    } else if (name == "matmul") {
        unsigned rows = launch.get<unsigned>(3), columns = launch.get<unsigned>(4), depth = launch.get<unsigned>(5);
        auto c = touch(launch.get<float *>(0), rows * columns);
        auto a = touch(launch.get<const _Float16 *>(1), rows * depth), b = touch(launch.get<const _Float16 *>(2), depth * columns);
        for (unsigned y = 0; y < std::min(rows, launch.height); y++) {
            for (unsigned x = 0; x < launch.count(4); x++) {
                float sum = 0;
                for (unsigned k = 0; k < depth; k++) sum += (float)a[y * depth + k] * (float)b[k * columns + x];
                c[y * columns + x] = sum;
            }
        }
    } else if (name == "batched") {
        unsigned count = launch.count(2);
        auto xs = touch(launch.get<const float *const *>(0), count);
        auto ys = touch(launch.get<float *const *>(1), count);
        for (unsigned i = 0; i < count; i++) *touch(ys[i], 1) += *touch(xs[i], 1);
    } else if (name == "rotate") {
        auto rope = touch(launch.variable<const float>("rope"), 4);
        auto y = touch(launch.get<float *>(0), 4);
        for (unsigned i = 0; i < 4; i++) y[i] += rope[i];
        ++*touch(launch.variable<unsigned>("counter"), 1);
    } else if (name == "keep") {
        *touch(launch.get<float **>(0), 1) = launch.get<float *>(1);
    } else if (name == "follow") {
        ++*touch(*touch(launch.get<float *const *>(0), 1), 1);
    } else if (name == "keep_in_variable") {
        *touch(launch.variable<float *>("kept"), 1) = launch.get<float *>(0);
    } else if (name == "follow_variable") {
        ++*touch(*touch(launch.variable<float *const>("kept"), 1), 1);
    } else if (name == "crash") {
        fault = ILLEGAL_ADDRESS;
    }
}

struct Shape { unsigned blocks[3], threads[3], shared; const char *kind; };

// With STAND_IN_LOG, it prints each argument as OFFSET:BYTES.
static int launch(const Kernel &kernel, Shape shape, Stream *stream, void **params, unsigned wave) {
    auto &[blocks, threads, shared, kind] = shape;
    if (!blocks[0] || int(threads[0] * threads[1] * threads[2]) > max_threads(kernel)) return INVALID_VALUE;
    Launch launch{&kernel, {}, blocks[0] * threads[0], blocks[1] * threads[1], wave};
    for (auto argument : kernel.arguments) launch.values.emplace_back((char *)*params++, argument.size);
    if (getenv("STAND_IN_LOG")) {
        fprintf(stderr, "%s%s<<<%ux%ux%u, %ux%ux%u, %u, %s>>>", kind, kernel.name.c_str(), blocks[0], blocks[1], blocks[2], threads[0],
                threads[1], threads[2], shared, stream->id > 1 ? "stream" : "0");
        for (size_t at = 0; at < launch.values.size(); at++) {
            fprintf(stderr, " %u:", kernel.arguments[at].offset);
            for (unsigned char byte : launch.values[at]) fprintf(stderr, "%02x", byte);
        }
        fprintf(stderr, "\n");
    }
    return enqueue(stream, kernel.name, 2, [=] { execute(launch); }), OK;
}

}  // namespace gpu
