package cli

import (
	"path/filepath"
	"regexp"

	"github.com/spf13/cobra"
)

const pluginHelp = `Linked on PATH as kubectl-splice, it runs as "kubectl splice". A second link,
kubectl_complete-splice, lets kubectl complete its commands and flags.`

// asKubectlPlugin fits root to the name that the program was called by, and returns its arguments.
func asKubectlPlugin(root *cobra.Command, commandLine []string) []string {
	args := commandLine[1:]
	switch filepath.Base(commandLine[0]) {
	case "kubectl_complete-splice":
		return append([]string{cobra.ShellCompRequestCmd}, args...)
	case "kubectl-splice":
		root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl splice"}
		help := root.HelpFunc()
		root.SetHelpFunc(func(cmd *cobra.Command, args []string) {
			cmd.Example = regexp.MustCompile(`(?m)(^ *|\| )splice `).ReplaceAllString(cmd.Example, "${1}kubectl splice ")
			help(cmd, args)
		})
	}
	return args
}
