package store

import "example.io/inputmirror/pkg/internal/model/payload"

// footprint estimates the memory of a set of objects. Text that they share is counted once.
type footprint struct {
	bytes int64
	uses  map[payload.Payload]int
}

// add counts an object without its data, or with a sign of -1 takes it away. The object may be nil.
func (f *footprint) add(o *Object, sign int) {
	if o != nil {
		f.bytes += int64(sign) * o.ownSize()
		f.addShared(o.template, sign)
		f.addShared(o.tail, sign)
	}
}

func (f *footprint) addShared(text payload.Payload, sign int) {
	if f.uses == nil {
		f.uses = map[payload.Payload]int{}
	}
	before := f.uses[text]
	if before == 0 || before+sign == 0 {
		f.bytes += int64(sign * len(text.Text()))
	}
	if before+sign == 0 {
		delete(f.uses, text)
	} else {
		f.uses[text] = before + sign
	}
}
