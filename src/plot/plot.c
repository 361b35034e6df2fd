#include "plot/plot.h"

#include "plot/figure.h"

const PlotKind *plot_kind_find(const char *name, GError **error)
{
    static const PlotKind *const kinds[] = {&plot_trace,    &plot_corner,   &plot_scatter, &plot_marginal,
                                            &plot_autocorr, &plot_progress, &plot_band};
    g_autoptr(GString) known = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        if (g_str_equal(kinds[i]->name, name))
            return kinds[i];
        g_string_append_printf(known, "%s%s", i ? ", " : "", kinds[i]->name);
    }
    fail_input(error, "there is no plot called '%s'; the kinds are %s", name, known->str);
    return NULL;
}

GBytes *plot_render(const PlotKind *kind, const PlotRequest *request, GError **error)
{
    if (kind == &plot_trace && request->run_count == 1 && !request->runs[0]->rows[DRAWS_WARMUP].count &&
        !request->runs[0]->rows[DRAWS_POSTERIOR].count && plot_has_course(request->runs[0]))
        kind = &plot_course;
    for (size_t r = 0; kind != &plot_course && r < request->run_count; r++) {
        const Samples *run = request->runs[r];
        if (!(kind->warmup && run->rows[DRAWS_WARMUP].count) && !samples_require_draws(run, error))
            return NULL;
    }
    g_autoptr(Figure) figure = figure_new(kind, request, error);
    return figure && kind->draw(figure, error) ? canvas_finish(figure->canvas, error) : NULL;
}

bool plot_save(const char *path, GBytes *contents, GError **error)
{
    gsize size = 0;
    const char *data = g_bytes_get_data(contents, &size);
    g_autoptr(GError) cause = NULL;
    if (g_file_set_contents_full(path, data, (gssize)size, G_FILE_SET_CONTENTS_CONSISTENT, 0666, &cause))
        return true;
    const bool disk = cause->code == G_FILE_ERROR_NOSPC || cause->code == G_FILE_ERROR_IO;
    g_set_error(error, MCMC_ERROR, disk ? EXIT_FAILED : EXIT_BAD_INPUT, "cannot write %s: %s", path, cause->message);
    return false;
}
