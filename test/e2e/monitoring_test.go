package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// captures returns the words in what the pattern's groups match.
func captures(pattern, text string) (words []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		words = append(words, strings.Fields(strings.ReplaceAll(strings.Join(match[1:], " "), ",", " "))...)
	}
	return words
}

// checkMonitoring holds the alerts and the dashboard to the metrics and labels that a leader serves.
func checkMonitoring(t *testing.T, metrics string) {
	const matchers = `(\w+)[=!~]+"`
	served := map[string][]string{}
	for _, series := range regexp.MustCompile(`(?m)^(\w+)(\S*) `).FindAllStringSubmatch(metrics, -1) {
		served[series[1]] = append(captures(matchers, series[2]), "job", "instance") // Prometheus adds those.
	}
	var files struct {
		Groups []struct {
			Rules []struct {
				Expr        string
				Annotations struct{ Summary, Description string }
			}
		}
		Panels []struct {
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	for _, name := range []string{"alerts.yaml", "dashboard.json"} {
		text, err := os.ReadFile(filepath.Join(root, "deploy/chart/monitoring", name))
		check(t, err)
		check(t, yaml.Unmarshal(text, &files))
	}
	// Each query comes with the text in which its results are shown.
	queries := map[string]string{}
	for _, rule := range files.Groups[0].Rules {
		queries[rule.Expr] = rule.Annotations.Summary + rule.Annotations.Description
	}
	for _, panel := range files.Panels {
		for _, target := range panel.Targets {
			queries[target.Expr] = target.LegendFormat
		}
	}
	for query, shown := range queries {
		// Without selectors, ranges, groupings, functions and operators, only metrics are left.
		names := captures(`\b([a-z]\w*)`, regexp.MustCompile(`{.*?}|\[.*?]|(\w+ )?\b(by|on) \(.*?\)|\w+\(|\b(and|or|unless)\b`).ReplaceAllString(query, " "))
		if len(names) == 0 {
			t.Errorf("found no metric in %s", query)
		}
		var known []string
		for _, name := range names {
			if known = append(known, served[name]...); served[name] == nil {
				t.Errorf("the controller serves no %s, for %s", name, query)
			}
		}
		for _, label := range append(captures(matchers+`|\b(?:by|on) \((.*?)\)`, query), captures(`\$labels\.(\w+)|{{(\w+)}}`, shown)...) {
			if !slices.Contains(known, label) {
				t.Errorf("no metric has the label %s, for %s", label, query)
			}
		}
	}
}
