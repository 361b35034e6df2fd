#include "check/forecast.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#include "method/fitted/warmup.h"

/* As runs on test posteriors have needed. */
enum {
    STEPS_PER_EFFECTIVE_DRAW = 3, /* without trajectories; with them it is about 1 */
    FEWEST_DRAWS = 50,
    WARMUP_NUMBERS = 300000, /* stored for all chains together, */
    FEWEST_WARMUP_DRAWS = 60,
    STATISTICS = 9,          /* the sampler's own columns, and the checksum */
    TRAJECTORY_VECTORS = 50, /* that a chain of NUTS holds, each as long as theta */
    SAMPLE_VECTORS = 20,     /* that a chain gathers for the warm-up */
    BATCH_ROWS = 64,         /* of moments, for the stopping rule */
    MATRICES = 20,           /* that a warm-up without trajectories holds, each dim by dim */
};

/* MPI itself, and the buffers for writing and reading draws. */
static const double MPI_BYTES = 20e6, BUFFER_BYTES = 60e6;

/* Of its stores, while it refits or saves. */
static const double FIT_COPIES = 2;

/* The bound that store/extents.c keeps to. */
static const double PEAK_COPIES = 3, PEAK_SPARE_BYTES = 50e6;

static double bytes_used(int who)
{
    struct rusage usage = {0};
    getrusage(who, &usage);
    return 1024 * (double)usage.ru_maxrss;
}

Forecast forecast_run(const MethodContext *context, bool with_trajectories)
{
    const Settings *settings = context->settings;
    const double chains = context->chains, dim = (double)context->target->dim, number = sizeof(double);
    const double columns = (double)context->target->schema->column_count + STATISTICS;
    const double steps = with_trajectories ? 1 : STEPS_PER_EFFECTIVE_DRAW;
    const double likely = method_effective_draws(context) / chains * fmax(1, steps / (double)settings->run.thin);
    const double draws =
        fmin(fmax(fmax(likely, FEWEST_DRAWS), (double)settings->stop.min_draws), (double)settings->stop.max_draws);
    const double scratch = with_trajectories ? number * TRAJECTORY_VECTORS * dim : 0;
    const double warmup = fmax(WARMUP_NUMBERS, FEWEST_WARMUP_DRAWS * chains * columns);
    const bool is_fitted = !with_trajectories && settings->sampler.method != METHOD_METROPOLIS;
    const FittedBytes fit = is_fitted ? fitted_most_bytes(context->target) : (FittedBytes){0};
    const double file = number * (draws * chains * columns + warmup) + chains * scratch + fit.kept;
    const ExpectedCalls calls = method_expected_calls(context, with_trajectories);
    return (Forecast){
        .calls = calls.warmup + calls.sampling,
        .file_bytes = file,
        .disk_bytes = PEAK_COPIES * (file + fit.passing) + PEAK_SPARE_BYTES,
        .rank_bytes = bytes_used(RUSAGE_SELF) + MPI_BYTES + fmin(file, BUFFER_BYTES),
        .chain_bytes = 2 * scratch + number * (SAMPLE_VECTORS * dim + BATCH_ROWS * columns),
        .leader_bytes = number * (chains * SAMPLE_VECTORS * dim + (with_trajectories ? 0 : MATRICES * dim * dim)) +
                        FIT_COPIES * fit.kept + fit.passing,
    };
}

double forecast_free_bytes(const char *path)
{
    g_autofree char *folder = g_path_get_dirname(path);
    struct statvfs about;
    return statvfs(folder, &about) == 0 ? (double)about.f_bavail * (double)about.f_frsize : INFINITY;
}
