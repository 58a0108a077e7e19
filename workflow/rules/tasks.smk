# Gymnasium tasks, in their real environments.


use rule problem as reality_check_part with:
    """Real episodes, for a share of the grid."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.tasks"),
    output:
        temp(".pinklqr/parts/{system}/reality_check-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/reality_check-{part}.log",
    params:
        function=study.function("reality_check_part"),
        settings=study.settings("reality_check_part"),


use rule problem as reality_check with:
    """Predicted cost, standard deviation and risk, beside those of real episodes."""
    input:
        problem=PROBLEM,
        parts=study.parts("reality_check"),
        code=study.code("experiments.tasks"),
    output:
        "results/{system}/reality_check.nc",
    log:
        ".pinklqr/logs/{system}/reality_check.log",
    params:
        function=study.function("reality_check"),
        settings=study.settings("reality_check"),


use rule problem as predicted_and_measured with:
    """The linear model against the real environment, over σ and β."""
    input:
        results=study.results("reality_check"),
        code=study.code("figures.tasks"),
    output:
        figure("predicted_and_measured"),
    log:
        ".pinklqr/logs/predicted_and_measured.log",
    params:
        function=study.function("predicted_and_measured"),
        settings=study.settings("predicted_and_measured"),


use rule problem as measurement_part with:
    """A task's episodes, at a share of the grid points."""
    input:
        code=study.code("experiments.tasks"),
    output:
        temp(".pinklqr/parts/{system}/measurement-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/measurement-{part}.log",
    params:
        function=study.function("measurement_part"),
        settings=study.settings("measurement_part"),


use rule problem as measurement with:
    """Returns, terminations and coverage over β and σ, on a task with any policy or none."""
    input:
        parts=study.parts("measurement"),
        code=study.code("experiments.tasks"),
    output:
        "results/{system}/measurement.nc",
    log:
        ".pinklqr/logs/{system}/measurement.log",
    params:
        function=study.function("measurement"),
        settings=study.settings("measurement"),


use rule problem as measured_return with:
    """The counterpart of Fig. 4 on a task: what the noise costs, and what it covers."""
    input:
        results=study.results("measurement"),
        code=study.code("figures.tasks"),
    output:
        figure("measured_return"),
    log:
        ".pinklqr/logs/measured_return.log",
    params:
        function=study.function("measured_return"),
        settings=study.settings("measured_return"),


use rule problem as measured_paths with:
    """The counterpart of Fig. 3 on a task: paths and their mean, with and without noise."""
    input:
        results=study.results("measurement"),
        code=study.code("figures.tasks"),
    output:
        figure("measured_paths"),
    log:
        ".pinklqr/logs/measured_paths.log",
    params:
        function=study.function("measured_paths"),
        settings=study.settings("measured_paths"),


use rule problem as coverage_over_beta with:
    """Coverage over β on each task, with the worst case."""
    input:
        results=study.results("measurement"),
        code=study.code("figures.tasks"),
    output:
        figure("coverage_over_beta"),
    log:
        ".pinklqr/logs/coverage_over_beta.log",
    params:
        function=study.function("coverage_over_beta"),
        settings=study.settings("coverage_over_beta"),
