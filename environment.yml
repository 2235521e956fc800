# conda env create -f environment.yml, from the root of the repository.
name: cgr
channels:
  - conda-forge
dependencies:
  - python>=3.11,<3.14
  - jupyterlab
  - papermill
  - openai
  - pandas
  - seaborn
  - scipy
  - nbval
  - pytest
  - pip
  - pip:
      - --editable .[test]
