/* Flat w0-wa cosmology against the baryon acoustic distances of DESI DR2 (DESI Collaboration, arXiv:2503.14738).
 * Distances are in units of the sound horizon r_d. */
#include <math.h>

/* The nearest tracer measures only the volume-averaged distance D_V. */
static const double near_z = 0.295, near_dv = 7.942, near_error = 0.075;

static const struct {
    double z, dm, dm_error, dh, dh_error, correlation;
} tracers[] = {
    {0.510, 13.588, 0.167, 21.863, 0.425, -0.459}, {0.706, 17.351, 0.177, 19.455, 0.330, -0.404},
    {0.934, 21.576, 0.152, 17.641, 0.193, -0.416}, {1.321, 27.601, 0.318, 14.176, 0.221, -0.434},
    {1.484, 30.512, 0.760, 12.817, 0.516, -0.500}, {2.330, 38.988, 0.531, 8.632, 0.101, -0.431},
};

/* D_H = c / H(z). theta is omega_m, h r_d in Mpc, w0, wa. */
static double hubble_distance(const double *theta, double z)
{
    const double omega_m = theta[0], h_rd = theta[1], w0 = theta[2], wa = theta[3];
    const double dark_energy = exp(3 * (1 + w0 + wa) * log1p(z) - 3 * wa * z / (1 + z));
    return 2997.92458 / h_rd / sqrt(omega_m * (1 + z) * (1 + z) * (1 + z) + (1 - omega_m) * dark_energy);
}

/* What D_M gains between two redshifts, by three-point Gauss-Legendre quadrature. */
static double comoving_step(const double *theta, double from, double to)
{
    const double middle = (from + to) / 2, half = (to - from) / 2, offset = sqrt(0.6) * half;
    const double sides = hubble_distance(theta, middle - offset) + hubble_distance(theta, middle + offset);
    return half * (5 * sides + 8 * hubble_distance(theta, middle)) / 9;
}

double mcmc_loglike(void *state, const double *theta, double *derived)
{
    (void)state;
    (void)derived;
    double z = near_z, dm = comoving_step(theta, 0, z);
    double chi2 = pow((cbrt(z * dm * dm * hubble_distance(theta, z)) - near_dv) / near_error, 2);
    for (unsigned i = 0; i < sizeof tracers / sizeof *tracers; i++) {
        dm += comoving_step(theta, z, tracers[i].z);
        z = tracers[i].z;
        const double a = (dm - tracers[i].dm) / tracers[i].dm_error;
        const double b = (hubble_distance(theta, z) - tracers[i].dh) / tracers[i].dh_error;
        const double r = tracers[i].correlation;
        chi2 += (a * a - 2 * r * a * b + b * b) / (1 - r * r);
    }
    return -chi2 / 2;
}
