package expression

import (
	"errors"
	"fmt"
	"strings"
	"unicode"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/interpreter"

	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/payload"
)

// A step is about one operation, one element or 16 bytes of text.
const (
	// quickSteps take under a millisecond, and need no turn.
	quickSteps = 10_000
	// stepsPerYield is how often a run offers its turn to others after that.
	stepsPerYield = 1000
	// A run may take baseSteps, and one more for each byte of its input, up to maxSteps.
	baseSteps, maxSteps = 200_000, 5_000_000
)

// MaxFieldsBytes bounds the JSON of all fields of one mirror.
const MaxFieldsBytes = 2 << 20

var (
	// ErrTooCostly is the failure of a Run that passes its limit.
	ErrTooCostly = errors.New("it is too costly")
	// ErrTooLarge is that of a field which would take the text past MaxFieldsBytes.
	ErrTooLarge = errors.New("the result is too large")

	errRefusedArgument = errors.New("a function refused its argument")
	errTooNested       = fmt.Errorf("the result is nested more than %d deep", payload.MaxNesting)
)

// Run is the programs' view of one source, or of one merged mirror. They share its cost limit. Steps alone decide
// whether it passes that, so equal input gives equal output however the job is scheduled.
type Run struct {
	meter
	object, cluster, items ref.Val
}

// OnSource begins a Run. The job may be nil.
func OnSource(object, cluster payload.Value, job *share.Job) *Run {
	return &Run{meter: newMeter(object, job), object: valueOf(object), cluster: valueOf(cluster)}
}

// OnItems is like OnSource.
func OnItems(items payload.Value, job *share.Job) *Run {
	return &Run{meter: newMeter(items, job), items: valueOf(items)}
}

func newMeter(input payload.Value, job *share.Job) meter {
	return meter{limit: min(baseSteps+int64(len(input)), maxSteps), job: job, yieldAt: quickSteps}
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
	defer r.recoverRun(&err)
	r.chargeWhole(result)
	if text, err = appendJSON(dst, result); err == nil && payload.Value(text[len(dst):]).IsTooNested() {
		err = errTooNested
	}
	return text, result.Type() == types.BytesType, err
}

func (r *Run) evaluate(p *Program) (result ref.Val, err error) {
	defer r.recoverRun(&err)
	frame := must(interpreter.NewExecutionFrame(r))
	defer frame.Close()
	result = p.root.Exec(frame)
	if failure, hasFailed := result.(*types.Err); hasFailed {
		return nil, p.explain(failure)
	}
	return result, nil
}

// plainCauses are the beginnings of CEL's messages that hold no value.
var plainCauses = []string{
	"no such key", "no such overload", "index out of bounds", "division by zero", "modulus by zero", "integer overflow",
	"optional.none() dereference", "type conversion error",
}

// explain keeps the position and the kind of an error. The rest may be a value of the source.
func (p *Program) explain(err error) error {
	cause := errRefusedArgument.Error()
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
