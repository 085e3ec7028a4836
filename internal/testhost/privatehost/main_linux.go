// Privatehost runs a command on a private host; see package testhost.
package main

import (
	"fmt"
	"os"

	"bulkhead/internal/testhost"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: privatehost COMMAND [ARG]...")
		os.Exit(2)
	}
	testhost.Exec(os.Args[1:]...)
}
