# Each target first installs what it lacks (scripts/deps.sh), and uses sudo where it needs root.
export PATH := $(CURDIR)/.cache/go/bin:$(PATH)
# The Go that builds and tests Bulkhead, which the installed one fetches. Older ones have known flaws in net/http and TLS.
export GOTOOLCHAIN := go1.27.3

AS_ROOT := scripts/as-root.sh
# Arguments for `go test`, as in: make test TESTS='./test/e2e -run Scripts/main-job'
# Between them the two targets run each test once. The slowest packages start first.
test: TESTS ?= -skip=^TestLong ./test/e2e ./proxy ./...
test-long: TESTS ?= -run=^TestLong ./test/e2e $(sort $(dir $(shell grep -rl --include='*_test.go' --exclude-dir='.?*' '^func TestLong' .)))
# RACE= leaves out the race detector.
RACE ?= -race
# Folders of bench/, as in: make bench BENCH=proxy BENCH_FLAGS=-rounds=3
BENCH ?= $(filter-out internal,$(notdir $(wildcard bench/*)))
# `env` makes make search the PATH above.
GO := env go

.PHONY: build tested test test-long lint demo bench clean

build:
	@scripts/deps.sh build
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/bulkhead
	CGO_ENABLED=1 $(GO) build -o bin/ ./cmd/bulkhead-cell

# The programs that the tests run. The race detector makes each command several times slower, so only some scripts ask for it.
tested:
	@scripts/deps.sh test
	CGO_ENABLED=0 $(GO) build -o bin/tested/ ./cmd/bulkhead
	CGO_ENABLED=$(if $(RACE),1,0) $(GO) build $(RACE) -o bin/tested/race/ ./cmd/bulkhead
	CGO_ENABLED=1 $(GO) build -o bin/tested/ ./cmd/bulkhead-cell
	CGO_ENABLED=0 $(GO) build -tags crashpoints -o bin/tested/crashing/ ./cmd/bulkhead

test test-long: tested
	@BULKHEAD_TEST_BIN='$(CURDIR)/bin/tested' $(AS_ROOT) scripts/test.sh $(RACE) $(TESTS)

lint:
	@scripts/deps.sh lint
	@scripts/lint.sh

demo: build
	@scripts/deps.sh demo
	@CGO_ENABLED=0 $(GO) build -o .cache/privatehost ./internal/testhost/privatehost
	@$(AS_ROOT) .cache/privatehost scripts/demo.sh

bench: build
	@scripts/deps.sh bench
	$(GO) build -o .cache/bench/ $(BENCH:%=./bench/%)
	@for name in $(BENCH); do $(AS_ROOT) .cache/bench/$$name $(BENCH_FLAGS) || exit; done

clean:
	rm -rf bin dist

-include packaging/package.mk test/vm/vm.mk test/docker28/docker28.mk
