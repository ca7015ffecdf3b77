# Image URL to use all building/pushing image targets
IMG ?= controller:latest
# The platform of that image.
ARCH ?= $(shell go env GOARCH)

export CGO_ENABLED := 0

# CONTAINER_TOOL defines the container tool to be used for building images.
CONTAINER_TOOL ?= docker

# Setting SHELL to bash allows bash commands to be executed by recipes.
# Options are set to exit when a recipe line exits non-zero or a piped command fails.
SHELL = /usr/bin/env bash -o pipefail
.SHELLFLAGS = -ec

.PHONY: all
all: build

##@ General

.PHONY: help
help: ## Display this help.
	@awk 'BEGIN {FS = ":.*##"; printf "\nUsage:\n  make \033[36m<target>\033[0m\n"} /^[a-zA-Z_0-9-]+:.*?##/ { printf "  \033[36m%-15s\033[0m %s\n", $$1, $$2 } /^##@/ { printf "\n\033[1m%s\033[0m\n", substr($$0, 5) } ' $(MAKEFILE_LIST)

##@ Development

.PHONY: manifests
manifests: ## Generate ClusterRole and CustomResourceDefinition objects.
	$(CONTROLLER_GEN) rbac:roleName=manager-role crd paths="./..." output:crd:artifacts:config=config/crd/bases

.PHONY: generate
generate: ## Generate code containing DeepCopy, DeepCopyInto, and DeepCopyObject method implementations.
	$(CONTROLLER_GEN) object paths="./..."

.PHONY: test
test: ## Run the operator's tests.
	go test ./... ../../test/elasticsearch

##@ Build

.PHONY: build
build: manifests generate ## Build manager binary.
	go build -o bin/manager ../../cmd/elasticsearch-operator

.PHONY: run
run: manifests generate ## Run a controller from your host.
	go run ../../cmd/elasticsearch-operator

.PHONY: docker-build
docker-build: ## Build docker image with the manager.
	GOOS=linux GOARCH=$(ARCH) go build -ldflags=-s -o bin/image/manager ../../cmd/elasticsearch-operator
	$(CONTAINER_TOOL) build --platform linux/$(ARCH) --file Dockerfile --tag ${IMG} bin/image

.PHONY: docker-push
docker-push: ## Push docker image with the manager.
	$(CONTAINER_TOOL) push ${IMG}

.PHONY: build-installer
build-installer: manifests generate kustomize ## Generate a consolidated YAML with CRDs and deployment.
	mkdir -p dist
	cd config/manager && "$(KUSTOMIZE)" edit set image controller=${IMG}
	"$(KUSTOMIZE)" build config/default > dist/install.yaml

##@ Deployment

ifndef ignore-not-found
  ignore-not-found = false
endif

.PHONY: install
install: manifests kustomize ## Install CRDs into the K8s cluster specified in ~/.kube/config.
	@out="$$( "$(KUSTOMIZE)" build config/crd 2>/dev/null || true )"; \
	if [ -n "$$out" ]; then echo "$$out" | "$(KUBECTL)" apply -f -; else echo "No CRDs to install; skipping."; fi

.PHONY: uninstall
uninstall: manifests kustomize ## Uninstall CRDs from the K8s cluster specified in ~/.kube/config. Call with ignore-not-found=true to ignore resource not found errors during deletion.
	@out="$$( "$(KUSTOMIZE)" build config/crd 2>/dev/null || true )"; \
	if [ -n "$$out" ]; then echo "$$out" | "$(KUBECTL)" delete --ignore-not-found=$(ignore-not-found) -f -; else echo "No CRDs to delete; skipping."; fi

.PHONY: deploy
deploy: manifests kustomize ## Deploy controller to the K8s cluster specified in ~/.kube/config.
	cd config/manager && "$(KUSTOMIZE)" edit set image controller=${IMG}
	"$(KUSTOMIZE)" build config/default | "$(KUBECTL)" apply -f -

.PHONY: undeploy
undeploy: kustomize ## Undeploy controller from the K8s cluster specified in ~/.kube/config. Call with ignore-not-found=true to ignore resource not found errors during deletion.
	"$(KUSTOMIZE)" build config/default | "$(KUBECTL)" delete --ignore-not-found=$(ignore-not-found) -f -

##@ Dependencies

## Location to install dependencies to
LOCALBIN ?= $(shell pwd)/bin
$(LOCALBIN):
	mkdir -p "$(LOCALBIN)"

