# What a policy gradient learns under the noise.


rule learned_grid_part:
    """Resting points for a share of the cells."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.learned_grid"),
    output:
        temp(".pinklqr/parts/{system}/learned_grid-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/learned_grid-{part}.log",
    localrule: False
    threads: study.threads("learned_grid_part")
    resources:
        **study.resources("learned_grid_part"),
    params:
        function="pinklqr.experiments.learned_grid.LearnedGrid.run_part",
        settings=study.settings("learned_grid_part"),
    shell:
        study.command


rule learned_grid:
    """The gain at which learning rests at each β × σ, beside K* and K₀."""
    input:
        problem="results/{system}/problem.nc",
        parts=study.parts("learned_grid"),
        code=study.code("experiments.learned_grid"),
    output:
        "results/{system}/learned_grid.nc",
    log:
        ".pinklqr/logs/{system}/learned_grid.log",
    localrule: study.is_small("learned_grid")
    threads: study.threads("learned_grid")
    resources:
        **study.resources("learned_grid"),
    params:
        function="pinklqr.experiments.learned_grid.LearnedGrid.run",
        settings=study.settings("learned_grid"),
    shell:
        study.command


rule learned_gain_shift:
    """The counterpart of Fig. 5 for the learned gain."""
    input:
        results=study.results("learned_grid"),
        code=study.code("figures.learned_gain_shift"),
    output:
        report(
            f"figures/learned_gain_shift.{study.formats[0]}",
            caption="../report/learned_gain_shift.rst",
            category="Figures",
            labels={"figure": "learned_gain_shift"},
        ),
        expand("figures/learned_gain_shift.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/learned_gain_shift.log",
    localrule: study.is_small("learned_gain_shift")
    resources:
        **study.resources("learned_gain_shift"),
    params:
        function="pinklqr.figures.learned_gain_shift.draw",
        settings=study.settings("learned_gain_shift"),
    shell:
        study.command


rule learning_paths:
    """Real training runs, with the predicted resting points and the cost around them."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.learning_paths"),
    output:
        "results/{system}/learning_paths.nc",
    log:
        ".pinklqr/logs/{system}/learning_paths.log",
    localrule: study.is_small("learning_paths")
    resources:
        **study.resources("learning_paths"),
    params:
        function="pinklqr.experiments.learning_paths.LearningPaths.run",
        settings=study.settings("learning_paths"),
    shell:
        study.command


rule paths_in_gain_space:
    """Those runs in the plane of K."""
    input:
        results=study.results("learning_paths"),
        code=study.code("figures.paths_in_gain_space"),
    output:
        report(
            f"figures/paths_in_gain_space.{study.formats[0]}",
            caption="../report/paths_in_gain_space.rst",
            category="Figures",
            labels={"figure": "paths_in_gain_space"},
        ),
        expand("figures/paths_in_gain_space.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/paths_in_gain_space.log",
    localrule: study.is_small("paths_in_gain_space")
    resources:
        **study.resources("paths_in_gain_space"),
    params:
        function="pinklqr.figures.paths_in_gain_space.draw",
        settings=study.settings("paths_in_gain_space"),
    shell:
        study.command


rule learning_speed_part:
    """Training runs for a share of the cells."""
    input:
        problem="results/{system}/problem.nc",
        code=study.code("experiments.learning_speed"),
    output:
        temp(".pinklqr/parts/{system}/learning_speed-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/learning_speed-{part}.log",
    localrule: False
    threads: study.threads("learning_speed_part")
    resources:
        **study.resources("learning_speed_part"),
    params:
        function="pinklqr.experiments.learning_speed.LearningSpeed.run_part",
        settings=study.settings("learning_speed_part"),
    shell:
        study.command


rule learning_speed:
    """The episodes that learning takes, over β and the batch size."""
    input:
        problem="results/{system}/problem.nc",
        parts=study.parts("learning_speed"),
        code=study.code("experiments.learning_speed"),
    output:
        "results/{system}/learning_speed.nc",
    log:
        ".pinklqr/logs/{system}/learning_speed.log",
    localrule: study.is_small("learning_speed")
    threads: study.threads("learning_speed")
    resources:
        **study.resources("learning_speed"),
    params:
        function="pinklqr.experiments.learning_speed.LearningSpeed.run",
        settings=study.settings("learning_speed"),
    shell:
        study.command


rule episodes_to_learn:
    """Those episodes, beside coverage."""
    input:
        results=study.results("learning_speed"),
        code=study.code("figures.episodes_to_learn"),
    output:
        report(
            f"figures/episodes_to_learn.{study.formats[0]}",
            caption="../report/episodes_to_learn.rst",
            category="Figures",
            labels={"figure": "episodes_to_learn"},
        ),
        expand("figures/episodes_to_learn.{kind}", kind=study.formats[1:]),
    log:
        ".pinklqr/logs/episodes_to_learn.log",
    localrule: study.is_small("episodes_to_learn")
    resources:
        **study.resources("episodes_to_learn"),
    params:
        function="pinklqr.figures.episodes_to_learn.draw",
        settings=study.settings("episodes_to_learn"),
    shell:
        study.command
