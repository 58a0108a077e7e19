"""The commands' results as lines for reading."""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from pinklqr.design.recommend import CAVEAT, COST_FACTOR, TIE
from pinklqr.experiments._datasets import Result
from pinklqr.io.results import stored_space
from pinklqr.model.risk import ACCEPTABLE_RISK, CONFIDENCE, percent
from pinklqr.model.stability import stability_note

Lines = Iterator[str]

BINDS = {
    "budget": "The budget binds.",
    "early ends": "The chance of failure binds.",
    "clipping": "The share of clipped steps binds.",
    "real episodes": "The real task binds: at the model's σ it fails, or is not linear.",
    "sigma": "σ is as given.",
}
COST_LABELS = {
    "noise_free": "  noise-free",
    "excess": "  excess",
    "direct": "    direct",
    "propagated": "    propagated",
    "cross": "    cross",
}
# The gains shown beside a learned one: their variables, and their costs with the noise on and off.
RIVAL_GAINS = {
    "optimal": ("optimal_gain", "optimal_cost", "optimal_cost_without_noise"),
    "noise_free": ("noise_free_gain", "noise_free_gain_cost", "noise_free"),
}
# The heading and format of each variable in the table of a recommendation's rivals.
RIVAL_COLUMNS = {
    "sigma": ("σ", ".5g"),
    "coverage": ("coverage", ".3f"),
    "margin": ("margin", "+.3f"),
    "std_ratio": ("std ratio", ".3f"),
    "excess": ("excess", ".4g"),
    "episode_risk": ("failure", ".2%"),
    "clipped_share": ("clipped share", ".2%"),
}


def cost(result: Result) -> Lines:
    yield noise_line(result)
    terms = [(label, result[term]) for term, label in COST_LABELS.items() if term in result]
    if result["exact"]:
        yield from table([("expected cost", result["cost"]), *terms])
    else:
        error = "standard error", result["standard_error"]
        yield from table([("ESTIMATE of the cost", result["cost"]), *terms, error])
    yield from _risk(result)
    yield from _stability(result)


def gain(result: Result) -> Lines:
    yield noise_line(result)
    actions, inputs = gain_labels(result)
    # Transposed, since there are more states than actions and a terminal has few columns.
    yield from table([("best gain K*", *actions), *zip(inputs, *result["gain"], strict=True)])
    yield f"expected cost {result['cost']:.8g}, spectral radius {result['spectral_radius']:.6g}"
    if result["converged"]:
        yield "converged"
    else:
        yield f"NOT CONVERGED ({result['reason']}): this is only the best gain found."
    yield from _risk(result)
    yield from _stability(result)


def learned_gain(result: Result) -> Lines:
    yield noise_line(result)
    yield f"policy gradient with {learner_line(result)}"
    if not result["converged"]:
        yield f"LEARNING {result['reason'].upper()}: the gain below is only where it was given up."
    actions, inputs = gain_labels(result)
    columns = ("gain", "cost", "cost_without_noise"), *RIVAL_GAINS.values()
    gains, with_noise, without = zip(*(map(result.get, names) for names in columns), strict=True)
    rows: list[list[Any]] = [["", "learned", "K*", "best without noise"]]
    for (i, action), (j, name) in product(enumerate(actions), enumerate(inputs)):
        rows.append([f"{action}, {name}" if len(actions) > 1 else name, *(K[i, j] for K in gains)])
    yield from table([*rows, ["cost with noise", *with_noise], ["cost without", *without]])
    if result["converged"]:
        verdict = "and locally stable" if result["attracts"] else "BUT NOT LOCALLY STABLE"
        yield f"That is a fixed point of learning, {verdict}."
    yield from _risk(result)
    yield from _stability(result)


