// Bulkhead gives agents Docker against a fork of production. This one program
// is its command line, its daemon and its stand-alone proxy.
package main

import (
	"os"

	"bulkhead/internal/cli"
	_ "bulkhead/internal/lazy/minheap"
)

func main() { os.Exit(cli.Main(os.Args[1:])) }
