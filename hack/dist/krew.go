package main

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// krewManifest is a Plugin of krew.googlecontainertools.github.com/v1alpha2.
type krewManifest struct {
	metav1.TypeMeta
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Version          string         `json:"version"`
		ShortDescription string         `json:"shortDescription"`
		Description      string         `json:"description"`
		Caveats          string         `json:"caveats"`
		Platforms        []krewPlatform `json:"platforms"`
	} `json:"spec"`
}

type krewPlatform struct {
	Selector metav1.LabelSelector `json:"selector"`
	URI      string               `json:"uri"`
	SHA256   string               `json:"sha256"`
	Bin      string               `json:"bin"`
}

func newKrewManifest(version string) *krewManifest {
	m := &krewManifest{
		TypeMeta: metav1.TypeMeta{APIVersion: "krew.googlecontainertools.github.com/v1alpha2", Kind: "Plugin"},
		Metadata: metav1.ObjectMeta{Name: "mirror"},
	}
	m.Spec.Version, m.Spec.ShortDescription = version, "Join clusters to InputMirror, and gate releases"
	m.Spec.Description = "Connects clusters to an InputMirror server, checks its configuration,\n" +
		"and waits until a release is healthy on every cluster.\n"
	m.Spec.Caveats = "For shell completion, copy this file to a directory on your PATH:\n" +
		"  ${KREW_ROOT:-$HOME/.krew}/store/mirror/" + version + "/kubectl_complete-mirror\n"
	return m
}

func (m *krewManifest) add(system, architecture, uri, checksum string) {
	selector := metav1.LabelSelector{MatchLabels: map[string]string{"os": system, "arch": architecture}}
	m.Spec.Platforms = append(m.Spec.Platforms, krewPlatform{selector, uri, checksum, program})
}
