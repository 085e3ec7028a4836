package bulkhead.presets.tecnativa_test

import data.bulkhead.presets.tecnativa

_start := {"operation": "ContainerStart", "resource": "container", "changes": true, "name": "web"}

test_a_shortcut_needs_post if {
	tecnativa.allow with input as _start with data.tecnativa as {"ALLOW_START": true, "POST": true}
	not tecnativa.allow with input as _start with data.tecnativa as {"ALLOW_START": true}
}

test_the_hint_names_what_is_missing if {
	tecnativa.unmatched.hint == "ask the operator to set CONTAINERS=1 and POST=1" with input as _start
}
