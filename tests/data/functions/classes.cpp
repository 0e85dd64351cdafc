// What C++ adds to `plain.c`.
namespace ops {
enum class Mode : unsigned char { Fast = 1, Slow = 200 };
template <class T, unsigned N> struct Row { T values[N]; };
struct Base { int id; };
struct Built : Base { Built(int id) : Base{id} {} Built(const Built &) = default; float scale = 2; static int count; };
extern "C" float in_namespace(Mode mode, Row<float, 3> row, const Built &built, int &out);
}
extern "C" float ops::in_namespace(Mode mode, Row<float, 3> row, const Built &built, int &out) {
  out = int(mode) + built.id;
  return row.values[2] * built.scale;
}
extern "C" float by_value(ops::Built built, int) { return built.id * built.scale; }

struct Config { double b; };
extern "C" double second_config(const Config *config) { return config->b; }

struct Owner { int n; ~Owner() {} };
struct Copies { int n; Copies(const Copies &other) : n(other.n) {} };
struct Shape { virtual int sides() { return 3; } };
struct Engine { Owner owner; };
static Engine engine{{7}};
extern "C" Engine *open_engine() { return &engine; }
extern "C" int run_engine(Engine *engine) { return engine->owner.n; }

struct Empty {};
extern "C" void with_destructor(Engine engine) {}
extern "C" void with_copy_constructor(Copies copies) {}
extern "C" void with_virtual(Shape shape) {}
extern "C" void with_empty(Empty empty, int after) {}

// C++ passes these by a hidden pointer, since no constructor can copy or move them.
struct Assigns { int n; Assigns &operator=(Assigns &&) = default; };
struct Derived : Assigns {};
struct MoveOnly { int n; MoveOnly(MoveOnly &&) = default; MoveOnly(const MoveOnly &) = delete; };
struct Stuck { MoveOnly inner[1]; ~Stuck() = default; };
struct Refers { int &&n; Refers(const Refers &) = default; };
struct Late { int n; Late(const Late &); };
Late::Late(const Late &) = default;
extern "C" void with_move_assignment(Assigns assigns) {}
extern "C" void with_such_a_base(Derived derived) {}
extern "C" void with_no_move(Stuck stuck) {}
extern "C" void with_rvalue_reference(Refers refers) {}
extern "C" void with_late_default(Late late) {}
struct Moves { MoveOnly inner; };
class Mixin { protected: ~Mixin() = default; public: int n; };
struct Mixed : Mixin { Mixed &operator=(const Mixed &) { return *this; } };
extern "C" int still_in_registers(Moves moves, Mixed mixed) { return moves.inner.n * 10 + mixed.n; }

// As CUDA defines it.
struct alignas(4) __half2 { unsigned short x, y; __half2(const __half2 &other) : x(other.x), y(other.y) {} };
struct Halves { __half2 pair; int n; };
extern "C" void with_half2(const __half2 pair) {}
extern "C" __half2 gives_half2(const __half2 *pair) { return *pair; }
extern "C" void holds_half2(Halves halves) {}
extern "C" int points_to_half2(const Halves *halves, void (*callback)(__half2)) { return halves->n; }

extern "C" inline int only_inline() { return 1; }
int mangled(int (**out)()) { *out = only_inline; return 0; }
