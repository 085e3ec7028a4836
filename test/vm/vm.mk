# Which scripts of test/vm/testdata to run, as in: make test-vm VM_TESTS='production|network'
VM_TESTS ?= .
# Emulation works everywhere. VM_ACCEL=kvm is far faster where KVM works.
VM_ACCEL ?= tcg
# VM_FLAGS=-transcript logs the output of every command.

.PHONY: test-vm

test-vm: build package
	@scripts/deps.sh demo vm
	@WITH_CLONE=$$(echo install | grep -E '$(VM_TESTS)') test/vm/build-payload.sh .cache/payload.img
	@guest=$$(test/vm/build-guest.sh) && $(GO) test ./test/vm -v -count=1 -timeout=0 -run='TestGuest/($(VM_TESTS))' \
		-guest="$$guest" -payload='$(CURDIR)/.cache/payload.img' -accel=$(VM_ACCEL) $(VM_FLAGS)
