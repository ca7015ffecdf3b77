package search

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/splice/splice/operators/elasticsearch/internal/plan"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

const exclusionsPath = "/_cluster/voting_config_exclusions"

// Retire excludes a master from voting. node is the release of the node that c talks to.
func (c *Client) Retire(ctx context.Context, node release.Release, name string) error {
	path := exclusionsPath + "/" + url.PathEscape(name) + "?timeout=5s"
	if node.HasNamedExclusions() {
		path = exclusionsPath + "?timeout=5s&node_names=" + url.QueryEscape(name)
	}
	return c.Do(ctx, http.MethodPost, path, nil, nil)
}

// Reinstate ends all voting exclusions.
func (c *Client) Reinstate(ctx context.Context) error {
	return c.Do(ctx, http.MethodDelete, exclusionsPath+"?wait_for_removal=false", nil, nil)
}

// WhyStuck returns the cluster's reason why a shard's copy cannot leave a node, or nothing if it can.
func (c *Client) WhyStuck(ctx context.Context, shard plan.Shard, node string) (string, error) {
	question := struct {
		Index   string `json:"index"`
		Shard   int    `json:"shard"`
		Primary bool   `json:"primary"`
		Node    string `json:"current_node"`
	}{shard.Index, shard.Number, slices.ContainsFunc(shard.Copies, func(c plan.Copy) bool { return c.Primary && c.Node == node }), node}
	var answer struct {
		CanMove string `json:"can_move_to_other_node"`
		Nodes   []struct {
			Name     string `json:"node_name"`
			Deciders []struct{ Decider, Decision string }
		} `json:"node_allocation_decisions"`
	}
	if err := c.Do(ctx, http.MethodPost, "/_cluster/allocation/explain", question, &answer); err != nil || answer.CanMove != "no" {
		return "", err
	}
	// The deciders' own texts hold figures that keep changing.
	advice := map[string]string{
		"same_shard":     "has a copy already: lower the index's number_of_replicas",
		"disk_threshold": "has too little free disk: grow its volume",
		"node_version":   "runs an older release: finish the upgrade first",
		"enable":         "may take no shard while cluster.routing.allocation.enable is set",
	}
	var reasons []string
	for _, other := range answer.Nodes {
		reason, wrongTier := "", false
		for _, d := range other.Deciders {
			if d.Decision == "NO" {
				wrongTier = wrongTier || d.Decider == "filter" || d.Decider == "data_tier"
				if reason = advice[d.Decider]; reason == "" {
					reason = fmt.Sprintf("is refused by the %s decider: see _cluster/allocation/explain", d.Decider)
				}
			}
		}
		if reason != "" && !wrongTier {
			reasons = append(reasons, other.Name+" "+reason)
		}
	}
	if len(reasons) == 0 {
		return "no other node matches the index's tier and allocation filters", nil
	}
	return slices.Min(reasons), nil
}

// SetKibanaPassword gives Elasticsearch's built-in user for Kibana this password, unless it has it.
func (c *Client) SetKibanaPassword(ctx context.Context, node release.Release, password string) error {
	user := node.KibanaUser()
	base := "/_security"
	if node.Major < 7 {
		base = "/_xpack/security"
	}
	as := *c
	as.access.User, as.access.Password = user, password
	if err := as.Get(ctx, base+"/_authenticate", nil); !HasCode(err, http.StatusUnauthorized) {
		return err
	}
	return c.Do(ctx, http.MethodPost, base+"/user/"+user+"/_password", map[string]string{"password": password}, nil)
}
