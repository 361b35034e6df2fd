import pytest

PARAMS = "[params]\na = normal(0, 1)\nb = normal(0, 1)\n"


def check(mcmc, source, *arguments, params=PARAMS, expect=0):
    mcmc.write("like.py", source)
    mcmc.write("fit.ini", f"{params}[plugin]\nfile = like.py\n")
    return mcmc.run("check", "fit.ini", *arguments, expect=expect)


def test_a_sound_config_passes_and_nothing_is_written(mcmc):
    done = check(mcmc, "def loglike(a, b): return -a * a - abs(b)")
    for part in ("a = normal(0, 1)", "a call", "core-hours", "disk: ", "memory: ", "ready to run"):
        assert part in done.stdout
    assert not done.stderr
    assert sorted(path.name for path in mcmc.folder.iterdir()) == ["fit.ini", "like.py"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import random\ndef loglike(a, b): return a + b + random.random()", "not repeatable"),
        ("import math\ndef loglike(a, b): return -math.inf", "the likelihood refused all"),
        ("def loglike(a, b): return a * b\ndef loglike_grad(a, b): return a * b, [b, 1.02 * a]", "differences for b"),
        ("def loglike(a, b): return a * b\ndef loglike_grad(a, b): return a * b + 1, [b, a]", "with its gradient"),
    ],
)
def test_faults_are_caught(mcmc, source, message):
    assert message in check(mcmc, source, expect=2).stderr


def test_a_right_gradient_passes_at_any_scale(mcmc):
    source = """
        def loglike(a, b): return -((a - 1e6) * 1e4) ** 2 - (b * 1e20) ** 4 - 1e9
        def loglike_grad(a, b): return loglike(a, b), {"a": -2e8 * (a - 1e6), "b": -4e80 * b**3}"""
    check(mcmc, source, params="[params]\na = normal(1e6, 0.01)\nb = normal(0, 1e-20)\n")


def test_a_parameter_that_changes_nothing(mcmc):
    source = "def loglike(a): return -a * a"
    assert "b changes nothing" in check(mcmc, source).stderr
    assert "improper" in check(mcmc, source, "--set", "params.b=flat()", expect=2).stderr
    assert not check(mcmc, source, params="[params]\na = normal(b, 1)\nb = normal(0, 1)\n").stderr


@pytest.mark.parametrize("output", ["absent/fit.h5", "like.py/fit.h5", "."])
def test_an_output_that_cannot_be_written(mcmc, output):
    assert "cannot write" in check(mcmc, "def loglike(a, b): return a + b", "-o", output, expect=2).stderr


def test_replaying_a_point(mcmc):
    source = "def loglike(a, b): return a / b if a else float('-inf')"
    assert "log_likelihood = 0.25\n" in check(mcmc, source, "--at", "b=4,a=1").stdout
    assert "impossible" in check(mcmc, source, "--at", "a = 0, b = 1").stdout
    assert "ZeroDivisionError" in check(mcmc, source, "--at", "a = 1, b = 0", expect=1).stderr
    assert "lacks a value for b" in check(mcmc, source, "--at", "a = 1", expect=2).stderr
    assert "`c`" in check(mcmc, source, "--at", "a = 1, c = 2", expect=2).stderr


def test_an_output_that_the_run_would_refuse(mcmc):
    source, changed = "def loglike(a, b): return -a * a - b * b", ("--set", "params.a=normal(0, 2)")
    check(mcmc, source)
    mcmc.run("fit.ini", "-o", "old.h5", settings={"run.seed": 1})
    before = (mcmc.folder / "old.h5").read_bytes()
    assert "would be continued" in check(mcmc, source, "-o", "old.h5").stdout
    assert "[params] a has changed" in check(mcmc, source, "-o", "old.h5", *changed, expect=2).stderr
    assert "would be discarded" in check(mcmc, source, "-o", "old.h5", *changed, "--overwrite").stdout
    assert (mcmc.folder / "old.h5").read_bytes() == before
    assert "junk.h5" in check(mcmc, source, "-o", mcmc.write("junk.h5", "text"), expect=2).stderr


