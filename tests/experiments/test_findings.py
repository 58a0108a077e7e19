"""Each finding of the docs, held to the results that give it. `make test-findings` makes those.

A finding is written here with its numbers left open, and must then stand in its page.
"""

import colorednoise
import numpy as np
import pytest
import xarray as xr
from helpers import ROOT, case_of, standard_errors
from scipy.signal import StateSpace

import pinklqr as pl
from pinklqr.io.results import stored_problem

pytestmark = pytest.mark.findings


def stored(study, name):
    return xr.load_dataset(
        ROOT / ("" if study == "paper" else f"runs/{study}") / f"results/{name}.nc"
    )


def assert_says(*passages, page="docs/findings.md"):
    text = " ".join((ROOT / page).read_text("utf-8").split())
    missing = [passage for passage in passages if passage not in text]
    assert not missing, "\n".join([f"{page} should say:", *missing])


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def each(values, form):
    return [format(value, form) for value in np.ravel(values)]


def pair(gain):
    return "({:.2f}, {:.2f})".format(*np.ravel(gain))


def double_integrator(step=0.1, R=1, **settings):
    """By default in Fig. 5's setting."""
    return pl.Problem([[1, step], [0, 1]], [step**2 / 2, step], 1, R, **settings)


def papers_random_system():
    return case_of(ROOT / "config/config.yaml", "random").problem


def example(name):
    return case_of(ROOT / "config/examples/beyond.yaml", name).problem


def test_the_paper():
    costs = stored("paper", "double_integrator/cost_grid").sel(beta=[0, 1, 2], sigma=1)
    gains, split = (stored("paper", f"double_integrator/{k}") for k in ("gain_grid", "cost_split"))
    sampled = stored("paper", "double_integrator/monte_carlo").sel(beta=1, sigma=1)
    variances = [pl.noise_power(pl.Problem(1, 1, 1, 1), 1, pl.ColoredNoise(b)) for b in (0, 1, 2)]
    assert_says(
        row("The generator's own variance", *each(costs["cost"], ".2f")),
        row("Unit variance", *each(costs["cost_unit_variance"], ".2f")),
        "its variance is {:.3f}, {:.3f} and {:.3f} σ²".format(*variances),
        f"at T = {gains.horizon}, K* does save at most {gains['saving'].max():.0%}",
    )
    assert_says(
        f"gives {sampled['cost'] - 1.5 * sampled['cross']:.2f}, where",
        f"where the cost is {sampled['cost']:.2f}",
        f"is {split['noise_free_share_without_direct']:.2%}, against",
        f"Of the whole cost it is {split['noise_free_share']:.2%}",
        "it is ({:.3f}, {:.3f}), against".format(*gains["noise_free_gain"][0]),
        "against ({:.3f}, {:.3f})".format(*split["K"][0]),
        page="docs/paper.md",
    )
    assert stored("paper", "claims")["verdict"][:3].str.startswith("holds").all()


def test_the_horizon():
    pink = stored("horizon", "double_integrator/long_run").sel(scheme="β = 1")
    short, long = (pink.sel(horizons=T) for T in (30, 999))
    problem = double_integrator(horizon=999)
    own, quiet = (
        pl.expected_cost(problem, long[K].values, pl.WhiteNoise(0)).total
        for K in ("gain", "noise_free_gain")
    )
    savings = (
        f"{short['saving']:.1%} at the paper's horizon T = 30, but {long['saving']:.0%} at T = 999"
    )
    assert_says(savings, page="README.md")
    assert_says(
        f"from {pair(short['gain'])} to {pair(long['gain'])} at T = 999",
        f"costs {own / quiet - 1:.0%} more than K₀",
    )


