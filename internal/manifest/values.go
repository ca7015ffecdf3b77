package manifest

import (
	"bytes"
	"encoding/json"
	"io"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// Text returns the string at a path, or "" if there is none or obj is nil.
func Text(obj *unstructured.Unstructured, path ...string) string {
	if obj == nil {
		return ""
	}
	text, _, _ := unstructured.NestedString(obj.Object, path...)
	return text
}

// Convert reads a value into a type with JSON tags. It ignores unknown fields.
func Convert(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// WriteJSON writes a value and a line break, and leaves <, > and & readable. With no indent, that is one line.
func WriteJSON(out io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", indent)
	return encoder.Encode(value)
}

// JSON is json.Marshal, but as readable as WriteJSON.
func JSON(value any) ([]byte, error) {
	var out bytes.Buffer
	err := WriteJSON(&out, value, "")
	return bytes.TrimSpace(out.Bytes()), err
}

// Spell returns a part of an object as JSON, or "" for nil.
func Spell(value any) string {
	if value == nil {
		return ""
	}
	text, _ := JSON(value) // It came from JSON.
	return string(text)
}
