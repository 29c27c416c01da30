# Every command but the race builds uses the same settings as hack/controlplane, so they share one build cache.
export CGO_ENABLED := 0

CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/inputmirror
GOLANGCI_LINT := $(CACHE)/tools-$(firstword $(shell cat hack/tools/go.mod hack/tools/go.sum | cksum))/golangci-lint
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)

.DEFAULT_GOAL := help
.PHONY: help build dist image push demo test test-unit simulate test-alerts test-opentofu test-cluster test-skew time-to-notice fleet-size soak bench lint generate verify-generated controlplane

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-18s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/mirror-apiserver, the same as the plugin bin/kubectl-mirror, and bin/mirror-credentials for cloud identities
	go -C cmd/mirror-credentials build -o '$(CURDIR)/bin/' .
	go build -ldflags '-X example.io/inputmirror/pkg/cli.linkedVersion=$(VERSION)' -o bin/mirror-apiserver ./cmd/mirror-apiserver
	ln -f bin/mirror-apiserver bin/kubectl-mirror
	cp hack/dist/kubectl_complete-mirror bin/

dist: ## Write the command line's archives, a krew manifest, the charts and checksums to bin/dist (URL is where they will be)
	rm -rf bin/dist
	GOFLAGS=-trimpath go run ./hack/dist -version '$(VERSION)' $(if $(URL),-url '$(URL)')

image: ## Build the image for amd64 and arm64, as the OCI archive bin/mirror-apiserver.oci.tar
	go -C hack/image run . -version '$(VERSION)' -archive '$(CURDIR)/bin/mirror-apiserver.oci.tar'

push: ## Build the image and push it to IMAGE with your Docker credentials
	$(if $(IMAGE),,$(error Name the image: make push IMAGE=registry.example.com/mirror-apiserver:TAG))
	go -C hack/image run . -version '$(VERSION)' -push '$(IMAGE)'

demo: controlplane build ## Start a host and two remotes on loopback, and show mirrors follow their sources
	go build -o bin/demo ./hack/demo
	@bin/demo --server bin/mirror-apiserver

# The end-to-end tests build the server themselves, so Go's test cache would miss a change to it.
# The race detector crashes if two threads run timers of one synctest bubble (https://go.dev/issue/78156), hence -cpu=1.
test: controlplane ## Run the unit and end-to-end tests with the race detector, and 1,000 simulated histories
	CGO_ENABLED=1 go test -race -count=1 -timeout=20m -cpu=1 ./pkg/...
	CGO_ENABLED=1 go test -race -count=1 -timeout=20m $$(go list ./... | grep -v /pkg/)
	go test -count=1 ./pkg/internal/simulation -run TestHistories -histories 1000
	go test -count=1 ./pkg/internal/model/config
	go -C cmd/mirror-credentials test -count=1 ./...
	go -C hack/image test -count=1 ./...
	go -C test/chart test -count=1 ./...

test-unit: ## Run the tests that need no API server
	go test $$(go list ./... | grep -v /test/)
	go -C cmd/mirror-credentials test ./...
	go test ./test/soak -run 'TestCheck|TestPlantedBugs'

SEED ?= 1
HISTORIES ?= 50000
simulate: ## Check the five promises in 50,000 simulated histories (SEED, HISTORIES), and the checks on planted bugs
	go test -count=1 -v -timeout=2h ./pkg/internal/simulation -run 'TestHistories|TestPlantedBugs' \
		-plant-bugs -seed $(SEED) -histories $(HISTORIES)

test-alerts: ## Check the Prometheus rules, and that they fire (needs promtool)
	mkdir -p bin/alerts && cp test/chart/testdata/alerts.yaml bin/alerts/
	sed '1,/^spec:/d' artifacts/deploy/components/monitoring/alerts.yaml >bin/alerts/rules.yaml
	promtool check rules bin/alerts/rules.yaml
	promtool test rules bin/alerts/alerts.yaml

test-opentofu: controlplane build ## Run the recipe for OpenTofu (needs micromamba)
	micromamba create -y -q -p $(CACHE)/opentofu -c conda-forge opentofu=1.11.5 terraform-provider-kubernetes=3.1.0
	go test -tags opentofu -count=1 ./test/e2e -run OpenTofu -server $(CURDIR)/bin/mirror-apiserver -opentofu $(CACHE)/opentofu

test-cluster: build ## Install IMAGE into the cluster of KUBECONFIG, check it in real Pods, and uninstall it
	go test -tags cluster -count=1 -v -timeout=20m ./test/cluster -image '$(or $(IMAGE),mirror-apiserver:dev)' -tools-image '$(or $(TOOLS_IMAGE),busybox)'

SKEW_VERSIONS ?= 1.29.4 1.34.3
test-skew: controlplane build ## Run the main path with older Kubernetes releases as host and as remote (needs micromamba)
	hack/skew/test.sh bin/mirror-apiserver $(SKEW_VERSIONS)

time-to-notice: controlplane ## Measure how soon each fault of a remote shows, with the default intervals
	go test -count=1 -v -run '^TestTimeToNotice$$' ./test/e2e -default-intervals

fleet-size: controlplane build ## Measure 300 clusters and 30,000 mirrors
	go test -count=1 -v -run '^TestALargeFleet' ./test/e2e -full-fleet -server $(CURDIR)/bin/mirror-apiserver

FAULTS ?= 200
soak: controlplane build ## Check the guarantees of replicas through 200 faults (SEED, FAULTS), and the checker on planted bugs
	go test -count=1 -v -timeout=2h ./test/soak -plant-bugs -seed $(SEED) -faults $(FAULTS) -server $(CURDIR)/bin/mirror-apiserver

BENCH ?=
bench: controlplane build ## Measure the server beside the stored design and the limit (BENCH=-parts=steady, for one)
	go build -o bin/ ./hack/bench/...
	bin/bench $(BENCH)

lint: $(GOLANGCI_LINT) ## Run go vet and golangci-lint
	go vet -tags cluster,opentofu ./...
	$(GOLANGCI_LINT) run --build-tags cluster,opentofu ./...
	cd examples/controller && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd cmd/mirror-credentials && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd hack/image && go vet ./... && $(GOLANGCI_LINT) run ./...
	cd test/chart && go vet ./... && $(GOLANGCI_LINT) run ./...

generate: ## Regenerate the generated code
	hack/codegen.sh

verify-generated: ## Fail if the generated code is out of date
	hack/codegen.sh --verify

controlplane: ## Build etcd and the Kubernetes programs once (KUBEBUILDER_ASSETS overrides them)
	@hack/controlplane/locate.sh >/dev/null

$(GOLANGCI_LINT):
	@echo "Building golangci-lint once; this takes a few minutes."
	go -C hack/tools build -o $@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
