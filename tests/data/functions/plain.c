// A function for each kind of parameter that C has. Each returns something made of all its arguments.
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

typedef struct { float x, y; int n; } Point;
typedef enum { ADD, NEGATE = -3 } Op;
struct Span { const float *from; size_t count; char tag[3]; };
struct Big { double values[9]; long last; };
struct Flags { unsigned on : 1, level : 3; int rest; };
union Word { int whole; float real; };
struct __attribute__((packed)) Packed { char c; int i; };
struct Config { int a; };
struct Hooks { int (*done)(struct Hooks *, Point); };
typedef struct CUstream_st *cudaStream_t;

double scalars(bool b, char c, int8_t s, uint16_t u, long l, unsigned long m, int64_t i, size_t n, float f, double type) {
  return b + c + s + u + l + (double)m + i + (double)n + f + type;
}
Point moved(Point point, Op op) { return (Point){point.y, point.x, point.n + op}; }
float last(struct Span span) { return span.from[span.count - 1] + span.tag[2]; }
struct Big doubled(struct Big big) { big.values[8] *= 2; big.last *= 2; return big; }
int opaque(struct Flags flags, union Word word, struct Packed packed) { return flags.level + flags.rest + word.whole + packed.i; }
int call(int (*function)(const char *, ...), struct Hooks *hooks) { return function ? -1 : hooks->done(hooks, (Point){1, 2, 3}); }
int sum(int count, ...) {
  va_list list;
  va_start(list, count);
  int total = 0;
  while (count--) total += va_arg(list, int);
  va_end(list);
  return total;
}
int match(float rows[][2], const int *const *table, cudaStream_t stream, FILE *log) { return rows[1][1] + **table + !stream + !log; }
int first_config(const struct Config *config) { return config->a; }
static int private_helper(void) { return 1; }
__attribute__((weak)) int nothing(void) { return private_helper(); }
double old_style(real, small) float real; char small; { return real + small; }
#ifdef __x86_64__
__attribute__((target_clones("avx2", "default")))
#endif
int cloned(int n) { return n + 1; }

union Real { float single; double twice; };
struct Vector { float __attribute__((vector_size(16))) lanes; };
void floats_in_a_union(union Real real) {}
void vector_in_a_struct(struct Vector vector) {}
long double extended(void) { return 0; }
// Only clang states a convention. For gcc, the result keeps the function out of the file.
#if defined __clang__ && defined __x86_64__
__attribute__((ms_abi)) int other_convention(int n) { return n; }
#else
long double other_convention(int n) { return n; }
#endif
int self(void) { return 0; }
