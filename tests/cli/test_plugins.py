"""Plugins in each language, mostly through `check --at`, which evaluates one point."""

import math
import subprocess
import sys

import h5py
import numpy as np
import pytest

LANGUAGES = ["desi.c", "desi.cpp", "desi.f90", "desi.py"]
TWO_PARAMETERS = "[params]\na = normal(0, 1)\nb[2] = normal(0, 1)\n"
POINT = "a = 0.5, b[1] = 2, b[2] = -3"


@pytest.fixture
def mcmc(mcmc):
    mcmc.environment["PATH"] = f"{sys.prefix}/bin:{mcmc.environment['PATH']}"
    return mcmc


def values_at(mcmc, config, point=POINT, settings=None):
    lines = mcmc.run("check", config, "--at", point, settings=settings).stdout.splitlines()
    return {name: float(value) for name, value in (line.rsplit(" = ", 1) for line in lines)}


def test_desi_gives_one_posterior_in_every_language(mcmc):
    config = mcmc.root / "configs/desi_bao/lcdm.ini"
    densities = []
    for file in LANGUAGES:
        mcmc.run(config, "-o", f"{file}.h5", settings={"plugin.file": file, "run.seed": 1})
        with h5py.File(mcmc.folder / f"{file}.h5") as run:
            for name, published, sd in [("omega_m", 0.2975, 0.0086), ("h_rd", 101.54, 0.73)]:
                draws = run["posterior"][name][:]
                # Four standard errors at an ESS of 1000, and as much again for the rounding of the published table.
                assert draws.mean() == pytest.approx(published, abs=8 * sd / math.sqrt(1000))
                assert draws.std() == pytest.approx(sd, rel=8 / math.sqrt(2000))
        point = "omega_m = 0.35, h_rd = 95, w0 = -0.5, wa = -1.7"
        densities.append(values_at(mcmc, config.with_name("w0wa.ini"), point, {"plugin.file": file})["log_likelihood"])
    assert densities == pytest.approx([densities[0]] * 4, rel=1e-11)


FULL_PLUGINS = {
    "full.c": """
        #include <mcmc/plugin.h>
        #include <stdlib.h>
        #include <string.h>
        static double offset;
        int mcmc_open(const mcmc_setup *setup, void **state) {
            if (setup->param_count != 3 || strcmp(setup->param_names[2], "b[2]") || setup->data(setup, "absent"))
                return setup->fail(setup, "wrong names");
            const mcmc_array *kind = setup->data(setup, "kind");
            offset = atof(setup->option(setup, "shift")) + setup->data(setup, "points.y")->values[1];
            *state = &offset;
            return strcmp(kind->levels[(int)kind->values[0]], "pear");
        }
        double mcmc_loglike(void *state, const double *t, double *derived) {
            derived[0] = *(double *)state;
            return -t[0] * t[0] + t[1] * t[2];
        }
        double mcmc_loglike_grad(void *state, const double *t, double *derived, double *gradient) {
            gradient[0] = -2 * t[0], gradient[1] = t[2], gradient[2] = t[1];
            return mcmc_loglike(state, t, derived);
        }""",
    "full.f90": """
        module full
          use mcmc_plugin
          implicit none
          real(c_double) :: offset
        contains
          integer(c_int) function mcmc_open(setup, state) bind(c)
            type(mcmc_setup), intent(in) :: setup
            type(c_ptr), intent(inout) :: state
            character(:), allocatable :: shift
            real(c_double), pointer :: y(:)
            shift = mcmc_option(setup, 'shift')
            read (shift, *) offset
            y => mcmc_data(setup, 'y')
            offset = offset + y(2)
            mcmc_open = 0
            if (mcmc_param_name(setup, 3) /= 'b[2]') mcmc_open = mcmc_fail(setup, 'wrong names')
            if (mcmc_impossible >= -huge(1d0)) mcmc_open = mcmc_fail(setup, 'finite')
          end function
          real(c_double) function mcmc_loglike(state, t, derived) bind(c)
            type(c_ptr), value :: state
            real(c_double) :: t(3), derived(1)
            derived(1) = offset
            mcmc_loglike = -t(1)**2 + t(2) * t(3)
          end function
          real(c_double) function mcmc_loglike_grad(state, t, derived, gradient) bind(c)
            type(c_ptr), value :: state
            real(c_double) :: t(3), derived(1), gradient(3)
            gradient = [-2 * t(1), t(3), t(2)]
            mcmc_loglike_grad = mcmc_loglike(state, t, derived)
          end function
        end module""",
    "full.py": """
        def setup(shift, y, kind):
            print("set up", end="")
            assert kind[0] == "pear"
            return shift + y[1]
        def loglike(b, a, state):
            print("x" * 100)
            return -a * a + b[0] * b[1], {"offset": state}
        def loglike_grad(b, a, state):
            return -a * a + b[0] * b[1], [b[::-1], -2 * a], [state]""",
}


