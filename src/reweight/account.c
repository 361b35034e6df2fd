/* What a reweighted file says of itself. */
#include "base/clock.h"
#include "plugin/plugins.h"
#include "reweight/internal.h"
#include "run/record.h"

/* The chains had mixed already, so what remains to ask is whether enough effective draws are left (Vehtari and others
 * 2021). */
static const double ENOUGH_ESS = 400;

json_t *job_provenance(const Job *job)
{
    const json_t *old = job->source->provenance;
    g_autofree char *path = g_filename_display_name(job->source->path);
    json_t *provenance = record_provenance(job->config, job->target, job->seed);
    const json_int_t thin = json_integer_value(json_object_get(old, "thin")) * (json_int_t)job->source->thin;
    json_object_set_new(provenance, "thin", json_integer(thin));
    json_object_set_new(provenance, "reweighted_from",
                        json_pack("{s:s, s:O?, s:O?}", "path", path, "seed", json_object_get(old, "seed"), "created",
                                  json_object_get(old, "created")));
    return provenance;
}

static bool had_joint_prior(const Source *source)
{
    return json_object_get(json_object_get(source->provenance, "fingerprint"), "prior");
}

static json_t *evidence(const Job *job)
{
    const json_t *old = json_object_get(job->source->record, "log_evidence");
    const double value = json_to_double(json_object_get(old, "value")) + job->weights.log_mean;
    const double error = hypot(json_to_double(json_object_get(old, "error")), job->weights.log_mean_error);
    /* Beyond this shape the weights have no variance. */
    const double finite_variance = 0.5;
    const char *reason = isfinite(value + error) ? NULL : "the run that was reweighted has none";
    if (job->weights.pareto_shape > finite_variance)
        reason = "the weights are too uneven for an error to be given";
    if (job->target->has_joint_prior || had_joint_prior(job->source))
        reason = "reweighting does not normalise the terms of [prior]";
    for (size_t i = 0; i < job->target->dim; i++)
        reason = job->target->improper[i] ? "the prior is improper" : reason;
    return reason ? json_pack("{s:s}", "reason", reason)
                  : json_pack("{s:f, s:f, s:s}", "value", value, "error", error, "method", "reweighting");
}

static json_t *reused_plugins(const Job *job)
{
    json_t *names = json_array();
    for (size_t p = 0; job->target->plugins && p < plugins_count(job->target->plugins); p++)
        if (job->reuse.columns[p] >= 0)
            json_array_append_new(names, json_string(plugins_section(job->target->plugins, p)->name));
    return names;
}

/* The old run has no draws where it rejected points, so those holes are in the new posterior too. */
static json_t *rejected(const Job *job)
{
    static const char *const keys[OUTCOME_COUNT] = {
        [OUTCOME_NAN] = "nan", [OUTCOME_CRASHED] = "crashed", [OUTCOME_TIMED_OUT] = "timed_out"};
    const json_t *old = json_object_get(job->source->record, "rejected");
    json_t *counts = json_pack("{s:[]}", "points");
    for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
        if (keys[outcome])
            json_object_set_new(counts, keys[outcome],
                                json_integer(json_integer_value(json_object_get(old, keys[outcome])) +
                                             job->scores.tally.outcomes[outcome]));
    return counts;
}

/* The run's, in the new order of the parameters; NULL if it has none. */
static json_t *walls(const Source *source)
{
    const json_t *old = json_object_get(source->record, "walls");
    json_t *new = old ? json_array() : NULL;
    for (size_t w = 0; w < json_array_size(old); w++) {
        json_t *theta = json_array();
        for (size_t i = 0; i < source->dim; i++)
            json_array_append(theta, json_array_get(json_array_get(old, w), source->places[i]));
        json_array_append_new(new, theta);
    }
    return new;
}

json_t *job_record(const Job *job)
{
    const Weights *weights = &job->weights;
    json_t *record =
        json_pack("{s:s, s:s, s:s, s:i, s:I, s:i, s:[], s:o, s:o, s:{s:o, s:f, s:f, s:f, s:o}}", "state", "running",
                  "method", "reweight", "phase", "reweight", "ranks", job->comm->team.size, "calls",
                  (json_int_t)tally_calls(&job->scores.tally), "warmup_calls", 0, "notes", "rejected", rejected(job),
                  "log_evidence", evidence(job), "weights", "pareto_k", json_from_double(weights->pareto_shape), "ess",
                  weights->ess, "log_mean", weights->log_mean, "log_mean_error", weights->log_mean_error, "reused",
                  reused_plugins(job));
    json_object_set_new(record, "walls", walls(job->source));
    g_autofree char *path = g_filename_display_name(job->source->path);
    g_autofree char *shape =
        isfinite(weights->pareto_shape) ? g_strdup_printf(" (Pareto k %.2f)", weights->pareto_shape) : g_strdup("");
    method_note(record, "These draws were resampled from %s by importance weights%s, so they cover only its region.",
                path, shape);
    return record;
}

static Worst find_worst(const Job *job, const Estimate *estimates)
{
    Assessment assessment = assessment_none();

    assessment_confirm(&assessment, job->target, estimates);
    return assessment.confirmed;
}

void job_conclude(const Job *job, Reweighted *result, json_t *record)
{
    const Worst worst = find_worst(job, result->estimates);
    const StopSettings *stop = &job->config->settings.stop;

    const double ess = fmin(stop->ess, ENOUGH_ESS), rhat = stop->rhat;
    const bool enough = worst.ess >= ess && worst.rhat <= rhat;
    g_autofree char *from = g_filename_display_name(job->source->path);
    g_autofree char *to = g_filename_display_name(job->request->output);
    GString *message = g_string_new(NULL);
    g_string_printf(message, "Reweighted %s into %s: ESS %.0f, R-hat %.3f", from, to, worst.ess, worst.rhat);
    if (isfinite(job->weights.pareto_shape))
        g_string_append_printf(message, ", Pareto k %.2f", job->weights.pareto_shape);
    g_string_append_c(message, '.');
    if (!enough)
        g_string_append_printf(message,
                               "\nNot converged: that needs an ESS of %.0f and an R-hat under %g. %s, and reweight "
                               "again.",
                               ess, rhat,
                               job->source->thin > 1 ? "Thin less, or continue the run with a higher `ess` in [stop]"
                                                     : "Continue the run with a higher `ess` in [stop]");
    result->status = enough ? EXIT_DONE : EXIT_NOT_CONVERGED;
    result->message = g_string_free(message, FALSE);
    g_autoptr(json_t) ending =
        json_pack("{s:s, s:s, s:o, s:o, s:f, s:{s:f, s:f}}", "state", enough ? "converged" : "not_converged", "message",
                  result->message, "rhat", json_from_double(worst.rhat), "ess", json_from_double(worst.ess), "seconds",
                  clock_seconds() - job->began, "stop", "rhat", rhat, "ess", ess);
    json_object_update(record, ending);
}
