"""The commands' results as lines for reading.

The answer comes first, and a line to paste last. `verbose` adds detail and digits between them,
but whatever puts the answer in doubt is always said.
"""

import json
from collections.abc import Iterator, Sequence
from itertools import product
from math import floor, log10
from typing import Any

import numpy as np

from pinklqr._numerics.display import brief, counted
from pinklqr.design.line import Line, rounded_down
from pinklqr.design.recommend import CAVEAT, COST_FACTOR, TIE
from pinklqr.experiments._datasets import Result
from pinklqr.io.results import stored_space
from pinklqr.linearisation.validation import NOT_LINEAR
from pinklqr.model.risk import ACCEPTABLE_RISK, CONFIDENCE, NEAR_LIMITS, percent
from pinklqr.model.stability import stability_note

Lines = Iterator[str]

DIGITS = {False: 4, True: 8}  # of an exact number, by `verbose`
MOST_ROWS = 8  # of a gain's table, unless verbose
SYMBOLS = {"beta": "β", "sigma": "σ", "theta": "θ"}
COLORS = {0: "white", 1: "pink", 2: "red"}
OF_RANGE = "of half the action range"
BINDS = {
    "budget": "The budget binds.",
    "early ends": "The chance of failure binds.",
    "clipping": "The share of clipped steps binds.",
    "real episodes": "The real task binds: at the model's σ it fails, or is not linear.",
    "sigma": "σ is as given.",
}
# The gains shown beside a learned one: their variables, and their costs with the noise on and off.
RIVAL_GAINS = {
    "optimal": ("optimal_gain", "optimal_cost", "optimal_cost_without_noise"),
    "noise_free": ("noise_free_gain", "noise_free_gain_cost", "noise_free"),
}
# The heading and format of each variable that `verbose` adds to a recommendation's table.
DETAILS = {
    "coverage": ("coverage", ".3f"),
    "margin": ("margin", "+.3f"),
    "std_ratio": ("std ratio", ".3f"),
}


def cost(name: str, result: Result, verbose: bool) -> Lines:
    total, excess = (rounded(result[key], DIGITS[verbose]) for key in ("cost", "excess"))
    if result["exact"]:
        yield f"{name}: expected cost {total}"
    else:
        total, excess = (
            with_error(result[k], result["standard_error"]) for k in ("cost", "excess")
        )
        yield f"{name}: estimated cost {total}, from sampled episodes; ± is a standard error"
    yield from _noise_and_model(result, verbose)
    terms = [key for key in ("direct", "propagated", "cross") if verbose and key in result]
    rows = [("noise-free", result["noise_free"]), ("excess from the noise", excess)]
    yield from table([*rows, *((f"  {term}", result[term]) for term in terms)], verbose)
    yield from _doubts(result, verbose)


def gain(name: str, result: Result, verbose: bool) -> Lines:
    found = "K*" if result["converged"] else "found"
    cost = rounded(result["cost"], DIGITS[verbose])
    yield f"{name}: the best constant gain {found} has an expected cost of {cost}"
    yield from _noise_and_model(result, verbose)
    actions, inputs = gain_labels(result)
    if verbose or max(len(actions), len(inputs)) <= MOST_ROWS:
        # Transposed, since there are more states than actions and a terminal has few columns.
        yield from table([("", *actions), *zip(inputs, *result["gain"], strict=True)], verbose)
    if not result["converged"]:
        yield f"The search did not converge ({result['reason']}), so a better gain may exist."
    elif verbose:
        yield "The search converged."
    yield from _doubts(result, verbose)
    yield from _gain_to_paste(result, verbose)


def learned_gain(name: str, result: Result, verbose: bool) -> Lines:
    cost, best = (rounded(result[key], DIGITS[verbose]) for key in ("cost", "optimal_cost"))
    if result["converged"]:
        yield f"{name}: the learned gain has an expected cost of {cost}, and the best, K*, {best}"
    else:
        yield f"{name}: learning {result['reason']}, and the gain below is only where it stopped"
    yield f"Learned by a policy gradient with {learner_line(result)}."
    yield from _noise_and_model(result, verbose)
    actions, inputs = gain_labels(result)
    columns = ("gain", "cost", "cost_without_noise"), *RIVAL_GAINS.values()
    gains, with_noise, without = zip(*(map(result.get, names) for names in columns), strict=True)
    entries = [
        [f"{action}, {state}" if len(actions) > 1 else state, *(K[i, j] for K in gains)]
        for (i, action), (j, state) in product(enumerate(actions), enumerate(inputs))
    ]
    rows = [["", "learned", "K*", "best without noise"]]
    rows += entries * (verbose or len(entries) <= MOST_ROWS)
    yield from table([*rows, ["cost with noise", *with_noise], ["cost without", *without]], verbose)
    if result["converged"] and not result["attracts"]:
        yield "This fixed point of learning is not locally stable, so training may leave it."
    elif result["converged"] and verbose:
        yield "That is a fixed point of learning, and locally stable."
    yield from _doubts(result, verbose)
    yield from _gain_to_paste(result, verbose)


