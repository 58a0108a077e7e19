"""The words in titles, legends and footnotes."""

import json
import re
from typing import Any

import numpy as np
import xarray as xr

SYMBOLS = {"beta": "β", "sigma": "σ", "theta": "θ"}
UNTRUSTWORTHY = "rare unstable draws defeat sampling."
GAINS = "K* is the best constant gain found, and K₀ the best without noise."
RISKY = "Some risks are above 5%"
CLIPPED = "Clipping moves some costs"
LOOPS = {
    "marginal": "marginal, and not stable",
    "unstable": "unstable, with spectral radius {spectral_radius:.6g}",
}
LEARNER = "baseline", "gae_lambda", "gamma", "bootstrap"
BASELINES = {
    "state_critic": "a critic of the state",
    "critic": "a critic that knows the time",
    "mean": "the mean as baseline",
    "none": "no baseline",
}
RAISED = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


def when(condition: object, text: str) -> str:
    """The text, or else an empty one, which titles and footnotes leave out."""
    return text if condition else ""


def short(name: object, width: int = 24) -> str:
    text = str(name)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def legend_name(name: object) -> str:
    """A user's name for a legend. Without the space, Matplotlib hides one that starts with _."""
    return f" {short(name)}"


def number(value: float) -> str:
    """Three digits, as one would print them: 3.33·10⁻⁵."""
    digits, _, exponent = f"{float(f'{value:.3g}'):g}".partition("e")
    power = f"10{str(int(exponent or 0)).translate(RAISED)}"
    text = digits if not exponent else power if digits == "1" else f"{digits}·{power}"
    return text.replace("-", "−")


def setting_text(dataset: xr.Dataset) -> str:
    """The gain, start and horizon, with the start's numbers rounded."""
    start = dataset.attrs.get("start", "")
    rounded = re.sub(r"-?[0-9][0-9.]*(e[-+][0-9]+)?", lambda match: number(float(match[0])), start)
    return str(dataset.attrs.get("setting", "")).replace(start, rounded)


def alerts(dataset: xr.Dataset) -> list[str]:
    """What puts the numbers in doubt."""
    loop = LOOPS.get(dataset.attrs.get("stability", ""), "").format(**dataset.attrs)
    estimated = "estimated" in dataset.attrs or ("exact" in dataset and not dataset["exact"].all())
    notes = when(loop, f"The closed loop is {loop}"), when(estimated, "Some numbers are estimates")
    nonlinear = when(is_nonlinear(dataset), "The task is not linear under some noise")
    return list(filter(None, [*notes, nonlinear, dataset.attrs.get("outdated")]))


def is_risky(dataset: xr.Dataset) -> bool:
    return bool(np.any(dataset.get("past_limits", False)))


def is_nonlinear(dataset: xr.Dataset) -> bool:
    return bool(np.any(dataset.get("nonlinear", False)))


def clipping_matters(dataset: xr.Dataset) -> bool:
    return bool(np.any(dataset.get("clipping_matters", False)))


def swept(dataset: xr.Dataset) -> list[str]:
    """The names of the sweep's axes."""
    return str(dataset.attrs["sweep"]).split()


def covered(dataset: xr.Dataset) -> str:
    """What the coverage is of."""
    of = str(dataset.attrs["of"])
    return short(", ".join(json.loads(of))) if of.startswith("[") else of.replace("_", " ")


def assignment(name: str, value: Any) -> str:
    """Such as β = 1."""
    if isinstance(value, list):
        flat = all(isinstance(entry, float) for entry in value) and len(value) <= 6
        text = f"({', '.join(f'{entry:g}' for entry in value)})" if flat else "as given"
    else:
        text = f"{float(value):g}"
    return f"{SYMBOLS.get(name, name)} = {text}"


def grid_points(dataset: xr.Dataset) -> list[tuple[str, xr.Dataset]]:
    """The title and data of each grid point of the sweep."""
    names = swept(dataset)
    indices = np.ndindex(*(dataset.sizes[name] for name in names))
    points = [dataset.isel(dict(zip(names, index, strict=True))) for index in indices]
    return [("\n".join(assignment(n, point[n].item()) for n in names), point) for point in points]


def noise_text(dataset: xr.Dataset, with_variance: bool = True) -> str:
    """The kind of noise, and those of its settings that do not vary within the figure."""
    settings = json.loads(dataset.attrs["noise"])
    kind = settings.pop("kind")
    settings |= {name: dataset[name].item() for name in swept(dataset) if dataset[name].size == 1}
    words = [f"{'OU' if kind == 'ou' else kind.capitalize()} noise"]
    if with_variance and kind == "colored" and not settings.get("unit_variance"):
        words[0] += " at the generator's own variance"
    if guide := settings.pop("guide", None):
        words.append("guided under constraints" if "normals" in guide else "guided")
    for name, value in settings.items():
        if value is True:
            words.append("persistent buffer" if name == "run_on" else name.replace("_", " "))
        elif value is not False and (name, value) != ("fmin", 0):
            words.append(assignment(name, value))
    return f"{', '.join(words)}."


def unstable_optima(dataset: xr.Dataset, marker: str, stable: xr.DataArray) -> str:
    """The footnote on best gains that do not stabilise the plant, which carry this `marker`."""
    notes = [] if stable.all() else [f"{marker}: the optimum's closed loop is not stable."]
    if not np.all(dataset.get("noise_free_stable", True)):
        notes.append("K₀'s closed loop is not stable.")
    return " ".join([*notes, dataset.attrs.get("why_not_stable", "")]) if notes else ""


def entry_names(dataset: xr.Dataset) -> list[str]:
    """A name for each entry of the gain, row by row."""
    columns = dataset["output" if "output" in dataset.dims else "state"].values
    actions = dataset["action"].values
    return [f"{c}" if len(actions) == 1 else f"{a}, {c}" for a in actions for c in columns]


def variance_text(dataset: xr.Dataset) -> str:
    """The schemes' σ, and which variance the colored ones have, which can change their order."""
    schemes = [json.loads(text) for text in dataset["scheme_noise"].values]
    rescaled = {scheme["unit_variance"] for scheme in schemes if "unit_variance" in scheme}
    words = {True: "unit variance", False: "the generator's own variance"}
    sigmas = dict.fromkeys(assignment("sigma", scheme["sigma"]) for scheme in schemes)
    colors = f" Colors have {' or '.join(words[flag] for flag in sorted(rescaled))}."
    return f"The noise has {' or '.join(sigmas)}.{when(rescaled, colors)}"


def learner_text(dataset: xr.Dataset) -> str:
    settings = dataset.attrs | {key: dataset[key].item() for key in LEARNER if key in dataset}
    parts = [f"λ = {settings['gae_lambda']:g}"]
    if "gamma" in settings:
        parts.append(f"γ = {settings['gamma']:g}")
    if settings["baseline"] == "state_critic" and not settings["bootstrap"]:
        parts.append("not bootstrapped")
    return f"{BASELINES[settings['baseline']].capitalize()}: {', '.join(parts)}."