@pytest.mark.parametrize("horizon", [30, 100, 999])
def test_the_saving_against_plain_episodes(horizon):
    dataset = stored("horizon", "double_integrator/long_run").sel(scheme="β = 1", horizons=horizon)
    rng, G, H = np.random.default_rng(0), dataset["G"].values, dataset["H"].values
    noise = colorednoise.powerlaw_psd_gaussian(1, (10_000, horizon + 1), random_state=rng)
    starts = rng.standard_normal((2, len(noise)))

    def costs(K):
        s, total = starts, 0
        for draws in noise.T:
            a = draws - K @ s
            s, total = G @ s + H @ a, total + (s**2).sum(axis=0) + a[0] ** 2
        return total

    best, unadapted = costs(dataset["gain"].values), costs(dataset["noise_free_gain"].values)
    assert standard_errors(0.0, unadapted * (1 - dataset["saving"].item()) - best) < 4


# Each is a problem, and the settings of its noise.
SAVINGS = {
    "Fig. 5's setting": lambda: (double_integrator(), {}),
    "Unit variance": lambda: (double_integrator(), {"unit_variance": True}),
    "Draws of length 32": lambda: (double_integrator(), {"length": 32}),
    "σ = 0.1": lambda: (double_integrator(), {"sigma": 0.1}),
    "Fig. 6's start, (10, 10)": lambda: (double_integrator(s0_mean=[10, 10]), {}),
    "R = 0.01": lambda: (double_integrator(R=0.01), {}),
    "A step of 0.01": lambda: (double_integrator(0.01), {}),
    "A step of 1": lambda: (double_integrator(1), {}),
    "The random system": lambda: (papers_random_system(), {}),
    "The quadrotor of `make beyond`": lambda: (example("quadrotor"), {}),
}
HORIZONS = (30, 100, 999, 9999)


@pytest.mark.parametrize("change", SAVINGS)
def test_what_the_saving_depends_on(change):
    problem, settings = SAVINGS[change]()
    schemes = {"pink": pl.ColoredNoise(**settings)}
    dataset = pl.run("long_run", problem, horizons=HORIZONS, schemes=schemes)
    assert dataset["converged"].all()
    assert_says(row(change, *each(dataset["saving"], ".1%")))


def costs_of_colors(problem, **settings):
    K, noises = pl.lqr_gain(problem), (pl.ColoredNoise(b, **settings) for b in (0, 1, 2))
    return np.array([pl.expected_cost(problem, K, noise).total for noise in noises])


def test_where_the_generators_variance_reverses_the_order():
    # σ and the start cannot change the order: one scales the excess, and the other adds to it.
    plants = [double_integrator(*given) for given in [(0.1, 1), (0.1, 0.01), (0.01, 1), (1, 1)]]
    for T in HORIZONS:
        for problem in (plant.but(horizon=T) for plant in plants):
            assert (np.diff(costs_of_colors(problem)) > 0).all()
            assert (np.diff(costs_of_colors(problem, unit_variance=True)) < 0).all()
        for unit in (False, True):
            random = papers_random_system().but(horizon=T)
            assert costs_of_colors(random, unit_variance=unit).argmax() == 2
    long = double_integrator(horizon=999, s0_mean=[0.5, 0.5])
    own, unit = (costs_of_colors(long, unit_variance=unit) for unit in (False, True))
    assert_says(
        f"red costs {1 - unit[2] / unit[0]:.0%} less than white at unit variance, and "
        f"{own[2] / own[0] - 1:.0%} more",
    )


SYSTEMS = ("double_integrator", "oscillator", "cart_pole", "quadrotor")


def test_the_long_run_and_the_spread():
    long_runs = [stored("beyond", f"{name}/long_run") for name in SYSTEMS]
    saved = np.array(
        [1 - dataset["long_run_cost"] / dataset["average_cost"] for dataset in long_runs]
    )
    assert abs(saved[:, 0]).max() < 1e-9
    for red in (dataset.isel(scheme=2).sel(horizons=10_000) for dataset in long_runs):
        assert red["distance"] > 0.01 * np.linalg.norm(red["long_run_gain"])
    own, quadrotor = (stored("beyond", f"{name}/spread") for name in SYSTEMS[::3])
    spreads = [f"{m:.1f} ± {s:.1f}" for m, s in zip(own["cost"], own["cost_std"], strict=True)]
    needed = [int(dataset["episodes_needed"][1, 0]) for dataset in (own, quadrotor)]
    assert_says(
        f"saves {saved[:, 1].min():.0%} to {saved[:, 1].max():.0%} of the LQR gain's cost",
        *(f"and {share:.0%} at β = 2" for share in saved[:, 2]),
        "{} for β = 0, {} for β = 1, and {} for β = 2".format(*spreads),
        "takes {:,} episodes of each, and {:,} on the quadrotor".format(*needed),
    )


