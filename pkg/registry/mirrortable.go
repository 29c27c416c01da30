package registry

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

// These bound the cells that hold a source's text.
const (
	minFieldBytes, maxFieldBytes                    = 24, 64
	maxFieldsBytes, maxSourceBytes, maxMessageBytes = 200, 128, 512
)

// mirrorRow is what a row needs of a mirror.
type mirrorRow struct {
	Metadata rowMetadata `json:"metadata"`
	Spec     struct {
		SourceResource v1alpha1.SourceResource `json:"sourceResource"`
		Merge          string                  `json:"merge"`
	} `json:"spec"`
	Status struct {
		Revision   string                  `json:"revision"`
		Origin     *v1alpha1.Origin        `json:"origin"`
		Clusters   *v1alpha1.ClusterCounts `json:"clusters"`
		Conditions []rowCondition          `json:"conditions"`
	} `json:"status"`

	fields payload.Value
}

type mirrorColumn struct {
	metav1.TableColumnDefinition
	cell func(*mirrorRow) string
}

func (c mirrorColumn) wideIf(isWide bool) mirrorColumn {
	if isWide {
		c.Priority = 1
	}
	return c
}

var (
	mirrorName   = mirrorColumn{nameColumn, func(r *mirrorRow) string { return r.Metadata.Name }}
	mirrorSource = mirrorColumn{column("Source", "The kind, namespace and name of the source object."),
		(*mirrorRow).source}
	mirrorCluster = mirrorColumn{column("Cluster", "The cluster that the data came from."), (*mirrorRow).cluster}
	mirrorSynced  = mirrorColumn{column("Synced", "Whether the data is live."),
		func(r *mirrorRow) string { return r.condition(v1alpha1.ConditionSynced).Status }}
	mirrorReason = mirrorColumn{column("Reason", "The worst cause: of Synced, else of the target, else of the health."),
		(*mirrorRow).reason}
	mirrorSince = mirrorColumn{column("Since", "Time since Synced last changed its status."),
		func(r *mirrorRow) string { return age(r.condition(v1alpha1.ConditionSynced).LastTransitionTime) }}
	mirrorHealthy = mirrorColumn{
		column("Healthy", "Whether the mirror is synced and passes its health check, or on how many clusters of a merge."),
		(*mirrorRow).healthy}
	mirrorAge = mirrorColumn{column("Age", "Time since the mirror was first served."),
		func(r *mirrorRow) string { return age(r.Metadata.CreationTimestamp) }}
	mirrorFields  = mirrorColumn{column("Fields", "The beginning of the computed fields."), (*mirrorRow).allFields}
	mirrorMessage = mirrorColumn{wideColumn("Message", "The message that goes with the reason."),
		func(r *mirrorRow) string { return text.Cut(r.worst().Message, maxMessageBytes) }}

	mirrorDetails = []mirrorColumn{
		{wideColumn("Ready", "Whether the mirror is usable."),
			func(r *mirrorRow) string { return r.condition(v1alpha1.ConditionReady).Status }},
		{wideColumn("API Version", "The group and version that was read."), func(r *mirrorRow) string {
			return cmp.Or(ptr.Deref(r.Status.Origin, v1alpha1.Origin{}).APIVersion, r.Spec.SourceResource.APIVersion)
		}},
		{wideColumn("Revision", "A digest of the data."),
			func(r *mirrorRow) string { return cmp.Or(r.Status.Revision, noValue) }},
	}

	plainTable, tableWithFields = mixedTable(false), mixedTable(true)
)

func newMirrorTable(parts ...[]mirrorColumn) table {
	columns := slices.Concat(parts...)
	t := table{cells: func(object *store.Object) []string {
		row, cells := store.Decode[mirrorRow](object), make([]string, len(columns))
		row.fields = object.Fields().Value()
		for i := range columns {
			cells[i] = columns[i].cell(row)
		}
		return cells
	}}
	for _, c := range columns {
		t.columns = append(t.columns, c.TableColumnDefinition)
	}
	return t
}

// mixedTable suits any mirrors. The order of its cells is the same either way, as a watch needs.
func mixedTable(showsFields bool) table {
	return newMirrorTable([]mirrorColumn{
		mirrorName, mirrorSource, mirrorCluster, mirrorSynced, mirrorReason, mirrorSince, mirrorHealthy, mirrorAge,
	}, mirrorDetails, []mirrorColumn{mirrorFields.wideIf(!showsFields), mirrorMessage})
}

func mirrorWatchTable(first *store.Object) table {
	if first == nil || first.Fields().IsZero() {
		return plainTable
	}
	return tableWithFields
}

