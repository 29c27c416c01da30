package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"example.io/inputmirror/pkg/internal/model/config"
)

func newValidateCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "validate --config PATH",
		Short: "Check a configuration, without contacting any cluster",
		Args:  cobra.NoArgs,
	}
	path := addConfigFlags(command)
	alone := command.Flags().Bool("alone", false,
		"Check one file or ConfigMap of a larger configuration, which may list clusters that it does not declare.")
	command.RunE = func(command *cobra.Command, _ []string) error {
		configuration, err := path.LoadWithManifests(*alone)
		if err != nil {
			return err
		}
		if err := checkDefinitions(configuration, warningsOf(command)); err != nil {
			return err
		}
		counts := fmt.Sprintf("clusters: %d, discovery rules: %d, entries: %d",
			len(configuration.Clusters), len(configuration.ClusterDiscovery), len(configuration.Mirrors))
		if grants, definitions := len(configuration.Grants), len(configuration.Definitions); grants+definitions > 0 {
			counts += fmt.Sprintf(", grants: %d, definitions: %d", grants, definitions)
		}
		_, err = fmt.Fprintf(command.OutOrStdout(), "The configuration is valid (%s).\n", counts)
		return err
	}
	return command
}

func addConfigFlags(command *cobra.Command) *config.Path {
	path := &config.Path{}
	command.Flags().StringVar(&path.Name, "config", "",
		"A file, or a directory of *.yaml, *.yml and *.json files. "+
			"They may be manifests of ConfigMaps and MirrorDefinitions.")
	command.Flags().StringVarP(&path.Namespace, "namespace", "n", "default",
		"That of a MirrorDefinition which names none.")
	command.Flags().Int64Var(&path.MaxBytes, "max-config-bytes", config.DefaultMaxBytes,
		"The most that all configuration files may hold.")
	cobra.CheckErr(command.MarkFlagRequired("config"))
	return path
}
