// Package share makes each party pay for itself.
//
// A Ledger has an Account of memory for each party. A Scheduler gives parties fair turns at anything else that they
// have in common, and a Processor is the pair of Schedulers for computing.
package share

import "strings"

// Party is who pays: the platform, a tenant by the name of its namespace, or a reader.
type Party string

// Platform is the party of the configuration's own entries.
const Platform Party = ""

// Reader returns the party of a user. The ServiceAccounts of a namespace are one, since its admin can make any number.
func Reader(username string) Party {
	if rest, isAccount := strings.CutPrefix(username, "system:serviceaccount:"); isAccount {
		username, _, _ = strings.Cut(rest, ":")
		return Party(":accounts:" + username)
	}
	return Party(":user:" + username)
}

// Lane returns a party that takes turns by itself, for work that must not wait behind the rest of p's.
// A lane of the Platform has no privilege.
func (p Party) Lane(name string) Party { return p + "/" + Party(name) }

// Tenant returns the namespace that a party or its lane stands for, or "".
func (p Party) Tenant() string {
	if strings.HasPrefix(string(p), ":") {
		return ""
	}
	tenant, _, _ := strings.Cut(string(p), "/")
	return tenant
}
