package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/splice/splice/internal/devcluster"
	"github.com/splice/splice/internal/devcluster/clustertest"
)

// A replica has the ServiceAccount's roles under a name of its own, by which the audit log tells it from the others.
type replica struct {
	*devcluster.Process
	name string
}

func (s *site) replica(name string, args ...string) replica {
	s.Helper()
	s.applyAll(fmt.Sprintf(`
{apiVersion: %[1]s, kind: ClusterRoleBinding, metadata: {name: %[2]s}, roleRef: {kind: ClusterRole, name: splice-controller}, subjects: [{kind: User, name: %[2]s}]}
---
{apiVersion: %[1]s, kind: RoleBinding, metadata: {name: %[2]s, namespace: %[3]s}, roleRef: {kind: Role, name: splice-controller}, subjects: [{kind: User, name: %[2]s}]}`, rbacV1, name, home))
	user, err := s.Cluster.User(name)
	s.Must(err)
	r := replica{s.start(user, args...), name}
	clustertest.Eventually(s, func() error {
		if r.leads() || len(s.requests(name, func(r devcluster.Request) bool { return r.Resource == "leases" && r.Verb == "watch" })) > 0 {
			return nil
		}
		return fmt.Errorf("%s neither leads nor waits:\n%s", name, r.Log())
	})
	return r
}

func (r replica) leads() bool { return strings.Contains(r.Log(), "elected leader") }

// Each leader ends in another way, in the middle of an edit to all instances.
func (s *site) failsOver() {
	// With this Lease a standby polls every eight minutes, so only a handover lets it lead.
	const patient = "--leader-election-lease-duration=1h"
	replicas, first := []replica{s.replica("stopped", patient)}, s.edits
	succeed := func(name string, end func(leader, next replica), args ...string) {
		leader := replicas[len(replicas)-1]
		s.edit()
		s.awaitEdit()
		next := s.replica(name, args...)
		s.edit()
		began := time.Now()
		end(leader, next)
		awaitText(s.T, next.Log, "elected leader")
		s.Logf("after the %s one, the next was elected in %s", leader.name, time.Since(began).Round(10*time.Millisecond))
		s.awaitEdit()
		replicas = append(replicas, next)
	}
	stop := func(leader, _ replica) {
		if ended := leader.Stop(); !ended.Success() || strings.Contains(leader.Log(), `"level":"ERROR"`) {
			s.Errorf("the leader ended with %v:\n%s", ended, leader.Log())
		}
	}
	signal := func(signal syscall.Signal) func(leader, _ replica) {
		return func(leader, _ replica) { s.Must(syscall.Kill(leader.PID(), signal)) }
	}
	succeed("also-stopped", stop, patient)
	succeed("killed", stop)
	succeed("frozen", signal(syscall.SIGKILL))
	succeed("cut-off", signal(syscall.SIGSTOP))
	// It wakes to a new edit, which the leader cannot serve for the moment.
	frozen, leader := replicas[3], replicas[4]
	s.Must(syscall.Kill(leader.PID(), syscall.SIGSTOP))
	s.edit()
	s.Must(syscall.Kill(frozen.PID(), syscall.SIGCONT))
	time.Sleep(time.Second)
	s.Must(syscall.Kill(leader.PID(), syscall.SIGCONT))
	s.awaitEdit()
	// It can write everything but its Lease, and has edits to serve for as long as it will.
	succeed("last", func(leader, next replica) {
		s.Delete(s.Object(fmt.Sprintf("{apiVersion: %s, kind: RoleBinding, metadata: {name: %s, namespace: %s}}", rbacV1, leader.name, home)))
		for s.awaitEdit(); !next.leads(); s.awaitEdit() {
			time.Sleep(time.Second)
			s.edit()
		}
	})
	for _, r := range []replica{frozen, leader} {
		awaitText(s.T, func() string { return fmt.Sprint(r.Err()) }, "lost the leader's Lease")
	}

	writes, ended := map[string]int{}, 0
	for _, r := range replicas {
		elected := s.requests(r.name, func(r devcluster.Request) bool { return r.Resource == "leases" && r.IsWrite() && r.Code < 300 })[0]
		work := s.requests(r.name, isWork)
		if len(work) == 0 || elected.Arrival < ended || work[0].Arrival < elected.Arrival {
			s.Fatalf("the %s one was elected by request %d and wrote %d times, but the one before wrote until request %d", r.name, elected.Arrival, len(work), ended)
		}
		ended = work[len(work)-1].Arrival
		for _, w := range slices.DeleteFunc(work, func(w devcluster.Request) bool { return w.Resource != "configmaps" }) {
			// A write whose sender was killed is logged as a failure, whether or not it was stored.
			if w.Code < 300 {
				writes[w.Name]++
			} else if r.name != "killed" {
				s.Errorf("the %s one sent %s", r.name, w)
			}
		}
	}
	for _, app := range s.apps {
		if got, edits := writes[app.GetName()], s.edits-first; got > edits || got < edits-1 {
			s.Errorf("%d edits of %s took %d writes", edits, app.GetName(), got)
		}
	}
}
