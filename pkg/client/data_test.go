package client_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/client"
)

func mirrorOf(data string, status metav1.ConditionStatus, reason string) *v1alpha1.InputMirror {
	m := &v1alpha1.InputMirror{ObjectMeta: metav1.ObjectMeta{Namespace: "team-a", Name: "settings"}}
	if data != "" {
		m.Status.Data = &runtime.RawExtension{Raw: []byte(data)}
	}
	if reason != "" {
		m.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionSynced, Status: status, Reason: reason}}
	}
	return m
}

func TestDecodeTellsTheStatesApart(t *testing.T) {
	const blue = `{"data":{"color":"blue"}}`
	for _, test := range []struct {
		data   string
		status metav1.ConditionStatus
		reason string
		want   client.State
	}{
		{blue, "True", "Synced", client.Live},
		{blue, "False", "ClusterUnreachable", client.Stale},
		{blue, "False", "Forbidden", client.Stale},
		{blue, "Unknown", "Pending", client.Stale},
		{blue, "", "", client.Unchecked},
		{"", "False", "SourceNotFound", client.Absent},
		{"", "False", "FieldMissing", client.Unknown},
		{"", "False", "ClusterUnreachable", client.Unknown},
		{"", "False", "Forbidden", client.Unknown},
		{"", "False", "KindNotServed", client.Unknown},
		{"", "False", "ScopeMismatch", client.Unknown},
		{"", "Unknown", "Pending", client.Unknown},
		{"", "", "", client.Unknown},
	} {
		t.Run(string(test.want)+"/"+test.reason, func(t *testing.T) {
			got, state, err := client.Decode[corev1.ConfigMap](mirrorOf(test.data, test.status, test.reason))
			require.NoError(t, err)
			assert.Equal(t, test.want, state)
			if test.data == "" {
				assert.Nil(t, got)
			} else {
				assert.Equal(t, &corev1.ConfigMap{Data: map[string]string{"color": "blue"}}, got)
			}
		})
	}
}

func TestAnOptionalMirrorOfAKindThatNoClusterServesIsAbsent(t *testing.T) {
	m := mirrorOf("", "False", "KindNotServed")
	m.Status.Conditions = append(m.Status.Conditions,
		metav1.Condition{Type: "Ready", Status: "True", Reason: "OptionalAbsent"})
	assert.Equal(t, client.Absent, client.StateOf(m))
}

func TestDecodeKeepsLargeIntegers(t *testing.T) {
	got, _, err := client.Decode[unstructured.Unstructured](mirrorOf(`{"kind":"Counter","n":9007199254740993}`, "", ""))
	require.NoError(t, err)
	assert.Equal(t, int64(9007199254740993), got.Object["n"])
}

func TestDecodeReadsAnEmbeddedObject(t *testing.T) {
	want := &corev1.ConfigMap{Data: map[string]string{"color": "blue"}}
	got, _, err := client.Decode[corev1.ConfigMap](
		&v1alpha1.InputMirror{Status: v1alpha1.InputMirrorStatus{Data: &runtime.RawExtension{Object: want}}},
	)
	require.NoError(t, err)
	assert.Equal(t, want, got)
}

func TestDecodeNamesTheMirrorThatDoesNotFit(t *testing.T) {
	got, _, err := client.Decode[corev1.ConfigMap](mirrorOf(`{"data":[]}`, "", ""))
	assert.ErrorContains(t, err, "team-a/settings")
	assert.Nil(t, got)
}
