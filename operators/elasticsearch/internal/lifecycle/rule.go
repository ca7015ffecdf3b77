// Package lifecycle keeps new indices on hot nodes, and has them move to warm ones by age.
package lifecycle

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/splice/splice/operators/elasticsearch/api/v1alpha1"
	"github.com/splice/splice/operators/elasticsearch/internal/release"
)

// Attribute is the node attribute that says hot or warm.
const Attribute = "temp"

const (
	requireSetting  = "index.routing.allocation.require." + Attribute
	tierSetting     = "index.routing.allocation.include._tier_preference"
	replicasSetting = "index.number_of_replicas"
	// WarmTiers is the tier preference of a warm index.
	WarmTiers = "data_warm,data_hot"
)

// Rule says what happens to which indices. An age of 0 is never.
type Rule struct {
	WarmAfter, DeleteAfter time.Duration
	// Pattern matches the names of the indices that age. It is valid in Go and in Python.
	Pattern *regexp.Regexp
	// DataTiers says that indices are placed by tier, and not by Attribute.
	DataTiers bool
	// FreeSystem says that the cluster's own indices must not be tied to Attribute.
	FreeSystem bool
	// Alone says that no tier has a second node for a replica.
	Alone bool
	// WarmNodes is how many copies of a shard can be warm.
	WarmNodes int
	// Paused says that only some nodes have data tiers. Tiers and Attribute cannot be mixed, so no index is placed.
	Paused bool
}

// RuleOf reads a spec that the CRD has accepted.
func RuleOf(spec *v1alpha1.ElasticsearchSpec, r release.Release) Rule {
	var patterns []string
	for _, pattern := range spec.Lifecycle.Indices {
		quoted := strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*")
		patterns = append(patterns, quoted)
	}
	rule := Rule{
		DeleteAfter: duration(spec.Lifecycle.DeleteAfter),
		Pattern:     regexp.MustCompile("^(" + strings.Join(patterns, "|") + ")$"),
		DataTiers:   r.HasDataTiers(),
		FreeSystem:  r.HasDataTiers() || !r.FiltersAutoExpand(),
		Alone:       spec.HotReplicas == 1 && spec.WarmReplicas <= 1,
		WarmNodes:   int(spec.WarmReplicas),
	}
	if warm := duration(spec.Lifecycle.WarmAfter); spec.WarmReplicas > 0 && (rule.DeleteAfter == 0 || warm < rule.DeleteAfter) {
		rule.WarmAfter = warm
	}
	return rule
}

func duration(age v1alpha1.Age) time.Duration {
	if age == "" {
		return 0
	}
	units := map[byte]time.Duration{'s': time.Second, 'm': time.Minute, 'h': time.Hour, 'd': 24 * time.Hour}
	count, _ := strconv.Atoi(string(age[:len(age)-1])) // Anything else is 0, which is never.
	return time.Duration(count) * units[age[len(age)-1]]
}

// Idle says that no index ever moves or is deleted.
func (r Rule) Idle() bool { return r.WarmAfter == 0 && r.DeleteAfter == 0 }

// covers leaves out the cluster's own indices, data streams, and an index that an alias writes to.
func (r Rule) covers(i index) bool {
	return !strings.HasPrefix(i.name, ".") && !i.written && r.Pattern.MatchString(i.name)
}

const policyPrefix = "hot-warm-"

// policyName changes with the rule, since an index may go on following a policy as it was when attached.
func (r Rule) policyName() string {
	return fmt.Sprintf("%s%.6x", policyPrefix, sha256.Sum256(fmt.Append(nil, r.WarmAfter, r.DeleteAfter, r.DataTiers)))
}

func seconds(d time.Duration) string { return fmt.Sprintf("%ds", int64(d.Seconds())) }
