package registry

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"

	"example.io/inputmirror/pkg/internal/store"
)

const (
	maxSelectorTerms, maxSelectorBytes = 32, 4 << 10

	selectorForms = "a field selector has terms joined by commas: KEY=VALUE, KEY!=VALUE, KEY*=TEXT (contains), " +
		"and KEY>=VALUE or KEY<=VALUE with a number or an RFC 3339 time"
)

// AddFieldSelectors makes scheme pass every field selector. WithFormat has checked it, and can say more.
func (k *Kind) AddFieldSelectors(scheme *runtime.Scheme) error {
	return scheme.AddFieldLabelConversionFunc(k.gvk,
		func(field, value string) (string, string, error) { return field, value, nil })
}

// checkSelectorOf returns nil for a request whose field selector its resource supports.
func checkSelectorOf(in *http.Request, resource string) *apierrors.StatusError {
	for _, kind := range []*Kind{InputMirrors, MirrorClusters} {
		if kind.Resource != resource || in.URL.RawQuery == "" {
			continue
		}
		if _, err := kind.ParseSelector(in.URL.Query().Get("fieldSelector")); err != nil {
			return apierrors.NewBadRequest(err.Error())
		}
	}
	return nil
}

// ParseSelector refuses a field selector that the kind does not support, since that would find nothing.
func (k *Kind) ParseSelector(text string) (fields.Selector, error) {
	if len(text) > maxSelectorBytes {
		return nil, fmt.Errorf("a field selector may have at most %d bytes", maxSelectorBytes)
	}
	selector, err := fields.ParseSelector(text)
	if err != nil {
		return nil, fmt.Errorf("the field selector %q is invalid; %s", text, selectorForms)
	}
	terms := selector.Requirements()
	if len(terms) > maxSelectorTerms {
		return nil, fmt.Errorf("a field selector may have at most %d terms", maxSelectorTerms)
	}
	for _, r := range terms {
		if err := k.checkTerm(store.TermOf(r)); err != nil {
			return nil, fmt.Errorf("field label not supported: %q: %w; %s", r.Field, err, selectorForms)
		}
	}
	return selector, nil
}

func (k *Kind) checkTerm(term store.Term) error {
	key := term.Key
	supported := append([]string{"metadata.name", "metadata.namespace"}, k.selectableFields...)
	hasPath := func(prefix string) bool { return len(key) > len(prefix) && strings.HasPrefix(key, prefix) }
	switch {
	case strings.ContainsAny(key, "[]") || strings.Contains(key+".", ".*.") || hasPath(store.DataPrefix) &&
		term.Operator == store.Contains && strings.HasSuffix(key, "."):
		return errors.New("leave the index out, since any element matches")
	case strings.ContainsAny(key, "\"'`(){} \t\\"):
		return errors.New(`a key has no quotes, brackets or spaces; write a name with dots as it is, or with \. for each`)
	case strings.TrimRight(key, "<>*~^$!?") != key:
		return errors.New("there is no such operator")
	case !slices.Contains(supported, key) && !slices.ContainsFunc(k.selectablePrefixes, hasPath):
		return fmt.Errorf("use one of %v", slices.Concat(supported, k.selectablePrefixes))
	default:
		return term.Check()
	}
}
