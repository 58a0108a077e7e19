# From a system to Figs. 1 to 6.


rule problem:
    """Build a system: its G, H, Q and R, and the structure of its gain."""
    input:
        code=study.code("experiments.problem"),
    output:
        "results/{system}/problem.nc",
    log:
        ".pinklqr/logs/{system}/problem.log",
    localrule: study.is_small("problem")
    resources:
        **study.resources("problem"),
    params:
        function="pinklqr.experiments.problem.Build.run",
        settings=study.settings("problem"),
    shell:
        study.command


rule spectra:
    """Draw colored noise for each β, and average its periodogram (Figs. 1 and 2)."""
    input:
        code=study.code("experiments.spectra"),
    output:
        "results/spectra.nc",
    log:
        ".pinklqr/logs/spectra.log",
    localrule: study.is_small("spectra")
    resources:
        **study.resources("spectra"),
    params:
        function="pinklqr.experiments.spectra.Spectra.run",
        settings=study.settings("spectra"),
    shell:
        study.command


rule fig1_noise_sequences:
    """Fig. 1: sequences of colored noise."""
    input:
        results=study.results("spectra"),
        code=study.code("figures.fig1_noise_sequences"),
    output:
        report(
            f"figures/fig1_noise_sequences.{study.formats[0]}",
            caption="../report/fig1_noise_sequences.rst",
            category="Figures",
            labels={"figure": "fig1_noise_sequences"},
        ),
        expand("figures/fig1_noise_sequences.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig1_noise_sequences.log",
    localrule: study.is_small("fig1_noise_sequences")
    resources:
        **study.resources("fig1_noise_sequences"),
    params:
        function="pinklqr.figures.fig1_noise_sequences.draw",
        settings=study.settings("fig1_noise_sequences"),
    shell:
        study.command


rule fig2_power_spectra:
    """Fig. 2: sampled power spectra over the exact ones."""
    input:
        results=study.results("spectra"),
        code=study.code("figures.fig2_power_spectra"),
    output:
        report(
            f"figures/fig2_power_spectra.{study.formats[0]}",
            caption="../report/fig2_power_spectra.rst",
            category="Figures",
            labels={"figure": "fig2_power_spectra"},
        ),
        expand("figures/fig2_power_spectra.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig2_power_spectra.log",
    localrule: study.is_small("fig2_power_spectra")
    resources:
        **study.resources("fig2_power_spectra"),
    params:
        function="pinklqr.figures.fig2_power_spectra.draw",
        settings=study.settings("fig2_power_spectra"),
    shell:
        study.command


rule noise:
    """Draw and store the noise of every episode in Fig. 3."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.noise"),
    output:
        "results/{system}/noise.nc",
    log:
        ".pinklqr/logs/{system}/noise.log",
    localrule: study.is_small("noise")
    resources:
        **study.resources("noise"),
    params:
        function="pinklqr.experiments.noise.Draws.run",
        settings=study.settings("noise"),
    shell:
        study.command


rule trajectories:
    """Step the loop under the stored noise, beside its exact mean (Fig. 3)."""
    input:
        problem="results/{system}/problem.nc",
        noise="results/{system}/noise.nc",
        code=study.code("experiments.trajectories"),
    output:
        "results/{system}/trajectories.nc",
    log:
        ".pinklqr/logs/{system}/trajectories.log",
    localrule: study.is_small("trajectories")
    resources:
        **study.resources("trajectories"),
    params:
        function="pinklqr.experiments.trajectories.Trajectories.run",
        settings=study.settings("trajectories"),
    shell:
        study.command


rule fig3_trajectories:
    """Fig. 3: sampled trajectories, their mean, and the exact one."""
    input:
        results=study.results("trajectories"),
        code=study.code("figures.fig3_trajectories"),
    output:
        report(
            f"figures/fig3_trajectories.{study.formats[0]}",
            caption="../report/fig3_trajectories.rst",
            category="Figures",
            labels={"figure": "fig3_trajectories"},
        ),
        expand("figures/fig3_trajectories.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig3_trajectories.log",
    localrule: study.is_small("fig3_trajectories")
    resources:
        **study.resources("fig3_trajectories"),
    params:
        function="pinklqr.figures.fig3_trajectories.draw",
        settings=study.settings("fig3_trajectories"),
    shell:
        study.command


rule cost_grid:
    """Exact expected cost of one gain over β × σ (Fig. 4)."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.cost_grid"),
    output:
        "results/{system}/cost_grid.nc",
    log:
        ".pinklqr/logs/{system}/cost_grid.log",
    localrule: study.is_small("cost_grid")
    resources:
        **study.resources("cost_grid"),
    params:
        function="pinklqr.experiments.cost_grid.CostGrid.run",
        settings=study.settings("cost_grid"),
    shell:
        study.command


rule fig4_expected_cost:
    """Fig. 4: that cost, as generated and at unit variance."""
    input:
        results=study.results("cost_grid"),
        code=study.code("figures.fig4_expected_cost"),
    output:
        report(
            f"figures/fig4_expected_cost.{study.formats[0]}",
            caption="../report/fig4_expected_cost.rst",
            category="Figures",
            labels={"figure": "fig4_expected_cost"},
        ),
        expand("figures/fig4_expected_cost.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig4_expected_cost.log",
    localrule: study.is_small("fig4_expected_cost")
    resources:
        **study.resources("fig4_expected_cost"),
    params:
        function="pinklqr.figures.fig4_expected_cost.draw",
        settings=study.settings("fig4_expected_cost"),
    shell:
        study.command


rule gain_grid_part:
    """K* for a share of the cells, where the grid is too large for one job."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.gain_grid"),
    output:
        temp(".pinklqr/parts/{system}/gain_grid-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/gain_grid-{part}.log",
    localrule: False
    threads: study.threads("gain_grid_part")
    resources:
        **study.resources("gain_grid_part"),
    params:
        function="pinklqr.experiments.gain_grid.GainGrid.run_part",
        settings=study.settings("gain_grid_part"),
    shell:
        study.command


rule gain_grid:
    """The gain K* with the least expected cost at each β × σ, and K₀ without noise (Fig. 5)."""
    input:
        problem="results/{system}/problem.nc",
        parts=study.parts("gain_grid"),
        code=study.code("experiments.gain_grid"),
    output:
        "results/{system}/gain_grid.nc",
    log:
        ".pinklqr/logs/{system}/gain_grid.log",
    localrule: study.is_small("gain_grid")
    threads: study.threads("gain_grid")
    resources:
        **study.resources("gain_grid"),
    params:
        function="pinklqr.experiments.gain_grid.GainGrid.run",
        settings=study.settings("gain_grid"),
    shell:
        study.command


rule fig5_optimal_gain:
    """Fig. 5: the shift K* − K₀ over β × σ."""
    input:
        results=study.results("gain_grid"),
        code=study.code("figures.fig5_optimal_gain"),
    output:
        report(
            f"figures/fig5_optimal_gain.{study.formats[0]}",
            caption="../report/fig5_optimal_gain.rst",
            category="Figures",
            labels={"figure": "fig5_optimal_gain"},
        ),
        expand("figures/fig5_optimal_gain.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig5_optimal_gain.log",
    localrule: study.is_small("fig5_optimal_gain")
    resources:
        **study.resources("fig5_optimal_gain"),
    params:
        function="pinklqr.figures.fig5_optimal_gain.draw",
        settings=study.settings("fig5_optimal_gain"),
    shell:
        study.command


rule cost_split:
    """Exact cost per step: noise-free, direct, propagated and cross terms (Fig. 6)."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.cost_split"),
    output:
        "results/{system}/cost_split.nc",
    log:
        ".pinklqr/logs/{system}/cost_split.log",
    localrule: study.is_small("cost_split")
    resources:
        **study.resources("cost_split"),
    params:
        function="pinklqr.experiments.cost_split.CostSplit.run",
        settings=study.settings("cost_split"),
    shell:
        study.command


rule fig6_cost_split:
    """Fig. 6: those terms over time."""
    input:
        results=study.results("cost_split"),
        code=study.code("figures.fig6_cost_split"),
    output:
        report(
            f"figures/fig6_cost_split.{study.formats[0]}",
            caption="../report/fig6_cost_split.rst",
            category="Figures",
            labels={"figure": "fig6_cost_split"},
        ),
        expand("figures/fig6_cost_split.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/fig6_cost_split.log",
    localrule: study.is_small("fig6_cost_split")
    resources:
        **study.resources("fig6_cost_split"),
    params:
        function="pinklqr.figures.fig6_cost_split.draw",
        settings=study.settings("fig6_cost_split"),
    shell:
        study.command


rule monte_carlo_part:
    """A share of the episodes, where there are too many for one job."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.monte_carlo"),
    output:
        temp(".pinklqr/parts/{system}/monte_carlo-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/monte_carlo-{part}.log",
    localrule: False
    threads: study.threads("monte_carlo_part")
    resources:
        **study.resources("monte_carlo_part"),
    params:
        function="pinklqr.experiments.monte_carlo.MonteCarlo.run_part",
        settings=study.settings("monte_carlo_part"),
    shell:
        study.command


rule monte_carlo:
    """Simulated costs beside the exact ones, as evidence for the closed form."""
    input:
        problem="results/{system}/problem.nc",
        parts=study.parts("monte_carlo"),
        code=study.code("experiments.monte_carlo"),
    output:
        "results/{system}/monte_carlo.nc",
    log:
        ".pinklqr/logs/{system}/monte_carlo.log",
    localrule: study.is_small("monte_carlo")
    threads: study.threads("monte_carlo")
    resources:
        **study.resources("monte_carlo"),
    params:
        function="pinklqr.experiments.monte_carlo.MonteCarlo.run",
        settings=study.settings("monte_carlo"),
    shell:
        study.command
