"""Answers that choose a noise: computed on a model, measured on a task, or one for many systems."""

import numpy as np

from pinklqr._numerics.display import counted
from pinklqr.answers import (
    Answer,
    Lines,
    Record,
    Rows,
    context_lines,
    joined,
    last_columns,
    risk_lines,
    rounded,
    stability_lines,
    table,
    with_error,
)
from pinklqr.answers.line import COST_FACTOR, TIE, Line, as_python, rounded_down
from pinklqr.io.results import space_attr, stored_space
from pinklqr.model.risk import CONFIDENCE, no_sigma, percent

COLORS = {0: "white", 1: "pink", 2: "red"}
OF_RANGE = "of half the action range"
ROUGH = "The other colors' σ are rough estimates for the same loss, and were not confirmed."
BINDS = {
    "budget": "The budget binds.",
    "early ends": "The chance of failure binds.",
    "clipping": "The share of clipped steps binds.",
    "real episodes": "The real task binds: at the model's σ it fails, or is not linear.",
    "sigma": "σ is as given.",
    "risk": "The risk binds.",
    "action range": "No constraint binds up to σ = 1, which is half the action range.",
}
# The heading and format of each key that `verbose` adds to the table of rivals.
DETAILS = {
    "coverage": ("coverage", ".3f"),
    "margin": ("margin", "+.3f"),
    "spread_ratio": ("std ratio", ".3f"),
}


