package replica

import (
	"encoding/json"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apiserver/pkg/endpoints/request"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/gate"
	"example.io/inputmirror/pkg/internal/serve/readers"
	"example.io/inputmirror/pkg/registry"
)

func asksForTally(in *http.Request, info *request.RequestInfo) bool {
	return info.Verb == "list" && info.Resource == v1alpha1.ResourceInputMirrors && gate.IsAsked(in.URL.Query())
}

func (r *Replica) serveTally(
	w http.ResponseWriter, in *http.Request, info *request.RequestInfo,
) *apierrors.StatusError {
	query := in.URL.Query()
	picks, err := selectionOf(info.Namespace, query)
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	wanted, err := registry.InputMirrors.ParseSelector(query.Get(gate.Parameter))
	if err != nil {
		return apierrors.NewBadRequest(err.Error())
	}
	writer := r.servingWriter()
	if writer == nil {
		return errNotServing
	}
	job := readers.From(in.Context()).NewJob(in.Context())
	tally := writer.Tally(picks.Within(job), query[gate.NameParameter], wanted)
	if job.End(); job.Err() != nil {
		return apierrors.NewTimeoutError("the count did not end in time", 0)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(tally) // It fails only if the client has gone.
	return nil
}
