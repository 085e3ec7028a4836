# METADATA
# title: What leaves a fork
# description: >-
#   Decides each name before it resolves, each address before it is dialled,
#   and each request that the gateway can read.
package bulkhead.egress

# METADATA
# entrypoint: true
default allow := false

allow if input.granted

unmatched := {
	"rule": "not-allowed",
	"message": "no egress rule allows it",
	"hint": $"a person can run: bulkhead egress allow {input.repo.name} {input.host}:{input.port}",
}

deny contains {"rule": "ceiling", "message": "it is past the ceiling that the operator set"} if not input.in_ceiling

deny contains {
	"rule": "address-class",
	"message": $"{input.address.ip} is a {input.address.class} address, and no operator has named it",
} if {
	input.operation == "connect"
	input.address.class != "public"
	not input.address.named
}

deny contains {
	"rule": "pull-only",
	"message": $"{input.host} can only be pulled from",
	"hint": "to push or publish, a person must allow the host by its own name",
} if {
	input.operation == "request"
	input.pull_only
	not _reads
	not _asks_for_token
}

deny contains {
	"rule": "ambiguous-request",
	"message": "a server may take this for another path or method than the one that was judged",
	"hint": "leave out dot segments, double slashes, backslashes, semicolons and _method",
} if {
	_is_ambiguous
}

deny contains {
	"rule": "unread-body",
	"message": "the policy looks at bodies, and this one is not plain JSON of at most 1 MiB without a repeated key",
	"hint": "the operator can waive unread-body for this host",
} if {
	input.body_unread
}

_reads if {
	input.method in {"GET", "HEAD"}
	not input.has_body
}

_asks_for_token if {
	input.registry
	input.method == "POST"
	regex.match(`^(/v2)?(/oauth2?|/jwt)?/(token|auth)/?$`, input.path)
}

# At a package mirror no path gives more than another, and npm and apt use odd ones.
_path_matters if {
	input.pull_only
	input.registry
}

_path_matters if count(input.credentials) > 0

_method_matters if input.pull_only

_method_matters if count(input.credentials) > 0

_is_ambiguous if {
	_path_matters
	regex.match(`/\.\.?(/|$)|//|[\\;[:cntrl:]]|(?i:%2e|%2f|%5c)`, input.path)
}

_is_ambiguous if {
	_method_matters
	"_method" in object.keys(input.query)
}
