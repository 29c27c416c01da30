package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/internal/connect/agent"
	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
)

type agentCommand struct {
	name, hostKubeconfig, hostSecret, kubeconfig, healthAddress string
}

func newAgentCommand() *cobra.Command {
	a := &agentCommand{}
	command := &cobra.Command{
		Use:   "agent --name NAME --host-kubeconfig FILE",
		Short: "Serve a cluster that the host cannot dial, by connecting out to the host",
		Args:  cobra.NoArgs,
		RunE:  func(*cobra.Command, []string) error { return a.run(genericserver.SetupSignalContext()) },
	}
	flags := command.Flags()
	flags.StringVar(&a.name, "name", "", "The cluster's name in the host's configuration, where it has agent: true.")
	flags.StringVar(&a.hostKubeconfig, "host-kubeconfig", "",
		"The kubeconfig of the host. Its user needs get and create on mirrorclusters/attach, for that name.")
	flags.StringVar(&a.hostSecret, "host-kubeconfig-secret", "",
		"The Secret that --host-kubeconfig is mounted from, as NAMESPACE/NAME. The agent then renews the token in it.")
	flags.StringVar(&a.kubeconfig, "kubeconfig", "",
		"The kubeconfig of the cluster to serve. In a Pod, the ServiceAccount is the default.")
	flags.StringVar(&a.healthAddress, "health-address", "",
		"Where to serve /readyz, which passes while the agent is attached, such as :8080.")
	cobra.CheckErr(errors.Join(command.MarkFlagRequired("name"), command.MarkFlagRequired("host-kubeconfig")))
	return command
}

func checkClusterName(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("the cluster's name %q is not a DNS label, such as plant-7", name)
	}
	return nil
}

func (a *agentCommand) run(ctx context.Context) error {
	serving := &agent.Agent{
		Name: a.name, Host: cluster.Resolver(a.hostKubeconfig), Cluster: cluster.Resolver(a.kubeconfig),
		RenewsToken: a.hostSecret != "",
	}
	err := cmp.Or(checkClusterName(a.name),
		checkAccess("--host-kubeconfig", serving.Host()), checkAccess("--kubeconfig", serving.Cluster()))
	if err == nil && a.hostSecret != "" {
		err = a.startRenewing(ctx)
	}
	if err == nil && a.healthAddress != "" {
		err = a.serveHealth(serving)
	}
	if err == nil {
		serving.Run(ctx)
	}
	return err
}

func checkAccess(flag string, access cluster.Access) error {
	if fault := access.Fault(); fault != (cluster.Fault{}) {
		return fmt.Errorf("%s: %w", flag, fault)
	}
	return nil
}

func (a *agentCommand) startRenewing(ctx context.Context) error {
	namespace, name, _ := strings.Cut(a.hostSecret, "/")
	if namespace == "" || name == "" {
		return fmt.Errorf("--host-kubeconfig-secret %q is not NAMESPACE/NAME", a.hostSecret)
	}
	config, err := clientcmd.BuildConfigFromFlags("", a.kubeconfig)
	if err != nil {
		return err
	}
	own, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	mounted := cluster.Resolver(a.hostKubeconfig)
	go token.KeepCurrent(ctx, own, func() []token.Stored {
		return []token.Stored{{Secret: types.NamespacedName{Namespace: namespace, Name: name}, Access: mounted()}}
	})
	return nil
}

func (a *agentCommand) serveHealth(serving *agent.Agent) error {
	listener, err := net.Listen("tcp", a.healthAddress)
	if err != nil {
		return fmt.Errorf("--health-address: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !serving.Attached() {
			http.Error(w, "not attached to the host", http.StatusServiceUnavailable)
		}
	})
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It lasts as long as the process.
	return nil
}