@pytest.mark.parametrize(
    ("file", "on_error"), [("full.c", "stop"), ("full.c", "reject"), ("full.f90", "stop"), ("full.py", "stop")]
)
def test_options_data_derived_values_and_gradients(mcmc, file, on_error):
    mcmc.write(file, FULL_PLUGINS[file])
    mcmc.write("points.csv", "kind,y\npear,1\napple,20\n")
    section = f"[plugin]\nfile = {file}\nshift = 0.25\nderived = offset\non_error = {on_error}\n"
    config = mcmc.write("fit.ini", f"[data]\npoints = points.csv\n{TWO_PARAMETERS}{section}")
    values = values_at(mcmc, config)
    assert (values["log_likelihood"], values["offset"]) == (-6.25, 20.25)
    assert [values[f"gradient for {name}"] for name in ("a", "b[1]", "b[2]")] == pytest.approx([-1.5, -5, 5])
    assert "did you mean `shift`" in mcmc.run("check", config, settings={"plugin.shiftt": 1}, expect=2).stderr


def test_flags_sources_and_libraries(mcmc):
    mcmc.write("my model/include/scale.h", "#define SCALE (BASE + 1)\n")
    mcmc.write("my model/helper.c", "double helper(void) { return 10; }\n")
    mcmc.write(
        "my model/like.c",
        """
        #include <scale.h>
        double helper(void), archived(void), cblas_ddot(void);
        double mcmc_loglike(void) { return SCALE + helper() + archived() + cblas_ddot(); }
        """,
    )
    folder = mcmc.folder / "my model"

    def build(name, text, command):
        mcmc.write(f"my model/lib/{name}.c", text)
        subprocess.run(command, shell=True, cwd=folder / "lib", check=True)

    archive = "cc -fPIC -c archived.c && ar rcs libarchived.a archived.o"
    build("archived", "double archived(void) { return 100; }", archive)
    build("blas", "double cblas_ddot(void) { return 1000; }", "cc -fPIC -shared blas.c -o libmyblas.so")
    section = "file = like.c\nflags = -DBASE=1 -I include\nsources = helper.c\nlibraries = -Llib -larchived -lmyblas\n"
    config = mcmc.write("my model/fit.ini", f"{TWO_PARAMETERS}[plugin]\n{section}")
    # A sanitizer's allocator rules out the binding that keeps the plugin's BLAS from ours, so use a worker there.
    settings = {"plugin.on_error": "reject"} if b"__asan_init" in mcmc.program.read_bytes() else {}
    assert values_at(mcmc, config, settings=settings)["log_likelihood"] == 1112
    build("archived", "double archived(void) { return 200; }", archive)
    assert values_at(mcmc, config, settings=settings)["log_likelihood"] == 1212


def test_old_fortran_behind_a_c_wrapper(mcmc):
    (mcmc.folder / "old.f").write_text(
        "C     see data/*.dat\n      SUBROUTINE SOLVE(X)\n      REAL*8 X\n      X = 2*X\n      END\n"
    )
    mcmc.write("like.c", "void solve_(double *); double mcmc_loglike(void *s, double *t) { solve_(t); return *t; }")
    config = mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = like.c\nsources = old.f")
    values = values_at(mcmc, config)
    assert (values["a"], values["log_likelihood"]) == (0.5, 1)


@pytest.mark.parametrize("on_error", ["stop", "reject"])
def test_a_ready_made_library_is_closed_and_destroyed(mcmc, on_error):
    mcmc.write(
        "like.c",
        """
        #include <math.h>
        #include <stdio.h>
        double mcmc_loglike(void *s, const double *t, double *d) { return log2(t[1]); }
        void mcmc_close(void *state) { fputs("closed\\n", stderr); }
        __attribute__((destructor)) static void end(void) { fputs("destroyed\\n", stderr); }
        """,
    )
    subprocess.run(["cc", "-shared", "-fPIC", "like.c", "-o", "like.so"], cwd=mcmc.folder, check=True)
    config = mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = like.so\non_error = {on_error}\n")
    done = mcmc.run("check", config, "--at", POINT)
    assert "log_likelihood = 1\n" in done.stdout
    assert done.stderr == "closed\ndestroyed\n"


