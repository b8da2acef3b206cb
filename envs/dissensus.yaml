# The environment of every rule under `--software-deployment-method conda`.
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - datasets>=5.2
      - filelock>=4.7
      - jinja2>=3.1
      - joblib>=1.6
      - lime>=0.2
      - matplotlib>=3.11
      - numpy>=2.6
      - openai>=3.77
      - openpyxl>=3.1
      - pandas>=3.1
      - pooch>=1.9
      - pyarrow>=27
      - pydantic>=2.14
      - pyyaml>=6
      - regex>=2027.1
      - rouge-score>=0.1.2
      - sacrebleu>=2.6
      - scikit-learn>=1.10
      - scipy>=1.18
      - shap>=0.55
      - tokenizers>=0.23
      - torch>=2.11
      - transformers>=5.17,<6
