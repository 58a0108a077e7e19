"""The study format. This one model gives validation, defaults and the JSON schema."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from pinklqr.core import limits
from pinklqr.core.recommend import parse_budget
from pinklqr.study.values import Axis, Label, Matrix, Model, Number, SystemName, count

MOST_SYSTEMS = 40
MOST_PANELS = 12
MOST_JOBS = 1000

Kind = Annotated[
    Literal["colored", "white", "ou", "gaussian", "parameter"],
    BeforeValidator(lambda kind: str(kind).lower()),
]
Horizon = Annotated[int, count(1, limits.HORIZON)]
Episodes = Annotated[int, count(2, limits.EPISODES)]
Seed = Annotated[int, count(0)]
Jobs = Annotated[int, count(1, MOST_JOBS)]
Probability = Annotated[Number, Field(ge=0.5, le=0.999999)]


class NoiseSettings(Model):
    """An exploration scheme. Keys left out come from the level above, unless its kind differs."""

    kind: Kind | None = None
    """Colored by default."""
    sigma: Matrix | None = None
    """The scale, 1 by default: one number, or one per action."""
    schedule: Matrix | None = None
    """Additive kinds: factors on sigma, spread evenly over the episode."""
    beta: Matrix | None = None
    """Colored: the exponent, 1 (pink) by default. One number, or one per action."""
    length: Annotated[int, count(2, limits.NOISE_LENGTH)] | None = None
    """Colored: samples per draw, horizon + 1 by default."""
    fmin: Number | None = None
    """Colored: the spectrum is flat below this frequency."""
    unit_variance: bool | None = None
    """Colored: rescale to variance exactly sigma squared."""
    run_on: bool | None = None
    """Colored: the buffer is not restarted when an episode ends."""
    theta: Number | None = None
    """OU: mean reversion, 0.15 by default."""
    dt: Number | None = None
    """OU: the noise's own step, 0.01 by default."""
    stationary: bool | None = None
    """OU: start from the steady state, not from zero."""
    spectrum: Matrix | None = None
    """Gaussian: the density at evenly spaced frequencies from 0 to 0.5."""
    autocovariance: Matrix | None = None
    """Gaussian: r(0), r(1), and so on."""
    covariance: Matrix | None = None
    """Gaussian: the covariance between steps."""
    resample_every: Annotated[int, count(1)] | None = None
    """Parameter: steps between draws; once per episode by default."""


class Shared(Model):
    """Settings that the top level, a system and an experiment may each give."""

    horizon: Horizon | None = None
    """T, 30 by default. An episode has T + 1 cost terms."""
    s0_mean: Matrix | None = None
    """Mean of the start. With neither this nor s0_cov the start is N(0, I)."""
    s0_cov: Matrix | None = None
    """Covariance of the start: a number, a diagonal or a matrix."""
    action_scale: Matrix | None = None
    """Factor on sigma: half the action range, for a sigma copied from an RL library."""
    discount: Annotated[Number, Field(gt=0, le=1)] | None = None
    """Step t costs discount^t times as much; 1 by default."""
    noise: NoiseSettings | None = None


class Continuous(Model):
    """ds/dt = A s + B a, with the action held for dt."""

    A: Matrix
    B: Matrix
    dt: Annotated[Number, Field(gt=0)]


class Random(Model):
    """A seeded Gaussian plant with spectral radius 1."""

    states: Annotated[int, count(1, limits.STATES)]
    actions: Annotated[int, count(1, limits.ACTIONS)] = 1
    seed: Seed | None = None
    """The study's seed by default."""


class PD(Model):
    """PD control with a finite-difference derivative. Gains are [Kp, Kd]."""

    position: Matrix
    """The rows that give the position from the state."""
    dt: Annotated[Number, Field(gt=0)]


class System(Shared):
    """A plant, given by G and H, by `continuous` or by `random`, and its cost."""

    G: Matrix | None = None
    """s[t+1] = G s[t] + H a[t]."""
    H: Matrix | None = None
    continuous: Continuous | None = None
    random: Random | None = None
    Q: Matrix = 1.0
    """State cost: a number, a diagonal or a matrix."""
    R: Matrix = 1.0
    """Action cost: a number, a diagonal or a matrix."""
    K: Matrix | None = None
    """The gain in a = -K s; LQR by default."""
    outputs: Matrix | None = None
    """The policy sees outputs times the state."""
    mask: Matrix | None = None
    """1 where an entry of the gain is free, 0 where it is zero."""
    pd: PD | None = None
    state_names: list[Label] | None = None
    action_names: list[Label] | None = None

    @model_validator(mode="before")
    @classmethod
    def _never_guess_time(cls, data: Any) -> Any:
        if isinstance(data, dict) and ("A" in data or "B" in data):
            raise ValueError(
                "A and B do not say whether the plant is continuous or discrete. Write "
                "`continuous: {A: ..., B: ..., dt: ...}`, or if discrete `G: ...` and `H: ...`."
            )
        return data

    @model_validator(mode="after")
    def _one_plant(self) -> Self:
        given = [k for k in ("G", "H", "continuous", "random") if getattr(self, k) is not None]
        if given not in (["G", "H"], ["continuous"], ["random"]):
            found = " and ".join(given) or "none of them"
            raise ValueError(f"give G and H, or continuous, or random; found {found}.")
        return self


