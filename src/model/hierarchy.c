#include "model/hierarchy.h"

#include <float.h>
#include <string.h>

#include "formula/ir/algebra.h"
#include "formula/opt/differentiate.h"
#include "model/internal.h"
#include "numeric/dense.h"
#include "numeric/metric.h"

static const double FINEST_WIDTH = 64 * DBL_EPSILON; /* as a share of the centre */

/* A prior as a normal one on its axis. The scale is that which gives the same Fisher information. */
typedef struct {
    Node *location, *scale;
} LocationScale;

static const struct {
    const char *name;
    size_t location; /* the scale is the next argument */
    double widening;
} FAMILIES[] = {
    {"normal", 0, 1},       {"lognormal", 0, 1},   {"laplace", 0, 1},
    {"cauchy", 0, M_SQRT2}, {"logistic", 0, 1.73}, {"student_t", 1, 1.15}, /* as for 5 degrees */
};

struct LevelFormulas {
    size_t dim, parent_count;
    LocationScale prior;
    Node *log_prior;
    Node **parents, **gradients; /* the inputs that mu and tau depend on, and what flows back to each */
    Evaluator *forward, *backward, *density;
    double *inputs; /* theta, then the gradient by each mu, then by each tau */
};

/* On the axis ln(theta - bound), a normal prior whose mean is `gap` inside the bound peaks at ln c, where
 * c^2 - gap c = tau^2. */
static LocationScale on_log_axis(Graph *graph, Node *gap, Node *scale)
{
    Node *variance = squared(graph, scale), *zero = graph_number(graph, 0);
    Node *root = apply(graph, OP_SQRT, add(graph, squared(graph, gap), scaled(graph, 4, variance)));
    Node *larger_root = scaled(graph, 0.5, add(graph, root, apply(graph, OP_ABS, gap)));
    Node *peak = pick(graph, OP_IF_LESS, gap, zero, divide(graph, variance, larger_root), larger_root);
    return (LocationScale){logarithm(graph, peak),
                           divide(graph, scale, apply(graph, OP_SQRT, add(graph, variance, squared(graph, peak))))};
}

/* Zeros if the prior has no such form. */
static LocationScale read_prior(Graph *graph, const Term *term)
{
    const Law *law = term->law;
    Node *const *operands = (Node *const *)term->operands->pdata;
    Node *const *arguments = operands + LAW_ARGUMENTS;
    Node *lower = operands[LAW_LOWER], *upper = operands[LAW_UPPER];
    const bool open_below = node_is(lower, -INFINITY), open_above = node_is(upper, INFINITY);
    const bool is_positive = law->distribution->support == SUPPORT_POSITIVE;
    if (is_positive && !(open_above && (open_below || node_is(lower, 0))))
        return (LocationScale){0};
    if (g_str_equal(law->distribution->name, "gamma"))
        return (LocationScale){logarithm(graph, divide(graph, arguments[0], arguments[1])),
                               reciprocal(graph, apply(graph, OP_SQRT, arguments[0]))};
    for (size_t f = 0; f < G_N_ELEMENTS(FAMILIES); f++) {
        if (!g_str_equal(law->distribution->name, FAMILIES[f].name))
            continue;
        Node *location = arguments[FAMILIES[f].location];
        Node *scale = scaled(graph, FAMILIES[f].widening, arguments[FAMILIES[f].location + 1]);
        if (is_positive || (open_below && open_above))
            return (LocationScale){location, scale};
        /* Cut at its own centre, a prior only slides along a logarithmic axis. */
        if (open_above && node_is_finite(lower) && location != lower)
            return on_log_axis(graph, subtract(graph, location, lower), scale);
        if (open_below && node_is_finite(upper) && location != upper)
            return on_log_axis(graph, subtract(graph, upper, location), scale);
    }
    return (LocationScale){0};
}

