/* Arithmetic on one point in each SIMD lane. A lane's bits never depend on its neighbours.
 *
 * The headers of this folder are pasted in front of generated code, so they include nothing: compute nodes often lack
 * system headers. */
#ifndef FORMULA_LANES_H
#define FORMULA_LANES_H

/* The program itself uses these headers too, on memory that is aligned for two lanes only. */
#if defined(GENERATED) && defined(__AVX512F__)
#define WIDTH 8
#elif defined(GENERATED) && defined(__AVX2__)
#define WIDTH 4
#else
#define WIDTH 2
#endif

/* Clang finds the AVX-512 instructions by itself. */
#if WIDTH == 8 && !defined(__clang__)
#define MASK_REGISTERS
#endif

#define INLINE static inline __attribute__((always_inline, unused))
#define ROUTINE static __attribute__((noinline, unused))
#define INFINITE __builtin_inf()
#define UNDEFINED __builtin_nan("")

/* Ends a basic block at no cost. GCC's time to combine AVX-512 instructions grows as the square of a block's length. */
#ifdef MASK_REGISTERS
#define END_BLOCK(label)                                                                                               \
    __asm__ goto("" : : : : label);                                                                                    \
    label:
#else
#define END_BLOCK(label)
#endif

typedef double Lanes __attribute__((vector_size(8 * WIDTH)));
typedef double UnalignedLanes __attribute__((vector_size(8 * WIDTH), aligned(8), may_alias));
typedef unsigned long long Bits __attribute__((vector_size(8 * WIDTH)));

INLINE Lanes splat(double x)
{
    return x - (Lanes){0};
}

#ifdef MASK_REGISTERS
typedef unsigned char Mask;
#define COMPARE(a, operator, code, b) __builtin_ia32_cmppd512_mask(a, b, code, -1, 4)

INLINE Lanes choose(Mask mask, Lanes yes, Lanes no)
{
    return __builtin_ia32_blendmpd_512_mask(no, yes, mask);
}

INLINE int any(Mask mask)
{
    return mask;
}
#else
typedef Bits Mask;
#define COMPARE(a, operator, code, b) ((Mask)((a) operator(b)))

INLINE Lanes choose(Mask mask, Lanes yes, Lanes no)
{
    return (Lanes)((mask & (Bits)yes) | (~mask & (Bits)no));
}

INLINE int any(Mask mask)
{
#if WIDTH == 4
    return __builtin_ia32_movmskpd256((Lanes)mask);
#else
    unsigned long long found = 0;
    for (int lane = 0; lane < WIDTH; lane++)
        found |= mask[lane];
    return found != 0;
#endif
}
#endif

INLINE Mask less(Lanes a, Lanes b)
{
    return COMPARE(a, <, 17, b);
}

INLINE Mask at_most(Lanes a, Lanes b)
{
    return COMPARE(a, <=, 18, b);
}

INLINE Mask equal(Lanes a, Lanes b)
{
    return COMPARE(a, ==, 0, b);
}

/* Both give `x` if it is NaN. */
INLINE Lanes lanes_at_least(Lanes x, Lanes floor)
{
    return choose(less(x, floor), floor, x);
}

INLINE Lanes lanes_at_most(Lanes x, Lanes ceiling)
{
    return choose(less(ceiling, x), ceiling, x);
}

INLINE Lanes lanes_times(Lanes a, Lanes b)
{
    return choose(equal(a, splat(0)), splat(0), a * b);
}

INLINE Lanes lanes_abs(Lanes x)
{
    return (Lanes)((Bits)x & 0x7fffffffffffffffULL);
}

INLINE Lanes lanes_sqrt(Lanes x)
{
#ifdef MASK_REGISTERS
    return __builtin_ia32_sqrtpd512_mask(x, x, -1, 4);
#elif WIDTH == 4
    return __builtin_ia32_sqrtpd256(x);
#else
    for (int lane = 0; lane < WIDTH; lane++)
        x[lane] = __builtin_sqrt(x[lane]);
    return x;
#endif
}

