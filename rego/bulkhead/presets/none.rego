# METADATA
# description: No rules. Nothing passes until a file of yours allows it.
package bulkhead.presets.none
