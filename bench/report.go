package main

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// report prints a column for each contestant, with the median of its results.
func report(w io.Writer, s settings, contestants []contestant, results [][]result) {
	fmt.Fprintf(w, "Dialect: %s. Instances: %d. Definitions: %d. Children of each instance: %d. Unrelated objects: %d. "+
		"Rounds: %d, shown as the median (and the range). Machine: %s/%s, %d cores.\n\n|",
		s.dialect, s.instances, s.definitions, cmp.Or(s.children, 3), s.unrelated, s.runs, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	for _, c := range contestants {
		fmt.Fprintf(w, " | %s", c.title)
	}
	fmt.Fprintf(w, " |\n|---%s|\n", strings.Repeat("|--:", len(contestants)))
	for _, row := range []struct {
		title, unit string
		of          func(result) float64
	}{
		{"requests per instance to create", "", func(r result) float64 { return r.create }},
		{"requests per instance for an edit", "", func(r result) float64 { return r.edit }},
		{"requests per instance after a restart", "", func(r result) float64 { return r.restart }},
		{"requests per instance at idle", "", func(r result) float64 { return r.idle }},
		{"requests per instance on a child's status change", "", func(r result) float64 { return r.childStatus }},
		{"requests at the first start-up, in all", "", func(r result) float64 { return r.startUp }},
		{"other requests at a restart, in all", "", func(r result) float64 { return r.restartUp }},
		{"watches and lease requests, in all", "", func(r result) float64 { return r.background }},
		{"time until every definition is served", " s", func(r result) float64 { return r.startSeconds }},
		{"time until all are ready", " s", func(r result) float64 { return r.createSeconds }},
		{"the same, over the floor's", "×", func(r result) float64 { return r.createRatio }},
		{"time until an edit has reached all", " s", func(r result) float64 { return r.editSeconds }},
		{"the same, over the floor's", "×", func(r result) float64 { return r.editRatio }},
		{"peak memory of the controller", " MiB", func(r result) float64 { return math.Round(r.peakMiB) }},
		{"CPU time of the controller", " s", func(r result) float64 { return r.cpuSeconds }},
	} {
		var cells []string
		for _, rounds := range results {
			var values []float64
			for _, r := range rounds {
				values = append(values, row.of(r))
			}
			cells = append(cells, summarize(values, row.unit))
		}
		if slices.Max(cells) != "" {
			fmt.Fprintf(w, "| %s | %s |\n", row.title, strings.Join(cells, " | "))
		}
	}
	for i, rounds := range results {
		for round, r := range rounds {
			if r.unfinished != "" {
				fmt.Fprintf(w, "\n%s was stopped after %s in round %d, at %s\n", contestants[i].title, s.timeout, round+1, r.unfinished)
			}
		}
	}
}

// summarize is blank if any round lacks the value.
func summarize(values []float64, unit string) string {
	slices.Sort(values)
	n := len(values)
	if math.IsNaN(values[0]) {
		return ""
	}
	median := number((values[(n-1)/2]+values[n/2])/2) + unit
	if low, high := number(values[0]), number(values[n-1]); low != high {
		return fmt.Sprintf("%s (%s–%s)", median, low, high)
	}
	return median
}

// number keeps three significant digits, so only zero is shown as 0.
func number(v float64) string {
	if v >= 100 {
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'g', 3, 64)
}
