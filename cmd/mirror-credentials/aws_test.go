package main

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	podRole    = "arn:aws:iam::111111111111:role/pod"
	remoteRole = "arn:aws:iam::222222222222:role/reader"
	region     = "eu-west-1"
)

type awsKeys struct{ id, secret, session string }

var (
	podKeys  = awsKeys{"ASIAPOD", "pod-secret", "pod/session+token="}
	roleKeys = awsKeys{"ASIAROLE", "role-secret", "role/session+token="}
)

// sign computes Signature Version 4 from its specification, so that the SDK is not checked against itself.
func (k awsKeys) sign(r *http.Request, signedHeaders, date, region, body string) string {
	query := r.URL.Query()
	query.Del("X-Amz-Signature")
	lines := []string{r.Method, r.URL.EscapedPath(), strings.ReplaceAll(query.Encode(), "+", "%20")}
	for name := range strings.SplitSeq(signedHeaders, ";") {
		value := r.Header.Get(name)
		if name == "host" {
			value = r.Host
		}
		lines = append(lines, name+":"+value)
	}
	lines = append(lines, "", signedHeaders, fmt.Sprintf("%x", sha256.Sum256([]byte(body))))
	scope := []string{date[:8], region, "sts", "aws4_request"}
	text := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"),
		sha256.Sum256([]byte(strings.Join(lines, "\n"))))
	key := []byte("AWS4" + k.secret)
	for _, part := range append(scope, text) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key)
}

// verify checks a token as EKS and STS do for the cluster "prod", and returns its URL, which is never fetched.
func (k awsKeys) verify(t *testing.T, token, region string) *url.URL {
	t.Helper()
	encoded, ok := strings.CutPrefix(token, "k8s-aws-v1.")
	require.True(t, ok)
	address, err := base64.RawURLEncoding.DecodeString(encoded)
	require.NoError(t, err)
	r, err := http.NewRequest(http.MethodGet, string(address), nil)
	require.NoError(t, err)
	date := r.URL.Query().Get("X-Amz-Date")
	signed, err := time.Parse("20060102T150405Z", date)
	require.NoError(t, err)
	assert.WithinDuration(t, time.Now(), signed, 30*time.Second)
	r.Header.Set("x-k8s-aws-id", "prod")
	want := url.Values{
		"Action": {"GetCallerIdentity"}, "Version": {"2011-06-15"},
		"X-Amz-Algorithm": {"AWS4-HMAC-SHA256"}, "X-Amz-Date": {date}, "X-Amz-Expires": {"60"},
		"X-Amz-Credential":    {k.id + "/" + date[:8] + "/" + region + "/sts/aws4_request"},
		"X-Amz-SignedHeaders": {"host;x-k8s-aws-id"},
		"X-Amz-Signature":     {k.sign(r, "host;x-k8s-aws-id", date, region, "")},
	}
	if k.session != "" {
		want.Set("X-Amz-Security-Token", k.session)
	}
	assert.Equal(t, want, r.URL.Query())
	assert.Equal(t, "/", r.URL.Path)
	return r.URL
}

func stamp(lifetime time.Duration) string { return time.Now().Add(lifetime).UTC().Format(time.RFC3339) }

