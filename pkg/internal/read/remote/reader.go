package remote

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	// listTimeout is how long a list may send nothing. An API server gives itself 60 s to build a page.
	listTimeout = 70 * time.Second
	// oversizeRoom is how far past the limit an object is still read, so that it fails only its own mirror.
	oversizeRoom = 16 << 20
	// A list starts with a page of firstPageItems, and then asks for pages of about pageBytes.
	firstPageItems = 500
	maxPageItems   = 10000
	pageBytes      = 32 << 20

	acceptMetadata = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// reader makes the list and watch requests of one Query.
type reader struct {
	cluster  *Cluster
	session  *session
	resource Resource
	query    source.Query
	selector labels.Selector
	scanner  payload.Scanner
	// accept is empty, or acceptMetadata.
	accept string
	// wasWarned is set when another mirror server answers that its list may be incomplete.
	wasWarned bool
}

// metadataOnly returns a reader whose lists ask for metadata alone.
func (r reader) metadataOnly() *reader {
	r.accept = acceptMetadata
	return &r
}

func selectName(name string) string {
	return fields.OneTermEqualSelector("metadata.name", name).String()
}

// open completes a request with the query's path and selectors.
func (r *reader) open(ctx context.Context, verb string, partial request) (*stream, error) {
	if r.query.Name != "" {
		partial.query.Set("fieldSelector", selectName(r.query.Name))
	}
	if r.query.LabelSelector != "" {
		partial.query.Set("labelSelector", r.query.LabelSelector)
	}
	partial.path, partial.resource = r.resource.path(r.query.Namespace), r.resource.path("")
	body, err := r.session.open(ctx, partial)
	switch status := statusOf(err); {
	case status == http.StatusForbidden:
		return nil, forbiddenVerb(verb)
	case err != nil:
		return nil, err
	}
	r.wasWarned = r.wasWarned || r.query.Kind.IsMirror() && slices.ContainsFunc(body.warnings, func(text string) bool {
		return strings.Contains(text, v1alpha1.WarningIncomplete)
	})
	body.startDecoding(&r.scanner, r.scanner.MaxBytes+oversizeRoom, r.cluster.gates)
	return body, nil
}

func (r *reader) explain(err error) error {
	if errors.Is(err, errValueTooLarge) {
		return r.cluster.faultOf(source.TooLarge)
	}
	return err
}

// list reads every page, given the parameters of the first. It returns the list's version, if the API has versions.
func (r *reader) list(ctx context.Context, parameters url.Values, item func(*payload.Object) error) (string, error) {
	items, size, limit := 0, 0, firstPageItems
	for {
		page, err := r.listPage(ctx, parameters, func(object *payload.Object) error {
			items, size = items+1, size+object.Bytes
			return item(object)
		})
		if err != nil || page.Continue == "" {
			return page.ResourceVersion, err
		}
		if page.Continue == parameters.Get("continue") {
			return "", errNotKubernetes // A proxy that drops the query would have this loop for ever.
		}
		if items > 0 {
			limit = min(max(pageBytes/(size/items), 1), maxPageItems)
		}
		parameters = pageOf(limit, page.Continue)
	}
}

// pageOf asks for objects as they are now. It names no version, since an API server whose etcd was restored
// would accept one from its lost future.
func pageOf(limit int, token string) url.Values {
	parameters := url.Values{"limit": {strconv.Itoa(limit)}}
	if token != "" {
		parameters.Set("continue", token)
	}
	return parameters
}

func (r *reader) listPage(
	ctx context.Context, parameters url.Values, item func(*payload.Object) error,
) (metav1.ListMeta, error) {
	body, err := r.open(ctx, verbList, request{query: parameters, accept: r.accept, timeout: listTimeout})
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.close()
	body.idleTimeout, body.nextTurnAt = listTimeout, longListBytes
	metadata, err := body.readList(item)
	return metadata, r.explain(err)
}
