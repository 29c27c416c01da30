package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	k8slabels "k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"

	"example.io/inputmirror/pkg/internal/model/config"
	"example.io/inputmirror/pkg/internal/tools/preview"
)

// previewCluster is the cluster of a file that names none, if no entry lists one.
const previewCluster = "preview"

func newPreviewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "preview --config PATH --source [CLUSTER=]FILE...",
		Short: "Print the mirrors that a configuration gives for the objects in local files",
		Args:  cobra.NoArgs,
	}
	path, flags := addConfigFlags(command), command.Flags()
	files := flags.StringArray("source", nil,
		"A file of objects, as kubectl get -o yaml prints them, or - for standard input. Repeat it for each cluster.")
	labels := flags.StringToString("labels", nil,
		"The labels of the clusters that are not declared. The default is what the clusterSelectors ask for.")
	cobra.CheckErr(command.MarkFlagRequired("source"))
	command.RunE = func(command *cobra.Command, _ []string) error {
		configuration, err := path.LoadWithManifests(true)
		if err != nil {
			return err
		}
		for _, d := range configuration.Definitions {
			configuration.Mirrors = append(configuration.Mirrors, d.Entry)
		}
		sources, err := readSources(command, *files, configuration)
		if err != nil {
			return err
		}
		declareSources(configuration, slices.Sorted(maps.Keys(sources)), *labels)
		configuration.Definitions = nil // They are entries now, so that no grant is needed.
		mirrors, err := preview.Mirrors(command.Context(), inputOf(configuration), sources)
		if err == nil && len(mirrors) == 0 {
			err = errors.New("there is no mirror: no object matches an entry's kind, namespace, name, selector and filter")
		}
		for i := 0; i < len(mirrors) && err == nil; i++ {
			text, _ := yaml.JSONToYAML(mirrors[i]) // It is JSON.
			_, err = fmt.Fprintf(command.OutOrStdout(), "---\n%s", text)
		}
		return err
	}
	return command
}

func readSources(command *cobra.Command, files []string, configuration *config.Configuration) (preview.Sources, error) {
	sources := preview.Sources{}
	for _, file := range files {
		cluster, path, isNamed := strings.Cut(file, "=")
		if !isNamed {
			cluster, path = defaultCluster(configuration), file
		}
		if err := sources.Read(cluster, path, command.InOrStdin()); err != nil {
			return nil, fmt.Errorf("--source %s: %w", file, err)
		}
	}
	return sources, nil
}

// defaultCluster is the first that an entry lists.
func defaultCluster(configuration *config.Configuration) string {
	for _, entry := range configuration.Mirrors {
		if len(entry.Clusters) > 0 {
			return entry.Clusters[0].Name
		}
	}
	return previewCluster
}

// declareSources leaves the configuration with just the clusters that have a file.
func declareSources(configuration *config.Configuration, names []string, labels map[string]string) {
	declared := configuration.Clusters
	configuration.Clusters = nil
	for _, name := range names {
		c := config.Cluster{Name: name, Labels: labels, SecretRef: &config.SecretRef{Namespace: previewCluster}}
		if values, isDiscovered := config.DiscoveredValues(name); isDiscovered {
			c.SecretRef.Namespace = values.ClusterNamespace
		}
		if at := slices.IndexFunc(declared, func(c config.Cluster) bool { return c.Name == name }); at >= 0 {
			c = declared[at]
		} else if labels == nil {
			c.Labels = labelsToMatch(configuration.Mirrors)
		}
		configuration.Clusters = append(configuration.Clusters, c)
	}
}

// labelsToMatch returns the labels that the entries' clusterSelectors ask for.
func labelsToMatch(entries []config.Mirror) map[string]string {
	labels := map[string]string{}
	for _, entry := range entries {
		requirements, _ := config.Selector(entry.ClusterSelector).Requirements()
		for _, r := range requirements {
			if values := append(r.ValuesUnsorted(), ""); r.Matches(k8slabels.Set{r.Key(): values[0]}) {
				labels[r.Key()] = values[0]
			}
		}
	}
	return labels
}