// stsStandIn issues podKeys for the Pod's token, and roleKeys for a request signed with podKeys.
func stsStandIn(t *testing.T, lifetime time.Duration) string {
	t.Helper()
	authorization := regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)$`)
	return serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, err)
		form, err := url.ParseQuery(string(body))
		assert.NoError(t, err)
		assert.Equal(t, "2011-06-15", form.Get("Version"))
		keys := podKeys
		if form.Get("Action") == "AssumeRoleWithWebIdentity" {
			assert.Equal(t, podRole, form.Get("RoleArn"))
			assert.Equal(t, podToken, form.Get("WebIdentityToken"))
			assert.NotEmpty(t, form.Get("RoleSessionName"))
		} else {
			keys = roleKeys
			assert.Equal(t, "AssumeRole", form.Get("Action"))
			assert.Equal(t, remoteRole, form.Get("RoleArn"))
			assert.Equal(t, "mirror-apiserver", form.Get("RoleSessionName"))
			assert.Equal(t, podKeys.session, r.Header.Get("X-Amz-Security-Token"))
			if parts := authorization.FindStringSubmatch(r.Header.Get("Authorization")); assert.NotNil(t, parts) {
				assert.Equal(t, podKeys.id, parts[1])
				assert.Equal(t, podKeys.sign(r, parts[2], r.Header.Get("X-Amz-Date"), region, string(body)), parts[3])
			}
		}
		fmt.Fprintf(w, `<%[1]sResponse><%[1]sResult><Credentials><AccessKeyId>%s</AccessKeyId>
			<SecretAccessKey>%s</SecretAccessKey><SessionToken>%s</SessionToken><Expiration>%s</Expiration>
			</Credentials></%[1]sResult></%[1]sResponse>`,
			form.Get("Action"), keys.id, keys.secret, keys.session, stamp(lifetime))
	})
}

func stsError(t *testing.T, status int, code, message string) string {
	t.Helper()
	return serve(t, answer(status,
		"<ErrorResponse><Error><Code>"+code+"</Code><Message>"+message+"</Message></Error></ErrorResponse>"))
}

func irsa(t *testing.T, lifetime time.Duration) env {
	t.Helper()
	return env{
		"AWS_REGION": region, "AWS_ENDPOINT_URL_STS": stsStandIn(t, lifetime),
		"AWS_ROLE_ARN": podRole, "AWS_WEB_IDENTITY_TOKEN_FILE": write(t, podToken),
	}
}

func podIdentity(t *testing.T, lifetime time.Duration) env {
	t.Helper()
	agent := serve(t, func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "GET /v1/credentials", r.Method+" "+r.URL.Path)
		assert.Equal(t, podToken, r.Header.Get("Authorization"))
		fmt.Fprintf(w, `{"AccessKeyId": %q, "SecretAccessKey": %q, "Token": %q, "Expiration": %q}`,
			podKeys.id, podKeys.secret, podKeys.session, stamp(lifetime))
	})
	return env{
		"AWS_REGION": region, "AWS_ENDPOINT_URL_STS": stsStandIn(t, lifetime),
		"AWS_CONTAINER_CREDENTIALS_FULL_URI":     agent + "/v1/credentials",
		"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": write(t, podToken),
	}
}

func TestAWSTokens(t *testing.T) {
	for name, identity := range map[string]func(*testing.T, time.Duration) env{"IRSA": irsa, "agent": podIdentity} {
		for keysLast, tokenLasts := range map[time.Duration]time.Duration{
			time.Hour: 14 * time.Minute, 3 * time.Minute: 3 * time.Minute,
		} {
			t.Run(fmt.Sprint(name, " with keys for ", keysLast), func(t *testing.T) {
				variables := identity(t, keysLast)
				podKeys.verify(t, invoke(t, variables, "aws", "--cluster-name=prod").token(t, tokenLasts), region)
				assumed := invoke(t, variables, "aws", "--cluster-name=prod", "--role="+remoteRole)
				roleKeys.verify(t, assumed.token(t, tokenLasts), region)
			})
		}
	}
}

func TestTheRegionFlagPicksTheEndpoint(t *testing.T) {
	keys := awsKeys{id: "AKIAUSER", secret: "user-secret"}
	variables := env{"AWS_REGION": region, "AWS_ACCESS_KEY_ID": keys.id, "AWS_SECRET_ACCESS_KEY": keys.secret}
	token := invoke(t, variables, "aws", "--cluster-name=prod", "--region=us-east-2").token(t, 14*time.Minute)
	address := keys.verify(t, token, "us-east-2")
	assert.Equal(t, "https://sts.us-east-2.amazonaws.com", address.Scheme+"://"+address.Host)
}

// The stand-in for STS checks that the request for the role is signed for the Pod's region.
func TestThePodsOwnExchangeStaysInItsRegion(t *testing.T) {
	assumed := invoke(t, irsa(t, time.Hour), "aws", "--cluster-name=prod", "--region=us-east-2", "--role="+remoteRole)
	roleKeys.verify(t, assumed.token(t, 14*time.Minute), "us-east-2")
}

func TestAWSFailures(t *testing.T) {
	web, pod := irsa(t, time.Hour), podIdentity(t, time.Hour)
	const sts, agent = "AWS_ENDPOINT_URL_STS", "AWS_CONTAINER_CREDENTIALS_FULL_URI"
	nodeProfile := write(t, "[default]\nrole_arn = "+podRole+"\ncredential_source = Ec2InstanceMetadata\n")
	for name, c := range map[string]struct {
		variables env
		role      string
		code      int
		message   string
	}{
		"no region":         {web.with("AWS_REGION", ""), "", 2, "AWS_REGION"},
		"only the node":     {env{"AWS_EC2_METADATA_DISABLED": "false"}, remoteRole, 3, "AWS_WEB_IDENTITY_TOKEN_FILE"},
		"node in a profile": {pod.with(agent, "").with("AWS_CONFIG_FILE", nodeProfile), "", 3, "IMDS"},
		"no role for IRSA":  {web.with("AWS_ROLE_ARN", ""), "", 3, "role ARN"},
		"no IRSA file":      {web.with("AWS_WEB_IDENTITY_TOKEN_FILE", "missing"), "", 3, "missing"},
		"no agent file":     {pod.with("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "missing"), "", 3, "missing"},
		"STS refuses":       {web.with(sts, stsError(t, 403, "AccessDenied", podToken)), remoteRole, 4, "AccessDenied"},
		"agent refuses":     {pod.with(agent, serve(t, answer(400, "bad token"))), "", 4, "bad token"},
		"expired keys":      {podIdentity(t, -time.Minute), "", 4, "expired"},
		"STS is down":       {web.with(sts, "http://"+closed), "", 5, "connection refused"},
		"STS fails":         {web.with(sts, stsError(t, 503, "ServiceUnavailable", "")), "", 5, "ServiceUnavailable"},
		"STS throttles":     {web.with(sts, stsError(t, 400, "Throttling", "")), "", 5, "Throttling"},
		"agent is down":     {pod.with(agent, "http://"+closed), "", 5, "connection refused"},
		"agent garbles":     {pod.with(agent, serve(t, answer(200, "<html>"))), "", 5, "deserialize"},
		"down for the role": {pod.with(sts, "http://"+closed), remoteRole, 5, "connection refused"},
		"role is refused":   {pod.with(sts, stsError(t, 403, "AccessDenied", "")), remoteRole, 6, "AccessDenied"},
		"request is quoted": {
			pod.with(sts, stsError(t, 403, "SignatureDoesNotMatch", "x-amz-security-token:"+podKeys.session)),
			remoteRole, 6, "SignatureDoesNotMatch",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := invoke(t, c.variables, "aws", "--cluster-name=prod", "--role="+c.role)
			r.failed(t, c.code, c.message)
			assert.NotContains(t, r.stderr, podKeys.session)
		})
	}
}
