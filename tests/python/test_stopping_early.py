"""Signals and time limits, and the call that continues the run."""

import math
import signal
import sys
import warnings

import numpy as np
import pytest
from normal_model import NORMAL, QUICK, by_name, check_mean, check_normal

import mcmc_mpi
from mcmc_mpi import _likelihood


@pytest.mark.parametrize(
    ("before", "rounded", "edited"),
    [
        (lambda a: 2459000 + a, lambda a: 2459000 + a + 1e-5, lambda a: 2459000.5 + a),
        (lambda a: 1126259642 + a / 100, lambda a: (1126259642 + a / 100) * (1 + 1e-15), lambda a: 1126259642 + a / 50),
        (lambda a: 2459000.0, lambda a: 2459000 * (1 + 1e-11), lambda a: 2459000.5),
        (lambda a: math.exp(8 * a), lambda a: float(np.float32(math.exp(8 * a))), lambda a: math.exp(8 * a) + 1e3),
    ],
)
def test_an_edit_of_a_derived_quantity_is_told_from_rounding(before, rounded, edited):
    def sample(derive):
        return mcmc_mpi.sample(lambda a, b: (by_name(a, b), {"t": derive(a)}), NORMAL, output="fit.h5", **QUICK)

    assert sample(before).calls == sample(rounded).calls
    with pytest.raises(mcmc_mpi.BadInput, match="has changed. t was"):
        sample(edited)


def interrupting(number, after):
    calls = []

    def loglike(a, b):
        calls.append(a)
        if len(calls) == after:
            signal.raise_signal(number)
        return by_name(a, b)

    return loglike, calls


@pytest.mark.parametrize(
    ("number", "raised", "output"),
    [(signal.SIGINT, KeyboardInterrupt, None), (signal.SIGTERM, mcmc_mpi.Stopped, "fit.h5")],
)
def test_a_signal_saves_the_run_and_the_same_call_continues(number, raised, output):
    options = {"seed": 1, "method": "metropolis", "ess": 3000}
    whole = mcmc_mpi.sample(by_name, NORMAL, **options)
    loglike, calls = interrupting(number, after=whole.calls // 2)
    with pytest.raises(raised):
        mcmc_mpi.sample(loglike, NORMAL, output=output, **options)
    assert len(calls) < 0.9 * whole.calls
    run = mcmc_mpi.sample(loglike, NORMAL, output=output, **options)
    assert np.array_equal(run.draws["a"], whole.draws["a"]) and len(calls) < 1.1 * whole.calls


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_warning_during_the_trial_call_is_a_stop(python, ranks):
    loglike = "lambda a: signal.raise_signal(signal.SIGUSR1) or 0"
    python(
        "-c", f"import mcmc_mpi, signal; mcmc_mpi.sample({loglike}, dict(a='normal(0, 1)'), ranks={ranks})", expect=75
    )


def test_unnamed_runs_of_other_data_wait_side_by_side():
    def sample(centre, stop_at=None):
        loglike, calls = interrupting(signal.SIGINT, stop_at)
        return mcmc_mpi.sample(lambda a, b: loglike(a - centre, b), NORMAL, seed=1, method="metropolis"), len(calls)

    for centre in 4, 2:
        with pytest.raises(KeyboardInterrupt):
            sample(centre, stop_at=5000)
    check_normal(sample(0)[0])
    for centre in 4, 2:
        run, calls = sample(centre)
        check_mean(run.draws["a"], (1 + centre) / 2, 0.5**0.5)
        assert calls < run.calls - 4000


@pytest.mark.parametrize("stop_at", [3, 12])
def test_a_run_that_was_stopped_at_its_starts_knows_its_likelihood(stop_at):
    loglike, _ = interrupting(signal.SIGTERM, stop_at)
    with pytest.raises(mcmc_mpi.Stopped):
        mcmc_mpi.sample(loglike, NORMAL, seed=1, output="fit.h5")
    with pytest.raises(mcmc_mpi.BadInput, match="likelihood has changed"):
        mcmc_mpi.sample(lambda a, b: by_name(b, a), NORMAL, seed=1, output="fit.h5")
    check_normal(mcmc_mpi.sample(by_name, NORMAL, seed=1, output="fit.h5"))


def test_a_second_ctrl_c_leaves_the_call():
    def loglike(a, b):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGINT)
        pytest.fail("the call went on")

    with pytest.raises(KeyboardInterrupt):
        mcmc_mpi.sample(loglike, NORMAL, derived=[], output="fit.h5")


def test_ctrl_c_between_calls_ends_maximize():
    def interrupt_on_entry(frame, event, _):
        if event == "call" and frame.f_code is _likelihood.Server.serve.__code__:
            raise KeyboardInterrupt

    sys.setprofile(interrupt_on_entry)  # an exception removes it
    with pytest.raises(KeyboardInterrupt):
        mcmc_mpi.maximize(by_name, NORMAL)


def test_a_time_limit_of_ones_own_returns_what_there_is():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run = mcmc_mpi.sample(by_name, NORMAL, ess=1e9, max_time=0.5, output="fit.h5")
    assert not run.converged and "time is up" in str(caught[0].message)


def test_a_time_limit_in_the_config_is_ones_own_too(mcmc):
    config = mcmc.write("fit.ini", "[params]\na = normal(0, 1)\n[stop]\ness = 1e9\nmax_time = 0.1")
    with pytest.warns(mcmc_mpi.ConvergenceWarning, match="time is up"):
        assert not mcmc_mpi.sample(lambda a: -a * a, config=config).converged


def test_the_host_keeps_its_signals_and_can_still_launch(python):
    script = """if True:
        import ctypes, os, mcmc_mpi
        def handlers():
            actions = [ctypes.create_string_buffer(256) for _ in range(32)]
            for number, action in enumerate(actions):
                ctypes.CDLL(None).sigaction(number, None, action)
            return [action.raw[:8] for action in actions]
        before = handlers()
        mcmc_mpi.sample(lambda a: 0, {"a": "normal(0, 1)"}, progress=False)
        mcmc_mpi.sample(lambda a: 0, {"a": "normal(0, 1)"}, progress=False, ranks=2)
        assert handlers() == before
        assert os.system("mpirun -n 1 true") == 0
    """
    assert python("-c", script).stderr == ""
