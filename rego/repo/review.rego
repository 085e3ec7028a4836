package bulkhead.repo

_member_operations contains name if some name in ["repo.diff", "repo.report"]
