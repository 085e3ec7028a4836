VERSION ?= 0~git$(shell git log -1 --date=format:%Y%m%d%H%M --format=%cd.%h)
PREFIX ?= /usr/local
STAGE := dist/stage
NFPM := .cache/tools/bin/nfpm
RELEASE_FLAGS = -ldflags='-s -w -X bulkhead/internal/api.Release=$(VERSION)'
INSTALLER = $(if $(DESTDIR)$(filter 0,$(shell id -u)),,sudo) packaging/install.sh

.PHONY: stage package install uninstall

# The files of an installation, as they lie beneath /usr.
stage:
	@scripts/deps.sh build
	rm -rf $(STAGE)
	CGO_ENABLED=0 $(GO) build $(RELEASE_FLAGS) -o $(STAGE)/bin/ ./cmd/bulkhead
	CGO_ENABLED=1 $(GO) build $(RELEASE_FLAGS) -o $(STAGE)/libexec/bulkhead/ ./cmd/bulkhead-cell
	CGO_ENABLED=0 $(GO) run ./packaging/manual $(STAGE)/share
	gzip -9n $(STAGE)/share/man/man1/*
	install -D -m 644 -t $(STAGE)/lib/systemd/system packaging/systemd/*
	chmod -R u=rwX,go=rX $(STAGE)

package: stage $(NFPM)
	rm -f dist/*.deb dist/*.rpm
	for format in deb rpm; do \
		VERSION='$(VERSION)' GOARCH=$$($(GO) env GOARCH) $(NFPM) package -f packaging/nfpm.yaml -p $$format -t dist || exit; \
	done

install uninstall: stage
	$(INSTALLER) $@ '$(PREFIX)' '$(DESTDIR)'

$(NFPM):
	GOBIN='$(CURDIR)/$(@D)' $(GO) install github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.45.2
