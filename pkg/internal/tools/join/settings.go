package join

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"
)

// Settings are kept from one run to the next, unless they are given again.
type Settings struct {
	Labels map[string]string `json:"labels,omitempty"`
	Agent  *bool             `json:"agent,omitempty"`
	// Server and HostServer are the addresses for Pods, where those differ from the contexts'.
	Server     *string `json:"server,omitempty"`
	HostServer *string `json:"hostServer,omitempty"`
	Image      *string `json:"image,omitempty"`
	// ImagePullSecret is the name of one in the agent's namespace.
	ImagePullSecret *string `json:"imagePullSecret,omitempty"`
	// ClusterRole is bound on the remote in place of the least rights.
	ClusterRole *string `json:"clusterRole,omitempty"`
	// ProxyURL may hold a password, so it is kept only in the Secret. So is Authority, which is PEM.
	ProxyURL  *string `json:"-"`
	Authority *[]byte `json:"-"`
	// HasOwnAuthority says that the Secret's was given as Authority.
	HasOwnAuthority bool `json:"hasOwnAuthority,omitempty"`
}

func (s Settings) over(earlier Settings) Settings {
	if s.Labels == nil {
		s.Labels = earlier.Labels
	}
	s.Agent, s.ClusterRole = cmp.Or(s.Agent, earlier.Agent), cmp.Or(s.ClusterRole, earlier.ClusterRole)
	s.Server, s.HostServer = cmp.Or(s.Server, earlier.Server), cmp.Or(s.HostServer, earlier.HostServer)
	s.Image, s.ImagePullSecret = cmp.Or(s.Image, earlier.Image), cmp.Or(s.ImagePullSecret, earlier.ImagePullSecret)
	s.HasOwnAuthority = earlier.HasOwnAuthority && s.hasAgent() == earlier.hasAgent()
	return s
}

func (s Settings) hasAgent() bool { return s.Agent != nil && *s.Agent }

// unusedFlags returns those that were given and are for the other way to connect.
func (s Settings) unusedFlags(hasAgent bool) []string {
	other := map[string]*string{"--host-server": s.HostServer, "--image": s.Image,
		"--image-pull-secret": s.ImagePullSecret}
	if hasAgent {
		other = map[string]*string{"--server": s.Server}
	}
	maps.DeleteFunc(other, func(_ string, value *string) bool { return ptr.Deref(value, "") == "" })
	return slices.Sorted(maps.Keys(other))
}
