// Package rekey gives the accounts of a fork's databases the stand-ins of their passwords.
package rekey
