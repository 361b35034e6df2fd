#include "numeric/product.h"

#include <glib.h>

#include "numeric/dense.h"

/* Twelve sums, three vectors of b and one element of a fill AVX2's sixteen registers. */
enum { TILE_ROWS = 4, TILE_VECTORS = 3 };

#define UNROLLED(index, count) _Pragma("GCC unroll 4") for (int(index) = 0; (index) < (count); (index)++)

#define TARGET
#define BYTES sizeof(REAL)
#define NAME doubles_singly
#define REAL double
#include "numeric/product_tiles.h"
#define NAME floats_singly
#define REAL float
#include "numeric/product_tiles.h"

#undef BYTES
#define BYTES 16
#define NAME doubles_16
#define REAL double
#include "numeric/product_tiles.h"
#define NAME floats_16
#define REAL float
#include "numeric/product_tiles.h"

#ifdef __x86_64__
#undef TARGET
#undef BYTES
#define TARGET __attribute__((target("avx2,fma")))
#define BYTES 32
#define NAME doubles_32
#define REAL double
#include "numeric/product_tiles.h"
#define NAME floats_32
#define REAL float
#include "numeric/product_tiles.h"

#undef TARGET
#undef BYTES
#define TARGET __attribute__((target("avx512f")))
#define BYTES 64
#define NAME doubles_64
#define REAL double
#include "numeric/product_tiles.h"
#define NAME floats_64
#define REAL float
#include "numeric/product_tiles.h"
#endif

/* With the widest vectors that the processor has and that a row of the result fills. */
static void multiply(const Product *product, bool of_floats)
{
    const size_t bytes = product->columns * (of_floats ? sizeof(float) : sizeof(double));
#ifdef __x86_64__
    if (bytes >= 64 && __builtin_cpu_supports("avx512f")) {
        (of_floats ? floats_64 : doubles_64)(product);
        return;
    }
    if (bytes >= 32 && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
        (of_floats ? floats_32 : doubles_32)(product);
        return;
    }
#endif
    if (bytes >= 16)
        (of_floats ? floats_16 : doubles_16)(product);
    else
        (of_floats ? floats_singly : doubles_singly)(product);
}

void product_of_doubles(const Product *product)
{
    multiply(product, false);
}

void product_of_floats(const Product *product)
{
    multiply(product, true);
}
