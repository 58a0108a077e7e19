# Runs a study: config/config.yaml (the paper), the one given with --configfile, or a module's config.
#
#   problem ──> a result per experiment and system ──┬──> figures
#   spectra ─────────────────────────────────────────┼──> audit ──> audit_gate
#                                                    └──> claims
#
# Each rule runs its `code` on its `settings` and input files, and stores what that gives.
# The settings are the study's section of the rule's name, over the system's and the top level's,
# with matrix files read in. `snakemake -n -p` prints them.
from pinklqr.pipeline.internals import load_study

# No `configfile:` directive: Snakemake would merge the paper's systems into a user's study.
study = load_study(workflow, config)


report: "workflow/report/workflow.rst"


wildcard_constraints:
    system=study.system_names,


# The first rule, and so the default, without taking that place from a parent workflow's own.
rule all:
    """Everything that the study asks for."""
    input:
        study.targets(),
    localrule: True


include: "workflow/rules/common.smk"
include: "workflow/rules/paper.smk"
include: "workflow/rules/beyond.smk"
include: "workflow/rules/choosing.smk"
include: "workflow/rules/learning.smk"
include: "workflow/rules/tasks.smk"
include: "workflow/rules/audit.smk"
