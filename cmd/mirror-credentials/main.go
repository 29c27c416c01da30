// Command mirror-credentials is an exec plugin that turns the Pod's workload identity into a token for EKS, GKE or AKS.
// It is a module of its own so that the vendors' SDKs stay out of the server.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
)

const (
	timeout = 12 * time.Second
	usage   = "usage: mirror-credentials aws --cluster-name=NAME [--region=REGION] [--role=ARN] | gcp | azure"
)

type execCredential struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Status     token  `json:"status"`
}

type token struct {
	Value  string    `json:"token"`
	Expiry time.Time `json:"expirationTimestamp"`
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mirror-credentials:", redact(err.Error()))
		os.Exit(int(causeOf(err)))
	}
}

func run(args []string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	var (
		issued token
		err    error
		done   = make(chan struct{})
	)
	// Google's metadata client takes no context, so the deadline is also kept here.
	go func() {
		defer close(done)
		issued, err = fetch(ctx, args)
	}()
	select {
	case <-done:
	case <-ctx.Done():
		return fail(unreachable, fmt.Errorf("no token after %s", timeout))
	}
	if err != nil {
		return err
	}
	issued.Expiry = issued.Expiry.UTC().Truncate(time.Second)
	if issued.Value == "" || !issued.Expiry.After(time.Now()) {
		return fail(refused, errors.New("the provider's token is empty, has no expiry or has expired"))
	}
	return json.NewEncoder(out).Encode(
		execCredential{APIVersion: "client.authentication.k8s.io/v1", Kind: "ExecCredential", Status: issued})
}

func fetch(ctx context.Context, args []string) (token, error) {
	switch {
	case len(args) > 0 && args[0] == "aws":
		return awsToken(ctx, args[1:])
	case len(args) == 1 && args[0] == "gcp":
		return gcpToken(ctx)
	case len(args) == 1 && args[0] == "azure":
		return azureToken(ctx)
	}
	return token{}, fail(badArguments, errors.New(usage))
}
