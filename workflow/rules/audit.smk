# The stored results against independent evidence.


use rule problem as audit with:
    """Run every experiment's own checks, and give each a verdict."""
    input:
        results=study.results(),
        code=study.code("audit.verdicts"),
    output:
        table("audit"),
    log:
        ".pinklqr/logs/audit.log",
    params:
        function=study.function("audit"),
        settings=study.settings("audit"),


use rule problem as audit_gate with:
    """Fail the run if a check failed. Snakemake then deletes this output, and not the table."""
    input:
        audit="results/audit.nc",
        code=study.code("audit.verdicts"),
    output:
        "results/audit_summary.txt",
    log:
        ".pinklqr/logs/audit_gate.log",
    params:
        function=study.function("audit_gate"),
        settings=study.settings("audit_gate"),


use rule problem as claims with:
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
        table("claims"),
    log:
        ".pinklqr/logs/claims.log",
    params:
        function=study.function("claims"),
        settings=study.settings("claims"),
