#include "check.h"

#include <glib/gstdio.h>

#include "table/covmat.h"
#include "table/data.h"
#include "table/matrix.h"

#define FILE_NAME "d.csv"

static void save(const char *text)
{
    FILE *file = fopen(FILE_NAME, "w");
    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static bool read_dataset(const char *file, const char *dataset, DataArray *array, GError **error)
{
    if (!g_str_equal(file, "f.h5") || !g_str_has_prefix(dataset, "/a/"))
        return fail_input(error, "no such dataset");
    array->shape = DATA_VECTOR;
    array->rows = 2;
    array->values = g_new(double, 2);
    array->values[0] = 1;
    array->values[1] = g_str_equal(dataset, "/a/gap") ? NAN : 2;
    return true;
}

static void describe_array(const DataArray *array, GString *text)
{
    g_string_append_printf(text, "%s%s=", text->len ? " " : "", array->name);
    if (array->unusable) {
        g_string_append_printf(text, "<%s>", array->unusable);
        return;
    }
    for (size_t i = 0; i < array->rows * array->columns; i++) {
        g_string_append(text, !i ? "" : array->shape == DATA_MATRIX && i % array->columns == 0 ? "/" : ",");
        if (array->levels)
            g_string_append_printf(text, "'%s'", array->levels[(size_t)array->values[i]]);
        else
            g_string_append_printf(text, "%.17g", array->values[i]);
    }
}

/* The data as "x=1,2 name='a','b' m=1,0/0,1 formula:c", or the error. The model uses x and y. */
static char *load(const Team *team, const char *lines)
{
    g_autofree char *text = g_strdup_printf("[data]\n%s\n[likelihood]\ny = normal(x, 1)", lines);
    g_autoptr(GError) error = NULL;
    g_autoptr(Config) config = config_parse(text, "a.ini", NULL, &error);
    assert_non_null(config);
    g_autoptr(Data) data = data_load(team, config, read_dataset, &error);
    if (!data)
        return g_strdup_printf("error %d: %s", error_status(error), error->message);
    GString *description = g_string_new(NULL);
    for (guint i = 0; i < data->arrays->len; i++)
        describe_array(data->arrays->pdata[i], description);
    for (guint i = 0; i < data->formulas->len; i++)
        g_string_append_printf(description, " formula:%s", ((Entry *)data->formulas->pdata[i])->key);
    return g_string_free(description, FALSE);
}

/* In `pattern`, * stands for any text. */
static void assert_loads(const char *lines, const char *file, const char *pattern)
{
    save(file);
    g_autofree char *result = load(&team_of_one, lines);
    if (!g_pattern_match_simple(pattern, result))
        fail_msg("%s\n%s\ngave     %s\nexpected %s", lines, file, result, pattern);
}

static void assert_files(const char *lines, const char *const (*cases)[2], size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_loads(lines, cases[i][0], cases[i][1]);
}

static void tables_as_people_save_them(void **state G_GNUC_UNUSED)
{
    static const char *const files[] = {
        "x,y\n1.5,2\n-3,4000",
        "x;y\r\n1,5;2\r\n-3;4000\r\n",
        "x\t\ty\n1.5\t2\n-3\t\t\t4000\n",
        "x y\n1,5 2\n-3 4000\n",
        "# x\u00A0y\n1.5\u00A02\n-3 4000\n",
        "x,y\n\"1,5\",2\n-3,4000\n",
        "x | y\n--|--\n1.5 | 2\n-3 | 4000\n",
        "# my data\n# x y\n# m kg\n1.5D+00 2 # good\n-3 4.0D+03\n",
        "# x y\n1.5,2\n-3,4000 # good\n",
        "#x,y\n1.5,2\n# 9,9\n-3,4000\n",
        "My data\nx y\n1.5 2\n-3 4000\n",
        "Run 7\nx y\n1.5 2\n-3 4000\n",
        "Results, 2020\n\nx,y\n1.5,2\n-3,4000\n",
        "Title,,\n,,\nx,y,\n1.5,2,\n,,\n-3,4000,a note\n",
        "sep=;\nx;y\n1.5;2;\n-3;4000;\n",
        "x,y\n[m],[kg]\n1.5,2\n-3,4000\n",
        ",x,y\n0,1.5,2\n1,-3,4000\n",
        "\"x\" \"y\"\n\"1\" 1.5 2\n\"2\" -3 4000\n",
        "My data\nx, y\n1.5, 2\n\u22123,\u00A04000\n",
    };
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++)
        assert_loads("t = d.csv", files[i], "x=1.5,-3 y=2,4000");
}

