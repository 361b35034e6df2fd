/* What the files of the target share. */
#pragma once

#include "formula/codegen/program.h"
#include "formula/distributions/draw.h"
#include "formula/ir/evaluate.h"
#include "model/hierarchy.h"
#include "model/target.h"
#include "plugin/plugins.h"
#include "stan/stan.h"

/* A sampled line of [params]. */
typedef struct {
    Symbol *symbol;
    size_t first; /* in theta */
    Term *prior;
    Drawer *drawer;
    Node *start, *width; /* constants, or NULL */
    bool periodic;
} Parameter;

/* When a term can be evaluated, and what it counts towards. */
typedef enum { STAGE_PRIOR, STAGE_LATE_PRIOR, STAGE_LIKELIHOOD } TermStage;

/* A line of [prior] or [likelihood]. */
typedef struct {
    Term *term;
    TermStage stage;
    ptrdiff_t column; /* in the schema; -1 for a constraint */
} Line;

typedef enum {
    KERNEL_PRIOR,          /* the terms that need no plugin */
    KERNEL_INPUTS,         /* what the plugins are passed */
    KERNEL_REST,           /* the other terms */
    KERNEL_GRADIENT,       /* all terms, and the gradient */
    KERNEL_PRIOR_GRADIENT, /* of KERNEL_PRIOR; only with plugins */
    KERNEL_DERIVED,
    KERNEL_COUNT,
} KernelName;

/* Offsets into a Point's extras. They start with the terms: all of [params], then each line. */
typedef struct {
    size_t plugin_likelihoods, plugin_derived, plugin_inputs;
} Extras;

/* The program's inputs are theta, then what the plugins derive, then these. */
typedef struct {
    size_t weight, plugin_gradient, count;
} InputSlots;

/* The program's outputs start with the terms, as a Point's extras do. */
typedef struct {
    size_t prior, late_prior, likelihood; /* the sums of the terms of each stage */
    size_t array;                         /* the gradient, the plugins' inputs or the derived quantities */
} OutputSlots;

struct TargetParts {
    Data *data;
    Scope *scope;
    GPtrArray *parameters; /* Parameter, in theta's order */
    GPtrArray *draw_order; /* the same, each after those that its prior depends on */
    GArray *lines;         /* Line */
    size_t term_count;
    GPtrArray *derived;       /* Symbol, from [derived] and then from the plugins */
    GPtrArray *plugin_inputs; /* Symbol, for all plugins in turn */
    GPtrArray *plugin_schemas;
    size_t plugin_count, plugin_derived_count, plugin_input_count, derived_count;
    ptrdiff_t *plugin_columns; /* of each one's log likelihood */
    bool inputs_are_theta;

    /* For a Stan program: its hierarchical priors as a model of formulas, in which the hierarchy is found. */
    Config *outline_config;
    Target *outline;

    Program *program;
    Extras extras;
    InputSlots inputs;
    OutputSlots outputs;

    /* Scratch. */
    double *spare;        /* a row that idle lanes write to */
    double *point_inputs; /* one point's input slots, for an Evaluator */
    Evaluator *inspector; /* of all terms' operands; built at the first NaN */
    GArray *calls, *call_gradients;
};

/* The keywords that a fingerprint does not spell out, and a NULL. */
extern const char *const cosmetic_keywords[];

/* Gives each line of [params] its shape, and sets `dim`. Every name must be declared by then. */
bool parameters_shape(Target *target);

/* Builds the priors, and adds the parameters to the schema. */
bool parameters_build(Target *target);
void parameter_free(Parameter *parameter);

/* Appends a variable with the name, label and elements of a symbol whose shape is known. Returns its columns. */
Column *add_symbol_columns(Schema *schema, const Symbol *symbol, Role role);

/* Collective: lays out the slots and extras, and compiles. */
bool target_compile(Target *target, const Team *team, GError **error);

/* Whether a line's term is NaN at an evaluated point for a reason other than overflow. */
bool line_is_undefined(Target *target, const Line *line, const Point *point);

/* Marks the variables that `omit` in [run] names. */
bool target_omit(Target *target, const Config *config, GError **error);

/* A level's scales are held within this factor of 1, so that their squares are numbers. */
static const double LARGEST_SCALE = 1e100;

Level level_new(const char *name, size_t first, size_t length);

/* What level_locate and level_chain do for a multiplied level. The second returns the gradient by the multiplier. */
void multiplied_locate(Level *level, const double *theta);
double multiplied_chain(const Level *level, const double *u, const double *by_u);

/* What target_open, target_evaluate and target_describe_draws do for a Stan program. */
bool target_open_stan(Target *target, const Team *team, const Config *config, GError **error);
bool target_evaluate_stan(Target *target, Evaluation *batch, size_t count, GError **error);
void target_describe_stan(Target *target, DrawKey key, const Point *point, double *row);

static inline Line *line_at(const TargetParts *parts, size_t index)
{
    return &g_array_index(parts->lines, Line, index);
}