def test_one_language_provides_for_another(mcmc):
    mcmc.write(
        "theory.c",
        """
        double mcmc_loglike(void *state, const double *theta, double *out) {
            for (int i = 0; i < 50000; i++) out[1 + i] = theta[0] * i;
            out[0] = 7, out[50001] = 3;
            return 0;
        }""",
    )
    mcmc.write("like.py", "def loglike(b, spectrum, age):\n    return b[0] * spectrum[-1] + age, [spectrum[:2] + 1]")
    mcmc.write("last.py", "def loglike(pair):\n    return pair[1]")
    config = mcmc.write(
        "fit.ini",
        f"{TWO_PARAMETERS}[plugin last]\nfile = last.py\nparams =\nneeds = like\n"
        "[plugin like]\nfile = like.py\nparams = b\nneeds = theory\nprovides = pair[2]\n"
        "[plugin theory]\nfile = theory.c\nparams = a\nderived = seven\nprovides = spectrum[50000], age\n",
    )
    values = values_at(mcmc, config)
    assert [values[name] for name in ("seven", "log_likelihood_like", "log_likelihood_last")] == [7, 50002, 1.5]


def test_a_vectorised_plugin_gives_the_same_draws(mcmc):
    mcmc.write("one.py", "def loglike(a, b):\n    return -a * a - b[0] * b[0], {'twice': 2 * a}")
    mcmc.write("many.py", "def loglike_batch(a, b):\n    return -a * a - b[:, 0] * b[:, 0], {'twice': 2 * a}")
    config = mcmc.write("fit.ini", f"[run]\nseed = 1\n{TWO_PARAMETERS}[plugin]\nfile = one.py\nderived = twice\n")
    mcmc.run(config, "-o", "one.h5")
    mcmc.run(config, "-o", "many.h5", settings={"plugin.file": "many.py"})
    with h5py.File(mcmc.folder / "one.h5") as one, h5py.File(mcmc.folder / "many.h5") as many:
        assert np.array_equal(2 * one["posterior/a"][:], many["posterior/twice"][:])


def test_the_failing_point_of_a_batch_is_named(mcmc):
    mcmc.write(
        "like.py",
        "def loglike_batch(a):\n    assert len(a) < 2 or a.min() > -5\n    assert a.max() < 3\n    return 0 * a",
    )
    config = mcmc.write("fit.ini", "[run]\nseed = 1\n[params]\na = uniform(0, 3.3)\n[plugin]\nfile = like.py")
    assert "--at 'a = 3." in mcmc.run(config, expect=1).stderr
    assert (
        "none of which fails alone"
        in mcmc.run(config, "--overwrite", "--set", "params.a=uniform(-9, 0)", expect=1).stderr
    )


