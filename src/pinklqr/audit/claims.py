"""The paper's claims, each with our number and a verdict computed from the stored results."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pinklqr.audit.findings import FALSE_ALARM
from pinklqr.experiments._base import SystemExperiment
from pinklqr.experiments._datasets import Result, stored_noise, variable
from pinklqr.io.results import stored_problem
from pinklqr.noise import ColoredNoise
from pinklqr.study.values import Step

if TYPE_CHECKING:
    import xarray as xr

HOLDS, QUALIFIED, FAILS = "holds", "holds with a qualification", "does not hold"
NOTICEABLE = 0.01  # a relative change below this is called none
SMALL = 0.05  # and one below this, small
NEEDED: dict[str, list[str]] = {  # experiments, and the axes that they must sweep
    "trajectories": ["beta"],
    "cost_grid": ["beta", "sigma"],
    "gain_grid": ["beta", "sigma"],
    "monte_carlo": ["beta", "sigma"],
    "cost_split": [],
}


class Claims(Step):
    name = "claims"

    system: str = "double_integrator"

    def can_judge(self, steps: Iterable[Step]) -> bool:
        """Whether the study still has the paper's experiments on the paper's system and noise."""
        experiments = [step for step in steps if isinstance(step, SystemExperiment)]
        on_system = {step.name: step for step in experiments if step.system == self.system}
        return all(
            (step := on_system.get(name))
            and isinstance(step.noise_model, ColoredNoise)
            and step.gain_source == "LQR gain"
            and list(step.grid) == axes
            and (not axes or len(step.grid["beta"]) > 1)
            for name, axes in NEEDED.items()
        )

    def run(self) -> xr.Dataset:
        return paper_claims(self._inputs, self.system)


class Claim(NamedTuple):
    claim: str
    ours: str
    verdict: str


def _verdict(holds: bool, without_qualification: bool = True) -> str:
    return FAILS if not holds else HOLDS if without_qualification else QUALIFIED


def _deviation(exact: xr.DataArray, mean: xr.DataArray, error: xr.DataArray) -> tuple[float, float]:
    """The largest deviation in standard errors, and the most that chance explains."""
    from scipy.special import ndtri

    floor = 1e-9 * abs(exact).max()
    return float((abs(exact - mean) / (error + floor)).max()), -ndtri(FALSE_ALARM / 2 / exact.size)


def _expected_trajectory(trajectories: list[xr.Dataset]) -> Claim:
    deviations = [_deviation(d["expected"], d["mean"], d["standard_error"]) for d in trajectories]
    worst, allowed = max(deviations, key=lambda pair: pair[0] / pair[1])
    return Claim(
        "Q1: colored noise leaves the expected trajectory unchanged.",
        f"Sample means lie within {worst:.1f} standard errors of the noise-free path, for every "
        f"color; chance allows {allowed:.1f}.",
        _verdict(worst <= allowed),
    )


def _color_and_cost(grid: xr.Dataset) -> Claim:
    ends = grid.isel(sigma=-1, beta=[0, -1])  # of the range of β, at the largest σ
    raw = ends["cost"].values
    unit = ends.get("cost_unit_variance", ends["cost"]).values
    first, last = ends["beta"].values
    same_order = np.sign(np.diff(raw)) == np.sign(np.diff(unit))
    return Claim(
        "Q2: the expected cost depends on the color.",
        f"From β = {first:g} to {last:g} at σ = {float(ends['sigma']):g} the cost goes from "
        f"{raw[0]:.2f} to {raw[1]:.2f}; at unit variance, from {unit[0]:.2f} to {unit[1]:.2f}"
        f"{'' if same_order else ', the other way'}.",
        _verdict(abs(raw[1] / raw[0] - 1) > NOTICEABLE, bool(same_order.all())),
    )


def _optimal_gain(grid: xr.Dataset) -> Iterator[Claim]:
    shift = (grid["shift_norm"] / np.linalg.norm(grid["noise_free_gain"])).isel(sigma=-1)
    converged = bool(grid["converged"].all())
    yield Claim(
        "Q3: colored noise changes the optimal gain.",
        f"At σ = {float(shift['sigma']):g}, K* lies {float(shift[0]):.0%} from the noise-free "
        f"gain for β = {float(shift['beta'][0]):g} and {float(shift[-1]):.0%} for "
        f"β = {float(shift['beta'][-1]):g}.",
        _verdict(float(shift.max() - shift.min()) > NOTICEABLE, converged),
    )
    saving = grid["saving"]
    most, pink = float(saving.max()), saving.isel(sigma=-1).sel(beta=1, method="nearest")
    yield Claim(
        "The change of policy is likely to be small in practice.",
        f"K* saves {float(pink):.1%} of the noise-free gain's cost at β = {float(pink['beta']):g}, "
        f"σ = {float(pink['sigma']):g}; {float(saving.median()):.1%} at the median grid point; "
        f"and at most {most:.1%}. We call less than {SMALL:.0%} small. That is for "
        f"T = {grid.attrs['horizon']} only; config/examples/horizon.yaml has longer episodes.",
        _verdict(float(saving.median()) < SMALL, most < SMALL),
    )


def _learned_gain(grid: xr.Dataset) -> Claim:
    point = grid.sel(beta=1, sigma=1, method="nearest")
    learned, best = (point[name].values for name in ("gain", "optimal_gain"))
    written = [f"({', '.join(f'{k:.2f}' for k in gain.flat)})" for gain in (learned, best)]
    missed = grid["gain"] - grid["optimal_gain"]
    worst = float(np.linalg.norm(missed, axis=(-2, -1)).max() / np.linalg.norm(best))
    return Claim(
        "K* is the policy that on-policy learning finds under colored noise.",
        f"At T = {grid.attrs['horizon']}, a gradient that scores the noise as independent, with "
        f"the baseline '{grid.attrs['baseline']}', converges to {written[0]} for "
        f"β = {float(point['beta']):g}, σ = {float(point['sigma']):g}, where K* is {written[1]}. "
        f"That costs {float(point['regret']):.1%} more, and at most "
        f"{float(grid['regret'].max()):.1%} on the grid.",
        _verdict(bool(grid["converged"].all()) and worst < SMALL, worst < NOTICEABLE),
    )


def _noise_free_share(split: xr.Dataset) -> Claim:
    whole = float(split.get("noise_free_share", 0.0))
    papers = float(split.get("noise_free_share_without_direct", whole))
    return Claim(
        "In Fig. 6 the noise-free term is 99.7% of the total cost.",
        f"{papers:.2%} with the direct term left out; {whole:.2%} of the whole cost.",
        _verdict(round(papers, 3) == 0.997 or round(whole, 3) == 0.997, round(whole, 3) == 0.997),
    )


def _cross_term(simulated: xr.Dataset) -> Claim:
    printed = simulated["cost"] - 1.5 * simulated["cross"]  # its factor is +1 in place of −2
    sample = simulated["sample_mean"], simulated["standard_error"]
    (as_printed, allowed), (corrected, _) = (
        _deviation(J, *sample) for J in (printed, simulated["cost"])
    )
    return Claim(
        "The closed form (14), with factor +1 on the cross term, is the expected cost.",
        f"As printed it misses simulation by up to {as_printed:.0f} standard errors; with "
        f"factor −2, by {corrected:.1f}. Chance allows {allowed:.1f}.",
        _verdict(as_printed <= allowed),
    )


def _generator_variance(grid: xr.Dataset) -> Claim:
    problem, noise, betas = stored_problem(grid), stored_noise(grid), grid["beta"].values[[0, -1]]
    assert isinstance(noise, ColoredNoise)
    variances = [
        noise.with_fields(beta=beta).unit_covariance(problem.steps).channel_variance().mean()
        for beta in betas
    ]
    worst = max(abs(variance - 1) for variance in variances)
    return Claim(
        "The generator's normalisation (A.1) makes σ the noise's scale, whatever the color.",
        f"Its variance is {variances[0]:.3f} σ² at β = {betas[0]:g} and {variances[1]:.3f} σ² at "
        f"β = {betas[1]:g}, for T = {problem.horizon}.",
        _verdict(worst < SMALL, worst < NOTICEABLE),
    )


def paper_claims(results: Mapping[str, xr.Dataset], system: str) -> xr.Dataset:
    """One row per claim. Q1 is judged on every system, the others on `system`."""
    on_system = [d for d in results.values() if d.attrs.get("system") == system]
    result = {d.attrs["experiment"]: d for d in on_system}
    trajectories = [d for d in results.values() if d.attrs["experiment"] == "trajectories"]
    claims = [
        _expected_trajectory([d for d in trajectories if "expected" in d]),
        _color_and_cost(result["cost_grid"]),
        *_optimal_gain(result["gain_grid"]),
    ]
    if "learned_grid" in result and result["learned_grid"].attrs["sweep"] == "beta sigma":
        claims.append(_learned_gain(result["learned_grid"]))
    claims += [
        _noise_free_share(result["cost_split"]),
        _cross_term(result["monte_carlo"]),
        _generator_variance(result["cost_grid"]),
    ]
    names = {"claim": "what the paper says", "ours": "what we find", "verdict": "computed verdict"}
    return Result(
        {k: variable("row", [getattr(c, k) for c in claims], text) for k, text in names.items()},
        {"title": "The claims of Pink Noise LQR", "summary": f"Judged on {system}."},
    ).to_dataset()
