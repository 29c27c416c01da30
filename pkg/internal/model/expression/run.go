package expression

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"unicode"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"example.io/inputmirror/pkg/internal/model/payload"
)

// A step is about one operation, one element or 16 bytes of text.
const (
	// quickSteps take under a millisecond. A run that needs more waits for a slot, so that such runs leave
	// processors and memory to everything else.
	quickSteps = 10_000
	// A run may take baseSteps, and one more for each byte of its input, up to maxSteps.
	baseSteps, maxSteps = 200_000, 5_000_000
)

var (
	// ErrTooCostly is the failure of a Run that passes its limit.
	ErrTooCostly = errors.New("it is too costly")

	platformSlots = make(chan struct{}, max(runtime.GOMAXPROCS(0)/2, 1))
	tenantSlots   = make(chan struct{}, 1)
)

// Runner runs the programs of one definition.
type Runner struct{ IsTenant bool }

// Run is the programs' view of one source, or of one merged mirror. They share its cost limit.
type Run struct {
	meter
	object, cluster, items ref.Val
}

// OnSource begins a Run, which the caller must End.
func (r *Runner) OnSource(object, cluster payload.Value) *Run {
	run := r.begin(len(object))
	run.object, run.cluster = valueOf(object), valueOf(cluster)
	return run
}

// OnItems is like OnSource.
func (r *Runner) OnItems(items payload.Value) *Run {
	run := r.begin(len(items))
	run.items = valueOf(items)
	return run
}

func (r *Runner) begin(inputBytes int) *Run {
	run := &Run{meter: meter{limit: min(baseSteps+int64(inputBytes), maxSteps), slots: platformSlots}}
	if r.IsTenant {
		run.slots = tenantSlots
	}
	return run
}

// End gives the Run's slot back.
func (r *Run) End() {
	if r.hasSlot {
		<-r.slots
	}
}

// ResolveName implements interpreter.Activation.
func (r *Run) ResolveName(name string) (any, bool) {
	switch name {
	case meterVariable:
		return &r.meter, true
	case "object":
		return r.object, true
	case "cluster":
		return r.cluster, true
	default:
		return r.items, name == "items"
	}
}

// Parent implements interpreter.Activation.
func (r *Run) Parent() interpreter.Activation { return nil }

// Test runs a program that must return true or false. Like those of AppendField, its errors quote nothing of the input.
func (r *Run) Test(p *Program) (bool, error) {
	result, err := r.evaluate(p)
	if err != nil {
		return false, err
	}
	if _, isBool := result.(types.Bool); !isBool {
		return false, errors.New("the result is not true or false")
	}
	return result == types.True, nil
}

// AppendField appends a program's result as JSON in normal form. It appends nothing for null, or an absent optional.
// isBytes is set if the result is bytes, which JSON cannot tell from a string.
func (r *Run) AppendField(dst []byte, p *Program) (text []byte, isBytes bool, err error) {
	result, err := r.evaluate(p)
	optional, isOptional := result.(*types.Optional)
	if isOptional && optional.HasValue() {
		result = optional.GetValue()
	}
	if err != nil || result == types.NullValue || isOptional && !optional.HasValue() {
		return dst, false, err
	}
	defer recoverLimit(&err)
	r.chargeWhole(result)
	text, err = appendJSON(dst, result)
	return text, result.Type() == types.BytesType, err
}

func (r *Run) evaluate(p *Program) (ref.Val, error) {
	result, _, err := p.program.Eval(r)
	switch {
	case r.steps > r.limit:
		return nil, ErrTooCostly
	case err != nil:
		return nil, p.explain(err)
	default:
		return result, nil
	}
}

// plainCauses are the beginnings of CEL's messages that hold no value.
var plainCauses = []string{
	"no such key", "no such overload", "index out of bounds", "division by zero", "modulus by zero", "integer overflow",
	"optional.none() dereference", "type conversion error",
}

// explain keeps the position and the kind of an error. The rest may be a value of the source.
func (p *Program) explain(err error) error {
	cause := "a function refused its argument"
	for _, plain := range plainCauses {
		if strings.HasPrefix(err.Error(), plain) {
			cause = plain
		}
	}
	key, isMissing := strings.CutPrefix(err.Error(), "no such key: ")
	if isMissing && p.names(key) {
		cause = err.Error()
	}
	if failure, ok := errors.AsType[*types.Err](err); ok {
		if at := p.source.GetStartLocation(failure.NodeID()); at.Line() > 0 {
			return fmt.Errorf("%d:%d: %s", at.Line(), at.Column()+1, cause)
		}
	}
	return errors.New(cause)
}

// names reports whether the program itself spells a key out.
func (p *Program) names(key string) bool {
	return len(key) <= 253 && !strings.ContainsFunc(key, unicode.IsControl) &&
		(strings.Contains(p.text, "."+key) || strings.Contains(p.text, "'"+key+"'") || strings.Contains(p.text, `"`+key+`"`))
}
