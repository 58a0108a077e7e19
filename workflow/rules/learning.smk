# What a policy gradient learns under the noise.


use rule problem as learned_grid_part with:
    """Fixed points for a share of the grid."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.learning"),
    output:
        temp(".pinklqr/parts/{system}/learned_grid-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/learned_grid-{part}.log",
    params:
        function=study.function("learned_grid_part"),
        settings=study.settings("learned_grid_part"),


use rule problem as learned_grid with:
    """The fixed point of learning at each β × σ, beside K* and K₀."""
    input:
        problem=PROBLEM,
        parts=study.parts("learned_grid"),
        code=study.code("experiments.learning"),
    output:
        "results/{system}/learned_grid.nc",
    log:
        ".pinklqr/logs/{system}/learned_grid.log",
    params:
        function=study.function("learned_grid"),
        settings=study.settings("learned_grid"),


use rule problem as learned_gain_shift with:
    """The counterpart of Fig. 5 for the learned gain."""
    input:
        results=study.results("learned_grid"),
        code=study.code("figures.learning"),
    output:
        figure("learned_gain_shift"),
    log:
        ".pinklqr/logs/learned_gain_shift.log",
    params:
        function=study.function("learned_gain_shift"),
        settings=study.settings("learned_gain_shift"),


use rule problem as learning_paths with:
    """Real training runs, with the predicted fixed points and the cost around them."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.learning"),
    output:
        "results/{system}/learning_paths.nc",
    log:
        ".pinklqr/logs/{system}/learning_paths.log",
    params:
        function=study.function("learning_paths"),
        settings=study.settings("learning_paths"),


use rule problem as paths_in_gain_space with:
    """Those runs in the plane of K."""
    input:
        results=study.results("learning_paths"),
        code=study.code("figures.learning"),
    output:
        figure("paths_in_gain_space"),
    log:
        ".pinklqr/logs/paths_in_gain_space.log",
    params:
        function=study.function("paths_in_gain_space"),
        settings=study.settings("paths_in_gain_space"),


use rule problem as learning_speed_part with:
    """Training runs for a share of the grid."""
    input:
        problem=PROBLEM,
        code=study.code("experiments.learning"),
    output:
        temp(".pinklqr/parts/{system}/learning_speed-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/learning_speed-{part}.log",
    params:
        function=study.function("learning_speed_part"),
        settings=study.settings("learning_speed_part"),


use rule problem as learning_speed with:
    """The episodes that learning takes, over β and the batch size."""
    input:
        problem=PROBLEM,
        parts=study.parts("learning_speed"),
        code=study.code("experiments.learning"),
    output:
        "results/{system}/learning_speed.nc",
    log:
        ".pinklqr/logs/{system}/learning_speed.log",
    params:
        function=study.function("learning_speed"),
        settings=study.settings("learning_speed"),


use rule problem as episodes_to_learn with:
    """Those episodes, beside coverage."""
    input:
        results=study.results("learning_speed"),
        code=study.code("figures.learning"),
    output:
        figure("episodes_to_learn"),
    log:
        ".pinklqr/logs/episodes_to_learn.log",
    params:
        function=study.function("episodes_to_learn"),
        settings=study.settings("episodes_to_learn"),


use rule problem as training_part with:
    """Some runs of TD3 or SAC from scratch."""
    input:
        code=study.code("experiments.training"),
    output:
        temp(".pinklqr/parts/{system}/training-{part}.part.nc"),
    log:
        ".pinklqr/logs/{system}/training-{part}.log",
    params:
        function=study.function("training_part"),
        settings=study.settings("training_part"),


use rule problem as training with:
    """Returns during training under the noise and its rivals, with bootstrap intervals."""
    input:
        parts=study.parts("training"),
        code=study.code("experiments.training"),
    output:
        "results/{system}/training.nc",
    log:
        ".pinklqr/logs/{system}/training.log",
    params:
        function=study.function("training"),
        settings=study.settings("training"),


use rule problem as learning_curves with:
    """Those returns over the steps of training."""
    input:
        results=study.results("training"),
        code=study.code("figures.learning"),
    output:
        figure("learning_curves"),
    log:
        ".pinklqr/logs/learning_curves.log",
    params:
        function=study.function("learning_curves"),
        settings=study.settings("learning_curves"),
