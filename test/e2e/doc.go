// Package e2e tests Bulkhead as its users meet it: the real programs, a real
// dockerd in every repo, and the real clients.
//
// Each file in testdata is a [testscript] that runs as root on a private host of
// its own, with its own BULKHEAD_ROOT and BULKHEAD_RUNDIR. Its first bulkhead
// command starts the daemon. Afterwards the harness runs `bulkhead shutdown`, and
// fails the script if anything is left. To run one:
//
//	make test TESTS='./test/e2e -run Scripts/main-job'
//
// If BULKHEAD_TEST_BIN names a folder with bulkhead and bulkhead-cell, and
// examples/shop is prepared, a `go test -c` binary needs neither Go nor PostgreSQL.
//
// Scripts have these beside testscript's own:
//
//	$ENCRYPTION            the flag for `repo create`; it encrypts where the kernel can
//	$BUSYBOX_TAR           busybox:latest, for `docker load`
//	$CHECKOUT              the source tree, for reading
//	end-daemon SIGNAL      a program that signals the daemon, and waits until it is gone
//	raw-pool               a program that prints the embedded pool's file, for a search
//	search ARG...          a program: grep -r, for folders whose files come and go
//	[encrypt]              the kernel has dm-crypt
//	[resize]               root may grow a mounted filesystem
//	[buildx]               `docker buildx` works
//	long                   `make test-long` runs this script, and `make test` does not
//	race-detector          from here on, use a bulkhead built with -race; before the daemon
//	[!] bulkhead ARG...    exec bulkhead ARG...
//	[!] docker ARG...      exec docker ARG...; `docker compose` works too
//	[!] sh SCRIPT          exec bash -e -o pipefail -c SCRIPT
//	[!] eventually CMD...  run a program until it succeeds, or with ! until it fails
//	exits CODE CMD...      run a program, which must exit with CODE
//	capture VAR [FIELD]    set VAR to stdout, trimmed, or to a field of its JSON, such as data.0.name
//	[!] field FIELD REGEXP that field of stdout's JSON matches the whole of REGEXP
//	use REPO               point DOCKER_HOST at a repo's socket
//	busybox REPO           use REPO, and load busybox:latest into it
//	images REPO NAME...    use REPO, and import images of database servers; see internal/testhost/servers
//	[!] mongo URI DB JSON  run a command with MongoDB's own driver, and print its reply or error
//	shop DIR               copy examples/shop, prepared, to DIR
//	dockerd VAR            start a plain dockerd, and set VAR to its socket; before any repo is up
//	internet               start the stand-in internet with its DNS and web servers; before the daemon
//	modern-compose         give sandboxes the checkout's compose, not the machine's, if it has one
//	manual PAGE:ANCHOR [OLD=>NEW]...  run the commands that a section of the manual shows, and compare their output
//	races                  run random clients at once, and check what they saw against a model
//	cycles REPO N          fork REPO and delete the fork, N times
//	crashing               from here on, use a bulkhead that has crash points; before the daemon
//	crash-each FILE OP...  kill the daemon at each point of each OP, a bash function in FILE; see crashEach
//	[!] mcp TOOL JSON      call a tool of `bulkhead mcp serve`, and print its envelope
//	[!] noleaks            no mount, device, cgroup, link, firewall rule or process has been added
//
// [testscript]: https://pkg.go.dev/github.com/rogpeppe/go-internal/testscript
package e2e