/* AVX-512 refines a 14-bit estimate, to within a unit in the last place, sooner than it takes a root and divides. For
 * zero and infinity the estimate is exact, and the refinement NaN. */
INLINE Lanes lanes_reciprocal_sqrt(Lanes x)
{
#ifdef MASK_REGISTERS
    const Lanes rough = __builtin_ia32_rsqrt14pd512_mask(x, x, -1), e = 1 - (x * rough) * rough;
    const Lanes refined = rough + (rough * e) * (0.5 + e * (0.375 + e * 0.3125));
    return choose(equal(e, e), refined, rough);
#else
    return 1 / lanes_sqrt(x);
#endif
}

/* Adding this rounds to a whole number, and leaves that number in the low bits. */
#define ROUNDER 0x1.8p52
#define LN2_HIGH 0x1.62e42fee00000p-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* Exponential and logarithm are inlined because they sit in the row loops of most likelihoods, where a call would
 * spill every accumulator. Both are good to 2 units in the last place. */
#ifdef MASK_REGISTERS
INLINE Lanes exp_above_floor(Lanes x)
{
    static const Lanes low = {0x1.0000000000000p+0, 0x1.0b5586cf9890fp+0, 0x1.172b83c7d517bp+0, 0x1.2387a6e756238p+0,
                              0x1.306fe0a31b715p+0, 0x1.3dea64c123422p+0, 0x1.4bfdad5362a27p+0, 0x1.5ab07dd485429p+0};
    static const Lanes high = {0x1.6a09e667f3bcdp+0, 0x1.7a11473eb0187p+0, 0x1.8ace5422aa0dbp+0, 0x1.9c49182a3f090p+0,
                               0x1.ae89f995ad3adp+0, 0x1.c199bdd85529cp+0, 0x1.d5818dcfba487p+0, 0x1.ea4afa2a490dap+0};
    /* x = k ln 2 + r, with k in sixteenths; the table holds 2^(j/16). */
    const Lanes shifted = x * 0x1.71547652b82fep0 + ROUNDER / 16, k = shifted - ROUNDER / 16;
    const Lanes r = (x - k * LN2_HIGH) - k * LN2_LOW, r2 = r * r;
    const Lanes power = __builtin_shuffle(low, high, (Bits)shifted);
    const Lanes tail =
        (0.5 + r * (1.0 / 6)) + r2 * ((1.0 / 24 + r * (1.0 / 120)) + r2 * (1.0 / 720 + r * (1.0 / 5040)));
    return __builtin_ia32_scalefpd512_mask(power + power * (r + r2 * tail), k, k, -1, 4);
}

/* Returns m in [1, 2) with x = m 2^exponent. Zero and infinity go into the exponent; a negative x gives NaN. */
INLINE Lanes lanes_split(Lanes x, Lanes *exponent)
{
    *exponent = __builtin_ia32_getexppd512_mask(x, x, -1, 4);
    return __builtin_ia32_getmantpd512_mask(x, 12, x, -1, 4);
}
#else
INLINE Lanes power_of_two(Lanes shifted)
{
    return (Lanes)(((Bits)shifted + 1023) << 52);
}

INLINE Lanes exp_above_floor(Lanes x)
{
    const Lanes k = (x * 0x1.71547652b82fep0 + ROUNDER) - ROUNDER;
    const Lanes r = (x - k * LN2_HIGH) - k * LN2_LOW, r2 = r * r, r4 = r2 * r2;
    const Lanes first = (0.5 + r * (1.0 / 6)) + r2 * (1.0 / 24 + r * (1.0 / 120));
    const Lanes second = (1.0 / 720 + r * (1.0 / 5040)) + r2 * (1.0 / 40320 + r * (1.0 / 362880));
    const Lanes third = (1.0 / 3628800 + r * (1.0 / 39916800)) + r2 * (1.0 / 479001600);
    /* 2^k in two factors, so that it overflows and underflows as it should. */
    const Lanes half = k * 0.5 + ROUNDER, rest = (k - (half - ROUNDER)) + ROUNDER;
    return (1 + (r + r2 * (first + r4 * (second + r4 * third)))) * power_of_two(half) * power_of_two(rest);
}

