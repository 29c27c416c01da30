package simulation

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file has all that the steps can change, and writes it as Kubernetes objects.

var (
	clusterNames = []string{"east", "north", "west"}
	sourceNames  = []string{"a", "b"}
	// Each slot holds one entry, whose mirrors and targets have names that begin with it. The last two are a tenant's.
	slotNames = []string{"p1", "p2", "t1", "t2"}
)

func isTenant(slot int) bool { return slot >= 2 }

func namespaceOf(slot int) string {
	if isTenant(slot) {
		return "team"
	}
	return "platform"
}

// world is a value, so that each moment of a history keeps its own.
type world struct {
	sites   [3]site
	entries [4]entry
	// unselected has each entry as it is still declared, while it isUnselected.
	unselected [4]entry
	grant      grant
}

// site is a remote cluster.
type site struct {
	declared bool
	// prod is the label that entries select by, and open the one that the grant does.
	prod, open bool
	fault      fault
	sources    [2]source
}

// source is a ConfigMap with the keys one and two. Its version is unique in a history, and 0 if it does not exist.
type source struct {
	version int
	// shared is the label that selectors test. Filters test export, and fail if that is "unset".
	shared    bool
	export    string
	unhealthy bool
	lacksTwo  bool
}

type grant struct {
	exists bool
	// labelled is the label of the tenant's namespace that the grant selects by.
	labelled bool
	// clusters is a list, or a selector: "all" or "open".
	clusters string
	targets  bool
	// tight allows two mirrors.
	tight bool
}

type entry struct {
	scope
	// broken adds a mistake, which leaves the last good version in use.
	broken                     bool
	optional, fallback, health bool
	retain                     bool
	secretType                 string
	// bySelector has an entry of the platform select its namespace. isUnselected is set while that does not match, and the
	// entry is then as good as removed.
	bySelector, isUnselected bool
	// mayBeOlder is set if the server may have refused the last edit, and kept an earlier version.
	mayBeOlder bool
}

// scope is the part of an entry whose edits may hide something.
type scope struct {
	exists           bool
	name, targetName string
	// source is a name, or a selector: "any" or "shared". clusters is a list, or a selector: "all" or "prod".
	source, clusters string
	merge            string
	// perCluster and perSource ask for more mirrors than are needed.
	perCluster, perSource bool
	hideTwo, requireTwo   bool
	filter                bool
	target                string
	fromFields            bool
}

func (e *scope) selectsClusters() bool { return e.clusters == "all" || e.clusters == "prod" }
func (e *scope) selectsSources() bool  { return !slices.Contains(sourceNames, e.source) }
func (e *scope) namesCluster() bool    { return e.perCluster || e.selectsClusters() && e.merge == "" }
func (e *scope) namesSource() bool     { return e.selectsSources() && (e.perSource || e.merge == "") }

