// Package isolate makes cells, the namespaces in which one repo's dockerd
// runs, and sandboxes, the unprivileged shells beside them.
//
// Both start the same way. The daemon, as the host's root, builds a root tree
// in a throw-away mount namespace and clones bulkhead-cell out of it into a new
// user namespace. That crossing makes the kernel lock every mount's flags, so
// nothing inside can turn a read-only mount writable. bulkhead-cell then
// pivots into the tree and starts dockerd, or the shell.
//
// All of it shares the host's kernel: a kernel flaw that an unprivileged user
// namespace can reach is beyond these walls.
package isolate
