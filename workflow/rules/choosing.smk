# Which noise to choose. A study switches these on by name.


use rule problem as coverage with:
    """How much of the state space each scheme covers for an extra cost."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.choosing"),
    output:
        "results/{system}/coverage.nc",
    log:
        ".pinklqr/logs/{system}/coverage.log",
    params:
        function=study.function("coverage"),
        settings=study.settings("coverage"),


use rule problem as coverage_per_cost with:
    """Coverage against extra cost."""
    input:
        results=study.results("coverage"),
        code=study.code("figures.choosing"),
    output:
        figure("coverage_per_cost"),
    log:
        ".pinklqr/logs/coverage_per_cost.log",
    params:
        function=study.function("coverage_per_cost"),
        settings=study.settings("coverage_per_cost"),


use rule problem as recommendation with:
    """The β and σ that cover most within a risk or a budget."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.choosing"),
    output:
        "results/{system}/recommendation.nc",
    log:
        ".pinklqr/logs/{system}/recommendation.log",
    params:
        function=study.function("recommendation"),
        settings=study.settings("recommendation"),


use rule problem as recommended_noise with:
    """Coverage against β, with the best one and its rivals."""
    input:
        results=study.results("recommendation"),
        code=study.code("figures.choosing"),
    output:
        figure("recommended_noise"),
    log:
        ".pinklqr/logs/recommended_noise.log",
    params:
        function=study.function("recommended_noise"),
        settings=study.settings("recommended_noise"),


use rule problem as best_spectrum with:
    """The power per frequency and action that covers most, and each color's efficiency."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.choosing"),
    output:
        "results/{system}/best_spectrum.nc",
    log:
        ".pinklqr/logs/{system}/best_spectrum.log",
    params:
        function=study.function("best_spectrum"),
        settings=study.settings("best_spectrum"),


use rule problem as best_power with:
    """The lines of the best spectrum, and efficiency over β."""
    input:
        results=study.results("best_spectrum"),
        code=study.code("figures.choosing"),
    output:
        figure("best_power"),
    log:
        ".pinklqr/logs/best_power.log",
    params:
        function=study.function("best_power"),
        settings=study.settings("best_power"),


use rule problem as robust_noise with:
    """The color, and the free spectrum, with the best worst efficiency over the systems."""
    input:
        results=study.results("best_spectrum"),
        code=study.code("experiments.choosing"),
    output:
        "results/robust_noise.nc",
    log:
        ".pinklqr/logs/robust_noise.log",
    params:
        function=study.function("robust_noise"),
        settings=study.settings("robust_noise"),


use rule problem as efficiency_over_beta with:
    """Efficiency over β for each system, with the worst case on top."""
    input:
        results=study.results("robust_noise"),
        code=study.code("figures.choosing"),
    output:
        figure("efficiency_over_beta"),
    log:
        ".pinklqr/logs/efficiency_over_beta.log",
    params:
        function=study.function("efficiency_over_beta"),
        settings=study.settings("efficiency_over_beta"),
