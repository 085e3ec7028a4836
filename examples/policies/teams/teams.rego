# METADATA
# description: Teams that share one --tenant see each other's objects, and change only their own.
package bulkhead.docker

_teams := {1001: "shop", 1002: "shop", 1003: "search"}

default _team := ""

_team := _teams[input.caller.uid]

# METADATA
# entrypoint: true
patch contains {"Labels": {"team": _team}} if input.operation in {"ContainerCreate", "NetworkCreate", "VolumeCreate"}

deny contains {"rule": "team", "message": "you are in no team", "hint": "ask the operator to add your uid"} if {
	input.changes
	_team == ""
}

deny contains {"rule": "team", "message": sprintf("%s is not your team's", [input.target.name])} if {
	input.changes
	input.target.kind in {"container", "network", "volume"}
	object.get(input.target.labels, "team", "") != _team
}

deny contains {"rule": "team", "message": "a prune would reach every team", "hint": "remove objects by name"} if {
	input.operation in {"ContainerPrune", "NetworkPrune", "VolumePrune"}
}
