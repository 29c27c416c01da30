package config

import (
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Provider is who issues the token of an Identity.
type Provider string

// The providers.
const (
	ProviderServiceAccountToken Provider = "ServiceAccountToken"
	ProviderAWS                 Provider = "AWS"
	ProviderGCP                 Provider = "GCP"
	ProviderAzure               Provider = "Azure"
)

// Providers lists every Provider.
var Providers = []Provider{ProviderServiceAccountToken, ProviderAWS, ProviderGCP, ProviderAzure}

// Identity replaces a kubeconfig's user with a short-lived token of the server's own.
type Identity struct {
	// Who issues the token.
	Provider Provider `json:"provider"`
	// For ServiceAccountToken, the token's audience. The default is the cluster's server URL.
	Audience string `json:"audience,omitempty"`
	// For AWS, the name of the EKS cluster. The default is that in the kubeconfig or the Argo CD Secret.
	ClusterName string `json:"clusterName,omitempty"`
	// For AWS, the region. The default is that in the kubeconfig, then that in the server's address, then the Pod's.
	Region string `json:"region,omitempty"`
	// For AWS, the ARN of a role to assume. The default is that in the kubeconfig or the Argo CD Secret, if any.
	Role string `json:"role,omitempty"`
	// In discovery, the hosts that may get a token: CIDRs, or patterns in which "*" is any text, dots included.
	AllowedHosts []string `json:"allowedHosts,omitempty"`
	// In discovery with AWS, patterns of the roles that a Secret may name.
	AllowedRoles []string `json:"allowedRoles,omitempty"`
}

var (
	hostPattern = regexp.MustCompile(`^[A-Za-z0-9.*_-]+$`)
	// addressPattern is a hostPattern that is meant for IP addresses, so that 10.* is no way to 10.example.com.
	addressPattern = regexp.MustCompile(`^[0-9][0-9.*]*$`)
	rolePattern    = regexp.MustCompile(`^arn:[\w*-]+:iam::[0-9*]+:role/[\w+=,.@/*-]+$`)
	eksClusterName = regexp.MustCompile(`^[0-9A-Za-z][\w-]{0,99}$`)
	// A region becomes a part of a host name.
	awsRegion = regexp.MustCompile(`^[a-z]{2,4}(-[a-z]+)+-[0-9]+$`)
)

// AllowsHost reports whether a host, given without its port, matches allowedHosts. A name is never resolved.
func (i *Identity) AllowsHost(host string) bool {
	address, _ := netip.ParseAddr(host)
	return slices.ContainsFunc(i.AllowedHosts, func(allowed string) bool {
		if network, err := netip.ParsePrefix(allowed); err == nil {
			return network.Contains(address)
		}
		// The zone of an IPv6 address could be any text, such as the end of an allowed name.
		return hostPattern.MatchString(host) && (address.IsValid() || !addressPattern.MatchString(allowed)) &&
			matchesPattern(strings.ToLower(allowed), strings.ToLower(host))
	})
}

// AllowsRole reports whether a role matches allowedRoles.
func (i *Identity) AllowsRole(role string) bool {
	return slices.ContainsFunc(i.AllowedRoles, func(allowed string) bool { return matchesPattern(allowed, role) })
}

// matchesPattern takes "*" for any text.
func matchesPattern(pattern, text string) bool {
	expression := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, `.*`)
	return regexp.MustCompile("^" + expression + "$").MatchString(text)
}

// CheckAWS checks the fields that may also come from a kubeconfig. It quotes none of them.
func (i *Identity) CheckAWS(path *field.Path) (errs field.ErrorList) {
	check := func(name, value string, isValid bool, example string) {
		if value != "" && !isValid {
			errs = append(errs, field.Invalid(path.Child(name), field.OmitValueType{}, "must be like "+example))
		}
	}
	check("clusterName", i.ClusterName, eksClusterName.MatchString(i.ClusterName), "prod-1")
	check("region", i.Region, awsRegion.MatchString(i.Region), "eu-west-1")
	check("role", i.Role, rolePattern.MatchString(i.Role) && !strings.Contains(i.Role, "*"),
		"arn:aws:iam::111122223333:role/NAME")
	return errs
}

func checkIdentity(i *Identity, path *field.Path, inDiscovery bool) field.ErrorList {
	if i == nil {
		return nil
	}
	errs := slices.Concat(
		i.CheckAWS(path),
		checkEach(path.Child("allowedHosts"), i.AllowedHosts, func(host string) []string {
			_, notCIDR := netip.ParsePrefix(host)
			return problemIf(notCIDR != nil && !hostPattern.MatchString(host),
				`must be a CIDR, or a pattern such as "*.example.com", without a scheme or port`)
		}),
		checkEach(path.Child("allowedRoles"), i.AllowedRoles, func(role string) []string {
			return problemIf(!rolePattern.MatchString(role), "must be like arn:aws:iam::111122223333:role/mirror-*")
		}),
	)
	if !slices.Contains(Providers, i.Provider) {
		return append(errs, field.NotSupported(path.Child("provider"), i.Provider, Providers))
	}
	if inDiscovery && len(i.AllowedHosts) == 0 {
		errs = append(errs, field.Required(path.Child("allowedHosts"),
			"without it, whoever can declare a cluster could have the token sent anywhere"))
	}
	isAWS := i.Provider == ProviderAWS
	for _, f := range []struct {
		name           string
		isSet, applies bool
		where          string
	}{
		{"audience", i.Audience != "", i.Provider == ProviderServiceAccountToken, "the provider ServiceAccountToken"},
		{"clusterName", i.ClusterName != "", isAWS, "the provider AWS"},
		{"region", i.Region != "", isAWS, "the provider AWS"},
		{"role", i.Role != "", isAWS, "the provider AWS"},
		{"allowedHosts", len(i.AllowedHosts) > 0, inDiscovery, "clusterDiscovery"},
		{"allowedRoles", len(i.AllowedRoles) > 0, isAWS && inDiscovery, "the provider AWS in clusterDiscovery"},
	} {
		if f.isSet && !f.applies {
			errs = append(errs, field.Forbidden(path.Child(f.name), "is only for "+f.where))
		}
	}
	return errs
}
