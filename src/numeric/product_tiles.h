/* Defines NAME(const Product *) for numbers of type REAL, in vectors of BYTES, built for TARGET. A row of the result
 * must fill one vector. product.c includes this once for each width. */

#define VECTOR G_PASTE(NAME, _vector)
#define TILE G_PASTE(NAME, _tile)
#define BAND G_PASTE(NAME, _band)

typedef REAL VECTOR __attribute__((vector_size(BYTES), aligned(sizeof(REAL)), may_alias));

/* Keeps a tile of the result in registers while the inner index runs. */
TARGET ALWAYS_INLINE void TILE(Product p, size_t row, int rows, size_t first, int vectors)
{
    const size_t lanes = sizeof(VECTOR) / sizeof(REAL);
    const REAL *a = (const REAL *)p.a + row * p.row_stride, *b = p.b;
    REAL *out = (REAL *)p.out + row * p.out_stride;
    VECTOR sums[TILE_ROWS][TILE_VECTORS];
    /* The last vector overlaps the one before it rather than falling back on scalars. */
    size_t places[TILE_VECTORS];
    UNROLLED (j, vectors)
        places[j] = j + 1 < vectors ? (first + j) * lanes : MIN((first + j) * lanes, p.columns - lanes);
    UNROLLED (i, rows)
        UNROLLED (j, vectors)
            sums[i][j] = p.adds ? *(const VECTOR *)(out + i * p.out_stride + places[j]) : (VECTOR){0};
    for (size_t k = 0; k < p.inner; k++, a += p.inner_stride, b += p.b_stride)
        UNROLLED (i, rows)
            UNROLLED (j, vectors)
                sums[i][j] += a[i * p.row_stride] * *(const VECTOR *)(b + places[j]);
    UNROLLED (i, rows)
        UNROLLED (j, vectors)
            *(VECTOR *)(out + i * p.out_stride + places[j]) = sums[i][j];
}

TARGET ALWAYS_INLINE void BAND(Product p, size_t row, int rows)
{
    const size_t lanes = sizeof(VECTOR) / sizeof(REAL), vectors = (p.columns + lanes - 1) / lanes;
    size_t first = 0;
    /* Four vectors make two tiles of two, so that the overlap never spans tiles. */
    for (; first + TILE_VECTORS == vectors || first + TILE_VECTORS + 1 < vectors; first += TILE_VECTORS)
        TILE(p, row, rows, first, TILE_VECTORS);
    for (; first + 2 <= vectors; first += 2)
        TILE(p, row, rows, first, 2);
    if (first < vectors)
        TILE(p, row, rows, first, 1);
}

TARGET static void NAME(const Product *product)
{
    const Product p = *product;
    size_t row = 0;
    for (; row + TILE_ROWS <= p.rows; row += TILE_ROWS)
        BAND(p, row, TILE_ROWS);
    for (; row < p.rows; row++)
        BAND(p, row, 1);
}

#undef VECTOR
#undef TILE
#undef BAND
#undef NAME
#undef REAL