def _gain_to_paste(result: Result, verbose: bool) -> Lines:
    """With all its digits, since the cost of an unstable plant can turn on the last of them."""
    if verbose:
        yield f"The loop's spectral radius is {result['spectral_radius']:.6g}."
    rows = (f"[{', '.join(f'{entry:.8g}' for entry in row)}]" for row in result["gain"])
    yield f"To paste, for a = −K {'y' if 'output' in result else 's'}:"
    yield f"K = [{', '.join(rows)}]"


def recommendation(name: str, result: Result, verbose: bool) -> Lines:
    beta, line = result["best_beta"], result["line"]
    if line:
        scale = line.options.get("action_scale")
        units = (
            OF_RANGE
            if not scale
            else "in the plant's units"
            if scale == 1
            else "times action_scale"
        )
        yield f"{name}: β = {beta:g}, σ = {line.noise.sigma:.12g} {units}"
    else:
        yield f"{name}: β = {beta:g}"
    limits = ["at the given σ"] * (result["binds"] == "sigma")
    if "budget" in result:
        costs = rounded(result["budget"]), rounded(result["noise_free"])
        limits.append("adding at most {} to a noise-free cost of {}".format(*costs))
    if "risk" in result:
        limits.append(f"with at most {percent(result['risk'])} of failures and of clipped steps")
    yield judged_by(_covered(result), ", ".join(limits))
    yield from _model(result, verbose)
    yield from _rivals(result, verbose)
    if not result["allowed"]:
        yield "No color keeps to the constraints at this σ. This one overruns them least."
    searched = "{:g} to {:g}".format(*result["options"]["beta_range"])
    if result["outcome"] == "edge":
        yield at_edge(beta, searched)
    elif result["outcome"] == "tie":
        yield f"It is a tie: all β from {searched} cover equally, to within {TIE:.0%}."
    elif verbose:
        yield f"That β lies inside the range searched, {searched}."
    if "beta_by_cost" in result:
        least, most = result["beta_by_cost"].min(), result["beta_by_cost"].max()
        yield (
            f"The cost is not the task's own: with R or a state's weight changed "
            f"{COST_FACTOR}-fold, β runs from {least:.1f} to {most:.1f}."
        )
    if share_borne := result.get("trial_share"):
        count = f"{result['trial_failed']} of {counted(result['trial_episodes'], 'episode')}"
        lowered = f", once σ was lowered to {share_borne:.0%} of the model's" * (share_borne < 1)
        yield f"On the real task, {count} failed{lowered}."
    # The table has the risks, and a σ that spends its allowance is near the limits by design.
    yield from _doubts(result, verbose, ("risk: ", NEAR_LIMITS))
    if verbose:
        yield from _about_the_noise(result)
    yield from line_to_paste(line) if line else [result["no_sigma"]]


def judged_by(covered: str, limits: str) -> str:
    return f"Judged by the spread of {covered} (more is better), {limits}."


def at_edge(beta: float, searched: str) -> str:
    return f"β = {beta:g} is the edge of the range searched, {searched}, and not a true optimum."


def line_to_paste(line: Line) -> Lines:
    if "clips_once" in line.options:
        yield "For Stable-Baselines3's PPO. It does not hold where the policy is bounded first:"
    elif "fixed_sigma" in line.options:
        yield "For Stable-Baselines3 (it holds the σ of SAC and PPO too):"
    else:
        yield "For Stable-Baselines3 (SAC and PPO take β, and keep their own σ):"
    yield str(line)


