package cli

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/internal/tools/wait"
	"example.io/inputmirror/pkg/registry"
)

func newWaitCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "wait (NAME... | -l SELECTOR) [--field-selector SELECTOR] [--min N|N%]",
		Short: "Wait until mirrors are synced, healthy and have the wanted content",
		Long: "Wait until enough mirrors are done. One is done when it is synced, passes its health check if it has\n" +
			"one, and matches --field-selector. With -l, a cluster that cannot be read or has no such mirror counts as\n" +
			"one that is not. The exit code is 1 at the timeout, and at once if too many that match have failed.",
		Example: "  kubectl mirror wait -n fleet -l app=web --field-selector status.fields.images=web:2 --min 90%",
	}
	var options wait.Options
	flags := command.Flags()
	flags.StringVarP(&options.LabelSelector, "selector", "l", "", "The labels of the mirrors to count.")
	flags.StringVar(&options.FieldSelector, "field-selector", "", "What a mirror must match to be done.")
	flags.Var(&options.Minimum, "min", "How many must be done, such as 3 or 90%. The default is all.")
	flags.DurationVar(&options.Timeout, "timeout", 10*time.Minute, "How long to wait. 0 looks only once.")
	inAll := flags.BoolP("all-namespaces", "A", false, "Count the mirrors that -l picks in every namespace.")

	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	flags.StringVar(&rules.ExplicitPath, "kubeconfig", "", "The kubeconfig of the host. The default is kubectl's.")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ClusterOverrideFlags.APIServer.ShortName = "s"
	clientcmd.BindOverrideFlags(overrides, flags, names)

	command.RunE = func(command *cobra.Command, args []string) (err error) {
		if options.Names, err = mirrorNames(args, options.LabelSelector != ""); err != nil {
			return err
		}
		if err := checkWaitOptions(&options, *inAll); err != nil {
			return err
		}
		kubeconfig := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
		config, err := kubeconfig.ClientConfig()
		if clientcmd.IsEmptyConfig(err) {
			return errors.New("there is no kubeconfig; give --kubeconfig, or set KUBECONFIG")
		}
		if err == nil && !*inAll {
			options.Namespace, _, err = kubeconfig.Namespace()
		}
		if err != nil {
			return err
		}
		return wait.Run(command.Context(), config, options, progressOf(command))
	}
	return command
}

func isResource(word string) bool {
	word, _, _ = strings.Cut(strings.ToLower(word), ".mirror.")
	return word == "im" || strings.TrimSuffix(word, "s") == "inputmirror"
}

// mirrorNames also takes them as kubectl does: im/web, or im web.
func mirrorNames(args []string, hasSelector bool) (names []string, err error) {
	if len(args) > 0 && isResource(args[0]) && !strings.Contains(args[0], "/") && (len(args) > 1 || hasSelector) {
		args = args[1:]
	}
	for _, arg := range args {
		name := arg
		if resource, rest, found := strings.Cut(arg, "/"); found && isResource(resource) {
			name = rest
		}
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			return nil, fmt.Errorf("%q cannot be the name of a mirror", arg)
		}
		names = append(names, name)
	}
	return names, nil
}

func checkWaitOptions(options *wait.Options, inAll bool) error {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return fmt.Errorf("-l: %w", err)
	}
	if _, err := registry.InputMirrors.ParseSelector(options.FieldSelector); err != nil {
		return fmt.Errorf("--field-selector: %w", err)
	}
	switch hasNames := len(options.Names) > 0; {
	case hasNames != selector.Empty():
		return errors.New("give either the names of mirrors or -l, as in: wait -n fleet -l app=web")
	case hasNames && inAll:
		return errors.New("names need one namespace, and not --all-namespaces")
	case options.Timeout < 0:
		return errors.New("--timeout cannot be negative")
	default:
		return nil
	}
}

func progressOf(command *cobra.Command) *wait.Progress {
	progress := &wait.Progress{Out: command.OutOrStdout()}
	if file, isFile := progress.Out.(*os.File); isFile && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		progress.Size = func() (width, height int) {
			if width, height, _ = term.GetSize(int(file.Fd())); width == 0 { // Some terminals do not say.
				return 80, 24
			}
			return width, height
		}
	}
	return progress
}
