// desi.c in C++. The distances are DESI DR2's (DESI Collaboration, arXiv:2503.14738), over the sound horizon r_d.
#include <cmath>
#include <vector>

#include <mcmc/plugin.h> // gives mcmc_loglike its C linkage

namespace
{

struct Tracer {
    double z, dm, dm_error, dh, dh_error, correlation;
};

const double near_z = 0.295, near_dv = 7.942, near_error = 0.075;
const std::vector<Tracer> tracers = {
    {0.510, 13.588, 0.167, 21.863, 0.425, -0.459}, {0.706, 17.351, 0.177, 19.455, 0.330, -0.404},
    {0.934, 21.576, 0.152, 17.641, 0.193, -0.416}, {1.321, 27.601, 0.318, 14.176, 0.221, -0.434},
    {1.484, 30.512, 0.760, 12.817, 0.516, -0.500}, {2.330, 38.988, 0.531, 8.632, 0.101, -0.431},
};

struct Cosmology {
    double omega_m, h_rd, w0, wa;

    double hubble_distance(double z) const
    {
        const double dark_energy = std::exp(3 * (1 + w0 + wa) * std::log1p(z) - 3 * wa * z / (1 + z));
        return 2997.92458 / h_rd / std::sqrt(omega_m * std::pow(1 + z, 3) + (1 - omega_m) * dark_energy);
    }

    // Three-point Gauss-Legendre quadrature.
    double comoving_step(double from, double to) const
    {
        const double middle = (from + to) / 2, half = (to - from) / 2, offset = std::sqrt(0.6) * half;
        const double sides = hubble_distance(middle - offset) + hubble_distance(middle + offset);
        return half * (5 * sides + 8 * hubble_distance(middle)) / 9;
    }
};

} // namespace

double mcmc_loglike(void *, const double *theta, double *)
{
    const Cosmology model{theta[0], theta[1], theta[2], theta[3]};
    double z = near_z, dm = model.comoving_step(0, z);
    double chi2 = std::pow((std::cbrt(z * dm * dm * model.hubble_distance(z)) - near_dv) / near_error, 2);
    for (const Tracer &tracer : tracers) {
        dm += model.comoving_step(z, tracer.z);
        z = tracer.z;
        const double a = (dm - tracer.dm) / tracer.dm_error;
        const double b = (model.hubble_distance(z) - tracer.dh) / tracer.dh_error;
        const double r = tracer.correlation;
        chi2 += (a * a - 2 * r * a * b + b * b) / (1 - r * r);
    }
    return -chi2 / 2;
}