static void headers_in_brackets_or_of_the_wrong_length(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"# [x] [mean of y] [kind]\n1 2 a\n3 4 b\n", "x=1,3 mean_of_y=2,4 kind='a','b'"},
        {"[x] [y]\n1 2\n3 4\n", "x=1,3 y=2,4"},
        {"# x v [km / s] y\n1 2 3\n4 5 6\n", "x=1,4 v_km_s=2,5 y=3,6"},
        {"# [x] [mean of y]\n1 2 3 4\n5 6 7 8\n", "error 2: *line 1: the header has 2 names, but the rows have 4*"},
        {"#id x y spare\na 1.5 2\nb 3.5 4\n", "error 2: *line 1: the header has 4 names, but the rows have 3*"},
        {"id,x,y,spare\na,1,2\nb,3,4\n", "error 2: *line 1: the header has 4 names, but the rows have 3*"},
        {"#p q r s\na 1.5 2\nb 3.5 4\n", "error 2: *line 1: the header has 4 names*"},
        {"id,x\na,1\n#7,2\n", "error 2: *line 3: this begins with #, but could be a row*"},
        {"id,x\na,1\n# b,2\n#remark\n\"#7\",3\n", "id='a','#7' x=1,3"},
        {"# id x y\nNGC 224 1.5 2\nM33 2 3\nM51 4 5\n", "error 2: *line 2: the row's length is 4*"},
        {"Run 7\n# id x y\na 1 2\nb 3 4\n", "id='a','b' x=1,3 y=2,4"},
        {"# by year\nid 2019 2020\na 1 2\n", "id='a' _2019=1 _2020=2"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
}

static void a_config_may_state_the_header(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][3] = {
        {"names=\"id x y\"", "#id x y spare\na 1.5 2\nb 3.5 4\n", "id='a','b' x=1.5,3.5 y=2,4"},
        {"names=[x, y]", "1,2\n3,4\n", "x=1,3 y=2,4"},
        {"names='x, y'", "old,older\n1,2\n3,4\n", "x=1,3 y=2,4"},
        {"names=\"id x w\"", "a,1,NA\nb,2,3\nc,4,5\n", "id='a','b','c' x=1,2,4 w=<*line 1*>"},
        {"names=\"id x y\"", "St Paul 1 2\nb 2 3\nc 4 5\n", "error 2: *line 1: the row's length is 4*"},
        {"names=\"x y z\"", "Run 7\n1 2 3\n4 5 6\n", "x=1,4 y=2,5 z=3,6"},
        {"header=none, names=\"x y\"", "a b\nc d\n", "x='a','c' y='b','d'"},
        {"header=3", "x y\n7 7\np q\n[m] [s]\n1 2\n3 NA\n", "p=1,3 q=<d.csv, line 6: a value is missing*"},
        {"header=1", "# 1 2\n3 4\n", "_1=3 _2=4"},
        {"missing=drop", "x,y,note\n1,2,\n,3,a\n4,5,\n6,NA,b\n", "x=1,4 y=2,5 note=<d.csv, line 2*"},
        {"missing=drop", "x,y\nb,1\nNA,2\na,3\n", "x='b','a' y=1,3"},
        {"missing=drop", "p,q\n1,\n2,3\n", "p=2 q=3"},
        {"missing=drop", "x,y\n1,\n,2\n", "error 2: *no complete rows*"},
        {"names=\"x y z\"", "1 2\n3 4\n", "error 2: *has 3 names, but the rows of d.csv have 2*"},
        {"names=x", "1 2\n3 4\n", "error 2: *line 1: the row's length is 2*"},
        {"names=x, y", "1 2\n3 4\n", "error 2: *in quotes*"},
        {"header=9", "x y\n1 2\n", "error 2: *no rows of data below that line"},
        {"header=1", "x y z\n1 2\n3 4\n", "error 2: *line 1: this does not name each of the 2 columns*"},
        {"skip=1", "x y\n1 2\n", "error 2: *no option `skip`*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *line = g_strdup_printf("t = table(d.csv, %s)", cases[i][0]);
        assert_loads(line, cases[i][1], cases[i][2]);
    }
}

