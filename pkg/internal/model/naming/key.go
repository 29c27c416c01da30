package naming

import (
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// Key returns the one string that stands for an object's namespace, which may be empty, and name.
// The roster and the records of targets store it.
func Key(namespace, name string) string {
	if namespace == "" && !strings.Contains(name, "/") { // A remote may send any name.
		return name
	}
	return namespace + "/" + name
}

// SplitKey undoes Key.
func SplitKey(key string) (namespace, name string) {
	if namespace, name, found := strings.Cut(key, "/"); found {
		return namespace, name
	}
	return "", key
}

// NameOf is SplitKey, as one value.
func NameOf(key string) (name types.NamespacedName) {
	name.Namespace, name.Name = SplitKey(key)
	return name
}
