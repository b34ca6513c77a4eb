"""Fits the polynomials of math.c, and prints them as C with the weighted error of each."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


def grid(low: float, high: float) -> Array:
    """Points that crowd towards the ends of the interval, as the errors of a polynomial do."""
    angles = (np.arange(2000) + 0.5) * math.pi / 2000
    return np.asarray(low + (high - low) * (1 - np.cos(angles)) / 2, dtype=np.float64)


def apply(function: Callable[[float], float], x: Array) -> Array:
    return np.array([function(value) for value in x])


def minimax(basis: Array, target: Array) -> Array:
    """Lawson's method: least squares, again and again, with more stress on the points that fit worst."""
    norms = np.linalg.norm(basis, axis=0)
    stress = np.ones_like(target)
    for _ in range(300):
        root = np.sqrt(stress)
        solution = np.linalg.lstsq(basis / norms * root[:, None], target * root, rcond=None)[0] / norms
        stress *= np.abs(basis @ solution - target) + 1e-30
        stress /= stress.sum()
    return np.asarray(solution, dtype=np.float64)


def fit(name: str, terms: int, x: Array, y: Array, weight: Array) -> list[float]:
    """Rounds the coefficients to f32 one by one, lowest first, so that the later ones make up for it."""
    basis = np.vander(x, terms, increasing=True) * weight[:, None]
    rest = y * weight
    coefficients = []
    for k in range(terms):
        coefficients.append(float(np.float32(minimax(np.asarray(basis[:, k:], np.float64), rest)[0])))
        rest = rest - coefficients[k] * basis[:, k]
    listed = ", ".join(f"{c:.9g}" for c in coefficients)
    print(f"static const double {name}[] = {{{listed}}}; /* error {np.abs(rest).max():.1e} */")
    return coefficients


def fit_exponentials() -> None:
    r = grid(-0.3467, 0.3467)
    fit("exp_terms", 5, r, 2 * np.expm1(r) / r, r / np.exp(r) / 2)
    fit("expm1_terms", 5, r, (np.expm1(r) - r) / r**2, r**2 / np.expm1(r))
    f = grid(-0.5, 0.5)
    fit("exp2_terms", 5, f, (np.exp2(f) - 1) / f, f / np.exp2(f))


def fit_erf() -> None:
    a = grid(0, 4)
    tail = apply(math.erfc, a)
    fit("erf_terms", 8, a, np.log(tail) / a, a * tail / (1 - tail))


def fit_gelu() -> None:
    """The error that counts is relative down to -1, and absolute below."""
    m = grid(-6, 0)
    tail = apply(math.erfc, -m / math.sqrt(2)) / 2
    weight = m * math.log(2) * np.where(m > -1, 1, -2 * m * tail)
    terms = fit("gelu_terms", 8, m, np.log2(2 * tail) / m, weight)
    beyond = np.arange(0, -30, -1 / 128)
    exponent = beyond * np.polynomial.polynomial.polyval(beyond, terms)
    end = int(np.argmax(exponent < -125.8))
    assert end > 0 and exponent[end] > -126.4 and (np.diff(exponent[: end + 1]) < 0).all()
    print(f"static const double gelu_limit = {beyond[end]};")


def fit_others() -> None:
    f = grid(math.sqrt(0.5) - 1, math.sqrt(2) - 1)
    fit("log_terms", 8, f, (np.log1p(f) - f) / f**2, f**2 / np.log1p(f))
    r = grid(1e-3, math.pi / 2 + 1e-3)
    fit("sin_terms", 4, r**2, (np.sin(r) - r) / r**3, r**3 / np.sin(r))
    t = grid(1e-3, 1)
    fit("atan_terms", 8, t**2, (np.arctan(t) - t) / t**3, t**3 / np.arctan(t))


if __name__ == "__main__":
    fit_exponentials()
    fit_erf()
    fit_gelu()
    fit_others()
