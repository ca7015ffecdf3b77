package main

import (
	"io"
	"math"
	"strings"
	"testing"
)

func TestSummarize(t *testing.T) {
	for _, tc := range []struct {
		reason string
		values []float64
		want   string
	}{
		{"Equal rounds need no range.", []float64{5, 5, 5}, "5 s"},
		{"An outlier does not move the median.", []float64{1234, 1, 2}, "2 s (1–1234)"},
		{"An even number of rounds has two in the middle.", []float64{2, 1}, "1.5 s (1–2)"},
		{"One request among 500 instances is not none.", []float64{1.0 / 500}, "0.002 s"},
		{"What does not apply is blank.", []float64{math.NaN()}, ""},
	} {
		if got := summarize(tc.values, " s"); got != tc.want {
			t.Errorf("%s\ngot %q, want %q", tc.reason, got, tc.want)
		}
	}
}

func TestRun(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	for _, dialect := range []string{"kro", "crossplane"} {
		t.Run(dialect, func(t *testing.T) { testRun(t, dialect) })
	}
}

func testRun(t *testing.T, dialect string) {
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), []string{"-dialect=" + dialect, "-instances=4", "-definitions=2", "-unrelated=2", "-runs=1", "-quiet=300ms", "-timeout=3m"}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"| | floor | Splice |",
		"| requests per instance to create | 5 | 5",
		"| requests per instance for an edit | 2 | 2 |",
		"| requests per instance after a restart | 0 | 0 |",
		"| requests per instance at idle | 0 | 0 |",
		"| requests per instance on a child's status change | 0 | 0 |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("no %q in\n%s", want, &out)
		}
	}
}

func TestManyChildren(t *testing.T) {
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	t.Parallel()
	var out strings.Builder
	if err := run(t.Context(), []string{"-instances=1", "-children=6", "-phases=edit", "-runs=1", "-quiet=300ms", "-timeout=3m"}, &out, io.Discard); err != nil {
		t.Fatal(err)
	}
	if want := "to create | 8 | 8 |\n| requests per instance for an edit | 6 | 6 |\n| requests at the first"; !strings.Contains(out.String(), want) {
		t.Errorf("no %q in\n%s", want, &out)
	}
}
