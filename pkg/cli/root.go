// Package cli is the command line of mirror-apiserver.
package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	genericserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/util/compatibility"
	utilfeature "k8s.io/apiserver/pkg/util/feature"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/component-base/logs"
	logsapi "k8s.io/component-base/logs/api/v1"
	_ "k8s.io/component-base/logs/json/register" // --logging-format=json
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/apiserver"
)

// maxVerbosity is the highest at which the libraries log no bodies. Those of TokenReviews hold tokens.
const maxVerbosity = 7

// Main runs the command, and returns its exit code.
func Main() int {
	logs.InitLogs()
	defer logs.FlushLogs()
	if err := newRootCommand().Execute(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

func newRootCommand() *cobra.Command {
	utilruntime.Must(logsapi.AddFeatureGates(utilfeature.DefaultMutableFeatureGate))
	options, logging := apiserver.NewOptions(), logsapi.NewLoggingConfiguration()
	command := &cobra.Command{
		Use:   "mirror-apiserver",
		Short: "Serve objects of other clusters as read-only InputMirrors",
		Long: "mirror-apiserver registers with a cluster's aggregation layer and serves objects of other clusters\n" +
			"as read-only InputMirrors, straight from its watches of them.",
		Version:       currentVersion(),
		Args:          cobra.NoArgs,
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(*cobra.Command, []string) error {
			if err := compatibility.DefaultComponentGlobalsRegistry.Set(); err != nil {
				return err
			}
			if err := applyLogging(logging); err != nil {
				return err
			}
			if err := options.Complete(); err != nil {
				return err
			}
			return apiserver.Run(genericserver.SetupSignalContext(), options)
		},
	}
	isPlugin := strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl-")
	if isPlugin {
		command.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl mirror"}
		command.RunE = func(command *cobra.Command, _ []string) error { return command.Help() }
	}
	command.AddCommand(
		newValidateCommand(), newPreviewCommand(), newRBACCommand(), newJoinCommand(), newLeaveCommand(), newAgentCommand(),
		newWaitCommand(),
	)
	command.CompletionOptions.DisableDefaultCmd = isPlugin // kubectl's own script completes its plugins.
	command.InitDefaultCompletionCmd()
	for _, subcommand := range command.Commands() {
		addCompletions(subcommand)
		// They would inherit the root's help, which lists the server's flags.
		subcommand.SetUsageFunc(subcommand.UsageFunc())
		subcommand.SetHelpFunc(subcommand.HelpFunc())
	}

	sections := options.Flags()
	logsapi.AddFlags(logging, sections.FlagSet("logging"))
	// Cobra would add this flag itself, but outside the sections that the help lists.
	sections.FlagSet("global").Bool("version", false, "Print the version and exit.")
	for _, flags := range sections.FlagSets {
		command.Flags().AddFlagSet(flags)
		flags.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Hidden || isPlugin }) // The plugin runs no server.
	}
	command.SetHelpFunc(func(command *cobra.Command, _ []string) {
		out := command.OutOrStdout()
		_, _ = fmt.Fprintf(out, "%s\n\nUsage:\n  %s\n\nCommands:\n", command.Long, command.UseLine())
		for _, subcommand := range command.Commands() {
			_, _ = fmt.Fprintf(out, "  %-12s%s\n", subcommand.Name(), subcommand.Short)
		}
		if !isPlugin {
			const columns = 120
			cliflag.PrintSections(out, sections, columns)
		}
	})
	return command
}

func applyLogging(logging *logsapi.LoggingConfiguration) error {
	capped := logging.Verbosity > maxVerbosity
	logging.Verbosity = min(logging.Verbosity, maxVerbosity)
	for i := range logging.VModule {
		logging.VModule[i].Verbosity = min(logging.VModule[i].Verbosity, maxVerbosity)
	}
	if err := logsapi.ValidateAndApply(logging, utilfeature.DefaultFeatureGate); err != nil {
		return err
	}
	if capped {
		klog.InfoS("The verbosity is lowered, because higher levels would log credentials", "verbosity", maxVerbosity)
	}
	return nil
}
