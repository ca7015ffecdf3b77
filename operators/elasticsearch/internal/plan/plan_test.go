package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// healthy has three masters and two hot nodes, of which only the first holds a shard.
func healthy() Snapshot {
	r := release.Release{Distribution: release.Elasticsearch, Version: release.Version{Major: 7, Minor: 17}}
	s := Snapshot{Name: "c", Release: r, Have: map[Tier]int{Master: 3, Hot: 2}, Cluster: &Cluster{
		Members: map[string]string{}, Elected: "c-master-2", Voters: [][]string{{"c-master-0", "c-master-1", "c-master-2"}},
		Shards: []Shard{{Index: "logs", Copies: []Copy{{Primary: true, Node: "c-hot-0", Active: true}}}},
	}}
	s.Want = maps.Clone(s.Have)
	for _, tier := range []Tier{Hot, Master} {
		for ordinal := range s.Have[tier] {
			name := PodName("c", tier, ordinal)
			s.Pods = append(s.Pods, Pod{Name: name, UID: name, Tier: tier, Ordinal: ordinal, Phase: Ready, Release: r})
			s.Cluster.Members[name] = name
		}
	}
	return s
}

func TestDecide(t *testing.T) {
	drained := func(s *Snapshot) { s.Want[Hot], s.Cluster.Excluded = 1, []string{"c-hot-1"} }
	outdated := func(s *Snapshot, tiers ...Tier) {
		for i := range s.Pods {
			s.Pods[i].Outdated = slices.Contains(tiers, s.Pods[i].Tier)
		}
	}
	for _, c := range []struct {
		reason string
		change func(*Snapshot)
		// takes is the node that goes, or restarts.
		takes, message string
	}{
		{"an empty, excluded node may go", drained, "c-hot-1", "removing"},
		{"an empty node could be given a shard until it is excluded", func(s *Snapshot) { s.Want[Hot] = 1 }, "", "moving shards off"},
		{"an error is not a drain", func(s *Snapshot) { drained(s); s.Cluster = nil }, "", "to answer"},
		{"a node that has restarted only looks empty", func(s *Snapshot) {
			drained(s)
			s.Cluster.Shards[0].Copies[0] = Copy{Primary: true, Left: true}
		}, "", "no active primary"},
		{"so does one that had a replica", func(s *Snapshot) {
			drained(s)
			s.Cluster.Shards[0].Copies = append(s.Cluster.Shards[0].Copies, Copy{Left: true})
		}, "", "since its node left"},
		{"a shard is on its way to the node", func(s *Snapshot) { drained(s); s.Cluster.Shards[0].Copies[0].Target = "c-hot-1" }, "", "1 left"},
		{"a closed index of 6.8 is on no list", func(s *Snapshot) { drained(s); s.Cluster.Unrouted = []string{"old"} }, "", "closed index old"},
		{"a node that never started can be taken back", func(s *Snapshot) {
			drained(s)
			s.Pods[1].Phase = Unschedulable
			delete(s.Cluster.Members, "c-hot-1")
		}, "c-hot-1", "removing"},
		{"the cluster still lists a Pod's predecessor", func(s *Snapshot) { s.Pods[0].UID, s.Pods[1].Outdated = "new", true }, "", "c-hot-0 to leave"},
		{"a master gives up its vote first", func(s *Snapshot) { s.Want[Master] = 1; s.Cluster.Retired = []string{"c-master-2"} }, "", "its vote"},
		{"the elected master restarts last", func(s *Snapshot) { outdated(s, Master) }, "c-master-1", "restarting"},
		{"a replica that could exist must", func(s *Snapshot) {
			outdated(s, Hot)
			s.Cluster.Shards[0].Copies = append(s.Cluster.Shards[0].Copies, Copy{})
		}, "", "lacks a replica"},
		{"but not on a node that is older than the primary's", func(s *Snapshot) {
			s.Pods[1].Outdated, s.Pods[1].Release.Minor = true, 16
			s.Cluster.Shards[0].Copies = append(s.Cluster.Shards[0].Copies, Copy{})
		}, "c-hot-1", "restarting"},
		{"a broken Pod is replaced even without an answer", func(s *Snapshot) { outdated(s, Hot); s.Pods[0].Phase, s.Cluster = Failing, nil }, "c-hot-0", "replacing"},
		{"but not from a template that is broken too", func(s *Snapshot) {
			s.Pods[0].Outdated, s.Pods[0].Phase, s.Pods[1].Phase, s.Cluster = true, Failing, Failing, nil
		}, "", "to answer"},
		{"masters of 6.8 are upgraded before their number changes", func(s *Snapshot) {
			outdated(s, Master)
			s.Pods[4].Release.Major, s.Cluster.MinimumMasters, s.Want[Master] = 6, 2, 1
		}, "c-master-1", "restarting"},
	} {
		s := healthy()
		c.change(&s)
		p := Decide(s)
		takes := ""
		if p.Restart != nil {
			takes = p.Restart.Name
		}
		for _, tier := range Tiers {
			if p.Replicas[tier] < s.Have[tier] {
				takes += PodName("c", tier, p.Replicas[tier])
			}
		}
		if takes != c.takes || !strings.Contains(p.Message, c.message) {
			t.Errorf("%s: it takes %q and says %q, want %q and %q", c.reason, takes, p.Message, c.takes, c.message)
		}
	}
}

func TestAMasterMayBeEvictedOnlyWhileAllHaveJoined(t *testing.T) {
	s := healthy()
	if !Decide(s).Quorate {
		t.Error("none may be evicted from a healthy cluster")
	}
	if delete(s.Cluster.Members, "c-master-1"); Decide(s).Quorate {
		t.Error("a Pod that is ready counted as a vote")
	}
}
