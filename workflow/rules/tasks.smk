# Gymnasium tasks, in their real environments.


use rule problem as reality_check_part with:
    """Real episodes, for a share of the grid."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.reality_check"),
    output:
        temp(".pinklqr/parts/{system}/reality_check-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/reality_check-{part}.log",
    params:
        settings=study.settings("reality_check_part"),


use rule problem as reality_check with:
    """Predicted cost, standard deviation and risk, beside those of real episodes."""
    input:
        problem=PROBLEM,
        parts=study.parts("reality_check"),
        code=study.code("experiments.reality_check"),
    output:
        "results/{system}/reality_check.nc",
    log:
        ".pinklqr/logs/{system}/reality_check.log",
    params:
        settings=study.settings("reality_check"),


use rule problem as predicted_and_measured with:
    """The linear model against the real environment, over σ and β."""
    input:
        results=study.results("reality_check"),
        code=study.code("figures.predicted_and_measured"),
    output:
        figure("predicted_and_measured"),
    log:
        ".pinklqr/logs/predicted_and_measured.log",
    params:
        settings=study.settings("predicted_and_measured"),
