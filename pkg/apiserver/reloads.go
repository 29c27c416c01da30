package apiserver

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/plan"
	"example.io/inputmirror/pkg/internal/read/inputs"
)

const maxEventBytes = 1024

// reloadReporter shows the outcome of each new version of a unit in the log, a metric, and an Event on its ConfigMap.
type reloadReporter struct {
	total  *metrics.CounterVec
	events record.EventRecorder
}

func newReloadReporter() *reloadReporter {
	r := &reloadReporter{total: metrics.NewCounterVec(&metrics.CounterOpts{
		Name: "mirror_config_reloads_total", Help: "Files or ConfigMaps that were read, by result: success or failure.",
	}, []string{"result"})}
	legacyregistry.MustRegister(r.total)
	r.total.WithLabelValues("failure").Add(0)
	return r
}

func (r *reloadReporter) sendEventsTo(ctx context.Context, host kubernetes.Interface) {
	broadcaster := record.NewBroadcaster(record.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: host.CoreV1().Events("")})
	r.events = broadcaster.NewRecorder(scheme.Scheme, corev1.EventSource{Component: serverName})
}

func (r *reloadReporter) report(reload inputs.Reload) {
	switch {
	case reload.Err == nil:
		r.total.WithLabelValues("success").Inc()
		klog.InfoS("The configuration is loaded", "unit", reload.Unit)
	case inputs.IsUnconfigured(reload.Err):
		klog.InfoS("There is no configuration yet", "cause", reload.Err)
	default:
		r.total.WithLabelValues("failure").Inc()
		klog.ErrorS(reload.Err,
			"The configuration is rejected; its last good version, if any, stays in use", "unit", reload.Unit)
		r.sendEvent(&reload.Object, reload.Err.Error())
	}
}

func (r *reloadReporter) reportProblems(unit plan.Unit, problems string) {
	klog.ErrorS(errors.New(problems), "A part of the configuration is left out", "unit", unit.Name)
	r.sendEvent(&unit.Object, problems)
}

func (r *reloadReporter) sendEvent(configMap *corev1.ObjectReference, message string) {
	if configMap.Name != "" {
		r.events.Event(configMap, corev1.EventTypeWarning, "InvalidConfiguration", text.Cut(message, maxEventBytes))
	}
}
