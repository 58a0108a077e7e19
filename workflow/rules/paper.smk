# From a system to Figs. 1 to 6.


# `use rule problem as NAME` below means only that NAME inherits this rule's threads, resources
# and command. Its `code` is the module that does the work.
rule problem:
    """Build a system: its G, H, Q and R, and the structure of its gain."""
    input:
        code=study.code("experiments.problem"),
    output:
        PROBLEM,
    log:
        ".pinklqr/logs/{system}/problem.log",
    threads: study.threads
    resources:
        mem_mb=study.mem_mb,
        runtime=study.runtime,
    params:
        function=study.function("problem"),
        settings=study.settings("problem"),
    shell:
        study.command


use rule problem as spectra with:
    """Draw colored noise for each β, and average its periodogram (Figs. 1 and 2)."""
    input:
        code=study.code("experiments.paths"),
    output:
        "results/spectra.nc",
    log:
        ".pinklqr/logs/spectra.log",
    params:
        function=study.function("spectra"),
        settings=study.settings("spectra"),


use rule problem as fig1_noise_sequences with:
    """Fig. 1: sequences of colored noise."""
    input:
        results=study.results("spectra"),
        code=study.code("figures.paths"),
    output:
        figure("fig1_noise_sequences"),
    log:
        ".pinklqr/logs/fig1_noise_sequences.log",
    params:
        function=study.function("fig1_noise_sequences"),
        settings=study.settings("fig1_noise_sequences"),


use rule problem as fig2_power_spectra with:
    """Fig. 2: sampled power spectra over the exact ones."""
    input:
        results=study.results("spectra"),
        code=study.code("figures.paths"),
    output:
        figure("fig2_power_spectra"),
    log:
        ".pinklqr/logs/fig2_power_spectra.log",
    params:
        function=study.function("fig2_power_spectra"),
        settings=study.settings("fig2_power_spectra"),


use rule problem as noise with:
    """Draw and store the noise of every episode in Fig. 3."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.paths"),
    output:
        "results/{system}/noise.nc",
    log:
        ".pinklqr/logs/{system}/noise.log",
    params:
        function=study.function("noise"),
        settings=study.settings("noise"),


use rule problem as trajectories with:
    """Step the loop under the stored noise, beside its exact mean (Fig. 3)."""
    input:
        problem=PROBLEM,
        noise="results/{system}/noise.nc",
        code=study.code("experiments.paths"),
    output:
        "results/{system}/trajectories.nc",
    log:
        ".pinklqr/logs/{system}/trajectories.log",
    params:
        function=study.function("trajectories"),
        settings=study.settings("trajectories"),


use rule problem as fig3_trajectories with:
    """Fig. 3: sampled trajectories, their mean, and the exact one."""
    input:
        results=study.results("trajectories"),
        code=study.code("figures.paths"),
    output:
        figure("fig3_trajectories"),
    log:
        ".pinklqr/logs/fig3_trajectories.log",
    params:
        function=study.function("fig3_trajectories"),
        settings=study.settings("fig3_trajectories"),


use rule problem as cost_grid with:
    """Exact expected cost of one gain over β × σ (Fig. 4)."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.costs"),
    output:
        "results/{system}/cost_grid.nc",
    log:
        ".pinklqr/logs/{system}/cost_grid.log",
    params:
        function=study.function("cost_grid"),
        settings=study.settings("cost_grid"),


use rule problem as fig4_expected_cost with:
    """Fig. 4: that cost, as generated and at unit variance."""
    input:
        results=study.results("cost_grid"),
        code=study.code("figures.costs"),
    output:
        figure("fig4_expected_cost"),
    log:
        ".pinklqr/logs/fig4_expected_cost.log",
    params:
        function=study.function("fig4_expected_cost"),
        settings=study.settings("fig4_expected_cost"),


use rule problem as gain_grid_part with:
    """K* for a share of the grid, where it is too large for one job."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.gains"),
    output:
        temp(".pinklqr/parts/{system}/gain_grid-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/gain_grid-{part}.log",
    params:
        function=study.function("gain_grid_part"),
        settings=study.settings("gain_grid_part"),


use rule problem as gain_grid with:
    """The gain K* with the least expected cost at each β × σ, and K₀ without noise (Fig. 5)."""
    input:
        problem=PROBLEM,
        parts=study.parts("gain_grid"),
        code=study.code("experiments.gains"),
    output:
        "results/{system}/gain_grid.nc",
    log:
        ".pinklqr/logs/{system}/gain_grid.log",
    params:
        function=study.function("gain_grid"),
        settings=study.settings("gain_grid"),


use rule problem as fig5_optimal_gain with:
    """Fig. 5: the shift K* − K₀ over β × σ."""
    input:
        results=study.results("gain_grid"),
        code=study.code("figures.gains"),
    output:
        figure("fig5_optimal_gain"),
    log:
        ".pinklqr/logs/fig5_optimal_gain.log",
    params:
        function=study.function("fig5_optimal_gain"),
        settings=study.settings("fig5_optimal_gain"),


use rule problem as cost_split with:
    """Exact cost per step: noise-free, direct, propagated and cross terms (Fig. 6)."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.costs"),
    output:
        "results/{system}/cost_split.nc",
    log:
        ".pinklqr/logs/{system}/cost_split.log",
    params:
        function=study.function("cost_split"),
        settings=study.settings("cost_split"),


use rule problem as fig6_cost_split with:
    """Fig. 6: those terms over time."""
    input:
        results=study.results("cost_split"),
        code=study.code("figures.costs"),
    output:
        figure("fig6_cost_split"),
    log:
        ".pinklqr/logs/fig6_cost_split.log",
    params:
        function=study.function("fig6_cost_split"),
        settings=study.settings("fig6_cost_split"),


use rule problem as monte_carlo_part with:
    """A share of the episodes, where there are too many for one job."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.costs"),
    output:
        temp(".pinklqr/parts/{system}/monte_carlo-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/monte_carlo-{part}.log",
    params:
        function=study.function("monte_carlo_part"),
        settings=study.settings("monte_carlo_part"),


use rule problem as monte_carlo with:
    """Simulated costs beside the exact ones, as evidence for the closed form."""
    input:
        problem=PROBLEM,
        parts=study.parts("monte_carlo"),
        code=study.code("experiments.costs"),
    output:
        "results/{system}/monte_carlo.nc",
    log:
        ".pinklqr/logs/{system}/monte_carlo.log",
    params:
        function=study.function("monte_carlo"),
        settings=study.settings("monte_carlo"),
