package target

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcore "k8s.io/client-go/kubernetes/typed/core/v1"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/text"
	"example.io/inputmirror/pkg/internal/model/mirror"
)

const (
	fieldManager    = "mirror-apiserver"
	maxMessageBytes = 1024
	bindingCure     = "bind the ClusterRole mirror-apiserver-targets to the server in this namespace"
)

// client reads and writes both kinds alike.
type client struct{ typedcore.CoreV1Interface }

func fromSecret(s *corev1.Secret, err error) (*object, error) {
	if err != nil {
		return nil, err
	}
	return &object{header{s.ObjectMeta, string(s.Type), s.Immutable}, content{Binary: s.Data}}, nil
}

func fromConfigMap(m *corev1.ConfigMap, err error) (*object, error) {
	if err != nil {
		return nil, err
	}
	return &object{header{m.ObjectMeta, "", m.Immutable}, content{m.Data, m.BinaryData}}, nil
}

func (c client) get(ctx context.Context, k key) (*object, error) {
	if k.kind == v1alpha1.TargetSecret {
		return fromSecret(c.Secrets(k.namespace).Get(ctx, k.name, metav1.GetOptions{}))
	}
	return fromConfigMap(c.ConfigMaps(k.namespace).Get(ctx, k.name, metav1.GetOptions{}))
}

// put creates the object, or replaces the very version that it names.
func (c client) put(ctx context.Context, k key, o *object, isDryRun bool) (*object, error) {
	create, update := metav1.CreateOptions{FieldManager: fieldManager}, metav1.UpdateOptions{FieldManager: fieldManager}
	if isDryRun {
		create.DryRun, update.DryRun = []string{metav1.DryRunAll}, []string{metav1.DryRunAll}
	}
	if k.kind == v1alpha1.TargetSecret {
		s := &corev1.Secret{ObjectMeta: o.ObjectMeta, Type: corev1.SecretType(o.Type), Immutable: o.Immutable, Data: o.Binary}
		if o.ResourceVersion == "" {
			return fromSecret(c.Secrets(k.namespace).Create(ctx, s, create))
		}
		return fromSecret(c.Secrets(k.namespace).Update(ctx, s, update))
	}
	m := &corev1.ConfigMap{ObjectMeta: o.ObjectMeta, Immutable: o.Immutable, Data: o.Text, BinaryData: o.Binary}
	if o.ResourceVersion == "" {
		return fromConfigMap(c.ConfigMaps(k.namespace).Create(ctx, m, create))
	}
	return fromConfigMap(c.ConfigMaps(k.namespace).Update(ctx, m, update))
}

// delete removes only the very version that was seen.
func (c client) delete(ctx context.Context, k key, seen *summary) error {
	options := metav1.DeleteOptions{
		Preconditions: &metav1.Preconditions{UID: &seen.UID, ResourceVersion: &seen.ResourceVersion},
	}
	if k.kind == v1alpha1.TargetSecret {
		return c.Secrets(k.namespace).Delete(ctx, k.name, options)
	}
	return c.ConfigMaps(k.namespace).Delete(ctx, k.name, options)
}

// isOutdated reports whether an error says only that the object is no longer as it was seen.
func isOutdated(err error, seen *summary) bool {
	return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || seen != nil && apierrors.IsNotFound(err)
}

var admissionDenial = regexp.MustCompile(
	`admission webhook ".*" denied the request|ValidatingAdmissionPolicy '.*' denied request`)

// isDeniedByAdmission goes by the message, since a webhook or a policy chooses its own status code.
func isDeniedByAdmission(err error) bool {
	return err != nil && admissionDenial.MatchString(err.Error())
}

// verdictOf explains a failed request.
func verdictOf(k key, err error) mirror.Verdict {
	if failed, isTransport := errors.AsType[*url.Error](err); isTransport {
		err = errors.New("the host does not answer " + failed.Op) // The rest differs from one attempt to the next.
	}
	cause := text.Cut(err.Error(), maxMessageBytes)
	reason := v1alpha1.ReasonInvalid
	switch {
	case isDeniedByAdmission(err):
		reason = v1alpha1.ReasonForbidden
	case apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause), apierrors.IsNotFound(err),
		errors.Is(err, errAltered),
		apierrors.IsBadRequest(err), apierrors.IsRequestEntityTooLargeError(err):
	case apierrors.IsInvalid(err):
		if strings.Contains(cause, "immutable") {
			cause += "; delete it to have it made anew"
		}
	case apierrors.IsForbidden(err):
		if reason = v1alpha1.ReasonForbidden; strings.Contains(cause, " cannot ") && strings.Contains(cause, "API group") {
			cause += "; " + bindingCure
		}
	default:
		reason = v1alpha1.ReasonPending
	}
	return mirror.Verdict{Reason: reason, Message: k.String() + " cannot be written: " + cause}
}
