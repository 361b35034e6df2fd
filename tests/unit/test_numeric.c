/* Seeded property tests of the shared numerics. */
#include <gsl/gsl_cdf.h>

#include "check.h"
#include "numeric/dense.h"
#include "numeric/moments.h"
#include "numeric/product.h"
#include "numeric/random.h"
#include "stats/batches.h"

static double *random_matrix(Random *random, size_t count)
{
    double *matrix = dense_new(count);
    random_normals(random, matrix, count);
    return matrix;
}

static void products_match_the_definition(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(1, 0);
    for (int trial = 0; trial < 200; trial++) {
        const size_t rows = 1 + random_below(&random, 30), inner = 1 + random_below(&random, 30);
        const size_t columns = 1 + random_below(&random, 60);
        g_autofree double *a = random_matrix(&random, rows * inner);
        g_autofree double *b = random_matrix(&random, inner * columns);
        g_autofree double *transposed = dense_new(rows * inner);
        g_autofree double *product = dense_new(2 * rows * columns);
        g_autofree double *gram = dense_weighted_products(b, a, inner, columns);
        dense_multiply(a, b, rows, inner, columns, product);
        dense_transpose(a, rows, inner, transposed);
        dense_multiply_transposed(transposed, b, rows, inner, columns, product + rows * columns);
        const size_t i = random_below(&random, rows), j = random_below(&random, columns),
                     k = random_below(&random, j + 1);
        double expected = 0, expected_gram = 0;
        for (size_t n = 0; n < inner; n++) {
            expected += a[i * inner + n] * b[n * columns + j];
            expected_gram += a[n] * b[n * columns + j] * b[n * columns + k];
        }
        assert_near(product[i * columns + j], expected, 1e-12);
        assert_near(product[(rows + i) * columns + j], expected, 1e-12);
        assert_near(gram[j * columns + k], expected_gram, 1e-12);
    }
}

/* Whole numbers, so that both precisions are exact. */
static void products_add_to_the_columns_given_and_no_others(void **state G_GNUC_UNUSED)
{
    enum { SIDE = 70, SIZE = SIDE * SIDE };
    static double doubles[3][SIZE], expected[SIZE];
    static float floats[3][SIZE];
    Random random = random_stream(1, 1);
    for (size_t columns = 1; columns <= SIDE; columns++) {
        const size_t rows = 1 + random_below(&random, 9), inner = random_below(&random, 9);
        for (size_t p = 0; p < SIZE; p++)
            for (int m = 0; m < 3; m++)
                expected[p] = doubles[m][p] = floats[m][p] = (float)random_below(&random, 100);
        for (size_t i = 0; i < rows; i++)
            for (size_t j = 0; j < columns; j++)
                for (size_t k = 0; k < inner; k++)
                    expected[i * SIDE + j] += doubles[0][i * SIDE + k] * doubles[1][k * SIDE + j];
        product_of_doubles(
            &(Product){rows, inner, columns, doubles[0], SIDE, 1, doubles[1], SIDE, doubles[2], SIDE, true});
        product_of_floats(&(Product){rows, inner, columns, floats[0], SIDE, 1, floats[1], SIDE, floats[2], SIDE, true});
        for (size_t p = 0; p < SIZE; p++)
            assert_true(doubles[2][p] == expected[p] && floats[2][p] == expected[p]);
    }
}

