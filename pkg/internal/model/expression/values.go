package expression

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// This file turns JSON into CEL's values, and back.

func valueOf(text payload.Value) ref.Val {
	switch text.Kind() {
	case '{':
		return &object{text: text}
	case '[':
		var elements []ref.Val
		for _, element := range text.Children() {
			elements = append(elements, valueOf(element))
		}
		return types.NewRefValList(types.DefaultTypeAdapter, elements)
	case '"':
		return types.String(text.Text())
	case 't', 'f':
		return types.Bool(text.Kind() == 't')
	case 'n', 0:
		return types.NullValue
	}
	if whole, err := strconv.ParseInt(string(text), 10, 64); err == nil {
		return types.Int(whole)
	}
	number, _ := strconv.ParseFloat(string(text), 64) // One that is too large gives infinity.
	return types.Double(number)
}

// object is a map whose members are found when one is first asked for, and decoded when they are.
type object struct {
	text    payload.Value
	members []member
}

type member struct {
	name  []byte
	text  payload.Value
	value ref.Val
}

func (o *object) index() []member {
	if o.members == nil {
		o.members = make([]member, 0, 4)
		for name, text := range o.text.Children() {
			o.members = append(o.members, member{name: name, text: text})
		}
	}
	return o.members
}

func (o *object) Find(key ref.Val) (ref.Val, bool) {
	name, isString := key.(types.String)
	members := o.index()
	at, found := slices.BinarySearchFunc(members, payload.Bytes(string(name)), func(m member, name []byte) int {
		return bytes.Compare(m.name, name)
	})
	if !isString || !found {
		return nil, false
	}
	if members[at].value == nil {
		members[at].value = valueOf(members[at].text)
	}
	return members[at].value, true
}

func (o *object) Get(key ref.Val) ref.Val {
	if value, found := o.Find(key); found {
		return value
	}
	return types.NewErr("no such key: %v", key)
}

func (o *object) Contains(key ref.Val) ref.Val {
	_, found := o.Find(key)
	return types.Bool(found)
}

func (o *object) keys() []ref.Val {
	keys := make([]ref.Val, len(o.index()))
	for i, m := range o.members {
		keys[i] = types.String(m.name)
	}
	return keys
}

func (o *object) Iterator() traits.Iterator {
	return types.NewRefValList(types.DefaultTypeAdapter, o.keys()).Iterator()
}

func (o *object) Size() ref.Val     { return types.Int(len(o.index())) }
func (o *object) IsZeroValue() bool { return len(o.index()) == 0 }
func (o *object) Type() ref.Type    { return types.MapType }
func (o *object) Value() any        { return o.stock().Value() }

func (o *object) Equal(other ref.Val) ref.Val {
	if twin, ok := other.(*object); ok && bytes.Equal(o.text, twin.text) {
		return types.True
	}
	return o.stock().Equal(other)
}

func (o *object) ConvertToNative(to reflect.Type) (any, error) { return o.stock().ConvertToNative(to) }

func (o *object) ConvertToType(to ref.Type) ref.Val {
	if to == types.MapType {
		return o
	}
	return o.stock().ConvertToType(to)
}

// stock returns CEL's own map of the members, for what is rarely needed.
func (o *object) stock() traits.Mapper {
	members := make(map[ref.Val]ref.Val, len(o.index()))
	for _, key := range o.keys() {
		members[key] = o.Get(key)
	}
	return types.NewRefValMap(types.DefaultTypeAdapter, members)
}

func sortedKeys(members traits.Mapper) (keys []ref.Val) {
	if sorted, ok := members.(*object); ok {
		return sorted.keys()
	}
	for each := members.Iterator(); each.HasNext() == types.True; {
		keys = append(keys, each.Next())
	}
	slices.SortFunc(keys, func(a, b ref.Val) int {
		var order types.Int
		if comparer, ok := a.(traits.Comparer); ok {
			order, _ = comparer.Compare(b).(types.Int)
		}
		return cmp.Or(cmp.Compare(a.Type().TypeName(), b.Type().TypeName()), int(order))
	})
	return keys
}

var (
	errKeyNotString = errors.New("the result is not JSON: convert each key with string()")
	errNotString    = errors.New("the result is not JSON: convert a quantity, version, URL or address with string()")
	errNotJSON      = errors.New("the result is not JSON: it has a type or a format")
)

// asString returns a value of Kubernetes' libraries as it is written.
func asString(value ref.Val) ref.Val { return types.String(fmt.Sprint(value.Value())) }

// appendJSON stops as soon as dst would pass MaxFieldsBytes.
func appendJSON(dst []byte, value ref.Val) (_ []byte, err error) {
	if len(dst)+leastBytesOf(value) > MaxFieldsBytes {
		return dst, ErrTooLarge
	}
	switch value := value.(type) {
	case *object:
		return append(dst, value.text...), nil
	case types.Null:
		return append(dst, "null"...), nil
	case *types.Optional:
		if !value.HasValue() {
			return append(dst, "null"...), nil
		}
		return appendJSON(dst, value.GetValue())
	case types.Timestamp, types.Duration:
		return appendJSON(dst, value.ConvertToType(types.StringType))
	case types.String, types.Bytes, types.Bool, types.Int, types.Uint, types.Double:
		text, err := json.Marshal(value.Value())
		if err != nil {
			return dst, errors.New("the result has a number that is not finite")
		}
		return append(dst, text...), nil
	case traits.Mapper:
		return appendMembers(append(dst, '{'), value)
	case traits.Lister:
		dst = append(dst, '[')
		for i, each := 0, value.Iterator(); each.HasNext() == types.True && err == nil; i++ {
			dst, err = appendJSON(append(dst, ","[:min(i, 1)]...), each.Next())
		}
		return append(dst, ']'), err
	default:
		if _, isText := value.Value().(fmt.Stringer); isText && value.Type() != types.TypeType {
			return dst, errNotString
		}
		return dst, errNotJSON
	}
}

func leastBytesOf(value ref.Val) int {
	switch value := value.(type) {
	case *object:
		return len(value.text)
	case types.String:
		return len(value)
	case types.Bytes:
		return len(value)
	default:
		return 0
	}
}

func appendMembers(dst []byte, members traits.Mapper) (_ []byte, err error) {
	for i, key := range sortedKeys(members) {
		if key.Type() != types.StringType {
			return dst, errKeyNotString
		}
		if dst, err = appendJSON(append(dst, ","[:min(i, 1)]...), key); err != nil {
			return dst, err
		}
		if dst, err = appendJSON(append(dst, ':'), members.Get(key)); err != nil {
			return dst, err
		}
	}
	return append(dst, '}'), nil
}
