package plan

import (
	"fmt"
	"slices"
)

// weakness names a shard that has fewer copies than it could have on the nodes that stay.
// It is not the health colour: a replica that no node could hold makes a cluster yellow for good.
func (d *decision) weakness() string {
	allIn := d.Absent(Hot, Warm) == ""
	for _, shard := range d.Cluster.Shards {
		switch {
		case !shard.primary().Active:
			return fmt.Sprintf("%s has no active primary", shard)
		case slices.ContainsFunc(shard.Copies, func(c Copy) bool { return c.Node != "" && !c.Active }):
			return fmt.Sprintf("%s is recovering", shard)
		case d.Lacks(shard) && (!shard.Homeless || !allIn):
			return fmt.Sprintf("%s lacks a replica", shard)
		}
	}
	return ""
}

// Lacks says whether a shard has fewer active copies than its tier has room for.
// Only for such a shard does it matter whether it is Homeless.
func (s Snapshot) Lacks(shard Shard) bool {
	active := 0
	for _, c := range shard.Copies {
		if c.Active {
			active++
		}
	}
	return active < len(shard.Copies) && active < s.homes(shard.primary().Node)
}

// homes counts the nodes that could hold a copy of a primary on this node: those that stay
// in its tier, but for the older ones, to which nothing is copied from a newer.
func (s Snapshot) homes(node string) int {
	holder, ours := s.pod(node)
	if !ours {
		return 1
	}
	homes := s.Want[holder.Tier]
	for _, p := range s.Pods {
		if p.Tier == holder.Tier && p.Ordinal < s.Want[p.Tier] && p.Release.Compare(holder.Release.Version) < 0 {
			homes--
		}
	}
	return homes
}

// removeData takes away the last node of a tier, once every shard is whole without it.
func (d *decision) removeData() bool {
	for _, tier := range []Tier{Hot, Warm} {
		if d.Have[tier] <= d.Want[tier] {
			continue
		}
		name := PodName(d.Name, tier, d.Have[tier]-1)
		if !slices.Contains(d.Cluster.Excluded, name) {
			return d.say("moving shards off %s", name)
		}
		if d.upgrading() {
			return false
		}
		if d.drain(name) {
			return true
		}
		// A node that has restarted looks empty, while its shards are listed as unassigned.
		if why := d.weakness(); why != "" {
			return d.say("waiting to remove %s: %s", name, why)
		}
		for _, shard := range d.Cluster.Shards {
			holder, _ := d.pod(shard.primary().Node)
			if holder.Tier == tier && len(shard.Copies) > d.Want[tier] && slices.ContainsFunc(shard.Copies, func(c Copy) bool { return c.Left }) {
				d.Blocked = true
				return d.say("cannot remove %s: a replica of %s is unassigned since its node left, and the nodes that stay are too few for it: lower the index's number_of_replicas", name, shard)
			}
		}
		if len(d.Cluster.Unrouted) > 0 {
			d.Blocked = true
			return d.say("cannot remove %s: the shards of the closed index %s do not move; open it or delete it", name, d.Cluster.Unrouted[0])
		}
		d.Replicas[tier]--
		return d.say("removing %s, which holds no shard", name)
	}
	return false
}

// upgrading says whether a data node that stays is older than another. It must be upgraded before it can take that one's shards.
func (d *decision) upgrading() bool {
	return slices.ContainsFunc(d.Pods, func(p Pod) bool {
		return p.Tier.HoldsData() && p.Outdated && p.Ordinal < d.Want[p.Tier] && slices.ContainsFunc(d.Pods, func(other Pod) bool {
			return other.Tier.HoldsData() && p.Release.Compare(other.Release.Version) < 0
		})
	})
}

// drain says whether the node still has a part in any shard.
func (d *decision) drain(name string) bool {
	left, moving := 0, false
	var still *Shard
	for _, shard := range d.Cluster.Shards {
		for _, c := range shard.Copies {
			moving = moving || c.Target != "" || c.Node != "" && !c.Active
			if c.Node == name || c.Target == name {
				left++
				still = &shard
			}
		}
	}
	if left > 0 && !moving {
		d.Stuck, d.StuckOn = still, name
	}
	return left > 0 && d.say("moving shards off %s: %d left", name, left)
}
