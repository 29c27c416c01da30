package store

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/model/naming"
	"example.io/inputmirror/pkg/internal/model/payload"
)

func encodeMirror(m *v1alpha1.InputMirror) *Object {
	return NewObject(naming.Key(m.Namespace, m.Name), &m.ObjectMeta, &m.Spec, &m.Status, payload.Payload{})
}

func TestATemplateGivesAnyTextBack(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 0))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	name := func() string { return pick("a", "team-a", "a-longer-name") }
	text := func() string {
		return pick("", name(), "\x01\x82", `":"`, `\`, `"name":"x`, `],"generation":1}`, `,"annotations":{`, "é<\u2028")
	}
	for range 3000 {
		m := &v1alpha1.InputMirror{
			ObjectMeta: metav1.ObjectMeta{Namespace: pick("", name()), Name: name(), UID: types.UID(text()), Generation: 2},
			Spec: v1alpha1.InputMirrorSpec{
				SourceResource: v1alpha1.SourceResource{Namespace: text(), Name: text(), Filter: text()},
				Clusters:       []v1alpha1.ClusterReference{{Name: text()}, {Name: text()}},
				Fields:         map[string]string{pick("name", "uid", "a"): text()},
			},
			Status: v1alpha1.InputMirrorStatus{Revision: text(), Origin: &v1alpha1.Origin{
				UID: types.UID(text()), Generation: random.Int64N(3), ResourceVersion: text(),
			}},
		}
		m.Labels = map[string]string{v1alpha1.LabelRevision: name(), v1alpha1.LabelSynced: "true"}
		for i := range []int{0, 3, 2 * maxValues}[random.IntN(3)] {
			m.Labels[fmt.Sprint(pick("name", "z"), i)] = pick("", name(), fmt.Sprint("value-", i))
		}
		if random.IntN(2) == 0 {
			m.Annotations = map[string]string{pick("name", "labels"): text()}
		}
		object := encodeMirror(m)
		want, err := json.Marshal(m)
		require.NoError(t, err)
		object.withText(func(got []byte) { require.Equal(t, string(want), string(got)) })
		for key, value := range m.Labels {
			require.Equal(t, value, object.Label(key))
		}
		m.Annotations = nil
		require.True(t, encodeMirror(m).sameContent(object.withoutContent()))
	}
}

func TestTheMirrorsOfAnEntryShareATemplate(t *testing.T) {
	numbered := func(i int64) *Object {
		own, created := func(what string) string { return fmt.Sprint(what, "-", i) }, metav1.Unix(i, 0)
		return encodeMirror(&v1alpha1.InputMirror{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: own("team"), Name: own("east.web"), UID: types.UID(own("uid")), CreationTimestamp: created,
				Labels:      map[string]string{"app": own("app"), "tier": "app-1", v1alpha1.LabelRevision: own("revision")},
				Annotations: map[string]string{"note": own("note")},
			},
			Spec: v1alpha1.InputMirrorSpec{
				SourceResource: v1alpha1.SourceResource{Namespace: own("team"), Name: own("web")},
				Clusters:       []v1alpha1.ClusterReference{{Name: "east"}},
				Fields:         map[string]string{"name": "an expression"},
				Target:         &v1alpha1.Target{Name: own("target")},
			},
			Status: v1alpha1.InputMirrorStatus{
				Revision: own("revision"), LastChangeTime: &created,
				Origin: &v1alpha1.Origin{UID: types.UID(own("source")), Generation: i, ResourceVersion: own("version")},
			},
		})
	}
	assert.Equal(t, numbered(1).Shape(), numbered(22).Shape())
	assert.NotContains(t, numbered(1).values, "east")
	assert.NotContains(t, numbered(1).values, "team")
	assert.NotContains(t, numbered(1).values, "expression")
}