static void factors_rebuild_the_matrix(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(2, 0);
    const size_t sizes[] = {1, 2, 7, 47, 48, 49, 55, 97, 150};
    for (size_t s = 0; s < G_N_ELEMENTS(sizes); s++) {
        const size_t dim = sizes[s];
        g_autofree double *root = random_matrix(&random, 2 * dim * dim);
        g_autofree double *matrix = dense_new(dim * dim);
        dense_multiply_transposed(root, root, dim, 2 * dim, dim, matrix);
        g_autofree double *factor = dense_copy(matrix, dim * dim);
        g_autofree double *inverse = dense_copy(matrix, dim * dim);
        g_autofree double *unit = dense_identity(dim);
        assert_true(dense_cholesky(factor, dim) && dense_invert_symmetric(inverse, dim));
        g_autofree double *rebuilt = dense_sandwich(factor, unit, dim);
        dense_multiply(inverse, matrix, dim, dim, dim, root);
        for (size_t i = 0; i < dim * dim; i++) {
            assert_near(rebuilt[i], matrix[i], 1e-10);
            assert_near(root[i], unit[i], 1e-10);
        }
        g_autofree double *solution = dense_copy(matrix, dim);
        dense_cholesky_solve(factor, dim, solution);
        for (size_t i = 0; i < dim; i++)
            assert_near(solution[i], i == 0, 1e-10);
        matrix[dim * dim - 1] = -1;
        assert_false(dense_cholesky(matrix, dim));
    }
}

/* Dense, sparse, graded and of low rank, at any scale. */
static void eigenvectors_rebuild_the_matrix(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(6, 0);
    for (int trial = 0; trial < 800; trial++) {
        const size_t dim = 1 + random_below(&random, 30);
        const double scale = pow(10, 500 * random_uniform(&random) - 250);
        g_autofree double *matrix = random_matrix(&random, dim * dim), *values = random_matrix(&random, dim);
        g_autofree double *vectors = dense_new(dim * dim), *rebuilt = dense_new(dim * dim);
        for (size_t i = 0; i < dim; i++)
            for (size_t j = 0; j <= i; j++) {
                const double x = matrix[i * dim + j];
                const double kinds[] = {x, x > 1.2, x * exp(-10.0 * (double)(i + j)), values[i] * values[j] + (i == j)};
                matrix[i * dim + j] = matrix[j * dim + i] = scale * kinds[trial % 4];
            }
        assert_true(dense_eigen(matrix, dim, values, vectors));
        dense_from_eigen(values, vectors, dim, rebuilt);
        for (size_t i = 0; i < dim; i++) {
            assert_true(i == 0 || values[i - 1] <= values[i]);
            for (size_t j = 0; j < dim; j++) {
                assert_near(rebuilt[i * dim + j] / scale, matrix[i * dim + j] / scale, 1e-12);
                assert_near(dense_dot(vectors + i * dim, vectors + j * dim, dim), i == j, 1e-13);
            }
        }
    }
}

static void normals_have_the_right_tails(void **state G_GNUC_UNUSED)
{
    const double edges[] = {-4, -3.66, -2, -0.5, 0, 0.01, 1, 3, 3.7, 4.3}, count = 1e7;
    double below[G_N_ELEMENTS(edges)] = {0};
    Random random = random_stream(3, 0);
    double vector[500];
    for (int n = 0; n < (int)count; n++) {
        /* Half come singly, and half as long vectors. */
        if (n % 1000 == 0)
            random_normals(&random, vector, 500);
        const double value = n % 2 ? random_normal(&random) : vector[n % 1000 / 2];
        for (size_t e = 0; e < G_N_ELEMENTS(edges); e++)
            below[e] += value < edges[e];
    }
    for (size_t e = 0; e < G_N_ELEMENTS(edges); e++) {
        const double share = gsl_cdf_ugaussian_P(edges[e]);
        assert_near(below[e], count * share, 4 * sqrt(count * share * (1 - share)));
    }
}

static void every_bit_of_seed_and_stream_counts(void **state G_GNUC_UNUSED)
{
    Random base = random_stream(0, 0);
    const uint64_t first = random_bits(&base);
    for (int bit = 0; bit < 64; bit++) {
        Random by_seed = random_stream((uint64_t)1 << bit, 0), by_stream = random_stream(0, (uint64_t)1 << bit);
        const uint64_t one = random_bits(&by_seed), other = random_bits(&by_stream);
        assert_true(one != first && other != first && one != other);
    }
}

