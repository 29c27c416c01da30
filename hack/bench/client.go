package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

const (
	apiPath    = "/apis/mirror.example.io/v1alpha1"
	allMirrors = apiPath + "/inputmirrors"
	asJSON     = "application/json"
)

func mirrorsIn(namespace string) string {
	return apiPath + "/namespaces/" + namespace + "/inputmirrors"
}

// client reads bodies over HTTP/2, uncompressed, without decoding them.
type client struct {
	config *rest.Config
	http   *http.Client
}

func newClient(config *rest.Config) client {
	config = rest.CopyConfig(config)
	config.DisableCompression = true
	return client{config, must(rest.HTTPClientFor(config))}
}

// relayed turns a config for the remote into one that goes through the relay.
func (b *bench) relayed(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Host = "https://" + b.relay.Address()
	return config
}

func (c client) open(ctx context.Context, path, accept string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.config.Host+path, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Accept", accept)
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("GET %s: %s: %s", path, response.Status, text)
	}
	return response.Body, nil
}

func (c client) copy(ctx context.Context, to io.Writer, path, accept string) error {
	body, err := c.open(ctx, path, accept)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(to, body)
	return err
}

func (c client) read(ctx context.Context, path string) error {
	return c.copy(ctx, io.Discard, path, asJSON)
}

func (c client) text(ctx context.Context, path string) []byte {
	var text bytes.Buffer
	check(c.copy(ctx, &text, path, asJSON))
	return text.Bytes()
}

var objectNames = regexp.MustCompile(`name"?: ?"?o\d+`)

// expect fails unless a list, in any format, has so many items. The timed reads do not look at what they get.
func (c client) expect(ctx context.Context, path, accept string, items int) {
	var text bytes.Buffer
	check(c.copy(ctx, &text, path, accept))
	if got := len(slices.Compact(objectNames.FindAllString(text.String(), -1))); got != items {
		check(fmt.Errorf("GET %s as %s: %d items, not %d", path, accept, got, items))
	}
}

// count returns the size of a collection.
func (c client) count(ctx context.Context, path string) (int, error) {
	var text bytes.Buffer
	var page struct{ Metadata metav1.ListMeta }
	if err := c.copy(ctx, &text, path+"?limit=1", asJSON); err != nil {
		return 0, err
	}
	if err := json.Unmarshal(text.Bytes(), &page); err != nil || page.Metadata.RemainingItemCount == nil {
		return 0, err
	}
	return 1 + int(*page.Metadata.RemainingItemCount), nil
}

// readPages lists all mirrors, and decodes only the beginning of each page.
func (c client) readPages(ctx context.Context, size int) {
	for token, more := "", true; more; more = token != "" {
		body := must(c.open(ctx, fmt.Sprintf("%s?limit=%d&continue=%s", allMirrors, size, token), asJSON))
		head := make([]byte, 1<<10)
		must(io.ReadFull(body, head))
		_, rest, _ := strings.Cut(string(head), `"continue":"`)
		token, _, _ = strings.Cut(rest, `"`)
		must(io.Copy(io.Discard, body))
		check(body.Close())
	}
}

// fromNow is the query of a watch that reports only later changes.
const fromNow = "?watch=true&sendInitialEvents=false&resourceVersionMatch=NotOlderThan"

// watch opens a watch, and passes each of its events to seen until that returns false.
// The channel has the result.
func (c client) watch(ctx context.Context, path, accept string, seen func(event []byte) (more bool)) <-chan error {
	body, done := must(c.open(ctx, path, accept)), make(chan error, 1)
	go func() {
		defer body.Close()
		events := bufio.NewScanner(body)
		events.Buffer(nil, 16<<20)
		for events.Scan() {
			if !seen(events.Bytes()) {
				done <- nil
				return
			}
		}
		done <- fmt.Errorf("the watch of %s was dropped: %w", path, events.Err())
	}()
	return done
}

// patience is how long anything is waited for.
const patience = 5 * time.Minute

// watchFor is watch until count events have come.
func (c client) watchFor(ctx context.Context, path, accept string, count int) <-chan error {
	return c.watch(ctx, path+timeoutAfter(patience), accept, func(event []byte) bool {
		if !bytes.HasPrefix(event, []byte(`{"type":"ERROR"`)) {
			count--
		}
		return count > 0
	})
}

func timeoutAfter(d time.Duration) string { return fmt.Sprintf("&timeoutSeconds=%.0f", d.Seconds()) }

func editNumber(event []byte) int {
	_, rest, _ := bytes.Cut(event, []byte(editMark))
	digits, _, _ := bytes.Cut(rest, []byte(`"`))
	number, _ := strconv.Atoi(string(digits))
	return number
}

func timed(work func()) time.Duration {
	started := time.Now()
	work()
	return time.Since(started)
}