static void only_columns_that_formulas_use_drop_rows(void **state G_GNUC_UNUSED)
{
    static const char *const file = "x,y,width,\u03C3\n1,1,,1\n2,2,2,\n3,3,3,3\n";
    static const char *const cases[][2] = {
        {"[params]\na = flat(start=1, width=2, label=\"width\")", "x=1,2,3 *"},
        {"[model]\nwidth(\u03C3) = 2 * \u03C3\nm = width(x) + other.width", "x=1,2,3 *"},
        {"[derived]\nwidth = 1", "x=1,2,3 *"},
        {"[model]\nm = width == 2", "x=2,3 *"},
        {"[model]\nm = t.`width`", "x=2,3 *"},
        {"[params]\nz[width] = flat()", "x=2,3 *"},
        {"half = width / 2", "x=2,3 *"},
        {"[model]\nm = 2\u00D7\u03C3", "x=1,3 *"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *lines = g_strconcat("t = table(d.csv, missing=drop)\n", cases[i][0], NULL);
        assert_loads(lines, file, cases[i][1]);
    }
}

static void ipac_tables(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"\\fixlen = T\n\\ a comment\n|  star |   x|     y|\n|  char | int|double|\n|       |   m|     s|\n"
         "|  null |  -9|  null|\n  HD 12     1    2.5\n  #3 b     -8      4\n",
         "star='HD 12','#3 b' x=1,-8 y=2.5,4"},
        {"|--x-|-y--|\n|int |int |\n|m   |m   |\n|-9  |null|\n -9   1\n 2    3\n",
         "x=<d.csv, line 5: a value is missing*> y=1,3"},
        {"|  x|  y|\n       1\n   2   3\n", "x=<d.csv, line 2: a value is missing*> y=1,3"},
        {"|x|y|\n1.5 200\n3 4\n", "x=1.5,3 y=200,4"},
        {"|x|y|\n1.5 200 7\n", "error 2: *line 2: the row's length is 3*"},
        {"| x | y |\n|---|---|\n| 1 | 2 |\n", "x=1 y=2"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
}

static void json_files(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"{\"N\": 2, \"y\": [1, 2.5], \"m\": [[1, 0], [true, 3]], \"site name\": [\"b\", \"a\"]}",
         "N=2 y=1,2.5 m=1,0/1,3 site_name='b','a'"},
        {"{\"a\": [1, null], \"b\": [[1], [2, 3]], \"c\": [[[1]]], \"d\": [], \"e\": \"Inf\", \"y\": 1}",
         "a=<*missing value> b=<*differ in length> c=<*two dimensions*> d=<*empty> e=<*finite numbers> y=1"},
        {"{\"\u8EAB\": 1, \"\u9AD8\": 2, \"a b\": 3, \"a_b\": 4, \"c d\": 5, \"c.d\": 6}",
         "\u8EAB=1 \u9AD8=2 a b=3 a_b=4 c_d=5 c.d=6"},
        {"{\"y\": [1,\n2,]}", "error 2: *line 2: this is not JSON*"},
        {"{\"a\": [NaN], \"b\": [1, -Infinity], \"c\": Infinity, \"NaN\": 1}",
         "a=<*missing value> b=<*infinite*> c=<*infinite*> NaN=1"},
        {"{\"y\": 1, \"y\": 2}", "error 2: *duplicate*"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
}

static void a_covmat_may_have_commas_between_its_names(void **state G_GNUC_UNUSED)
{
    static const char *const headers[] = {"# a,   b_1", "#a,b_1", "# a, b_1,", "# a\tb_1"};
    static const char *const rows[] = {"\n 4.0   1.0\n 1.0   9.0\n", "\n 4.0\t-1.0\n-1.0\t 9.0\n"};
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(headers); i++) {
        g_autofree char *text = g_strconcat(headers[i / 2], rows[i % 2], NULL);
        save(text);
        g_autoptr(Covmat) covmat = covmat_read(FILE_NAME, NULL);
        assert_non_null(covmat);
        assert_string_equal(covmat->names[0], "a");
        assert_string_equal(covmat->names[1], "b_1");
    }
}

