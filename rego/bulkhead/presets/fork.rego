# METADATA
# description: All that docker and compose do in a fork, short of what reaches into its cell.
package bulkhead.presets.fork

import data.bulkhead.rules.cell

# METADATA
# entrypoint: true
allow := true

deny contains violation if some violation in cell.deny