INLINE Lanes lanes_split(Lanes x, Lanes *exponent)
{
    const Mask tiny = less(x, splat(0x1p-1022));
    const Bits bits = (Bits)choose(tiny, x * 0x1p54, x);
    const Lanes found =
        (Lanes)((bits >> 52) | 0x4330000000000000ULL) - (0x1p52 + 1023) - choose(tiny, splat(54), splat(0));
    const Lanes special = choose(equal(x, splat(0)), splat(-INFINITE), choose(tiny, splat(UNDEFINED), x));
    *exponent = choose(less(splat(0), x) & less(x, splat(INFINITE)), found, special);
    return (Lanes)((bits & 0x000fffffffffffffULL) | 0x3ff0000000000000ULL);
}
#endif

/* exp(-|x|), which cannot overflow. */
INLINE Lanes lanes_decay(Lanes x)
{
    return exp_above_floor(-lanes_at_most(lanes_abs(x), splat(746)));
}

INLINE Lanes lanes_exp(Lanes x)
{
    return exp_above_floor(lanes_at_most(lanes_at_least(x, splat(-746)), splat(710)));
}

INLINE Lanes lanes_log(Lanes x)
{
    Lanes k, m = lanes_split(x, &k);
    const Mask large = less(splat(0x1.6a09e667f3bcdp0), m);
    m = choose(large, m * 0.5, m);
    k = choose(large, k + 1, k);
    /* ln m = 2 atanh s */
    const Lanes f = m - 1, s = f / (m + 1), s2 = s * s, s4 = s2 * s2, s8 = s4 * s4;
    const Lanes first = (2.0 / 3 + s2 * (2.0 / 5)) + s4 * (2.0 / 7 + s2 * (2.0 / 9));
    const Lanes second = (2.0 / 11 + s2 * (2.0 / 13)) + s4 * (2.0 / 15 + s2 * (2.0 / 17));
    const Lanes tail = s2 * (first + s8 * (second + s8 * (2.0 / 19)));
    return k * LN2_HIGH + (k * LN2_LOW + (f - s * (f - tail)));
}

INLINE Lanes lanes_log1p(Lanes x)
{
    const Lanes sum = 1 + x, lost = x - (sum - 1);
    return lanes_log(sum) + choose(less(lanes_abs(x), splat(1)), lost / sum, splat(0));
}

/* Outside loops, one copy serves all, and the compiler is done sooner. */
ROUTINE Lanes call_exp(Lanes x)
{
    return lanes_exp(x);
}

ROUTINE Lanes call_log(Lanes x)
{
    return lanes_log(x);
}

ROUTINE Lanes call_log1p(Lanes x)
{
    return lanes_log1p(x);
}

/* Beyond this, erfc comes close to underflow. */
#define ERFC_FAR_TAIL 25

/* Abramowitz and Stegun 7.1.23 */
ROUTINE Lanes log_erfc_series(Lanes x)
{
    const Lanes r = 0.5 / (x * x), series = 1 - r * (1 - 3 * r * (1 - 5 * r * (1 - 7 * r * (1 - 9 * r))));
    return call_log(series / (x * 0x1.c5bf891b4ef6bp0)) - x * x;
}

/* ln erfc(x), given erfc(x). */
INLINE Lanes lanes_log_erfc(Lanes x, Lanes erfc)
{
    const Mask far = less(splat(ERFC_FAR_TAIL), x);
    const Lanes near = lanes_log(erfc);
    return __builtin_expect(any(far), 0) ? choose(far, log_erfc_series(x), near) : near;
}

/* A sum of logarithms that takes one logarithm for many rows, of their product. */
typedef struct {
    Lanes product, sum;
} LogSum;

/* A product of this many mantissas cannot overflow. */
#define MANTISSAS_AT_ONCE 512