class ComputedAnswer(Answer):
    """It has the keys of the best color, and `rivals` has those of each other noise."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        beta, line, searched = (
            self["beta"],
            self["_line"],
            "{:g} to {:g}".format(*self["beta_range"]),
        )
        if line:
            scaled = "in the plant's units" if line.action_scale == 1 else "times action_scale"
            units = scaled if line.action_scale else OF_RANGE
            yield f"{name}: β = {beta:g}, σ = {line.noise.sigma:.12g} {units}"
        else:
            yield f"{name}: β = {beta:g}"
        limits = ["at the given σ"] * (self["binds"] == "sigma")
        if self["extra_cost"]:
            costs = rounded(self["extra_cost"]), rounded(self["noise_free"])
            limits.append("adding at most {} to a noise-free cost of {}".format(*costs))
        if self["risk"]:
            limits.append(f"with at most {percent(self['risk'])} of failures and of clipped steps")
        yield _judged_by(_covered(self["of"]), limits)
        if left := self["unexcited"]:
            yield f"They span what is excited above rounding, without {counted(left, 'state')}."
        yield from context_lines(self, verbose)
        yield from self._rivals(verbose)
        if not self["allowed"]:
            yield "No color keeps to the constraints at this σ. This one overruns them least."
        if self["outcome"] == "edge":
            yield _at_edge(beta, *self["beta_range"])
        elif self["outcome"] == "tie":
            yield f"It is a tie: all β from {searched} cover equally, to within {TIE:.0%}."
        elif verbose:
            yield f"That β lies inside the range searched, {searched}."
        if betas := self["beta_by_cost"].values():
            yield (
                f"The cost is not the task's own: with R or a state's weight changed "
                f"{COST_FACTOR}-fold, β runs from {min(betas):.1f} to {max(betas):.1f}."
            )
        if trial := self["trial"]:
            count, share = counted(trial["episodes"], "episode"), trial["share"]
            lowered = f", once σ was lowered to {share:.0%} of the model's" * (share < 1)
            yield f"On the real task, {trial['failed']} of {count} failed{lowered}."
        # The table has the risks, and a σ that spends its allowance is near the limits by design.
        yield from risk_lines(self["_risk"], in_full=verbose)
        yield from stability_lines(self)
        if verbose:
            yield from self._about_the_noise()
        yield from _to_paste(line) if line else [no_sigma(self["missing"])]

    def rows(self) -> Rows:
        outcome = {"edge": "edge of the range", "tie": "all tied"}.get(self["outcome"], "")
        missing = f"no sigma without {' and '.join(self['missing'])}" * bool(self["missing"])
        covering = _covering(self["of"], self["buffer"])
        betas = {"best": self["beta"], "white": 0.0, "pink": 1.0}
        keys = "sigma", "coverage", "excess", "binds", "episodes_to_fit", "enough_episodes"
        for name, scheme in {"best": self, **self["rivals"]}.items():
            doubts = outcome * (name == "best"), "breaks a constraint" * (not scheme["allowed"])
            row = {"scheme": name, "beta": betas.get(name)}
            row |= {key: scheme[key] for key in keys if key in scheme}
            yield row | last_columns(self | scheme, *doubts, missing, setting=covering)

    def _rivals(self, verbose: bool) -> Lines:
        equal = "σ" if self["binds"] == "sigma" else "risk" if self["risk"] else "cost"
        schemes = {f"β = {self['beta']:g}": self | {"margin": 0.0, "spread_ratio": 1.0}}
        schemes |= {name.replace("ou", "OU"): rival for name, rival in self["rivals"].items()}
        each, columns = schemes.values(), {f"at equal {equal}": list(schemes)}
        if self["_line"]:
            digits = 12 if self["binds"] == "sigma" else 5 if verbose else 3
            columns["σ"] = [f"{rounded_down(s['sigma'], digits):.12g}" for s in each]
        columns["spread"] = [f"{1 / s['spread_ratio']:.2f}" for s in each]
        for key, (heading, form) in DETAILS.items() if verbose else ():
            columns[heading] = [format(s[key], form) for s in each]
        if equal != "cost":
            columns["extra cost"] = [rounded(s["excess"], 3 + verbose) for s in each]
        for key, heading in ("early_end", "failures"), ("clipped_share", "clipped steps"):
            if key in self and (verbose or any(s[key] for s in each)):
                columns[heading] = [percent(s[key]) for s in each]
        if counts := list(map(_episodes, each)) if "fit_target" in self else []:
            columns["episodes to fit"] = counts
        yield from table([list(columns), *zip(*columns.values(), strict=True)])
        if counts:
            more = f"{percent(self['fit_target'])} more than the best"
            yield f"Episodes to fit: until a fitted model's LQR gain costs {more}."
        if verbose and any(count.startswith("≤") for count in counts):
            yield "≤ marks an upper bound, where the count is too small for its formula."
        if "none" in counts:
            yield "There is none where the risk is above 5%, or the episodes identify no model."
        if sampled := [name for name, s in schemes.items() if not s.get("risk_exact", True)]:
            yield f"Failures are sampled for {', '.join(sampled)}: upper bounds at {CONFIDENCE}."
        for name, rival in schemes.items():
            if rival["spread_ratio"] < 1 - TIE and rival["allowed"]:
                yield f"{name[0].upper()}{name[1:]} noise covers more than any color in the range."

    def _about_the_noise(self) -> Lines:
        if self["_line"]:
            units = ", ".join(f"{value:.4g}" for value in self["plant_sigma"])
            shares = ", ".join(percent(share) for share in self["range_share"] if share)
            of_range = f", or {shares} {OF_RANGE}" if shares else ""
            yield f"σ is {units} in the plant's units{of_range}, at the generator's own variance."
        yield BINDS[self["binds"]]
        beta, sigma = self["sufficient_beta"], self["sufficient_sigma"]
        at_sigma = f", at σ = {sigma:.5g}" if sigma else ""
        yield f"The smallest β with most of the benefit is {beta:g}{at_sigma}."
        betas = [f"{beta:.2f} for {length}" for length, beta in self["beta_by_length"].items()]
        others = f"By its length, the best β is {', '.join(betas)}." if len(betas) > 1 else ""
        yield f"The buffer holds {self['buffer']} samples. {others or 'Try others with --length.'}"
        yield self["caveat"]
        if self["pink_noise_rl"]:
            yield "With pink-noise-rl, for TD3 or DDPG, and your environment as env:"
            yield self["pink_noise_rl"]


class MeasuredAnswer(Answer):
    """For a trained policy, whose fresh episodes are the `confirmation`."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        beta, binds, fresh = self["beta"], self["binds"], self["confirmation"]
        yield f"{name}: β = {beta:g}, σ = {self['sigma']:.12g} {OF_RANGE}"
        limits = ["at this σ, which was set and not searched for"] * (binds == "sigma")
        limits.append(f"losing at most {rounded(fresh['loss']['allowed'])} of the return")
        if risk := fresh.get("added_terminations"):
            limits.append(f"with at most {percent(risk['allowed'])} more terminations")
        yield _judged_by(self["of"], limits)
        yield f"{self['setting']}; ± is a standard error."
        yield from self._colors(verbose)
        if binds != "sigma":
            yield ROUGH
        if others := ", ".join(f"{other:g}" for other in self["tied"] if other != beta):
            preferred = "pink" if beta == 1 else "the nearest to pink"
            yield f"It is a tie: β = {others} cannot be told from it, and {preferred} is preferred."
        elif self["outcome"] == "edge":
            yield _at_edge(beta, self["colors"][0]["beta"], self["colors"][-1]["beta"])
        yield from _confirmed(fresh, verbose)
        if not self["allowed"]:
            yield "At this σ it is not shown to keep to the constraints. Drop --sigma to find one."
        if binds == "action range" or (verbose and binds != "sigma"):
            yield BINDS[binds]
        if verbose:
            yield "Spread: the observations' standard deviation, relative to the best."
            yield self["caveat"]
        yield from _to_paste(self["_line"])

    def rows(self) -> Rows:
        for color in self["colors"]:
            is_best = color["beta"] == self["beta"]
            tied = "tied" * (not is_best and color["beta"] in self["tied"])
            note = joined(
                "measured", tied, "breaks a constraint" * (is_best and not self["allowed"])
            )
            row = {"scheme": "best" if is_best else "colored"} | color
            if "best_returns" in row:
                row["best_return"] = row.pop("best_returns")[0]
            if scale := self["noise"].get("random_scale"):
                drawn = "sigma is the RMS of one drawn per episode from {:g} to {:g}".format(*scale)
                note = joined(note, drawn, "chosen by training" * is_best)
            yield row | {"note": note, "setting": self["setting"]}

    def _colors(self, verbose: bool) -> Lines:
        rows = []
        for color in self["colors"]:
            row = {"β": f"{color['beta']:g} {COLORS.get(color['beta'], '')}".strip()}
            if not (count := color.get("episodes")):
                row["σ"] = f"{color['sigma']:.{3 if color['beta'] == self['beta'] else 2}g}"
            row["spread"] = with_error(color["spread"], color["spread_error"])
            if count:
                row["return"] = with_error(color["mean_return"], color["return_error"])
                row["steps"] = f"{color['mean_length']:.0f}"
                row["terminated"] = f"{round(color['termination_rate'] * count)} of {count}"
                row["found reward"] = f"{color['rewarded']} of {count}"
            if count and verbose:
                row["best episodes"] = ", ".join(map(rounded, color["best_returns"]))
            rows.append(row)
        return table([list(rows[0]), *(list(row.values()) for row in rows)])


