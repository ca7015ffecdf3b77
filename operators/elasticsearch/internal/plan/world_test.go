package plan

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// world simulates Kubernetes and a cluster by the rules in Elasticsearch's manual. Each
// of its moves is small, so a test can put a failure or a decision between any two.
type world struct {
	*rand.Rand
	release    release.Release
	want, have map[Tier]int
	// template is the StatefulSets' revision. A Pod of a revision in broken never starts.
	template int
	broken   map[int]bool
	versions map[int]release.Release
	uids     int
	pods     map[string]*simPod
	order    []string

	// members lags behind the Pods: a node that has ended is listed until it is missed.
	members  map[string]string
	elected  string
	voters   []string
	retired  []string
	settings Settings
	shards   []*simShard
}

type simPod struct {
	Pod
	template int
	running  bool
}

type simShard struct {
	tier   Tier
	copies []Copy
	// disks holds the nodes whose volumes have every acknowledged write.
	disks map[string]bool
}

func newWorld(seed uint64) *world {
	w := &world{Rand: rand.New(rand.NewPCG(seed, 0)), broken: map[int]bool{}, pods: map[string]*simPod{}, members: map[string]string{}}
	w.release = release.Release{Distribution: release.Elasticsearch, Version: release.Version{Major: []int{6, 8, 8}[w.IntN(3)], Minor: 8}}
	w.versions = map[int]release.Release{0: w.release}
	w.want = map[Tier]int{Master: 1 + w.IntN(5), Client: w.IntN(2), Hot: 1 + w.IntN(3), Warm: 1 + w.IntN(3)}
	w.have = maps.Clone(w.want)
	for _, tier := range Tiers {
		for ordinal := range w.have[tier] {
			p := w.create(tier, ordinal)
			p.Phase, p.running, w.members[p.Name] = Ready, true, p.UID
		}
	}
	w.elected, w.voters = "c-master-0", []string{"c-master-0"}
	if w.release.UsesZen() {
		w.settings.MinimumMasters = Quorum(w.have[Master])
	}
	w.reconfigure()
	for range 3 {
		w.addShard()
	}
	return w
}

func (w *world) create(tier Tier, ordinal int) *simPod {
	w.uids++
	p := &simPod{Pod: Pod{Name: PodName("c", tier, ordinal), UID: fmt.Sprint(w.uids), Tier: tier, Ordinal: ordinal, Release: w.versions[w.template]}, template: w.template}
	w.pods[p.Name] = p
	w.order = slices.Sorted(maps.Keys(w.pods))
	return p
}

func (w *world) addShard() {
	s := &simShard{tier: Hot, copies: make([]Copy, max(1, w.IntN(4))), disks: map[string]bool{}}
	s.copies[0].Primary = true
	w.shards = append(w.shards, s)
}

// names are in order, so that a seed gives one history.
func (w *world) names() []string { return slices.Clone(w.order) }

// alive says that the node works, and will go on unless it fails.
func (w *world) alive(name string) bool {
	p := w.pods[name]
	return p != nil && p.running && w.members[name] == p.UID && p.Phase != Terminating && p.Ordinal < w.have[p.Tier]
}

// answering also counts a node that has been told to stop, and has not yet.
func (w *world) answering(name string) bool { return w.pods[name] != nil && w.pods[name].running }

func (w *world) quorum(counts func(string) bool) bool {
	voters, need := w.voters, Quorum(len(w.voters))
	if w.release.UsesZen() {
		voters, need = w.ofTier(Master), w.settings.MinimumMasters
	}
	return len(slices.DeleteFunc(slices.Clone(voters), func(name string) bool { return !counts(name) })) >= need
}

func (w *world) ofTier(tier Tier) []string {
	return slices.DeleteFunc(w.names(), func(name string) bool { return w.pods[name].Tier != tier })
}

