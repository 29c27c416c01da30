package testbed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Pod stands in for a kubelet. It runs a Pod's arguments as its ServiceAccount, and grants it nothing.
type Pod struct {
	*Process

	// Port is where it serves, on loopback.
	Port int

	port *port
}

// StartPod runs the template's one container as a process, without waiting for it. The caller must Stop it.
func StartPod(ctx context.Context, options MirrorServerOptions, namespace string, spec corev1.PodSpec) (*Pod, error) {
	config, err := options.Host.ServiceAccountConfig(ctx, namespace, spec.ServiceAccountName)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(options.Dir, "host.kubeconfig")
	if err := WriteKubeconfig(kubeconfig, config); err != nil {
		return nil, err
	}
	port, err := reservePort()
	if err != nil {
		return nil, err
	}
	args := append(expandArgs(spec.Containers[0], namespace), "--kubeconfig="+kubeconfig, "--bind-address="+loopback,
		"--secure-port="+port.String())
	process, err := StartProcess(
		filepath.Join(options.Dir, "mirror-apiserver.log"),
		options.Binary,
		append(args, options.Args...)...)
	if err != nil {
		port.release()
		return nil, fmt.Errorf("starting a Pod: %w", err)
	}
	return &Pod{Process: process, Port: port.number, port: port}, nil
}

func expandArgs(container corev1.Container, namespace string) (args []string) {
	fields := map[string]string{"metadata.namespace": namespace, "status.podIP": loopback}
	var pairs []string
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			pairs = append(pairs, "$("+variable.Name+")", fields[from.FieldRef.FieldPath])
		}
	}
	for _, arg := range container.Args {
		args = append(args, strings.NewReplacer(pairs...).Replace(arg))
	}
	return args
}

// Address is the Pod's host and port.
func (p *Pod) Address() string { return p.port.address() }

// Stop kills the process and gives up its port.
func (p *Pod) Stop() {
	p.Kill()
	p.port.release()
}