class UntrainedAnswer(MeasuredAnswer):
    """Its table chooses nothing."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        scale, colors = self["noise"].get("random_scale"), self["colors"]
        sigma = f"σ = {self['sigma']:.12g}"
        if scale:
            sigma = "σ drawn for each episode from {:g} to {:g}".format(*scale)
        yield f"{name}: β = {self['beta']:g}, {sigma} {OF_RANGE}"
        if scale and self["beta"] == 1:
            yield (
                "Every task gets this. It rests on short runs of TD3, where measuring chose no "
                "better."
            )
        else:
            yield "Without your settings it would be pink with a random σ, as for every task."
        yield f"{self['setting']}; ± is a standard error."
        yield from self._colors(verbose)
        yield f"Spread: the standard deviation of {self['of']}, over that under this noise."
        if not any(color["rewarded"] for color in colors):
            count = sum(color["episodes"] for color in colors)
            yield (
                f"No noise found any reward, in {count} episodes. If the reward is sparse, try "
                "more --episodes, or shape it."
            )
        if verbose:
            yield "Found reward: a step's was positive, or above the median step's without noise."
            yield self["caveat"]
        yield "For Stable-Baselines3. SAC and PPO keep their own σ, and take a published β:"
        yield from (f"{line}  # {name}" for name, line in self["explore_with_each"].items())


class RobustAnswer(Answer):
    """Each of its `systems` has a `_curve`, the efficiency of the other colors that are shown."""

    def lines(self, name: str, verbose: bool = False) -> Lines:
        beta, systems = self["beta"], self["systems"]
        percentage = "{:.1%}".format if verbose else "{:.0%}".format
        worst, covered = percentage(self["efficiency"]), _covered(stored_space(self["of"]))
        yield f"{name}: β = {beta:g}, with an efficiency of at least {worst}"
        yield f"Judged by covering {covered} at equal cost. A system's best spectrum has 100%."
        yield "Computed on the linear models. Limits play no part, and each system needs its own σ."
        headings = [COLORS.get(b, f"β = {b:g}") for b in next(iter(systems.values()))["_curve"]]
        rows = [["", "own best β", f"β = {beta:g}", *headings, *["free spectrum"] * verbose]]
        for label, system in systems.items():
            shares = [system["efficiency"], *system["_curve"].values()]
            shares += [system["spectrum_efficiency"]] * verbose
            rows.append([label, f"{system['own_beta']:.2f}", *map(percentage, shares)])
        yield from table(rows)
        if beta in self["beta_range"]:
            yield _at_edge(beta, *self["beta_range"])
        for label, system in systems.items():
            yield from (f"{label}: {line}" for line in stability_lines(system))
        if verbose:
            free = percentage(self["spectrum_efficiency"])
            yield f"The best free spectrum has at least {free}. --json gives its power."
            yield self["caveat"]
        yield f"For Stable-Baselines3, with your own sigma as a share {OF_RANGE}:"
        yield f"pl.explore_with(model, {as_python(self['_noise'], 'sigma')})"

    def rows(self) -> Rows:
        doubt = "edge of the range" * (self["beta"] in self["beta_range"])
        covering = _covering(stored_space(self["of"]), self["buffer"])
        for name, system in self["systems"].items():
            row = {key: system[key] for key in ("own_beta", "efficiency", "spectrum_efficiency")}
            columns = last_columns(system, doubt, setting=covering)
            yield {"system": name, "beta": self["beta"]} | row | columns


def _to_paste(line: Line) -> Lines:
    if line.clips_once:
        yield "For Stable-Baselines3's PPO. It does not hold where the policy is bounded first:"
    else:
        yield "For Stable-Baselines3 (it holds the σ of SAC and PPO too):"
    yield str(line)


def _judged_by(covered: str, limits: list[str]) -> str:
    return f"Judged by the spread of {covered} (more is better), {', '.join(limits)}."


def _at_edge(beta: float, low: float, high: float) -> str:
    searched = f"{low:g} to {high:g}"
    return f"β = {beta:g} is the edge of the range searched, {searched}, and not a true optimum."


def _covered(of: str | list[str]) -> str:
    return of.replace("_and_", " and ") if isinstance(of, str) else ", ".join(of)


def _covering(of: str | list[str], buffer: int) -> str:
    return f"covering {space_attr(of)}, a buffer of {buffer}"


def _episodes(scheme: Record) -> str:
    if not (enough := scheme["enough_episodes"]):
        return "none"
    return f"{'' if scheme['episodes_to_fit'] else '≤ '}{np.ceil(enough):,.0f}"


def _confirmed(fresh: Record, verbose: bool) -> Lines:
    loss, without = fresh["loss"], fresh["noise_free"]
    lost = with_error(loss["mean"], loss["error"])
    whole = with_error(without["mean_return"], without["return_error"])
    yield f"On {fresh['episodes']} fresh episodes it loses {lost} of a return of {whole}."
    rates = fresh["termination_rate"], without["termination_rate"]
    if any(rates) or "added_terminations" in fresh:
        yield "{} of them terminate, and {} without noise.".format(*map(percent, rates))
    if verbose:
        yield f"The policy gains {rounded(fresh['gain_over_no_policy'])} over none."