def recommendation(result: Result) -> Lines:
    if "budget" in result:
        yield "budget: {budget:.6g} on a noise-free cost of {noise_free:.6g}".format_map(result)
    if "risk" in result:
        yield f"allowed: {percent(result['risk'])} of episodes may fail, and of steps be clipped"
    if result["of"] != "states":
        yield f"covering {_covered(result)}"
    sigma = result["sigma"]
    beta = round(result["best_beta"], 1 if "beta_by_cost" in result else 12)
    yield f"best: β = {beta:g}, σ = {sigma:.5g} at the generator's own variance"
    if "beta_by_cost" in result:
        least, most = result["beta_by_cost"].min(), result["beta_by_cost"].max()
        yield (
            f"The cost is not the task's own. With R or one state's weight changed "
            f"{COST_FACTOR}-fold, the best β runs from {least:.1f} to {most:.1f}."
        )
    units = ", ".join(f"{value:.4g}" for value in result["plant_sigma"])
    shares = ", ".join(percent(share) for share in result["range_share"] if share > 0)
    of_range = f", or {shares} of half the action range" if shares else ""
    yield f"σ is {units} in the plant's units{of_range}."
    yield BINDS[result["binds"]]
    yield from _risk(result)
    if share := result.get("trial_share"):
        count = f"{result['trial_failed']} of {result['trial_episodes']}"
        lowered = f", at {share:.0%} of the model's σ" if share < 1 else ""
        yield f"On the real task, {count} episodes failed{lowered}."
    if not result["allowed"]:
        yield "NO COLOR KEEPS TO THE CONSTRAINTS at this σ. This one overruns them least."
    searched = "β from {:g} to {:g}".format(*result["options"]["beta_range"])
    yield {
        "interior": f"That β lies inside the range searched, {searched}.",
        "edge": f"That β is the edge of the range searched, {searched}, and not a true optimum.",
        "tie": f"It is a tie: all {searched} cover equally, to within {TIE:.0%}.",
    }[result["outcome"]]
    beta, sigma = result["sufficient_beta"], result["sufficient_sigma"]
    yield f"smallest β with most of the benefit: {beta:g}, at σ = {sigma:.5g}"
    by_length = zip(result["beta_by_length"], result["length"], strict=True)
    betas = [f"{beta:.2f} for {length}" for beta, length in by_length]
    others = f"By its length, the best β is {', '.join(betas)}." if len(betas) > 1 else ""
    yield f"The buffer holds {result['buffer']} samples. {others or 'Try others with --length.'}"
    yield from _rivals(result)
    yield from _stability(result)
    yield "for TD3 or DDPG in Stable-Baselines3, with your environment as env:"
    yield result["pink_noise_rl"]
    yield CAVEAT


def _rivals(best: Result) -> Lines:
    equal = "σ" if best["binds"] == "sigma" else "risk" if "risk" in best else "cost"
    columns = [k for k in RIVAL_COLUMNS if k in best and (k, equal) != ("excess", "cost")]
    schemes = {"best": best, **best["rivals"]}
    rows = [[f"at equal {equal}", *(RIVAL_COLUMNS[key][0] for key in columns)]]
    for name, scheme in schemes.items():
        blank = ("margin", "std_ratio") if scheme is best else ()
        cells = ("" if k in blank else format(scheme[k], RIVAL_COLUMNS[k][1]) for k in columns)
        rows.append([name, *cells])
    if "fit_target" not in best:
        yield from table(rows)
    else:
        counts = ["episodes", *map(_episodes, schemes.values())]
        yield from table([[*row, count] for row, count in zip(rows, counts, strict=True)])
        yield (
            "After so many episodes, the LQR gain of a least-squares model costs "
            f"{percent(best['fit_target'])} more than the best."
        )
        if any(count.startswith("≤") for count in counts):
            yield "≤ marks an upper bound, where the count is too small for its formula."
        if "none" in counts:
            yield "There is none where the risk is above 5%, or the episodes identify no model."
    if sampled := [name for name, scheme in schemes.items() if not scheme.get("risk_exact", True)]:
        yield f"Failures are SAMPLED for {', '.join(sampled)}: upper bounds at {CONFIDENCE}."
    for name, rival in best["rivals"].items():
        if rival["std_ratio"] < 1 - TIE and rival["allowed"]:
            yield f"{name} noise covers more than any color in the range."


