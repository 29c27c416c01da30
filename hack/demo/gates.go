package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"time"

	"golang.org/x/sync/errgroup"

	"example.io/inputmirror/test/testbed"
)

const (
	rolledOut = `"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1`
	stuck     = `"conditions": [{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}]`
)

func (d *demo) showGates(ctx context.Context) error {
	heading("A release gate waits while web:2 rolls out on east, and then on west")
	if err := d.release(ctx, "web:2", rolledOut); err != nil {
		return err
	}
	heading("It fails at once when web:3 misses its deadline on west")
	err := d.release(ctx, "web:3", stuck)
	if _, hasFailed := errors.AsType[*exec.ExitError](err); !hasFailed {
		return errors.Join(errors.New("the gate has not failed"), err)
	}
	fmt.Println(err)
	return nil
}

// release runs a gate while the image is rolled out, and returns its error.
func (d *demo) release(ctx context.Context, image, statusOnWest string) error {
	args := []string{"wait", "-l", "app=web", "--field-selector", "status.fields.images=" + image, "--timeout=1m"}
	fmt.Printf("host$ kubectl mirror %s\n", shellWords(args))
	gate := exec.CommandContext(ctx, d.serverBinary, append(args, "--kubeconfig="+d.host.Kubeconfig)...)
	gate.Stdout, gate.Stderr = os.Stdout, os.Stdout
	var group errgroup.Group
	group.Go(gate.Run)
	group.Go(func() error {
		return errors.Join(rollOut(ctx, d.east, image, rolledOut), rollOut(ctx, d.west, image, statusOnWest))
	})
	return group.Wait()
}

// rollOut also plays the part of the Deployment controller, since these clusters run no Pods.
func rollOut(ctx context.Context, cluster *testbed.Cluster, image, status string) error {
	const timeToRead = 1500 * time.Millisecond
	time.Sleep(timeToRead)
	generation, err := cluster.Kubectl(ctx, "set", "image", "deployment/web", "web="+image,
		"-o", "jsonpath={.metadata.generation}")
	if err != nil {
		return err
	}
	_, err = cluster.Kubectl(ctx, "patch", "deployment/web", "--subresource=status",
		"-p", `{"status": {"observedGeneration": `+generation+", "+status+"}}")
	return err
}
