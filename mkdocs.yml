# `make docs` builds site/, which opens from disk and fetches nothing from other hosts.
site_name: pinklqr
strict: true
use_directory_urls: false
exclude_docs: |
  *.py
  __pycache__/

theme:
  name: material
  font: false
  palette:
    primary: pink
    accent: pink
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
extra_css: [assets/site.css]
extra:
  # Search needs it when opened from disk. Without this copy, the offline plugin links to a CDN.
  polyfills: [assets/iframe-worker.js]

plugins: [search, offline]

markdown_extensions:
  - pymdownx.betterem
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # GitHub's anchors, so that one link serves both.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: README.md
  - Tutorial: tutorial.md
  - How to:
      - paper.md
      - measuring.md
      - training.md
      - choosing.md
      - hardware.md
      - tasks.md
      - schemes.md
      - guided.md
      - learning.md
      - study-files.md
      - figures.md
      - results.md
      - clusters.md
  - Findings: findings.md
  - Background:
      - mathematics.md
      - glossary.md
      - performance.md
  - Reference:
      - reference/python.md
      - reference/commands.md
      - reference/study.md
  - development.md
