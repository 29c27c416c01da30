package config

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	header = "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\n"
	east   = "clusters:\n- {name: east, kubeconfig: east.kubeconfig}\n"
	source = "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, name: a}"
	clean  = header + east + "mirrors:\n- name: a\n  namespace: team\n  clusters: [east]\n  " + source + "\n"
)

func parse(contents ...string) (*Configuration, error) { return parseWith(Options{}, contents...) }

func parseWith(options Options, contents ...string) (*Configuration, error) {
	var files []File
	for i, content := range contents {
		files = append(files, File{Name: fmt.Sprintf("f%d.yaml", i), Directory: "/etc/mirror", Content: []byte(content)})
	}
	return Parse(files, options)
}

func withEntries(entries ...string) string {
	return header + east + "mirrors:\n- {" + strings.Join(entries, "}\n- {") + "}\n"
}

func TestFilesAsPeopleSaveThemReadLikeACleanOne(t *testing.T) {
	want, err := parse(clean)
	require.NoError(t, err)
	assert.Equal(t, "/etc/mirror/east.kubeconfig", want.Clusters[0].Kubeconfig)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	clusters, mirrors, _ := strings.Cut(clean, "mirrors:")

	for name, files := range map[string][]string{
		"CRLF":            {strings.ReplaceAll(clean, "\n", "\r\n")},
		"BOM":             {"\ufeff" + clean},
		"UTF-16":          {utf16},
		"empty documents": {"---\n# nothing\n---\n" + clean + "...\n---\n"},
		"two documents":   {header + "mirrors:" + mirrors + "---\n" + clusters},
		"two files":       {header + "mirrors:" + mirrors, "# off for now\n", clusters},
		"defaults": {withEntries("name: a, namespace: team, clusters: [{name: east, apiVersion: v1}], " +
			"fallbackPolicy: IfNotFound, optional: false, projection: {}, labels: null, " + source)},
		"merge key": {withEntries("<<: {name: overridden, namespace: team}, name: a, clusters: [east], " + source)},
		"JSON with tabs": {`{` + "\n\t" + `"apiVersion": "config.mirror.example.io\/v1alpha1",
			"kind": "MirrorConfiguration",
			"clusters": [{"name": "east", "kubeconfig": "east.kubeconfig"}],
			"mirrors": [{"name": "a", "namespace": "team", "clusters": ["east"],
			"sourceResource": {"apiVersion": "v1", "kind": "ConfigMap", "namespace": "apps", "name": "a"}}]}`},
	} {
		got, err := parse(files...)
		if assert.NoError(t, err, name) {
			got.Documents, got.Size = want.Documents, want.Size
			assert.Equal(t, want, got, name)
			assert.Equal(t, want.Mirrors[0].Digest(), got.Mirrors[0].Digest(), name)
		}
	}
}

func TestTextStaysAsItIsWritten(t *testing.T) {
	got, err := parse(withEntries("name: no, namespace: 007, labels: {version: 1.10, on: true}, " +
		"clusters: [east], " + source))
	require.NoError(t, err)
	assert.Equal(t, "007/no", got.Mirrors[0].ID())
	assert.Equal(t, map[string]string{"version": "1.10", "on": "true"}, got.Mirrors[0].Labels)
}

func TestEveryErrorComesAtOnceWithItsPlace(t *testing.T) {
	_, err := parse(header+`clusters:
- name: East
  kubeconfig: [a]
mirrors:
- name: a
  namespace: team
  optional: maybe
  clusters: [west]
  sourceResource:
    group: apps
    kind: Deployment
    name: a
`, "kind: Other\n")
	require.Error(t, err)
	var places []string
	for line := range strings.Lines(err.Error()) {
		places = append(places, strings.Join(strings.SplitN(line, ": ", 3)[:2], " "))
	}
	assert.Equal(t, []string{
		"f0.yaml:4 clusters[0].name",
		"f0.yaml:4 clusters[0]",
		"f0.yaml:5 clusters[0].kubeconfig",
		"f0.yaml:9 mirrors[0].optional",
		"f0.yaml:10 mirrors[0].clusters[0]",
		"f0.yaml:11 mirrors[0].sourceResource.apiVersion",
		"f0.yaml:12 mirrors[0].sourceResource.group",
		"f1.yaml:1 apiVersion",
		"f1.yaml:1 kind",
	}, places)
}

