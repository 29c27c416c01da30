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
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/artifacts"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/model/source"
	"example.io/inputmirror/pkg/internal/read/listwatch"
	"example.io/inputmirror/pkg/internal/tools/rbac"
)

const installNamespace = "mirror-system"

type rbacCommand struct {
	path                        *config.Path
	cluster, kubeconfig         string
	labels                      map[string]string
	user, group, serviceAccount string

	out  io.Writer
	warn func(format string, args ...any)
}

func newRBACCommand() *cobra.Command {
	r := &rbacCommand{}
	command := &cobra.Command{
		Use:   "rbac --config PATH --cluster NAME",
		Short: "Print the narrowest RBAC that a cluster needs, for kubectl apply",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			r.out = command.OutOrStdout()
			r.warn = warningsOf(command)
			return r.run(command.Context())
		},
	}
	r.path = addConfigFlags(command)
	flags := command.Flags()
	flags.StringVar(&r.cluster, "cluster", "", "A configured cluster, or <name>.<namespace> of a discovered one.")
	flags.StringToStringVar(&r.labels, "labels", nil,
		"The labels of a discovered cluster, to match each clusterSelector against.")
	flags.StringVar(&r.kubeconfig, "kubeconfig", "",
		"How to ask the cluster for its resource names. The default is its configured kubeconfig.")
	flags.StringVar(&r.user, "user", "",
		"Grant to this user. The default is whoever the cluster's configured kubeconfig is.")
	flags.StringVar(&r.group, "group", "", "Grant to this group.")
	flags.StringVar(&r.serviceAccount, "service-account", "", "Grant to this ServiceAccount, as NAMESPACE:NAME.")
	cobra.CheckErr(command.MarkFlagRequired("cluster"))
	command.MarkFlagsMutuallyExclusive("user", "group", "service-account")
	return command
}

func (r *rbacCommand) run(ctx context.Context) error {
	configuration, err := r.path.LoadWithManifests(false)
	if err != nil {
		return err
	}
	declared, err := r.findCluster(configuration)
	if err != nil {
		return err
	}
	access := cluster.NoAccess(source.Misconfigured("its kubeconfig is not a file here"))
	if declared.Kubeconfig != "" && declared.Identity == nil {
		access = (&cluster.File{Path: declared.Kubeconfig, Context: declared.Context}).Resolve()
	}
	subject, err := r.subject(ctx, declared, listwatch.NewInspector(ctx, access))
	if err != nil {
		return err
	}
	if r.kubeconfig != "" {
		access = (&cluster.File{Path: r.kubeconfig}).Resolve()
	}
	lookup := rbac.Lookup{Inspector: listwatch.NewInspector(ctx, access), Warn: r.warn}
	needs, err := lookup.Needs(ctx, configuration, declared)
	if err != nil {
		return err
	}
	objects := needs.Objects("mirror-apiserver:"+r.cluster, subject)
	if len(objects) == 0 {
		r.warn("no entry or grant reads from cluster %s, or all that do are left out", r.cluster)
	}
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

func (r *rbacCommand) findCluster(configuration *config.Configuration) (*config.Cluster, error) {
	at := slices.IndexFunc(configuration.Clusters, func(c config.Cluster) bool { return c.Name == r.cluster })
	if at >= 0 {
		return &configuration.Clusters[at], nil
	}
	_, discovered := config.DiscoveredValues(r.cluster)
	if !discovered || len(configuration.ClusterDiscovery) == 0 {
		return nil, fmt.Errorf("the configuration has no cluster %q", r.cluster)
	}
	if r.labels == nil {
		r.warn("the cluster is taken to have no labels; give them with --labels")
	}
	return &config.Cluster{Name: r.cluster, Labels: r.labels}, nil
}

func (r *rbacCommand) subject(
	ctx context.Context, declared *config.Cluster, inspector listwatch.Inspector,
) (rbacv1.Subject, error) {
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
