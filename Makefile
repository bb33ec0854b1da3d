# "make test" needs only Go. The other targets say what they need.

export CGO_ENABLED := 0
export PATH := $(CURDIR)/.tools/ci/bin:$(PATH)

TAGS := failpoints,full,bench,upgrade,guest
# These run the binary, which Go's test cache cannot see change.
BLACK_BOX := ./internal/verify/...
UNIT = $(shell go list ./... | grep -v /internal/verify)
# "make lint" vets everything, so the tests do not vet every dependency again.
TEST := go test -vet=off
POCKETBASE := internal/verify/apps/testdata/pocketbase
CONDA := micromamba create --yes --quiet --override-channels --channel conda-forge
GITEA := gitea=1.25.5
DJANGO := django=6.0.3 gunicorn=25.3.0 python=3.13
ETCD := etcd=3.4.16
NODE_RED := node-red@4.1.8
SEAWEEDFS := seaweedfs=4.18
PROXIES := nginx=1.31.1 caddy=2.11.2 wrk=4.2.0

.PHONY: build fuzz dist torture test test-race test-race-all test-full test-upgrade test-guest test-guest-swap test-long bench lint vet check-format check-types generate check-generated ALWAYS

build:
	go build -trimpath -o bin/torpor ./cmd/torpor

# Needs git, GNU tar and dpkg-deb. The script names the variables that it takes, as in: make dist VERSION=v1.0.0
dist:
	cmd/torpor/packaging/dist.sh

# End-to-end tests mostly wait, so more of them run at once than there are cores.
# Their packages take turns, or each would start that many.
test:
	@$(TEST) $(UNIT)
	$(TEST) -count=1 -p=1 -parallel=4 $(BLACK_BOX)

# SQLite keeps its memory where the detector cannot see it, so watching it only costs
# time. The rig builds the daemon with the same flags, and so shares this output.
RACE := -race -gcflags=modernc.org/sqlite/lib=-race=false -gcflags=modernc.org/libc/...=-race=false
# These are about size or run in one goroutine, and take minutes under the detector.
RACE_SKIP := TwelveThousandRounds|PastSQLitesLockPage|AnyCommandsGiveOneState|CommandsThatTheReleaseCanRead
# A damaged offset sends Bolt into other goroutines' memory, which the detector takes for a race.
RACE_SKIP := $(RACE_SKIP)|AFlippedBitInAnEntry
# These put the daemon's parts to work at the same time.
RACE_RUN := SecondDeploySwaps|SweepAcrossTheIdleDeadline|PanicDuringAWake|FenceCancelsAWake|FenceStopsAnAwakeHost
RACE_RUN := $(RACE_RUN)|GracefulShutdown|WebSocketAlone|BodiesStreamBothWays|RequestsOverAWaitingLimit|RaftSnapshot
RACE_RUN := $(RACE_RUN)|RestoreUnderWrites|OutageUnderWrites|CrashOfTheAppAlone|DiskPressure|ExecPassesOnOutput
RACE_RUN := $(RACE_RUN)|DamageThatCompactionFinds|PurgeErases|AcrossTheMomentOfFreezing|LeastRecentlyUsedHostMakesRoom
RACE_RUN := $(RACE_RUN)|MovesUnderLoad|ADeadNodesHostsGo|AnOverlapHoldsNoRequest|ABetaSoaksPasses|WatchdogRestartsAHungApp|AScheduleCallsSleeping
RACE_RUN := $(RACE_RUN)|EdgesShareOneOrder|TheTrailSaysWhoChangedWhat|SummaryFindsFailed
RACE_RUN := $(RACE_RUN)|ALeakerIsRestarted|FillsItsData|MomentOfHibernating|ThousandWebSockets|KnownLoadIsCounted

# Needs a C compiler. The end-to-end tests run a daemon built with the detector.
test-race: export CGO_ENABLED := 1
test-race:
	@$(TEST) $(RACE) -skip='$(RACE_SKIP)' $(UNIT)
	$(TEST) $(RACE) -count=1 -p=1 -parallel=4 -timeout=30m -run='$(RACE_RUN)' $(BLACK_BOX)

test-race-all:
	$(MAKE) test-race RACE_SKIP= RACE_RUN=