def _about_the_noise(result: Result) -> Lines:
    if result["line"]:
        units = ", ".join(f"{value:.4g}" for value in result["plant_sigma"])
        shares = ", ".join(percent(share) for share in result["range_share"] if share > 0)
        of_range = f", or {shares} {OF_RANGE}" if shares else ""
        yield f"σ is {units} in the plant's units{of_range}, at the generator's own variance."
    yield BINDS[result["binds"]]
    beta, sigma = result["sufficient_beta"], result["sufficient_sigma"]
    at_sigma = f", at σ = {sigma:.5g}" if sigma else ""
    yield f"The smallest β with most of the benefit is {beta:g}{at_sigma}."
    by_length = zip(result["beta_by_length"], result["length"], strict=True)
    betas = [f"{beta:.2f} for {length}" for beta, length in by_length]
    others = f"By its length, the best β is {', '.join(betas)}." if len(betas) > 1 else ""
    yield f"The buffer holds {result['buffer']} samples. {others or 'Try others with --length.'}"
    yield CAVEAT
    if "pink_noise_rl" in result:
        yield "With pink-noise-rl, for TD3 or DDPG, and your environment as env:"
        yield result["pink_noise_rl"]


def _rivals(best: Result, verbose: bool) -> Lines:
    equal = "σ" if best["binds"] == "sigma" else "risk" if "risk" in best else "cost"
    rivals = {name.replace("ou", "OU"): rival for name, rival in best["rivals"].items()}
    schemes = {f"β = {best['best_beta']:g}": best} | rivals
    each = schemes.values()
    columns = {f"at equal {equal}": list(schemes)}
    if best["line"]:
        digits = 12 if best["binds"] == "sigma" else 5 if verbose else 3
        columns["σ"] = [f"{rounded_down(s['sigma'], digits):.12g}" for s in each]
    columns["spread"] = [f"{1 / s['std_ratio']:.2f}" for s in each]
    if verbose:
        columns |= {head: [format(s[k], form) for s in each] for k, (head, form) in DETAILS.items()}
    if equal != "cost":
        columns["extra cost"] = [rounded(s["excess"], 3 + verbose) for s in each]
    for key, heading in ("episode_risk", "failures"), ("clipped_share", "clipped steps"):
        if key in best and (verbose or any(s[key] for s in each)):
            columns[heading] = [percent(s[key]) for s in each]
    if counts := list(map(_episodes, each)) if "fit_target" in best else []:
        columns["episodes to fit"] = counts
    yield from table([list(columns), *zip(*columns.values(), strict=True)])
    if counts:
        target = percent(best["fit_target"])
        yield f"Episodes to fit: until a fitted model's LQR gain costs {target} more than the best."
    if verbose and any(count.startswith("≤") for count in counts):
        yield "≤ marks an upper bound, where the count is too small for its formula."
    if "none" in counts:
        yield "There is none where the risk is above 5%, or the episodes identify no model."
    if sampled := [name for name, scheme in schemes.items() if not scheme.get("risk_exact", True)]:
        yield f"Failures are sampled for {', '.join(sampled)}: upper bounds at {CONFIDENCE}."
    for name, rival in schemes.items():
        if rival["std_ratio"] < 1 - TIE and rival["allowed"]:
            yield f"{name[0].upper()}{name[1:]} noise covers more than any color in the range."


def _episodes(scheme: Result) -> str:
    if np.isnan(enough := scheme["enough_episodes"]):
        return "none"
    return f"{'≤ ' if np.isnan(scheme['episodes_to_fit']) else ''}{np.ceil(enough):,.0f}"


def robust_noise(result: Result, verbose: bool) -> Lines:
    (low, high), beta, systems = result["beta"][[0, -1]], result["best_beta"], result["systems"]
    percentage = "{:.1%}".format if verbose else "{:.0%}".format
    worst = percentage(result["efficiency"].min())
    yield f"one color for all: β = {beta:g}, with an efficiency of at least {worst}"
    yield f"Judged by covering {_covered(result)} at equal cost. A system's best spectrum has 100%."
    yield "Computed on the linear models. Limits play no part, and each system needs its own σ."
    others = {b: i for i, b in enumerate(result["beta"]) if b in (low, 1, high) and b != beta}
    headings = [COLORS.get(b, f"β = {b:g}") for b in others] + ["free spectrum"] * verbose
    rows = [["", "own best β", f"β = {beta:g}", *headings]]
    for name, system in systems.items():
        shares = [system["efficiency"], *system["curves"][list(others.values())]]
        shares += [system["spectrum_efficiency"]] * verbose
        rows.append([name, f"{system['own_beta']:.2f}", *map(percentage, shares)])
    yield from table(rows)
    if beta in (low, high):
        yield at_edge(beta, f"{low:g} to {high:g}")
    for name, system in systems.items():
        yield from (f"{name}: {line}" for line in _stability(system))
    if verbose:
        free = percentage(result["spectrum_efficiency"].min())
        yield f"The best free spectrum has at least {free}. --json gives its power."
        yield CAVEAT
    noise = json.loads(result["noise"])
    keys = f"beta={beta:.12g}, sigma=sigma, length={noise['length']}"
    yield f"For Stable-Baselines3, with your own sigma as a share {OF_RANGE}:"
    yield f"pl.explore_with(model, pl.ColoredNoise({keys}{', run_on=True' * noise['run_on']}))"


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


