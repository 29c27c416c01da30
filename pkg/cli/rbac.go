package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/artifacts"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
	"example.io/inputmirror/pkg/internal/tools/join"
	"example.io/inputmirror/pkg/internal/tools/rbac"
)

const installNamespace = "mirror-system"

type rbacCommand struct {
	path                         *config.Path
	cluster, kubeconfig, context string
	labels                       map[string]string
	user, group, serviceAccount  string

	// remote is nil without --kubeconfig or --context.
	remote *join.Remote
	out    io.Writer
	warn   func(format string, args ...any)
}

func newRBACCommand() *cobra.Command {
	r := &rbacCommand{}
	command := &cobra.Command{
		Use:   "rbac --config PATH [--cluster NAME]",
		Short: "Print the RBAC that remotes need, for kubectl apply",
		Long: "Print the ClusterRole mirror-remote-reader, which is the same for every remote and covers no Secret.\n" +
			"`join --cluster-role` binds it. With --cluster, print the narrowest roles and bindings for that cluster.",
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			r.out = command.OutOrStdout()
			r.warn = warningsOf(command)
			return r.run(command.Context())
		},
	}
	r.path = addConfigFlags(command)
	flags := command.Flags()
	flags.StringVar(&r.cluster, "cluster", "",
		"A configured or joined cluster, or <name>.<namespace> of a discovered one.")
	flags.StringToStringVar(&r.labels, "labels", nil,
		"The labels of a discovered or joined cluster, to match each clusterSelector against.")
	flags.StringVar(&r.kubeconfig, "kubeconfig", "",
		"How to ask a cluster for its resource names and the account of its join. The default is the configured one.")
	flags.StringVar(&r.context, "context", "", "The context of that cluster in the kubeconfig.")
	flags.StringVar(&r.user, "user", "",
		"Grant to this user. The default is whoever the cluster's configured kubeconfig is.")
	flags.StringVar(&r.group, "group", "", "Grant to this group.")
	flags.StringVar(&r.serviceAccount, "service-account", "", "Grant to this ServiceAccount, as NAMESPACE:NAME.")
	command.MarkFlagsMutuallyExclusive("user", "group", "service-account")
	return command
}

func (r *rbacCommand) run(ctx context.Context) error {
	// The clusters that join has declared are on the host, and not in these files.
	configuration, err := r.path.LoadWithManifests(true)
	if err != nil {
		return err
	}
	if r.kubeconfig != "" || r.context != "" {
		remote, err := join.OpenRemote(r.kubeconfig, r.context)
		if err != nil {
			return err
		}
		r.remote = &remote
	}
	if r.cluster == "" {
		return r.printFleetRole(ctx, configuration)
	}
	declared, isDeclared := r.findCluster(configuration)
	access := noAccess
	if declared.Kubeconfig != "" && declared.Identity == nil {
		access = (&cluster.File{Path: declared.Kubeconfig, Context: declared.Context}).Resolve()
	}
	subject, err := r.subject(ctx, declared, isDeclared, listwatch.NewInspector(ctx, access))
	if err != nil {
		return err
	}
	needs, err := r.lookup(ctx, access).Needs(ctx, configuration, declared)
	if err != nil {
		return err
	}
	needs.AddIdentity(declared)
	objects := needs.Objects("mirror-apiserver:"+r.cluster, subject)
	if len(objects) == 0 {
		r.warn("no entry or grant reads from cluster %s, or all that do are left out", r.cluster)
	}
	return r.print(objects...)
}

var noAccess = cluster.NoAccess(source.Misconfigured("there is no --kubeconfig"))

func (r *rbacCommand) lookup(ctx context.Context, configured cluster.Access) rbac.Lookup {
	if r.remote != nil {
		return rbac.Lookup{Inspector: r.remote.Inspector(ctx), Warn: r.warn}
	}
	return rbac.Lookup{Inspector: listwatch.NewInspector(ctx, configured), Warn: r.warn}
}

