package release

import (
	"fmt"
	"strings"
	"testing"
)

func TestOf(t *testing.T) {
	for _, c := range []struct{ image, version, distribution, want string }{
		{"registry.example.com:5000/search/elasticsearch-base:6.8.2", "", "", "elasticsearch 6.8.2"},
		{"elasticsearch-oss:7.10.2-arm64@sha256:abc", "", "", "elasticsearch-oss 7.10.2"},
		{"opensearchproject/opensearch:3.5.0", "", "", "opensearch 3.5.0"},
		{"example.com/search:v2.19", "", "", "opensearch 2.19.0"},
		{"example.com/opensearch-team/search:stable", "9.1.2", "", "elasticsearch 9.1.2"},
		{"example.com/search:1.0.0", "7.10", "elasticsearch-oss", "elasticsearch-oss 7.10.0"},
		{"example.com:5000/elasticsearch", "", "", "set spec.version"},
		{"elasticsearch:2.4.6", "", "", "not supported"},
		{"elasticsearch:6.7.2", "", "", "not supported"},
	} {
		if got := fmt.Sprint(Of(c.image, c.version, c.distribution)); !strings.Contains(got, c.want) {
			t.Errorf("%s is %s, want %s", c.image, got, c.want)
		}
	}
}

func TestCheckUpgrade(t *testing.T) {
	for _, c := range []struct{ from, to, refusal string }{
		{"elasticsearch 6.8.2", "elasticsearch 7.17.0", ""},
		{"elasticsearch 7.17.1", "elasticsearch 8.19.0", ""},
		{"elasticsearch 8.18.0", "elasticsearch 9.0.3", ""},
		{"elasticsearch 8.19.0", "elasticsearch 9.1.0", ""},
		{"elasticsearch 9.0.2", "elasticsearch 9.1.0", ""},
		{"elasticsearch 8.2.0", "elasticsearch 8.11.0", ""},
		{"opensearch 2.19.1", "opensearch 3.5.0", ""},
		{"elasticsearch 6.8.2", "elasticsearch 8.0.0", "first run 7.17"},
		{"elasticsearch 7.17.0", "elasticsearch 9.0.0", "first run 8.18"},
		{"elasticsearch 8.18.0", "elasticsearch 9.1.0", "first run 8.19"},
		{"elasticsearch 8.19.0", "elasticsearch 9.0.8", "go to 9.1"},
		{"opensearch 2.11.0", "opensearch 3.0.0", "first run 2.19"},
		{"elasticsearch 6.8.2", "elasticsearch 7.0.1", "go to 7.17"},
		{"elasticsearch 7.2.0", "elasticsearch 7.10.2", "go to 7.17"},
		{"elasticsearch 8.11.2", "elasticsearch 8.11.1", "downgrade"},
		{"elasticsearch 7.10.2", "opensearch 2.19.0", "new cluster"},
	} {
		from, _ := Parse(c.from)
		to, _ := Parse(c.to)
		if err := to.CheckUpgrade(from); (err == nil) != (c.refusal == "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("from %s to %s: got %v, want %q", from, to, err, c.refusal)
		}
	}
}

func TestSecurityOfEachRelease(t *testing.T) {
	for _, c := range []struct {
		release, kibanaUser string
		free                bool
	}{
		{"elasticsearch 6.8.0", "kibana", true},
		{"elasticsearch 7.0.1", "kibana", false},
		{"elasticsearch 7.1.0", "kibana", true},
		{"elasticsearch 7.7.1", "kibana", true},
		{"elasticsearch 7.8.0", "kibana_system", true},
		{"elasticsearch-oss 7.10.2", "kibana_system", false},
		{"elasticsearch 9.0.0", "kibana_system", true},
		{"opensearch 2.0.0", "kibanaserver", true},
	} {
		if r, _ := Parse(c.release); r.KibanaUser() != c.kibanaUser || r.HasSecurity() != c.free {
			t.Errorf("%s: Kibana is %s and security is %t, want %s and %t", r, r.KibanaUser(), r.HasSecurity(), c.kibanaUser, c.free)
		}
	}
}

func FuzzOf(f *testing.F) {
	f.Add("example.com:5000/elasticsearch:8.19.3@sha256:abc", "")
	f.Add("opensearch", "3.5")
	f.Fuzz(func(t *testing.T, image, version string) {
		if r, err := Of(image, version, ""); err == nil {
			if again, ok := Parse(r.String()); !ok || again != r || r.CheckUpgrade(again) != nil {
				t.Errorf("%s is read back as %s", r, again)
			}
		}
	})
}