static void merged_moments_keep_their_digits_far_from_zero(void **state G_GNUC_UNUSED)
{
    Random random = random_stream(4, 0);
    g_autoptr(Moments) near_zero = moments_new(2);
    g_autoptr(Moments) total = moments_new(2);
    for (int part = 0; part < 5; part++) {
        g_autoptr(Moments) own = moments_new(2);
        for (int n = 0; n < 20 + part; n++) {
            const double x = random_normal(&random) + part, y = x + random_normal(&random),
                         weight = random_uniform(&random);
            moments_add(near_zero, (double[]){x, y}, weight);
            moments_add(own, (double[]){x + 1e8, y - 1e8}, weight);
        }
        moments_merge(total, own);
    }
    for (size_t i = 0; i < 4; i++)
        assert_near(total->scatter[i] / near_zero->scatter[i], 1, 1e-7);
}

static Mixing autoregressive_mixing(double correlation, double offset, double scale)
{
    enum { CHAINS = 16, DRAWS = 20001 };
    Batches batches[CHAINS];
    const Batches *chains[CHAINS];
    for (int c = 0; c < CHAINS; c++) {
        Random random = random_stream(5, c);
        batches_init(&batches[c], 1, CHAINS);
        chains[c] = &batches[c];
        double x = random_normal(&random);
        for (int n = 0; n < DRAWS; n++) {
            x = correlation * x + sqrt(1 - square(correlation)) * random_normal(&random);
            batches_add(&batches[c], &(double){scale * (x + (c % 2) * offset)});
        }
    }
    Mixing mixing = batches_mixing(chains, CHAINS, 0);
    mixing.ess /= CHAINS * DRAWS;
    for (int c = 0; c < CHAINS; c++)
        batches_clear(&batches[c]);
    return mixing;
}

static void batches_measure_mixing_at_any_scale(void **state G_GNUC_UNUSED)
{
    const Mixing mixed = autoregressive_mixing(0.8, 0, 1);
    /* About 300 batches give a variance to sqrt(2 / 300). */
    assert_near(mixed.ess * 9, 1, 4 * sqrt(2.0 / 300));
    assert_true(mixed.rhat < 1.002);
    assert_near(autoregressive_mixing(0.8, 0, 1e31).rhat, mixed.rhat, 1e-9);
    assert_near(autoregressive_mixing(0.8, 0, 1e-30).ess, mixed.ess, 1e-9);
    assert_near(autoregressive_mixing(0, 2, 1).rhat, sqrt(1 + 32.0 / 31), 0.01);
    assert_true(isnan(autoregressive_mixing(1, 0, 1).rhat));
}

static void a_cut_pack_is_noticed(void **state G_GNUC_UNUSED)
{
    g_autofree double *values = dense_identity(3);
    g_autofree char *text = g_strdup("text");
    Pack writer = pack_writer();
    pack_doubles(&writer, &values, 9);
    pack_string(&writer, &text);
    g_autoptr(GBytes) whole = pack_finish(&writer);
    for (size_t size = 0; size <= g_bytes_get_size(whole); size++) {
        g_autoptr(GBytes) part = g_bytes_new_from_bytes(whole, 0, size);
        Pack reader = pack_reader(part);
        pack_doubles(&reader, &values, 9);
        pack_string(&reader, &text);
        assert_int_equal(reader.overrun, size < g_bytes_get_size(whole));
    }
    assert_string_equal(text, "text");
    assert_true(values && values[8] == 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(products_match_the_definition),
        cmocka_unit_test(products_add_to_the_columns_given_and_no_others),
        cmocka_unit_test(factors_rebuild_the_matrix),
        cmocka_unit_test(eigenvectors_rebuild_the_matrix),
        cmocka_unit_test(normals_have_the_right_tails),
        cmocka_unit_test(every_bit_of_seed_and_stream_counts),
        cmocka_unit_test(merged_moments_keep_their_digits_far_from_zero),
        cmocka_unit_test(batches_measure_mixing_at_any_scale),
        cmocka_unit_test(a_cut_pack_is_noticed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
