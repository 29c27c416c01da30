#!/bin/sh
# For CI. It fails if the configuration is invalid, or if the remotes' role does not match it. It needs no cluster.
set -eu
cd "$(dirname "$0")"
mirror-apiserver validate --alone --config config
mirror-apiserver rbac --config config | diff remotes/reader.yaml -
