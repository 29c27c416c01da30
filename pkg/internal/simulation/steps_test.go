package simulation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"
)

// A step is a verb, its subject, and settings as key=value. A key alone means yes.
//
//	wait 4s                      let the time pass
//	put east a [SETTINGS]        create or edit a source; see sourceSettings
//	delete east a
//	cluster east SETTINGS        see siteSettings
//	entry p1 SETTINGS            create or edit an entry or a definition; see entrySettings
//	remove p1
//	unselect p1                  take the label of a namespaceSelector from the namespace; "entry p1" puts it back
//	grant team SETTINGS          see grantSettings
//	leader resigns|crashes|dies  a crashed process comes back at its address, and a dead one at another
//	follower cut|joined|dies
//	all die
//	agent east replica|copy      attach another agent, in the same cluster or in a snapshot of it
//	watch|page|replay SELECTOR   start a reader; see selectors
//	tamper p1 delete|freeze      change the slot's targets by hand
//	adopt p1                     hand an object with an owner over to each mirror that has no target yet

func flagOf(into *bool) func(string) { return func(value string) { *into = value != "no" } }
func textOf(into *string) func(string) {
	return func(value string) { *into = when(value != "no", value) }
}

func sourceSettings(s *source) map[string]func(string) {
	return map[string]func(string){
		"shared": flagOf(&s.shared), "export": func(value string) { s.export = value },
		"unhealthy": flagOf(&s.unhealthy), "lacksTwo": flagOf(&s.lacksTwo),
	}
}

func siteSettings(s *site) map[string]func(string) {
	return map[string]func(string){
		"declared": flagOf(&s.declared), "prod": flagOf(&s.prod), "open": flagOf(&s.open),
		"fault": func(value string) { s.fault = fault(value) },
	}
}

func grantSettings(g *grant) map[string]func(string) {
	return map[string]func(string){
		"exists": flagOf(&g.exists), "labelled": flagOf(&g.labelled), "clusters": textOf(&g.clusters),
		"targets": flagOf(&g.targets), "tight": flagOf(&g.tight),
	}
}

func entrySettings(e *entry) map[string]func(string) {
	return map[string]func(string){
		"name": textOf(&e.name), "targetName": textOf(&e.targetName), "source": textOf(&e.source),
		"clusters": textOf(&e.clusters), "merge": textOf(&e.merge), "perCluster": flagOf(&e.perCluster),
		"perSource": flagOf(&e.perSource), "hideTwo": flagOf(&e.hideTwo), "requireTwo": flagOf(&e.requireTwo),
		"filter": flagOf(&e.filter), "target": textOf(&e.target), "fromFields": flagOf(&e.fromFields),
		"broken": flagOf(&e.broken), "optional": flagOf(&e.optional), "fallback": flagOf(&e.fallback),
		"bySelector": flagOf(&e.bySelector),
		"health":     flagOf(&e.health), "retain": flagOf(&e.retain), "type": textOf(&e.secretType),
	}
}

func assign(settings map[string]func(string), words []string) {
	for _, word := range words {
		key, value, _ := strings.Cut(word, "=")
		settings[key](value)
	}
}

var newEntry = entry{scope: scope{
	exists: true, name: "m", targetName: "t", source: "a", clusters: "east", target: "ConfigMap",
}}

// firstWorld has every source on every cluster, and a grant of it all.
func firstWorld() (w world) {
	w.grant = grant{exists: true, labelled: true, clusters: "open", targets: true}
	for i := range w.sites {
		w.sites[i] = site{declared: true, prod: true, open: true, fault: healthy}
		for j := range sourceNames {
			w.sites[i].sources[j] = source{version: 1 + i*len(sourceNames) + j, shared: true, export: "yes"}
		}
	}
	return w
}

func (s *simulation) take(step string) {
	words := strings.Fields(step)
	switch verb, subject := words[0], words[1]; verb {
	case "wait":
		s.wait(must(time.ParseDuration(subject)))
	case "leader", "follower", "all":
		s.disturb(verb, subject)
	case "watch", "page", "replay":
		s.read(verb, subject)
	case "agent":
		s.addAgent(subject, words[2] == "copy")
	case "tamper":
		s.tamper(slices.Index(slotNames, subject), words[2])
	case "adopt":
		s.adopt(slices.Index(slotNames, subject))
	default:
		next := *s.current()
		next.change(verb, subject, words[2:], len(s.origins)+1)
		for slot := range next.entries {
			next.entries[slot].mayBeOlder = s.mayKeepOlder(&next, slot)
		}
		s.enter(next)
	}
}

func (w *world) change(verb, subject string, words []string, version int) {
	cluster, slot := slices.Index(clusterNames, subject), slices.Index(slotNames, subject)
	switch verb {
	case "put":
		s := &w.sites[cluster].sources[slices.Index(sourceNames, words[0])]
		*s = source{version: version, shared: true, export: "yes"}
		assign(sourceSettings(s), words[1:])
	case "delete":
		w.sites[cluster].sources[slices.Index(sourceNames, words[0])] = source{}
	case "cluster":
		assign(siteSettings(&w.sites[cluster]), words)
	case "grant":
		assign(grantSettings(&w.grant), words)
	case "remove":
		w.entries[slot] = entry{isUnselected: w.entries[slot].isUnselected}
	case "unselect":
		if e := &w.entries[slot]; e.bySelector && !e.broken && !isTenant(slot) {
			w.unselected[slot], *e = *e, entry{isUnselected: true}
		}
	case "entry":
		if w.entries[slot].isUnselected { // With an edit too, the label could arrive first and bring the old entry back.
			w.entries[slot] = w.unselected[slot]
			break
		}
		if !w.entries[slot].exists {
			w.entries[slot] = newEntry
		}
		w.entries[slot].broken = false
		assign(entrySettings(&w.entries[slot]), words)
	default:
		panic("there is no step " + verb)
	}
}

