package main

import (
	"context"
	"errors"
	"net/http"

	"cloud.google.com/go/compute/metadata"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"
)

func gcpToken(ctx context.Context) (token, error) {
	var transport witness
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: &transport})
	// Without the second scope GKE knows a service account only by its number, and bindings to its address miss.
	found, err := google.FindDefaultCredentials(ctx,
		"https://www.googleapis.com/auth/cloud-platform", "https://www.googleapis.com/auth/userinfo.email")
	if err != nil {
		return token{}, fail(noIdentity, err)
	}
	issued, err := found.TokenSource.Token()
	switch {
	case err == nil:
		return token{issued.AccessToken, issued.Expiry}, nil
	case found.JSON == nil:
		return token{}, fail(metadataCause(err), err)
	}
	return token{}, fail(transport.cause(), err)
}

// metadataCause reads the error, since the metadata client has a transport of its own.
func metadataCause(err error) cause {
	if _, ok := errors.AsType[metadata.NotDefinedError](err); ok {
		return noIdentity
	}
	if answer, ok := errors.AsType[*metadata.Error](err); ok {
		return causeOfStatus(answer.Code)
	}
	return unreachable
}
