package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"example.io/inputmirror/pkg/internal/connect/cluster"
	"example.io/inputmirror/pkg/internal/connect/token"
	"example.io/inputmirror/pkg/internal/tools/join"
)

func newJoinCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "join NAME --context REMOTE [--host-context HOST]",
		Short: "Connect a cluster to the host, or bring its rights up to date",
		Long: "Connect a cluster to the host, with the least rights that the configuration needs there.\n" +
			"Run it again after adding entries, or give --cluster-role. A flag that is not given again keeps its last value.",
	}
	options, flags := addJoinFlags(command), command.Flags()
	pairs := flags.StringSlice("labels", nil, "The cluster's labels, as k=v,k=v. An empty value removes all.")
	agent := flags.Bool("agent", false, "Install an agent that connects out to the host, which then needs no way in.")
	server := flags.String("server", "", "The remote's URL for the host's Pods, if not that of --context.")
	hostServer := flags.String("host-server", "", "The host's URL for the agent, if not that of --host-context.")
	image := flags.String("image", "", "The agent's image. The default is the server's.")
	pullSecret := flags.String("image-pull-secret", "",
		"A Secret in mirror-system on the remote, to pull that image with.")
	role := flags.String("cluster-role", "",
		"Bind this ClusterRole on the remote, in place of the least rights. The command rbac prints one.")
	proxy := flags.String("proxy-url", "", "The proxy through which the Pods connect. That of a context is never stored.")
	authority := flags.String("certificate-authority", "",
		"A PEM file with the authorities that the Pods trust, if not those of the context and its cluster.")
	dryRun := flags.Bool("dry-run", false, "Print the objects, without their credentials, and change nothing.")
	cobra.CheckErr(command.MarkFlagRequired("context"))
	command.RunE = func(command *cobra.Command, _ []string) (err error) {
		settings := join.Settings{
			Agent: ifGiven(flags, "agent", agent), Image: ifGiven(flags, "image", image),
			Server: ifGiven(flags, "server", server), HostServer: ifGiven(flags, "host-server", hostServer),
			ImagePullSecret: ifGiven(flags, "image-pull-secret", pullSecret),
			ClusterRole:     ifGiven(flags, "cluster-role", role), ProxyURL: ifGiven(flags, "proxy-url", proxy),
		}
		if err := checkJoinFlags(*proxy, *role, *pullSecret); err != nil {
			return err
		}
		if flags.Changed("certificate-authority") {
			if settings.Authority, err = readAuthorities(*authority); err != nil {
				return err
			}
		}
		if flags.Changed("labels") {
			if settings.Labels, err = labels.ConvertSelectorToLabelsMap(strings.Join(*pairs, ",")); err != nil {
				return fmt.Errorf("--labels: %w", err)
			}
		}
		return join.Join(command.Context(), options, settings, *dryRun)
	}
	return command
}

func checkJoinFlags(proxy, role, pullSecret string) error {
	if _, err := cluster.ParseProxy(proxy); proxy != "" && err != nil {
		return fmt.Errorf("--%w", err)
	}
	if problems := content.IsPathSegmentName(role); len(problems) > 0 {
		return fmt.Errorf("--cluster-role %s", problems[0])
	}
	if pullSecret != "" && len(validation.IsDNS1123Subdomain(pullSecret)) > 0 {
		return errors.New("--image-pull-secret is not the name of a Secret")
	}
	return nil
}

// readAuthorities keeps only the certificates, since such a file may also have a key. An empty path gives none.
func readAuthorities(path string) (*[]byte, error) {
	if path == "" {
		return new([]byte), nil
	}
	text, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok { // The path may be a key that was pasted by mistake.
		return nil, fmt.Errorf("the file of --certificate-authority cannot be read: %w", failure.Err)
	}
	bundle := token.AddAuthorities(nil, bytes.TrimPrefix(text, []byte("\uFEFF")))
	if len(bundle) == 0 {
		return nil, errors.New("the file of --certificate-authority has no PEM certificate, or a damaged one")
	}
	return &bundle, nil
}

func ifGiven[T any](flags *pflag.FlagSet, name string, value *T) *T {
	if flags.Changed(name) {
		return value
	}
	return nil
}

func newLeaveCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "leave NAME --context REMOTE [--host-context HOST]",
		Short: "Undo a join",
	}
	options := addJoinFlags(command)
	hostOnly := command.Flags().Bool("host-only", false, "Do not contact the remote, as when it no longer exists.")
	command.MarkFlagsOneRequired("context", "host-only")
	command.RunE = func(command *cobra.Command, _ []string) error {
		return join.Leave(command.Context(), options, *hostOnly)
	}
	return command
}

func addJoinFlags(command *cobra.Command) *join.Options {
	options, flags := &join.Options{Warn: warningsOf(command)}, command.Flags()
	flags.StringVar(&options.Kubeconfig, "kubeconfig", "", "The kubeconfig with both contexts. The default is kubectl's.")
	flags.StringVar(&options.Context, "context", "", "The context of the remote, with the right to manage its RBAC.")
	flags.StringVar(&options.HostContext, "host-context", "", "The context of the host. The default is the current one.")
	flags.StringVar(&options.Namespace, "namespace", "", "The server's --config-namespace, if that is not its own.")
	flags.DurationVar(&options.Timeout, "timeout", time.Minute, "How long to wait for the server. 0 does not wait.")
	command.Args = func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return errors.New("give the cluster's name, as in: " + command.Name() + " east --context east-admin")
		}
		options.Name, options.Out = args[0], command.OutOrStdout()
		return checkClusterName(options.Name)
	}
	return options
}

func warningsOf(command *cobra.Command) func(format string, args ...any) {
	return func(format string, args ...any) {
		_, _ = fmt.Fprintf(command.ErrOrStderr(), "Warning: "+format+"\n", args...)
	}
}
