package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/kubernetes/scheme"
)

// etcdPuts returns requests to etcd that store a set of Deployments. The remote makes the first, with its defaults and
// managed fields, and each is a copy of that with its own number and UID.
func (b *bench) etcdPuts(ctx context.Context, set sources) [][]byte {
	const placeholder = 987654321
	check(b.remote.EnsureNamespace(ctx, set.name))
	check(b.createWorkload(ctx, set, placeholder))
	model := newClient(b.remote.Admin).text(ctx, set.kind.path(set.name)+"/"+objectName(placeholder))
	encoder, puts := protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), make([][]byte, set.objects)
	inParallel(set.objects, 4, func(i int) error {
		var object appsv1.Deployment
		numbered := bytes.ReplaceAll(model, []byte(strconv.Itoa(placeholder)), []byte(strconv.Itoa(i)))
		if err := json.Unmarshal(numbered, &object); err != nil {
			return err
		}
		object.UID, object.ResourceVersion = uuid.NewUUID(), ""
		value, err := runtime.Encode(encoder, &object)
		if err != nil {
			return err
		}
		key := "/registry/deployments/" + set.name + "/" + object.Name
		puts[i], err = json.Marshal(map[string][]byte{"key": []byte(key), "value": value})
		return err
	})
	return puts
}

// preload writes straight to the remote's etcd, since the API would take minutes. It waits for the watch cache.
func (b *bench) preload(ctx context.Context, set sources, puts [][]byte) {
	const workers = 16
	log.Printf("loading %d %ss", set.objects, set.kind.name)
	check(b.remote.EnsureNamespace(ctx, set.name))
	etcd := http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: workers}, Timeout: patience}
	defer etcd.CloseIdleConnections()
	inParallel(len(puts), workers, func(i int) error {
		response, err := etcd.Post(b.remote.EtcdURL()+"/v3/kv/put", asJSON, bytes.NewReader(puts[i]))
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("writing to etcd: %s: %s", response.Status, text)
		}
		return err
	})
	await(ctx, time.Second, func() error {
		return newClient(b.remote.Admin).read(ctx, set.kind.path(set.name)+"?labelSelector=none")
	})
}
