package plan

import "slices"

// Quorum is a majority of so many masters.
func Quorum(masters int) int { return masters/2 + 1 }

// masters counts those that have joined.
func (d *decision) masters() (n int) {
	for _, p := range d.Pods {
		if p.Tier == Master && p.Ordinal < d.Have[Master] && d.Joined(p) {
			n++
		}
	}
	return n
}

// quorumWithout says whether the masters that have joined can elect one without this one.
func (d *decision) quorumWithout(name string) bool {
	others := map[string]bool{}
	for _, p := range d.Pods {
		if p.Tier == Master && p.Name != name && d.Joined(p) {
			others[p.Name] = true
		}
	}
	if d.usesZen() {
		return d.Cluster.MinimumMasters > 0 && len(others) >= d.Cluster.MinimumMasters
	}
	for _, voters := range d.Cluster.Voters {
		present := slices.DeleteFunc(slices.Clone(voters), func(voter string) bool { return !others[voter] })
		if len(present) < Quorum(len(voters)) {
			return false
		}
	}
	return len(d.Cluster.Voters) > 0
}

// retire excludes a master from voting, and says whether it has lost its vote.
func (d *decision) retire(name string) bool {
	if slices.ContainsFunc(d.Cluster.Retired, func(other string) bool { return other != name }) {
		return false // Exclusions can only be ended all at once, so the old ones go first.
	}
	d.needsRetired = name
	if len(d.Cluster.Retired) == 0 {
		d.Retire = name
		return false
	}
	return !slices.Contains(slices.Concat(d.Cluster.Voters...), name)
}

// reinstate ends voting exclusions that have done their job.
func (d *decision) reinstate() {
	needed := slices.Equal(d.Cluster.Retired, []string{d.needsRetired})
	d.Reinstate = len(d.Cluster.Retired) > 0 && !needed && d.departing() == ""
	if len(d.Cluster.Retired) > 0 && d.Message == "" {
		d.say("ending the voting exclusions")
	}
}

// removeMaster takes away the last master, once the others can do without it.
func (d *decision) removeMaster() bool {
	have := d.Have[Master]
	if have <= d.Want[Master] {
		return false
	}
	name := PodName(d.Name, Master, have-1)
	if absent := d.Absent(Master); absent != "" {
		return d.say("waiting to remove %s: %s has not joined the cluster", name, absent)
	}
	_, member := d.Cluster.Members[name]
	switch {
	case d.usesZen():
		d.Settings.MinimumMasters = Quorum(have - 1)
		if d.Cluster.MinimumMasters != d.Settings.MinimumMasters {
			return d.say("lowering the quorum before %s leaves", name)
		}
	case member && !d.retire(name):
		return d.say("waiting for %s to give up its vote", name)
	}
	if !d.quorumWithout(name) {
		return d.say("waiting to remove %s: the other masters are no quorum", name)
	}
	d.Replicas[Master]--
	return d.say("removing %s", name)
}

func (d *decision) mayRestartMaster(name string) bool {
	switch {
	case d.Have[Master] == 1, d.Have[Master] == 2 && d.usesZen():
		return true // Such a cluster cannot restart a master without a pause.
	case d.usesZen():
		return d.quorumWithout(name)
	case d.Have[Master] == 2 && (!d.quorumWithout(name) || len(d.Cluster.Retired) > 0):
		return d.retire(name) && d.quorumWithout(name) // Of two masters, only one votes.
	}
	return len(d.Cluster.Retired) == 0 && d.quorumWithout(name)
}
