channels:
  - conda-forge
dependencies:
  - buf=1.66.0
  - golangci-lint=2.12.2
