package roster

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"

	jsonv2 "github.com/go-json-experiment/json"
	corev1 "k8s.io/api/core/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// This file is the stored format, which docs/replicas.md describes. Every later release must read it:
// add fields freely, and change the meaning of none without a new version and a migration.

const (
	formatVersion = "1"
	versionKey    = "version"
	contentKey    = "roster.json.gz"
	// maxDecodedBytes refuses a shard that would take absurd memory to unpack.
	maxDecodedBytes = 32 << 20
	// clusterPrefix puts clusters before all mirrors in the one order of keys.
	clusterPrefix = "/"
)

// content is what one ConfigMap holds: the records whose keys are from From up to the next shard's From.
// A record beyond that is left over from a split, and does not count.
type content struct {
	From     string          `json:"from"`
	Clusters []clusterRecord `json:"clusters,omitempty"`
	Groups   []*groupRecord  `json:"groups,omitempty"`
}

type clusterRecord struct {
	Name   string                     `json:"name"`
	Unit   string                     `json:"unit,omitempty"`
	Labels map[string]string          `json:"labels,omitempty"`
	Spec   v1alpha1.MirrorClusterSpec `json:"spec"`
}

// groupRecord is the mirrors that differ only in their names and those of their sources.
type groupRecord struct {
	Definition string `json:"definition"`
	declaration
	// Spec has no name and namespace in its sourceResource.
	Spec v1alpha1.InputMirrorSpec `json:"spec"`
	// Mirrors has the key of each mirror, and then that of its source.
	Mirrors [][2]string `json:"mirrors"`
}

// declaration is what the configuration says of a definition.
type declaration struct {
	Unit   string            `json:"unit,omitempty"`
	Labels map[string]string `json:"labels,omitempty"`
	// GrantedBy has the units whose grants a MirrorDefinition uses.
	GrantedBy []string `json:"grantedBy,omitempty"`
}

func toJSON[T any](value T) []byte {
	text, _ := json.Marshal(value) // The types of this file cannot fail.
	return text
}

func pack(text []byte, into *corev1.ConfigMap) {
	var packed bytes.Buffer
	// Writing to a buffer cannot fail.
	writer, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = writer.Write(text)
	_ = writer.Close()
	into.Data = map[string]string{versionKey: formatVersion}
	into.BinaryData = map[string][]byte{contentKey: packed.Bytes()}
}

func unpack(configMap *corev1.ConfigMap) (decoded *content, text []byte, err error) {
	if version := configMap.Data[versionKey]; version != formatVersion {
		return nil, nil, fmt.Errorf("its format version is %.20q, and this release reads %s", version, formatVersion)
	}
	reader, err := gzip.NewReader(bytes.NewReader(configMap.BinaryData[contentKey]))
	if err != nil {
		return nil, nil, err
	}
	text, err = io.ReadAll(io.LimitReader(reader, maxDecodedBytes))
	if err != nil {
		return nil, nil, err
	}
	decoded = &content{}
	return decoded, text, jsonv2.Unmarshal(text, decoded, payload.Lenient)
}
