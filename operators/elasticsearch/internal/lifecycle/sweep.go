package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/splice/splice/operators/elasticsearch/internal/search"
)

// Mover is who ages the indices.
type Mover string

// The movers, in order of preference.
const (
	Curator  Mover = "Curator"
	ILM      Mover = "ILM"
	ISM      Mover = "ISM"
	Operator Mover = "Operator"
)

// maxWrites bounds a sweep, so that a cluster with many indices does not keep a worker. The next goes on.
const maxWrites = 50

type index struct {
	name     string
	settings map[string]string
	// policy is its ILM or ISM policy.
	policy string
	// written says that it is an alias's write index.
	written bool
	// locked says that its policy cannot be changed.
	locked bool
}

type request struct {
	method, path string
	body         any
}

// send also fails where ISM or ILM refuses, which they do under the status 200.
func (r request) send(ctx context.Context, c *search.Client) error {
	var answer struct {
		ISM []struct{ Reason string } `json:"failed_indices"`
		ILM bool                      `json:"has_failures"`
	}
	switch err := c.Do(ctx, r.method, r.path, r.body, &answer); {
	case err != nil:
		return err
	case len(answer.ISM) > 0:
		return fmt.Errorf("%s %s: %.300s", r.method, r.path, answer.ISM[0].Reason)
	case answer.ILM:
		return fmt.Errorf("%s %s: the index keeps its policy", r.method, r.path)
	}
	return nil
}

// Sweep makes every index follow the rule, and writes only what differs.
func Sweep(ctx context.Context, c *search.Client, node search.Node, rule Rule, curator bool, now time.Time) (Mover, error) {
	manager := managerOf(node)
	mover := Operator
	switch {
	case curator:
		mover = Curator
	case manager != nil:
		mover = manager.mover
	}
	var paused error
	if rule.Paused {
		if mover != Curator && !rule.Idle() {
			paused = errors.New("no index ages until every node has data tiers")
		}
		rule.WarmAfter, rule.DeleteAfter = 0, 0 // Which takes off a policy that would go on deleting.
	} else if err := keepTemplate(ctx, c, rule); err != nil {
		return mover, err
	}
	indices, err := readIndices(ctx, c, manager)
	if err != nil {
		return mover, err
	}
	if manager != nil && mover == manager.mover && !rule.Idle() {
		if err := manager.keepPolicy(ctx, c, rule); err != nil {
			return mover, err
		}
	}
	var requests []request
	var first error
	for _, i := range indices {
		needed, err := next(i, rule, mover, manager, now)
		requests, first = append(requests, needed...), cmp.Or(first, err)
	}
	for _, r := range requests[:min(len(requests), maxWrites)] {
		if err := r.send(ctx, c); err != nil && !search.HasCode(err, http.StatusNotFound) {
			first = cmp.Or(first, err)
		}
	}
	return mover, cmp.Or(first, paused)
}

// next returns what one index needs now.
func next(i index, rule Rule, mover Mover, manager *manager, now time.Time) ([]request, error) {
	path := "/" + url.PathEscape(i.name)
	ours := i.policy == "" || strings.HasPrefix(i.policy, policyPrefix)
	ages := rule.covers(i) && ours

	var requests []request
	if manager != nil && ours {
		want := ""
		if ages && mover == manager.mover && !rule.Idle() {
			want = rule.policyName()
		}
		switch stale := i.policy != "" && i.policy != want; {
		case stale && i.locked:
			return nil, fmt.Errorf("%s keeps an earlier policy while it is closed: open it", i.name)
		case stale:
			return []request{manager.detach(path)}, nil // The next sweep attaches, once it sees that this has worked.
		case i.policy != want && !i.locked:
			requests = append(requests, manager.attach(path, want))
		}
	}

	created, err := strconv.ParseInt(i.settings["index.creation_date"], 10, 64)
	older := func(age time.Duration) bool {
		return ages && age > 0 && err == nil && created > 0 && now.Sub(time.UnixMilli(created)) >= age
	}
	if mover == Operator && older(rule.DeleteAfter) {
		return []request{{http.MethodDelete, path, nil}}, nil
	}
	if changes := placement(i, rule, mover == Operator && older(rule.WarmAfter)); changes != nil {
		requests = append(requests, request{http.MethodPut, path + "/_settings", changes})
	}
	if replicas, _ := strconv.Atoi(i.settings[replicasSetting]); older(rule.WarmAfter) && replicas >= rule.WarmNodes {
		harm := "stays partly hot"
		if mover == ILM && rule.DeleteAfter > 0 {
			harm += ", and ILM will never delete it"
		}
		return requests, fmt.Errorf("%s has more copies than there are warm nodes, so it %s: raise warm-data-replicas, or lower its number_of_replicas", i.name, harm)
	}
	return requests, nil
}

