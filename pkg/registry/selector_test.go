package registry

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

func TestEachOperatorOfASearch(t *testing.T) {
	spec := &v1alpha1.InputMirrorSpec{SourceResource: v1alpha1.SourceResource{Name: "checkout-1"}}
	object := store.NewObject("fleet/web", &metav1.ObjectMeta{Namespace: "fleet", Name: "web"}, spec,
		&v1alpha1.InputMirrorStatus{}, payload.New([]byte(
			`{"big":9007199254740993,"labels":{"example.io/tier":"web"},"ports":[{"port":80},{"port":443}],`+
				`"quoted":"12","share":0.5,"word":"Inf"}`))).
		WithFields(payload.New([]byte(`{"expires":"2030-01-31T12:00:00Z","images":["web:2@sha256:ab","a\u0026b"]}`)))
	for text, want := range map[string]bool{
		"status.data.ports.port>=443": true, "status.data.ports.port>=444": false, "status.data.ports.port<=9": false,
		"status.data.ports.port<=80": true, "status.data.share>=-1,status.data.share<=5e-1": true,
		"status.data.quoted>=9": true, "status.data.word>=0": false, "status.data.labels>=0": false,
		"status.data.big<=9007199254740992": false, "status.data.big>=9007199254740993": true,
		"status.fields.expires<=2030-01-31T13:00:00+01:00": true, "status.fields.expires<=2030-01-31T12:59:59+01:00": false,
		"status.fields.expires>=0": false, "status.data.quoted<=2030-01-31T00:00:00Z": false,
		"status.fields.images*=web:2": true, "status.fields.images*=&b": true, "status.fields.images*=images": false,
		"status.data.missing>=0": false, "status.data.missing<=0": false, "status.data.missing*=": false,
		"status.data.missing=": true, "status.data.missing!=x": true,
		`status.data.labels.example\.io/tier=web`: true, "status.data.labels.example.io/tier!=web": false,
		"metadata.name*=we": true, "spec.sourceResource.name*=out-": true, "spec.sourceResource.name*=web": false,
		"spec.sourceResource.namespace*=": false, "spec.sourceResource.name!=a,metadata.name=web": true,
	} {
		selector, err := InputMirrors.ParseSelector(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, store.Select("", nil, selector).Matches(object), text)
	}
}

func TestASearchThatCouldFindNothingIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"status.data.port>80": "KEY>=VALUE", "status.data.port in (80)": "KEY>=VALUE",
		"status.data.port>=many": "neither a number nor a time", "status.fields.expires<=2030-01-31": "2030-01-31T00:00:00Z",
		"status.data.port>=NaN": "neither a number", "status.data.port>!=1": "no such operator",
		"status.data.name~=web": "no such operator", "status.data.labels.'a.b'=c": "no quotes",
		"status.data.port >=1": "spaces", "status.data.ports[0].port=1": "leave the index out",
		"status.data.ports.*.port=1": "leave the index out", "status.data.ports.*=1": "leave the index out",
		"status.phase=a": "use one of", "status.data.=a": "use one of",
		strings.Repeat("status.data.a=b,", 33):       "at most 32 terms",
		"status.data.a=" + strings.Repeat("b", 4096): "4096 bytes",
	} {
		_, err := InputMirrors.ParseSelector(text)
		assert.ErrorContains(t, err, want, text)
	}
}
