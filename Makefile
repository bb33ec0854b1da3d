# "make test" needs only Go. The other targets say what they need.

export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/ci/bin:$(PATH)

TAGS := failpoints,full,bench
# These run the binary, which Go's test cache cannot see change.
BLACK_BOX := ./internal/verify/...
UNIT = $(shell go list ./... | grep -v /internal/verify)
POCKETBASE := internal/verify/apps/testdata/pocketbase

.PHONY: build test test-race test-full bench lint vet check-format generate check-generated

build:
	go build -trimpath -o bin/torpor ./cmd/torpor

# End-to-end tests mostly wait, so more of them run at once than there are cores.
test:
	@go test $(UNIT)
	go test -count=1 -parallel=4 $(BLACK_BOX)

# Needs a C compiler. The end-to-end tests run a daemon built with the detector.
test-race: export CGO_ENABLED := 1
test-race:
	@go test -race $(UNIT)
	go test -race -count=1 -parallel=4 $(BLACK_BOX)

# Fetches real apps into .tools and runs the tests that need them.
test-full: .tools/pocketbase
	go test -count=1 -tags=full ./internal/verify/apps/...

.tools/pocketbase: $(wildcard $(POCKETBASE)/*)
	go build -C $(POCKETBASE) -o "$(CURDIR)/$@" .
	@touch $@

# BENCH selects benchmarks by name, as in: make bench BENCH=Wake
bench:
	go test -count=1 -tags=bench -timeout=30m -v -run='$(BENCH)' ./internal/verify/bench

# Needs golangci-lint.
lint: vet check-format
	golangci-lint run ./...

vet:
	go vet ./...
	go vet -tags=$(TAGS) ./...

check-format:
	@unformatted=$$(gofmt -l actors cluster cmd internal messages) || exit 1; \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi

# Needs buf.
generate:
	cd messages && buf generate

# Generates into a scratch folder, so that the check changes nothing.
check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	cp -R messages/. "$$fresh" && find "$$fresh" -name '*.pb.go' -delete && \
	(cd messages && buf generate --output "$$fresh") && \
	{ diff -ru messages "$$fresh" || { echo 'generated code is stale: run "make generate"' >&2; exit 1; }; }