// placement returns the settings that put an index on its tier, or nil if it is there.
func placement(i index, rule Rule, warm bool) map[string]any {
	required, system := i.settings[requireSetting], strings.HasPrefix(i.name, ".")
	switch {
	case rule.Paused:
	case system && rule.FreeSystem && required == "hot":
		return map[string]any{requireSetting: nil}
	case system:
	case rule.DataTiers && (required == "warm" || warm && i.settings[tierSetting] != WarmTiers):
		return map[string]any{requireSetting: nil, tierSetting: WarmTiers}
	case rule.DataTiers && required == "hot": // It is from before an upgrade to 7.10.
		return map[string]any{requireSetting: nil, tierSetting: "data_content"}
	case rule.DataTiers:
	case warm && required != "warm":
		return map[string]any{requireSetting: "warm"}
	case required == "" && !hasFilter(i): // A template of the user's has displaced ours.
		return map[string]any{requireSetting: "hot"}
	}
	return nil
}

func hasFilter(i index) bool {
	for key, value := range i.settings {
		if value != "" && (strings.HasPrefix(key, "index.routing.allocation.require.") || strings.HasPrefix(key, "index.routing.allocation.include.")) {
			return true
		}
	}
	return i.settings["index.routing.allocation.exclude."+Attribute] != ""
}

// readIndices returns them by name. Closed ones count, since a policy can delete those too.
func readIndices(ctx context.Context, c *search.Client, manager *manager) ([]index, error) {
	var settings map[string]struct{ Settings map[string]string }
	var aliases map[string]struct {
		Aliases map[string]struct {
			Written *bool `json:"is_write_index"`
		}
	}
	const wanted = "index.creation_date,index.lifecycle.name,index.routing.allocation.*," + replicasSetting
	err := c.Get(ctx, "/*/_settings/"+wanted+"?flat_settings=true&expand_wildcards=open,closed", &settings)
	if err == nil {
		err = c.Get(ctx, "/*/_alias?expand_wildcards=open,closed", &aliases)
	}
	var policies map[string]string
	if err == nil && manager != nil && manager.policies != nil {
		policies, err = manager.policies(ctx, c)
	}
	var locked map[string]*struct{}
	if err == nil && manager != nil && manager.refusesClosed {
		err = c.Get(ctx, "/*/_settings/index.creation_date?expand_wildcards=closed", &locked)
	}
	if err != nil {
		return nil, err
	}
	members := map[string]int{}
	for _, i := range aliases {
		for alias := range i.Aliases {
			members[alias]++
		}
	}
	var indices []index
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		i := index{name: name, settings: settings[name].Settings, locked: locked[name] != nil}
		i.policy = i.settings["index.lifecycle.name"] + policies[name]
		for alias, flags := range aliases[name].Aliases {
			// An alias with one index writes to it unless told not to.
			i.written = i.written || flags.Written == nil && members[alias] == 1 || flags.Written != nil && *flags.Written
		}
		indices = append(indices, i)
	}
	return indices, nil
}

const templatePath = "/_template/hot-warm"

type template struct {
	Patterns []string          `json:"index_patterns"`
	Order    int               `json:"order"`
	Settings map[string]string `json:"settings"`
}

// keepTemplate sets the defaults of new indices. A legacy template, since those merge
// with the user's, where a composable one would displace them.
func keepTemplate(ctx context.Context, c *search.Client, rule Rule) error {
	want := template{Patterns: []string{"*"}, Order: -1, Settings: map[string]string{}}
	if !rule.DataTiers {
		want.Settings[requireSetting] = "hot"
	}
	if rule.Alone {
		// A replica would take the only warm node, and strand its primary on the hot one.
		want.Settings[replicasSetting] = "0"
	}
	var found map[string]template
	if err := c.Get(ctx, templatePath+"?flat_settings=true", &found); err != nil && !search.HasCode(err, http.StatusNotFound) {
		return err
	}
	switch have := found["hot-warm"]; {
	case len(want.Settings) == 0 && len(found) == 0:
	case len(want.Settings) == 0:
		return c.Do(ctx, http.MethodDelete, templatePath, nil, nil)
	case !maps.Equal(have.Settings, want.Settings) || !slices.Equal(have.Patterns, want.Patterns):
		return c.Do(ctx, http.MethodPut, templatePath, want, nil)
	}
	return nil
}
