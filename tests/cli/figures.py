"""Reads back what an SVG figure shows."""

import re
from xml.etree import ElementTree

import numpy as np
from matplotlib.path import Path as Polygon

SVG = "{http://www.w3.org/2000/svg}"


def texts(path):
    """Every piece of text, without the thin spaces of mathematics."""
    return ["".join(text.itertext()).replace("\u2009", "") for text in ElementTree.parse(path).iter(f"{SVG}text")]


def pieces(path_element):
    """The points of each piece of a path."""
    steps = (re.split("[ l]", piece) for piece in path_element.get("d").split("M")[1:])
    return [np.cumsum(np.array(numbers, dtype=float).reshape(-1, 2), axis=0) for numbers in steps]


def joint_regions(mcmc, run, limits, points):
    """For the 95% and the 68% region of two quantities, which of `points` it holds. `limits` fixes their axes."""
    ranges = [word for name, (low, high) in limits.items() for word in ("--range", f"{name}={low}:{high}")]
    mcmc.run("plot", "corner", run, *limits, *ranges, "-o", "joint.svg")
    children = list(ElementTree.parse(mcmc.folder / "joint.svg").getroot())
    index = next(i for i, child in enumerate(children) if child.tag == f"{SVG}g" and child.find(f"{SVG}g") is not None)
    x, y, width, height = (float(children[index - 1][0].get(key)) for key in ("x", "y", "width", "height"))
    low, high = np.transpose(list(limits.values()))
    on_page = (x, y + height) + (points - low) / (high - low) * (width, -height)
    fills = [path for path in children[index].iter(f"{SVG}path") if path.get("fill")]
    return [np.logical_xor.reduce([Polygon(loop).contains_points(on_page) for loop in pieces(fill)]) for fill in fills]