/* The parameters that a prior depends on; NULL if an Evaluator could not work out the gradient by them. */
static GPtrArray *find_parents(Graph *graph, LocationScale prior)
{
    g_autoptr(GPtrArray) reach = graph_reach(graph, (Node *[]){prior.location, prior.scale}, 2);
    g_autoptr(GPtrArray) parents = g_ptr_array_new();
    for (size_t i = 0; i < reach->len; i++) {
        Node *node = reach->pdata[i];
        if (node->op == OP_INTEGRAL || node->op == OP_FACTOR)
            return NULL;
        if (node->op == OP_INPUT)
            g_ptr_array_add(parents, node);
    }
    return g_steal_pointer(&parents);
}

/* Has the gradient that the arguments from slot `first` on give for the elements of `node`. */
static Node *to_first_order(Graph *graph, Node *node, size_t first, size_t length)
{
    Node *slopes = graph_leaf(graph, OP_ARGUMENT, first, node->length > 1 ? length : 1);
    return node_is_constant(node) ? graph_number(graph, 0)
                                  : graph_total(graph, multiply(graph, slopes, node), node->length);
}

Level level_new(const char *name, size_t first, size_t length)
{
    return (Level){.name = name,
                   .first = first,
                   .length = length,
                   .precisions = dense_new(length),
                   .pulls = dense_new(length),
                   .locations = dense_new(length),
                   .scales = dense_new(length),
                   .centres = dense_new(length),
                   .widths = dense_new(length),
                   .elements = dense_new(length)};
}

static bool level_init(Level *level, const Target *target, const Parameter *parameter)
{
    Graph *graph = target->parts->scope->graph;
    const LocationScale prior = parameter->prior->is_ordered ? (LocationScale){0} : read_prior(graph, parameter->prior);
    GPtrArray *parents = prior.scale && !node_is_constant(prior.scale) ? find_parents(graph, prior) : NULL;
    if (!parents)
        return false;
    const size_t dim = target->dim, length = parameter->symbol->value.length, count = parents->len;
    LevelFormulas *formulas = g_new(LevelFormulas, 1);
    *formulas = (LevelFormulas){dim,
                                count,
                                prior,
                                parameter->prior->smooth,
                                (Node **)g_ptr_array_free(parents, FALSE),
                                g_new(Node *, count),
                                .inputs = dense_new(dim + 2 * length)};
    Node *linear = add(graph, to_first_order(graph, prior.location, dim, length),
                       to_first_order(graph, prior.scale, dim + length, length));
    differentiate(graph, linear, formulas->parents, count, formulas->gradients);
    formulas->forward = evaluator_new(graph, (Node *[]){prior.location, prior.scale}, 2);
    formulas->backward = evaluator_new(graph, formulas->gradients, count);
    formulas->density = evaluator_new(graph, &formulas->log_prior, 1);
    *level = level_new(parameter->symbol->name, parameter->first, length);
    level->location_moves = !node_is_constant(prior.location);
    level->formulas = formulas;
    return true;
}

Hierarchy *hierarchy_find(const Target *target)
{
    const GPtrArray *order = target->parts->draw_order;
    g_autofree Hierarchy *hierarchy = g_malloc0(sizeof(Hierarchy) + order->len * sizeof(Level));
    for (size_t p = 0; p < order->len; p++)
        hierarchy->count += level_init(&hierarchy->levels[hierarchy->count], target, order->pdata[p]);
    return hierarchy->count ? g_steal_pointer(&hierarchy) : NULL;
}

bool target_may_be_scale(const Target *target, size_t parameter)
{
    if (target->stan)
        return target->schema->columns[parameter].lower == 0;
    Graph *graph = target->parts->scope->graph;
    for (size_t l = 0; l < target->parts->lines->len; l++) {
        const Term *term = line_at(target->parts, l)->term;
        if (!term->law || node_is_constant(term->operands->pdata[term->operands->len - 1]))
            continue;
        Node *scale = read_prior(graph, term).scale;
        g_autoptr(GPtrArray) parents = scale ? find_parents(graph, (LocationScale){scale, scale}) : NULL;
        for (size_t k = 0; parents && k < parents->len; k++) {
            const Node *parent = parents->pdata[k];
            if (parameter >= parent->detail && parameter < parent->detail + parent->length)
                return true;
        }
    }
    return false;
}