def test_check_finds_a_start_where_a_run_does(mcmc):
    """The constraint allows eight starts in a million."""
    params = "[params]\nx = uniform(0, 1)\ny = uniform(0, 1)\n"
    mcmc.write(
        "narrow.ini", f"[run]\nseed = 1\n{params}[prior]\nrequire = x + y < 0.004\n[likelihood]\nlog_density = -x\n"
    )
    mcmc.run("check", "narrow.ini")
    mcmc.run("narrow.ini")


def test_an_unknown_name_comes_with_the_names_that_were_read(mcmc):
    mcmc.write("rows.txt", "# [t] [flux at t]\n1 2\n3 4\n")
    mcmc.write("more.json", '{"n": 2, "site": ["a", "b"], "y": [1, 2]}')
    mcmc.write("names.ini", "[data]\nrows = rows.txt\nmore = more.json\n[params]\nm[site] = normal(0, n)\n")
    errors = mcmc.run("check", "names.ini", settings={"likelihood.flux": "normal(m[site], 1)"}, expect=2).stderr
    assert "rows.txt has: t, flux_at_t\nmore.json has: n, site, y\n" in errors
    mcmc.run("names.ini", ranks=2, settings={"likelihood.y": "normal(m[site] + flux_at_t, 1)"})


@pytest.mark.parametrize("ranks, chains", [(None, 1), (None, 8), (3, 3)])
def test_a_run_refuses_a_noisy_likelihood_too(mcmc, ranks, chains):
    check(mcmc, "import random\ndef loglike(a, b): return -a * a - b * b + random.random()", expect=2)
    message = mcmc.run("fit.ini", ranks=ranks, settings={"run.chains": chains}, expect=2).stderr
    assert "not repeatable" in message and not list(mcmc.folder.glob("fit.h5*"))


def test_a_run_refuses_a_likelihood_that_is_noisy_only_near_its_peak(mcmc):
    mcmc.write("near.py", "import random\ndef loglike(a): return -a * a + (abs(a) < 5) * random.random()")
    mcmc.write("near.ini", "[run]\nseed = 1\n[params]\na = uniform(-1e4, 1e4)\n[plugin]\nfile = near.py\n")
    assert "not repeatable" in mcmc.run("near.ini", expect=1).stderr


@pytest.mark.parametrize("method", ["nuts", "fitted"])
def test_the_forecast_of_the_file_is_within_a_factor_of_three(mcmc, method):
    settings = f"[run]\nseed = 1\nchains = 8\n[sampler]\nmethod = {method}\n"
    model = "[data]\nx = x.txt\n[derived]\ncurve = a + b * x\n[likelihood]\nlog_density = -(a - b)^2\n"
    mcmc.write("x.txt", "".join(f"{i}\n" for i in range(500)))
    mcmc.write("fit.ini", settings + PARAMS + model)
    megabytes = float(mcmc.run("check", "fit.ini").stdout.split("a file of ")[1].split(" MB")[0])
    mcmc.run("fit.ini")
    assert 1 / 3 < (mcmc.folder / "fit.h5").stat().st_size / (1e6 * megabytes) < 3
    assert "free" in mcmc.run("check", "fit.ini", settings={"stop.min_draws": 1e11}).stderr


def test_r_minus_1_needs_two_chains(mcmc):
    settings = ["--set", "run.chains=1", "--set", "stop.r_minus_1=0.01"]
    assert "compares chains" in check(mcmc, "def loglike(a, b): return a + b", *settings, expect=2).stderr


def test_a_library_for_one_cpu_is_not_lent_to_a_node_without_a_compiler(mcmc):
    mcmc.write("like.c", "double mcmc_loglike(void *state, const double *p, double *derived) { return p[0] + p[1]; }")
    mcmc.write("fit.ini", f"{PARAMS}[plugin]\nfile = like.c\n")
    command = ["check", "fit.ini", "--at", "a = 0, b = 0"]
    mcmc.environment |= {"MCMC_CACHE": str(mcmc.folder / "cache"), "CC": "cc -mtune=native"}
    mcmc.run(*command)
    mcmc.environment["CC"] = "absent"
    assert "the cache lacks this model" in mcmc.run(*command, expect=2).stderr
