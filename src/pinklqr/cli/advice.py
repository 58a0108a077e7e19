"""Which noise to choose, as plain data for --json and as lines for reading."""

import warnings
from collections.abc import Iterator, Mapping

import numpy as np

from pinklqr.cli.answers import Answer, context_of, loop_lines, risk_answer, table
from pinklqr.design.candidates import DEFAULT_BUDGET, Candidate
from pinklqr.design.recommend import CAVEAT, TIE
from pinklqr.design.robust import robust_noise
from pinklqr.exact.noise_response import NoiseResponse
from pinklqr.experiments._base import error_prefix
from pinklqr.experiments.best_spectrum import Spectrum
from pinklqr.experiments.recommendation import Recommend
from pinklqr.model.risk import CONFIDENCE, percent
from pinklqr.model.stability import StabilityWarning
from pinklqr.noise import WhiteNoise, noise_settings

BINDS = {
    "budget": "The budget binds.",
    "early ends": "The chance of failure binds.",
    "clipping": "The share of clipped steps binds.",
    "real episodes": "The real task binds: it fails at a σ that the linear model allows.",
    "sigma": "σ is as given.",
}


def _candidate(one: Candidate) -> Answer:
    found = {"sigma": one.sigma, "coverage": one.coverage, "excess": one.excess, "binds": one.binds}
    risk = risk_answer(one.risk) if one.risk else {}
    # `exact` would be taken to be about the cost.
    names = {"episode": "early_end", "exact": "risk_exact", "summary": "risk_summary"}
    return found | {"allowed": bool(one.is_allowed)} | {names.get(k, k): v for k, v in risk.items()}


def recommendation(case: Recommend) -> Answer:
    found = case.recommendation()
    rivals = {
        name: _candidate(found.rivals[name]) | {"margin": d, "spread_ratio": found.spread_ratio(d)}
        for name, d in found.margins.items()
    }
    risk = found.constraints.risk
    return {
        **case.options,
        "budget": found.budget and (case.budget or DEFAULT_BUDGET),
        "risk": risk,
        "beta": found.beta,
        **_candidate(found.best),
        "plant_sigma": found.plant_sigma.tolist(),
        "range_share": [None if np.isnan(share) else share for share in found.range_share.tolist()],
        "outcome": found.outcome,
        "sufficient_beta": found.sufficient_beta,
        "sufficient_sigma": found.sufficient.sigma,
        "trial": found.trial and found.trial._asdict(),
        "buffer": found.length,
        "beta_by_length": found.beta_by_length,
        "extra_cost": found.budget,
        "noise_free": found.noise_free,
        "rivals": rivals,
        "pink_noise_rl": found.pink_noise_rl,
        "caveat": CAVEAT,
    } | context_of(case)


def recommendation_lines(answer: Answer) -> Iterator[str]:
    searched = "β from {:g} to {:g}".format(*answer["beta_range"])
    if answer["budget"]:
        yield "budget: {extra_cost:.6g} on a noise-free cost of {noise_free:.6g}".format(**answer)
    if answer["risk"]:
        yield f"allowed: {percent(answer['risk'])} of episodes may fail, and of steps be clipped"
    yield f"best: β = {answer['beta']:g}, σ = {answer['sigma']:.5g} at the generator's own variance"
    units = ", ".join(f"{sigma:.4g}" for sigma in answer["plant_sigma"])
    shares = ", ".join(percent(share) for share in answer["range_share"] if share)
    of_range = f", or {shares} of half the action range" if shares else ""
    yield f"σ is {units} in the plant's units{of_range}."
    yield BINDS[answer["binds"]]
    yield from answer.get("risk_summary", ())
    if trial := answer["trial"]:
        lowered = f", at {trial['share']:.0%} of the model's σ" * (trial["share"] < 1)
        yield "On the real task, {failed} of {episodes} episodes failed{}.".format(lowered, **trial)
    if not answer["allowed"]:
        yield "NO COLOR KEEPS TO THE CONSTRAINTS at this σ. This one overruns them least."
    yield {
        "interior": f"That β lies inside the range searched, {searched}.",
        "edge": f"That β is the edge of the range searched, {searched}, and not a true optimum.",
        "tie": f"It is a tie: all {searched} spread the state equally, to within {TIE:.0%}.",
    }[answer["outcome"]]
    yield (
        f"smallest β with most of the benefit: {answer['sufficient_beta']:g}, "
        f"at σ = {answer['sufficient_sigma']:.5g}"
    )
    lengths = [f"{beta:.2f} for {n}" for n, beta in answer["beta_by_length"].items()]
    others = f"By its length, the best β is {', '.join(lengths)}." if len(lengths) > 1 else ""
    yield f"The buffer holds {answer['buffer']} samples. {others or 'Try others with --length.'}"
    yield from _rivals(answer)
    yield from loop_lines(answer)
    yield "for Stable-Baselines3's action_noise, with your environment as env:"
    yield answer["pink_noise_rl"]
    yield answer["caveat"]


