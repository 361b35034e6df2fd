"""A binary black hole injection in bilby, beside dynesty. It needs bilby[gw], and mcmc_mpi installed:

python tests/bench/bench_bilby.py mcmc_mpi | dynesty | compare [--all-parameters] [--max-time SECONDS]

Eight parameters are free, with the phase marginalised and the sky position known; or all fifteen.
"""

import argparse
import time

import bilby
import numpy as np
from scipy import stats

INJECTION = {
    **{"chirp_mass": 35.0, "mass_ratio": 0.8, "luminosity_distance": 2500.0, "theta_jn": 0.4, "psi": 2.659},
    **{"phase": 1.3, "geocent_time": 1126259642.413, "ra": 1.375, "dec": -1.2108},
}
ALIGNED = {"chi_1": 0.2, "chi_2": 0.1}
PRECESSING = {"a_1": 0.4, "a_2": 0.3, "tilt_1": 0.5, "tilt_2": 1.0, "phi_12": 1.7, "phi_jl": 0.3}
DURATION, RATE = 2, 512
DYNESTY = {"nlive": 300, "sample": "acceptance-walk", "naccept": 20, "dlogz": 1, "check_point_plot": False}


class Counted(bilby.gw.GravitationalWaveTransient):
    calls = 0

    def log_likelihood_ratio(self, parameters):
        self.calls += 1
        return super().log_likelihood_ratio(parameters=parameters)


def make_problem(all_parameters):
    bilby.core.utils.random.seed(1)
    truth = INJECTION | (PRECESSING if all_parameters else ALIGNED)
    waveforms = bilby.gw.WaveformGenerator(
        duration=DURATION,
        sampling_frequency=RATE,
        frequency_domain_source_model=bilby.gw.source.lal_binary_black_hole,
        waveform_arguments={
            "waveform_approximant": "IMRPhenomPv2" if all_parameters else "IMRPhenomD",
            "reference_frequency": 50,
            "minimum_frequency": 20,
        },
    )
    detectors = bilby.gw.detector.InterferometerList(["H1", "L1"])
    detectors.set_strain_data_from_power_spectral_densities(RATE, DURATION, truth["geocent_time"] - DURATION + 0.5)
    detectors.inject_signal(waveform_generator=waveforms, parameters=truth, raise_error=False)
    priors = bilby.gw.prior.BBHPriorDict(aligned_spin=not all_parameters)
    priors["geocent_time"] = bilby.core.prior.Uniform(truth["geocent_time"] - 0.1, truth["geocent_time"] + 0.1)
    if not all_parameters:
        priors.update(ra=truth["ra"], dec=truth["dec"])
        priors.update({name: bilby.core.prior.Uniform(-0.9, 0.9, name) for name in ALIGNED})
    return Counted(detectors, waveforms, priors=priors, phase_marginalization=not all_parameters), priors


def compare():
    ours, theirs = (bilby.read_in_result(outdir="outdir", label=label) for label in ("mcmc_mpi", "dynesty"))
    for result in ours, theirs:
        print(f"{result.label}: ln B = {result.log_bayes_factor:.2f} +- {result.log_evidence_err:.2f}")
    for name in ours.search_parameter_keys:
        a, b = ours.posterior[name], theirs.posterior[name]
        shift, distance = (a.mean() - b.mean()) / b.std(), stats.ks_2samp(a, b).statistic
        print(f"{name}: means {shift:+.2f} sd apart, ratio of sds {np.std(a) / np.std(b):.2f}, KS {distance:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sampler", choices=["mcmc_mpi", "dynesty", "compare"])
    parser.add_argument("--all-parameters", action="store_true")
    parser.add_argument("--max-time", type=float)
    arguments = parser.parse_args()
    if arguments.sampler == "compare":
        return compare()
    likelihood, priors = make_problem(arguments.all_parameters)
    options = DYNESTY if arguments.sampler == "dynesty" else {"max_time": arguments.max_time}
    label = arguments.sampler + "_all" * arguments.all_parameters
    try:
        bilby.run_sampler(likelihood, priors, sampler=arguments.sampler, label=label, seed=1, **options)
    finally:
        print(f"{likelihood.calls} likelihood calls in {time.process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
