# One rule per figure, each running the module of its name in pinklqr.figures on stored results.
for name in wiring.rules("figure"):

    rule:
        name:
            name
        input:
            wiring.inputs(name),
        output:
            report(
                f"figures/{name}.png",
                caption=f"../report/{name}.rst",
                category="Figures",
                labels={"figure": name},
            ),
            f"figures/{name}.pdf",
        log:
            f".pinklqr/logs/{name}.log",
        localrule: wiring.is_trivial(name)
        threads: wiring.threads(name)
        resources:
            mem_mb=wiring.mem_mb(name),
            runtime=wiring.runtime(name),
        params:
            settings=wiring.settings(name),
        shell:
            RUN_JOB