# The test files that only the tag "full" builds, and the tests in them. "make test" has run their neighbours.
FULL_FILES = $(shell grep -rlE --include='*_test.go' '^//go:build.*[^!]\bfull\b' actors cluster cmd internal)
FULL_TESTS = $(shell sed -nE 's/^func (Test\w+)\(\w+ \*testing\.T\).*/\1/p' $(FULL_FILES) | paste -sd '|')

REAL_APPS := .tools/pocketbase .tools/gitea/bin/gitea .tools/django/bin/gunicorn .tools/etcd/bin/etcd .tools/node-red/packages

# Needs micromamba, and the Debian packages that .ci/run names. Fetches real apps, proxies,
# Prometheus and an S3 server into .tools, and runs the tests that need outside programs.
test-full: $(REAL_APPS) .tools/seaweedfs/bin/weed .tools/proxies/bin/caddy .tools/prometheus/usr/bin/promtool
	@$(TEST) -count=1 -p=1 -timeout=20m -tags=full -run='^($(FULL_TESTS))$$' $(addprefix ./,$(sort $(dir $(FULL_FILES))))

# Needs git, and a clone with its history. Builds the released commit into .tools, and runs it in one cluster with today's code.
test-upgrade:
	$(TEST) -count=1 -timeout=20m -tags=upgrade ./internal/verify/upgrade

# Needs root on Debian for amd64, with mmdebstrap, qemu-system-x86 and e2fsprogs. Runs the .deb in an emulated
# machine, whose base disk it keeps in .tools. GUEST selects tests by name, as in: make test-guest GUEST=Limit
test-guest:
	$(TEST) -count=1 -timeout=60m -v -tags=guest -run='Package/($(GUEST))' ./internal/verify/guest

# Hibernates real apps in a guest that has swap. Also needs micromamba, npm, node and git.
test-guest-swap: .tools/gitea/bin/gitea .tools/django/bin/gunicorn .tools/node-red/packages
	$(TEST) -count=1 -timeout=90m -v -tags=guest -run='WithSwap/($(GUEST))' ./internal/verify/guest

# The tests that "make test" and "make test-full" cut short, at full length. Needs micromamba and npm, for the real apps.
test-long: $(REAL_APPS)
	go test -count=1 -timeout=60m -v -run EverySeed ./internal/verify/simulation -seeds=10000
	go test -count=1 -timeout=60m ./internal/verify/simulation/sharing -seeds=2000 -all-mutations
	go test -count=1 -timeout=60m -run EveryListed ./internal/storage/history -seeds=2000
	TORPOR_LONG=1 go test -count=1 -timeout=60m -run 'EverySeed|RemovingAProof' ./internal/storage/replica -seeds=300
	TORPOR_LONG=1 go test -count=1 -v -run WithoutAQuorum ./internal/verify/fleet
	TORPOR_KILL_ROUNDS=200 go test -count=1 -timeout=60m -v -run Kill ./internal/verify/data
	go test -count=1 -timeout=60m -run NoOrderOf ./internal/storage/ledger -seeds=5000
	TORPOR_USAGE_REAL_PACE=1 go test -count=1 -v -run KnownLoad ./internal/verify/usage
	TORPOR_IMPORT_MB=100 go test -count=1 -v -run ImportedDatabase ./internal/verify/data
	TORPOR_LONG=1 go test -count=1 -v -run PausingEveryNode ./internal/verify/failover
	TORPOR_APP_ROUNDS=40 go test -count=1 -timeout=90m -v -tags=full -run NoRealAppLoses ./internal/verify/apps

# Each fuzz target in turn, for FUZZTIME (1m). FUZZ selects targets by name.
fuzz:
	@.ci/fuzz

# Real processes under faults, for as long as TORPOR_TORTURE says. TORPOR_TORTURE_SEED repeats a run's choices.
TORPOR_TORTURE ?= 10m
torture:
	TORPOR_TORTURE=$(TORPOR_TORTURE) go test -count=1 -timeout=0 -v ./internal/verify/torture