## Tool Binaries
KUBECTL ?= kubectl
KUSTOMIZE ?= $(LOCALBIN)/kustomize
CONTROLLER_GEN ?= go tool controller-gen

## Tool Versions
KUSTOMIZE_VERSION ?= v5.8.1

.PHONY: kustomize
kustomize: $(KUSTOMIZE) ## Download kustomize locally if necessary.
$(LOCALBIN)/kustomize: $(LOCALBIN)
	$(call go-install-tool,$(KUSTOMIZE),sigs.k8s.io/kustomize/kustomize/v5,$(KUSTOMIZE_VERSION))

# go-install-tool will 'go install' any package with custom target and name of binary, if it doesn't exist
# $1 - target path with name of binary
# $2 - package url which can be installed
# $3 - specific version of package
define go-install-tool
@[ -f "$(1)-$(3)" ] && [ "$$(readlink -- "$(1)" 2>/dev/null)" = "$(1)-$(3)" ] || { \
set -e; \
package=$(2)@$(3) ;\
echo "Downloading $${package}" ;\
rm -f "$(1)" ;\
GOBIN="$(LOCALBIN)" go install $${package} ;\
mv "$(LOCALBIN)/$$(basename "$(1)")" "$(1)-$(3)" ;\
} ;\
ln -sf "$$(realpath "$(1)-$(3)")" "$(1)"
endef

##@ Shipping through OLM

OPERATOR_SDK ?= splice

# The bundle's version. CHANNELS (a,b) and DEFAULT_CHANNEL say where it is published.
VERSION ?= 0.1.0
CHANNELS ?= candidate
BUNDLE_METADATA_OPTS ?= $(if $(CHANNELS),--channels=$(CHANNELS)) $(if $(DEFAULT_CHANNEL),--default-channel=$(DEFAULT_CHANNEL))
BUNDLE_GEN_FLAGS ?= -q --overwrite --version $(VERSION) $(BUNDLE_METADATA_OPTS)

# Set to true to pin the bundle's images by digest.
USE_IMAGE_DIGESTS ?= false
ifeq ($(USE_IMAGE_DIGESTS),true)
BUNDLE_GEN_FLAGS += --use-image-digests
endif

IMAGE_TAG_BASE ?= my.domain/elasticsearch-operator
BUNDLE_IMG ?= $(IMAGE_TAG_BASE)-bundle:v$(VERSION)
CATALOG_IMG ?= $(IMAGE_TAG_BASE)-catalog:v$(VERSION)
# The pushed bundles (a,b) that go into the catalog. Set CATALOG_BASE_IMG to add them to an earlier one.
BUNDLE_IMGS ?= $(BUNDLE_IMG)
# Set OPM_IMG to choose the image that serves the catalog in a cluster.
CATALOG_BUILD_FLAGS ?= --mode semver $(if $(CATALOG_BASE_IMG),--from-index $(CATALOG_BASE_IMG)) $(if $(OPM_IMG),--binary-image $(OPM_IMG))

.PHONY: bundle
bundle: manifests kustomize ## Generate the bundle, and validate it.
	"$(OPERATOR_SDK)" generate kustomize manifests -q
	cd config/manager && "$(KUSTOMIZE)" edit set image controller=$(IMG)
	"$(KUSTOMIZE)" build config/manifests | "$(OPERATOR_SDK)" generate bundle $(BUNDLE_GEN_FLAGS)
	"$(OPERATOR_SDK)" bundle validate ./bundle

.PHONY: bundle-build
bundle-build: ## Build the bundle's image, as a tarball that docker and podman can load.
	"$(OPERATOR_SDK)" bundle build ./bundle --tag $(BUNDLE_IMG) --output bin/bundle.tar

.PHONY: bundle-push
bundle-push: ## Push the bundle's image.
	"$(OPERATOR_SDK)" bundle push ./bundle $(BUNDLE_IMG)

.PHONY: catalog-build
catalog-build: ## Build a catalog's image.
	"$(OPERATOR_SDK)" catalog build --tag $(CATALOG_IMG) --bundles $(BUNDLE_IMGS) $(CATALOG_BUILD_FLAGS)

.PHONY: catalog-push
catalog-push: ## Push the catalog's image.
	"$(OPERATOR_SDK)" catalog push $(CATALOG_IMG)
