# The stored results against independent evidence.


rule audit:
    """Run every experiment's own checks, and give each a verdict."""
    input:
        results=study.results(),
        code=study.code("audit.verdicts"),
    output:
        "results/audit.nc",
        "results/audit.md",
        report(
            "results/audit.html",
            caption="../report/audit.rst",
            category="Audit",
            labels={"table": "audit"},
        ),
    log:
        ".pinklqr/logs/audit.log",
    localrule: study.is_small("audit")
    resources:
        **study.resources("audit"),
    params:
        function="pinklqr.audit.verdicts.Audit.run",
        settings=study.settings("audit"),
    shell:
        study.command


rule audit_gate:
    """Fail the run if a check failed. Snakemake then deletes this output, and not the table."""
    input:
        audit="results/audit.nc",
        code=study.code("audit.verdicts"),
    output:
        "results/audit_summary.txt",
    log:
        ".pinklqr/logs/audit_gate.log",
    localrule: True
    resources:
        **study.resources("audit_gate"),
    params:
        function="pinklqr.audit.verdicts.Gate.run",
        settings=study.settings("audit_gate"),
    shell:
        study.command


rule claims:
    """Judge each of the paper's claims from the stored numbers."""
    input:
        results=study.results(
            "trajectories",
            "cost_grid",
            "gain_grid",
            "cost_split",
            "monte_carlo",
            "learned_grid",
        ),
        code=study.code("audit.claims"),
    output:
        "results/claims.nc",
        "results/claims.md",
        report(
            "results/claims.html",
            caption="../report/claims.rst",
            category="Audit",
            labels={"table": "claims"},
        ),
    log:
        ".pinklqr/logs/claims.log",
    localrule: study.is_small("claims")
    resources:
        **study.resources("claims"),
    params:
        function="pinklqr.audit.claims.Claims.run",
        settings=study.settings("claims"),
    shell:
        study.command
