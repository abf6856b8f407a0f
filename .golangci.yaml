version: "2"
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    depguard:
      rules:
        no-simulator-in-production:
          files: ["**/internal/**", "**/api/**", "**/cmd/kerf/**", "!$test"]
          deny:
            - pkg: github.com/kerf-dra/kerf/test
              desc: production code holds no simulator
        simulator-stands-alone:
          files: ["**/test/sim/**"]
          deny:
            - pkg: github.com/kerf-dra/kerf/internal
              desc: a mistake must not be able to agree with itself
        vendors-stay-in-their-backend:
          files: ["**/internal/**", "!**/internal/nvidia/**", "!**/internal/ascend/**", "!$test"]
          deny:
            - pkg: github.com/NVIDIA
              desc: no NVML type leaves its backend
            - pkg: github.com/kerf-dra/kerf/internal/nvidia
              desc: only cmd/kerf names a vendor
            - pkg: github.com/kerf-dra/kerf/internal/ascend
              desc: only cmd/kerf names a vendor
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