def _noise_and_model(result: Result, verbose: bool) -> Lines:
    settings = json.loads(result["noise"])
    kind = settings.pop("kind")
    words = [f"Under {'OU' if kind == 'ou' else kind} noise"]
    for key, value in settings.items():
        if value is True or key == "guide":
            words.append("guided" if key == "guide" else key)
        elif value is not False and (key, value) != ("fmin", 0):
            words.append(f"{SYMBOLS.get(key, key)} = {brief(value)}")
    yield noise_line(result) if verbose else f"{', '.join(words)}."
    yield from _model(result, verbose)


def _model(result: Result, verbose: bool) -> Lines:
    """The setting and, for a task, the operating point and the linear model's error there."""
    yield f"Computed on the linear model: {result['setting']}."
    if "K" in result and verbose:
        yield f"That gain is K = {brief(result['K'])}."
    if "task" in result:
        yield f"The model is of {result['task_summary']}."
    if "task" in result and verbose:
        task = json.loads(result["task"])
        point = [(task["names"][i], task["state"][i]) for i in task["kept"]]
        point += [(f"action {j + 1}", value) for j, value in enumerate(task["action"])]
        offsets = ", ".join(f"{name} = {value:.4g}" for name, value in point if value)
        yield (
            f"Its equilibrium is at {offsets or 'zero'}, where one linear step misses by "
            f"{percent(task['model_error'])}."
        )


def _doubts(result: Result, verbose: bool, routine: tuple[str, ...] = ()) -> Lines:
    """The risk and the stability. Sentences that start as one of `routine` need `verbose`."""
    for sentence in result.get("risk_summary", ()):
        if verbose or not sentence.startswith(routine):
            yield f"{sentence.removeprefix('risk: ').rstrip('.').capitalize()}."
    if "nonlinear" in result:
        yield NOT_LINEAR
    if real := result.get("real"):
        yield (
            f"On the real task, {real['failed']} of {real['episodes']} episodes failed, and the "
            f"mean cost of all was {with_error(real['cost'], real['standard_error'])}."
        )
    if "bearable_sigma" in result:
        sigma = ", ".join(f"{value:.3g}" for value in np.ravel(result["bearable_sigma"]))
        limit = f"{ACCEPTABLE_RISK:.0%}"
        yield f"Under this gain, failures or clipped steps reach {limit} at σ = {sigma}."
    if "cause" in result:
        yield result["cause"]
    yield from _stability(result)


def _stability(result: Result) -> Lines:
    note = stability_note(radius := result["spectral_radius"])
    if result["stability"] == "unstable":  # with enough digits to tell the radius from 1
        digits = max(3, 2 - floor(log10(min(radius, 2) - 1)))
        note = f"The loop is unstable: its spectral radius is {radius:.{digits}g}."
    if line := " ".join(filter(None, [note, result.get("why_not_stable")])):
        yield line


def rounded(value: float, digits: int = 3) -> str:
    """Without an exponent below a million."""
    return f"{float(f'{value:.{digits}g}'):.{max(digits, 6)}g}"


def with_error(value: float, error: float) -> str:
    """Both to the error's second digit, or its first if that is above 2."""
    if not 1e-9 * abs(value) < error < np.inf:
        return f"{value:.6g}"
    digits = -floor(log10(error / 3))
    shown = (round(v, digits) + 0.0 for v in (value, error))
    return " ± ".join(f"{v:.{max(digits, 0)}f}" if error < 1e6 else f"{v:.10g}" for v in shown)


def table(rows: Sequence[Sequence[Any]], verbose: bool = False) -> Lines:
    digits = DIGITS[verbose]
    cells = [[rounded(v, digits) if isinstance(v, float) else str(v) for v in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    for label, *values in cells:
        yield "  ".join(["", label.ljust(first), *map(str.rjust, values, widths, strict=False)])
