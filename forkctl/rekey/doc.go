// Package rekey gives the accounts of a fork's databases the stand-ins of their passwords.
//
// A container is a data service if a folder that it can write to holds a known engine's data, and
// that engine's server then shows among its processes. The daemon reads the accounts' stored
// verifiers, tests them against the known credentials itself, and writes verifiers of the
// stand-ins. So nothing derived from a real password goes into the cell, not even a login.
//
// If the running server lets its own system user log in, the package connects that way. Otherwise the container is
// restarted with an idle command ("held"), the server runs in it once in a maintenance mode that nothing outside the
// container can reach, and the container is restarted again. Neither way changes a setting or a file, so there is
// nothing to restore after a crash.
//
// All of it runs through Docker's exec with the rights of the data's owner, and what comes back is
// untrusted and bounded. The old verifiers stay in free pages and in write-ahead logs.
package rekey
