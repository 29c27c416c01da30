package v1alpha1

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"example.io/inputmirror/pkg/client/clientset/versioned/scheme"
)

const (
	mirrorType = `"apiVersion":"mirror.example.io/v1alpha1","kind":"InputMirror`
	expired    = `{"apiVersion":"v1","kind":"Status","status":"Failure","reason":"Expired","code":410}`
)

func mirrorText(data string) string {
	return `{` + mirrorType + `","metadata":{"name":"a","Name":"b","generation":3,"labels":{"k":"\u00e9` + "\xff" + `"},
 "creationTimestamp":"2030-01-02T03:04:05Z"},"later":[1],"spec":{"clusters":[],"optional":false,"optional":true,
 "healthCheck":{},"projection":null,"sourceResource":{"alternateVersions":null}},
 "status":{"fields":null,"data":` + data +
		`,"clusters":{"total":2,"healthy":0},"conditions":[{"type":"Synced","lastTransitionTime":null}]}}`
}

// clientsOf returns this package's client and one with the stock decoder, for a server that always sends body.
func clientsOf(t *testing.T, body string) (quick, stock InputMirrorInterface) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", runtime.ContentTypeJSON)
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	config := &rest.Config{Host: server.URL}
	quick = NewForConfigOrDie(config).InputMirrors("ns")
	setConfigDefaults(config)
	config.NegotiatedSerializer = scheme.Codecs.WithoutConversion()
	client, err := rest.RESTClientFor(config)
	require.NoError(t, err)
	return quick, New(client).InputMirrors("ns")
}

func TestGetsAndListsAreDecodedAsByTheStockClient(t *testing.T) {
	mirror := mirrorText(`{"n": 9007199254740993, "s":"<\n>"}`)
	quick, stock := clientsOf(t, mirror)
	got, err := quick.Get(t.Context(), "a", metav1.GetOptions{})
	require.NoError(t, err)
	want, err := stock.Get(t.Context(), "a", metav1.GetOptions{})
	require.NoError(t, err)
	assert.Equal(t, want, got)
	assert.True(t, json.Valid(got.Status.Data.Raw))

	items := mirror + "," + mirrorText("null")
	quick, stock = clientsOf(t, `{"items":[`+items+`],"metadata":{"continue":"c"},`+mirrorType+`List"}`)
	gotList, err := quick.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	wantList, err := stock.List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Equal(t, wantList, gotList)
	assert.Len(t, gotList.Items, 2)
}

func TestWhatIsNoListIsAnError(t *testing.T) {
	quick, _ := clientsOf(t, expired)
	_, err := quick.List(t.Context(), metav1.ListOptions{})
	assert.True(t, apierrors.IsResourceExpired(err), "%v", err)

	quick, _ = clientsOf(t, `{`+mirrorType+`List","items":[`+mirrorText("{}"))
	_, err = quick.List(t.Context(), metav1.ListOptions{})
	assert.ErrorContains(t, err, "unexpected end of JSON input")
}

func TestWatchesAreDecodedAsByTheStockClient(t *testing.T) {
	event := func(kind watch.EventType, object string) string {
		return fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object)
	}
	events := event(watch.Added, mirrorText(`"`+strings.Repeat("long", 1<<16)+`"`)) + "\n" +
		event(watch.Modified, mirrorText("{}")) + event(watch.Bookmark, `{`+mirrorType+`"}`) + event(watch.Error, expired)
	readAll := func(client InputMirrorInterface) (all []watch.Event) {
		watcher, err := client.Watch(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		for event := range watcher.ResultChan() {
			all = append(all, event)
		}
		return all
	}
	for name, ending := range map[string]string{"whole": "\n", "cut short": `{"type":"ADDED","obj`} {
		quick, stock := clientsOf(t, events+ending)
		got := readAll(quick)
		assert.Equal(t, readAll(stock), got, name)
		assert.Len(t, got, 4, name)
	}
}