static void a_covmat_may_be_singular_within_its_rounding(void **state G_GNUC_UNUSED)
{
    save("# a b sum\n1 0 1\n0 0.333334 0.333334\n1 0.333334 1.33333\n");
    g_autoptr(Covmat) covmat = covmat_read(FILE_NAME, NULL);
    assert_non_null(covmat);
    assert_true(fabs(covmat->matrix[0] - 1) < 1e-4);
}

static void names_and_texts(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"Mass (kg),2020,%,x\n1,2,3,4", "Mass_kg=1 _2020=2 column_3=3 x=4"},
        {"\u03C3_y,\u0394x,Gr\u00F6\u00DFe\n1,2,3", "sigma_y=1 Delta_x=2 Grosse=3"},
        {"\u8EAB\u9AD8,\u0432\u0435\u0441\n1,2\n3,4", "column_1=1,3 column_2=2,4"},
        {"# t [s] v (m/s)\n1 2", "t_s=1 v_m_s=2"},
        {"air speed   x\n1 2", "air_speed=1 x=2"},
        {"mass (kg)\n1\n2", "mass_kg=1,2"},
        {"y\n1,5\n2\n3,25", "y=1.5,2,3.25"},
        {"town\nNew York\nSt Paul\nRome", "town='New York','St Paul','Rome'"},
        {"id,2019,2020\na,1,2\nb,3,4", "id='a','b' _2019=1,3 _2020=2,4"},
        {"a,b\nc,d\ne,f", "a='c','e' b='d','f'"},
        {"# name x\nNa 1\nK 2", "name='Na','K' x=1,2"},
        {"x,note\n1,\"a, \"\"b\"\"\n#c\"\n2,5\" nail\n3,\"NA\"", "x=1,2,3 note='a, \"b\"\n#c','5\" nail','NA'"},
        {"x\ttown\n1\tNew York\n2\tRome", "x=1,2 town='New York','Rome'"},
        {"x,town\n1,Ko\u0308ln\n2,K\u00F6ln", "x=1,2 town='K\u00F6ln','K\u00F6ln'"},
        {"x,y\n1,TRUE\n2,False", "x=1,2 y=1,0"},
        {"x\n9007199254740992\n9007199254740993", "x='9007199254740992','9007199254740993'"},
        {"x\n10000000000000000\n1", "x=10000000000000000,1"},
        {"x;y\n1,125;2", "x=1.125 y=2"},
        {"x\ty\n1,125\t0,5", "x=1.125 y=0.5"},
        {"1\n2\n3", "t=1,2,3"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
    assert_loads("y = d.csv", "# measured\n1\n2", "y=1,2");
}

static void flaws_stay_in_their_column(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"x,y\n1,2\n\n3,\n", "x=1,3 y=<d.csv, line 4: a value is missing in the column `y`>"},
        {"x,y\nNA,NA\n3,4", "x=<*line 2*missing*> y=<*line 2*missing*>"},
        {"x,y\n1,2\n#N/A,4", "x=<*line 3*missing*> y=2,4"},
        {"x y\n1 2\n3 #N/A", "x=1,3 y=<*line 3*missing*>"},
        {"x\ty\n1\t2\n\t4\n5\t6", "x=<*line 3*missing*> y=2,4,6"},
        {"x\n1\n\"\"\n2", "x=<*line 3*missing*>"},
        {"x\ty\n1,234\t2", "x=<*line 2: the comma in `1,234` could mark decimals or thousands*> y=2"},
        {"x;y\n1.234;2,5", "x=<*the point in `1.234`*> y=2.5"},
        {"x;y\n12.345;2\n980;3", "x=<*between semicolons, the point in `12.345`*> y=2,3"},
        {"x;y\n12.125;2.5", "x=12.125 y=2.5"},
        {"x;y\n1,5;1\n2.5;2", "x=<*has a comma but*> y=1,2"},
        {"x,y,x\n1,2,3", "x=<*both called x*> y=2"},
        {"x,town\n1,K\xF6ln", "x=1 town=<*line 2*not UTF-8*>"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
}

