version: "2"

linters:
  default: none
  enable:
    - bodyclose
    - copyloopvar
    - depguard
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
    depguard:
      # A layer may import only the layers before it: base, model, store, connect, read, leader, serve, tools.
      rules:
        base:
          files: ["**/pkg/internal/base/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/model
            - pkg: example.io/inputmirror/pkg/internal/store
            - pkg: example.io/inputmirror/pkg/internal/connect
            - pkg: example.io/inputmirror/pkg/internal/read
            - pkg: example.io/inputmirror/pkg/internal/leader
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/registry
        model:
          files: ["**/pkg/internal/model/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/store
            - pkg: example.io/inputmirror/pkg/internal/connect
            - pkg: example.io/inputmirror/pkg/internal/read
            - pkg: example.io/inputmirror/pkg/internal/leader
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: os/exec
            - pkg: net/http
            - pkg: example.io/inputmirror/pkg/registry
        store:
          files: ["**/pkg/internal/store/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/connect
            - pkg: example.io/inputmirror/pkg/internal/read
            - pkg: example.io/inputmirror/pkg/internal/leader
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/registry
        connect:
          files: ["**/pkg/internal/connect/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/read
            - pkg: example.io/inputmirror/pkg/internal/leader
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/registry
        read:
          files: ["**/pkg/internal/read/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/leader
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/registry
        leader:
          files: ["**/pkg/internal/leader/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/serve
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/registry
        serve:
          files: ["**/pkg/internal/serve/**", "!$test"]
          deny:
            - pkg: example.io/inputmirror/pkg/internal/tools
            - pkg: example.io/inputmirror/pkg/internal/read
            - pkg: example.io/inputmirror/pkg/internal/leader/controller
            - pkg: example.io/inputmirror/pkg/internal/leader/roster
            - pkg: example.io/inputmirror/pkg/internal/leader/status
            - pkg: example.io/inputmirror/pkg/internal/leader/target
            - pkg: example.io/inputmirror/pkg/internal/leader/verdict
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
