package definition

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"example.io/inputmirror/pkg/apis/mirror/v1alpha1"
	"example.io/inputmirror/pkg/internal/base/share"
	"example.io/inputmirror/pkg/internal/model/expression"
	"example.io/inputmirror/pkg/internal/model/health"
	"example.io/inputmirror/pkg/internal/model/payload"
	"example.io/inputmirror/pkg/internal/model/source"
)

// computer runs the expressions of a definition. Each program is nil if there is none.
type computer struct {
	filter, health *expression.Program
	checksHealth   bool
	healthText     string
	fields         []computedField
	usesCluster    bool
	// bytes is the memory of the programs.
	bytes int64
}

type computedField struct {
	name    string
	program *expression.Program
}

// compile takes an expression that config.Parse has checked.
func (c *computer) compile(text string, use expression.Use) *expression.Program {
	if text == "" {
		return nil
	}
	program, err := expression.Compile(text, use)
	if err != nil {
		panic(fmt.Sprintf("an expression was not checked: %v", err))
	}
	c.usesCluster, c.bytes = c.usesCluster || program.UsesCluster, c.bytes+program.Bytes
	return program
}

func newComputer(spec *computedSpec, use expression.Use) *computer {
	c := &computer{checksHealth: spec.HealthCheck != nil}
	if c.filter = c.compile(spec.Filter, expression.Test); c.checksHealth {
		c.healthText = spec.HealthCheck.Expression
		c.health = c.compile(c.healthText, expression.Test)
	}
	for _, name := range slices.Sorted(maps.Keys(spec.Fields)) {
		c.fields = append(c.fields, computedField{name, c.compile(spec.Fields[name], use)})
	}
	return c
}

// compute returns the fields of a source and the remarks on it. With onlyFilter it stops after that.
func (c *computer) compute(
	object payload.Value, run *expression.Run, onlyFilter bool,
) (fields payload.Payload, r source.Remarks) {
	if c.filter != nil {
		passes, err := run.Test(c.filter)
		if err != nil {
			return fields, source.Remarks{Failure: "the filter failed: " + err.Error(), FilterFailed: true}
		}
		r.IsFiltered = !passes
	}
	if r.IsFiltered || onlyFilter {
		return fields, r
	}
	var err error
	if c.checksHealth {
		if r.Health, err = c.healthOf(object, run); err != nil {
			return fields, source.Remarks{Failure: "the health check failed: " + err.Error()}
		}
	}
	if fields, r.ByteFields, err = c.fieldsOf(run); err != nil {
		return fields, source.Remarks{Failure: err.Error()}
	}
	return fields, r
}

func (c *computer) healthOf(object payload.Value, run *expression.Run) (health.Verdict, error) {
	s := health.Read(object)
	switch {
	case c.health == nil:
		return s.Verdict(), nil
	case s.IsUnobserved(c.healthText):
		return health.Unobserved, nil
	}
	passes, err := run.Test(c.health)
	if passes {
		return health.Verdict{Reason: v1alpha1.ReasonHealthy}, nil
	}
	return health.Verdict{Reason: v1alpha1.ReasonUnhealthy, Message: "the expression is false"}, err
}

// fieldsOf also returns source.Remarks.ByteFields.
func (c *computer) fieldsOf(run *expression.Run) (_ payload.Payload, byteFields string, err error) {
	text := append(make([]byte, 0, 256), '{')
	for _, field := range c.fields {
		before := len(text)
		text = append(append(append(text, '"'), field.name...), `":`...) // A name needs no escaping.
		start := len(text)
		var isBytes bool
		switch text, isBytes, err = run.AppendField(text, field.program); {
		case errors.Is(err, expression.ErrTooLarge), len(text) > expression.MaxFieldsBytes:
			return payload.Payload{}, "",
				fmt.Errorf("with %s, the fields are larger than %d bytes", field.name, expression.MaxFieldsBytes)
		case err != nil:
			return payload.Payload{}, "", fmt.Errorf("the field %s failed: %w", field.name, err)
		case len(text) == start:
			text = text[:before]
		default:
			text = append(text, ',')
		}
		if isBytes {
			byteFields += field.name + " "
		}
	}
	if len(text) == 1 {
		return payload.Payload{}, "", nil
	}
	text[len(text)-1] = '}'
	return payload.New(text), byteFields, nil
}

// MergedFields returns the fields of a merged mirror with this data.
func (d *Definition) MergedFields(
	data payload.Payload, job *share.Job,
) (fields payload.Payload, byteFields string, err error) {
	if d.merged == nil {
		return fields, "", nil
	}
	return d.merged.fieldsOf(expression.OnItems(data.Value().At("items"), job))
}
