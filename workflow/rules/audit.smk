# The table of verdicts and, for the paper, the table of its claims.
for name in wiring.rules("audit", "claims"):

    rule:
        name:
            name
        input:
            wiring.inputs(name),
        output:
            f"results/{name}.nc",
            f"results/{name}.md",
            report(
                f"results/{name}.html",
                caption=f"../report/{name}.rst",
                category="Audit",
                labels={"table": name},
            ),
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


if wiring.rules("gate"):

    # Fails the run if a check failed. Snakemake then deletes this output, and not the table.
    rule audit_gate:
        input:
            wiring.inputs("audit_gate"),
        output:
            "results/audit_summary.txt",
        log:
            ".pinklqr/logs/audit_gate.log",
        localrule: True
        shell:
            RUN_JOB
