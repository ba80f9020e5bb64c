// The descriptions' types in C, a result that is always in memory, variadic arguments, and the shared values.

typedef signed char i8;
typedef long long i64;
typedef float f32;
typedef char *ptr;

#ifdef __SDCC
#include <stdarg.h>
typedef int i16;
typedef long i32;
// SDCC 4.2 returns no structs, but it returns this in memory.
typedef long long large;
#define FIRST(result) result
#define LIST va_list
#define START va_start
#define NEXT va_arg
// SDCC 4.2 loses track of hl when it steps through a literal address, but not through a named one.
char __at(SENT_AT) sent[64 * STRIDE];
char __at(RECEIVED_AT) received[64 * STRIDE];
#define SENT(type, index) (*(type *)(sent + STRIDE * index))
#define RECEIVED(type, index) (*(type *)(received + STRIDE * index))
#else

#define SENT(type, index) (*(type *)(SENT_AT + STRIDE * index))
#define RECEIVED(type, index) (*(type *)(RECEIVED_AT + STRIDE * index))

typedef __INT16_TYPE__ i16;
typedef __INT32_TYPE__ i32;
typedef double f64;
typedef long double f80;
#ifdef __powerpc64__
typedef _Float128 f128;
#else
typedef long double f128;
#endif
typedef int v64 __attribute__((vector_size(8)));
typedef int v128 __attribute__((vector_size(16)));
typedef int v256 __attribute__((vector_size(32)));
typedef struct { v128 a, b; } v128x2;
typedef struct { v128 a, b, c; } v128x3;
typedef struct { v128 a, b, c, d; } v128x4;
typedef struct { long long first, second, third; } large;
#define FIRST(result) result.first

#ifdef __SIZEOF_INT128__
typedef __int128 i128;
#endif
#ifdef __aarch64__
typedef _Float16 f16;
#endif
#ifdef __ARM_FEATURE_SVE
typedef __SVInt8_t sve_vector;
typedef __SVBool_t sve_predicate;
#endif
#ifdef __riscv_vector
typedef __rvv_bool1_t vmask;
typedef __rvv_int8m1_t vm1;
typedef __rvv_int8m2_t vm2;
typedef __rvv_int8m4_t vm4;
typedef __rvv_int8m8_t vm8;
#endif

#ifdef WIN64
#define LIST __builtin_ms_va_list
#define START __builtin_ms_va_start
// On Linux, GCC's va_arg forgets that its own callers pass anything wider than 8 bytes by reference.
#define NEXT(list, type) (sizeof(type) > 8 ? *__builtin_va_arg(list, type *) : __builtin_va_arg(list, type))
#else
#define LIST __builtin_va_list
#define START __builtin_va_start
#define NEXT __builtin_va_arg
#endif
#endif

// What va_start would make of the answers in `Unnamed`.
#if defined __x86_64__ && !defined WIN64
typedef struct { unsigned general, vector; ptr stack, area; } raw_list;
#define RAW_LIST(stack, area, first, second) {first, second, stack, area}
#elif defined __aarch64__ && !defined __APPLE__ && !defined _WIN32
typedef struct { ptr stack, general_top, vector_top; int general, vector; } raw_list;
#define RAW_LIST(stack, area, first, second) {stack, area + 64, area + 192, first - 64, second - 192}
#elif defined __s390x__
typedef struct { long general, floats; ptr stack, area; } raw_list;
#define RAW_LIST(stack, area, first, second) {(first - 16) / 8, (second - 128) / 8, stack, area}
#else
typedef ptr raw_list;
#define RAW_LIST(stack, area, first, second) stack
#endif
