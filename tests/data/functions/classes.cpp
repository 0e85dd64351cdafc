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

extern "C" inline int only_inline() { return 1; }
int mangled(int (**out)()) { *out = only_inline; return 0; }
