# Gymnasium tasks, in their real environments.


rule reality_check_part:
    """Real episodes, for a share of the cells."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.reality_check"),
    output:
        temp(".pinklqr/parts/{system}/reality_check-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/reality_check-{part}.log",
    localrule: False
    threads: study.threads("reality_check_part")
    resources:
        **study.resources("reality_check_part"),
    params:
        function="pinklqr.experiments.reality_check.RealityCheck.run_part",
        settings=study.settings("reality_check_part"),
    shell:
        study.command


rule reality_check:
    """Predicted cost, spread and risk, beside those of real episodes."""
    input:
        problem="results/{system}/problem.nc",
        parts=study.parts("reality_check"),
        code=study.code("experiments.reality_check"),
    output:
        "results/{system}/reality_check.nc",
    log:
        ".pinklqr/logs/{system}/reality_check.log",
    localrule: study.is_small("reality_check")
    threads: study.threads("reality_check")
    resources:
        **study.resources("reality_check"),
    params:
        function="pinklqr.experiments.reality_check.RealityCheck.run",
        settings=study.settings("reality_check"),
    shell:
        study.command


rule predicted_and_measured:
    """The linear model against the real environment, over σ and β."""
    input:
        results=study.results("reality_check"),
        code=study.code("figures.predicted_and_measured"),
    output:
        report(
            f"figures/predicted_and_measured.{study.formats[0]}",
            caption="../report/predicted_and_measured.rst",
            category="Figures",
            labels={"figure": "predicted_and_measured"},
        ),
        expand("figures/predicted_and_measured.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/predicted_and_measured.log",
    localrule: study.is_small("predicted_and_measured")
    resources:
        **study.resources("predicted_and_measured"),
    params:
        function="pinklqr.figures.predicted_and_measured.draw",
        settings=study.settings("predicted_and_measured"),
    shell:
        study.command
