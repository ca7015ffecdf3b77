package faults

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

// A schedule draws edits and faults from a seed. No draw depends on what the cluster does.
type schedule struct {
	*lane
	dice *rand.Rand
}

func pick[T any](s schedule, choices ...T) T { return choices[s.dice.IntN(len(choices))] }

func (s schedule) oneIn(n int) bool { return s.dice.IntN(n) == 0 }
func (s schedule) instance() string { return pick(s, "a", "a", "b") }

// good draws a definition that compiles. Few change the CRD, which is dear for the server.
func (s schedule) good() variant { return variant{added: s.oneIn(2), keeps: s.oneIn(8)} }

func (l *lane) play(seed uint64) {
	s := schedule{l, rand.New(rand.NewPCG(seed, 0))}
	first := s.good()
	s.episode(func() {
		s.define(first)
		s.create("a")
	})
	if s.oneIn(2) {
		s.create("b")
	}
	s.await(s.settled())
	// Each dialect takes its turn at each of the larger faults.
	s.outage(seed / uint64(len(dialects)))
	if s.oneIn(3) {
		s.unseen()
	}
	for range 3 {
		s.episode(s.edits)
	}
	s.heal(s.good())
	// This one meets the deletion of the instances.
	s.arm(s.trap())
}

// outage picks by number, so that a few schedules in a row have them all, and the dearest stay rare.
func (s schedule) outage(turn uint64) {
	meanwhile := func() { s.episode(s.edits) }
	switch {
	case turn%100 == 0 && s.dialect == kroDialect:
		s.restartServer()
	case turn%25 == 0:
		s.loseLease(s.edit)
	case turn%12 == 1:
		s.breakAggregatedAPI(meanwhile)
	case turn%12 == 2:
		s.terminateNamespace(meanwhile)
		s.define(s.good())
		s.create("a")
	case turn%12 == 3:
		s.recreateChildCRD(meanwhile)
	case turn%12 == 4:
		s.recreateOwnCRD(s.good(), meanwhile)
	case turn%12 == 5:
		s.refuseByWebhook("configmaps", pick(s, "CREATE", "UPDATE", "DELETE"), meanwhile)
	case turn%12 == 6:
		s.refuseByWebhook(pick(s, "*", "apps/*", "apps/status", "widgets"), "*", meanwhile)
	case turn%12 == 7:
		s.arm(trap{fault: replaced, times: math.MaxInt})
		s.provoke(replaced)
		s.disarm()
	case turn%12 == 8:
		f, resource := pick(s, failedBefore, lostResponse), pick(s, "customresourcedefinitions", s.revisionResource())
		s.handOver("apps", s.definitionResource(), func() func() { return s.fail(f, resource) })
	default:
		from, to, expires := "apps", pick(s, "apps", "widgets", "configmaps", s.definitionResource()), s.oneIn(3)
		if to == from {
			from = pick(s, "widgets", "configmaps")
		}
		s.handOver(from, to, func() func() { return s.hold(to, expires) })
	}
}

// unseen has an instance come and go while the controller's watch shows none of its ConfigMaps.
func (s schedule) unseen() {
	s.revive()
	s.pause()
	defer s.hold("configmaps", s.oneIn(2))()
	if f := pick(s, "", lostResponse, failedAfter); f != "" {
		defer s.fail(f, "configmaps")()
	}
	_ = s.apply(s.object(app, "c"))
	s.pause()
	s.remove(s.world()["App/c"])
	s.pause()
}

func (s schedule) trap() trap {
	t := trap{fault: pick(s, killBefore, killAfter, killAfter, lostResponse, lostResponse, conflict, throttled, failedBefore, failedAfter, replaced), skip: s.dice.IntN(4), times: 1 + s.dice.IntN(3)}
	if resource := pick(s, "", "", "", "apps", "configmaps"); resource != "" || t.fault == replaced {
		t.resource, t.skip = resource, t.skip/2
	}
	if t.fault == killBefore || t.fault == killAfter {
		t.times = 1
	}
	return t
}

