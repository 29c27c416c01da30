package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// parsedFile is what is kept of a File. Its YAML nodes are too large to keep, so it is read again to place errors.
type parsedFile struct {
	*File
	documents []*document
	// size is the larger of the text and what it expands to.
	size int64
	// fatal is the error that ended the reading, if any.
	fatal error

	// errorCount goes one past its limit if there are more errors. totalErrors is shared by all files.
	errorCount  int
	totalErrors *int
}

// document is one YAML document of a File.
type document struct {
	Configuration
	file *parsedFile
	errs field.ErrorList
	// undecoded holds the dotted paths that could not be read. Their zero values are not reported again.
	undecoded []string
	// entryLines holds the line of each cluster, grant and mirror, which an error in another file may refer to.
	entryLines map[string][]int
}

// read decodes the documents, up to the first error that makes the rest unreadable.
func (f *parsedFile) read(maxBytes, bytesLeft int64) error {
	if len(bytes.Trim(f.Content, " \t\r\n\ufeff")) == 0 {
		return f.errorAt(0, "the file is empty")
	}
	if err := checkParsingCost(f.File, maxBytes); err != nil {
		return err
	}
	d := newDecoder(f.File, bytesLeft)
	for root, err := range f.configurationDocuments() {
		if err != nil {
			return syntaxError(f.File, err)
		}
		if root.Kind != yaml.MappingNode {
			return f.notAMap(root)
		}
		doc := &document{file: f}
		d.report = doc.reportUndecoded
		d.decode(root, reflect.ValueOf(&doc.Configuration).Elem(), nil)
		f.size = max(f.size, min(d.size, bytesLeft))
		if d.tooLarge != nil {
			return f.errorAt(lineOf(root, d.tooLarge.Field), d.tooLarge.Error())
		}
		doc.report(checkConstant(field.NewPath("apiVersion"), doc.APIVersion, APIVersion)...)
		doc.report(checkConstant(field.NewPath("kind"), doc.Kind, Kind)...)
		doc.noteEntryLines(root)
		f.documents = append(f.documents, doc)
		if f.full() {
			break
		}
	}
	return nil
}

func (f *parsedFile) notAMap(root *yaml.Node) error {
	const problem = "a document must be a map with apiVersion and kind"
	return errors.Join(f.errorAt(root.Line, problem), f.spaceHints(specialSpace))
}

// full reports whether further errors in the file would be left out.
func (f *parsedFile) full() bool {
	return f.errorCount > maxErrorsPerFile || *f.totalErrors > maxErrors
}

// errors returns the file's errors with their lines, in the order of the text.
func (f *parsedFile) errors() []error {
	var errs []error
	if f.fatal != nil {
		errs = append(errs, f.fatal)
	}
	if f.errorCount == 0 || len(f.documents) == 0 {
		return errs
	}
	remaining := f.documents
	for root := range f.configurationDocuments() {
		doc := remaining[0]
		errs = append(errs, doc.placedErrors(root)...)
		remaining = remaining[1:]
		if len(remaining) == 0 {
			break
		}
	}
	if f.errorCount > maxErrorsPerFile {
		errs = append(errs, f.errorAt(0, fmt.Sprintf("there are more errors; only %d are shown", maxErrorsPerFile)))
	}
	if hints := f.spaceHints(specialSpace); hints != nil && f.fatal == nil {
		errs = append(errs, hints)
	}
	return errs
}

func (d *document) placedErrors(root *yaml.Node) []error {
	lines := map[*field.Error]int{}
	for _, err := range d.errs {
		lines[err] = lineOf(root, err.Field)
	}
	slices.SortStableFunc(d.errs, func(a, b *field.Error) int { return cmp.Compare(lines[a], lines[b]) })
	var errs []error
	for _, err := range d.errs {
		errs = append(errs, d.file.errorAt(lines[err], err.Error()))
	}
	return errs
}

func (d *document) noteEntryLines(root *yaml.Node) {
	for _, list := range []string{"clusters", "grants", "mirrors"} {
		_, entries, _ := childOnPath(root, list+".")
		if entries == nil {
			continue
		}
		if d.entryLines == nil {
			d.entryLines = map[string][]int{}
		}
		for _, entry := range entries.Content {
			d.entryLines[list] = append(d.entryLines[list], entry.Line)
		}
	}
}

// reportUndecoded takes an error of the decoder, and returns whether there is room for more.
func (d *document) reportUndecoded(err *field.Error) bool {
	d.add(err)
	if err.Type == field.ErrorTypeTypeInvalid {
		d.undecoded = append(d.undecoded, dotted(err.Field)+".")
	}
	return !d.file.full()
}

func (d *document) report(errs ...*field.Error) {
	for _, err := range errs {
		path := dotted(err.Field) + "."
		if !slices.ContainsFunc(d.undecoded, func(parent string) bool { return strings.HasPrefix(path, parent) }) {
			d.add(err)
		}
	}
}

func (d *document) add(err *field.Error) {
	if d.file.full() {
		return
	}
	d.file.errorCount++
	*d.file.totalErrors++
	if !d.file.full() {
		d.errs = append(d.errs, err)
	}
}
