"""A demonstration, and the names that people give to its parts."""

import re

from pinklqr._numerics.arrays import Array

Demonstration = tuple[Array, Array | None]  # the outputs (samples, d), and the times if any

ID = re.compile(r"(demo(nstration)?|trial|episode|traj(ectory)?|run)[ _.]?(id|no|number)?|id", re.I)
TIME = re.compile(r"(t|times?|time[ _]?stamps?)([ _.(\[]+[mµun]?s(ec(ond)?s?)?[.)\]]*)?", re.I)
STEP = re.compile(r"(time[ _]?)?step|sample|frame", re.I)
ROW_NUMBER = re.compile(r"(index|level_\d+|Unnamed: \d+)?")  # as pandas names it
POSITIONS = {"x", "y", "z"}
