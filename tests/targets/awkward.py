"""Configs for the likelihoods of awkward.c, and transforms that make their exact posteriors uniform."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from scipy.special import ndtr, stdtr

SOURCE = Path(__file__).resolve().with_suffix(".c")


@dataclass
class Awkward:
    shape: str
    amount: float
    priors: list[str]
    uniforms: Callable

    def config(self):
        lines = [f"x{i} = {prior}" for i, prior in enumerate(self.priors)]
        plugin = [f"file = {SOURCE}", f"shape = {self.shape}", f"amount = {self.amount}"]
        return "\n".join(["[params]", *lines, "[plugin]", *plugin, ""])

    def worst_error(self, path):
        """The largest error of any 5%, 50% or 95% point, in standard errors from the means of long batches."""
        with h5py.File(path) as file:
            draws = np.stack([file["posterior"][f"x{i}"][:] for i in range(len(self.priors))], axis=-1)
        uniforms = self.uniforms(draws)
        batches = max(1, 64 // len(uniforms))
        length = uniforms.shape[1] // batches
        uniforms = uniforms[:, : batches * length].reshape(-1, length, uniforms.shape[-1])
        errors = []
        for share in 0.05, 0.5, 0.95:
            means = (uniforms < share).mean(axis=1)
            variance = np.maximum(means.var(axis=0, ddof=1), share * (1 - share) / length) / len(means)
            errors.append(np.abs(means.mean(axis=0) - share) / np.sqrt(variance))
        return float(np.max(errors))


def widths(dim):
    return 10.0 ** (np.arange(dim) % 5 - 2)


def correlated(shape, amount, dim):
    priors = [f"uniform({-40 * width:g}, {60 * width:g})" for width in widths(dim)]
    return Awkward(shape, amount, priors, lambda x: ndtr(x / widths(dim)))


def student(degrees, dim):
    return Awkward("student", degrees, ["flat()"] * dim, lambda x: stdtr(degrees, x / widths(dim)))


def beyond_wall(x):
    across, along = (x[..., :1] + x[..., 1:2]) / np.sqrt(2), (x[..., :1] - x[..., 1:2]) / np.sqrt(2)
    return np.concatenate([ndtr(-across) / ndtr(-1), ndtr(along), ndtr(x[..., 2:])], axis=-1)


def in_funnel(x):
    return ndtr(np.concatenate([x[..., :1] / 3, x[..., 1:] * np.exp(-x[..., :1] / 2)], axis=-1))


def on_ring(x):
    angle, radius = np.arctan2(x[..., 1], x[..., 0]), np.hypot(x[..., 0], x[..., 1])
    return np.stack([angle / (2 * np.pi) + 0.5, ndtr((radius - 10) / 0.05)], axis=-1)


def on_bananas(x):
    return ndtr(np.concatenate([x[..., ::2], (x[..., 1::2] - x[..., ::2] ** 2) / 0.3], axis=-1))


def ridge(shape, width, course):
    def uniforms(x):
        return ndtr(np.stack([x[..., 0], (x[..., 1] - course(x[..., 0])) / width], axis=-1))

    return Awkward(shape, width, ["uniform(-10, 10)", "uniform(-100, 100)"], uniforms)


def straightened(x):
    along, across = (x[..., ::2] + x[..., 1::2]) / np.sqrt(2), (x[..., ::2] - x[..., 1::2]) / np.sqrt(2)
    across[..., :3] -= 0.5 * along[..., :3] ** 2
    return ndtr(np.concatenate([along, across], axis=-1))


def pendulums_end(x):
    angles, speeds = x[..., :3].copy(), x[..., 3:].copy()
    for _ in range(40):
        speeds -= 0.05 * (np.sin(angles) + 0.5 * np.sin(angles - np.roll(angles, -1, axis=-1)))
        angles += 0.05 * speeds
    return ndtr(np.concatenate([(angles - 1) / 0.02, speeds / 0.4], axis=-1))


AWKWARD = {
    "normal6": correlated("normal", 0, 6),
    "normal27": correlated("normal", 0, 27),
    "normal50": correlated("normal", 0, 50),
    "normal100": correlated("normal", 0, 100),
    "jitter": correlated("jitter", 0.03, 10),
    "rough": correlated("jitter", 0.5, 10),
    "steps": correlated("steps", 0.05, 6),
    "wall": Awkward("wall", 1, ["uniform(-20, 20)"] * 6, beyond_wall),
    "student": student(3, 10),
    "cauchy": student(1, 2),
    "funnel": Awkward("funnel", 0, ["flat()"] * 10, in_funnel),
    "ring": Awkward("ring", 0.05, ["uniform(-20, 20)"] * 2, on_ring),
    "bananas": Awkward("bananas", 0.3, ["uniform(-50, 50)"] * 8, on_bananas),
    "winding": ridge("winding", 0.02, lambda x: np.sin(2 * x)),
    "hinge": ridge("hinge", 0.01, lambda x: 2 * np.maximum(x - 1, 0)),
    "skewed": Awkward("skewed", 0.5, ["uniform(0, 50)"] * 12, lambda x: ndtr(np.log(x) / 0.5)),
    "wide": Awkward("wide", 0.5, ["uniform(-30, 30)"] * 56, straightened),
    "pendulums": Awkward("pendulums", 0.4, ["uniform(-5, 5)"] * 6, pendulums_end),
}
