package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"

	"github.com/splice/splice/internal/catalog"
	"github.com/splice/splice/internal/olm"
)

type olmAction func(ctx context.Context, cluster *olm.Cluster, args []string) error

// withOLM gives a command the connection's flags and --timeout, and runs action under them.
// If namespace is not nil, it takes the place of --namespace.
func withOLM(cmd *cobra.Command, namespace *string, action olmAction) *cobra.Command {
	connection := genericclioptions.NewConfigFlags(false)
	if namespace != nil {
		connection.Namespace = nil
	}
	connection.AddFlags(cmd.Flags())
	timeout := cmd.Flags().Duration("timeout", 2*time.Minute, "how long the whole command may take")
	cmd.RunE = func(cmd *cobra.Command, args []string) (err error) {
		if *timeout <= 0 {
			return errors.New("--timeout must be more than zero")
		}
		cluster := &olm.Cluster{Progress: cmd.ErrOrStderr()}
		if verbose(cmd) {
			cluster.Detail = cluster.Progress
		}
		if cluster.Client, err = connect(connection); err != nil {
			return err
		}
		if namespace != nil {
			cluster.Namespace = *namespace
		} else if cluster.Namespace, _, err = connection.ToRawKubeConfigLoader().Namespace(); err != nil {
			return err
		}
		if err := errors.Join(checkNamespace(cluster.Namespace), olm.AddToScheme(cluster.Client.Scheme())); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), *timeout)
		defer cancel()
		return action(ctx, cluster, args)
	}
	return cmd
}

func newRunCommand() *cobra.Command {
	cmd := commandGroup("run", "Install or upgrade an operator through OLM")
	cmd.AddCommand(
		newRunBundleCommand((*olm.Cluster).Run, &cobra.Command{
			Use:   "bundle IMAGE|FOLDER",
			Short: "Install a bundle, and wait until its operator runs",
			Long: `Install a bundle, and wait until its operator runs. If the command fails or is
interrupted, run it again to go on, or remove what it made with splice cleanup.

Where the cluster serves ClusterExtension, it installs through OLM v1, and for
that pushes a small catalog image beside the bundle's.`,
			Example: `  splice run bundle quay.io/example/app-bundle:v0.0.1
  splice run bundle ./bundle -n apps --install-mode OwnNamespace`,
		}),
		newRunBundleCommand((*olm.Cluster).Upgrade, &cobra.Command{
			Use:     "bundle-upgrade IMAGE|FOLDER",
			Short:   "Upgrade an operator that OLM has installed to a bundle",
			Example: `  splice run bundle-upgrade quay.io/example/app-bundle:v0.0.2`,
		}),
		newRunPackageManifestsCommand(),
	)
	return cmd
}

func newRunBundleCommand(run func(*olm.Cluster, context.Context, string, olm.RunOptions) (string, error), cmd *cobra.Command) *cobra.Command {
	var options olm.RunOptions
	addRunFlags(cmd, &options)
	flags := cmd.Flags()
	flags.StringVar(&options.API, "olm-api", "auto", "v0, v1, or auto, which prefers v1 for a new install that v1 can do")
	flags.StringVar(&options.CatalogImage, "catalog-image", "", "where to push the catalog for OLM v1 (default: the bundle's repository)")
	flags.StringVar(&options.AddMode, "mode", "", "semver or replaces, for a SQLite index")
	flags.BoolVar(&options.Registry.SkipTLSVerify, "skip-tls-verify", false, "do not check the registry's certificate")
	flags.BoolVar(&options.Registry.PlainHTTP, "use-http", false, "talk to the registry without TLS")
	flags.BoolVar(&options.Registry.PlainHTTP, "skip-tls", false, "")
	flags.Lookup("mode").Hidden = true
	_ = flags.MarkDeprecated("skip-tls", "use --skip-tls-verify or --use-http") // It fails only for an unknown flag.
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("give one bundle, as in: %s quay.io/example/app-bundle:v0.0.1", cmd.CommandPath())
		}
		return nil
	}
	return withOLM(cmd, nil, func(ctx context.Context, cluster *olm.Cluster, args []string) error {
		csv, err := run(cluster, ctx, args[0], options)
		return reportInstalled(cmd, cluster, csv, err)
	})
}

