#include <math.h>
#include <stdint.h>
#include <string.h>

#if defined(_M_FP_FAST)
#error "This file needs infinities. Compile it with /fp:precise instead of /fp:fast."
#elif defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__
#error "This file needs infinities. Add -fno-finite-math-only after -ffast-math."
#endif

/* MSVC has the keyword `restrict` only with /std:c11 or later. */
#if defined(_MSC_VER)
#define RESTRICT __restrict
#else
#define RESTRICT restrict
#endif

#if defined(__GNUC__) || defined(__clang__)
#define INLINE static inline __attribute__((always_inline, unused))
#define ALIGNED __attribute__((aligned(32)))
#else
#define INLINE static inline
#define ALIGNED
#endif

/* With only `noinline`, GCC 12 misclassifies some strided loops as pure and removes the calls. */
#if defined(__clang__)
#define NOINLINE __attribute__((noinline))
#elif defined(__GNUC__) && __GNUC__ >= 8
#define NOINLINE __attribute__((noipa))
#else
#define NOINLINE
#endif

/* Optimizing a function of thousands of lines with sanitizer checks takes about a minute. */
#if defined(__clang__)
#if __has_feature(address_sanitizer) || __has_feature(undefined_behavior_sanitizer)
#define O0_IF_SANITIZED __attribute__((optnone))
#endif
#elif defined(__GNUC__) && defined(__SANITIZE_ADDRESS__)
#define O0_IF_SANITIZED __attribute__((optimize("O0")))
#endif
#ifndef O0_IF_SANITIZED
#define O0_IF_SANITIZED
#endif

#define ADD(a, b) ((a) + (b))
#define MUL(a, b) ((a) * (b))
#define AND(a, b) ((a) & (b))
#define OR(a, b) ((a) | (b))
#define XOR(a, b) ((a) ^ (b))

INLINE uint32_t equal(uint32_t a, uint32_t b) { return a == b; }
INLINE uint32_t less_u(uint32_t a, uint32_t b) { return a < b; }
INLINE uint32_t less_i(uint32_t a, uint32_t b) { return (int32_t)a < (int32_t)b; }
INLINE float max_f(float a, float b) { return a > b ? a : b; }
INLINE float min_f(float a, float b) { return a < b ? a : b; }
INLINE uint32_t max_u(uint32_t a, uint32_t b) { return a > b ? a : b; }
INLINE uint32_t min_u(uint32_t a, uint32_t b) { return a < b ? a : b; }
INLINE uint32_t max_i(uint32_t a, uint32_t b) { return less_i(b, a) ? a : b; }
INLINE uint32_t min_i(uint32_t a, uint32_t b) { return less_i(a, b) ? a : b; }
INLINE uint32_t to_bits(float a) { uint32_t b; memcpy(&b, &a, 4); return b; }
INLINE float from_bits(uint32_t a) { float b; memcpy(&b, &a, 4); return b; }

/* Long loops use the vector extensions of GCC and Clang, since at -O2 neither auto-vectorizes a
   sum, a square root or most selects. With other compilers, a vector has one lane. */
#if defined(VERVE_NO_VECTORS) || !(defined(__clang__) || (defined(__GNUC__) && __GNUC__ >= 9))
#define LANES 1
/* GCC does not align 32-byte vectors on the stack of 64-bit Windows (GCC bug 54412). */
#elif defined(__AVX2__) && (defined(__clang__) || !defined(_WIN64))
#define LANES 8
#elif defined(__SSE2__) || defined(__ARM_NEON) || defined(__wasm_simd128__)
#define LANES 4
#else
#define LANES 1
#endif

#if LANES == 8 && defined(__FMA__)
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

/* Each vector loop has an AVX2 variant, selected at runtime. Only glibc toolchains reliably link
   __builtin_cpu_supports, and glibc's libm already dispatches on CPU features. */
#if LANES == 4 && defined(__x86_64__) && defined(__GLIBC__) && !defined(VERVE_ONE_WIDTH)
#define AVX2_VARIANTS
#define LANES_avx2 8
#define HAS_FMA_avx2 1
#define INLINE_avx2 INLINE __attribute__((target("avx2,fma")))
#define NOINLINE_avx2 NOINLINE __attribute__((target("avx2,fma")))
#define DISPATCH_AVX2(call) \
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) { call; return; }
#else
#define DISPATCH_AVX2(call)
#endif