func (r *rbacCommand) printFleetRole(ctx context.Context, configuration *config.Configuration) error {
	if r.labels != nil || r.user+r.group+r.serviceAccount != "" {
		return errors.New("--labels, --user, --group and --service-account need --cluster")
	}
	needs, err := r.lookup(ctx, noAccess).Needs(ctx, configuration, nil)
	if err != nil {
		return err
	}
	if len(needs.Secrets()) > 0 {
		r.warn("Secrets are left out; after a change in those that are read, run join again on their clusters")
	}
	return r.print(needs.FleetRole())
}

func (r *rbacCommand) print(objects ...runtime.Object) error {
	for _, object := range objects {
		text, err := yaml.Marshal(object)
		if err == nil {
			_, err = fmt.Fprintf(r.out, "---\n%s", text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// findCluster takes a name that the files neither declare nor can discover for one that was joined.
func (r *rbacCommand) findCluster(configuration *config.Configuration) (_ *config.Cluster, isDeclared bool) {
	at := slices.IndexFunc(configuration.Clusters, func(c config.Cluster) bool { return c.Name == r.cluster })
	if at >= 0 {
		return &configuration.Clusters[at], true
	}
	if r.labels == nil {
		r.warn("the cluster is taken to have no labels; give them with --labels")
	}
	_, isDiscovered := config.DiscoveredValues(r.cluster)
	return &config.Cluster{Name: r.cluster, Labels: r.labels}, isDiscovered && len(configuration.ClusterDiscovery) > 0
}

// joinedAccount returns nil if the cluster cannot be asked, or has none.
func (r *rbacCommand) joinedAccount(ctx context.Context, declared *config.Cluster) (*rbacv1.Subject, error) {
	if r.remote == nil || declared.Kubeconfig != "" || declared.Host || declared.Identity != nil {
		return nil, nil
	}
	accounts, err := r.remote.Accounts(ctx, r.cluster)
	switch {
	case len(accounts) > 1:
		return nil, fmt.Errorf("several hosts have joined this cluster as %s; give --service-account", r.cluster)
	case len(accounts) == 1:
		return &accounts[0], nil
	case err != nil:
		r.warn("%v", err)
	}
	return nil, nil
}

func (r *rbacCommand) subject(
	ctx context.Context, declared *config.Cluster, isDeclared bool, inspector listwatch.Inspector,
) (rbacv1.Subject, error) {
	if r.user+r.group+r.serviceAccount == "" {
		joined, err := r.joinedAccount(ctx, declared)
		if joined != nil || err != nil {
			return ptr.Deref(joined, rbacv1.Subject{}), err
		}
		if !isDeclared {
			return rbacv1.Subject{}, fmt.Errorf("the configuration has no cluster %q; if it was joined, "+
				"give that cluster's --kubeconfig or --context, or --service-account", r.cluster)
		}
	}
	user := r.user
	switch {
	case user != "":
	case r.group != "":
		return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.GroupKind, Name: r.group}, nil
	case r.serviceAccount != "":
		user = serviceaccount.ServiceAccountUsernamePrefix + strings.Replace(r.serviceAccount, "/", ":", 1)
		if _, _, err := serviceaccount.SplitUsername(user); err != nil {
			return rbacv1.Subject{}, fmt.Errorf("--service-account %q is not NAMESPACE:NAME", r.serviceAccount)
		}
	case declared.Identity != nil:
		return rbacv1.Subject{}, errors.New("give --user or --group: the name of an identity is the remote's to choose")
	case declared.Agent:
		user = serviceaccount.MakeUsername(installNamespace, artifacts.AgentName)
	case declared.Host:
		user = serviceaccount.MakeUsername(installNamespace, "mirror-apiserver")
	default:
		var err error
		user, err = inspector.Username(ctx)
		if err != nil || user == "" {
			user = serviceaccount.MakeUsername(installNamespace, "mirror-reader")
			r.warn("the subject is assumed to be %s, as the cluster could not say (%v); "+
				"name it with --user, --group or --service-account", user, cluster.Classify(err))
		}
	}
	if namespace, name, err := serviceaccount.SplitUsername(user); err == nil {
		return rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}, nil
	}
	return rbacv1.Subject{APIGroup: rbacv1.GroupName, Kind: rbacv1.UserKind, Name: user}, nil
}
