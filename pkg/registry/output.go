package registry

import (
	"io"
	"sync"

	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/store"
)

const (
	// writeChunk is how much of a list is gathered for each write. It is over the size from which the
	// generic server compresses a response.
	writeChunk = 256 << 10
	// watchChunk is small, since there may be thousands of watches that have stalled.
	watchChunk = 16 << 10
)

// outputPool recycles outputs of one chunk size.
type outputPool struct {
	chunk int
	free  sync.Pool
}

var listOutputs, watchOutputs = &outputPool{chunk: writeChunk}, &outputPool{chunk: watchChunk}

// output writes JSON in chunks. It holds little more than one, however large an object is.
type output struct {
	pool *outputPool
	w    io.Writer
	text []byte
	err  error
}

// open returns an output that the caller must close.
func (p *outputPool) open(w io.Writer) *output {
	o, _ := p.free.Get().(*output)
	if o == nil {
		o = &output{}
	}
	*o = output{pool: p, w: w, text: o.text[:0]}
	return o
}

// close returns the first error of any write.
func (o *output) close() error {
	o.flush()
	err := o.err
	o.w = nil
	o.pool.free.Put(o)
	return err
}

func (o *output) add(parts ...string) {
	for _, part := range parts {
		o.text = append(o.text, part...)
	}
}

func (o *output) flush() {
	o.write(o.text)
	o.text = o.text[:0]
}

func (o *output) flushIfFull() {
	if len(o.text) >= o.pool.chunk {
		o.flush()
	}
}

func (o *output) write(text []byte) {
	if o.err == nil && len(text) > 0 {
		_, o.err = o.w.Write(text)
	}
}

func (o *output) addWhole(kind *Kind, object *store.Object, version uint64) {
	var data, rest string
	o.text, data, rest = object.AppendUpToData(kind.appendOpening(o.text, ""), version)
	if len(data) < o.pool.chunk/2 {
		o.add(data, rest)
		return
	}
	o.flush()
	o.write(payload.Bytes(data))
	o.add(rest)
}

func (o *output) addMetadata(metaVersion string, object *store.Object, version uint64) {
	o.text = appendPartialMetadata(o.text, metaVersion, object, version)
}

func appendPartialMetadata(dst []byte, metaVersion string, object *store.Object, version uint64) []byte {
	dst = append(append(dst, `{"kind":"PartialObjectMetadata","apiVersion":"`...), metaVersion...)
	return append(object.AppendMetadata(append(dst, `",`...), version), '}')
}
