/* The matrix product, in either precision. Each element is summed in order, so no row depends on how many others there
 * are. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* out = a * b, where a is `rows` by `inner` and b is `inner` by `columns`. Strides count elements. */
typedef struct {
    size_t rows, inner, columns;
    const void *a;
    size_t row_stride, inner_stride; /* of a, which may so be transposed */
    const void *b;
    size_t b_stride;
    void *out;
    size_t out_stride;
    bool adds; /* to what `out` holds */
} Product;

void product_of_doubles(const Product *product);
void product_of_floats(const Product *product);
