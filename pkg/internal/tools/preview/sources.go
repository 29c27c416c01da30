package preview

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// Sources has the objects of each cluster.
type Sources map[string][]object

type object struct {
	metav1.TypeMeta
	*payload.Object
}

// Read adds the objects and lists of a YAML or JSON file to a cluster. The path "-" stands for stdin.
func (s Sources) Read(cluster, path string, stdin io.Reader) error {
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()
		stdin = file
	}
	s[cluster] = append(s[cluster], nil...) // A cluster with an empty file has answered.
	const guessBytes = 4096
	documents := yaml.NewYAMLOrJSONDecoder(transform.NewReader(stdin, unicode.BOMOverride(transform.Nop)), guessBytes)
	for number := 1; ; number++ {
		var text json.RawMessage
		err := documents.Decode(&text)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(text) > 0 && string(text) != "null" {
			err = s.add(cluster, text, metav1.TypeMeta{})
		}
		if err != nil {
			return fmt.Errorf("document %d: %w", number, err)
		}
	}
}

// add takes the type of a list's items for one that has none.
func (s Sources) add(cluster string, text []byte, itemType metav1.TypeMeta) error {
	document := struct {
		metav1.TypeMeta
		Items []json.RawMessage `json:"items"`
	}{TypeMeta: itemType}
	if json.Unmarshal(text, &document) != nil || document.APIVersion == "" || document.Kind == "" {
		return errors.New("it is not an object with apiVersion and kind")
	}
	if kind, isList := strings.CutSuffix(document.Kind, "List"); isList && document.Items != nil {
		for _, item := range document.Items {
			if err := s.add(cluster, item, metav1.TypeMeta{APIVersion: document.APIVersion, Kind: kind}); err != nil {
				return err
			}
		}
		return nil
	}
	scanner := payload.Scanner{APIVersion: document.APIVersion, Kind: document.Kind, MaxBytes: math.MaxInt32}
	read, err := scanner.Scan(jsontext.NewDecoder(bytes.NewReader(text), payload.Lenient))
	if err != nil {
		return err
	}
	if read.Name == "" {
		return errors.New("it has no metadata.name")
	}
	s[cluster] = append(s[cluster], object{document.TypeMeta, read})
	return nil
}
