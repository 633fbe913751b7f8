#if LANES == 8
#include <immintrin.h>
#define X86(name) _mm256_##name##_ps
#define SPLAT(a) {a, a, a, a, a, a, a, a}
#define IOTA {0, 1, 2, 3, 4, 5, 6, 7}
#define REDUCE_LANES(op, a) \
    op(op(op(a[0], a[4]), op(a[2], a[6])), op(op(a[1], a[5]), op(a[3], a[7])))
#elif LANES == 4
#ifdef __SSE2__
#include <xmmintrin.h>
#define X86(name) _mm_##name##_ps
#endif
#define SPLAT(a) {a, a, a, a}
#define IOTA {0, 1, 2, 3}
#define REDUCE_LANES(op, a) op(op(a[0], a[2]), op(a[1], a[3]))
#endif

#if LANES > 1
typedef float simd_f __attribute__((vector_size(4 * LANES)));
typedef int32_t simd_i __attribute__((vector_size(4 * LANES)));
typedef uint32_t simd_u __attribute__((vector_size(4 * LANES)));
typedef float unaligned_f __attribute__((vector_size(4 * LANES), aligned(4)));
typedef uint32_t unaligned_u __attribute__((vector_size(4 * LANES), aligned(4)));
#define MASK(comparison) ((simd_u)(comparison))
#define CONVERT(a, type) __builtin_convertvector(a, type)
INLINE simd_u select_u(simd_u mask, simd_u a, simd_u b) { return (mask & a) | (~mask & b); }
INLINE simd_f select_f(simd_u mask, simd_f a, simd_f b)
{
    return (simd_f)select_u(mask, (simd_u)a, (simd_u)b);
}
INLINE simd_f simd_abs(simd_f a) { return (simd_f)((simd_u)a & 0x7fffffffu); }
#else
typedef float simd_f, unaligned_f;
typedef int32_t simd_i;
typedef uint32_t simd_u, unaligned_u;
#define SPLAT(a) a
#define IOTA 0
#define REDUCE_LANES(op, a) a
#define MASK(comparison) (0u - (simd_u)(comparison))
#define CONVERT(a, type) ((type)(a))
INLINE simd_u select_u(simd_u mask, simd_u a, simd_u b) { return mask ? a : b; }
INLINE simd_f select_f(simd_u mask, simd_f a, simd_f b) { return mask ? a : b; }
INLINE simd_f simd_abs(simd_f a) { return fabsf(a); }
#endif

INLINE simd_f load_f(const float *address) { return *(const unaligned_f *)address; }
INLINE simd_u load_u(const uint32_t *address) { return *(const unaligned_u *)address; }
INLINE void store_f(float *address, simd_f a) { *(unaligned_f *)address = a; }
INLINE void store_u(uint32_t *address, simd_u a) { *(unaligned_u *)address = a; }
INLINE simd_f splat_f(float a) { simd_f vector = SPLAT(a); return vector; }
INLINE simd_u splat_u(uint32_t a) { simd_u vector = SPLAT(a); return vector; }
INLINE simd_u iota(int32_t first) { simd_u offsets = IOTA; return offsets + (uint32_t)first; }
INLINE simd_u simd_equal(simd_u a, simd_u b) { return MASK(a == b); }
INLINE simd_u simd_less_u(simd_u a, simd_u b) { return MASK(a < b); }
INLINE simd_u simd_less_i(simd_u a, simd_u b) { return MASK((simd_i)a < (simd_i)b); }
INLINE simd_u simd_max_u(simd_u a, simd_u b) { return select_u(simd_less_u(b, a), a, b); }
INLINE simd_u simd_min_u(simd_u a, simd_u b) { return select_u(simd_less_u(a, b), a, b); }
INLINE simd_u simd_max_i(simd_u a, simd_u b) { return select_u(simd_less_i(b, a), a, b); }
INLINE simd_u simd_min_i(simd_u a, simd_u b) { return select_u(simd_less_i(a, b), a, b); }

#ifdef X86
INLINE simd_f simd_max_f(simd_f a, simd_f b) { return X86(max)(a, b); }
INLINE simd_f simd_min_f(simd_f a, simd_f b) { return X86(min)(a, b); }
INLINE simd_f simd_sqrt(simd_f a) { return X86(sqrt)(a); }
#else
INLINE simd_f simd_max_f(simd_f a, simd_f b) { return select_f(MASK(a > b), a, b); }
INLINE simd_f simd_min_f(simd_f a, simd_f b) { return select_f(MASK(a < b), a, b); }
INLINE simd_f simd_sqrt(simd_f a)
{
    float lanes[LANES];
    store_f(lanes, a);
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = sqrtf(lanes[lane]);
    return load_f(lanes);
}
#endif

/* In ISO C mode, GCC does not fuse a multiplication and an addition itself. */
#if HAS_FMA
INLINE simd_f multiply_add(simd_f a, simd_f b, simd_f c) { return X86(fmadd)(a, b, c); }
#else
INLINE simd_f multiply_add(simd_f a, simd_f b, simd_f c) { return a * b + c; }
#endif

#if LANES > 1
/* exp(x) = 2^n exp(r), with x = n ln(2) + r and the Taylor series of exp(r) to degree 7. */
INLINE simd_f simd_exp(simd_f a)
{
    const simd_f x = simd_min_f(splat_f(89.0f), simd_max_f(splat_f(-104.0f), a));
    /* Twice the exponent bias makes the operand positive, so that truncation rounds n. */
    const simd_i biased = CONVERT(multiply_add(x, splat_f(1.44269504f), splat_f(254.5f)), simd_i);
    const simd_f n = CONVERT(biased, simd_f) - 254.0f;
    /* ln(2) is split so that the first product is exact (Cody and Waite 1980). */
    const simd_f coarse = multiply_add(n, splat_f(-0.693359375f), x);
    const simd_f r = multiply_add(n, splat_f(2.12194440e-4f), coarse);
    simd_f sum = multiply_add(splat_f(1.0f / 5040), r, splat_f(1.0f / 720));
    sum = multiply_add(multiply_add(sum, r, splat_f(1.0f / 120)), r, splat_f(1.0f / 24));
    sum = multiply_add(multiply_add(sum, r, splat_f(1.0f / 6)), r, splat_f(0.5f));
    sum = multiply_add(multiply_add(sum, r, splat_f(1.0f)), r, splat_f(1.0f));
    /* 2^n is applied as two factors, since it may itself overflow or underflow. */
    const simd_u half = (simd_u)biased >> 1;
    return sum * (simd_f)(half << 23) * (simd_f)(((simd_u)biased - half) << 23);
}
#else
INLINE simd_f simd_exp(simd_f a) { return expf(a); }
#endif
