// Package expression compiles and runs the CEL of an entry.
//
// It reads sources as text, without decoding what an expression does not touch. It has a cost limit of its own, since
// the stock one charges a call only after it has returned.
package expression

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"weak"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"
	"github.com/google/cel-go/interpreter"
	apiservercel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/library"
)

const (
	// MaxLength is that of an expression's text.
	MaxLength = 4096
	// maxOptionalMacros is low, since each one doubles the work of checking those before it.
	maxOptionalMacros = 6
	// rangeFunction is put around whatever a macro iterates over. See meter.go.
	rangeFunction = "@range"
	// keyFunction is put around each computed key, which is read whole to be hashed. As a call, it is paid for.
	keyFunction = "@key"
	// A Program takes about programBytes, and nodeBytes for each operation.
	programBytes, nodeBytes = 1000, 250
)

// Use is where an expression stands, which decides what it sees and must return.
type Use int

// The uses.
const (
	// Test is a filter or a health check, and Field a field of one source. They see object and cluster.
	Test Use = iota
	Field
	// MergedField sees items.
	MergedField
)

// Program is a compiled expression. It is safe for concurrent use.
type Program struct {
	text string
	// root is all that is kept of a cel.Program. The rest has a table of every function, and is far larger.
	root   interpreter.InterpretableV2
	source *ast.SourceInfo
	// UsesCluster is set if the result may depend on the variable cluster.
	UsesCluster bool
	// Bytes estimates its memory.
	Bytes int64
}

// The environments are built only once an entry has an expression.
var (
	baseEnvironment = sync.OnceValue(func() *cel.Env {
		return must(cel.NewEnv(
			cel.DefaultUTCTimeZone(true), cel.CrossTypeNumericComparisons(true), cel.OptionalTypes(),
			cel.ASTValidators(cel.ValidateDurationLiterals(), cel.ValidateTimestampLiterals(), cel.ValidateRegexLiterals()),
			ext.Strings(ext.StringsVersion(2)), ext.Sets(), ext.TwoVarComprehensions(), ext.Lists(ext.ListsVersion(3)),
			ext.Encoders(ext.EncodersVersion(0)),
			library.URLs(), library.Regex(), library.Lists(library.ListsVersion(1)), library.Quantity(), library.IP(),
			library.CIDR(), library.Format(), library.SemverLib(library.SemverVersion(1)),
			cel.Function("string",
				cel.Overload("quantity_to_string", []*cel.Type{apiservercel.QuantityType}, cel.StringType,
					cel.UnaryBinding(asString)),
				cel.Overload("semver_to_string", []*cel.Type{apiservercel.SemverType}, cel.StringType, cel.UnaryBinding(asString)),
				cel.Overload("url_to_string", []*cel.Type{apiservercel.URLType}, cel.StringType, cel.UnaryBinding(asString))),
			// The result is dyn, or nested macros could build types that take the checker exponential time.
			cel.Function(rangeFunction, cel.Overload("range", []*cel.Type{cel.DynType, cel.IntType}, cel.DynType,
				cel.BinaryBinding(func(iterable, _ ref.Val) ref.Val { return iterable }))),
			cel.Function(keyFunction, cel.Overload("key", []*cel.Type{cel.TypeParamType("K")}, cel.TypeParamType("K"),
				cel.UnaryBinding(func(key ref.Val) ref.Val { return key }))),
		))
	})
	sourceEnvironment = sync.OnceValue(func() *cel.Env {
		return must(baseEnvironment().Extend(cel.Variable("object", cel.DynType), cel.Variable("cluster", cel.DynType)))
	})
	mergedEnvironment = sync.OnceValue(func() *cel.Env {
		return must(baseEnvironment().Extend(cel.Variable("items", cel.ListType(cel.DynType))))
	})
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(fmt.Sprintf("setting up CEL: %v", err))
	}
	return value
}

type programKey struct {
	text string
	use  Use
}

// compiled has a weak.Pointer to each Program in use. It spares the many entries that repeat an expression, and the
// second look at each.
var compiled sync.Map

// Compile returns the program, or an error that begins with the line and column.
func Compile(text string, use Use) (*Program, error) {
	if known, found := compiled.Load(programKey{text, use}); found {
		if program := known.(weak.Pointer[Program]).Value(); program != nil {
			return program, nil
		}
	}
	program, err := compile(text, use)
	if err != nil {
		return nil, err
	}
	key, pointer := programKey{text, use}, weak.Make(program)
	compiled.Store(key, pointer)
	runtime.AddCleanup(program, func(key programKey) { compiled.CompareAndDelete(key, pointer) }, key)
	return program, nil
}

