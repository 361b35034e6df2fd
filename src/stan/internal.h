/* What the files of a Stan model share. */
#pragma once

#include "stan/stan.h"

/* Stan starts each unconstrained value within this of zero. */
#define STAN_INIT_RADIUS 2.0

/* The [stan] section. Paths are ready to open. */
typedef struct {
    char *file, *data, *init; /* the last two may be NULL */
    char *python;
    GPtrArray *include_paths; /* the program's own folder comes last */
    double radius;            /* of random starts */
    bool normalized, is_library;
} StanSection;

bool stan_section_read(const Config *config, StanSection *section, GError **error);
void stan_section_clear(StanSection *section);

/* A model made by a library with BridgeStan's interface, and the functions that we call. Those that return an int give
 * 0, or else set a message for free_error_msg. */
typedef struct {
    void *model;
    void *(*model_construct)(const char *data, unsigned seed, char **message);
    void (*model_destruct)(void *model);
    void (*free_error_msg)(char *message);
    const char *(*param_names)(const void *model, bool transformed, bool generated);
    const char *(*param_unc_names)(const void *model);
    int (*param_constrain)(const void *model, bool transformed, bool generated, const double *x, double *values,
                           void *rng, char **message);
    int (*param_unconstrain)(const void *model, const double *values, double *x, char **message);
    int (*log_density)(const void *model, bool propto, bool jacobian, const double *x, double *log_density,
                       char **message);
    int (*log_density_gradient)(const void *model, bool propto, bool jacobian, const double *x, double *log_density,
                                double *gradient, char **message);
    void *(*rng_construct)(unsigned seed, char **message);
    void (*rng_destruct)(void *rng);
    int (*set_print_callback)(void (*print)(const char *text, size_t length), char **message);
} Bridge;

#define HOW_TO_BUILD                                                                                                   \
    "To build one:\n    pip install bridgestan\n    python3 -c \"import bridgestan; "                                  \
    "bridgestan.compile_model('model.stan')\""

/* Loads `contents`, which were read from `path`, or if they are NULL the file. Returns a handle for dlsym, which stays
 * open. */
void *bridge_load(Bridge *bridge, const char *path, GBytes *contents, GError **error);

/* Whether the program's print statements reach standard error. */
void bridge_set_printing(const Bridge *bridge, bool on);

/* Frees a message from the library, and returns a trimmed copy for g_free. */
char *bridge_take_message(const Bridge *bridge, char *message);

/* The path of stanli's library, as the user's Python finds it. */
char *stanli_find(const StanSection *section, GError **error);

/* Compiles `source` to what stanli wants under the data's key "__stanli". */
json_t *stanli_compile(void *library, const StanSection *section, const char *source, GError **error);

/* Refuses data whose axes differ from their declaration's. stanli has made a model from `input` already. */
bool stanli_check_shapes(const StanModel *model, const char *input, unsigned seed, GError **error);

/* The program with its includes in place, and without comments, strings or needless spaces. `strings` gets a line for
 * each of those. */
char *stan_source_essence(const StanSection *section, const char *source, GString *strings);

/* Whether Stan's message tells of a wrong index or size, and not of a point that is rejected. */
bool stan_is_mistake(const StanModel *model, const char *reason);

/* What to add to Stan's message if an index was 0, or else "". */
const char *stan_index_advice(const char *reason);

/* What to add to the message of a model that could not be constructed, or "". */
const char *stan_construction_advice(const StanModel *model, const char *reason);

/* Reads a file in Stan's JSON format. If `text` is not NULL it gets the file as strict JSON. */
json_t *stan_json_read(const char *path, char **text, GError **error);

/* Changes with the numbers and the shape, but not with how they are written. */
char *stan_json_checksum(const json_t *value);

/* One array among the values that Stan writes. Each part of a tuple or a complex number is its own. */
typedef struct {
    char *name;
    GArray *shape;     /* size_t */
    size_t length;     /* the product of the shape */
    size_t *positions; /* of each element, last index fastest, in Stan's list */
} StanVariable;

/* The StanVariables in a list such as "mu,m.1.1,m.2.1". */
GPtrArray *stan_variables_parse(const char *names);

/* How Stan gets one element of theta from its unconstrained value x. Either bound may be infinite. */
typedef struct {
    size_t index; /* of x */
    double lower, upper;
} Transform;

double transform_constrain(const Transform *transform, double x);

typedef struct {
    double x;
    double slope, log_slope;   /* d theta / d x, and the logarithm of its size */
    double log_slope_gradient; /* with respect to x */
} Unconstrained;

/* x is not finite on or beyond a bound. */
Unconstrained transform_unconstrain(const Transform *transform, double theta);

/* Points that the program accepts: rows of its unconstrained values, and of its parameters. */
typedef struct {
    size_t count, dim, width;
    double *x, *values;
} Probes;

/* Whether `variable` follows element by element from the x that start at `first`, within fixed bounds. If so, fills a
 * transform for each element. */
bool transforms_find(const Probes *probes, const StanVariable *variable, size_t first, Transform *transforms);

struct StanModel {
    StanSection section;
    Bridge bridge;
    json_t *fingerprint;     /* on rank 0 */
    char *essence, *strings; /* of the program; empty for a library */
    const Schema *schema;
    size_t dim;
    size_t parameter_count, computed_count, value_count; /* in Stan's list: through each of its three blocks */
    Transform *transforms;                               /* for each element of theta */
    ptrdiff_t *positions; /* of each column in Stan's list; -1 for an unconstrained value */
    double *init;         /* unconstrained, with NaN where none is given; or NULL */
    bool warned;          /* that the generated quantities failed */

    /* Scratch. */
    double *x, *x_gradient, *values;
    Unconstrained *unconstrained;
};

/* Collective: sets the model's `bridge`, `fingerprint`, `essence` and `strings`. `seed` is that of the transformed
 * data. */
bool stan_load(StanModel *model, const Team *team, unsigned seed, GError **error);

/* Collective: sets the rest, and fills the schema. */
bool stan_lay_out(StanModel *model, const Team *team, Schema *schema, GError **error);

/* Sets the model's `init` from the user's file. `fallback` has allowed values for all parameters, or is NULL. */
bool stan_read_init(StanModel *model, const GPtrArray *parameters, const double *fallback, GError **error);

/* A stretch of the unconstrained values that belongs to one declaration. */
typedef struct {
    char *name;
    size_t first, length;
} Declaration;

/* The Declarations in a list of unconstrained names. */
GArray *stan_declarations_parse(const char *names);