void hierarchy_free(Hierarchy *hierarchy)
{
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++) {
        Level *level = &hierarchy->levels[l];
        LevelFormulas *formulas = level->formulas;
        FREE_ALL(level->precisions, level->pulls, level->locations, level->scales, level->centres, level->widths,
                 level->elements);
        if (!formulas)
            continue;
        evaluator_free(formulas->forward);
        evaluator_free(formulas->backward);
        evaluator_free(formulas->density);
        FREE_ALL(formulas->parents, formulas->gradients, formulas->inputs, formulas);
    }
    g_free(hierarchy);
}

bool hierarchy_is_active(const Hierarchy *hierarchy)
{
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++)
        if (hierarchy->levels[l].active)
            return true;
    return false;
}

void hierarchy_pack(Hierarchy *hierarchy, Pack *pack)
{
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++) {
        Level *level = &hierarchy->levels[l];
        PACK(pack, level->active);
        PACK(pack, level->relative);
        PACK(pack, level->multiplier);
        pack_memory(pack, level->precisions, level->length * sizeof(double));
        pack_memory(pack, level->pulls, level->length * sizeof(double));
    }
}

GBytes *hierarchy_save(Hierarchy *hierarchy)
{
    Pack writer = pack_writer();
    hierarchy_pack(hierarchy, &writer);
    return pack_finish(&writer);
}

void hierarchy_restore(Hierarchy *hierarchy, GBytes *saved)
{
    if (!saved)
        return;
    Pack reader = pack_reader(saved);
    hierarchy_pack(hierarchy, &reader);
}

void hierarchy_non_centre(Hierarchy *hierarchy)
{
    for (Level *level = hierarchy->levels; level < hierarchy->levels + hierarchy->count; level++) {
        level->active = level->formulas;
        memset(level->precisions, 0, level->length * sizeof(double));
        memset(level->pulls, 0, level->length * sizeof(double));
    }
}

ALWAYS_INLINE void spread(const Evaluator *evaluator, const Node *node, size_t length, double *values)
{
    const double *source = evaluator_values(evaluator, node), only = source[0];
    if (node->length > 1) {
        memcpy(values, source, length * sizeof *values);
        return;
    }
#pragma omp simd
    for (size_t j = 0; j < length; j++)
        values[j] = only;
}

/* One logarithm serves many factors, unless their product comes near the ends of a double's range. */
ALWAYS_INLINE double sum_of_logs(const double *factors, size_t count)
{
    enum { AT_ONCE = 32 };
    double sum = 0;
    for (size_t first = 0; first < count; first += AT_ONCE) {
        const size_t end = MIN(first + AT_ONCE, count);
        double product = 1;
#pragma omp simd reduction(* : product)
        for (size_t j = first; j < end; j++)
            product *= factors[j];
        const bool is_safe = product < LARGEST_SCALE && product > 1 / LARGEST_SCALE;
        sum += is_safe ? log(product) : 0;
        for (size_t j = first; !is_safe && j < end; j++)
            sum += log(factors[j]);
    }
    return sum;
}

VECTORISED double level_locate(Level *level, const double *theta)
{
    const LevelFormulas *formulas = level->formulas;
    const size_t length = level->length;
    const double *precisions = level->precisions, *pulls = level->pulls, anchored = !level->relative;
    double *locations = level->locations, *scales = level->scales, *centres = level->centres, *widths = level->widths;
    if (!formulas) {
        multiplied_locate(level, theta);
        return sum_of_logs(widths, length);
    }
    evaluator_run(formulas->forward, theta);
    spread(formulas->forward, formulas->prior.location, length, locations);
    spread(formulas->forward, formulas->prior.scale, length, scales);
#pragma omp simd
    for (size_t j = 0; j < length; j++) {
        const double floored = scales[j] > 1 / LARGEST_SCALE ? scales[j] : 1 / LARGEST_SCALE;
        const double scale = scales[j] = floored < LARGEST_SCALE ? floored : LARGEST_SCALE;
        const double variance = scale * scale / (1 + precisions[j] * scale * scale);
        centres[j] = locations[j] + variance * (pulls[j] - anchored * precisions[j] * locations[j]);
        widths[j] = sqrt(variance);
    }
    return sum_of_logs(widths, length);
}