static void broken_tables_are_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"x,y\n1,2\n3\n5,6", "error 2: a.ini:2: d.csv, line 3: the row's length is 1*"},
        {"x,y\n1\n3,4\n5,6", "error 2: *line 2: the row's length is 1*"},
        {"x,y\n1,2\n3,4,5\n5,6", "error 2: *line 3: the row's length is 3*"},
        {"x,y\n1,5,2,5\n3,5,4,5", "error 2: *"},
        {"x,y\n1,\"a\n2,b", "error 2: *line 2: a quote is not closed"},
        {"x,y\n0,z\n1,\"a\n2,\"b\"\n3,c", "error 2: *line 3: a quote is not closed"},
        {"id,x\na,1\nb,2\nTotal,3", "error 2: *line 4*row of totals*"},
        {"1,2\n3,4", "error 2: *no header*matrix(d.csv)*"},
        {"x,y\n", "error 2: *no rows of data"},
        {"", "error 2: *holds no numbers"},
    };
    assert_files("t = d.csv", cases, G_N_ELEMENTS(cases));
}

static void matrices(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"1 2\n3 4", "m=1,2/3,4"},
        {"1,2\n3,4", "m=1,2/3,4"},
        {"# a note\n1;2\n3;4", "m=1,2/3,4"},
        {"A covariance\n\n1 2\n3 4", "m=1,2/3,4"},
        {"Covariance\n1,2\n3,4", "m=1,2/3,4"},
        {",a,b\na,1,2\nb,3,4", "m=1,2/3,4"},
        {",0,1\n0,1,2\n1,3,4", "m=1,2/3,4"},
        {"2\n1\n2\n3\n4", "m=1,2/3,4"},
        {"1 2x\n3 4", "error 2: *line 1: value 2 is `2x`*"},
        {"1 2x 3y\n3 4 5", "error 2: *line 1*"},
        {"nan nan\n3 4", "error 2: *line 1*"},
        {"1 2\n3 4\n5", "error 2: *line 3: the row's length is 1*"},
        {"1\n2 3\n4 5 6", "error 2: *"},
    };
    assert_files("m = matrix( \"d.csv\" )", cases, G_N_ELEMENTS(cases));
}

static void values_in_the_config(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"c = 2.5e1\nv = [1, -2 3,]\nm = [[1, 2], [3, 4]]", "c=25 v=1,-2,3 m=1,2/3,4"},
        {"a = 2 * pi\nt = d.csv\nb = t.x\nc = 2 / 1.e3", "x=1 formula:a formula:b formula:c"},
        {"v = f.h5:/a/b\nm = matrix(f.h5:/a/b)", "v=1,2 m=1/2"},
        {"v = f.h5:/a/gap", "v=<f.h5:/a/gap, element 2: *missing*>"},
        {"v = f.h5:/b", "error 2: a.ini:2: no such dataset"},
        {"e = e.csv", "error 2: a.ini:2: cannot read e.csv: No such file*"},
        {"v = [1, two]", "error 2: a.ini:2: expected a number*"},
        {"v = []", "error 2: *expected a number*"},
        {"v = [1, 2", "error 2: *not closed*"},
        {"v = [1] * 2", "error 2: *nothing may follow*"},
        {"m = [[1, 2], [3]]", "error 2: *must have 2 values*"},
        {"my data = 1", "error 2: *not a name*"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_loads(cases[i][0], "x\n1", cases[i][1]);
}

typedef struct {
    const char *delimiter, *end;
    bool decimal_commas, quotes, fortran;
} Style;

static void write_cell(GString *file, const Style *style, const char *text, bool last)
{
    const bool quoted = style->quotes || strpbrk(text, style->delimiter);
    g_string_append_printf(file, quoted ? "\"%s\"%s" : "%s%s", text, last ? style->end : style->delimiter);
}

