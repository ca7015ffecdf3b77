// Package elasticsearch is an operator for hot/warm clusters of Elasticsearch and OpenSearch.
// It is a project as `splice init` makes one, and uses nothing of Splice but package apply.
package elasticsearch

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"

	"github.com/splice/splice/operators/elasticsearch/api/v1alpha1"
	"github.com/splice/splice/operators/elasticsearch/internal/controller"
)

// Main runs the operator with the process's flags, and returns its exit status.
func Main() int {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "elasticsearch-operator:", err)
		return 1
	}
	return 0
}

func run() error {
	var tuning controller.Options
	var logging zap.Options
	options := ctrl.Options{Scheme: runtime.NewScheme(), LeaderElectionID: "elasticsearch.sphong.com.my.domain", LeaderElectionReleaseOnCancel: true}
	flag.StringVar(&options.Metrics.BindAddress, "metrics-bind-address", "0", "Where to serve metrics. 0 turns them off.")
	flag.BoolVar(&options.Metrics.SecureServing, "metrics-secure", true, "Serve metrics over HTTPS, to callers that RBAC allows.")
	flag.StringVar(&options.HealthProbeBindAddress, "health-probe-bind-address", "0", "Where to serve /healthz and /readyz. 0 turns them off.")
	flag.BoolVar(&options.LeaderElection, "leader-elect", false, "Work only while holding a Lease.")
	flag.StringVar(&options.LeaderElectionNamespace, "leader-election-namespace", "", "Where that Lease is. The default is the Pod's namespace.")
	flag.IntVar(&tuning.Workers, "workers", 3, "How many clusters are reconciled at once.")
	flag.DurationVar(&tuning.Poll, "poll-interval", 30*time.Second, "How often a cluster at rest is asked how it is.")
	logging.BindFlags(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 || tuning.Workers < 1 || tuning.Poll <= 0 {
		return errors.New("it takes no arguments, and --workers and --poll-interval must be positive")
	}
	ctrl.SetLogger(zap.New(zap.UseFlagOptions(&logging)))
	if options.Metrics.SecureServing {
		options.Metrics.FilterProvider = filters.WithAuthenticationAndAuthorization
	}

	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	options.Cache, err = controller.CacheOptions()
	if err := errors.Join(err, clientgoscheme.AddToScheme(options.Scheme), v1alpha1.AddToScheme(options.Scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return err
	}
	ctx := ctrl.SetupSignalHandler()
	if err := errors.Join(controller.Setup(ctx, mgr, tuning), mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("ping", healthz.Ping)); err != nil {
		return err
	}
	return mgr.Start(ctx)
}