// move makes one thing happen that would happen anyway.
func (w *world) move() {
	switch w.IntN(4) {
	case 0:
		tier := Tiers[w.IntN(len(Tiers))]
		for ordinal := range w.have[tier] {
			if w.pods[PodName("c", tier, ordinal)] == nil {
				w.create(tier, ordinal)
			}
		}
	case 1:
		if names := w.names(); len(names) > 0 {
			w.movePod(w.pods[names[w.IntN(len(names))]])
		}
	case 2:
		if w.quorum(w.answering) {
			w.moveMembers()
		}
	default:
		if w.quorum(w.answering) {
			w.moveShard(w.shards[w.IntN(len(w.shards))])
		}
	}
}

func (w *world) movePod(p *simPod) {
	switch {
	case p.Phase == Terminating && p.running:
		p.running = false
	case p.Phase == Terminating:
		delete(w.pods, p.Name)
		w.order = slices.Sorted(maps.Keys(w.pods))
	case p.Ordinal >= w.have[p.Tier]:
		p.Phase = Terminating
	case w.broken[p.template]:
		p.Phase = Failing
	case !p.running:
		w.leave(p.Name) // Its connections are new.
		p.running, p.Phase = true, Starting
	default:
		p.Phase = Ready
	}
}

func (w *world) moveMembers() {
	for _, name := range slices.Sorted(maps.Keys(w.members)) {
		if !w.answering(name) || w.pods[name].UID != w.members[name] {
			if w.leave(name); w.IntN(2) == 0 {
				return
			}
		}
	}
	for _, name := range w.names() {
		if p := w.pods[name]; p.running && w.IntN(2) == 0 {
			w.members[name] = p.UID
		}
	}
	if w.IntN(2) == 0 {
		w.reconfigure()
	}
}

// reconfigure keeps an odd number of voters, and never shrinks them below three by itself.
func (w *world) reconfigure() {
	isRetired := func(name string) bool { return slices.Contains(w.retired, name) }
	live := slices.DeleteFunc(w.ofTier(Master), func(name string) bool { return !w.answering(name) || w.members[name] == "" || isRetired(name) })
	if len(live) == 0 {
		return
	}
	if !slices.Contains(live, w.elected) {
		w.elected = live[w.IntN(len(live))]
	}
	kept := slices.DeleteFunc(slices.Clone(w.voters), isRetired)
	size := len(live) - (len(live)+1)%2
	if len(kept) >= 3 {
		size = max(size, 3)
	}
	var next []string
	for _, name := range slices.Concat([]string{w.elected}, slices.DeleteFunc(slices.Clone(kept), func(name string) bool { return !slices.Contains(live, name) }), live, kept) {
		if len(next) < size && !slices.Contains(next, name) {
			next = append(next, name)
		}
	}
	if len(slices.DeleteFunc(slices.Clone(next), func(name string) bool { return !slices.Contains(live, name) })) >= Quorum(len(next)) {
		w.voters = next
	}
}

func (w *world) leave(name string) {
	delete(w.members, name)
	for _, s := range w.shards {
		for i := range s.copies {
			if c := &s.copies[i]; c.Target == name {
				c.Target = ""
			} else if c.Node == name {
				*c = Copy{Primary: c.Primary, Left: true}
			}
		}
		if heir := slices.IndexFunc(s.copies, func(c Copy) bool { return c.Active }); heir > 0 && !s.copies[0].Active {
			s.copies[0], s.copies[heir] = s.copies[heir], s.copies[0]
			s.copies[0].Primary, s.copies[heir].Primary = true, false
		}
	}
}

// home returns a node that may take a copy, if there is one.
func (w *world) home(s *simShard) string {
	names := w.ofTier(s.tier)
	w.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
	for _, name := range names {
		taken := slices.ContainsFunc(s.copies, func(c Copy) bool { return c.Node == name || c.Target == name })
		source := w.pods[s.copies[0].Node]
		older := source != nil && w.pods[name].Release.Compare(source.Release.Version) < 0
		if w.members[name] != "" && !taken && !older && !slices.Contains(w.settings.Excluded, name) {
			return name
		}
	}
	return ""
}

