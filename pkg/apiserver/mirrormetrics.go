package apiserver

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/definition"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/store"
)

// maxMirrorSeries is for all entries with metrics together.
const maxMirrorSeries = 20000

var (
	targetsGauge = gauge("mirror_targets", "Mirrors, by the reason of their TargetWritten condition.", "reason")
	healthGauge  = gauge("mirror_health", "Mirrors, by the reason of their Healthy condition.", "reason")

	syncedGauge  = gauge("mirror_synced", "1 if a mirror of an entry with metrics is live.", mirrorLabels...)
	healthyGauge = gauge("mirror_healthy", "1 if it is live and passes its health check.", mirrorLabels...)
	fieldGauge   = gauge("mirror_field", "A field of it, as last known.",
		slices.Concat(mirrorLabels, []string{"field"})...)
	droppedGauge = gauge("mirror_series_dropped", "Series of entries with metrics that are past the limit.")

	mirrorLabels = []string{"mirror_namespace", "mirror", remoteLabel}
)

type setFloatFunc func(m *metric, value float64, labels ...string)

// export is the mirrors of one entry with metrics.
type export struct {
	*definition.Definition
	mirrors []*store.Object
}

func (e *export) seriesPerMirror() int {
	return 1 + int(oneIf(e.HealthCheck != nil)) + len(e.Metrics.Fields)
}
func (e *export) series() int { return len(e.mirrors) * e.seriesPerMirror() }

// collectMirrors reads what readers see, so the series can say nothing that the mirrors do not.
func collectMirrors(set setFloatFunc, mirrors *store.Snapshot, planned *plan.Plan) {
	exports := map[string]*export{}
	for _, definitions := range planned.Definitions {
		for _, d := range definitions {
			if d.Metrics != nil {
				exports[d.Digest] = &export{Definition: d}
			}
		}
	}
	targets, health := map[string]int{v1alpha1.ReasonWritten: 0}, map[string]int{v1alpha1.ReasonHealthy: 0}
	exported := sets.New[store.Shape]()
	for shape, sample := range mirrors.Samples() {
		targets[sample.Reason(v1alpha1.ConditionTargetWritten)] += sample.Count
		health[sample.Reason(v1alpha1.ConditionHealthy)] += sample.Count
		if exports[sample.Label(v1alpha1.LabelDefinition)] != nil {
			exported.Insert(shape)
		}
	}
	for o := range mirrors.WithShapes(exported) {
		e := exports[o.Label(v1alpha1.LabelDefinition)]
		e.mirrors = append(e.mirrors, o)
	}
	for m, byReason := range map[*metric]map[string]int{targetsGauge: targets, healthGauge: health} {
		delete(byReason, "")
		for reason, count := range byReason {
			set(m, float64(count), reason)
		}
	}

	// The smallest go first, and each gets an equal share of what is left. So one large entry silences no other.
	sorted := slices.SortedFunc(maps.Values(exports), func(a, b *export) int { return a.series() - b.series() })
	left, dropped := maxMirrorSeries, 0
	for i, e := range sorted {
		dropped += e.series()
		e.mirrors = e.mirrors[:min(len(e.mirrors), left/(len(sorted)-i)/e.seriesPerMirror())]
		left, dropped = left-e.series(), dropped-e.series()
		for _, o := range e.mirrors {
			e.collect(set, o)
		}
	}
	set(droppedGauge, float64(dropped))
}

func (e *export) collect(set setFloatFunc, o *store.Object) {
	namespace, name := naming.SplitKey(o.Key())
	remote := o.Label(v1alpha1.LabelCluster)
	set(syncedGauge, float64(oneIf(o.Label(v1alpha1.LabelSynced) == "true")), namespace, name, remote)
	if e.HealthCheck != nil {
		set(healthyGauge, float64(oneIf(o.Label(v1alpha1.LabelHealthy) == "true")), namespace, name, remote)
	}
	for _, field := range e.Metrics.Fields {
		if value, isNumber := numberOf(o.Fields().Value().At(field)); isNumber {
			set(fieldGauge, value, namespace, name, remote, field)
		}
	}
}

func numberOf(value payload.Value) (float64, bool) {
	switch value.Kind() {
	case 't', 'f':
		return float64(oneIf(value.Kind() == 't')), true
	case '"':
		if at, err := time.Parse(time.RFC3339, value.Text()); err == nil {
			return float64(at.Unix()), true
		}
		return store.ParseNumber(value.Text())
	default:
		return store.ParseNumber(string(value))
	}
}
