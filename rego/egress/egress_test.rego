package bulkhead.egress_test

import data.bulkhead.egress

_allowed := {
	"operation": "request", "repo": {"name": "shop:try"}, "host": "api.example.com", "port": 443,
	"granted": true, "in_ceiling": true, "pull_only": false, "registry": false,
	"method": "GET", "path": "/v2/", "query": {}, "credentials": [], "has_body": false, "body_unread": false,
}

_refusals contains violation.rule if some violation in egress.deny

_refusals contains egress.unmatched.rule if not egress.allow

test_a_destination_needs_a_rule_within_the_ceiling if {
	_refusals == set() with input as _allowed
	_refusals == {"not-allowed"} with input as object.union(_allowed, {"granted": false})
	_refusals == {"ceiling"} with input as object.union(_allowed, {"in_ceiling": false})
}

test_a_special_address_must_be_named if {
	call := object.union(_allowed, {"operation": "connect", "address": {"ip": "10.0.0.5", "class": "private"}})
	_refusals == {"address-class"} with input as object.union(call, {"address": {"named": false}})
	_refusals == set() with input as object.union(call, {"address": {"named": true}})
}

test_a_registry_is_only_read if {
	pull := object.union(_allowed, {"pull_only": true, "registry": true})
	_refusals == set() with input as pull
	_refusals == set() with input as object.union(pull, {"method": "POST", "path": "/oauth2/token", "has_body": true})
	_refusals == {"pull-only"} with input as object.union(pull, {"has_body": true})
	_refusals == {"pull-only"} with input as object.union(pull, {"method": "PATCH"})
}

test_a_package_mirror_is_only_read if {
	pull := object.union(_allowed, {"pull_only": true})
	_refusals == set() with input as object.union(pull, {"path": "/@scope%2fname"})
	_refusals == {"pull-only"} with input as object.union(pull, {"method": "POST", "path": "/token", "has_body": true})
	_refusals == {"ambiguous-request"} with input as object.union(pull, {"query": {"_method": ["PUT"]}})
}

test_a_credential_needs_a_plain_path[path] if {
	some path in {"/a/../b", "/a/.", "//a", "/a;b", `/a\b`, "/a/%2E%2E/b"}
	_refusals == {"ambiguous-request"} with input as object.union(_allowed, {"path": path, "credentials": ["KEY"]})
	_refusals == set() with input as object.union(_allowed, {"path": path})
}
