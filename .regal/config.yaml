rules:
  idiomatic:
    # A package here is one file, and a folder for each would only scatter them.
    directory-package-mismatch:
      level: ignore
  imports:
    unresolved-reference:
      # The proxy fills this in from its environment.
      except-paths: ["data.tecnativa"]
  # Tests share helper functions that evaluate the policy with an input.
  performance:
    with-outside-test-context:
      ignore:
        files: ["*_test.rego"]
  style:
    external-reference:
      ignore:
        files: ["*_test.rego"]
