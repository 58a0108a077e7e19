# What the paper leaves open. A study switches these on by name.


rule comparison:
    """Exploration schemes at equal power: their cost, and how far each moves K*."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.comparison"),
    output:
        "results/{system}/comparison.nc",
    log:
        ".pinklqr/logs/{system}/comparison.log",
    localrule: study.is_small("comparison")
    resources:
        **study.resources("comparison"),
    params:
        function="pinklqr.experiments.comparison.Comparison.run",
        settings=study.settings("comparison"),
    shell:
        study.command


rule scheme_comparison:
    """Sample paths, cost and shifts of each scheme."""
    input:
        results=study.results("comparison"),
        code=study.code("figures.scheme_comparison"),
    output:
        report(
            f"figures/scheme_comparison.{study.formats[0]}",
            caption="../report/scheme_comparison.rst",
            category="Figures",
            labels={"figure": "scheme_comparison"},
        ),
        expand("figures/scheme_comparison.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/scheme_comparison.log",
    localrule: study.is_small("scheme_comparison")
    resources:
        **study.resources("scheme_comparison"),
    params:
        function="pinklqr.figures.scheme_comparison.draw",
        settings=study.settings("scheme_comparison"),
    shell:
        study.command


rule long_run:
    """K* as the horizon grows, and the gain with the least cost per step."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.long_run"),
    output:
        "results/{system}/long_run.nc",
    log:
        ".pinklqr/logs/{system}/long_run.log",
    localrule: study.is_small("long_run")
    resources:
        **study.resources("long_run"),
    params:
        function="pinklqr.experiments.long_run.LongRun.run",
        settings=study.settings("long_run"),
    shell:
        study.command


rule long_run_gain:
    """K* over the horizon, with its saving and its limit."""
    input:
        results=study.results("long_run"),
        code=study.code("figures.long_run_gain"),
    output:
        report(
            f"figures/long_run_gain.{study.formats[0]}",
            caption="../report/long_run_gain.rst",
            category="Figures",
            labels={"figure": "long_run_gain"},
        ),
        expand("figures/long_run_gain.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/long_run_gain.log",
    localrule: study.is_small("long_run_gain")
    resources:
        **study.resources("long_run_gain"),
    params:
        function="pinklqr.figures.long_run_gain.draw",
        settings=study.settings("long_run_gain"),
    shell:
        study.command


rule spread:
    """The distribution of one episode's cost, with its exact mean and standard deviation."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.spread"),
    output:
        "results/{system}/spread.nc",
    log:
        ".pinklqr/logs/{system}/spread.log",
    localrule: study.is_small("spread")
    resources:
        **study.resources("spread"),
    params:
        function="pinklqr.experiments.spread.Spread.run",
        settings=study.settings("spread"),
    shell:
        study.command


rule cost_spread:
    """Histograms of the cost, and the episodes needed to tell schemes apart."""
    input:
        results=study.results("spread"),
        code=study.code("figures.cost_spread"),
    output:
        report(
            f"figures/cost_spread.{study.formats[0]}",
            caption="../report/cost_spread.rst",
            category="Figures",
            labels={"figure": "cost_spread"},
        ),
        expand("figures/cost_spread.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/cost_spread.log",
    localrule: study.is_small("cost_spread")
    resources:
        **study.resources("cost_spread"),
    params:
        function="pinklqr.figures.cost_spread.draw",
        settings=study.settings("cost_spread"),
    shell:
        study.command


rule guidance:
    """Constant σ against guided noise, with and without constraints, at equal risk."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.guidance"),
    output:
        "results/{system}/guidance.nc",
    log:
        ".pinklqr/logs/{system}/guidance.log",
    localrule: study.is_small("guidance")
    resources:
        **study.resources("guidance"),
    params:
        function="pinklqr.experiments.guidance.Guidance.run",
        settings=study.settings("guidance"),
    shell:
        study.command


rule guided_paths:
    """Their paths between the walls, with coverage and cost."""
    input:
        results=study.results("guidance"),
        code=study.code("figures.guided_paths"),
    output:
        report(
            f"figures/guided_paths.{study.formats[0]}",
            caption="../report/guided_paths.rst",
            category="Figures",
            labels={"figure": "guided_paths"},
        ),
        expand("figures/guided_paths.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/guided_paths.log",
    localrule: study.is_small("guided_paths")
    resources:
        **study.resources("guided_paths"),
    params:
        function="pinklqr.figures.guided_paths.draw",
        settings=study.settings("guided_paths"),
    shell:
        study.command
