"""Simulated studies with a known best arm. No real patient's data is here."""

import numpy as np
import pandas as pd

from .arguments import whole
from .arrays import Array
from .optimise.losses import simplex

__all__ = ["diabetes", "simulate"]

MOST_CELLS = 500_000_000

# Example: training size, arms, fewest covariates, baseline, gain of the best arm, noise variance.
EXAMPLES = {
    1: (300, 3, 2, 0.0, 5.0, 1.0),
    2: (500, 5, 4, 1.0, 3.0, 0.1),
    3: (600, 10, 10, -2.0, 5.0, 1.0),
    4: (500, 5, 4, 1.0, 3.0, 0.1),
    5: (300, 3, 2, -1.0, 5.0, 1.0),
    6: (500, 4, 6, -1.0, 5.0, 1.0),
}
# The population medians of Example 6's two functions.
MEDIANS = (1.934, -0.411)

THERAPIES = ("GLP-1", "long-acting", "intermediate-acting", "short-acting")


def simulate(
    example: int, n: int | None = None, p: int = 10, random_state: int = 0
) -> pd.DataFrame:
    """Draw one of the six simulated trials of Zhang et al. (2020), Section 3.

    Arms are assigned with equal probability. The outcome is normal, and is higher by a fixed
    amount for a patient who receives their best arm.

    ======= ==== === ==========================================================
    example arms n   the best arm follows
    ======= ==== === ==========================================================
    1       3    300 three clusters in x1 and x2
    2       5    500 five clusters on a simplex in x1 to x4
    3       10   600 ten clusters on a circle in x1 and x2
    4       5    500 Example 2, where only x1 to x4 bear on the outcome
    5       3    300 three pairs of opposite clusters in x1 and x2
    6       4    500 two curved functions of x1 to x6, and chance in 5% of rows
    ======= ==== === ==========================================================

    Parameters
    ----------
    example : int
        1 to 6.
    n : int, optional
        The number of patients. By default, the size of the paper's training set.
    p : int
        The number of covariates. The paper uses 10 and 50.
    random_state : int
        The seed.

    Returns
    -------
    DataFrame
        The covariates ``x1`` to ``xp``, ``arm`` (from 1), the outcome ``y`` and the true best
        arm ``best``. Drop ``best`` before using ``.`` in a formula.

    Notes
    -----
    Where the paper is silent, Example 1's centroids lie on a circle of radius 2, the simplex
    has unit vertices, noise covariates have the variance of the informative ones within a
    cluster, and 0.1 is a variance. Clusters overlap, so no rule recovers ``best`` in every row.

    Examples
    --------
    >>> trial = simulate(1, p=4)
    >>> trial.shape, list(trial.columns)
    ((300, 7), ['x1', 'x2', 'x3', 'x4', 'arm', 'y', 'best'])
    """
    example = whole("example", example, 1, 6)
    size, k, fewest, baseline, gain, variance = EXAMPLES[example]
    p = whole("p", p, fewest, 10_000)
    n = size if n is None else whole("n", n, 1, MOST_CELLS // p)
    rng = _generator(random_state)
    x, best = _curved(rng, n, p) if example == 6 else _clustered(rng, n, p, example)
    arm = rng.integers(k, size=n)
    prognostic = {3: 10, 4: 4}.get(example, p)
    slopes = np.where(np.arange(prognostic) < prognostic / 2, 1.0, -1.0)
    prognosis = x[:, :prognostic] @ slopes * (0.1 if example in (2, 4) else 1)
    y = rng.normal(baseline + prognosis + gain * (arm == best), np.sqrt(variance))
    covariates = pd.DataFrame(x, columns=[f"x{j}" for j in range(1, p + 1)])
    return covariates.assign(arm=arm + 1, y=y, best=best + 1)


def _generator(random_state: int) -> np.random.Generator:
    return np.random.default_rng(whole("random_state", random_state, 0, 2**32 - 1))


def _clusters(example: int) -> tuple[Array, float]:
    """The centroids and the variance. Example 5 has two for each arm, half a turn apart."""
    if example in (2, 4):
        return simplex(5), 0.1
    count, radius, variance = {1: (3, 2, 1.0), 3: (10, 1, 0.03), 5: (6, 1, 0.08)}[example]
    points = radius * np.exp(2j * np.pi * np.arange(1, count + 1) / count)
    return np.column_stack([points.real, points.imag]), variance


def _clustered(rng: np.random.Generator, n: int, p: int, example: int) -> tuple[Array, Array]:
    centroids, variance = _clusters(example)
    cluster = rng.integers(len(centroids), size=n)
    x = rng.normal(scale=np.sqrt(variance), size=(n, p))
    x[:, : centroids.shape[1]] += centroids[cluster]
    return x, cluster % EXAMPLES[example][1]


def _curved(rng: np.random.Generator, n: int, p: int) -> tuple[Array, Array]:
    x = rng.uniform(size=(n, p))
    best, outlier = bayes_arm(6, x), rng.uniform(size=n) < 0.05
    best[outlier] = rng.integers(4, size=outlier.sum())
    return x, best


def bayes_arm(example: int, x: Array) -> Array:
    """The most probable best arm, from 0, for each row of an example's covariates."""
    if example == 6:
        x1, x2, x3, x4, x5, x6 = x[:, :6].T
        first, second = x1**2 + x2**2 + np.exp(x3 / 2), x4**2 - x5**3 - x6
        return (first > MEDIANS[0]) + 2 * (second > MEDIANS[1])
    centroids = _clusters(example)[0]  # all equally far from the origin
    return (x[:, : centroids.shape[1]] @ centroids.T).argmax(axis=1) % EXAMPLES[example][1]


def diabetes(n: int = 634, random_state: int = 0) -> pd.DataFrame:
    """A **simulated** cohort of people with type 2 diabetes who start an injectable therapy.

    It has the shape of the study in Zhang et al. (2020), Section 4, whose records are not
    public. Every effect in it is invented: it says nothing about the real therapies.

    Parameters
    ----------
    n : int
        The number of patients.
    random_state : int
        The seed.

    Returns
    -------
    DataFrame
        ``age``, ``gender``, ``ethnicity``, ``bmi``, ``hdl``, ``ldl``, ``smoking``
            The paper's seven covariates. Cholesterol is in mmol/L.
        ``hba1c``
            HbA1c at the start, in percent.
        ``therapy``
            GLP-1, or long-, intermediate- or short-acting insulin. It depends on ``age``,
            ``bmi`` and ``hba1c``.
        ``hba1c_change``, ``weight_gain``, ``hypoglycaemia``
            The outcomes: percentage points, kilograms, and 1 for any episode. Lower is better.
        ``best``
            The therapy with the lowest expected ``hba1c_change``, which depends on ``age``,
            ``bmi`` and ``hba1c``. Drop it before using ``.`` in a formula.

    Notes
    -----
    About 5% of rows are complete. ``ethnicity`` is missing in 78% of rows and ``smoking`` in
    35%, both by chance. ``bmi``, ``hdl`` and ``ldl`` are missing more often for patients out of
    regular care, whose HbA1c falls less on any therapy. So `screen_missing` usually drops the
    first two, keeps the other three, and leaves about 230 of 634 rows, as in the paper.

    Examples
    --------
    >>> cohort = diabetes()
    >>> len(cohort), list(cohort["therapy"].cat.categories)
    (634, ['GLP-1', 'long-acting', 'intermediate-acting', 'short-acting'])
    """
    n = whole("n", n, 1, 10_000_000)
    rng = _generator(random_state)
    cohort = _patients(rng, n)
    age, bmi, hba1c = ((cohort[["age", "bmi", "hba1c"]] - [62, 31, 9.4]) / [11, 5.5, 1.4]).T.values
    preference = [0.6 * bmi - 0.3 * age, np.full(n, 0.2), 0.4 * age - 0.1, 0.5 * hba1c]
    therapy = (np.column_stack(preference) + rng.gumbel(size=(n, 4))).argmax(axis=1)
    effect = np.column_stack([-0.8 * bmi, 0.4 * bmi - 0.1, 0.1 - 0.7 * age, -0.2 - 0.8 * hba1c])
    lapsed = rng.uniform(size=n) < 0.5
    change = -2.2 - 0.5 * hba1c + 0.15 * age + 1.0 * lapsed + effect[np.arange(n), therapy]
    gain = np.array([-2.5, 1.5, 2.0, 3.5])[therapy] - 0.4 * bmi
    log_odds = np.array([-3.2, -2.0, -1.5, -0.8])[therapy] + 0.4 * age - 0.2 * bmi
    cohort["therapy"] = pd.Categorical.from_codes(therapy, THERAPIES)
    cohort["hba1c_change"] = rng.normal(change, 0.8).round(1)
    cohort["weight_gain"] = rng.normal(gain, 2.5).round(1)
    cohort["hypoglycaemia"] = (rng.logistic(size=n) < log_odds).astype(int)
    cohort["best"] = pd.Categorical.from_codes(effect.argmin(axis=1), THERAPIES)

    no_lipids = rng.uniform(size=n) < np.where(lapsed, 0.8, 0.2)
    gaps = {
        "ethnicity": rng.uniform(size=n) < 0.78,
        "bmi": rng.uniform(size=n) < np.where(lapsed, 0.55, 0.03),
        "hdl": no_lipids,
        "ldl": no_lipids | (rng.uniform(size=n) < 0.14),
        "smoking": rng.uniform(size=n) < 0.35,
    }
    return cohort.assign(**{name: cohort[name].mask(gap) for name, gap in gaps.items()})


def _patients(rng: np.random.Generator, n: int) -> pd.DataFrame:
    """The covariates, before any goes missing."""

    def category(**shares: float) -> pd.Categorical:
        codes = rng.choice(len(shares), size=n, p=list(shares.values()))
        return pd.Categorical.from_codes(codes, list(shares))

    age = rng.normal(62, 11, n).clip(25, 92).round()
    gender = category(female=0.44, male=0.56)
    bmi = (30.5 * np.exp(rng.normal(-0.003 * (age - 62), 0.17))).clip(17, 60)
    hdl = 1.1 * np.exp(rng.normal(0.14 * (gender == "female") - 0.01 * (bmi - 31), 0.22))
    return pd.DataFrame(
        {
            "age": age.astype(int),
            "gender": gender,
            "ethnicity": category(white=0.7, asian=0.18, black=0.12),
            "bmi": bmi.round(1),
            "hdl": hdl.round(2),
            "ldl": rng.lognormal(np.log(2.3), 0.33, n).round(2),
            "smoking": category(never=0.45, former=0.37, current=0.18),
            "hba1c": (7 + rng.gamma(3, 0.8, n)).clip(max=16).round(1),
        }
    )