def test_what_the_long_run_and_the_spread_depend_on():
    def saved(problem, noise):
        under_lqr = pl.average_cost(problem, pl.lqr_gain(problem), noise)
        return 1 - pl.optimal_average_gain(problem, noise).cost / under_lqr

    short, long = (
        [saved(example(name), pl.ColoredNoise(length=length)) for name in SYSTEMS]
        for length in (8, 1000)
    )
    colors = pl.ColoredNoise(0), pl.ColoredNoise(1)
    needed = [
        int(pl.episodes_to_distinguish(problem, pl.lqr_gain(problem), *colors))
        for problem in (double_integrator(), example("double_integrator").but(horizon=999))
    ]
    assert_says(
        f"saves {min(short):.0%} to {max(short):.0%} with length 8",
        f"{min(long):.0%} to {max(long):.0%} with 1,000",
        "takes {:,} if the start is N(0, I), but only {:,} at T = 999".format(*needed),
    )


def test_where_pink_covers_little_more_than_white():
    def factor(problem):
        K, noises = pl.lqr_gain(problem), (pl.WhiteNoise(), pl.ColoredNoise())
        white, pink = (pl.coverage(problem, K, pl.scale_to_cost(problem, K, n, 1)) for n in noises)
        return np.exp((pink - white) / (2 * problem.states))

    assert_says(
        f"falls to {factor(double_integrator(1)):.2f} on the double integrator with a step of 1",
        f"and {factor(papers_random_system()):.2f} on the paper's random system",
    )


def test_coverage_and_the_best_color_of_each_system():
    margins, rows = [], []
    for name in SYSTEMS:
        dataset = stored("beyond", f"{name}/coverage")
        coverage = dataset["coverage"].sel(part="noise", space="states")[:, 0]
        gains = coverage.sel(scheme=["pink", "parameter, every step"]) - coverage.sel(
            scheme="white"
        )
        margins.append(np.exp(gains / (2 * dataset.sizes["state"])))
        case = case_of(ROOT / "config/examples/beyond.yaml", name)
        problems = case.problem, case.problem.but(horizon=999)
        own, long = (pl.recommend(problem, case.gain) for problem in problems)
        both = pl.recommend(problems[1], case.gain, of="states_and_actions")
        numbers = own.beta, long.beta, *map(long.spread_ratio, long.margins.values()), both.beta
        rows.append(row(name, case.problem.horizon, *each(numbers, ".2f")))
    (low, _), (high, most) = np.min(margins, axis=0), np.max(margins, axis=0)
    spread = f"{low:.1f} to {high:.1f} times as far as white noise"
    assert_says(*rows, spread, f"at most {most:.1f} times as far")


def test_the_schemes_at_equal_power():
    (dataset,) = (
        xr.load_dataset(p) for p in (ROOT / "runs/schemes").glob("results/d*/comparison.nc")
    )
    excess = dataset["excess"].sel(scheme=["white", "pink", "Ornstein–Uhlenbeck"]).values
    assert dataset["shift_norm"].idxmax() == dataset["path_shift"].max("t").idxmax()
    assert_says(
        "white noise adds {:.2f} to the cost, pink {:.2f} and OU noise {:.2f}".format(*excess),
        f"by up to {dataset['path_shift'].max():.3f}",
    )