// enter makes the host and the remotes what the world says.
func (s *simulation) enter(next world) {
	var before world
	s.locked(func() {
		if len(s.moments) > 0 {
			before = *s.current()
		}
		s.moments = append(s.moments, &moment{next, s.now})
		for i := range next.sites {
			for j, each := range next.sites[i].sources {
				if each.version > 0 {
					s.origins[each.version] = origin{i, j, each}
				}
			}
		}
	})
	for i, site := range next.sites {
		remote := s.remotes[clusterNames[i]]
		remote.setFault(site.fault)
		for j, each := range site.sources {
			if each != before.sites[i].sources[j] {
				remote.set(objectID{configMaps, "apps", sourceNames[j]}, each.object())
			}
		}
	}
	if text := next.yaml(); text != before.yaml() {
		s.configure("base", text)
	}
	if next.grant.labelled != before.grant.labelled {
		labels := map[string]string{"granted": fmt.Sprint(next.grant.labelled)}
		s.host.set(objectID{namespaces, "", "team"}, &object{ObjectMeta: metav1.ObjectMeta{Labels: labels}})
	}
	for slot, e := range next.entries {
		old := before.entries[slot]
		if old.mayBeOlder = e.mayBeOlder; e != old && !e.isUnselected && !old.isUnselected {
			s.declare(slot, &e)
		}
	}
	if own := next.platformLabels(); len(s.moments) == 1 || !maps.Equal(own, before.platformLabels()) {
		s.host.set(objectID{namespaces, "", "platform"}, &object{ObjectMeta: metav1.ObjectMeta{Labels: own}})
	}
}

func (w *world) platformLabels() map[string]string {
	return map[string]string{"p1": fmt.Sprint(!w.entries[0].isUnselected), "p2": fmt.Sprint(!w.entries[1].isUnselected)}
}

func (s *simulation) declare(slot int, e *entry) {
	switch id := (objectID{definitions, "team", slotNames[slot]}); {
	case !isTenant(slot):
		s.configure(slotNames[slot], when(e.exists, "mirrors: [{"+e.yaml(slot)+"}]"))
	case e.exists:
		s.host.set(id, &object{Spec: must(yaml.YAMLToJSON([]byte("{" + e.yaml(slot) + "}")))})
	default:
		s.host.set(id, nil)
	}
}

// configure writes one unit, or deletes it if the text is empty.
func (s *simulation) configure(unit, text string) {
	var next *object
	if text != "" {
		const header = "apiVersion: config.mirror.example.io/v1alpha1\nkind: MirrorConfiguration\n"
		next = &object{Data: map[string]string{"mirrors.yaml": header + text}}
		next.Labels = map[string]string{"mirror.example.io/config": "true"}
	}
	s.host.set(objectID{configMaps, serverNamespace, unit}, next)
}

func (s *simulation) disturb(who, what string) {
	leader := max(slices.Index([]*process{s.processes[0].Load(), s.processes[1].Load()}, s.leader()), 0)
	follower := s.processes[1-leader].Load()
	switch who + " " + what {
	case "leader resigns":
		s.processes[leader].Load().resign()
		s.restart(leader, false)
	case "leader crashes", "leader dies":
		s.restart(leader, what == "crashes")
	case "follower dies":
		s.restart(1-leader, false)
	case "follower cut":
		follower.peers.Load().cut()
		s.locked(func() { s.copyCutAt = cmp.Or(s.copyCutAt, new(s.now)) })
	case "follower joined":
		follower.connectPeers()
	case "all die":
		s.processes[1-leader].Load().kill()
		s.restart(leader, true)
		s.restart(1-leader, false)
	default:
		panic("there is no step " + who + " " + what)
	}
	s.locked(func() { s.disturbedAt = s.now })
}

func (s *simulation) restart(index int, keepsAddress bool) {
	s.started++
	address := fmt.Sprint("replica-", s.started)
	if old := s.processes[index].Load(); old != nil {
		if old.kill(); keepsAddress {
			address = old.address
		}
	}
	s.processes[index].Store(s.startProcess(address))
}

func (s *simulation) read(verb, selector string) {
	switch leader := s.leader(); {
	case verb == "watch":
		s.informers = append(s.informers, &informer{selector: selector})
		go s.runInformer(s.informers[len(s.informers)-1])
	case leader == nil:
	case verb == "page":
		s.startPager(leader, selector)
	default:
		for i, version := range s.versions {
			s.replay(s.processes[i%len(s.processes)].Load(), selector, version)
		}
	}
}

func idOf(p place) objectID {
	return objectID{strings.ToLower(p.kind) + "s", namespaceOf(p.slot), p.objectName()}
}

func (s *simulation) tamper(slot int, how string) {
	s.locked(func() { s.tamperedAt = s.now })
	for p, o := range s.targetsOnHost() {
		var next *object
		if how == "freeze" {
			next = o.clone()
			next.Immutable = new(true)
		}
		if p.slot == slot {
			s.host.set(idOf(p), next)
		}
	}
}

func (s *simulation) adopt(slot int) {
	w := s.current()
	for _, p := range w.mirrorsOf(slot) {
		if at := w.targetOf(p); at.kind == "ConfigMap" && s.host.get(idOf(at)) == nil {
			s.host.set(idOf(at), &object{ObjectMeta: metav1.ObjectMeta{
				Annotations:     map[string]string{annotationTargetOf: p.objectName()},
				OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: "owner", UID: "1"}},
			}})
		}
	}
}