// mirrorTable has a column for each field, if all mirrors declare the same.
func mirrorTable(page []item) table {
	names := commonFields(page)
	if len(names) == 0 {
		return plainTable
	}
	lacksHealth := !slices.ContainsFunc(page, func(i item) bool { return i.object.Label(v1alpha1.LabelHealthy) != "" })
	columns := []mirrorColumn{mirrorName, mirrorCluster, mirrorSynced, mirrorHealthy.wideIf(lacksHealth), mirrorReason}
	firstField, limit := len(columns), maxFieldBytes
	for _, name := range names {
		columns = append(columns, mirrorColumn{column(name, "A computed field."),
			func(r *mirrorRow) string { return fieldCell(r.fields.At(name), limit) }})
	}
	columns = append(columns, mirrorAge, mirrorSource.wideIf(true), mirrorSince.wideIf(true))
	t := newMirrorTable(columns, mirrorDetails, []mirrorColumn{mirrorFields.wideIf(true), mirrorMessage})
	limit = t.fittingLimit(page, firstField, firstField+len(names))
	return t
}

// fittingLimit returns where to cut the columns from first up to end, so that the page's first rows fit a terminal.
func (t table) fittingLimit(page []item, first, end int) int {
	const terminalWidth, gap, sampledRows = 120, 3, 50
	widths := make([]int, len(t.columns))
	for _, row := range page[:min(len(page), sampledRows)] {
		for i, cell := range t.cells(row.object) {
			widths[i] = max(widths[i], len(cell))
		}
	}
	for limit := maxFieldBytes; ; limit-- {
		total := -gap
		for i, width := range widths {
			if first <= i && i < end {
				width = min(width, limit)
			}
			if t.columns[i].Priority == 0 {
				total += max(width, len(t.columns[i].Name)) + gap
			}
		}
		if total <= terminalWidth || limit == minFieldBytes {
			return limit
		}
	}
}

// commonFields decodes one mirror of each definition.
func commonFields(page []item) (names []string) {
	type declared struct {
		Spec struct {
			Fields map[string]string `json:"fields"`
		} `json:"spec"`
	}
	seen := sets.New[string]()
	for i := range page {
		digest := page[i].object.Label(v1alpha1.LabelDefinition)
		if seen.Has(digest) {
			continue
		}
		seen.Insert(digest)
		own := slices.Sorted(maps.Keys(store.Decode[declared](page[i].object).Spec.Fields))
		if len(own) == 0 || i > 0 && !slices.Equal(own, names) {
			return nil
		}
		names = own
	}
	return names
}

func (r *mirrorRow) condition(kind string) rowCondition {
	return conditionOf(r.Status.Conditions, kind)
}

func (r *mirrorRow) source() string {
	source := r.Spec.SourceResource
	return text.CutMiddle(source.Kind+"/"+naming.Key(source.Namespace, cmp.Or(source.Name, "*")), maxSourceBytes)
}

func (r *mirrorRow) cluster() string {
	if r.Spec.Merge != "" {
		return "<merged>"
	}
	return ptr.Deref(r.Status.Origin, v1alpha1.Origin{Cluster: noValue}).Cluster
}

func (r *mirrorRow) healthy() string {
	if counts := r.Status.Clusters; counts != nil && counts.Healthy != nil {
		return fmt.Sprint(*counts.Healthy, "/", counts.Total)
	}
	return r.condition(v1alpha1.ConditionHealthy).Status
}

// worst returns the first condition that is not True, or else Synced.
func (r *mirrorRow) worst() rowCondition {
	for _, kind := range [...]string{v1alpha1.ConditionSynced, v1alpha1.ConditionTargetWritten,
		v1alpha1.ConditionHealthy} {
		if c := r.condition(kind); c.Type != "" && c.Status != string(metav1.ConditionTrue) {
			return c
		}
	}
	return r.condition(v1alpha1.ConditionSynced)
}

func (r *mirrorRow) reason() string {
	worst := r.worst()
	if worst.Type == v1alpha1.ConditionHealthy {
		return cmp.Or(health.WordOf(worst.Message), worst.Reason)
	}
	return worst.Reason
}

func (r *mirrorRow) allFields() string {
	var pairs []string
	for name, value := range r.fields.Children() {
		pairs = append(pairs, string(name)+"="+fieldCell(value, maxFieldsBytes))
	}
	return cmp.Or(text.Cut(strings.Join(pairs, " "), maxFieldsBytes), noValue)
}

// fieldCell shows a string without quotes, and a list without brackets. It keeps the end, where an image has its tag.
func fieldCell(value payload.Value, limit int) string {
	plain := func(value payload.Value) string {
		if value.Kind() == '"' {
			return value.Text()
		}
		return string(value)
	}
	if value.Kind() != '[' {
		return cmp.Or(text.CutMiddle(plain(value), limit), noValue)
	}
	var elements []string
	for _, element := range value.Children() {
		elements = append(elements, plain(element))
	}
	return cmp.Or(text.CutMiddle(strings.Join(elements, ","), limit), noValue)
}
