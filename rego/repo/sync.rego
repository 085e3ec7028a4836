package bulkhead.repo

_member_operations contains "repo.sync"
