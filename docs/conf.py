"""The manual as a site: `make docs`. It opens from disk, and fetches nothing."""

from pygments.lexers import PythonLexer
from sphinx.highlighting import lexers

project = "pinklqr"
html_title = "pinklqr"
html_theme = "furo"
html_show_copyright = False
html_copy_source = False
html_static_path = ["style.css"]
html_css_files = ["style.css"]
extensions = ["myst_parser"]
exclude_patterns = ["README.md"]  # index.rst includes it
smartquotes = False
highlight_language = "none"
myst_heading_anchors = 4  # as GitHub makes them, so that one link serves both
lexers["snakemake"] = PythonLexer()
