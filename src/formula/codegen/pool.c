#include "formula/codegen/pool.h"

#include <dlfcn.h>

#include "formula/runtime/matrices.h"
#include "numeric/dense.h"

typedef enum { AS_NUMBER, AS_VALUES, AS_INDEXES, AS_MATRIX, AS_TRANSPOSE, FORM_COUNT } Form;

struct Constants {
    GArray *numbers;
    GPtrArray *entries, *owned;
    GHashTable *places[FORM_COUNT]; /* from a node to its place plus one */
    Callback functions[OP_INTEGRAL];
    void *vector_maths;
};

Constants *pool_new(void)
{
    Constants *pool = g_new0(Constants, 1);
    pool->numbers = g_array_new(FALSE, FALSE, sizeof(double));
    pool->entries = g_ptr_array_new();
    pool->owned = g_ptr_array_new_with_free_func(g_free);
    g_ptr_array_set_size(pool->entries, POOL_FUNCTIONS + 1);
    for (Form form = 0; form < FORM_COUNT; form++)
        pool->places[form] = g_hash_table_new(NULL, NULL);
    return pool;
}

void pool_free(Constants *pool)
{
    for (Form form = 0; form < FORM_COUNT; form++)
        g_hash_table_unref(pool->places[form]);
    g_array_unref(pool->numbers);
    g_ptr_array_unref(pool->entries);
    g_ptr_array_unref(pool->owned);
    if (pool->vector_maths)
        dlclose(pool->vector_maths);
    g_free(pool);
}

/* Returns whether the node is new in this form, in which case the caller must append it. */
static bool claim(Constants *pool, Form form, const Node *node, size_t *place)
{
    const size_t found = GPOINTER_TO_SIZE(g_hash_table_lookup(pool->places[form], node));
    *place = found ? found - 1 : form == AS_NUMBER ? pool->numbers->len : pool->entries->len;
    g_hash_table_insert(pool->places[form], (gpointer)node, GSIZE_TO_POINTER(*place + 1));
    return !found;
}

static void add_owned(Constants *pool, void *entry)
{
    g_ptr_array_add(pool->entries, entry);
    g_ptr_array_add(pool->owned, entry);
}

size_t pool_number(Constants *pool, const Node *constant)
{
    size_t place;
    if (claim(pool, AS_NUMBER, constant, &place))
        g_array_append_vals(pool->numbers, constant->values, 1);
    return place;
}

size_t pool_values(Constants *pool, const Node *constant)
{
    size_t place;
    if (claim(pool, AS_VALUES, constant, &place))
        g_ptr_array_add(pool->entries, constant->values);
    return place;
}

size_t pool_indexes(Constants *pool, const Node *constant)
{
    size_t place;
    if (claim(pool, AS_INDEXES, constant, &place)) {
        int *indexes = g_new(int, constant->length + 1);
        indexes[constant->length] = -1;
        for (size_t i = 0; i < constant->length; i++)
            indexes[i] = (int)constant->values[i];
        add_owned(pool, indexes);
    }
    return place;
}

static double matrix_at(const Node *product, size_t row, size_t column)
{
    const size_t rows = product->length, columns = product->operands[1]->length;
    return row >= rows ? 0
                       : product->operands[0]->values[product->detail ? column * rows + row : row * columns + column];
}

static bool block_is_zero(const Node *product, size_t block, size_t column)
{
    for (size_t row = 0; row < ROWS_AT_ONCE; row++)
        if (matrix_at(product, block * ROWS_AT_ONCE + row, column) != 0)
            return false;
    return true;
}

size_t pool_matrix(Constants *pool, const Node *product)
{
    size_t place;
    if (!claim(pool, product->detail ? AS_TRANSPOSE : AS_MATRIX, product, &place))
        return place;
    const size_t blocks = (product->length + ROWS_AT_ONCE - 1) / ROWS_AT_ONCE, columns = product->operands[1]->length;
    double *packed = dense_new(blocks * ROWS_AT_ONCE * columns), *next = packed;
    int *spans = g_new(int, 2 * blocks);
    for (size_t block = 0; block < blocks; block++) {
        size_t first = 0, end = columns;
        while (first < end && block_is_zero(product, block, first))
            first++;
        while (first < end && block_is_zero(product, block, end - 1))
            end--;
        spans[2 * block] = (int)first;
        spans[2 * block + 1] = (int)end;
        for (size_t column = first; column < end; column++)
            for (size_t row = 0; row < ROWS_AT_ONCE; row++)
                *next++ = matrix_at(product, block * ROWS_AT_ONCE + row, column);
    }
    add_owned(pool, packed);
    add_owned(pool, spans);
    return place;
}

void pool_add_callback(Constants *pool, Op op)
{
    pool->functions[op].scalar = op_info(op)->scalar;
}

/* glibc's libmvec names its functions by the vector function ABI. Older releases have only some of them. */
static void *find_vector_function(Constants *pool, const OpInfo *info, int width)
{
    if (!pool->vector_maths)
        pool->vector_maths = dlopen("libmvec.so.1", RTLD_LAZY | RTLD_LOCAL);
    g_autofree char *name = g_strdup_printf("_ZGV%cN%d%s_%s",
                                            width == 8   ? 'e'
                                            : width == 4 ? 'd'
                                                         : 'b',
                                            width, info->arity == 2 ? "vv" : "v", info->library);
    return pool->vector_maths ? dlsym(pool->vector_maths, name) : NULL;
}

const void *const *pool_finish(Constants *pool, int width)
{
    for (Op op = 0; op < OP_INTEGRAL; op++)
        if (pool->functions[op].scalar && op_info(op)->library)
            pool->functions[op].vector = (Lanes(*)(Lanes, Lanes))find_vector_function(pool, op_info(op), width);
    pool->entries->pdata[POOL_NUMBERS] = pool->numbers->data;
    pool->entries->pdata[POOL_FUNCTIONS] = pool->functions;
    return (const void *const *)pool->entries->pdata;
}