INLINE void log_sum_add(LogSum *total, Lanes x, long row)
{
    Lanes exponent;
    total->product *= lanes_split(x, &exponent);
    total->sum += exponent;
    if (__builtin_expect(row % MANTISSAS_AT_ONCE == MANTISSAS_AT_ONCE - 1, 0)) {
        total->product = lanes_split(total->product, &exponent);
        total->sum += exponent;
    }
}

INLINE Lanes log_sum_finish(LogSum total)
{
    return total.sum * (LN2_HIGH + LN2_LOW) + call_log(total.product);
}

/* For ln(1 + x) with x >= 0. It keeps the product less one, so that tiny terms keep their digits. */
INLINE void log1p_sum_add(LogSum *total, Lanes x)
{
    total->product = total->product * (1 + x) + x;
    const Mask full = less(splat(0x1p256), total->product);
    if (__builtin_expect(any(full), 0)) {
        Lanes exponent;
        total->product = choose(full, lanes_split(total->product, &exponent) - 1, total->product);
        total->sum += choose(full, exponent, splat(0));
    }
}

INLINE Lanes log1p_sum_finish(LogSum total)
{
    return total.sum * (LN2_HIGH + LN2_LOW) + call_log1p(total.product);
}

/* From here up, the asymptotic series of ln Gamma and its derivative are good to 1e-15. */
#define SERIES_START 10

INLINE Lanes stirling_series(Lanes x)
{
    const Lanes r = 1 / x, r2 = r * r;
    const Lanes tail = -1.0 / 1680 + r2 * (1.0 / 1188 + r2 * (-691.0 / 360360 + r2 * (1.0 / 156)));
    return r * (1.0 / 12 + r2 * (-1.0 / 360 + r2 * (1.0 / 1260 + r2 * tail)));
}

/* ln Gamma(x) - ((x - 1/2) ln x - x + ln(2 pi) / 2), for x > 0. Densities written with it do not cancel at large
 * shapes (Loader 2000). */
ROUTINE Lanes lanes_stirling(Lanes x)
{
    const Mask small = less(x, splat(SERIES_START));
    if (!any(small))
        return stirling_series(x);
    const Lanes shifted = x + SERIES_START;
    Lanes product = splat(1);
    for (int k = 1; k < SERIES_START; k++)
        product *= x + (double)k;
    const Lanes shift =
        (shifted - 0.5) * call_log(shifted) - (x + 0.5) * call_log(x) - call_log(product) - SERIES_START;
    return stirling_series(choose(small, shifted, x)) + choose(small, shift, splat(0));
}

/* Its derivative. */
ROUTINE Lanes lanes_stirling_derivative(Lanes x)
{
    const Mask small = less(x, splat(SERIES_START));
    const Lanes r = 1 / choose(small, x + SERIES_START, x), r2 = r * r;
    const Lanes tail = 1.0 / 240 + r2 * (-1.0 / 132 + r2 * (691.0 / 32760 + r2 * (-1.0 / 12)));
    const Lanes series = r2 * (-1.0 / 12 + r2 * (1.0 / 120 + r2 * (-1.0 / 252 + r2 * tail)));
    Lanes product = splat(1), derivative = splat(0);
    for (int k = 1; k < SERIES_START; k++) {
        derivative = derivative * (x + (double)k) + product;
        product *= x + (double)k;
    }
    const Lanes shift = -call_log(x * r) - 0.5 * (r + 1 / x) - derivative / product;
    return series + choose(small, shift, splat(0));
}

/* A function of the program that generated code calls, with its form in the C library's vector maths if there is one.
 */
typedef struct {
    double (*scalar)(const double *arguments);
    Lanes (*vector)(Lanes, Lanes);
} Callback;

ROUTINE Lanes call_back(const Callback *function, Lanes a, Lanes b, Lanes c)
{
    if (function->vector)
        return function->vector(a, b);
    for (int lane = 0; lane < WIDTH; lane++)
        a[lane] = function->scalar((const double[]){a[lane], b[lane], c[lane]});
    return a;
}

