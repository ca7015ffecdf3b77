package objects

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/crypto/bcrypt"
	corev1 "k8s.io/api/core/v1"

	"github.com/splice/splice/operators/elasticsearch/internal/search"
)

// The generated Secrets, by the ends of their names.
const (
	Credentials  = "credentials"
	Certificates = "certificates"
	Cerebro      = "cerebro"
)

const (
	usernameKey = "username"
	passwordKey = "password"
	kibanaKey   = "kibana-password"
	usersKey    = "internal_users.yml"
	sessionKey  = "secret"
	caKey       = "ca.crt"
	trustedKey  = "trusted.crt"
)

// Data is a Secret's.
type Data = map[string][]byte

// Secrets holds the data of the generated Secrets, and of those that the spec names.
type Secrets struct {
	Credentials, Certificates, Cerebro Data
	UserCredentials, UserTLS           Data
}

// Generate adds what the generated Secrets lack. It replaces only a certificate near its end, and an outdated hash.
// running holds the SecretsAnnotation of each node's Pod.
func (d *Desired) Generate(now time.Time, running []string) (err error) {
	s := &d.Secrets
	if d.Spec.Cerebro.Image != "" {
		s.Cerebro = withRandom(s.Cerebro, passwordKey, sessionKey)
		s.Cerebro[usernameKey] = []byte("admin")
		for len(s.Cerebro[sessionKey]) < 64 { // Play wants a key as long as its hash.
			s.Cerebro[sessionKey] = append(s.Cerebro[sessionKey], rand.Text()...)
		}
	}
	if !d.Secure() {
		return nil
	}
	if name := d.Spec.Security.CredentialsSecret; name != "" && len(s.UserCredentials[passwordKey]) == 0 {
		return fmt.Errorf("spec.security.credentialsSecret: the Secret %s has no key %s", name, passwordKey)
	}
	for _, key := range []string{corev1.TLSCertKey, corev1.TLSPrivateKeyKey, caKey} {
		if name := d.Spec.Security.TLSSecret; name != "" && len(s.UserTLS[key]) == 0 {
			return fmt.Errorf("spec.security.tlsSecret: the Secret %s has no key %s", name, key)
		}
	}
	s.Credentials = withRandom(s.Credentials, kibanaKey)
	s.Credentials[usernameKey] = []byte(d.Release.Admin())
	if d.Spec.Security.CredentialsSecret == "" {
		s.Credentials = withRandom(s.Credentials, passwordKey)
	}
	// A Secret that has outlasted its volumes may have the hash of an earlier password.
	if users := s.Credentials[usersKey]; d.Release.IsOpenSearch() && (len(users) == 0 || d.Record.UUID == "" && !admits(users, d.Access().Password)) {
		if s.Credentials[usersKey], err = internalUsers(d.Access().Password, d.KibanaPassword()); err != nil {
			return err
		}
	}
	names := []string{d.Host(), d.Host() + ".cluster.local", d.Name + "." + d.Namespace, d.Name, "localhost"}
	if s.Certificates, err = certify(s.Certificates, d.Name, names, now); err != nil {
		return fmt.Errorf("the Secret %s-%s: %w", d.Name, Certificates, err)
	}
	// While a change of authority is rolled out, some nodes still answer under an earlier one.
	current, trusted := d.authority(), s.Certificates[trustedKey]
	if !slices.ContainsFunc(running, func(hash string) bool { return hash != digest(s.certificates()) }) {
		trusted = nil
	}
	if !bytes.Contains(trusted, current) {
		trusted = slices.Concat(trusted, current, []byte("\n"))
	}
	s.Certificates[trustedKey] = trusted
	return nil
}

func withRandom(data Data, keys ...string) Data {
	out := Data{}
	maps.Copy(out, data)
	for _, key := range keys {
		if len(out[key]) == 0 {
			out[key] = []byte(rand.Text())
		}
	}
	return out
}

// internalUsers is read by OpenSearch once, when it creates its security index.
func internalUsers(admin, kibana string) ([]byte, error) {
	var hashes []any
	for _, password := range []string{admin, kibana} {
		hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.DefaultCost)
		if err != nil {
			return nil, err
		}
		hashes = append(hashes, hash)
	}
	return fmt.Appendf(nil, `_meta: {type: internalusers, config_version: 2}
admin: {hash: %q, backend_roles: [admin]}
kibanaserver: {hash: %q}
`, hashes...), nil
}

func admits(users []byte, password string) bool {
	_, rest, _ := bytes.Cut(users, []byte(`admin: {hash: "`))
	hash, _, _ := bytes.Cut(rest, []byte(`"`))
	return bcrypt.CompareHashAndPassword(hash, []byte(password)) == nil
}

// Secret returns a generated Secret.
func (d *Desired) Secret(name string, data Data) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: d.meta(name), Data: data}
}

// Access lets the administrator in.
func (d *Desired) Access() search.Access {
	if !d.Secure() {
		return search.Access{}
	}
	credentials := d.Secrets.Credentials
	if d.Spec.Security.CredentialsSecret != "" {
		credentials = d.Secrets.UserCredentials
	}
	return search.Access{User: d.Release.Admin(), Password: string(credentials[passwordKey]), CA: string(d.Secrets.Certificates[trustedKey]), ServerName: d.Host()}
}

// authority signs the certificate for HTTPS.
func (d *Desired) authority() []byte {
	if d.Spec.Security.TLSSecret != "" {
		return d.Secrets.UserTLS[caKey]
	}
	return d.Secrets.Certificates[caKey]
}

// KibanaPassword is that of Kibana's own user.
func (d *Desired) KibanaPassword() string { return string(d.Secrets.Credentials[kibanaKey]) }

// certificates returns those that the nodes must restart to load.
func (s Secrets) certificates() [][]byte {
	if s.Certificates == nil {
		return nil
	}
	return [][]byte{s.Certificates[corev1.TLSCertKey], s.UserTLS[corev1.TLSCertKey]}
}
