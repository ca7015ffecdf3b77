package plan

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"
)

var (
	seeds = flag.Uint64("seeds", 100, "how many simulated histories to try")
	first = flag.Uint64("seed", 1, "the first of them")
)

// operate carries out a decision, or only some of it, and judges it by what is true in the world.
func (w *world) operate(reliable bool, done map[string]int) (Plan, error) {
	works := func() bool { return reliable || w.IntN(5) > 0 }
	s := w.snapshot(works())
	p := Decide(s)
	// Nobody can allow for a crash that neither Kubernetes nor the cluster has noticed.
	believed := func(name string) bool {
		pod := w.pods[name]
		return w.alive(name) || pod != nil && pod.Phase != Terminating && pod.Phase != Failing && w.members[name] == pod.UID && pod.Ordinal < w.have[pod.Tier]
	}
	hadQuorum := w.quorum(believed)
	available := func(shard *simShard) int {
		return len(slices.DeleteFunc(slices.Clone(shard.copies), func(c Copy) bool { return !c.Active || !believed(c.Node) }))
	}

	if s.Cluster != nil && works() {
		w.settings = p.Settings
		if p.Reinstate && works() {
			w.retired = nil
		}
		if p.Retire != "" && works() {
			w.retired = append(w.retired, p.Retire)
		}
	}
	scale := func(tiers ...Tier) {
		for _, tier := range tiers {
			if works() {
				if p.Replicas[tier] < w.have[tier] {
					done["removed "+string(tier)]++
				}
				w.have[tier] = p.Replicas[tier]
			}
		}
	}
	scale(Master, Client)
	unavoidable := false
	if p.Restart != nil && works() {
		pod := w.pods[p.Restart.Name]
		if believed(pod.Name) {
			done["restarted "+string(pod.Tier)]++
			for _, name := range w.names() {
				if other := w.pods[name]; other.Tier != Client && other.Ordinal < s.Want[other.Tier] && !believed(name) {
					return p, fmt.Errorf("%s restarts while %s is down", pod.Name, name)
				} else if pod.Tier == Master && other.Tier != Master && other.Outdated {
					return p, fmt.Errorf("%s restarts before %s", pod.Name, name)
				}
			}
			for i, shard := range w.shards {
				holds := slices.ContainsFunc(shard.copies, func(c Copy) bool { return c.Node == pod.Name })
				if holds && available(shard) == 1 && len(shard.copies) > 1 && w.pods[shard.copies[0].Node].Tier == shard.tier && w.home(shard) != "" {
					return p, fmt.Errorf("%s restarts with the only active copy of i%d", pod.Name, i)
				}
			}
		} else {
			done["mended"]++
		}
		pod.Phase = Terminating
		unavoidable = pod.Tier == Master && (s.Have[Master] == 1 || s.Have[Master] == 2 && w.release.UsesZen())
	}
	if hadQuorum && !w.quorum(believed) && !unavoidable {
		return p, fmt.Errorf("the quorum of %v (or %d) is broken", w.voters, w.settings.MinimumMasters)
	}
	if joined := len(slices.DeleteFunc(w.ofTier(Master), func(name string) bool { return !w.alive(name) })); w.release.UsesZen() && joined > 2*w.settings.MinimumMasters {
		return p, fmt.Errorf("%d masters with a quorum of %d can split", joined, w.settings.MinimumMasters)
	}

	// The cluster does not stand still between a decision and a write.
	if p.Replicas[Hot] < s.Have[Hot] || p.Replicas[Warm] < s.Have[Warm] {
		for range 100 {
			w.move()
		}
	}
	scale(Hot, Warm)
	kept := func(name string) bool {
		return slices.ContainsFunc([]Tier{Hot, Warm}, func(tier Tier) bool {
			return name >= PodName("c", tier, 0) && name < PodName("c", tier, w.have[tier])
		})
	}
	for i, shard := range w.shards {
		if len(shard.disks) > 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(shard.disks)), kept) {
			return p, fmt.Errorf("the last copy of i%d is on %v, which is removed", i, shard.disks)
		}
	}
	return p, nil
}

// TestNoDecisionLosesAShardOrQuorum is a simulation.
func TestNoDecisionLosesAShardOrQuorum(t *testing.T) {
	done := map[string]int{}
	for seed := *first; seed < *first+*seeds; seed++ {
		w := newWorld(seed)
		step := func(reliable bool) Plan {
			for range w.IntN(12) {
				w.move()
			}
			p, err := w.operate(reliable, done)
			if err != nil {
				t.Fatalf("-seed %d: %v\nplan: %+v\nworld: %+v", seed, err, p, w.snapshot(true))
			}
			return p
		}
		for range 600 {
			if w.IntN(25) == 0 {
				w.upset()
			}
			step(false)
		}

		// Once nothing fails and every shard has room, the cluster must come to be as wanted.
		w.edit(false)
		w.want[Warm] = max(w.want[Warm], 1)
		for _, shard := range w.shards {
			slices.SortStableFunc(shard.copies[1:], func(a, b Copy) int { return len(b.Node) - len(a.Node) })
			shard.copies = shard.copies[:min(len(shard.copies), w.want[shard.tier])]
		}
		for n := 0; step(true).Message != "" || !maps.Equal(w.have, w.want); n++ {
			if n == 5000 {
				s := w.snapshot(true)
				t.Fatalf("-seed %d: stuck at %q:\n%+v\n%#v", seed, step(true).Message, s, s.Cluster)
			}
		}
		step(true)
		if w.settings.Paused || len(w.settings.Excluded)+len(w.retired) > 0 {
			t.Fatalf("-seed %d: %+v and %v are left behind", seed, w.settings, w.retired)
		}
	}
	t.Log(done)
	for _, deed := range []string{"removed hot", "removed warm", "removed master", "restarted hot", "restarted master", "mended"} {
		if *seeds >= 100 && done[deed] < 20 {
			t.Errorf("%s only %d times", deed, done[deed])
		}
	}
}
