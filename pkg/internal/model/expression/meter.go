package expression

import (
	"cmp"
	"sync"

	"github.com/google/cel-go/common/functions"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"github.com/google/cel-go/interpreter"

	"example.io/inputmirror/pkg/internal/base/share"
)

const (
	// meterVariable is how a call finds its meter. No expression can spell it.
	meterVariable = "#meter"
	bytesPerStep  = 16
)

// meter counts the steps of a Run before they are taken.
type meter struct {
	steps, limit int64
	// job has its turn until the steps reach yieldAt.
	job     *share.Job
	yieldAt int64
}

func (m *meter) charge(steps int64) {
	m.steps += min(max(steps, 0), maxSteps+1)
	if m.steps > m.limit {
		panic(ErrTooCostly)
	}
	if m.steps > m.yieldAt {
		if !m.job.Yield(m.steps * bytesPerStep) {
			panic(m.job.Err())
		}
		m.yieldAt = m.steps + stepsPerYield
	}
}

// recoverRun turns a panic of the meter, or of a function, into an error that quotes no value.
func (m *meter) recoverRun(err *error) {
	switch cause := recover(); {
	case cause == nil:
	case m.steps > m.limit:
		*err = ErrTooCostly
	default:
		*err = cmp.Or(m.job.Err(), errRefusedArgument)
	}
}

// chargeWhole charges for a value and all that it holds, and returns the steps. A list can hold another many times
// over, so it charges as it goes.
func (m *meter) chargeWhole(value ref.Val) int64 {
	before := m.steps
	switch value := value.(type) {
	case types.String:
		m.charge(1 + int64(len(value))/bytesPerStep)
	case types.Bytes:
		m.charge(1 + int64(len(value))/bytesPerStep)
	case *object:
		m.charge(1 + int64(len(value.text))/bytesPerStep)
	case *types.Optional:
		if m.charge(1); value.HasValue() {
			m.chargeWhole(value.GetValue())
		}
	case traits.Iterable:
		m.charge(1)
		members, _ := value.(traits.Mapper)
		for each := value.Iterator(); each.HasNext() == types.True; {
			element := each.Next()
			if m.chargeWhole(element); members != nil {
				m.chargeWhole(members.Get(element))
			}
		}
	default:
		m.charge(1)
	}
	return m.steps - before
}

// overloads has the implementation of each function and of each overload, by name.
var overloads = sync.OnceValue(func() map[string]*functions.Overload {
	byName := map[string]*functions.Overload{}
	for _, function := range baseEnvironment().Functions() {
		for _, overload := range must(function.Bindings()) {
			byName[overload.Operator] = overload
		}
	}
	return byName
})

// meterCall replaces a call with one that pays first.
func meterCall(node interpreter.InterpretableV2) interpreter.InterpretableV2 {
	stock, isCall := node.(interpreter.InterpretableCall)
	if !isCall || stock.Function() == operators.NotStrictlyFalse {
		return node
	}
	overload := overloads()[stock.OverloadID()]
	if overload == nil {
		overload = overloads()[stock.Function()]
	}
	return &call{stock.ID(), stock.Function(), stock.Args(), overload}
}

type call struct {
	id       int64
	function string
	args     []interpreter.InterpretableV2
	// overload is nil for a method that only its receiver knows.
	overload *functions.Overload
}

func (c *call) ID() int64 { return c.id }

func (c *call) Eval(variables interpreter.Activation) ref.Val {
	return c.Exec(interpreter.AsFrame(variables))
}

func (c *call) Exec(frame *interpreter.ExecutionFrame) ref.Val {
	args := make([]ref.Val, len(c.args))
	for i, arg := range c.args {
		if args[i] = arg.Exec(frame); types.IsError(args[i]) {
			return args[i]
		}
	}
	found, _ := frame.ResolveName(meterVariable)
	m := found.(*meter)
	m.chargeCall(c.function, args)
	return types.LabelErrNode(c.id, c.invoke(m, args))
}

func intAsDouble(value ref.Val) ref.Val {
	if whole, isInt := value.(types.Int); isInt {
		return types.Double(whole)
	}
	return value
}

func (c *call) invoke(m *meter, args []ref.Val) ref.Val {
	switch c.function {
	case operators.Equals:
		return types.Equal(args[0], args[1])
	case operators.NotEquals:
		return types.Bool(types.Equal(args[0], args[1]) != types.True)
	case rangeFunction:
		return m.rangeOver(args[0], int64(args[1].(types.Int)))
	case "distinct":
		return m.distinct(args[0])
	case operators.Add, operators.Subtract, operators.Multiply, operators.Divide:
		// JSON writes 1.0 as 1, so a field that is a double today may be an int tomorrow.
		if args[0].Type() == types.DoubleType || args[1].Type() == types.DoubleType {
			args[0], args[1] = intAsDouble(args[0]), intAsDouble(args[1])
		}
	}
	switch o := c.overload; {
	case o == nil || o.OperandTrait != 0 && !args[0].Type().HasTrait(o.OperandTrait):
	case len(args) == 1 && o.Unary != nil:
		return o.Unary(args[0])
	case len(args) == 2 && o.Binary != nil:
		return o.Binary(args[0], args[1])
	case o.Function != nil:
		return o.Function(args...)
	}
	if receiver, ok := args[0].(traits.Receiver); ok {
		return receiver.Receive(c.function, "", args[1:])
	}
	return types.NoSuchOverloadErr()
}