def test_a_likelihood_written_for_emcee(mcmc):
    mcmc.write("like.py", "def loglike(theta): return theta @ [100, 10, 1]")
    assert values_at(mcmc, mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = like.py"))["log_likelihood"] == 67


def test_only_an_underscore_escapes_a_keyword(mcmc):
    mcmc.write("like.py", "def loglike(lambda_, inc, lambda0=100): return lambda_ + inc + lambda0")
    config = mcmc.write("fit.ini", "[data]\ninc = 20\n[params]\nlambda = normal(0, 1)\n[plugin]\nfile = like.py")
    assert values_at(mcmc, config, "lambda = 3")["log_likelihood"] == 123


@pytest.mark.parametrize("function", ["loglike", "loglike_batch"])
def test_a_masked_result_is_nan(mcmc, function):
    mcmc.write("like.py", f"from numpy import ma\ndef {function}(a, b): return ma.log(a), {{'roots': ma.sqrt(b)}}")
    config = mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = like.py\nderived = roots[2]")
    values = values_at(mcmc, config)
    assert values["roots[1]"] == math.sqrt(2) and math.isnan(values["roots[2]"])
    assert "gives NaN" in mcmc.run("check", config, "--at", POINT.replace("0.5", "-1"), expect=1).stderr


PROPOSALS = {
    "move.c": """
        #include <math.h>
        #include <mcmc/plugin.h>
        double mcmc_loglike(void *s, const double *t, double *d) { return log(t[0]); }
        double mcmc_propose(void *s, const double *from, double *to, mcmc_random *random) {
            to[0] = from[0] * exp(1.5 * random->normal(random));
            return log(to[0] / from[0]);
        }""",
    "move.py": """
        from math import exp, log
        def loglike(x):
            return log(x)
        def propose(point, random):
            step = 1.5 * random.normal()
            return point * exp(step), step""",
}


@pytest.mark.parametrize(("file", "on_error"), [("move.c", "stop"), ("move.c", "reject"), ("move.py", "stop")])
def test_an_asymmetric_proposal(mcmc, file, on_error):
    mcmc.write(file, PROPOSALS[file])
    sampler = "[run]\nseed = 1\n[sampler]\nmethod = metropolis\nproposal = plugin\n"
    mcmc.run(
        mcmc.write("fit.ini", f"{sampler}[params]\nx = exponential(1)\n[plugin]\nfile = {file}\non_error = {on_error}")
    )
    with h5py.File(mcmc.folder / "fit.h5") as run:
        assert run["posterior/x"][:].mean() == pytest.approx(2, abs=4 * math.sqrt(2 / 1000))  # gamma(2, 1)


def test_importing_mpi4py_does_no_harm(mcmc):
    pytest.importorskip("mpi4py")
    mcmc.write("like.py", "from mpi4py import MPI\nassert MPI.COMM_WORLD.size == 1\ndef loglike(a): return -a * a")
    mcmc.run(mcmc.write("fit.ini", "[run]\nseed = 1\n[params]\na = normal(0, 1)\n[plugin]\nfile = like.py\n"), ranks=2)


GOOD = "def loglike(a): return 0.0"


@pytest.mark.parametrize(
    ("file", "text", "extra", "message"),
    [
        ("like.c", "double mcmc_loglike( {", "", "like.c:1:"),
        ("like.c", "double loglike(void) { return 0; }", "", "lacks the function"),
        ("like.c", "double solve(void); double mcmc_loglike(void) { return solve(); }", "", "solve"),
        ("like.c", "double mcmc_loglike(void) { return 0; } int mcmc_open(void) { return 4; }", "", "returned 4"),
        ("like.c", "double mcmc_loglike(void) { return 0; }", "timout = 3", "did you mean `timeout`"),
        ("like.so", "not a library", "", "like.so"),
        ("like.r", "", "", ".py or .so"),
        ("like.py", "def loglike(a:", "", "SyntaxError"),
        ("like.py", "import no_such_module", "", "no_such_module"),
        ("like.py", "def log_like(a): return 0", "", "lacks the function loglike(a, b)"),
        ("like.py", "def loglike(c): return 0", "", "takes `c`"),
        ("like.py", GOOD, "python = ./nowhere/python", "cannot start"),
        ("like.py", GOOD, "flags = -O2", "applies only"),
        ("like.py", GOOD, "cost = 0", "above zero"),
        ("like.py", GOOD, "fast = c", "not among"),
        ("like.py", GOOD, "needs = theory", "no [plugin theory]"),
        ("like.py", GOOD, "provides = x[99999999999]", "at most"),
        ("like.py", GOOD, "provides = x\nneeds = plugin", "circle"),
        ("like.py", GOOD, "[plugin other]\nfile = absent.c", "No such file"),
    ],
)
def test_mistakes_are_bad_input_with_a_line(mcmc, file, text, extra, message):
    mcmc.write(file, text)
    mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = {file}\n{extra}\n")
    errors = mcmc.run("check", "fit.ini", expect=2).stderr
    assert message in errors
    assert errors.startswith("mcmc-mpi: fit.ini:")


@pytest.mark.parametrize(
    ("result", "message"),
    [("None", "expected a number"), ("1.0", "dictionary of age"), ("1.0, {'mass': 1}", "lack age")],
)
def test_a_wrong_return_value_is_never_a_rejection(mcmc, result, message):
    mcmc.write("like.py", f"def loglike(a): return {result}")
    config = mcmc.write("fit.ini", f"{TWO_PARAMETERS}[plugin]\nfile = like.py\nderived = age\non_error = reject\n")
    errors = mcmc.run("check", config, expect=1).stderr
    assert message in errors
    assert "--at 'a = " in errors


def test_ranks_on_one_node_probe_no_network_and_leave_no_setting_behind(mcmc):
    if "HYDRA" in subprocess.getoutput("mpirun --version"):
        pytest.skip("the settings are Open MPI's")
    mcmc.write(
        "like.c",
        """
        #include <stdlib.h>
        double mcmc_loglike(void *state, const double *x, double *derived) {
            if (getenv("OMPI_MCA_btl"))
                abort();
            return 0;
        }
        """,
    )
    mcmc.write("fit.ini", "[params]\nx = normal(0, 1)\n[plugin]\nfile = like.c\n")
    mcmc.environment["OMPI_MCA_pml_base_verbose"] = "10"
    for own, probed in [({}, False), ({"OMPI_MCA_pml": "ob1,cm"}, True)]:
        mcmc.environment |= own
        log = mcmc.run("fit.ini", "--overwrite", ranks=2).stderr
        assert "component ob1" in log and ("component cm" in log) == probed