def _rivals(answer: Answer) -> Iterator[str]:
    equal = "σ" if answer["binds"] == "sigma" else "risk" if answer["risk"] else "cost"
    formats = {"sigma": ".5g", "coverage": ".3f", "margin": "+.3f", "spread_ratio": ".3f"}
    formats |= {"excess": ".4g"} if equal != "cost" else {}
    formats |= {"early_end": ".2%", "clipped_share": ".2%"} if answer["risk"] else {}
    rows = [[f"at equal {equal}", "σ", *(key.replace("_", " ") for key in list(formats)[1:])]]
    each = {"best": answer, **answer["rivals"]}
    for name, one in each.items():
        rows.append([name, *(format(one[k], f) if k in one else "" for k, f in formats.items())])
    yield from table(rows)
    if sampled := [name for name, one in each.items() if not one.get("risk_exact", True)]:
        yield f"Early ends are SAMPLED for {', '.join(sampled)}: upper bounds at {CONFIDENCE}."
    for name, rival in answer["rivals"].items():
        if rival["spread_ratio"] < 1 - TIE and rival["allowed"]:
            yield f"{name} noise covers more than any color in the range."


def robust(cases: Mapping[str, Spectrum], length: int | None) -> Answer:
    first = next(iter(cases.values()))
    for name, case in cases.items():
        with error_prefix(f"systems.{name}"):
            NoiseResponse(case.problem, case.gain, case.of).coverage_per_cost(WhiteNoise())
    problems, gains = zip(*((case.problem, case.gain) for case in cases.values()), strict=True)
    with warnings.catch_warnings(action="ignore", category=StabilityWarning):  # the lines say it
        found = robust_noise(problems, gains, first.of, first.beta_range, length)
    columns = found.own_betas, found.efficiencies, found.spectrum_efficiencies, found.curves
    return {
        "of": first.of,
        "beta_range": first.beta_range,
        "beta": found.beta,
        "buffer": found.noise.length,
        "efficiency": found.efficiency,
        "spectrum": noise_settings(found.spectrum),
        "spectrum_efficiency": found.spectrum_efficiency,
        "gap": found.gap,
        "systems": {
            name: {"own_beta": own, "efficiency": color, "spectrum_efficiency": free}
            | {"at_the_edges": curve[[0, -1]].tolist()}
            | context_of(case)
            for (name, case), own, color, free, curve in zip(cases.items(), *columns, strict=True)
        },
        "caveat": CAVEAT,
    }


def robust_lines(answer: Answer) -> Iterator[str]:
    (low, high), beta = answer["beta_range"], answer["beta"]
    yield f"one noise for all, covering {answer['of'].replace('_', ' ')} at equal cost"
    yield (
        f"best color: β = {beta:g} with a buffer of {answer['buffer']}, at an efficiency of "
        f"{answer['efficiency']:.1%} in the worst case"
    )
    if beta in (low, high):
        yield "That β is the edge of the range searched, and not a true optimum."
    yield f"best free spectrum: {answer['spectrum_efficiency']:.1%}; --json gives its power"
    rows = [["", "own best β", f"β = {beta:g}", f"β = {low:g}", f"β = {high:g}", "free"]]
    for name, one in answer["systems"].items():
        shares = one["efficiency"], *one["at_the_edges"], one["spectrum_efficiency"]
        rows.append([name, f"{one['own_beta']:.2f}", *(f"{share:.1%}" for share in shares)])
    yield from table(rows)
    for name, one in answer["systems"].items():
        yield from (f"{name}: {line}" for line in loop_lines(one))
    yield f"Limits play no part: each system sets its own σ. {answer['caveat']}"
