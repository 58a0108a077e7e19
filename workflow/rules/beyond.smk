# What the paper leaves open. A study switches these on by name.


use rule problem as comparison with:
    """Exploration schemes at equal power: their cost, and how far each moves K*."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.gains"),
    output:
        "results/{system}/comparison.nc",
    log:
        ".pinklqr/logs/{system}/comparison.log",
    params:
        function=study.function("comparison"),
        settings=study.settings("comparison"),


use rule problem as scheme_comparison with:
    """Sample paths, cost and shifts of each scheme."""
    input:
        results=study.results("comparison"),
        code=study.code("figures.gains"),
    output:
        figure("scheme_comparison"),
    log:
        ".pinklqr/logs/scheme_comparison.log",
    params:
        function=study.function("scheme_comparison"),
        settings=study.settings("scheme_comparison"),


use rule problem as long_run with:
    """K* as the horizon grows, and the gain with the least cost per step."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.gains"),
    output:
        "results/{system}/long_run.nc",
    log:
        ".pinklqr/logs/{system}/long_run.log",
    params:
        function=study.function("long_run"),
        settings=study.settings("long_run"),


use rule problem as long_run_gain with:
    """K* over the horizon, with its saving and its limit."""
    input:
        results=study.results("long_run"),
        code=study.code("figures.gains"),
    output:
        figure("long_run_gain"),
    log:
        ".pinklqr/logs/long_run_gain.log",
    params:
        function=study.function("long_run_gain"),
        settings=study.settings("long_run_gain"),


use rule problem as spread with:
    """The distribution of one episode's cost, with its exact mean and standard deviation."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.costs"),
    output:
        "results/{system}/spread.nc",
    log:
        ".pinklqr/logs/{system}/spread.log",
    params:
        function=study.function("spread"),
        settings=study.settings("spread"),


use rule problem as cost_spread with:
    """Histograms of the cost, and the episodes needed to tell schemes apart."""
    input:
        results=study.results("spread"),
        code=study.code("figures.costs"),
    output:
        figure("cost_spread"),
    log:
        ".pinklqr/logs/cost_spread.log",
    params:
        function=study.function("cost_spread"),
        settings=study.settings("cost_spread"),


use rule problem as guidance with:
    """Constant σ against guided noise, with and without constraints, at equal risk."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.paths"),
    output:
        "results/{system}/guidance.nc",
    log:
        ".pinklqr/logs/{system}/guidance.log",
    params:
        function=study.function("guidance"),
        settings=study.settings("guidance"),


use rule problem as guided_paths with:
    """Their paths between the walls, with coverage and cost."""
    input:
        results=study.results("guidance"),
        code=study.code("figures.paths"),
    output:
        figure("guided_paths"),
    log:
        ".pinklqr/logs/guided_paths.log",
    params:
        function=study.function("guided_paths"),
        settings=study.settings("guided_paths"),
