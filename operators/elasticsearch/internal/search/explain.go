package search

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/splice/splice/operators/elasticsearch/internal/plan"
)

type question struct {
	Index   string `json:"index"`
	Shard   int    `json:"shard"`
	Primary bool   `json:"primary"`
	Node    string `json:"current_node,omitempty"`
}

type explanation struct {
	CanAllocate string    `json:"can_allocate"`
	CanMove     string    `json:"can_move_to_other_node"`
	Nodes       []verdict `json:"node_allocation_decisions"`
}

// verdict is one node's answer to taking a copy.
type verdict struct {
	Name     string `json:"node_name"`
	Deciders []struct{ Decider, Decision string }
}

// refusal returns the first of these deciders that says no, or of any if none is given.
func (v verdict) refusal(among ...string) string {
	for _, d := range v.Deciders {
		if d.Decision == "NO" && (among == nil || slices.Contains(among, d.Decider)) {
			return d.Decider
		}
	}
	return ""
}

const explainPath = "/_cluster/allocation/explain"

// Homeless says whether the layout of the cluster leaves no node for a shard's unassigned replica.
// A full disk or a pause is no such reason: those pass.
func (c *Client) Homeless(ctx context.Context, shard plan.Shard) (bool, error) {
	var answer explanation
	err := c.Do(ctx, http.MethodPost, explainPath, question{Index: shard.Index, Shard: shard.Number}, &answer)
	return err == nil && answer.CanAllocate == "no" && !slices.ContainsFunc(answer.Nodes, func(v verdict) bool {
		return v.refusal("filter", "data_tier", "same_shard", "node_version", "shards_limit", "awareness") == ""
	}), err
}

// advice stands in for the deciders' own texts, whose figures keep changing.
var advice = map[string]string{
	"same_shard":     "has a copy already: lower the index's number_of_replicas, or its auto_expand_replicas",
	"disk_threshold": "has too little free disk: grow its volume",
	"enable":         "may take no shard while cluster.routing.allocation.enable is set",
}

// WhyStuck returns the cluster's reason why a shard's copy cannot leave a node, or nothing if it can.
func (c *Client) WhyStuck(ctx context.Context, shard plan.Shard, node string) (string, error) {
	primary := slices.ContainsFunc(shard.Copies, func(c plan.Copy) bool { return c.Primary && c.Node == node })
	var answer explanation
	if err := c.Do(ctx, http.MethodPost, explainPath, question{shard.Index, shard.Number, primary, node}, &answer); err != nil || answer.CanMove != "no" {
		return "", err
	}
	var reasons []string
	for _, v := range answer.Nodes {
		if decider := v.refusal(); decider != "" && v.refusal("filter", "data_tier") == "" {
			reasons = append(reasons, v.Name+" "+cmp.Or(advice[decider], "is refused by the "+decider+" decider: see "+explainPath))
		}
	}
	if len(reasons) == 0 {
		return "no other node matches the index's tier and allocation filters", nil
	}
	return slices.Min(reasons), nil
}
