# METADATA
# description: Decides the calls on the control socket.
package bulkhead.repo

# METADATA
# entrypoint: true
default allow := false
