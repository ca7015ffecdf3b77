// Command bench measures Splice beside a floor and its peers, on a real API
// server, and prints a Markdown table. docs/benchmark.md describes the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/splice/splice/internal/devcluster/testbed"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

type settings struct {
	workload
	runs                                     int
	phases                                   []string
	quiet, timeout                           time.Duration
	only, splice                             string
	kro, kroCRDs                             string
	crossplane, crossplaneCRDs, goTemplating string
}

// contestant is a controller, or else the floor.
type contestant struct {
	id, title  string
	controller *testbed.Controller
	// function runs beside the controller, and counts as part of it.
	function *testbed.Function
	// peer says that running out of time is a result, and no failure.
	peer bool
}

func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	var s settings
	flags := flag.NewFlagSet("bench", flag.ExitOnError)
	flags.IntVar(&s.instances, "instances", 50, "how many instances to create")
	flags.IntVar(&s.definitions, "definitions", 1, "how many copies of the definition to spread the instances over")
	flags.IntVar(&s.children, "children", 0, "give each instance this many children, a Secret and ConfigMaps, in place of the usual three")
	flags.IntVar(&s.unrelated, "unrelated", 0, "how many other Secrets and ConfigMaps to create before a controller starts")
	phases := flags.String("phases", "create,"+strings.Join(laterPhases, ","), "the phases to run, with commas between; create always runs")
	flags.IntVar(&s.runs, "runs", 3, "how many rounds to take the median of")
	flags.DurationVar(&s.quiet, "quiet", 4*time.Second, "how long a silence ends a phase; the idle phase is three times as long")
	flags.DurationVar(&s.timeout, "timeout", 30*time.Minute, "the limit on one contestant's run")
	flags.StringVar(&s.dialect, "dialect", "kro", "the workload: kro or crossplane")
	flags.StringVar(&s.crossplane, "crossplane", "", "the `path` of Crossplane")
	flags.StringVar(&s.crossplaneCRDs, "crossplane-crds", "", "the `folder` of Crossplane's CRDs")
	flags.StringVar(&s.goTemplating, "function-go-templating", "", "the `path` of function-go-templating")
	flags.StringVar(&s.kro, "kro", "", "the `path` of kro's controller")
	flags.StringVar(&s.kroCRDs, "kro-crds", "", "the `folder` of kro's CRDs")
	flags.StringVar(&s.splice, "splice", "", "the `path` of splice-controller; by default it is built from the working tree")
	flags.StringVar(&s.only, "only", "", "run only these beside the floor, with commas between: splice, kro, kro-lifted, crossplane")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if s.instances < 1 || s.runs < 1 || flags.NArg() > 0 {
		return errors.New("want only flags, with -instances and -runs at least 1")
	}
	if s.definitions < 1 || s.definitions > s.instances || s.children < 0 || s.unrelated < 0 {
		return errors.New("want -definitions from 1 to -instances, and neither -children nor -unrelated below 0")
	}
	chosen := strings.Split(*phases, ",")
	s.phases = slices.DeleteFunc(slices.Clone(laterPhases), func(name string) bool { return !slices.Contains(chosen, name) })
	for _, name := range chosen {
		if name != "create" && !slices.Contains(laterPhases, name) {
			return fmt.Errorf("-phases: want create, %s; got %q", strings.Join(laterPhases, ", "), name)
		}
	}
	if s.dialect != "kro" && s.dialect != "crossplane" {
		return fmt.Errorf("-dialect: want kro or crossplane, got %q", s.dialect)
	}
	bin, err := os.MkdirTemp("", "splice-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	contestants, err := enter(s, bin)
	if err != nil {
		return err
	}

	// Each round runs everyone, so that a slow spell of the machine slows all alike.
	results := make([][]result, len(contestants))
	for round := range s.runs {
		for i, c := range contestants {
			fmt.Fprintf(stderr, "round %d of %d: %s\n", round+1, s.runs, c.title)
			r, err := measure(ctx, s, c, stderr)
			if err != nil {
				return fmt.Errorf("%s: %w", c.title, err)
			}
			floor := r
			if i > 0 {
				floor = results[0][round]
			}
			r.createRatio, r.editRatio = r.createSeconds/floor.createSeconds, r.editSeconds/floor.editSeconds
			results[i] = append(results[i], r)
		}
	}
	report(stdout, s, contestants, results)
	return nil
}

// enter returns the contestants, the floor first.
func enter(s settings, bin string) ([]contestant, error) {
	only := strings.FieldsFunc(s.only, func(r rune) bool { return r == ',' })
	unwanted := func(id string) bool { return id != "floor" && len(only) > 0 && !slices.Contains(only, id) }
	all := []contestant{{id: "floor", title: "floor"}}
	if !unwanted("splice") {
		splice, err := testbed.Splice(s.splice)
		if err != nil {
			return nil, err
		}
		all = append(all, contestant{id: "splice", title: "Splice", controller: &splice})
	}
	if s.kro != "" || s.kroCRDs != "" {
		if s.kro == "" || s.kroCRDs == "" || s.dialect != "kro" {
			return nil, errors.New("-kro, -kro-crds and -dialect=kro go together")
		}
		kro, err := testbed.Kro(s.kro, s.kroCRDs)
		if err != nil {
			return nil, err
		}
		lifted := kro.With("--dynamic-controller-concurrent-reconciles=32", "--client-qps=5000", "--client-burst=5000",
			"--dynamic-controller-rate-limiter-rate-limit=5000", "--dynamic-controller-rate-limiter-burst-limit=5000")
		all = append(all, contestant{id: "kro", title: "kro, defaults", controller: &kro, peer: true},
			contestant{id: "kro-lifted", title: "kro, limits lifted", controller: &lifted, peer: true})
	}
	if paths := []string{s.crossplane, s.crossplaneCRDs, s.goTemplating}; slices.Max(paths) != "" {
		if slices.Contains(paths, "") || s.dialect != "crossplane" {
			return nil, errors.New("-crossplane, -crossplane-crds, -function-go-templating and -dialect=crossplane go together")
		}
		crossplane, err := testbed.Crossplane(s.crossplane, s.crossplaneCRDs, bin)
		if err := errors.Join(err, testbed.WriteCertificate(bin)); err != nil {
			return nil, err
		}
		function := &testbed.Function{Name: "function-go-templating", Program: s.goTemplating, Certificates: bin}
		all = append(all, contestant{id: "crossplane", title: "Crossplane and its function", controller: &crossplane, function: function, peer: true})
	}
	for _, id := range only {
		if !slices.ContainsFunc(all, func(c contestant) bool { return c.id == id }) {
			return nil, fmt.Errorf("-only: %q is no contestant, or its binary was not given", id)
		}
	}
	return slices.DeleteFunc(all, func(c contestant) bool { return unwanted(c.id) }), nil
}