VECTORISED bool hierarchy_is_resolved(const Hierarchy *hierarchy)
{
    long lost = 0;
    for (size_t l = 0; hierarchy && l < hierarchy->count; l++) {
        const Level *level = &hierarchy->levels[l];
        const double *widths = level->widths, *centres = level->centres;
        const size_t length = level->active ? level->length : 0;
#pragma omp simd reduction(+ : lost)
        for (size_t j = 0; j < length; j++)
            lost += widths[j] < FINEST_WIDTH * fabs(centres[j]);
    }
    return !lost;
}

VECTORISED void level_chain(Level *level, const double *theta, const double *u, const double *by_u, double sign,
                            double *gradient)
{
    const LevelFormulas *formulas = level->formulas;
    const size_t length = level->length;
    const double *precisions = level->precisions, *locations = level->locations, *scales = level->scales;
    const double *centres = level->centres, *widths = level->widths, anchored = !level->relative;
    if (!formulas) {
        gradient[level->multiplier] += sign * multiplied_chain(level, u, by_u);
        return;
    }
    double *by_location = formulas->inputs + formulas->dim, *by_scale = by_location + length;
    double by_locations = 0, by_scales = 0;
#pragma omp simd reduction(+ : by_locations, by_scales)
    for (size_t j = 0; j < length; j++) {
        /* d ln s / d tau = c / tau, and d u / d tau = (c / tau) (2 (m - mu) + u - m), where c = s^2 / tau^2. */
        const double inverse = 1 / scales[j], ratio = widths[j] * inverse;
        by_locations += by_location[j] = by_u[j] * (1 - anchored * precisions[j] * widths[j] * widths[j]);
        by_scales += by_scale[j] =
            ratio * ratio * inverse * (1 + by_u[j] * ((centres[j] - locations[j]) + (u[j] - locations[j])));
    }
    if (formulas->prior.location->length == 1)
        by_location[0] = by_locations;
    if (formulas->prior.scale->length == 1)
        by_scale[0] = by_scales;
    for (size_t k = 0; k < formulas->parent_count; k++) {
        const Node *parent = formulas->parents[k];
        memcpy(formulas->inputs + parent->detail, theta + parent->detail, parent->length * sizeof *theta);
    }
    evaluator_run(formulas->backward, formulas->inputs);
    for (size_t k = 0; k < formulas->parent_count; k++) {
        const Node *parent = formulas->parents[k], *flow = formulas->gradients[k];
        const double *values = evaluator_values(formulas->backward, flow);
        for (size_t i = 0; i < parent->length; i++)
            gradient[parent->detail + i] += sign * values[flow->length > 1 ? i : 0];
    }
}

void level_mark_parents(const Level *level, bool *marks)
{
    const LevelFormulas *formulas = level->formulas;
    if (!formulas)
        marks[level->multiplier] = true;
    for (size_t k = 0; formulas && k < formulas->parent_count; k++)
        memset(marks + formulas->parents[k]->detail, true, formulas->parents[k]->length * sizeof *marks);
}

double level_log_prior(Level *level, const double *theta)
{
    evaluator_run(level->formulas->density, theta);
    return evaluator_at(level->formulas->density, level->formulas->log_prior, 0);
}

double level_data_share(const Level *level)
{
    double total = 0;
    for (size_t j = 0; j < level->length; j++)
        total += level->precisions[j] * square(level->widths[j]);
    return total / (double)level->length;
}
