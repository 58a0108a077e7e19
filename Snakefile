# Runs a study: config/config.yaml (the paper), or the one given with --configfile.
from pathlib import Path

from pinklqr.pipeline.wiring import Wiring

# No `configfile:` directive: Snakemake would merge the paper's systems into a user's study.
wiring = Wiring(
    workflow.config_settings.configfiles
    or [Path(workflow.basedir, "config", "config.yaml")],
    flags=workflow.config_settings.config,
    is_main=workflow.is_main_process,
)
config.update(wiring.report_context())


report: "workflow/report/workflow.rst"


include: "workflow/rules/common.smk"
include: "workflow/rules/results.smk"
include: "workflow/rules/figures.smk"
include: "workflow/rules/audit.smk"


onstart:
    wiring.on_start()


rule all:
    default_target: True
    input:
        wiring.targets(),
    localrule: True