def test_the_schemes_in_longer_episodes():
    def at_equal_power(horizon, *noises):
        problem = example("double_integrator").but(horizon=horizon)
        K = pl.lqr_gain(problem)
        return problem, K, [pl.scale_to_power(problem, K, n, 0.02) for n in noises]

    problem, K, noises = at_equal_power(999, pl.WhiteNoise(), pl.ColoredNoise(), pl.OUNoise())
    excess = [pl.expected_cost(problem, K, noise).excess for noise in noises]
    apart = np.ceil(100 * (max(excess) / min(excess) - 1))
    assert_says(f"at T = 999 they are within {apart:.0f}% of each other")

    problem, _, noises = at_equal_power(100, pl.ColoredNoise(2), pl.ParameterNoise())
    quiet, red, held = (pl.optimal_gain(problem, n).gain for n in (pl.WhiteNoise(0), *noises))
    assert np.linalg.norm(red - quiet) > np.linalg.norm(held - quiet)


def test_why_pink():
    dataset = stored("why_pink", "robust_noise")
    white, red = dataset["worst"].sel(beta=[0, 2]).values
    headline = (
        f"β = {dataset['best_beta']:.2f}, at {dataset['efficiency'].min():.0%} efficiency, against "
        f"{white:.0%} for white noise and {red:.0%} for red"
    )
    own = f"from {dataset['own_beta'].max():.1f} down to {dataset['own_beta'].min():.1f}"
    assert_says(headline, own, f"reaches {dataset['spectrum_efficiency'].min():.0%}")
    pink = dataset["worst"].sel(beta=1)
    short = f"at worst {pink:.0%} efficient, against {white:.0%} for white noise and {red:.0%}"
    assert_says(short, page="README.md")
    assert_says(f"Pink itself has {pink:.0%}")


def time_scales(low=0.01, high=1, A=((0, 1), (0, 0)), R=1, horizon=999):
    plant = StateSpace(A, [[0], [1]], np.eye(2), np.zeros((2, 1)))
    steps = np.geomspace(low, high, 9)
    return [pl.Problem.from_state_space(plant, 1, R, dt, horizon=horizon) for dt in steps]


RINGING = ((0, 1), (-1, -0.02))
VARIATIONS = {
    "Steps from 0.03 to 0.3": {"low": 0.03, "high": 0.3},
    "Steps from 0.003 to 3": {"low": 0.003, "high": 3},
    "Steps from 0.001 to 0.1": {"low": 0.001, "high": 0.1},
    "Steps from 0.1 to 10": {"low": 0.1, "high": 10},
    "T = 99": {"horizon": 99},
    "T = 9,999": {"horizon": 9999},
    "R = 0.01": {"R": 0.01},
    "R = 100": {"R": 100},
    "An oscillator, x″ = a − x − 0.2 x′": {"A": ((0, 1), (-1, -0.2))},
    "One that rings, x″ = a − x − 0.02 x′, with R = 100": {"A": RINGING, "R": 100},
    "Nine random plants with 2 states, from seeds 0 to 8": "random",
    "The four tasks of `tasks.yaml`": None,
}


@pytest.mark.parametrize("change", VARIATIONS)
def test_where_pink_holds(change):
    if VARIATIONS[change] is None:
        names = ("pendulum", "pole", "double_pole", "reacher")
        problems = [case_of(ROOT / "config/examples/tasks.yaml", name).problem for name in names]
    elif VARIATIONS[change] == "random":
        problems = [pl.Problem(*pl.random_plant(2, 1, i), 1, 1, horizon=999) for i in range(9)]
    else:
        problems = time_scales(**VARIATIONS[change])
    both, states = (pl.robust_noise(problems, of=of) for of in ("states_and_actions", "states"))
    white, pink, red = both.curves.min(axis=0)[[0, 20, 40]]
    shares = each([both.efficiency, pink, white, red], ".0%")
    assert_says(row(change, f"{both.beta:.2f}", *shares, f"{states.beta:.2f}"))


