version: "2"

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errcheck
    - errorlint
    - gocognit
    - gocritic
    - ineffassign
    - intrange
    - lll
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - staticcheck
    - testifylint
    - unconvert
    - unused
    - usestdlibvars
  settings:
    gocognit:
      min-complexity: 20
    lll:
      line-length: 120
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable:
        - require-error # independent checks should all report
  exclusions:
    presets:
      - comments
      - std-error-handling
    rules:
      # A generator's marker cannot be wrapped.
      - source: ^\s*// \+kubebuilder
        linters:
          - lll
      # Tests may reach 30: one that tries every combination reads best as nested loops.
      - path: _test\.go$
        linters:
          - gocognit
        text: cognitive complexity (2[1-9]|30) of

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - example.io/inputmirror

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
