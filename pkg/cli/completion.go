package cli

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/tools/clientcmd"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
)

// completionTimeout is how long the shell may wait for a host that does not answer.
const completionTimeout = 2 * time.Second

// addCompletions offers the names of contexts, and of what the host has.
func addCompletions(command *cobra.Command) {
	completeFlag := func(name string, complete cobra.CompletionFunc) {
		if command.Flags().Lookup(name) != nil {
			cobra.CheckErr(command.RegisterFlagCompletionFunc(name, complete))
		}
	}
	completeFlag("context", completeContexts)
	completeFlag("host-context", completeContexts)
	switch resource := v1alpha1.SchemeGroupVersion.WithResource; command.Name() {
	case "wait":
		command.ValidArgsFunction = completeNames(resource(v1alpha1.ResourceInputMirrors), "context")
		completeFlag("namespace", completeNames(corev1.SchemeGroupVersion.WithResource("namespaces"), "context"))
	case "join", "leave":
		command.ValidArgsFunction = completeNames(resource(v1alpha1.ResourceMirrorClusters), "host-context")
	}
}

// kubeconfigOf follows the flags that have been typed so far.
func kubeconfigOf(command *cobra.Command, contextFlag string) clientcmd.ClientConfig {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	rules.ExplicitPath, _ = command.Flags().GetString("kubeconfig")
	overrides.CurrentContext, _ = command.Flags().GetString(contextFlag)
	overrides.Context.Namespace, _ = command.Flags().GetString("namespace")
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
}

func completeContexts(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	config, _ := kubeconfigOf(command, "").RawConfig() // An unreadable one has no contexts.
	return startingWith(typed, slices.Sorted(maps.Keys(config.Contexts)))
}

func completeNames(resource schema.GroupVersionResource, contextFlag string) cobra.CompletionFunc {
	return func(command *cobra.Command, given []string, typed string) ([]string, cobra.ShellCompDirective) {
		names, err := listNames(command.Context(), kubeconfigOf(command, contextFlag), resource)
		if err != nil {
			cobra.CompErrorln(err.Error())
		}
		return startingWith(typed, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(given, name) }))
	}
}

func listNames(
	ctx context.Context, kubeconfig clientcmd.ClientConfig, resource schema.GroupVersionResource,
) (names []string, err error) {
	config, err := kubeconfig.ClientConfig()
	if err != nil {
		return nil, err
	}
	client, err := metadata.NewForConfig(config)
	var namespace string
	if err == nil && resource.Resource == v1alpha1.ResourceInputMirrors {
		namespace, _, err = kubeconfig.Namespace()
	}
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, completionTimeout)
	defer cancel()
	list, err := client.Resource(resource).Namespace(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	for i := range list.Items {
		names = append(names, list.Items[i].Name)
	}
	return names, nil
}

func startingWith(typed string, names []string) ([]string, cobra.ShellCompDirective) {
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, typed) }),
		cobra.ShellCompDirectiveNoFileComp
}
