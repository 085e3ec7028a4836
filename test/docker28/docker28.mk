# Arguments for `go test`, as in: make test-docker28 DOCKER28_TESTS='./test/e2e -run Scripts/disaster'
DOCKER28_TESTS ?= ./proxy ./test/e2e -run 'BuildKit|Scripts/^(main-job|docker-clients|docker-upgrade|docker-20-to-28)$$'

.PHONY: test-docker28

test-docker28: tested
	@scripts/deps.sh docker28
	@root=$$(test/docker28/build-root.sh) && \
		$(AS_ROOT) scripts/test.sh $(RACE) -exec "$(CURDIR)/test/docker28/enter.sh $$root" $(DOCKER28_TESTS)
