# conda env create -f environment.yml && conda activate ecostudy && snakemake --cores 2
name: ecostudy
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.15
  - pip
  # conda-forge lacks Snakemake, and some libraries for this Python, so pip installs them all.
  - pip:
      - --constraint constraints.txt
      - --editable .
