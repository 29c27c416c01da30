package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"

	"k8s.io/client-go/rest"
)

// CABundle returns what the APIService trusts.
func (c *Cluster) CABundle(ctx context.Context) ([]byte, error) {
	body, err := c.Client.Discovery().RESTClient().Get().AbsPath(apiServicePath).DoRaw(ctx)
	if err != nil {
		return nil, err
	}
	var apiService struct{ Spec struct{ CABundle []byte } }
	err = json.Unmarshal(body, &apiService)
	return apiService.Spec.CABundle, err
}

// GetAfresh reads a path with a handshake of its own and no retry. Any status but 200 is an error.
func GetAfresh(ctx context.Context, config *rest.Config, path string) (string, error) {
	tlsConfig, err := rest.TLSConfigFor(config)
	if err != nil {
		return "", err
	}
	transport, err := rest.HTTPWrappersForConfig(config,
		&http.Transport{TLSClientConfig: tlsConfig, DisableKeepAlives: true})
	if err != nil {
		return "", err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, config.Host+path, nil)
	if err != nil {
		return "", err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return "", fmt.Errorf("%s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
