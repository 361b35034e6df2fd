/* What BridgeStan would build from this program, with `scale` as the data's only number:
 *
 *     data { real scale; }
 *     parameters { real<lower=0> a; }
 *     model { a ~ normal(0, scale); }
 *     generated quantities { real u = uniform_rng(0, 1); } */
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/* For a build that differs in its generated quantities alone. */
#ifndef SHIFT
#define SHIFT 0
#endif

void *bs_model_construct(const char *data, unsigned seed, char **message)
{
    (void)seed;
    if (!strchr(data, ':')) {
        *message = strdup("variable does not exist; variable name=scale (in 'half.stan', line 1, column 7)\n");
        return NULL;
    }
    double *scale = malloc(sizeof *scale);
    *scale = strtod(strchr(data, ':') + 1, NULL);
    return scale;
}

void bs_model_destruct(void *model)
{
    free(model);
}

void bs_free_error_msg(char *message)
{
    free(message);
}

const char *bs_param_names(const void *model, bool transformed, bool generated)
{
    (void)model, (void)transformed;
    return generated ? "a,u" : "a";
}

const char *bs_param_unc_names(const void *model)
{
    (void)model;
    return "a";
}

int bs_param_constrain(const void *model, bool transformed, bool generated, const double *x, double *values, void *rng,
                       char **message)
{
    (void)model, (void)transformed, (void)message;
    values[0] = exp(x[0]);
    if (generated)
        values[1] = SHIFT + *(unsigned *)rng / 0x1p32;
    return 0;
}

int bs_param_unconstrain(const void *model, const double *values, double *x, char **message)
{
    (void)model, (void)message;
    x[0] = log(values[0]);
    return 0;
}

int bs_log_density_gradient(const void *model, bool propto, bool jacobian, const double *x, double *log_density,
                            double *gradient, char **message)
{
    (void)message;
    const double scale = *(const double *)model, z = exp(x[0]) / scale;
    *log_density = -z * z / 2 + (jacobian ? x[0] : 0) - (propto ? 0 : log(scale * sqrt(2 * M_PI)));
    gradient[0] = jacobian - z * z;
    return 0;
}

int bs_log_density(const void *model, bool propto, bool jacobian, const double *x, double *log_density, char **message)
{
    return bs_log_density_gradient(model, propto, jacobian, x, log_density, &(double){0}, message);
}

void *bs_rng_construct(unsigned seed, char **message)
{
    (void)message;
    unsigned *rng = malloc(sizeof *rng);
    *rng = seed;
    return rng;
}

void bs_rng_destruct(void *rng)
{
    free(rng);
}

int bs_set_print_callback(void (*print)(const char *text, size_t length), char **message)
{
    (void)print, (void)message;
    return 0;
}
