package e2e

import (
	"fmt"
	"io"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	authentication "k8s.io/client-go/pkg/apis/clientauthentication/v1"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/test/testbed"
)

func TestCredentialsAndAddressesRotateWithoutAnEvent(t *testing.T) {
	e := newEnv(t)
	set := &scenarioSet{env: e}
	set.addIdentityRotation("token", func(r *remote, configMaps ...string) {
		_, token := r.readerToken(configMaps...)
		r.presentAs(clientcmdapi.AuthInfo{Token: token})
	})
	set.addIdentityRotation("token-file", func(r *remote, configMaps ...string) {
		_, token := r.readerToken(configMaps...)
		writeFile(r.t, r.kubeconfig+".token", token+"\n")
		r.presentAs(clientcmdapi.AuthInfo{TokenFile: r.kubeconfig + ".token"})
	})
	set.addIdentityRotation("certificate", func(r *remote, configMaps ...string) {
		pair := r.readerCertificate(configMaps...)
		r.presentAs(clientcmdapi.AuthInfo{ClientCertificateData: pair.Cert, ClientKeyData: pair.Key})
	})

	authority := e.eastAs("authority")
	gateway := authority.behindGateway()
	set.add(authority, func(s *faultScenario) {
		require.NoError(s.t, gateway.ReplaceAuthority())
		s.editKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			cluster.CertificateAuthorityData = gateway.CAData()
		})
		s.requireQuiet("edited")
	})
	set.add(e.eastAs("address").allowAll(), func(s *faultScenario) {
		s.editKubeconfig(func(cluster *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
			cluster.Server = "https://" + s.Address()
		})
		s.relay.Refuse()
		s.requireQuiet("edited")
	})
	set.add(e.eastAs("proxy").allowAll(), func(s *faultScenario) {
		s.behindProxy("password", "password")
		s.requireQuiet("edited")
	})

	e.start(set.mirrors...)
	set.play()
}

// addIdentityRotation knows that the new identity is in use from a mirror that only it may read.
func (set *scenarioSet) addIdentityRotation(name string, presentReaderOf func(r *remote, configMaps ...string)) {
	r, probe := set.env.eastAs(name), name+"-probe"
	presentReaderOf(r, name)
	r.setValue(probe, "readable")
	set.add(r, func(s *faultScenario) {
		s.env.awaitReason(probe, v1alpha1.ReasonForbidden)
		presentReaderOf(s.remote)
		s.env.awaitValue(probe, "readable")
		s.requireQuiet("edited")
	}, r.configMapMirror(probe))
}

func TestPluginsAuthenticateAndAHangingOneIsKilled(t *testing.T) {
	e := newEnv(t)
	set := &scenarioSet{env: e}
	byToken, byCertificate := e.eastAs("token"), e.eastAs("certificate")
	_, token := byToken.readerToken()
	printToken := printCredential(t, authentication.ExecCredentialStatus{Token: token})
	byToken.presentPlugin(printToken)
	byCertificate.presentPlugin(printKeyPair(t, byCertificate.readerCertificate()))
	for _, r := range []*remote{byToken, byCertificate} {
		set.add(r, func(s *faultScenario) { s.requireQuiet("edited while another plugin hangs") })
	}

	// The first run and its child hold a pipe open for as long as either lives. Later runs wait until hold is removed.
	hanging := e.eastAs("hanging")
	pipe, hold := hanging.kubeconfig+".pipe", hanging.kubeconfig+".hold"
	writeFile(t, hold, "")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	hanging.presentPlugin(fmt.Sprintf("if [ -p %[1]q ]; then exec 3>%[1]q; rm %[1]q; sleep 300 & wait; fi\n", pipe) +
		fmt.Sprintf("while [ -e %q ]; do sleep 1; done\n", hold) + printToken)
	hanging.setValue("hanging", "initial")
	killed := make(chan struct{})
	go func() {
		if file, err := os.Open(pipe); err == nil {
			defer file.Close()
			_, _ = io.Copy(io.Discard, file)
			close(killed)
		}
	}()
	e.start(append(set.mirrors, hanging.configMapMirror("hanging"))...)

	assert.Contains(t, synced(e.awaitReason("hanging", v1alpha1.ReasonClusterMisconfigured)).Message,
		"did not finish in time")
	set.play()
	require.NoError(t, os.Remove(hold))
	e.awaitValue("hanging", "initial")
	eventually(t, func(c *assert.CollectT) {
		select {
		case <-killed:
		default:
			c.Errorf("the plugin or its child still runs")
		}
	})
}

func printKeyPair(t *testing.T, pair testbed.KeyPair) string {
	t.Helper()
	return printCredential(t,
		authentication.ExecCredentialStatus{ClientCertificateData: string(pair.Cert), ClientKeyData: string(pair.Key)})
}
