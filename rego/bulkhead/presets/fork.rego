# METADATA
# description: All that docker and compose do in a fork, short of what reaches into its cell.
package bulkhead.presets.fork

import data.bulkhead.rules.cell
import data.bulkhead.rules.container

# METADATA
# entrypoint: true
allow := true

deny contains violation if some violation in cell.deny

deny contains violation if {
	input.operation == "ContainerCreate"
	some violation in union({
		container.capabilities_beyond(cell.capabilities),
		container.security_options_beyond(set()),
	})
}
