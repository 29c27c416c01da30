package apiserver

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"

	"example.io/inputmirror/pkg/internal/connect/apiservice"
)

// reportClashes logs a CRD in the server's API group for as long as there is one.
func reportClashes(ctx context.Context, host kubernetes.Interface) {
	const interval = 5 * time.Minute
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		if err := apiservice.CheckNoClash(ctx, host); err != nil {
			klog.ErrorS(err, "The host may not send the mirrors' requests to this server")
		}
	}, interval)
}
