# One rule per experiment, each running the module of its name in pinklqr.experiments.
for name in wiring.rules("experiment", "merge"):
    result = name if name == "spectra" else f"{{system}}/{name}"

    rule:
        name:
            name
        input:
            wiring.inputs(name),
        output:
            f"results/{result}.nc",
        log:
            f".pinklqr/logs/{result}.log",
        localrule: wiring.is_trivial(name)
        threads: wiring.threads(name)
        resources:
            mem_mb=wiring.mem_mb(name),
            runtime=wiring.runtime(name),
        params:
            settings=wiring.settings(name),
        shell:
            RUN_JOB


# Shares of a large gain grid or Monte Carlo run, which the rule above merges.
for name in wiring.rules("part"):
    share = f"{{system}}/{name.removesuffix('_part')}-{{part}}"

    rule:
        name:
            name
        input:
            wiring.inputs(name),
        output:
            temp(f".pinklqr/parts/{share}.nc"),
        log:
            f".pinklqr/logs/{share}.log",
        localrule: False
        threads: wiring.threads(name)
        resources:
            mem_mb=wiring.mem_mb(name),
            runtime=wiring.runtime(name),
        params:
            settings=wiring.settings(name),
        shell:
            RUN_JOB