static void write_number(GString *file, const Style *style, double value, bool last)
{
    g_autofree char *text = g_strdup_printf(style->fortran ? "%.16E" : "%.17g", value);
    g_strdelimit(text, "E", 'D');
    write_cell(file, style, g_strdelimit(text, ".", style->decimal_commas ? ',' : '.'), last);
}

#define WORDS(...) ((const char *[]){__VA_ARGS__})
#define PICK(random, ...) WORDS(__VA_ARGS__)[g_rand_int_range(random, 0, G_N_ELEMENTS(WORDS(__VA_ARGS__)))]

static char *write_table(const Style *style, GRand *mess, guint32 seed)
{
    g_autoptr(GRand) content = g_rand_new_with_seed(seed);
    const int rows = g_rand_int_range(content, 1, 12), columns = g_rand_int_range(content, 2, 5);
    const int text_column = g_rand_int_range(content, 0, 2 * columns);
    GString *file = g_string_new(mess ? PICK(mess, "", "\xEF\xBB\xBF") : "");
    g_string_append(file,
                    mess ? PICK(mess, "", "# made on 1 May\n", "Table 1: what we measured\n\n", "Results\n") : "");
    g_string_append(file, mess ? PICK(mess, "", "", "# ") : "");
    for (int j = 0; j < columns; j++)
        write_cell(file, style, (const char *[]){"x", "y", "sigma", "w"}[j], j + 1 == columns);
    for (int i = 0; i < rows; i++) {
        g_string_append(file, mess ? PICK(mess, "", "", "", "\n", " \n", "# a, b; c\n") : "");
        for (int j = 0; j < columns; j++) {
            if (j == text_column)
                write_cell(file, style, PICK(content, "Cook", "St Louis", "Lake, West", "a;b"), j + 1 == columns);
            else
                write_number(file, style, g_rand_double_range(content, -100, 100), j + 1 == columns);
        }
    }
    return g_string_free(file, FALSE);
}

static void any_style_reads_like_the_clean_one(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (guint32 seed = 0; seed < 2000; seed++) {
        g_autofree char *clean = write_table(&(Style){.delimiter = ",", .end = "\n"}, NULL, seed);
        save(clean);
        g_autofree char *expected = load(&team_of_one, "t = d.csv");
        assert_true(g_pattern_match_simple("x=* y=*", expected) && !strchr(expected, '<'));
        Style style = {.delimiter = PICK(random, ",", ", ", ";", "\t", " ", "   ")};
        style.end = PICK(random, "\n", "\r\n", "\r");
        style.decimal_commas = *style.delimiter != ',' && g_rand_boolean(random);
        style.quotes = g_rand_boolean(random);
        style.fortran = g_rand_boolean(random);
        g_autofree char *messy = write_table(&style, random, seed);
        assert_loads("t = d.csv", messy, expected);
    }
}

/* Rank 0 records its broadcasts and rank 1 plays them back. */
static GByteArray *wire;

static void broadcast_by_wire(const Team *team, void *data, size_t size)
{
    if (team->rank == 0) {
        g_byte_array_append(wire, data, size);
    } else {
        assert_true(size <= wire->len);
        memcpy(data, wire->data, size);
        g_byte_array_remove_range(wire, 0, size);
    }
}

static void other_ranks_receive_without_reading(void **state G_GNUC_UNUSED)
{
    const char *lines = "c = 2\nf = 2 * c\nt = d.csv\nm = [[1, 2], [3, 4]]";
    wire = g_byte_array_new();
    save("x,y,name\n1,,b\n\n2,3,a");
    g_autofree char *first = load(&(Team){0, 2, broadcast_by_wire, team_of_one.agree}, lines);
    g_remove(FILE_NAME);
    g_autofree char *second = load(&(Team){1, 2, broadcast_by_wire, team_of_one.agree}, lines);
    assert_true(g_pattern_match_simple("c=2 x=1,2 y=<*> name='b','a' m=1,2/3,4 formula:f", first));
    assert_string_equal(first, second);
    assert_int_equal(wire->len, 0);
    g_byte_array_unref(wire);
}

