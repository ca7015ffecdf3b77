package compose

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func TestStamp(t *testing.T) {
	then, now := time.Unix(0, 0), time.Unix(60, 0)
	a, b := Condition{Type: "A", Status: True, Reason: "Fine"}, Condition{Type: "B", Status: False}
	obj := &unstructured.Unstructured{}
	obj.SetGeneration(1)
	stored := Stamp(obj, []Condition{a, b}, then, false)
	obj.Object["status"] = map[string]any{"conditions": stored}

	if diff := cmp.Diff(stored, Stamp(obj, []Condition{b, a}, now, false)); diff != "" {
		t.Errorf("the same conditions in another order would be written:\n%s", diff)
	}
	if diff := cmp.Diff(stored, Stamp(obj, []Condition{b}, now, true)); diff != "" {
		t.Errorf("the other condition was not kept:\n%s", diff)
	}
	a.Reason, b.Status = "Better", True
	want := []any{
		map[string]any{"type": "A", "status": True, "reason": "Better", "observedGeneration": int64(1), "lastTransitionTime": "1970-01-01T00:00:00Z"},
		map[string]any{"type": "B", "status": True, "observedGeneration": int64(1), "lastTransitionTime": "1970-01-01T00:01:00Z"},
	}
	if diff := cmp.Diff(want, Stamp(obj, []Condition{a, b}, now, false)); diff != "" {
		t.Errorf("only a change of status is a transition (-want +got):\n%s", diff)
	}
}

func TestShortenKeepsCharactersWhole(t *testing.T) {
	for limit := 3; limit < 12; limit++ {
		if got := Shorten(strings.Repeat("é", 10), limit); len(got) > limit || !utf8.ValidString(got) {
			t.Errorf("to %d bytes: %q", limit, got)
		}
	}
}

func TestRedact(t *testing.T) {
	var r Redactor
	r.Note(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "data": map[string]any{"a": "public"}}})
	r.Note(&unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "Secret", "data": map[string]any{"a": "cGFzcyJ3b3Jk"}, "stringData": map[string]any{"b": "pass", "c": "1"},
	}})
	r.NoteFields(nil, map[string]any{"pin": int64(271828), "flow": map[string]any{"a": []any{"inner"}}})
	r.NoteFields(map[string]any{"wrapped": "d3JhcHBl\nZA=="}, nil)
	r.NoteValues(map[string][]byte{"token": []byte("t0ken\n")})
	for message, want := range map[string]string{
		`public 1 cGFzcyJ3b3Jk pass"word "pass\"word" pass`: `public 1 [redacted] [redacted] "[redacted]" [redacted]`,
		`stringData, once it is data: cGFzcw==`:             `stringData, once it is data: [redacted]`,
		`as bytes: [112 97 115 115]`:                        `as bytes: [redacted]`,
		`wrapped "d3JhcHBl\nZA==" d3JhcHBlZA==`:             `[redacted] "[redacted]" [redacted]`,
		`without quotes: 271828 inner`:                      `without quotes: [redacted] [redacted]`,
		`t0ken "t0ken\n" [116 48 107 101 110 10]`:           `[redacted] "[redacted]" [redacted]`,
	} {
		if got := r.Redact(message); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
