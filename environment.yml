# From the top of the checkout:  conda env create -f environment.yml
name: pinklqr
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  # Snakemake is not on conda-forge. Taking everything through pip gives the versions that make uses.
  - pip:
      - --constraint constraints.txt
      - --editable .[tasks,slurm]
