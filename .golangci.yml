version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    govet:
      # With these it has all of go vet's checks, so that need not run too.
      enable: [hostport, waitgroup]
    nolintlint:
      # Whether staticcheck sees another module's deprecation depends on the state of its cache.
      allow-unused: true
  exclusions:
    presets: [comments, std-error-handling]
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/splice/splice]
