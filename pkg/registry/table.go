package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"

	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/store"
)

const noValue = "<none>"

// table is the columns of a response, and the cells that an object has in them.
type table struct {
	columns []metav1.TableColumnDefinition
	cells   func(*store.Object) []string
}

// cellsOf keeps a remote's text from moving a terminal's cursor, or from looking like another row.
func (t table) cellsOf(object *store.Object) []string {
	cells := t.cells(object)
	for i := range cells {
		cells[i] = text.Printable(cells[i])
	}
	return cells
}

// ConvertToTable implements rest.TableConvertor, for the events of a watch. A get or list writes its own table.
func (r *REST) ConvertToTable(ctx context.Context, object, tableOptions runtime.Object) (*metav1.Table, error) {
	options, _ := tableOptions.(*metav1.TableOptions)
	if options == nil {
		options = &metav1.TableOptions{}
	}
	var first *store.Object
	if one, isItem := object.(*item); isItem {
		first = one.object
	}
	layout, table := r.kind.watchTable(first), &metav1.Table{}
	if !options.NoHeaders {
		table.ColumnDefinitions = layout.columns
	}
	// The generic server needs an object in each row, but encodes Raw in its place if there is one.
	standIn := r.kind.newObject()
	row := func(i *item) metav1.TableRow {
		row := tableRow(standIn, layout.cellsOf(i.object))
		switch options.IncludeObject {
		case metav1.IncludeNone:
		case metav1.IncludeObject:
			row.Object.Raw = i.appendJSON(nil)
		default:
			row.Object.Raw = appendPartialMetadata(nil, formatFrom(ctx).metaVersion, i.object, i.version)
		}
		return row
	}
	switch object := object.(type) {
	case *item:
		table.ResourceVersion = strconv.FormatUint(object.version, 10)
		table.Rows = []metav1.TableRow{row(object)}
	case apiObject: // a bookmark
		table.ResourceVersion = object.GetResourceVersion()
		table.Rows = []metav1.TableRow{tableRow(object, make([]string, len(layout.columns)))}
	default:
		return nil, fmt.Errorf("cannot show %T as a table", object)
	}
	return table, nil
}

func (i *item) addRowTo(out *output, f *format, layout table) {
	cells, _ := json.Marshal(layout.cellsOf(i.object)) // They are strings.
	out.add(`{"cells":`, string(cells), `,"object":`)
	switch f.include {
	case metav1.IncludeNone:
		out.add("null")
	case metav1.IncludeObject:
		out.addWhole(i.kind, i.object, i.version)
	default:
		out.addMetadata(f.metaVersion, i.object, i.version)
	}
	out.add("}")
}

func tableRow(object runtime.Object, cells []string) metav1.TableRow {
	row := metav1.TableRow{Object: runtime.RawExtension{Object: object}, Cells: make([]any, len(cells))}
	for i := range cells {
		row.Cells[i] = cells[i]
	}
	return row
}

var nameColumn = metav1.TableColumnDefinition{
	Name:        "Name",
	Type:        "string",
	Format:      "name",
	Description: "The object's name.",
}

func column(name, description string) metav1.TableColumnDefinition {
	return metav1.TableColumnDefinition{Name: name, Type: "string", Description: description}
}

func wideColumn(name, description string) metav1.TableColumnDefinition {
	return metav1.TableColumnDefinition{Name: name, Type: "string", Description: description, Priority: 1}
}

func age(since time.Time) string {
	if since.IsZero() {
		return noValue
	}
	return duration.HumanDuration(time.Since(since))
}

// rowMetadata and rowCondition are all that a row needs of those types, and much quicker to decode.
type rowMetadata struct {
	Name              string    `json:"name"`
	CreationTimestamp time.Time `json:"creationTimestamp"`
}

type rowCondition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason"`
	Message            string    `json:"message"`
	LastTransitionTime time.Time `json:"lastTransitionTime"`
}

// conditionOf returns the condition of that type, or one whose cells show that there is none.
func conditionOf(conditions []rowCondition, conditionType string) rowCondition {
	if at := slices.IndexFunc(conditions, func(c rowCondition) bool { return c.Type == conditionType }); at >= 0 {
		return conditions[at]
	}
	return rowCondition{Status: noValue, Reason: noValue}
}