func (w *world) moveShard(s *simShard) {
	c, primary := &s.copies[w.IntN(len(s.copies))], s.copies[0]
	copying := primary.Active && w.answering(primary.Node)
	switch {
	case c.Node == "" && c.Primary && len(s.disks) == 0:
		*c = Copy{Primary: true, Node: w.home(s)}
	case c.Node == "" && c.Primary: // It can only come back from a volume, excluded or not.
		for _, name := range slices.Sorted(maps.Keys(s.disks)) {
			if w.members[name] != "" && !slices.ContainsFunc(s.copies, func(c Copy) bool { return c.Node == name }) {
				*c = Copy{Primary: true, Node: name}
			}
		}
	case c.Node == "":
		if home := w.home(s); copying && home != "" && !w.settings.Paused {
			*c = Copy{Node: home}
		}
	case !c.Active:
		if w.answering(c.Node) && (c.Primary || copying) {
			c.Active, s.disks[c.Node] = true, true
		}
	case c.Target != "":
		if copying && w.answering(c.Target) {
			delete(s.disks, c.Node)
			c.Node, c.Target, s.disks[c.Target] = c.Target, "", true
		}
	case slices.Contains(w.settings.Excluded, c.Node) || w.pods[c.Node] != nil && w.pods[c.Node].Tier != s.tier:
		c.Target = w.home(s)
	case w.IntN(8) == 0: // Rebalancing.
		c.Target = w.home(s)
	case copying: // A write makes every copy stale that does not take it.
		maps.DeleteFunc(s.disks, func(name string, _ bool) bool {
			return !slices.ContainsFunc(s.copies, func(c Copy) bool { return c.Active && c.Node == name })
		})
	}
}

// upset makes one thing go wrong, or has the user change something.
func (w *world) upset() {
	names := w.names()
	if len(names) == 0 {
		return
	}
	p := w.pods[names[w.IntN(len(names))]]
	if i := slices.IndexFunc(names, func(name string) bool { return w.pods[name].Ordinal >= w.want[w.pods[name].Tier] }); i >= 0 && w.IntN(2) == 0 {
		p = w.pods[names[i]] // A node that is to leave fails at the worst time.
	}
	switch w.IntN(8) {
	case 0: // A crash, which Kubernetes has not seen yet.
		p.running = false
	case 1:
		if p.running = false; p.Phase != Terminating {
			p.Phase = Failing
		}
	case 2: // An eviction.
		p.Phase = Terminating
	case 3, 4:
		for _, tier := range Tiers {
			if w.IntN(2) == 0 {
				w.want[tier] = map[Tier]int{Master: 1 + w.IntN(5), Client: w.IntN(2), Hot: 1 + w.IntN(4), Warm: w.IntN(4)}[tier]
			}
		}
	case 5:
		w.edit(w.IntN(3) == 0)
	case 6:
		w.shards[w.IntN(len(w.shards))].tier = Warm
	default:
		if len(w.shards) < 6 {
			w.addShard()
		}
	}
}

func (w *world) edit(broken bool) {
	w.template++
	w.release.Patch += w.IntN(2)
	w.broken[w.template], w.versions[w.template] = broken, w.release
}

// snapshot is what the operator would see. Without an answer it has no cluster.
func (w *world) snapshot(answered bool) Snapshot {
	s := Snapshot{Name: "c", Release: w.release, Want: maps.Clone(w.want), Have: maps.Clone(w.have)}
	for _, name := range w.names() {
		p := w.pods[name]
		p.Outdated = p.template != w.template
		s.Pods = append(s.Pods, p.Pod)
	}
	if answered && w.quorum(w.answering) {
		s.Cluster = &Cluster{Settings: w.settings, Members: maps.Clone(w.members), Elected: w.elected, Retired: slices.Clone(w.retired)}
		if !w.release.UsesZen() {
			s.Cluster.Voters = [][]string{slices.Clone(w.voters)}
		}
		for i, shard := range w.shards {
			s.Cluster.Shards = append(s.Cluster.Shards, Shard{Index: fmt.Sprint("i", i), Copies: slices.Clone(shard.copies), Homeless: w.home(shard) == ""})
		}
	}
	return s
}