func when(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

// yaml returns the entry's members in flow style.
func (e *entry) yaml(slot int) string {
	variables := when(e.namesCluster(), ".$(cluster)") + when(e.namesSource(), ".$(name)")
	selects := map[string]string{"any": "selector: {}", "shared": "selector: {matchLabels: {shared: 'true'}}"}
	clusters := map[string]string{"all": "clusterSelector: {}", "prod": "clusterSelector: {matchLabels: {prod: 'true'}}"}
	place := "namespace: " + namespaceOf(slot)
	if e.bySelector && !isTenant(slot) {
		place = "namespaceSelector: {matchLabels: {" + slotNames[slot] + ": 'true'}}"
	}
	text := fmt.Sprintf("name: %s-%s%s, %s, optional: %t, ", slotNames[slot], e.name, variables, place, e.optional) +
		clusters[e.clusters] + when(!e.selectsClusters(), "clusters: ["+e.clusters+"]") +
		", sourceResource: {apiVersion: v1, kind: ConfigMap, namespace: apps, " +
		selects[e.source] + when(!e.selectsSources(), "name: "+e.source) +
		when(e.filter, `, filter: "object.metadata.labels.export == 'yes'"`) + "}" +
		", projection: {include: [/data/one" + when(!e.hideTwo, ", /data/two") + when(e.broken, ", no-slash") + "]" +
		when(e.requireTwo, ", require: [/data/two]") + "}" +
		when(e.merge != "", ", merge: "+e.merge) + when(e.fallback && e.merge == "", ", fallbackPolicy: IfUnavailable") +
		when(e.health, `, healthCheck: {expression: "object.data.ok == 'true'"}`)
	switch {
	case e.merge != "":
		text += `, fields: {all: "items.map(i, i.object.data.one + i.object.data.?two.orValue('')).join()"}`
	case e.fromFields:
		text += `, fields: {all: "bytes(object.data.one` + when(!e.hideTwo, " + object.data.?two.orValue('')") + `)"}`
	}
	if e.target == "" {
		return text
	}
	return text + fmt.Sprintf(", target: {kind: %s, name: %s-%s%s", e.target, slotNames[slot], e.targetName, variables) +
		when(e.fromFields || e.merge != "", ", from: Fields") + when(e.retain, ", deletionPolicy: Retain") +
		when(e.target == "Secret" && e.secretType != "", ", type: "+e.secretType) + "}"
}

// yaml returns the unit of the clusters and the grant.
func (w *world) yaml() string {
	var clusters []string
	for i, s := range w.sites {
		if s.declared {
			clusters = append(clusters, fmt.Sprintf("{name: %s, agent: true, labels: {prod: '%t', open: '%t'}}",
				clusterNames[i], s.prod, s.open))
		}
	}
	g := w.grant
	covered := map[string]string{"all": "clusterSelector: {}", "open": "clusterSelector: {matchLabels: {open: 'true'}}"}
	return "clusters: [" + strings.Join(clusters, ", ") + "]\n" + when(g.exists,
		"grants: [{name: team, namespaceSelector: {matchLabels: {granted: 'true'}}, "+
			"resources: [{kinds: [ConfigMap], namespaces: [apps]}], "+
			covered[g.clusters]+when(covered[g.clusters] == "", "clusters: ["+g.clusters+"]")+
			when(g.targets, ", targets: [ConfigMap, Secret]")+when(g.tight, ", maxMirrors: 2")+"}]")
}

func (s source) object() *object {
	if s.version == 0 {
		return nil
	}
	o := &object{Data: map[string]string{"ok": strconv.FormatBool(!s.unhealthy), "one": token{s.version, false}.String()}}
	if !s.lacksTwo {
		o.Data["two"] = token{s.version, true}.String()
	}
	o.Labels = map[string]string{"shared": strconv.FormatBool(s.shared)}
	if s.export != "unset" {
		o.Labels["export"] = s.export
	}
	return o
}

// token is the value of one key of one version of a source. So any text tells where its data came from.
type token struct {
	version int
	isTwo   bool
}

func (t token) String() string { return fmt.Sprintf("@%d%s;", t.version, when(t.isTwo, "+")) }

// tokensIn returns each once, in order.
func tokensIn(text string) (tokens []token) {
	for _, rest := range strings.Split(text, "@")[1:] {
		text, _, _ := strings.Cut(rest, ";")
		number, isTwo := strings.CutSuffix(text, "+")
		tokens = append(tokens, token{must(strconv.Atoi(number)), isTwo})
	}
	return sorted(tokens)
}

func sorted(tokens []token) []token {
	slices.SortFunc(tokens, func(a, b token) int { return strings.Compare(a.String(), b.String()) })
	return slices.Compact(tokens)
}

// tokens returns those of a target, which may be nil.
func (o *object) tokens() []token {
	if o == nil {
		return nil
	}
	var text string
	for _, value := range o.Data {
		if o.Kind == "Secret" {
			value = string(must(base64.StdEncoding.DecodeString(value)))
		}
		text += value
	}
	return tokensIn(text)
}
