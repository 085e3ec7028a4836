version: "2"

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - errname
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    # Imports point down the table in docs/architecture.md. A file must pass every rule that names it.
    depguard:
      rules:
        only-leaves-of-internal:
          files: ["**/forkctl/**", "**/egress/**", "**/proxy/**", "**/secretsfs/**", "**/isolate/**", "**/policy/**", "**/rego/**", "!**/bench/**", "!$test"]
          list-mode: lax
          deny: [{pkg: bulkhead/internal, desc: it is above this package}]
          allow: &leaves
            - bulkhead/internal/crashpoint
            - bulkhead/internal/durable
            - bulkhead/internal/fault
            - bulkhead/internal/lazy
            - bulkhead/internal/pathutil
            - bulkhead/internal/reference
            - bulkhead/internal/share
            - bulkhead/internal/terminal
            - bulkhead/internal/text
            - bulkhead/internal/transcript
            - bulkhead/internal/tree
        leaves:
          files: ["**/internal/{crashpoint,durable,fault,lazy,pathutil,reference,share,terminal,text,transcript,tree}/**", "!$test"]
          list-mode: lax
          deny: [{pkg: bulkhead/, desc: a leaf imports only leaves}]
          allow: *leaves
        egress:
          files: ["**/egress/**", "!**/bench/**", "!$test"]
          list-mode: lax
          deny: &sideways [{pkg: bulkhead/, desc: it is above or beside this package}]
          allow: [bulkhead/internal, bulkhead/egress, bulkhead/policy]
        proxy:
          files: ["**/proxy/**", "!**/bench/**", "!$test"]
          list-mode: lax
          deny: *sideways
          allow: [bulkhead/internal, bulkhead/proxy, bulkhead/policy]
        secretsfs:
          files: ["**/secretsfs/**", "!$test"]
          list-mode: lax
          deny: *sideways
          allow: [bulkhead/internal, bulkhead/secretsfs]
        isolate:
          files: ["**/isolate/**", "!$test"]
          list-mode: lax
          deny: *sideways
          allow: [bulkhead/internal, bulkhead/isolate]
        policy:
          files: ["**/policy/**", "**/rego/**", "!$test"]
          list-mode: lax
          deny: *sideways
          allow: [bulkhead/internal, bulkhead/policy, bulkhead/rego]
    errcheck:
      exclude-functions: ["(*bulkhead/internal/fault.Error).Try"] # It returns its receiver.
    gocritic:
      disabled-checks: [exitAfterDefer, ifElseChain]
    nolintlint:
      allow-unused: true # Linters differ from version to version.
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: context-keys-type
        - name: error-return
        - name: indent-error-flow
        - name: receiver-naming
        - name: superfluous-else
        - name: unreachable-code
        - name: var-naming
  exclusions:
    presets:
      - std-error-handling # Unchecked Close and Print. Code that writes a file checks its Close.

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