/* Each row begins with its number. */
static bool count_rows(void *context, const Matrix *block, GError **error G_GNUC_UNUSED)
{
    size_t *rows = context;
    assert_string_equal(block->names[1], "a");
    for (size_t i = 0; i < block->rows; i++)
        assert_near(block->values[i * block->columns], (double)++*rows, 0);
    return true;
}

static void assert_chain(const char *text, size_t expected_rows, bool expected_cut)
{
    save(text);
    size_t rows = 0;
    bool cut;
    assert_true(matrix_read_chain(FILE_NAME, count_rows, &rows, &cut, NULL));
    assert_int_equal(rows, expected_rows);
    assert_int_equal(cut, expected_cut);
}

static void a_chain_may_be_cut(void **state G_GNUC_UNUSED)
{
    assert_chain("", 0, false);
    assert_chain("# weight a\n1 0.", 0, true);
    assert_chain("# weight a\n1 -inf\n2 0.25\n3 0.2", 2, true);
    assert_chain("# weight a\n1 -inf\n2 0.25\n3 0.27", 3, false);
    assert_chain("# weight a\n1 nan\n2 0.25\n3\n", 2, true);
    g_autoptr(GString) text = g_string_new("# weight a\r\n");
    for (int i = 1; i <= 200000; i++)
        g_string_append_printf(text, "%d 0.125\r\n", i);
    assert_chain(text->str, 200000, false);
}

static void a_covmat_comes_back_exactly(void **state G_GNUC_UNUSED)
{
    const Covmat written = {2, (char *[]){"b[1]", "z[St Louis]", NULL},
                            (double[]){1e-40 / 3, -1e-11, -1e-11, 1e20 / 7}};
    assert_true(covmat_write(&written, FILE_NAME, NULL));
    g_autoptr(Covmat) covmat = covmat_read(FILE_NAME, NULL);
    assert_memory_equal(covmat->matrix, written.matrix, 4 * sizeof(double));
    assert_string_equal(covmat->names[1], "z[St Louis]");
}

static void bad_covmats_are_refused(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"1 0.5\n0.4 1", "not symmetric"},
        {"1 2\n2 1", "not positive definite"},
        {"1 0\n0 0", "row 2"},
        {"1 0 0\n0 1 0", "square"},
        {"# a a\n1 0\n0 1", "twice"},
        {"# a b c\n1 0\n0 1", "must name each"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        save(cases[i][0]);
        g_autoptr(GError) error = NULL;
        assert_null(covmat_read(FILE_NAME, &error));
        assert_non_null(strstr(error->message, cases[i][1]));
    }
}

int main(void)
{
    g_autofree char *folder = g_dir_make_tmp("mcmc-data-XXXXXX", NULL);
    if (!folder || g_chdir(folder))
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tables_as_people_save_them),
        cmocka_unit_test(headers_in_brackets_or_of_the_wrong_length),
        cmocka_unit_test(a_config_may_state_the_header),
        cmocka_unit_test(only_columns_that_formulas_use_drop_rows),
        cmocka_unit_test(ipac_tables),
        cmocka_unit_test(json_files),
        cmocka_unit_test(a_covmat_may_have_commas_between_its_names),
        cmocka_unit_test(a_covmat_may_be_singular_within_its_rounding),
        cmocka_unit_test(names_and_texts),
        cmocka_unit_test(flaws_stay_in_their_column),
        cmocka_unit_test(broken_tables_are_refused),
        cmocka_unit_test(matrices),
        cmocka_unit_test(values_in_the_config),
        cmocka_unit_test(any_style_reads_like_the_clean_one),
        cmocka_unit_test(other_ranks_receive_without_reading),
        cmocka_unit_test(a_chain_may_be_cut),
        cmocka_unit_test(a_covmat_comes_back_exactly),
        cmocka_unit_test(bad_covmats_are_refused),
    };
    const int failures = cmocka_run_group_tests(tests, NULL, NULL);
    g_remove(FILE_NAME);
    g_rmdir(folder);
    return failures;
}
