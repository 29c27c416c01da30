package registry

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	metainternalscheme "k8s.io/apimachinery/pkg/apis/meta/internalversion/scheme"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/handlers"
	"k8s.io/apiserver/pkg/endpoints/handlers/negotiation"
	"k8s.io/apiserver/pkg/endpoints/handlers/responsewriters"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/streaming/pkg/httpstream/wsstream"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// view is what a response shows of each object.
type view int

const (
	wholeView view = iota
	metadataView
	tableView
)

// format is the form of one response. In the zero format the generic server converts whole objects as it sees fit.
type format struct {
	// direct is set if this package writes the view. The generic server would build all of it in memory first.
	direct bool
	view   view
	// metaVersion is the apiVersion of a table or of metadata.
	metaVersion string
	include     metav1.IncludeObjectPolicy
	// reformatted is set for YAML and indented JSON.
	reformatted bool
	// forCopy is set for a watch with CopyHeader.
	forCopy bool
}

type formatKey struct{}

func formatFrom(ctx context.Context) format {
	f, _ := ctx.Value(formatKey{}).(format)
	return f
}

// WithFormat tells the RESTs behind next which form each response takes, which the generic server does not.
// For a view that they write themselves, it has the generic server believe that plain objects were asked for.
// It also refuses a field selector that is not supported.
func WithFormat(next http.Handler, serializer runtime.NegotiatedSerializer) http.Handler {
	restrictions := &handlers.RequestScope{TableConvertor: &REST{}}
	return http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		info, _ := request.RequestInfoFrom(in.Context())
		if !info.IsResourceRequest || info.APIGroup != v1alpha1.GroupName {
			next.ServeHTTP(w, in)
			return
		}
		if refusal := checkSelectorOf(in, info.Resource); refusal != nil {
			responsewriters.ErrorNegotiated(refusal, serializer, v1alpha1.SchemeGroupVersion, w, in)
			return
		}
		options, encoding, err := negotiation.NegotiateOutputMediaType(in, serializer, restrictions)
		if err != nil {
			next.ServeHTTP(w, in) // It gives the same error.
			return
		}
		f := format{
			direct: true, forCopy: in.Header.Get(CopyHeader) != "",
			reformatted: encoding.MediaType != runtime.ContentTypeJSON ||
				encoding.Serializer.Identifier() != options.Accepted.Serializer.Identifier(),
		}
		if options.Convert != nil {
			f.metaVersion = options.Convert.GroupVersion().String()
			f.chooseView(in, info.Verb, options.Convert.Kind, restrictions)
		}
		if info.Verb == "watch" && wsstream.IsWebSocketRequest(in) {
			f.direct = false
		}
		in = in.WithContext(context.WithValue(in.Context(), formatKey{}, f))
		if f.direct && f.view != wholeView && info.Verb != "watch" {
			in.Header = in.Header.Clone()
			in.Header.Set("Accept", encoding.MediaType)
			if options.Pretty {
				in.Header.Set("Accept", encoding.MediaType+";pretty=1")
			}
		}
		next.ServeHTTP(w, in)
	})
}

// chooseView leaves to the generic server what it refuses, and what it does in little memory.
func (f *format) chooseView(in *http.Request, verb, kind string, restrictions negotiation.EndpointRestrictions) {
	switch kind {
	case "Table":
		f.view = tableView
		f.include = cmp.Or(metav1.IncludeObjectPolicy(in.URL.Query().Get("includeObject")), metav1.IncludeMetadata)
		f.direct = verb != "watch" && slices.Contains(
			[]metav1.IncludeObjectPolicy{metav1.IncludeNone, metav1.IncludeMetadata, metav1.IncludeObject}, f.include)
	case "PartialObjectMetadataList":
		// Metadata may also be sent as protobuf, which clients decode much faster.
		_, encoding, err := negotiation.NegotiateOutputMediaType(in, metainternalscheme.Codecs, restrictions)
		f.view, f.direct = metadataView, verb == "list" && err == nil && encoding.MediaType != runtime.ContentTypeProtobuf
	default:
		f.view, f.direct = metadataView, verb == "watch"
	}
}

// showsData reports whether the response has status.data.
func (f *format) showsData() bool { return f.view == wholeView || f.include == metav1.IncludeObject }