// episode runs act under a trap, and perhaps a watch that lags.
func (s schedule) episode(act func()) {
	s.arm(s.trap())
	if s.oneIn(3) {
		resource := pick(s, "apps", "apps", "configmaps", "configmaps", "widgets", "serviceaccounts", "secrets", s.definitionResource(), s.revisionResource(), "customresourcedefinitions")
		// A step may wait for the controller, so a lag ends by itself.
		release := s.hold(resource, s.oneIn(2))
		timer := time.AfterFunc(5*time.Second, release)
		defer func() {
			if timer.Stop() {
				release()
			}
		}()
	}
	act()
}

func (l *lane) definitionResource() string {
	return map[string]string{kroDialect: "resourcegraphdefinitions", crossplaneDialect: "compositions"}[l.dialect]
}

func (l *lane) revisionResource() string {
	return map[string]string{kroDialect: "graphrevisions", crossplaneDialect: "compositionrevisions"}[l.dialect]
}

// edits makes a few, at an uneven pace. A controller that was killed may miss some.
func (s schedule) edits() {
	for range 1 + s.dice.IntN(3) {
		s.edit()
		if delay := time.Duration(s.dice.IntN(50)) * time.Millisecond; s.oneIn(3) {
			time.Sleep(delay)
		} else {
			s.pause()
		}
		if s.oneIn(2) {
			s.revive()
		}
	}
	s.readyGates(false)
}

func (s schedule) edit() {
	name, w := s.instance(), s.world()
	switch s.dice.IntN(20) {
	case 0, 1:
		s.setSpec(name, `"value":%q`, pick(s, "first", "second", "third"))
	case 2, 3, 4, 5:
		s.setSpec(name, `"shards":[%s]`, pick(s, ``, `"p"`, `"q"`, `"r"`, `"p","q"`))
	case 6, 7:
		s.setSpec(name, `"extra":%t`, s.oneIn(3))
	case 8, 9:
		s.setGate(name, `"ready":%t`, s.oneIn(3))
	case 10:
		s.setGate(name, `"extra":%t,"endpoint":%q`, s.oneIn(2), pick(s, "first", "second"))
	case 11:
		_ = s.apply(s.object(settings, s.oneIn(2)))
	case 12, 13, 14:
		// Out if it is there, and in if it is not.
		if !s.remove(w["App/"+name]) {
			_ = s.apply(s.object(app, name))
		}
	case 15:
		for _, child := range w.playing(name, pick(s, "base", "gate", "late", "extra")) {
			s.remove(child)
		}
	case 16:
		for _, child := range w.playing(name, "base") {
			s.patch(child, `{"data":{"value":"drifted"}}`)
		}
	case 17, 18:
		v := s.good()
		v.broken = s.oneIn(4)
		s.redefine(v)
	case 19:
		s.undefine()
	}
}

// handOver moves the reason for the child "extra" from one resource to another, so that it is
// wanted throughout. hinder keeps the controller from acting on the new reason.
func (l *lane) handOver(from, to string, hinder func() (release func())) {
	v, _ := l.variant(l.world())
	reasons := map[string]func(on bool){
		"apps":                 func(on bool) { l.setSpec("a", `"extra":%t`, on) },
		"widgets":              func(on bool) { l.setGate("a", `"extra":%t`, on) },
		"configmaps":           func(on bool) { _ = l.apply(l.object(settings, on)) },
		l.definitionResource(): func(on bool) { l.redefine(variant{added: v.added, keeps: on}) },
	}
	l.note("the reason moves from %s to %s", from, to)
	l.disarm()
	reasons[from](true)
	reasons[to](false)
	l.await(l.settled())
	l.pause()
	defer hinder()()
	reasons[to](true)
	l.pause()
	if reasons[from](false); from == "apps" {
		l.await(answered("a"))
	}
	l.pause()
}

// answered checks that the controller has been through an instance's last edit.
func answered(name string) func(world) error {
	return func(w world) error {
		instance := w["App/"+name]
		conditions, _ := field(instance, "status", "conditions").([]any)
		if !slices.ContainsFunc(conditions, func(c any) bool { return c.(map[string]any)["observedGeneration"] == instance.GetGeneration() }) {
			return fmt.Errorf("unanswered: the last edit of %s", name)
		}
		return nil
	}
}

// fail answers every request for a resource with a fault, until the result is called.
func (l *lane) fail(f fault, resource string) (release func()) {
	l.arm(trap{fault: f, resource: resource, times: math.MaxInt})
	return l.disarm
}
