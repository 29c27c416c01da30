package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// DefaultMaxBytes is the default of --max-config-bytes.
const DefaultMaxBytes = 64 << 20

// TooLargeError refuses a configuration for its size.
type TooLargeError struct {
	Name     string
	MaxBytes int64
}

func (e TooLargeError) Error() string {
	return fmt.Sprintf("%s: the configuration is larger than %d bytes (--max-config-bytes)", e.Name, e.MaxBytes)
}

// Options says how Parse reads.
type Options struct {
	// MaxBytes limits the Size of the configuration. Zero means DefaultMaxBytes.
	MaxBytes int64
	// Alone means that the files are one unit of a larger whole. They may then list clusters that they do not
	// declare, and may hold only comments.
	Alone bool
}

// Parse merges the documents in files. If any is wrong it returns all that is, one error to a line.
func Parse(files []File, options Options) (*Configuration, error) {
	maxBytes := cmp.Or(options.MaxBytes, DefaultMaxBytes)
	var size int64
	var documents []*document
	var errs []error
	for i := range files {
		size += int64(len(files[i].Content))
		if size > maxBytes {
			return nil, TooLargeError{files[i].Name, maxBytes}
		}
		read, err := readDocuments(&files[i])
		if documents = append(documents, read...); err != nil {
			errs = append(errs, errors.New(printable(err.Error())))
		}
	}
	if len(documents) == 0 && len(errs) == 0 && len(files) > 0 && !options.Alone {
		return nil, fmt.Errorf("%s: there is no document, only comments", files[0].Name)
	}

	validate(documents, len(errs) == 0, options.Alone)

	merged := &Configuration{APIVersion: APIVersion, Kind: Kind, Documents: len(documents), Size: size}
	for _, doc := range documents {
		// These come first, since they are the cause of errors that follow.
		for _, stray := range doc.strays() {
			errs = append(errs, errors.New(printable(fmt.Sprintf("%s:%d: %s", doc.file.Name, stray.line, stray))))
		}
		slices.SortStableFunc(doc.errs, func(a, b *field.Error) int { return doc.lineOf(a.Field) - doc.lineOf(b.Field) })
		for _, err := range doc.errs {
			errs = append(errs, errors.New(printable(doc.locate(err.Field)+": "+err.Error())))
		}
		merged.Clusters = append(merged.Clusters, doc.Clusters...)
		merged.ClusterDiscovery = append(merged.ClusterDiscovery, doc.ClusterDiscovery...)
		merged.Mirrors = append(merged.Mirrors, doc.Mirrors...)
	}
	if len(errs) > 0 {
		return nil, errors.Join(errs...)
	}
	return merged, nil
}

// printable keeps an error that repeats a key or a name to one line of plain text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}
