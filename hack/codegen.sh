#!/usr/bin/env bash
# Regenerates the generated code. With --verify it does so in a copy, and fails if the copy differs.
set -euo pipefail
cd "$(dirname "$0")/.."
export CGO_ENABLED=0

tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
GOBIN=$tools go -C hack/codegen install tool

generate() {
  local module=example.io/inputmirror
  local api=$module/pkg/apis/mirror/v1alpha1
  local config=$module/pkg/apis/config/v1alpha1
  local meta=(k8s.io/apimachinery/pkg/{apis/meta/v1,runtime,version})

  find pkg -name 'zz_generated.*' -delete
  "$tools/deepcopy-gen" --output-file zz_generated.deepcopy.go "$api" "$config"
  "$tools/openapi-gen" --output-file zz_generated.openapi.go --output-model-name-file zz_generated.model_name.go \
    --output-dir pkg/apiserver/openapi --output-pkg $module/pkg/apiserver/openapi --report-filename /dev/null \
    "${meta[@]/#/--readonly-pkg=}" "${meta[@]}" "$api"

  local client=$module/pkg/client
  grep -rl '^// Code generated' pkg/client | xargs rm
  "$tools/client-gen" --output-dir pkg/client/clientset --output-pkg $client/clientset --clientset-name versioned \
    --input-base $module/pkg/apis --input mirror/v1alpha1,config/v1alpha1
  # client-gen has no option for the serializer.
  local typed=pkg/client/clientset/versioned/typed/mirror/v1alpha1/mirror_client.go
  sed 's/NegotiatedSerializer = \(.*\)/NegotiatedSerializer = withQuickDecoding(\1)/' $typed >"$tools/client.go"
  cp "$tools/client.go" $typed
  "$tools/lister-gen" --output-dir pkg/client/listers --output-pkg $client/listers "$api" "$config"
  "$tools/informer-gen" --output-dir pkg/client/informers --output-pkg $client/informers --single-directory \
    --versioned-clientset-package $client/clientset/versioned --listers-package $client/listers "$api" "$config"

  mkdir -p artifacts/crd artifacts/chart/files
  "$tools/controller-gen" crd paths=./pkg/apis/config/... output:stdout >artifacts/crd/mirrordefinitions.yaml
  cp artifacts/crd/mirrordefinitions.yaml artifacts/deploy/components/inventory/inventory.yaml artifacts/chart/files/

  mkdir -p artifacts/schema
  go run ./pkg/internal/model/config/schemagen >"$tools/schema.json"
  cp "$tools/schema.json" artifacts/schema/mirrorconfiguration.json
}

if [[ ${1:-} != --verify ]]; then
  generate
  exit
fi

mkdir "$tools/copy"
cp -R go.mod go.sum pkg artifacts "$tools/copy"
(cd "$tools/copy" && generate)
if ! diff -ru pkg "$tools/copy/pkg" || ! diff -ru artifacts "$tools/copy/artifacts"; then
  echo "The generated code is out of date: run 'make generate'." >&2
  exit 1
fi
