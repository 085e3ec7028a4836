package bulkhead.repo

# The daemon looks for these among a caller's ancestors. An operator's files add to the three sets.
agent_signs := {"markers": agent_markers, "programs": agent_programs, "uids": agent_uids}

agent_markers contains name if {
	some name in [
		"AI_AGENT", "BULKHEAD_AGENT", "CLAUDECODE", "CODEX_SANDBOX", "CODEX_THREAD_ID", "COPILOT_CLI",
		"CURSOR_AGENT", "CURSOR_TRACE_ID", "GEMINI_CLI", "OPENCODE", "REDIACC_AGENT",
	]
}

agent_programs contains name if {
	some name in ["aider", "claude", "codex", "copilot", "cursor-agent", "gemini", "opencode"]
}

agent_uids contains uid if some uid in []

# What an approval, or BULKHEAD_ALLOW_GRAND_REPO, opens on a grand. Each must be open to members on forks.
_override_operations contains name if {
	some name in ["repo.up", "repo.down", "repo.env", "repo.docker", "repo.sync", "term.connect"]
}

_overridden if {
	input.repo.name in input.caller.override.repos
	input.operation in _override_operations
}

deny contains _agent_on_grand if not input.operation in _override_operations

ask contains object.union(_agent_on_grand, {"target": input.repo.name, "for": "30m"}) if {
	input.operation in _override_operations
}

_agent_on_grand := {
	"rule": "agent-on-grand",
	"message": concat("", [
		$"{_is_production}, which an agent may fork but not touch (recognized by: {input.caller.agent_by})",
		_about_the_override,
	]),
	"hint": _work_in_a_fork,
} if {
	input.caller.agent
	_is_privileged
	_touches_a_grand
	not _overridden
	not _confined
}

_only_the_user := "only the user can authorize this, before the agent starts"

default _about_the_override := ""

_about_the_override := $"; BULKHEAD_ALLOW_GRAND_REPO was set or changed inside the agent, and {_only_the_user}" if {
	input.caller.override.state == "set-inside"
} else := $"; where BULKHEAD_ALLOW_GRAND_REPO was set cannot be verified, and {_only_the_user}" if {
	input.caller.override.state == "unverifiable"
} else := $"; BULKHEAD_ALLOW_GRAND_REPO ended with the session that it was given to, and {_only_the_user}" if {
	input.caller.override.state == "outlived"
} else := $"; BULKHEAD_ALLOW_GRAND_REPO never covers {input.operation}" if {
	input.repo.name in input.caller.override.repos
} else := $"; BULKHEAD_ALLOW_GRAND_REPO does not name it, and {_only_the_user}" if {
	input.caller.override.state == "verified"
}
