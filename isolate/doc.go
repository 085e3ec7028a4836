// Package isolate makes cells, the namespaces in which one repo's dockerd
// runs, and sandboxes, the unprivileged shells beside them.
//
// Both start the same way. The daemon, as the host's root, builds a root filesystem in a temporary mount namespace.
// From there it starts bulkhead-cell in a new user namespace. Entering that namespace makes the kernel lock every
// mount's flags, so nothing inside can make a read-only mount writable. bulkhead-cell then pivots into the new root,
// and starts dockerd or the shell.
//
// Cells and sandboxes share the host's kernel, so they do not protect against a kernel flaw that an unprivileged user
// namespace can reach.
package isolate
