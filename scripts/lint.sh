#!/bin/bash
# Runs every linter, and fails at the end if any of them did.
set -uo pipefail
cd "$(dirname "$0")/.." || exit
PATH=$PWD/.cache/tools/bin:$PATH
# Its cache keeps file paths. Shared with a checkout that is gone, it reports that one's files, without their nolint lines.
export GOLANGCI_LINT_CACHE=$PWD/.cache/golangci-lint

status=0
check() {
	echo "lint: ${*:1:4}"
	"$@" || status=1
}

mapfile -t shell_scripts < <(git grep -lE '^#!/(usr/)?bin/(env )?(ba)?sh' -- ':!*.txtar' ':!*.txt' ':!*.go' ':!*.md')

check go vet ./...
# golangci-lint reads no Go newer than the one that built it. It gets the installed one if that is of the same release.
linter_go=$(golangci-lint version | grep -oE 'go1\.[0-9]+\.[0-9]+')
[[ $(cd / && GOTOOLCHAIN=local go env GOVERSION) != "${linter_go%.*}".* ]] || linter_go=local
check env GOTOOLCHAIN="$linter_go" golangci-lint run
check env GOOS=darwin go build -o /dev/null ./cmd/bulkhead
check env GOOS=windows go build -o /dev/null ./cmd/bulkhead
check opa check --strict rego
check regal lint --format=compact rego examples/policies
check shellcheck -x "${shell_scripts[@]}"
exit "$status"
