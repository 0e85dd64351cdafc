// The names that CUDA's headers expect from Microsoft's, which cannot be had here.
#pragma once
#include <stddef.h>

#define __cdecl
#define __CRTDECL
#define _CRTIMP
#define _ACRTIMP
#define _byteswap_ushort
#define _byteswap_ulong
#define _byteswap_uint64

using clock_t = long;
extern "C" void exit(int status);
double _j0(double x), _j1(double x), _jn(int order, double x);
double _y0(double x), _y1(double x), _yn(int order, double x);
template <typename Number> bool isfinite(Number x);
template <typename Number> bool isinf(Number x);
template <typename Number> bool isnan(Number x);

namespace std {
template <bool Holds, typename Result = void> struct enable_if {};
template <typename Result> struct enable_if<true, Result> { using type = Result; };
template <bool Holds, typename Result = void> using enable_if_t = typename enable_if<Holds, Result>::type;
template <typename> constexpr bool is_arithmetic_v = true;
template <typename, typename> using _Common_float_type_t = double;
template <typename Value> constexpr Value &&move(Value &x) { return (Value &&)x; }
template <typename Value, typename Given> constexpr Value &&forward(Given &x) { return (Value &&)x; }
}
