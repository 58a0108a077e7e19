# Which noise to choose. A study switches these on by name.


rule coverage:
    """How much of the state space each scheme covers for an extra cost."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.coverage"),
    output:
        "results/{system}/coverage.nc",
    log:
        ".pinklqr/logs/{system}/coverage.log",
    localrule: study.is_small("coverage")
    resources:
        **study.resources("coverage"),
    params:
        function="pinklqr.experiments.coverage.Coverage.run",
        settings=study.settings("coverage"),
    shell:
        study.command


rule coverage_per_cost:
    """Coverage against extra cost."""
    input:
        results=study.results("coverage"),
        code=study.code("figures.coverage_per_cost"),
    output:
        report(
            f"figures/coverage_per_cost.{study.formats[0]}",
            caption="../report/coverage_per_cost.rst",
            category="Figures",
            labels={"figure": "coverage_per_cost"},
        ),
        expand("figures/coverage_per_cost.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/coverage_per_cost.log",
    localrule: study.is_small("coverage_per_cost")
    resources:
        **study.resources("coverage_per_cost"),
    params:
        function="pinklqr.figures.coverage_per_cost.draw",
        settings=study.settings("coverage_per_cost"),
    shell:
        study.command


rule recommendation:
    """The β and σ that cover most within a risk or a budget."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.recommendation"),
    output:
        "results/{system}/recommendation.nc",
    log:
        ".pinklqr/logs/{system}/recommendation.log",
    localrule: study.is_small("recommendation")
    resources:
        **study.resources("recommendation"),
    params:
        function="pinklqr.experiments.recommendation.Recommend.run",
        settings=study.settings("recommendation"),
    shell:
        study.command


rule recommended_noise:
    """Coverage against β, with the best one and its rivals."""
    input:
        results=study.results("recommendation"),
        code=study.code("figures.recommended_noise"),
    output:
        report(
            f"figures/recommended_noise.{study.formats[0]}",
            caption="../report/recommended_noise.rst",
            category="Figures",
            labels={"figure": "recommended_noise"},
        ),
        expand("figures/recommended_noise.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/recommended_noise.log",
    localrule: study.is_small("recommended_noise")
    resources:
        **study.resources("recommended_noise"),
    params:
        function="pinklqr.figures.recommended_noise.draw",
        settings=study.settings("recommended_noise"),
    shell:
        study.command


rule best_spectrum:
    """The power per frequency and action that covers most, and each color's efficiency."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.best_spectrum"),
    output:
        "results/{system}/best_spectrum.nc",
    log:
        ".pinklqr/logs/{system}/best_spectrum.log",
    localrule: study.is_small("best_spectrum")
    resources:
        **study.resources("best_spectrum"),
    params:
        function="pinklqr.experiments.best_spectrum.Spectrum.run",
        settings=study.settings("best_spectrum"),
    shell:
        study.command


rule best_power:
    """The lines of the best spectrum, and efficiency over β."""
    input:
        results=study.results("best_spectrum"),
        code=study.code("figures.best_power"),
    output:
        report(
            f"figures/best_power.{study.formats[0]}",
            caption="../report/best_power.rst",
            category="Figures",
            labels={"figure": "best_power"},
        ),
        expand("figures/best_power.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/best_power.log",
    localrule: study.is_small("best_power")
    resources:
        **study.resources("best_power"),
    params:
        function="pinklqr.figures.best_power.draw",
        settings=study.settings("best_power"),
    shell:
        study.command


rule robust_noise:
    """The color, and the free spectrum, with the best worst efficiency over the systems."""
    input:
        results=study.results("best_spectrum"),
        code=study.code("experiments.robust_noise"),
    output:
        "results/robust_noise.nc",
    log:
        ".pinklqr/logs/robust_noise.log",
    localrule: study.is_small("robust_noise")
    resources:
        **study.resources("robust_noise"),
    params:
        function="pinklqr.experiments.robust_noise.Robust.run",
        settings=study.settings("robust_noise"),
    shell:
        study.command


rule efficiency_over_beta:
    """Efficiency over β for each system, with the worst case on top."""
    input:
        results=study.results("robust_noise"),
        code=study.code("figures.efficiency_over_beta"),
    output:
        report(
            f"figures/efficiency_over_beta.{study.formats[0]}",
            caption="../report/efficiency_over_beta.rst",
            category="Figures",
            labels={"figure": "efficiency_over_beta"},
        ),
        expand("figures/efficiency_over_beta.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/efficiency_over_beta.log",
    localrule: study.is_small("efficiency_over_beta")
    resources:
        **study.resources("efficiency_over_beta"),
    params:
        function="pinklqr.figures.efficiency_over_beta.draw",
        settings=study.settings("efficiency_over_beta"),
    shell:
        study.command