func TestASlipIsNamedWithItsCure(t *testing.T) {
	const named = "name: a, namespace: team, clusters: [east], "
	const selected = "sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, selector: {}}"
	projected := func(projection string) string { return withEntries(named + source + ", projection: " + projection) }
	annotated := func(pair string) string {
		return withEntries(named + source + ", target: {kind: ConfigMap, annotations: {" + pair + "}}")
	}
	bomb := header + "mirrors:\n- &a0 {name: a}\n"
	for i := range 30 {
		bomb += fmt.Sprintf("- &a%d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	for _, test := range []struct{ want, content string }{
		{"a\ufffd[31m\ufffdb: Forbidden", header + `"a\e[31m\nb": 1`},
		{"the file is empty", " \r\n"},
		{"only comments", "# nothing\n"},
		{"f0.yaml:4: not valid YAML", header + "clusters:\n\t- name: a\n"},
		{`a lone * must be quoted`, header + "clusterDiscovery:\n- namespaces:\n  - *\n"},
		{"must be a map with apiVersion", "- a\n"},
		{"aliases expand the file too far", bomb},
		{"nested more than 32 deep", header + "mirrors:\n- &a {<<: *a}\n"},
		{"mirrors: Forbidden: is given twice", header + "mirrors: []\nmirrors: []\n"},
		{`did you mean "dataOnly"?`, withEntries(named + source + ", dataonly: true")},
		{"together as apiVersion", withEntries(named + "sourceResource: {version: v1, kind: ConfigMap, name: a}")},
		{"allowSecret: Required",
			withEntries(named + "sourceResource: {apiVersion: v1, kind: Secret, namespace: a, name: a}")},
		{"can read its values",
			withEntries("name: a, namespace: t, clusters: [{name: east, apiVersion: v1}], " +
				"sourceResource: {apiVersion: a.io/v1, kind: Secret, name: a}")},
		{`such as "ConfigMap"`, withEntries(named + "sourceResource: {apiVersion: v1, kind: configmaps, name: a}")},
		{"first declared at mirrors[0] (f0", withEntries(named+source, named+source)},
		{"first declared at clusters[0] (f0", header + east + "---\n" + header + east},
		{"there are east", withEntries("name: a, namespace: team, clusters: [eats], " + source)},
		{"must be a whole step", projected(`{exclude: ["/spec/port*/name"]}`)},
		{`"/metadata/labels/example.io~1tier"`, projected("{include: [/metadata/labels/example.io/tier]}")},
		{"must be a JSON Pointer", projected("{exclude: [.spec.size]}")},
		{"include: Required value", projected("{include: []}")},
		{"remove include to show", projected("{include: }")},
		{"has an empty step", projected("{exclude: [/status/]}")},
		{"no mirror holds this field", projected("{require: [/metadata/managedFields/0]}")},
		{"the server owns the keys", withEntries(named + source + ", copyLabels: [mirror.example.io/synced]")},
		{"must be written as one of", withEntries(`name: "${cluster}", namespace: team, clusters: [east], ` + source)},
		{"must be separated by a dot", withEntries("name: $(cluster)-$(name), namespace: team, clusters: [east], " + source)},
		{"a selector needs $(name)", withEntries(named + selected)},
		{"a clusterSelector needs $(cluster)", withEntries("name: a, namespace: team, clusterSelector: {}, " + source)},
		{`"*" needs $(namespace)`,
			withEntries(named + `sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: "*", name: a}`)},
		{"this cluster has no Secret", withEntries("name: a, namespace: $(clusterNamespace), clusters: [east], " + source)},
		{"could render the same name",
			withEntries("name: a-$(name), namespace: team, clusters: [east], "+selected,
				"name: $(name)-b, namespace: team, clusters: [east], "+selected)},
		{"every Secret in the namespaces", header + "clusterDiscovery: [{format: Kubeconfig, namespaces: [a]}]\n"},
		{"cannot be given with a namespace", withEntries(named + source + ", namespaceSelector: {}")},
		{"namespaceSelector.matchLabels",
			withEntries("name: a, namespaceSelector: {matchLabels: {'a b': c}}, clusters: [east], " + source)},
		{"first declared at mirrors[0] (f0", withEntries("name: a, namespaceSelector: {}, clusters: [east], "+source,
			"name: a, namespaceSelector: {}, clusters: [east], "+source)},
		{"is not one of the entry's fields", withEntries(named + source + ", metrics: {fields: [size]}")},
		{"is listed twice", withEntries(named + source + ", fields: {a: '1'}, metrics: {fields: [a, a]}")},
		{"the server owns the keys", annotated("mirror.example.io/revision: a")},
		{"how another tool tracks", annotated("meta.helm.sh/release-name: a")},
		{"how another tool tracks", annotated("argocd.argoproj.io/tracking-id: a")},
		{"8192 bytes", annotated("a: " + strings.Repeat("x", 9000))},
		{"not its content", header + "clusters:\n- name: a\n  kubeconfig: |\n    token: hunter2\n"},
	} {
		_, err := parse(test.content)
		if assert.ErrorContains(t, err, test.want) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestTemplatesThatCannotMeetAreAccepted(t *testing.T) {
	_, err := parse(header + `clusters: [{name: east, host: true}, {name: west, host: true}]
mirrors:
- {name: $(cluster).ca, namespace: team, clusters: [east], ` + source + `}
- {name: $(cluster).ca, namespace: team, clusters: [west], ` + source + `}
- {name: east.ca, namespace: team, clusters: [west], ` + source + `}
- {name: $(cluster), namespace: team, clusterSelector: {}, ` + source + `}
`)
	assert.NoError(t, err)
}

func TestTheDefinitionDigestFollowsItsDocumentedRecipe(t *testing.T) {
	got, err := parse(withEntries(`name: a, namespace: team, annotations: {url: "a?b&c"}, ` +
		`optional: false, clusters: [east], ` + source))
	require.NoError(t, err)
	sum := sha256.Sum256([]byte(`{"annotations":{"url":"a?b\u0026c"},"clusters":["east"],"name":"a","namespace":"team",` +
		`"sourceResource":{"apiVersion":"v1","kind":"ConfigMap","name":"a","namespace":"apps"}}`))
	assert.Equal(t, fmt.Sprintf("%x", sum[:16]), got.Mirrors[0].Digest())
}

func TestAUnitAloneMayListClustersThatItDoesNotDeclare(t *testing.T) {
	listing := func(cluster string) string {
		return withEntries("name: a, namespace: team, clusters: [" + cluster + "], " + source)
	}
	for _, cluster := range []string{"west", "west.fleet"} {
		_, err := parseWith(Options{Alone: true}, listing(cluster))
		assert.NoError(t, err)
		_, err = parse(listing(cluster))
		assert.ErrorContains(t, err, "no such cluster")
	}
	for _, cluster := range []string{"West", "west.", "a.b.c", `""`} {
		_, err := parseWith(Options{Alone: true}, listing(cluster))
		assert.ErrorContains(t, err, "must be a DNS label", cluster)
	}
}

func TestAUnitAloneMayHoldOnlyComments(t *testing.T) {
	got, err := parseWith(Options{Alone: true}, "# off\n")
	require.NoError(t, err)
	assert.Equal(t, &Configuration{APIVersion: APIVersion, Kind: Kind, Size: 6}, got)
	_, err = parseWith(Options{Alone: true}, "")
	assert.ErrorContains(t, err, "the file is empty")
}

func TestDocumentsAndSizeAreCountedAndAreNoFields(t *testing.T) {
	got, err := parse(clean, header+"---\n"+header)
	require.NoError(t, err)
	assert.Equal(t, 3, got.Documents)
	assert.EqualValues(t, len(clean)+2*len(header)+4, got.Size)
	_, err = parseWith(Options{MaxBytes: int64(len(clean))}, clean, header)
	assert.ErrorAs(t, err, &TooLargeError{})
	_, err = parse(header + `"-": 1`)
	assert.ErrorContains(t, err, "unknown field; the fields here are apiVersion,")
}