.tools/pocketbase: $(wildcard $(POCKETBASE)/*)
	go build -C $(POCKETBASE) -o "$(CURDIR)/$@" .
	@touch $@

# Gitea uses the machine's git, which every user can reach wherever this checkout is.
.tools/gitea/bin/gitea: PACKAGES := --no-deps $(GITEA)
.tools/django/bin/gunicorn: PACKAGES := $(DJANGO)
.tools/etcd/bin/etcd: PACKAGES := --no-deps $(ETCD)
.tools/seaweedfs/bin/weed: PACKAGES := $(SEAWEEDFS)
.tools/proxies/bin/caddy: PACKAGES := $(PROXIES)

# The list of packages is kept with them, so a changed version is fetched again,
# and so is an install that was cut short.
.tools/gitea/bin/gitea .tools/django/bin/gunicorn .tools/etcd/bin/etcd .tools/seaweedfs/bin/weed .tools/proxies/bin/caddy: ALWAYS
	@prefix="$(CURDIR)/$(@D:/bin=)"; \
	if [ -x $@ ] && [ "$$(cat "$$prefix/packages" 2>/dev/null)" = '$(PACKAGES)' ]; then exit 0; fi; \
	command -v micromamba >/dev/null || { echo 'put micromamba on PATH: it fetches $@' >&2; exit 1; }; \
	echo 'fetching $(PACKAGES)' && rm -rf "$$prefix" && \
	$(CONDA) --prefix "$$prefix" $(PACKAGES) && echo '$(PACKAGES)' >"$$prefix/packages"

# Node-RED runs on the machine's node. Its list of packages serves as the one above does.
.tools/node-red/packages: ALWAYS
	@if [ "$$(cat $@ 2>/dev/null)" = '$(NODE_RED)' ]; then exit 0; fi; \
	echo 'fetching $(NODE_RED)' && rm -rf $(@D) && mkdir -p $(@D) && \
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error $(NODE_RED) && \
	echo '$(NODE_RED)' >$@

# conda-forge's build has no promtool. Debian's is unpacked, not installed, which would start a service.
# Where Debian has made promtool a package of its own, that is fetched too.
.tools/prometheus/usr/bin/promtool:
	rm -rf .tools/prometheus && mkdir -p .tools/prometheus
	@cd .tools/prometheus && apt-get download -qq prometheus $$(apt-cache pkgnames promtool | grep -x promtool) || \
	{ echo 'apt-get could not download the Debian package prometheus: run "apt-get update", or unpack it in .tools/prometheus' >&2; exit 1; }
	cd .tools/prometheus && for deb in *.deb; do dpkg-deb --extract "$$deb" . && rm "$$deb" || exit 1; done

# Needs micromamba. BENCH selects benchmarks by name, as in: make bench BENCH=Wake
bench: .tools/proxies/bin/caddy $(REAL_APPS)
	$(TEST) -count=1 -tags=bench,full -timeout=60m -v -run='^TestBench.*($(BENCH))' ./internal/verify/apps
	$(TEST) -count=1 -tags=bench -timeout=180m -v -run='$(BENCH)' ./internal/verify/bench

# Needs golangci-lint and npx. Each checkout has its own cache: a shared one replays findings
# with another checkout's paths, and fails once that checkout and its nolint lines are gone.
lint: vet check-format check-types
	GOLANGCI_LINT_CACHE="$(CURDIR)/.tools/lint-cache" golangci-lint run ./...

# Only one package has a file that the tags leave out.
vet:
	go vet -tags=$(TAGS) ./...
	go vet ./internal/machine/failpoint

check-format:
	@unformatted=$$(gofmt -l actors cluster cmd internal messages) || exit 1; \
	if [ -n "$$unformatted" ]; then echo "run gofmt -w on:" $$unformatted >&2; exit 1; fi

check-types:
	npx --yes --package typescript@7.0.2 tsc --project internal/serve/dashboard

# Needs buf.
generate:
	cd messages && buf generate

# Generates into a scratch folder, so that the check changes nothing.
check-generated:
	@fresh=$$(mktemp -d) && trap 'rm -rf "$$fresh"' EXIT && \
	cp -R messages/. "$$fresh" && find "$$fresh" -name '*.pb.go' -delete && \
	(cd messages && buf generate --output "$$fresh") && \
	{ diff -ru messages "$$fresh" || { echo 'generated code is stale: run "make generate"' >&2; exit 1; }; }