FOR_A_MODEL = {
    "None": {},
    "Process noise on the velocity alone": {"W": [0, 1]},
    "On the position alone": {"W": [1, 0]},
    "Steps from 0.003 to 3": {"low": 0.003, "high": 3},
    "Steps from 0.001 to 0.1": {"low": 0.001, "high": 0.1},
    "Steps from 0.1 to 10": {"low": 0.1, "high": 10},
    "T = 99": {"horizon": 99},
    "T = 9,999": {"horizon": 9999},
    "The oscillator": {"A": ((0, 1), (-1, -0.2))},
    "The nine random plants": None,
}


@pytest.mark.parametrize("change", FOR_A_MODEL)
def test_the_color_for_a_model_based_learner(change):
    settings = dict(FOR_A_MODEL[change] or {})
    W = 0.001 * np.array(settings.pop("W", 1))
    problems = time_scales(**settings)
    if FOR_A_MODEL[change] is None:
        problems = [pl.Problem(*pl.random_plant(2, 1, i), 1, 1, horizon=999) for i in range(9)]
    robust = pl.robust_noise([problem.but(process_cov=W) for problem in problems])
    best = [robust.model_based(budget) for budget in ("10%", "100%", "1e8%")]
    cells = (f"{color.beta:.1f} ({color.efficiency:.0%})" for color in best)
    assert_says(row(change, *cells))
    if change == "None":
        small, alone = (each(best[i].curves.min(axis=0)[[0, 20]], ".0%") for i in (0, 2))
        assert_says(
            "white noise keeps {} and pink {}".format(*small),
            "white noise falls to {} and pink to {}".format(*alone),
        )


@pytest.mark.parametrize(
    ("name", "cost"),
    [("InvertedPendulum-v5", {"Q": 1, "R": 1}), ("InvertedDoublePendulum-v5", {})],
)
def test_advice_on_the_real_task(name, cost):
    task = pl.GymTask(name, **cost)
    advice, K, rows = task.recommend(), pl.lqr_gain(task.problem), []
    for label, one in ((f"β = {advice.beta:.2f}", advice.best), ("white", advice.rivals["white"])):
        runs = task.rollout(K, one.noise, episodes=400, seed=1)
        whole = runs.lengths == task.problem.steps
        states = runs.states[whole].reshape(-1, task.problem.states)
        coverages = each([one.coverage, np.linalg.slogdet(np.cov(states.T)).logabsdet], ".1f")
        cells = f"{one.sigma:.3f}", f"{1 - whole.mean():.1%}", *coverages
        rows.append(row(label, *cells).replace("-", "−"))
    assert_says(f"| {name} {rows[0]} | {rows[1]}")


def test_the_reality_check():
    rows = []
    for name in ("pendulum", "pole", "double_pole", "reacher"):
        dataset = stored("tasks", f"{name}/reality_check")
        failed, survivors = dataset["failed"], dataset["costs"].where(~dataset["failed"])
        predicted = dataset["clipped_cost"].fillna(dataset["cost"])
        miss = abs(survivors.mean("episode") / predicted - 1).where(~dataset["past_limits"])
        advice = {"beta": dataset.recommended_beta, "sigma": dataset.recommended_sigma}
        risks = dataset["episode_risk"].sel(advice), failed.sel(advice).mean()
        cells = "β = {beta:.2f}, σ = {sigma:.3f}".format(**advice), *each(risks, ".1%")
        misses = each([miss.median(), miss.max()], ".1%")
        rows.append(row(dataset.task_summary.split(",")[0], *cells, int(miss.count()), *misses))
    cell = stored("tasks", "double_pole/reality_check").sel(beta=0, sigma=0.2)
    trusting = stored_problem(cell).but(saturation_fails=False)
    model = pl.limit_risk(trusting, cell["K"], pl.ColoredNoise(0, 0.2)).episode
    gap = f"fails in {model:.0%} of episodes, and the task in {cell['failed'].mean():.0%}"
    assert_says(*rows, gap)


def test_where_learning_rests():
    dataset = stored("learning", "double_integrator/learning_paths")
    gains = dataset["learned_gain"].sel(baseline=["state_critic", "critic", "mean"])
    ppo, critic, mean = map(pair, gains)
    headline = f"K* is {pair(dataset['gain'])}, but PPO converges to {ppo}"
    assert_says(headline, f"time leads to {critic}", f"baseline to {mean}")