def _episodes(scheme: Result) -> str:
    if np.isnan(enough := scheme["enough_episodes"]):
        return "none"
    return f"{'≤ ' if np.isnan(scheme['episodes_to_fit']) else ''}{np.ceil(enough):,.0f}"


def robust_noise(result: Result) -> Lines:
    (low, high), beta = result["beta"][[0, -1]], result["best_beta"]
    yield f"one noise for all, covering {_covered(result)} at equal cost"
    yield (
        f"best color: β = {beta:g} with a buffer of {result['buffer']}, at an efficiency of "
        f"{result['efficiency'].min():.1%} in the worst case"
    )
    if beta in (low, high):
        yield "That β is the edge of the range searched, and not a true optimum."
    yield f"best free spectrum: {result['spectrum_efficiency'].min():.1%}; --json gives its power"
    rows = [["", "own best β", f"β = {beta:g}", f"β = {low:g}", f"β = {high:g}", "free"]]
    for name, system in result["systems"].items():
        shares = system["efficiency"], *system["curves"][[0, -1]], system["spectrum_efficiency"]
        rows.append([name, f"{system['own_beta']:.2f}", *(f"{share:.1%}" for share in shares)])
    yield from table(rows)
    for name, system in result["systems"].items():
        yield from (f"{name}: {line}" for line in _stability(system))
    yield f"Limits play no part: each system sets its own σ. {CAVEAT}"


def _covered(result: Result) -> str:
    of = stored_space(result["of"])
    return of.replace("_", " ") if isinstance(of, str) else ", ".join(of)


def learner_line(result: Result) -> str:
    ending = ", not bootstrapped" * (
        result["baseline"] == "state_critic" and not result["bootstrap"]
    )
    return "baseline {baseline}, λ = {gae_lambda:g}, γ = {gamma:g}".format_map(result) + ending


def noise_line(result: Result) -> str:
    settings = json.loads(result["noise"])
    kind = settings.pop("kind")
    shown = {k: str(v).lower() if len(str(v)) < 60 else "as given" for k, v in settings.items()}
    return f"{kind} noise: {', '.join(f'{key} {value}' for key, value in shown.items())}"


def gain_labels(result: Result) -> tuple[list[str], list[str]]:
    """The names of a gain's rows and columns."""
    return result["action"].tolist(), result.get("output", result["state"]).tolist()


def linearisation(result: Result) -> Lines:
    """For a task, the operating point and the error of the linear model there."""
    if "task" in result:
        task = json.loads(result["task"])
        point = [(task["names"][i], task["state"][i]) for i in task["kept"]]
        point += [(f"action {j + 1}", value) for j, value in enumerate(task["action"])]
        offsets = ", ".join(f"{name} = {value:.4g}" for name, value in point if value)
        yield result["task_summary"]
        yield (
            f"about the equilibrium at {offsets or 'zero'}, where one linear step misses by "
            f"{percent(task['model_error'])}"
        )


def _risk(result: Result) -> Lines:
    yield from result.get("risk_summary", ())
    if "nonlinear" in result:
        yield "THE TASK IS NOT LINEAR under this noise, and the model's cost is not its own."
    if "real" in result:
        yield (
            "On the real task, {failed} of {episodes} episodes failed, and the mean cost of "
            "all was {cost:.3g} ± {standard_error:.2g}.".format_map(result["real"])
        )
    if "bearable_sigma" in result:
        sigma = ", ".join(f"{value:.3g}" for value in np.ravel(result["bearable_sigma"]))
        limit = f"{ACCEPTABLE_RISK:.0%}"
        yield f"Under this gain, failures or clipped steps reach {limit} at σ = {sigma}."
    if "cause" in result:
        yield result["cause"]


def _stability(result: Result) -> Lines:
    notes = stability_note(result["spectral_radius"]), result.get("why_not_stable")
    return filter(None, notes)


def table(rows: Sequence[Sequence[Any]]) -> Lines:
    cells = [[f"{v:.8g}" if isinstance(v, float) else str(v) for v in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *values in cells:
        yield "  ".join([label.ljust(first), *map(str.rjust, values, widths)])