/* An array as each lane sees it: data has `stride` 1 and `skew` 0, an array of Lanes has WIDTH and 1. */
typedef struct {
    const double *values;
    long length, stride, skew;
} Table;

/* The segment of an increasing table that holds x, or the nearest one. */
INLINE long table_locate(Table table, int lane, double x)
{
    long first = 0;
    for (long count = table.length - 1; count > 1; count -= count / 2)
        first += table.values[(first + count / 2) * table.stride + lane * table.skew] <= x ? count / 2 : 0;
    return first;
}

ROUTINE Lanes lanes_locate(Table table, Lanes x)
{
    for (int lane = 0; lane < WIDTH; lane++)
        x[lane] = (double)table_locate(table, lane, x[lane]);
    return x;
}

INLINE Lanes lanes_look_up(Table table, Lanes index)
{
    for (int lane = 0; lane < WIDTH; lane++)
        index[lane] = table.values[(long)index[lane] * table.stride + lane * table.skew];
    return index;
}

/* Adds x at index[0], but holds it in `run` while the next index is the same. */
INLINE void lanes_add_to_run(Lanes *array, const int *index, Lanes *run, Lanes x)
{
    *run += x;
    if (__builtin_expect(index[0] != index[1], 0)) {
        array[index[0]] += *run;
        *run = splat(0);
    }
}

INLINE void lanes_deposit(Lanes *array, Lanes index, Lanes x)
{
    for (int lane = 0; lane < WIDTH; lane++)
        array[(long)index[lane]][lane] += x[lane];
}

#if WIDTH == 8
#ifdef __clang__
#define SHUFFLE(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) __builtin_shuffle(a, b, (Bits){__VA_ARGS__})
#endif

/* Three perfect shuffles transpose eight by eight. */
INLINE void transpose(Lanes *block)
{
#pragma GCC unroll 3
    for (int pass = 0; pass < 3; pass++) {
        Lanes mixed[8];
#pragma GCC unroll 4
        for (int k = 0; k < 4; k++) {
            mixed[2 * k] = SHUFFLE(block[k], block[k + 4], 0, 8, 1, 9, 2, 10, 3, 11);
            mixed[2 * k + 1] = SHUFFLE(block[k], block[k + 4], 4, 12, 5, 13, 6, 14, 7, 15);
        }
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            block[k] = mixed[k];
    }
}
#endif

/* From a row for each lane to `count` Lanes. */
INLINE void rows_to_lanes(const double *const *rows, long count, Lanes *lanes)
{
    long i = 0;
#if WIDTH == 8
    for (; i + 8 <= count; i += 8) {
#pragma GCC unroll 8
        for (int lane = 0; lane < 8; lane++)
            lanes[i + lane] = *(const UnalignedLanes *)(rows[lane] + i);
        transpose(lanes + i);
    }
    for (; i < count; i++)
        lanes[i] =
            (Lanes){rows[0][i], rows[1][i], rows[2][i], rows[3][i], rows[4][i], rows[5][i], rows[6][i], rows[7][i]};
#elif WIDTH == 4
    for (; i < count; i++)
        lanes[i] = (Lanes){rows[0][i], rows[1][i], rows[2][i], rows[3][i]};
#else
    for (; i < count; i++)
        lanes[i] = (Lanes){rows[0][i], rows[1][i]};
#endif
}

INLINE void lanes_to_rows(const Lanes *lanes, long count, double *const *rows)
{
    long i = 0;
#if WIDTH == 8
    for (; i + 8 <= count; i += 8) {
        Lanes block[8];
#pragma GCC unroll 8
        for (int k = 0; k < 8; k++)
            block[k] = lanes[i + k];
        transpose(block);
#pragma GCC unroll 8
        for (int lane = 0; lane < 8; lane++)
            *(UnalignedLanes *)(rows[lane] + i) = block[lane];
    }
#endif
    for (; i < count; i++)
#pragma GCC unroll 8
        for (int lane = 0; lane < WIDTH; lane++)
            rows[lane][i] = lanes[i][lane];
}

#endif