class Switch(Model):
    enabled: bool = True
    """`false` in place of the whole section says the same."""


class Section(Switch, Shared):
    """An experiment that runs on systems."""

    systems: list[SystemName] | None = Field(default=None, min_length=1)
    """All of them by default."""


class Swept(Section):
    sweep: dict[str, Axis] | None = Field(default=None, max_length=2)
    """One or two fields of the noise, each with a list of values or {start, stop, num}."""


class Trajectories(Swept):
    episodes: Episodes | None = None
    """1,000 by default; fewer for very long episodes."""
    paths: Annotated[int, count(1, 1000)] = 30
    """How many episodes are stored and drawn."""


class GainGrid(Swept):
    jobs: Jobs | None = None
    """Into how many jobs to split it; by default this follows the size of the work."""


class MonteCarlo(GainGrid):
    episodes: Episodes = 100_000


class Spectra(Switch):
    sweep: dict[Literal["beta"], Axis] = Field(
        default={"beta": [0.0, 0.5, 1.0, 1.5, 2.0]}, min_length=1
    )
    length: Annotated[int, count(8, 10**6)] = 256
    draws: Episodes = 2000


class Schemes(Section):
    schemes: dict[Label, NoiseSettings] | None = Field(
        default=None, min_length=1, max_length=MOST_PANELS
    )
    """The noises to compare, by name."""


class Comparison(Schemes):
    power: Annotated[Number, Field(gt=0)] = 0.1
    """The mean square of what each scheme adds to the action."""


class LongRun(Schemes):
    horizons: list[Horizon] = Field(default=[10, 30, 100, 300, 1000], min_length=1, max_length=100)


class Spread(Schemes):
    episodes: Episodes = 50_000
    confidence: Probability = 0.95
    power: Probability = 0.8
    """Of the test that tells two schemes apart."""


class Recommendation(Section):
    budget: str | Number = "10%"
    """A share of the noise-free cost, such as 10%, or an absolute extra cost."""
    beta_range: tuple[Number, Number] = (0.0, 2.0)
    of: Literal["states", "states_and_actions"] = "states"
    part: Literal["noise", "whole"] = "noise"

    @field_validator("budget")
    @classmethod
    def _is_budget(cls, budget: str | float) -> str | float:
        parse_budget(budget)
        return budget


class Audit(Switch):
    episodes: Episodes | None = None
    """Per simulated check: 20,000 by default, fewer for large problems."""
    paper_claims: bool = False
    """Also judge the paper's claims; needs the paper's systems and experiments."""


def _switchable(model: type[Switch]) -> BeforeValidator:
    """Lets true or false stand for a whole section."""

    def expand(value: Any) -> Any:
        return (
            {} if value is None else {"enabled": value} if isinstance(value, bool | str) else value
        )

    return BeforeValidator(expand, json_schema_input_type=model | bool | None)


class Study(Shared):
    """A pinklqr study."""

    format_version: Annotated[Literal[1], count(1)] = 1
    seed: Seed = 0
    systems: dict[SystemName, System] = Field(min_length=1, max_length=MOST_SYSTEMS)

    spectra: Annotated[Spectra, _switchable(Spectra)] = Spectra()
    trajectories: Annotated[Trajectories, _switchable(Trajectories)] = Trajectories()
    cost_grid: Annotated[Swept, _switchable(Swept)] = Swept()
    gain_grid: Annotated[GainGrid, _switchable(GainGrid)] = GainGrid()
    cost_split: Annotated[Section, _switchable(Section)] = Section()
    audit: Annotated[Audit, _switchable(Audit)] = Audit()

    monte_carlo: Annotated[MonteCarlo, _switchable(MonteCarlo)] = MonteCarlo(enabled=False)
    comparison: Annotated[Comparison, _switchable(Comparison)] = Comparison(enabled=False)
    long_run: Annotated[LongRun, _switchable(LongRun)] = LongRun(enabled=False)
    spread: Annotated[Spread, _switchable(Spread)] = Spread(enabled=False)
    coverage: Annotated[Schemes, _switchable(Schemes)] = Schemes(enabled=False)
    recommendation: Annotated[Recommendation, _switchable(Recommendation)] = Recommendation(
        enabled=False
    )

    @field_validator("systems", mode="wrap")
    @classmethod
    def _distinct_folders(cls, given: Any, validate: Any) -> Any:
        systems = validate(given)
        if len({name.casefold() for name in systems}) < len(given):
            raise ValueError("two names would share one folder on some disks. Rename one.")
        return systems

    @model_validator(mode="after")
    def _known_systems(self) -> Self:
        for key, section in self.sections().items():
            for name in section.systems or []:
                if name not in self.systems:
                    known = ", ".join(self.systems)
                    raise ValueError(f"{key}.systems: there is no system {name!r}. Use {known}.")
        return self

    def sections(self) -> dict[str, Section]:
        """The experiments that run on systems and are switched on."""
        return {k: v for k, v in self if isinstance(v, Section) and v.enabled}
