package devcluster

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
)

// Request is one request that the API server received.
type Request struct {
	// Verb is Kubernetes' verb: get, list, watch, create, update, patch, delete
	// or deletecollection. A server-side apply is a patch.
	Verb string
	// Resource is the plural, and is empty for discovery and other plain URLs.
	Group, Resource, Subresource string
	Namespace, Name              string
	URI                          string
	// Code is the HTTP status, or 0 while there is no answer.
	Code int
	// Arrival orders it among the requests of all users.
	Arrival int
}

// IsWrite says whether the request asks for a change.
func (r Request) IsWrite() bool {
	return slices.Contains([]string{"create", "update", "patch", "delete", "deletecollection"}, r.Verb)
}

// IsBackground says whether the request is a watch or concerns a Lease. Their
// number depends on how long a controller runs and not on its work.
func (r Request) IsBackground() bool {
	return r.Verb == "watch" || r.Group == "coordination.k8s.io"
}

func (r Request) String() string { return fmt.Sprintf("%s %s %d", r.Verb, r.URI, r.Code) }

// Requests returns all of a user's requests so far, in the order of arrival, so
// an earlier result is a prefix of a later one. The server logs a request
// before it acts on it: none is missing whose effect anyone has seen.
func (c *Cluster) Requests(user string) ([]Request, error) {
	if c.audit == nil {
		return nil, errors.New("the cluster was started without Options.Audit")
	}
	requests, err := c.audit.read(user)
	arrived := len(requests)
	unanswered := func(r Request) bool { return r.Code == 0 }
	for tries := 0; err == nil && tries < 200 && slices.ContainsFunc(requests[:arrived], unanswered); tries++ {
		time.Sleep(10 * time.Millisecond)
		requests, err = c.audit.read(user)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the audit log: %w", err)
	}
	return requests[:arrived], nil
}

const controllerManagerUser = "system:kube-controller-manager"

const auditPolicy = `
apiVersion: audit.k8s.io/v1
kind: Policy
rules:
- level: None
  users: ["system:apiserver", "` + controllerManagerUser + `"]
- level: Metadata
`

// auditLog follows the server's audit log.
type auditLog struct {
	policy, path string

	mu     sync.Mutex
	offset int64
	byUser map[string][]Request
	index  map[string]int // By audit ID, the request's place in its user's list.
}

func newAuditLog(dir string) (*auditLog, error) {
	a := &auditLog{
		policy: filepath.Join(dir, "audit-policy.yaml"),
		path:   filepath.Join(dir, "audit.log"),
		byUser: map[string][]Request{},
		index:  map[string]int{},
	}
	return a, os.WriteFile(a.policy, []byte(auditPolicy), 0o600)
}

func (a *auditLog) flags() []string {
	return []string{
		"--audit-policy-file=" + a.policy,
		"--audit-log-path=" + a.path,
		"--audit-log-mode=blocking",
		"--audit-log-maxsize=1000000", // Megabytes: never rotate.
	}
}

func (a *auditLog) read(user string) ([]Request, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	f, err := os.Open(a.path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if _, err := f.Seek(a.offset, io.SeekStart); err != nil {
		return nil, err
	}
	for lines := bufio.NewReader(f); ; {
		line, err := lines.ReadBytes('\n')
		if errors.Is(err, io.EOF) { // Half a line is left for the next call.
			return slices.Clone(a.byUser[user]), nil
		}
		if err != nil {
			return nil, err
		}
		var event auditv1.Event
		if err := json.Unmarshal(line, &event); err != nil {
			return nil, err
		}
		a.offset += int64(len(line))
		a.record(&event)
	}
}

// record adds a request at its first stage, and completes it at the later ones.
func (a *auditLog) record(event *auditv1.Event) {
	r := Request{Verb: event.Verb, URI: event.RequestURI}
	if o := event.ObjectRef; o != nil {
		r.Group, r.Resource, r.Subresource, r.Namespace, r.Name = o.APIGroup, o.Resource, o.Subresource, o.Namespace, o.Name
	}
	if event.ResponseStatus != nil {
		r.Code = int(event.ResponseStatus.Code)
	}
	user := event.User.Username
	key := user + "/" + string(event.AuditID)
	if i, seen := a.index[key]; seen {
		r.Arrival = a.byUser[user][i].Arrival
		a.byUser[user][i] = r
		return
	}
	r.Arrival = len(a.index)
	a.index[key] = len(a.byUser[user])
	a.byUser[user] = append(a.byUser[user], r)
}
