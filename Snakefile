# Runs a study: config/config.yaml (the paper), the one given with --configfile, or a module's config.
#
#   problem ──> one result per experiment and system ──> figures
#                                                   └──> audit ──> audit_gate
#
# Each rule calls its `function` with its `settings` and input files, and stores what that returns.
from pinklqr.pipeline.internals import load_study

# No `configfile:` directive: Snakemake would merge the paper's systems into a user's study.
study = load_study(workflow, config)


report: "workflow/report/workflow.rst"


wildcard_constraints:
    system=study.system_names,


include: "workflow/rules/paper.smk"
include: "workflow/rules/beyond.smk"
include: "workflow/rules/audit.smk"


rule all:
    """Everything that the study asks for."""
    default_target: True
    input:
        study.targets(),
    localrule: True
