#include "audit.h"

#include <gsl/gsl_cdf.h>
#include <string.h>

#include "numeric/dense.h"

const char *const audit_names[AUDIT_COUNT] = {"invariance", "balance", "moments", "independence"};

/* Entry i, j of a table belongs to feature i times feature j, for j up to i, and entry i, ALONE to feature i. */
enum { ALONE = MOST_FEATURES };
typedef double Table[MOST_FEATURES][MOST_FEATURES + 1];

typedef double Features[RIG_CHAINS][MOST_FEATURES];

/* Adds figures whose exact means are 0. */
static void add_moments(Table table, const double *features, double weight)
{
    for (size_t i = 0; i < MOST_FEATURES; i++) {
        for (size_t j = 0; j < i; j++)
            table[i][j] += weight * features[i] * features[j];
        table[i][i] += weight * (square(features[i]) - 1);
        table[i][ALONE] += weight * features[i];
    }
}

/* Independent replicates of a table. */
typedef struct {
    double count;
    Table sums, squares;
} Gauge;

static void gauge_add(Gauge *gauge, Table table)
{
    gauge->count++;
    for (size_t i = 0; i < MOST_FEATURES; i++)
        for (size_t j = 0; j <= ALONE; j++) {
            gauge->sums[i][j] += table[i][j];
            gauge->squares[i][j] += square(table[i][j]);
        }
}

static double gauge_error(const Gauge *gauge, size_t i, size_t j)
{
    return sqrt((gauge->squares[i][j] - square(gauge->sums[i][j]) / gauge->count) / gauge->count / (gauge->count - 1));
}

static void consider(Finding *finding, double score, const char *first, const char *link, const char *second)
{
    if (score <= finding->score || isnan(finding->score))
        return;
    finding->score = score;
    g_snprintf(finding->figure, sizeof finding->figure, "%s%s%s", first, link, second);
}

static Finding gauge_read(const Gauge *gauge, const Specimen *specimen)
{
    Finding finding = {0};
    for (size_t i = 0; i < specimen->feature_count; i++)
        for (size_t j = 0; j <= ALONE; j++) {
            if (gauge->squares[i][j] == 0)
                continue;
            const double t = fabs(gauge->sums[i][j]) / gauge->count / gauge_error(gauge, i, j);
            const double score = gsl_cdf_ugaussian_Qinv(gsl_cdf_tdist_Q(t, gauge->count - 1));
            const char *const *names = specimen->feature_names;
            consider(&finding, score, names[i], j == ALONE ? "" : " * ", j == ALONE ? "" : names[j]);
        }
    return finding;
}

/* Feature i and the next one divide the space into these regions. Two features at once show circulation. */
enum { BANDS = 4, REGIONS = 2 * BANDS };
typedef double Flows[MOST_FEATURES][REGIONS][REGIONS];

static size_t region_of(const double *features, size_t i, size_t count)
{
    return (features[i] > -1) + (features[i] > 0) + (features[i] > 1) + (features[(i + 1) % count] > 0 ? BANDS : 0);
}

static Finding flows_read(Flows flows, const Specimen *specimen)
{
    Finding finding = {0};
    for (size_t i = 0; i < specimen->feature_count; i++)
        for (size_t from = 0; from < REGIONS; from++)
            for (size_t to = 0; to < from; to++) {
                const double forth = flows[i][from][to], back = flows[i][to][from];
                consider(&finding, fabs(forth - back) / sqrt(fmax(1, forth + back)), "flow in ",
                         specimen->feature_names[i], "");
            }
    return finding;
}

/* Each replicate is a few transitions from a fresh exact draw. Comparing its end with its own start cancels the noise
 * of the draw. A reversible kernel stays so when repeated. */
static void audit_short_runs(Rig *rig, double transitions, Audit *audit)
{
    enum { STEPS = 3 };
    const Specimen *specimen = rig->subject->specimen;
    const size_t count = specimen->feature_count;
    Features before = {0}, after = {0};
    Gauge changes = {0};
    Flows flows = {0};
    while (changes.count * STEPS < transitions) {
        rig_scatter(rig);
        rig_features(rig, before);
        rig_advance(rig, STEPS);
        rig_features(rig, after);
        for (int c = 0; c < RIG_CHAINS; c++) {
            Table change = {0};
            add_moments(change, after[c], 1);
            add_moments(change, before[c], -1);
            /* A parameter that stays put can still change in its last bits, on the way through a transform. */
            for (size_t i = 0; i < count; i++)
                for (size_t j = 0; j <= ALONE; j++)
                    change[i][j] = fabs(change[i][j]) < 1e-10 ? 0 : change[i][j];
            gauge_add(&changes, change);
            for (size_t i = 0; i < count; i++)
                flows[i][region_of(before[c], i, count)][region_of(after[c], i, count)]++;
        }
    }
    audit->findings[AUDIT_INVARIANCE] = gauge_read(&changes, specimen);
    if (rig->subject->kind == REVERSIBLE)
        audit->findings[AUDIT_BALANCE] = flows_read(flows, specimen);
}

/* Each chain is a replicate, so no estimate of autocorrelation is needed. */
static void audit_long_runs(Rig *rig, double transitions, Audit *audit)
{
    const Specimen *specimen = rig->subject->specimen;
    const int64_t length = transitions / RIG_CHAINS;
    g_autofree Table *means = g_new0(Table, RIG_CHAINS);
    g_autofree Table *products = g_new0(Table, RIG_CHAINS / 2);
    Features now = {0}, last = {0};
    rig_scatter(rig);
    if (rig->subject->kind == EXTENDED)
        rig_advance(rig, length / 3);
    rig_features(rig, now);
    for (int64_t step = 0; step < length; step++) {
        memcpy(last, now, sizeof last);
        rig_advance(rig, 1);
        rig_features(rig, now);
        for (int c = 0; c < RIG_CHAINS; c++) {
            add_moments(means[c], now[c], 1.0 / length);
            audit->moving += (fabs(now[c][1] - last[c][1]) > 1e-10) / transitions;
            for (size_t i = 0; c % 2 && i < specimen->feature_count; i++)
                products[c / 2][i][ALONE] += now[c][i] * now[c - 1][i] / length;
        }
    }
    Gauge within = {0}, between = {0};
    for (int c = 0; c < RIG_CHAINS; c++)
        gauge_add(&within, means[c]);
    for (int pair = 0; pair < RIG_CHAINS / 2; pair++)
        gauge_add(&between, products[pair]);
    audit->findings[AUDIT_MOMENTS] = gauge_read(&within, specimen);
    audit->findings[AUDIT_INDEPENDENCE] = gauge_read(&between, specimen);
    for (size_t i = 0; i < specimen->feature_count; i++)
        audit->variance_error = fmax(audit->variance_error, gauge_error(&within, i, i));
}

Audit audit_subject(const Subject *subject, double effort)
{
    g_autoptr(Rig) rig = rig_open(subject);
    Audit audit = {0};
    if (subject->kind != EXTENDED)
        audit_short_runs(rig, effort * subject->transitions, &audit);
    audit_long_runs(rig, effort * subject->transitions, &audit);
    return audit;
}
