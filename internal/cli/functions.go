package cli

import (
	"github.com/spf13/pflag"

	"github.com/splice/splice/internal/crossplane"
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