func newRunPackageManifestsCommand() *cobra.Command {
	var options olm.RunOptions
	cmd := &cobra.Command{
		Use:     "packagemanifests [FOLDER]",
		Aliases: []string{"pm"},
		Short:   "Install a version from package manifests, the format that bundles replaced",
		Example: `  splice run packagemanifests --version 0.0.1`,
		Args:    cobra.MaximumNArgs(1),
	}
	addRunFlags(cmd, &options)
	version := cmd.Flags().String("version", "", "the version to install")
	return withOLM(cmd, nil, func(ctx context.Context, cluster *olm.Cluster, args []string) error {
		fmt.Fprintln(cmd.ErrOrStderr(), "warning: package manifests are deprecated: convert them with splice pkgman-to-bundle")
		csv, err := cluster.RunPackageManifests(ctx, append(args, "packagemanifests")[0], *version, options)
		return reportInstalled(cmd, cluster, csv, err)
	})
}

func addRunFlags(cmd *cobra.Command, options *olm.RunOptions) {
	flags := cmd.Flags()
	flags.Var(&options.InstallMode, "install-mode", "AllNamespaces, OwnNamespace, SingleNamespace=NAME or MultiNamespace=NAME,NAME")
	flags.StringVar(&options.IndexImage, "index-image", catalog.DefaultBase, "a catalog to take dependencies from, or your copy of the opm image")
	flags.StringVar(&options.CatalogAddress, "catalog-address", "", "HOST:PORT at which OLM reaches a running splice catalog serve, in place of a catalog Pod")
	flags.StringVar(&options.PullSecret, "pull-secret-name", "", "a docker-registry Secret in the namespace, to pull the bundle with")
	flags.StringVar(&options.CASecret, "ca-secret-name", "", "a Secret in the namespace whose cert.pem signs the registry's certificate")
	flags.StringVar(&options.DecompressionImage, "decompression-image", "", "an image with sh, cat and gzip, for the catalog Pod (default: the opm image)")
	flags.StringVar(&options.ServiceAccount, "service-account", "", "the catalog Pod's ServiceAccount")
	flags.StringVar(&options.PullPolicy, "image-pull-policy", "", "the catalog Pod's pull policy (default: Always for the tag latest)")
	flags.StringVar(&options.SecurityContext, "security-context-config", "", "restricted, or legacy for images that run as root (default: restricted)")
}

func reportInstalled(cmd *cobra.Command, cluster *olm.Cluster, csv string, err error) error {
	if err == nil {
		fmt.Fprintf(cmd.OutOrStdout(), "%s is running in namespace %s\n", csv, cluster.Namespace)
	}
	return err
}

func newCleanupCommand() *cobra.Command {
	var options olm.CleanupOptions
	cmd := &cobra.Command{
		Use:   "cleanup PACKAGE",
		Short: "Remove an operator that OLM has installed",
		Long: `Remove an operator that OLM has installed. By default its CRDs go too, with their
objects in every namespace. What another operator uses stays.`,
		Example: `  splice cleanup app-operator --dry-run
  splice cleanup app-operator --delete-crds=false`,
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return fmt.Errorf("give one package's name, as in: %s app-operator", cmd.CommandPath())
			}
			return nil
		},
	}
	flags := cmd.Flags()
	all := flags.Bool("delete-all", true, "the default for the other --delete flags")
	flags.BoolVar(&options.CRDs, "delete-crds", false, "delete the CRDs that only this operator uses, and their objects")
	flags.BoolVar(&options.OperatorGroup, "delete-operator-groups", false, "delete the OperatorGroup that run made, if nothing else needs it")
	flags.BoolVar(&options.DryRun, "dry-run", false, "print what would be deleted, in order, and delete nothing")
	flags.String("service-account", "", "ignored, as by operator-sdk")
	flags.Lookup("service-account").Hidden = true
	return withOLM(cmd, nil, func(ctx context.Context, cluster *olm.Cluster, args []string) error {
		options.CRDs = options.CRDs || (*all && !flags.Changed("delete-crds"))
		options.OperatorGroup = options.OperatorGroup || (*all && !flags.Changed("delete-operator-groups"))
		deleted, err := cluster.Cleanup(ctx, args[0], options)
		switch {
		case errors.Is(err, olm.ErrNotInstalled):
			fmt.Fprintln(cmd.ErrOrStderr(), "warning:", err)
		case err != nil:
			return err
		case options.DryRun:
			for _, object := range deleted {
				fmt.Fprintln(cmd.OutOrStdout(), object, "would be deleted")
			}
		default:
			fmt.Fprintf(cmd.OutOrStdout(), "%s is removed from namespace %s\n", args[0], cluster.Namespace)
		}
		return nil
	})
}