func compile(text string, use Use) (*Program, error) {
	switch {
	case len(text) > MaxLength:
		return nil, fmt.Errorf("an expression may have at most %d bytes", MaxLength)
	case strings.Count(text, "optMap")+strings.Count(text, "optFlatMap") > maxOptionalMacros:
		return nil, fmt.Errorf("an expression may use optMap and optFlatMap at most %d times", maxOptionalMacros)
	}
	environment := sourceEnvironment()
	if use == MergedField {
		environment = mergedEnvironment()
	}
	tree, issues := environment.Parse(text)
	if issues.Err() == nil {
		if patternSteps(tree.NativeRep()) > baseSteps {
			return nil, errors.New("its regular expressions are too costly; narrow their Unicode classes, or drop (?i)")
		}
		markKeys(tree.NativeRep())
		markRanges(tree.NativeRep())
		tree, issues = environment.Check(tree)
	}
	if issues.Err() != nil {
		return nil, describe(issues.Errors()[0], use)
	}
	if result := tree.OutputType(); use == Test && !result.IsAssignableType(cel.BoolType) {
		return nil, fmt.Errorf("1:1: the result must be true or false, not %s", result)
	}
	p := &Program{text: text, source: tree.NativeRep().SourceInfo(), Bytes: programBytes + 8*int64(len(text))}
	for _, reference := range tree.NativeRep().ReferenceMap() {
		p.UsesCluster = p.UsesCluster || reference.Name == "cluster"
	}
	_, err := environment.Program(tree, cel.CustomDecoratorV2(
		func(node interpreter.InterpretableV2) (interpreter.InterpretableV2, error) {
			p.root, p.Bytes = meterCall(node), p.Bytes+nodeBytes // The root comes last.
			return p.root, nil
		}))
	return p, err
}

// patternSteps returns the cost of the regular expressions that checking would compile.
func patternSteps(tree *ast.AST) (steps int64) {
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if !slices.Contains(patternFunctions, e.AsCall().FunctionName()) {
			return
		}
		for _, arg := range e.AsCall().Args() {
			if pattern, isText := arg.AsLiteral().(types.String); isText {
				steps += classSteps(string(pattern))
			}
		}
	}))
	return steps
}

func describe(problem *cel.Error, use Use) error {
	message := strings.TrimSuffix(problem.Message, " (in container '')")
	switch {
	case strings.HasSuffix(message, "'(int, double)'"), strings.HasSuffix(message, "'(double, int)'"):
		message += "; convert the int with double()"
	case !strings.HasPrefix(message, "undeclared reference"):
	case use == MergedField:
		message += "; with merge, a field sees only items"
	default:
		message += "; the variables are object and cluster"
	}
	if problem.Location.Line() < 1 {
		return errors.New(message)
	}
	return fmt.Errorf("%d:%d: %s", problem.Location.Line(), max(problem.Location.Column(), 0)+1, message)
}

// markRanges tells rangeFunction how large the body of each loop is.
func markRanges(tree *ast.AST) {
	factory, nextID := ast.NewExprFactory(), ast.MaxID(tree)
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		if e.Kind() != ast.ComprehensionKind {
			return
		}
		loop, size := e.AsComprehension(), 0
		ast.PostOrderVisit(loop.LoopStep(), ast.NewExprVisitor(func(ast.Expr) { size++ }))
		nextID += 2
		marked := factory.NewCall(nextID, rangeFunction, loop.IterRange(), factory.NewLiteral(nextID+1, types.Int(size)))
		e.SetKindCase(factory.NewComprehensionTwoVar(e.ID(), marked, loop.IterVar(), loop.IterVar2(), loop.AccuVar(),
			loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()))
	}))
}

func markKeys(tree *ast.AST) {
	factory, nextID := ast.NewExprFactory(), ast.MaxID(tree)
	marked := func(key ast.Expr) ast.Expr {
		if key.Kind() == ast.LiteralKind {
			return key
		}
		nextID++
		return factory.NewCall(nextID, keyFunction, key)
	}
	ast.PostOrderVisit(tree.Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch call := e.AsCall(); {
		case call.FunctionName() == operators.Index, call.FunctionName() == operators.OptIndex:
			e.SetKindCase(factory.NewCall(e.ID(), call.FunctionName(), call.Args()[0], marked(call.Args()[1])))
		case e.Kind() == ast.MapKind:
			var entries []ast.EntryExpr
			for _, each := range e.AsMap().Entries() {
				entry := each.AsMapEntry()
				entries = append(entries, factory.NewMapEntry(each.ID(), marked(entry.Key()), entry.Value(), entry.IsOptional()))
			}
			e.SetKindCase(factory.NewMap(e.ID(), entries))
		}
	}))
}