def test_what_the_bias_of_learning_costs():
    def regret(problem, beta, sigma=1):
        rest = pl.learned_gain(problem, pl.ColoredNoise(beta, sigma))
        assert rest.converged
        return rest.cost / rest.optimal.cost - 1

    changes = [{"s0_mean": [0.5, 0.5]}, {"R": 100}, {"horizon": 300}]
    others = [*(double_integrator(**change) for change in changes), papers_random_system()]
    white, pink, red = (
        [regret(double_integrator(), beta, sigma) for sigma in (1, 0.3, 3)]
        + [regret(problem, beta) for problem in others]
        for beta in (0, 1, 2)
    )
    rows = [row(f"β = {beta}", *each(one, ".1%")) for beta, one in enumerate([white, pink, red])]
    assert_says(*rows)
    assert_says(f"can cost {max(white + pink + red):.0%} more", page="README.md")


def test_the_speed_of_learning():
    rows = []
    for name in ("double_integrator", "softer noise", "random"):
        dataset = stored("learning", f"{name}/learning_speed").sel(batch=16)
        for footing in dataset["footing"].values:
            columns = (dataset[k].sel(footing=footing).values for k in ("median", "low", "high"))
            cells = [
                f"{median:g} ({low:g}–{high:g})" if np.isfinite(median) else "never"
                for median, low, high in zip(*columns, strict=True)
            ]
            rows.append(row(footing.replace("sigma", "σ"), *cells))
    problem = case_of(ROOT / "config/examples/learning.yaml", "random").problem
    ends = (pl.learned_gain(problem, pl.ColoredNoise(beta)) for beta in (0.5, 1))
    half, pink = (end.noise_free_cost / end.noise_free.noise_free_cost - 1 for end in ends)
    above = f"converges {half:.0%} above the best noise-free cost at β = 0.5, and {pink:.0%} above"
    assert_says(*rows, above)


def test_the_gap():
    dataset = stored("gap", "point mass/guidance")
    shown = dataset[
        ["coverage", "cost", "touched", "commanded_breaks", "plant_breaks"]
    ].to_dataframe()
    rows = [
        row(name, f"{coverage:.1f}".replace("-", "−"), f"{cost:.0f}", *each(shares, ".1%"))
        for name, (coverage, cost, *shares) in shown.iterrows()
    ]
    assert_says(*rows)


def test_how_the_best_noise_moves_with_delay_and_lag():
    names = "ideal", "delay 2", "delay 5", "lag 0.67", "lag 0.82", "all three"
    results = {name: stored("hardware", f"{name}/recommendation") for name in names}
    rows = [
        row(name, f"{result['best_beta']:.1f}", f"{result['sigma'][0]:.2g}")
        for name, result in results.items()
    ]
    changes = [{"R": 0.1}, {"R": 10}, {"horizon": 199}, {"Q": 1}]
    ideal, delayed, lagging = (
        np.array([(advice.beta, advice.sigma) for advice in map(pl.recommend, problems)]).T
        for name in ("ideal", "delay 5", "lag 0.82")
        for problems in [[stored_problem(results[name]).but(**change) for change in changes]]
    )
    ratios = ideal[1] / delayed[1]
    soft = pl.recommend(stored_problem(results["ideal"]), results["delay 5"]["K"].values)
    assert (lagging[1] > delayed[1]).all()
    assert lagging[1, -1] > ideal[1, -1]
    assert_says(f"safe σ {ratios.min():.0f} to {ratios.max():.0f} times", page="README.md")
    assert_says(
        *rows,
        f"divides σ by {ratios.min():.0f} to {ratios.max():.0f}, and moves β by at most "
        f"{np.abs(ideal[0] - delayed[0]).max():.1f}",
        f"the ideal plant has β = {soft.beta:.1f} and σ = {soft.sigma:.2g}",
        f"move β from {ideal[0].min():.1f} to {ideal[0].max():.0f}",
    )
