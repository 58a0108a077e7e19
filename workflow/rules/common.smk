# What the rules share.

PROBLEM = "results/{system}/problem.nc"


def reported(path, name, category, kind):
    caption = f"../report/{name}.rst"
    return report(path, caption=caption, category=category, labels={kind: name})


def figure(name):
    """Its file in each of the study's formats. A report shows the first."""
    first, *others = (f"figures/{name}.{kind}" for kind in study.formats)
    return [reported(first, name, "Figures", "figure"), *others]


def table(name):
    page = reported(f"results/{name}.html", name, "Audit", "table")
    return [f"results/{name}.nc", f"results/{name}.md", page]
