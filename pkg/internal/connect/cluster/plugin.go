package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	"k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/internal/model/source"
)

const (
	pluginGroup = authentication.GroupName
	// clusterExtension is where a kubeconfig keeps a plugin's settings for one cluster.
	clusterExtension = "client.authentication.k8s.io/exec"
)

// plugin runs the exec plugin of an Access. Unlike client-go's runner, it kills a plugin
// that hangs, shares no lock between clusters, and keeps the plugin's output out of the log.
type plugin struct{ access *Access }

func (p *plugin) obtain(ctx context.Context) (authentication.ExecCredentialStatus, error) {
	status, err := p.run(ctx)
	return status, p.explain(err)
}

// explain turns an error of run into a Fault.
func (p *plugin) explain(err error) error {
	if exit, hasExited := errors.AsType[*exec.ExitError](err); hasExited {
		return p.fault("failed with " + exit.String())
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return p.timeout()
	}
	return err
}

func (p *plugin) run(ctx context.Context) (authentication.ExecCredentialStatus, error) {
	var none authentication.ExecCredentialStatus
	config := p.access.user.Exec
	if config.APIVersion != pluginGroup+"/v1" && config.APIVersion != pluginGroup+"/v1beta1" {
		return none, p.fault("needs the apiVersion " + pluginGroup + "/v1 or v1beta1")
	}
	if config.InteractiveMode == api.AlwaysExecInteractiveMode {
		return none, p.fault("has interactiveMode: Always, and there is no terminal")
	}
	info, err := json.Marshal(p.request())
	if err != nil {
		return none, p.fault("has a cluster extension that is not JSON")
	}
	ctx, cancel := context.WithTimeout(ctx, obtainTimeout)
	defer cancel()
	command := exec.CommandContext(ctx, config.Command, config.Args...)
	command.Env = append(os.Environ(), "KUBERNETES_EXEC_INFO="+string(info))
	for _, variable := range config.Env {
		command.Env = append(command.Env, variable.Name+"="+variable.Value)
	}
	// A plugin is often a script, whose children must end with it.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second
	output := &boundedBuffer{}
	command.Stdout = output

	err = command.Run()
	switch {
	case ctx.Err() != nil:
		return none, context.DeadlineExceeded
	case is[*exec.ExitError](err):
		return none, err
	case command.Process == nil:
		return none, p.fault("cannot be started")
	}
	return p.parse(*output)
}

// parse reads JSON or YAML, as client-go does.
func (p *plugin) parse(output []byte) (authentication.ExecCredentialStatus, error) {
	var none authentication.ExecCredentialStatus
	var answer authentication.ExecCredential
	text, err := yaml.ToJSON(output)
	if err == nil {
		err = utiljson.Unmarshal(text, &answer)
	}
	if err != nil || answer.Status == nil || answer.Status.Token+answer.Status.ClientCertificateData == "" {
		return none, p.fault("did not print an ExecCredential")
	}
	if answer.APIVersion != "" && answer.APIVersion != p.access.user.Exec.APIVersion {
		return none, p.fault("printed another apiVersion than the kubeconfig asks for")
	}
	if _, err := keyPairOf(answer.Status); err != nil &&
		answer.Status.ClientCertificateData+answer.Status.ClientKeyData != "" {
		return none, p.fault("returned a certificate and key that are not a matching PEM pair")
	}
	return *answer.Status, nil
}

func keyPairOf(status *authentication.ExecCredentialStatus) (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(status.ClientCertificateData), []byte(status.ClientKeyData))
}

// request is the same in v1beta1 and v1.
func (p *plugin) request() *authentication.ExecCredential {
	config, cluster := p.access.user.Exec, cmp.Or(p.access.host, &p.access.cluster)
	request := &authentication.ExecCredential{
		TypeMeta: metav1.TypeMeta{APIVersion: config.APIVersion, Kind: "ExecCredential"},
	}
	if config.ProvideClusterInfo {
		request.Spec.Cluster = &authentication.Cluster{
			Server:                   cluster.Server,
			TLSServerName:            cluster.TLSServerName,
			InsecureSkipTLSVerify:    cluster.InsecureSkipTLSVerify,
			CertificateAuthorityData: cluster.CertificateAuthorityData,
			ProxyURL:                 cluster.ProxyURL,
			DisableCompression:       cluster.DisableCompression,
			Config:                   runtime.RawExtension{Object: cluster.Extensions[clusterExtension]},
		}
	}
	return request
}

func (p *plugin) timeout() Fault { return p.fault("did not finish in time") }

func (p *plugin) fault(what string) Fault {
	return source.Misconfigured("the exec plugin %q %s", filepath.Base(p.access.user.Exec.Command), what)
}

type boundedBuffer []byte

func (b *boundedBuffer) Write(p []byte) (int, error) {
	if len(*b)+len(p) > maxFileBytes {
		return 0, io.ErrShortWrite
	}
	*b = append(*b, p...)
	return len(p), nil
}
