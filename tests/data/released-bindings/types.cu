// The last release wrote `kernels.rs` for this source. Never write that file again.
enum class Act : unsigned char { Relu, Gelu };
struct Params { Act act; int n; };
struct Bits { int rows; unsigned on : 1; };
struct Handle;
extern "C" __global__ void k(Params p, Bits b, Handle *h, __int128 *w, void (*f)(int)) {}
template <Act A> __global__ void apply() {}
template __global__ void apply<Act::Gelu>();
