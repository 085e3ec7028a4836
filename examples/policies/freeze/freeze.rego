# METADATA
# description: During a freeze only the people on call change anything.
package bulkhead.docker

_freezes := [{"from": "2030-12-20T00:00:00Z", "until": "2031-01-03T00:00:00Z"}]

_on_call_uids := {1001}

# METADATA
# entrypoint: true
deny contains {
	"rule": "freeze",
	"message": sprintf("changes are frozen until %s", [freeze.until]),
	"hint": "ask whoever is on call",
} if {
	input.changes
	not _on_call
	some freeze in _freezes
	input.time_ns >= time.parse_rfc3339_ns(freeze.from)
	input.time_ns < time.parse_rfc3339_ns(freeze.until)
}

_on_call if {
	input.caller.uid in _on_call_uids
	not input.caller.agent
}
