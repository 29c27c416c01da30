package config

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// Options says how Parse reads.
type Options struct {
	// MaxBytes limits the Size of the configuration. Zero means DefaultMaxBytes.
	MaxBytes int64
	// Alone means that the files are one unit of a larger whole. They may then list clusters that they do not
	// declare, and may hold only comments.
	Alone bool
}

// Parse merges the documents in files. If any is wrong it returns the errors, one to a line.
func Parse(files []File, options Options) (*Configuration, error) {
	maxBytes := cmp.Or(options.MaxBytes, DefaultMaxBytes)
	merged := &Configuration{APIVersion: APIVersion, Kind: Kind}
	var parsed []*parsedFile
	var documents []*document
	totalErrors := 0
	for i := 0; i < len(files) && totalErrors <= maxErrors; i++ {
		file := &parsedFile{File: &files[i], size: int64(len(files[i].Content)), totalErrors: &totalErrors}
		parsed = append(parsed, file)
		if merged.Size+file.size > maxBytes {
			file.fatal = TooLargeError{file.locate(0), maxBytes}
			break
		}
		file.fatal = file.read(maxBytes, maxBytes-merged.Size)
		if file.fatal != nil {
			totalErrors++
		}
		merged.Size += file.size
		documents = append(documents, file.documents...)
	}

	complete := !slices.ContainsFunc(parsed, func(f *parsedFile) bool { return f.fatal != nil || f.full() })
	if len(documents) == 0 && complete && len(files) > 0 && !options.Alone {
		return nil, files[0].errorAt(0, "there is no document, only comments")
	}
	newValidator(maxBytes, complete, options.Alone).validate(documents)
	if err := joinErrors(parsed, totalErrors); err != nil {
		return nil, err
	}

	merged.Documents = len(documents)
	for _, doc := range documents {
		merged.Add(&doc.Configuration)
	}
	return merged, nil
}

// Add appends all that another configuration declares.
func (c *Configuration) Add(other *Configuration) {
	c.Clusters = append(c.Clusters, other.Clusters...)
	c.ClusterDiscovery = append(c.ClusterDiscovery, other.ClusterDiscovery...)
	c.Mirrors = append(c.Mirrors, other.Mirrors...)
	c.Grants = append(c.Grants, other.Grants...)
}

func joinErrors(files []*parsedFile, total int) error {
	var errs []error
	for _, file := range files {
		errs = append(errs, file.errors()...)
	}
	if total > maxErrors {
		errs = append(errs, fmt.Errorf("there may be more errors; the check stops after %d", maxErrors))
	}
	return errors.Join(errs...)
}
