package main

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"flag"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/credentials/ec2rolecreds"
	"github.com/aws/aws-sdk-go-v2/credentials/stscreds"
	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"
	"github.com/aws/aws-sdk-go-v2/service/sts"
	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// EKS takes a signature for 15 minutes. The last one is left for clocks that differ.
const eksLifetime = 14 * time.Minute

var (
	clusterPattern = regexp.MustCompile(`^[[:graph:]]+$`)
	// The region becomes part of the host name that the Pod's token is sent to.
	regionPattern = regexp.MustCompile(`^[a-z0-9-]*$`)
)

type awsOptions struct{ cluster, region, role string }

func parseAWS(args []string) (awsOptions, error) {
	var o awsOptions
	flags := flag.NewFlagSet("aws", flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.StringVar(&o.cluster, "cluster-name", "", "")
	flags.StringVar(&o.region, "region", "", "")
	flags.StringVar(&o.role, "role", "", "")
	switch err := flags.Parse(args); {
	case err != nil:
		return o, err
	case flags.NArg() > 0:
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	case !clusterPattern.MatchString(o.cluster):
		return o, errors.New("--cluster-name must name a cluster")
	case !regionPattern.MatchString(o.region):
		return o, errors.New("--region is not the name of a region")
	case o.role != "" && !arn.IsARN(o.role):
		return o, errors.New("--role is not an ARN")
	}
	return o, nil
}

func awsToken(ctx context.Context, args []string) (token, error) {
	o, err := parseAWS(args)
	if err != nil {
		return token{}, fail(badArguments, fmt.Errorf("%w\n%s", err, usage))
	}
	cfg, err := config.LoadDefaultConfig(ctx,
		// The Pod's own exchanges stay in its region, which a private network may be the only one to reach.
		config.WithDefaultRegion(o.region),
		// The instance's role is the node's identity, not the Pod's.
		config.WithEC2IMDSClientEnableState(imds.ClientDisabled),
		// The SDK would report Pod Identity's expiry five minutes early, which can be in the past.
		config.WithCredentialsCacheOptions(func(c *aws.CredentialsCacheOptions) { c.ExpiryWindow = 0 }))
	switch {
	case err != nil:
		return token{}, fail(noIdentity, err)
	case aws.IsCredentialsProvider(cfg.Credentials, (*ec2rolecreds.Provider)(nil)): // The end of the SDK's chain.
		return token{}, fail(noIdentity,
			errors.New("neither AWS_WEB_IDENTITY_TOKEN_FILE nor AWS_CONTAINER_CREDENTIALS_FULL_URI is set"))
	case cfg.Region == "":
		return token{}, fail(badArguments, errors.New("neither --region nor AWS_REGION is set"))
	}
	keys, err := cfg.Credentials.Retrieve(ctx)
	if err != nil {
		return token{}, fail(awsCause(err), err)
	}
	if o.role != "" {
		keys, err = stscreds.NewAssumeRoleProvider(sts.NewFromConfig(cfg), o.role, func(r *stscreds.AssumeRoleOptions) {
			r.RoleSessionName = "mirror-apiserver" // The default changes on every run, and EKS puts it in user names.
		}).Retrieve(ctx)
		if err != nil && awsCause(err) == unreachable {
			return token{}, fail(unreachable, err)
		} else if err != nil {
			return token{}, fail(roleRefused, err)
		}
	}
	cfg.Region = cmp.Or(o.region, cfg.Region)
	return presign(ctx, cfg, keys, o.cluster)
}

func presign(ctx context.Context, cfg aws.Config, keys aws.Credentials, cluster string) (token, error) {
	expiry := time.Now().Add(eksLifetime)
	if keys.CanExpire && keys.Expires.Before(expiry) {
		expiry = keys.Expires
	}
	cfg.Credentials = credentials.StaticCredentialsProvider{Value: keys}
	client := sts.NewFromConfig(cfg, sts.WithAPIOptions(
		smithyhttp.SetHeaderValue("x-k8s-aws-id", cluster),
		// STS ignores it, but the authenticator looks for it. The signer moves it into the query.
		smithyhttp.SetHeaderValue("X-Amz-Expires", "60")))
	request, err := sts.NewPresignClient(client).PresignGetCallerIdentity(ctx, nil)
	if err != nil {
		return token{}, err
	}
	return token{"k8s-aws-v1." + base64.RawURLEncoding.EncodeToString([]byte(request.URL)), expiry}, nil
}

func awsCause(err error) cause {
	var answer interface{ HTTPStatusCode() int }
	_, unsent := errors.AsType[*smithyhttp.RequestSendError](err)
	// STS throttles with status 400.
	throttled := retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
	switch {
	case unsent, throttled, errors.Is(err, context.DeadlineExceeded):
		return unreachable
	case errors.As(err, &answer):
		return causeOfStatus(answer.HTTPStatusCode())
	}
	if _, garbled := errors.AsType[*smithy.DeserializationError](err); garbled {
		return unreachable
	}
	return noIdentity // Nothing was sent: the token file could not be read.
}
