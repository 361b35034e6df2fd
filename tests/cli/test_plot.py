import itertools
import subprocess
from html.parser import HTMLParser

import getdist
import numpy as np
import pytest
from figures import joint_regions, texts
from PIL import Image
from text_chains import autoregression, save_chains

KINDS = ["trace", "corner", "scatter", "marginal", "autocorr", "progress"]
MODEL = r"""
    [run]
    seed = 1
    [params]
    omega = normal(0, 1, label="\Omega_\mathrm{m}")
    b[2] = normal(0, 1, label="\beta")
    phase = uniform(100, 101, periodic=yes)
    [derived]
    twice = 2 * omega
    [likelihood]
    ; </pre><script>alert(1)</script>
    log_density = 20 * cos(2 * pi * phase)
"""


@pytest.fixture
def chains(mcmc):
    draws = autoregression(np.random.default_rng(1), (3, 4, 600), 0.5)
    return save_chains(mcmc, {r"omega \Omega_m h^2": draws[0], "w": draws[1] + draws[0], "plain_name": draws[2]})


@pytest.fixture
def cairo(mcmc, chains):
    if "built without it" in mcmc.run("plot", "marginal", chains, "-o", "probe.png", expect=None).stderr:
        pytest.skip("built without cairo")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.text += data


@pytest.mark.usefixtures("cairo")
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_in_every_format(mcmc, chains, kind):
    for ending in ("svg", "png", "pdf"):
        mcmc.run("plot", kind, chains, "-o", f"figure.{ending}", "--width", 6, "--dpi", 100)
    word = "lowest ESS" if kind == "progress" else "plain_name"
    assert word in texts(mcmc.folder / "figure.svg")
    printed = subprocess.run(["pdftotext", mcmc.folder / "figure.pdf", "-"], capture_output=True, text=True, check=True)
    assert word in printed.stdout
    pixels = np.asarray(Image.open(mcmc.folder / "figure.png"), dtype=int)
    assert pixels.shape[1] == 600
    assert np.mean(np.ptp(pixels, axis=2) > 40) > 0.002, "nothing is drawn in colour"
    assert all((edge == 255).all() for edge in (pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1])), "something is cut"


def test_desi_contours_agree_with_getdist(mcmc):
    settings = {"run.seed": 1, "stop.ess": 10000}
    mcmc.run(mcmc.root / "configs/desi_bao/w0wa.ini", "-o", "desi.h5", "--quiet", settings=settings)
    mcmc.run("export", "desi.h5", "--format", "getdist", "-o", "desi")
    theirs = getdist.loadMCSamples(str(mcmc.folder / "desi"), no_cache=True)
    for pair in itertools.combinations(["omega_m", "h_rd", "w0", "wa"], 2):
        draws = np.column_stack([theirs[name] for name in pair])[:: max(theirs.numrows // 40000, 1)]
        limits = dict(zip(pair, zip(draws.min(axis=0), draws.max(axis=0), strict=True), strict=True))
        density = theirs.get2DDensity(*pair)
        heights = density(*draws.T, grid=False)
        regions = joint_regions(mcmc, "desi.h5", limits, draws)
        for share, ours in zip((0.95, 0.68), regions, strict=True):
            # At this ESS a share has a Monte Carlo error of 0.005, and two smoothings differ by the noise in each.
            assert np.mean(ours) == pytest.approx(share, abs=0.01), pair
            assert np.mean(ours != (heights > density.getContourLevels([share])[0])) < 0.03, pair


def test_weights_and_bounds_shape_the_contours(mcmc):
    """Even draws, weighted into a normal that a bound cuts through its peak."""
    rng = np.random.default_rng(2)
    x, y = rng.uniform(0, 4, (2, 20000)), rng.uniform(-4, 4, (2, 20000))
    root = save_chains(mcmc, {"x": x, "y": y}, weights=np.exp(-(x**2 + y**2) / 2), ranges="x 0 N\n")
    angles = np.linspace(-1.55, 1.55, 21)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    for index, share in enumerate((0.95, 0.68)):
        radius = np.sqrt(-2 * np.log(1 - share))
        points = np.concatenate([0.95 * radius * ring, 1.05 * radius * ring])
        inside = joint_regions(mcmc, root, {"x": (0, 4), "y": (-4, 4)}, points)[index]
        assert inside.tolist() == [True] * len(ring) + [False] * len(ring)


def test_runs_are_matched_by_name_and_listed(mcmc, chains):
    draws = np.random.default_rng(3).normal(size=(2, 2, 500))
    other = save_chains(mcmc, {"extra": draws[0], "w": draws[1]}, root="other")
    mcmc.run("plot", "corner", chains, other, "--legend", r"$\Lambda$CDM & co", "-o", "both.svg")
    assert {"ΛCDM & co", "other", "Ωmh2", "extra"} <= set(texts(mcmc.folder / "both.svg"))
    for kind in KINDS:
        names = [] if kind == "scatter" else ["w", "extra"]
        mcmc.run("plot", kind, chains, other, *names, "-o", "both.svg", expect=2 if kind == "scatter" else 0)


def test_a_crowd_of_chains_names_the_odd_ones(mcmc):
    draws = np.random.default_rng(4).normal(size=(64, 200))
    draws[5] += 4
    draws[17] = 0.3
    mcmc.run("plot", "trace", save_chains(mcmc, {"x": draws}), "--burn-in", 0.2, "-o", "trace.svg")
    assert {"chains_6.txt", "chains_18.txt barely moves", "burn-in"} <= set(texts(mcmc.folder / "trace.svg"))


@pytest.mark.parametrize("rows", [1, 3, 300])
def test_awkward_columns_give_sound_figures(mcmc, rows):
    z = np.random.default_rng(5).normal(size=(2, rows))
    columns = {
        "huge": 1e30 * z,
        "constant*": np.full_like(z, 7),
        "gaps*": np.where(z > 0, z, np.nan),
        "absent*": np.full_like(z, np.nan),
        "infinite*": np.where(z > 1, np.inf, z),
        "tiny": 1e-30 * z,
        "binary*": (z > 0) * 1.0,
        "narrow": 1e6 + 1e-6 * z,
        "last_digit": 1 + (z > 0) * 2.0**-52,
    }
    root, names = save_chains(mcmc, columns), [name.rstrip("*") for name in columns]
    for kind in KINDS:
        too_few = kind == "progress" and rows < 12
        shown = names[:3] if kind == "scatter" else names
        mcmc.run("plot", kind, root, *shown, "-o", "figure.svg", expect=2 if too_few else 0)
        drawn = (mcmc.folder / "figure.svg").read_text().replace("infinite", "")
        assert "nan" not in drawn
        assert "inf" not in drawn
    mcmc.run("report", root, "-o", "page.html")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("triangle chains -o out.svg", "corner"),
        ("corner chains", "-o FILE.png"),
        ("corner chains -o out.jpg", "-o FILE.png"),
        ("corner chains omeag -o out.svg", "omega"),
        ("corner chains lost.h5 -o out.svg", "lost.h5"),
        ("scatter chains w -o out.svg", "two quantities"),
        ("scatter chains w omega plain_name lp -o out.svg", "at most 3"),
        ("corner chains --range w=2:1 -o out.svg", "LOW below HIGH"),
        ("corner chains --range w=0,1 -o out.svg", "NAME=LOW:HIGH"),
        ("corner chains w --mark omega=1 -o out.svg", "does not show"),
        ("corner chains --legend a --legend b -o out.svg", "--legend"),
        ("corner chains --width -1 -o out.svg", "--width"),
        ("corner chains --width 100 --dpi 2000 -o out.png", "pixels"),
        ("corner chains -o missing/out.svg", "cannot write"),
    ],
)
@pytest.mark.usefixtures("chains")
def test_mistakes_are_explained(mcmc, arguments, message):
    assert message in mcmc.run("plot", *arguments.split(), expect=2).stderr
    assert not list(mcmc.folder.glob("out*"))


