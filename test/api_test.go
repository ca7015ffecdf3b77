package test

import (
	"bytes"
	"flag"
	"go/token"
	"go/types"
	"os"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/gcexportdata"
	"golang.org/x/tools/go/packages"
)

var update = flag.Bool("update", false, "add what is new in the exported API to its record")

// The record is export data, as apidiff -w writes it. To accept a break, delete it and pass -update.
func TestTheReleasedAPIRemains(t *testing.T) {
	const path = "testdata/apply.export"
	// go test reuses a result until a file that the test itself has looked at changes.
	if _, err := os.ReadDir("../apply"); err != nil {
		t.Fatal(err)
	}
	loaded, err := packages.Load(&packages.Config{Context: t.Context(), Mode: packages.NeedName | packages.NeedTypes}, module+"apply")
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("loading apply: %v", err)
	}
	current := loaded[0].Types
	if record, err := os.ReadFile(path); err == nil {
		released, err := gcexportdata.Read(bytes.NewReader(record), token.NewFileSet(), map[string]*types.Package{}, current.Path())
		if err != nil || released.Scope().Lookup("CreateOrUpdate") == nil {
			t.Fatalf("%s does not hold the API: %v", path, err)
		}
		for _, change := range apidiff.Changes(released, current).Changes {
			if !change.Compatible {
				t.Errorf("apply has been released, and this would break its users: %s", change.Message)
			}
		}
	} else if !*update {
		t.Fatal(err)
	}
	if *update && !t.Failed() {
		var record bytes.Buffer
		// With no file set, it holds no paths.
		if err := gcexportdata.Write(&record, nil, current); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, record.Bytes(), 0o644); err != nil {
			t.Fatal(err)
		}
	}
}
