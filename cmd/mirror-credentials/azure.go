package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
)

// aksScope names AKS's server application, which is the same in every tenant.
const aksScope = "6dae42f8-4368-4678-94ff-3960e28e3630/.default"

// azureToken avoids the SDK's default chain, which would go on to the node's managed identity.
func azureToken(ctx context.Context) (token, error) {
	// The SDK takes an empty variable for a value.
	if os.Getenv("AZURE_CLIENT_ID") == "" {
		return token{}, fail(noIdentity, errors.New("AZURE_CLIENT_ID is not set"))
	}
	// The SDK reads the file only after its first request, and would make this look like Entra's fault.
	if _, err := os.ReadFile(os.Getenv("AZURE_FEDERATED_TOKEN_FILE")); err != nil {
		return token{}, fail(noIdentity, fmt.Errorf("AZURE_FEDERATED_TOKEN_FILE: %w", err))
	}
	var transport witness
	credential, err := azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
		ClientOptions: policy.ClientOptions{
			Transport: &http.Client{Transport: &transport},
			Retry:     policy.RetryOptions{MaxRetries: 2}, // The pause before a third would use up most of the time.
		},
		// The authority comes from the Pod's own environment, so the public cloud need not vouch for it.
		DisableInstanceDiscovery: true,
	})
	if err != nil {
		return token{}, fail(noIdentity, err)
	}
	issued, err := credential.GetToken(ctx, policy.TokenRequestOptions{Scopes: []string{aksScope}})
	if err != nil {
		return token{}, fail(transport.cause(), err)
	}
	return token{issued.Token, issued.ExpiresOn}, nil
}
