// Render prints the template on its standard input as Helm would, with lookup reading the cluster of KUBECONFIG.
// The end-to-end tests run it, since their module has no Helm.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/engine"
	"k8s.io/client-go/tools/clientcmd"
)

func main() {
	if err := render(); err != nil {
		log.Fatal(err)
	}
}

func render() error {
	template, err := io.ReadAll(os.Stdin)
	if err != nil {
		return err
	}
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv("KUBECONFIG"))
	if err != nil {
		return err
	}
	files, err := engine.New(config).RenderWithContext(context.Background(), &chart.Chart{
		Metadata: &chart.Metadata{Name: "test"}, Templates: []*common.File{{Name: "template", Data: template}},
	}, common.Values{})
	fmt.Print(files["test/template"])
	return err
}