def test_names_and_labels_stay_text(mcmc):
    name, z = "<b>&amp;$x_1$", np.random.default_rng(6).normal(size=(2, 2, 300))
    root = save_chains(mcmc, {name: z[0], r"y \text{</text><script>}": z[1]}, root="<i>run")
    mcmc.run("plot", "corner", root, "-o", "figure.svg")
    assert {name, "</text><script>"} <= set(texts(mcmc.folder / "figure.svg"))
    mcmc.run("report", root, "-o", "page.html")
    page = Page(mcmc.folder / "page.html")
    assert not {"b", "i", "script"} & set(page.tags)
    assert all(text in page.text for text in (name, root, "</text><script>"))


def test_a_run_and_its_report(mcmc):
    config = mcmc.write("model.ini", MODEL)
    mcmc.run(config, "--quiet")
    mcmc.run("plot", "marginal", "model.h5", "b", "twice", "lp", "-o", "figure.svg")
    assert {"β1", "β2", "twice", "lp"} <= set(texts(mcmc.folder / "figure.svg"))
    for kind in ("marginal", "trace"):
        mcmc.run("plot", kind, "model.h5", "phase", "-o", "figure.svg")
        assert not {"100.4", "100.5"} & set(texts(mcmc.folder / "figure.svg")), "the mode at the seam is cut in two"

    mcmc.run("report", "model.h5", "-o", "model.h5", expect=2)
    mcmc.run("report", "model.h5", "-o", "page.html")
    page = Page(mcmc.folder / "page.html")
    assert config.read_text() in page.text
    assert mcmc.json("diagnose", "model.h5")["verdict"]["headline"] in page.text
    assert page.tags.count("svg") == 5
    assert not {"script", "img", "link"} & set(page.tags)
    assert all(value.startswith("#") for key, value in page.attributes if key in ("href", "src"))
    ids = [value for key, value in page.attributes if key == "id"]
    assert len(ids) == len(set(ids))


def test_a_figure_owns_up_to_a_run_that_did_not_converge(mcmc):
    mcmc.run(mcmc.root / "configs/tutorial/steps.ini", "--quiet", expect=3)
    for kind in set(KINDS) - {"scatter"}:
        mcmc.run("plot", kind, "steps.h5", "-o", "figure.svg")
        assert "steps (not converged)" in texts(mcmc.folder / "figure.svg")


def test_a_run_stopped_in_its_warm_up_has_traces_and_a_report(mcmc):
    settings = {"sampler.burn_in": 900_000_000, "stop.max_draws": 1_000_000_000}
    for seconds in (1, 3, 9, 27):  # a slow machine can spend the first allowance on starting up
        settings["stop.max_time"] = f"{seconds}s"
        mcmc.run(mcmc.root / "configs/tutorial/far_start.ini", "--quiet", settings=settings, expect=75)
        plotted = mcmc.run("plot", "trace", "far_start.h5", "-o", "figure.svg", expect=None).returncode == 0
        if plotted and "burn-in" in texts(mcmc.folder / "figure.svg"):
            break
    assert {"far_start (unfinished)", "burn-in"} <= set(texts(mcmc.folder / "figure.svg"))
    assert "warm-up" in mcmc.run("plot", "corner", "far_start.h5", "-o", "figure.svg", expect=2).stderr
    mcmc.run("report", "far_start.h5", "-o", "page.html")
    assert Page(mcmc.folder / "page.html").tags.count("svg") == 1
