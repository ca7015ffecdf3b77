package cli

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/splice/splice/internal/crossplane"
	"github.com/splice/splice/internal/manifest"
)

func addFunctionFlags(flags *pflag.FlagSet, options *crossplane.FunctionOptions) {
	options.Development = true
	flags.StringToStringVar(&options.Addresses, "function", nil, "NAME=HOST:PORT of a composition function that is running; may be repeated")
	flags.StringVar(&options.TLSDir, "function-tls-dir", "", "call functions with mutual TLS, using tls.crt, tls.key and ca.crt in this folder")
}

// crossplaneSpellings lets flags keep the names that `crossplane render` gives them.
func crossplaneSpellings(_ *pflag.FlagSet, name string) pflag.NormalizedName {
	switch name {
	case "observed-resources":
		name = "observed"
	case "extra-resources", "function-credentials":
		name = "required-resources"
	}
	return pflag.NormalizedName(name)
}

// readContext builds a pipeline's first context from KEY=PATH and KEY=VALUE arguments.
func readContext(files, values []string) (*structpb.Struct, error) {
	context := map[string]any{}
	for i, argument := range append(files, values...) {
		key, given, found := strings.Cut(argument, "=")
		data, err := []byte(given), error(nil)
		if !found {
			return nil, fmt.Errorf("the context %q needs a key, as in KEY=%s", argument, argument)
		} else if i < len(files) {
			data, err = manifest.ReadFile(given)
		}
		var value any
		if err == nil {
			err = manifest.Unmarshal(data, &value)
		}
		if err != nil {
			return nil, fmt.Errorf("the context key %s: %w", key, err)
		}
		context[key] = value
	}
	return structpb.NewStruct(context)
}
