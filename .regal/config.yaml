rules:
  idiomatic:
    # A package here is one file, and a folder for each would only scatter them.
    directory-package-mismatch:
      level: ignore
